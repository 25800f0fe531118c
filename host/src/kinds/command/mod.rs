//! `local:Command`, `remote:Command` and the function `local:run`: the user's own scripts, one for each step.

mod archive_hash;
mod files;
mod filter;
mod inputs;
mod recorded;
mod steps;

pub use self::files::hash_watched;
pub use self::filter::FileFilter;
pub use self::inputs::{LOCAL, RUN, Watching};
use self::steps::{Commands, RunFunction};
use crate::provider::Kind;

/// This folder's kinds.
pub fn kinds() -> Vec<Box<dyn Kind>> {
    vec![Box::new(Commands(inputs::local_schema)), Box::new(Commands(inputs::remote_schema)), Box::new(RunFunction)]
}
