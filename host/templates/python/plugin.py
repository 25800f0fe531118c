# Import modules here at the top: the build bundles only those.
from wasmcmd import Plan, Snapshot, changes


def diff(old: Snapshot, new: Snapshot) -> Plan:
    """Asked on every diff. Most plugins need only `changes()`."""
    for change in changes():
        if change.path == "environment.NAME":
            # A plan speaks for its paths. Other changes get the default, which is an update.
            return Plan("replace", "it can't be renamed", paths=[change.path])
    return Plan("abstain")
