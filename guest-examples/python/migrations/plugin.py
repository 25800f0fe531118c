"""A new migration is applied. One that has already run may be neither edited nor removed."""

from wasmcmd import Plan, Snapshot


def diff(old: Snapshot, new: Snapshot) -> Plan:
    applied, wanted = old.inputs.get("files", {}), new.inputs.get("files", {})
    if "$unknown" in wanted:
        return Plan("update", "the migrations are not known yet", ["files"], ["migrate"])
    for name, digest in applied.items():
        if wanted.get(name) != digest:
            fate = "edited" if name in wanted else "removed"
            return Plan("refuse", f"{name} has already run, and was {fate}. Add a new migration instead")
    added = sorted(wanted.keys() - applied.keys())
    if not added:
        return Plan("abstain")
    return Plan("update", f"new: {', '.join(added)}", ["files"], ["migrate"], {"FILES": "\n".join(added)})
