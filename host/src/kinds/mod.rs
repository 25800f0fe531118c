//! The kinds of resource that are compiled in, a folder each.
//!
//! Each `mod` line below is all that it takes to offer a folder's kinds: the build script turns
//! those lines into `FOLDERS`, and each folder has a function `kinds`.

mod command;
mod copy;
pub mod package;

pub use self::command::{FileFilter, Watching, hash_watched};
use crate::provider::{Kind, Registry};

/// The function of a folder that makes its kinds.
type MakeKinds = fn() -> Vec<Box<dyn Kind>>;

/// One for each `mod` line, in order.
const FOLDERS: &[MakeKinds] = &include!(concat!(env!("OUT_DIR"), "/kinds.rs"));

/// The kind of a resource that names none.
pub const DEFAULT: &str = command::LOCAL;
/// The function that runs one command.
pub const RUN: &str = command::RUN;

/// A registry of all these kinds.
pub fn built_in() -> Registry {
    let mut registry = Registry::default();
    FOLDERS.iter().flat_map(|make| make()).for_each(|kind| registry.add(kind));
    registry
}
