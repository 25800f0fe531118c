//! `wasmcmd state move` and `wasmcmd unlock`.

use std::path::Path;
use std::process::ExitCode;

use crate::engine::state::{self, Location, State};
use crate::frontends::cli::console::{self, say};
use crate::model::{Result, bail};

/// Moves a state. What stays behind only says where it went, so that no run starts afresh there. With `force`, as for
/// restoring a backup, the source stays whole.
pub fn move_state(from: &Path, to: &Path, force: bool) -> Result<ExitCode> {
    let from = Location::of(from)?;
    let to = Location::of(to)?;
    if from == to {
        bail!("the state is at {to} already");
    }
    let mut source = State::open_existing(from, console::warn)?;
    let mut target = State::open_even_if_moved(to.clone(), true, console::warn)?;
    if !force && !source.supersedes(&target) {
        bail!(
            "{to} holds another state, or a later one, so nothing was moved. To overwrite it, and forget what only it knows, add --force"
        );
    }
    target.take_over(&source)?;
    let count = source.entries.len();
    let resources = format!("{count} resource{}", if count == 1 { "" } else { "s" });
    if force {
        say!("Moved {resources} to {to}. The source is left as it was: keep it as a backup, or remove it.");
    } else {
        source.leave_for(&to)?;
        say!("Moved {resources} to {to}.");
    }
    Ok(ExitCode::SUCCESS)
}

pub fn unlock(state: &Path) -> Result<ExitCode> {
    match Location::of(state)? {
        Location::File(_) => say!("A local state needs no unlocking: its lock ends with the run that holds it."),
        Location::Bucket(url) => match state::unlock(&url)? {
            Some(holder) => say!("Freed the lock of {holder}. If that run is alive, it stops at its next step."),
            None => say!("{url} is not locked."),
        },
    }
    Ok(ExitCode::SUCCESS)
}
