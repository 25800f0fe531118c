//! A team's members were added by other means, so replacing the team loses them.

mod wasmcmd;

use wasmcmd::{Action, Plan, Snapshot, context};

fn diff(_old: Snapshot, _new: Snapshot) -> Result<Plan, String> {
    let changes = context::changes();
    let changed = |path: &str| changes.iter().any(|change| change.path == path);
    Ok(if changed("environment.SLUG") {
        Plan::new(Action::Replace, "a new slug is a new team").path("environment.SLUG")
    } else if changed("environment.ABOUT") {
        Plan::new(Action::Update, "only the description changed, so the members stay").path("environment.ABOUT")
    } else {
        Plan::new(Action::Abstain, "")
    })
}
