//! What goes into one call of a plugin: what it is asked, what it may see, and how much it may use.

use std::path::PathBuf;
use std::time::Duration;

use super::bindings::wasmcmd::plugin::types as wit;

/// What a plugin can learn of a change through the `context` interface.
#[derive(Clone)]
pub struct Question {
    /// The differences between the old inputs and the new.
    pub changes: Vec<wit::Change>,
    /// For a provider's or a policy's plugin, the verdict of the deciders before it and the default. Otherwise `None`.
    pub proposed: Option<wit::Action>,
    pub settings: String,
    pub subject: wit::Subject,
}

/// What a plugin may see of this machine. By default that is nothing.
#[derive(Clone, Debug, Default)]
pub struct Allowed {
    /// The folders that it may read: for each, the name that it sees and the real folder.
    pub folders: Vec<(String, PathBuf)>,
    pub env: Vec<String>,
    /// Whether it sees the real time, in place of a clock that stands still.
    pub clock: bool,
}

#[derive(Clone, Copy, Debug)]
pub struct CallLimits {
    /// How long it may take, its start included.
    pub timeout: Duration,
    /// Bytes of memory, over all of its memories.
    pub memory: u64,
}
