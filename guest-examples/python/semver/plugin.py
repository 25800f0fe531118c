"""A patch keeps, a minor version updates, and a major version or a downgrade replaces."""

import re

from wasmcmd import Action, Hidden, Plan, PluginError, Snapshot, changes, settings

# Up here it is compiled once, by the build. In a function, each call's fresh instance would do it again.
VERSION = re.compile(r"v?([0-9]+)(?:\.([0-9]+))?(?:\.([0-9]+))?(?:[-+].*)?")


def parse(version: str) -> tuple[int, ...]:
    match = VERSION.fullmatch(version)
    if not match:
        raise PluginError(f"not a version: {version}")
    return tuple(int(part) for part in match.groups("0"))


def classify(old: tuple[int, ...], new: tuple[int, ...]) -> tuple[Action, str]:
    if new < old:
        return "replace", "downgrade"
    if new[0] > old[0]:
        return "replace", "major bump"
    return ("update", "minor bump") if new[1] > old[1] else ("keep", "patch bump")


def diff(old: Snapshot, new: Snapshot) -> Plan:
    path = settings().get("path", "environment.VERSION")
    change = next((each for each in changes() if each.path == path), None)
    if change and change.after is Hidden.UNKNOWN:
        return Plan("replace", "the new version is not known yet", [path])
    if not change or change.before is None or change.after is None:
        return Plan("abstain")
    if not (isinstance(change.before, str) and isinstance(change.after, str)):
        raise PluginError(f"{path} must be text; if it is secret, allow `secrets`")
    action, kind = classify(parse(change.before), parse(change.after))
    return Plan(action, f"{kind}: {change.before} → {change.after}", [path])
