//! What a command may touch.

use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use crate::network::Destination;

/// Grants as the user wrote them. Paths are resolved on the machine that enforces them.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Grants {
    pub read: Vec<PathBuf>,
    /// `None` is the default: the command's working directory.
    pub write: Option<Vec<PathBuf>>,
    pub network: Vec<Destination>,
    pub sockets: Vec<PathBuf>,
    pub limits: Limits,
}

/// Resource limits for each process of a command.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct Limits {
    pub memory: Option<u64>,
    pub cpu_seconds: Option<u64>,
    pub file_size: Option<u64>,
}

/// The most that one policy lets a command ask for. Its paths are absolute.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Ceiling {
    pub policy: PathBuf,
    pub grants: Grants,
}

/// A path that no write grant may cover, because the host trusts what it holds.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Protected {
    pub path: PathBuf,
    pub what: String,
    pub fix: String,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Confinement {
    /// Readable by default, and the base of relative paths. A remote host has none.
    pub project: Option<PathBuf>,
    pub grants: Grants,
    /// Turns write grants into read grants, for a decider's script.
    pub read_only: bool,
    pub ceilings: Vec<Ceiling>,
    pub protected: Vec<Protected>,
    /// Use no Landlock feature newer than this, to show what an older kernel enforces.
    pub max_abi: Option<u32>,
}
