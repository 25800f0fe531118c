//! The inputs of a kind whose steps are scripts.

use super::deciding::NamedUpdates;
use crate::model::{Declared, Marked};

/// The script for each step.
#[derive(Declared)]
pub struct Scripts {
    /// The command that creates the thing.
    pub create: Marked<String>,
    /// The command that updates it. Without one, `create` runs again.
    pub update: Marked<String>,
    /// The command that deletes it.
    #[field(bookkeeping)]
    pub delete: Marked<String>,
    /// The updates that a plan can pick by name.
    #[field(flatten)]
    pub named: NamedUpdates,
    /// A command that prints what the thing looks like now, or exits with `$WASMCMD_GONE`.
    #[field(bookkeeping)]
    pub read: Marked<String>,
}
