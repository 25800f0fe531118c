//! `wasmcmd forget`: the way past a `delete` that can't succeed.

use std::process::ExitCode;

use crate::engine::state::State;
use crate::frontends::cli::arguments::StateArgs;
use crate::frontends::cli::console::say;
use crate::frontends::cli::locking;
use crate::model::{Result, bail, suggest};

pub async fn run(name: &str, args: &StateArgs) -> Result<ExitCode> {
    locking::edit(args, |state| forget(name, state)).await
}

/// Takes `name` out of the state. A replaced resource of that name goes first.
fn forget(name: &str, mut state: State) -> Result<ExitCode> {
    let named = state.entries.iter().filter(|(_, entry)| entry.name == name);
    let Some((id, was_replaced)) = named.map(|(id, entry)| (*id, entry.replaced)).max_by_key(|(_, replaced)| *replaced)
    else {
        bail!("the state has no `{name}`. {}", suggest(name, state.entries.values().map(|entry| entry.name.as_str())));
    };
    state.finish(vec![(id, None)])?;
    state.close(|_| 0)?;
    say!("Forgot {}{name}. Nothing was deleted.", if was_replaced { "the replaced " } else { "" });
    Ok(ExitCode::SUCCESS)
}
