//! `wasmcmd forget`: the way past a `delete` that can't succeed.

use std::path::Path;
use std::process::ExitCode;

use crate::engine::state::{Location, State};
use crate::frontends::cli::console::{self, say};
use crate::model::{Result, bail, suggest};

/// Takes `name` out of the state at `path`. A replaced resource of that name goes first.
pub fn run(name: &str, path: &Path) -> Result<ExitCode> {
    let mut state = State::open_existing(Location::of(path)?, console::warn)?;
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
