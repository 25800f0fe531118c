mod wasmcmd;

use wasmcmd::{Action, Plan, Snapshot, context};

/// Asked on every diff. `old` and `new` hold the inputs and outputs as JSON; most plugins need
/// only `context::changes()`.
fn diff(_old: Snapshot, _new: Snapshot) -> Result<Plan, String> {
    for change in context::changes() {
        if change.path == "environment.NAME" {
            // A plan speaks for its paths. Other changes get the default, which is an update.
            return Ok(Plan::new(Action::Replace, "it can't be renamed").path(change.path));
        }
    }
    Ok(Plan::new(Action::Abstain, ""))
}
