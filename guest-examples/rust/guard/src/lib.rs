//! A provider's or a policy's decider: it refuses to replace what is marked `PROTECTED=true`.

mod wasmcmd;

use wasmcmd::{Action, Plan, Snapshot, context};

fn diff(old: Snapshot, _new: Snapshot) -> Result<Plan, String> {
    let proposed =
        context::proposed().ok_or("use this plugin as a default or in a policy, where it sees the verdict")?;
    // The mark in force counts, so one edit can't both drop it and replace the thing.
    let inputs: serde_json::Value = serde_json::from_str(&old.inputs).map_err(|error| error.to_string())?;
    let environment = &inputs["environment"];
    // A mark that is hidden as a secret might say anything.
    let is_protected =
        environment["PROTECTED"] == "true" || environment["PROTECTED"].is_object() || environment["$secret"] == true;
    Ok(if is_protected && matches!(proposed, Action::Replace | Action::DeleteThenCreate) {
        Plan::new(
            Action::Refuse,
            format!("{} is protected. Deploy PROTECTED=false on its own first", context::target().name),
        )
    } else {
        Plan::new(Action::Abstain, "")
    })
}
