//! The kinds of resource, a folder each. Those of `command` and `copy` are built in, and a package brings its own.

mod command;
mod copy;
pub mod package;

pub use self::command::{FileFilter, Watching, watching};
use crate::provider::ResourceType;

pub const DEFAULT: &str = command::LOCAL;
pub const RUN: &str = command::RUN;

pub fn built_in() -> impl Iterator<Item = ResourceType> {
    command::types().into_iter().chain(copy::types())
}
