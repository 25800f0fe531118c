//! What a command may touch.

pub mod access;
pub mod certificates;
pub mod defaults;
pub mod denials;
pub(crate) mod git;
pub mod network;
pub mod read_only;

use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use self::network::Destination;

/// Grants as the user wrote them. Paths are resolved on the machine that enforces them.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Grants {
    #[serde(with = "crate::paths::any_path")]
    pub read: Vec<PathBuf>,
    /// Files and folders that it may change. `None` is the default: its working directory.
    #[serde(with = "crate::paths::any_path")]
    pub write: Option<Vec<PathBuf>>,
    pub network: Vec<Destination>,
    /// Unix sockets, or folders of them, that it may connect to.
    #[serde(with = "crate::paths::any_path")]
    pub sockets: Vec<PathBuf>,
    /// Paths that no grant opens. A relative one starts at the project, in a policy too.
    #[serde(with = "crate::paths::any_path")]
    pub deny: Vec<PathBuf>,
    /// Paths that no grant lets it change. A relative one starts as in `deny`.
    #[serde(with = "crate::paths::any_path")]
    pub read_only: Vec<PathBuf>,
    /// How much each of its processes may use.
    pub limits: ProcessLimits,
}

/// Resource limits (`setrlimit`) for each process of a command. `None` keeps the caller's.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct ProcessLimits {
    /// Bytes of writable memory.
    pub memory: Option<u64>,
    /// Seconds of processor time.
    pub cpu_seconds: Option<u64>,
    /// Bytes in any one file that it writes.
    pub file_size: Option<u64>,
}

/// The most that one policy lets a command ask for. Its paths are absolute.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Ceiling {
    /// The policy's file, which a refusal names.
    #[serde(with = "crate::paths::any_path")]
    pub policy: PathBuf,
    /// What may be asked for. A `write` of `None` allows the project.
    pub grants: Grants,
}

/// A path that no write grant may cover, because the host trusts what it holds.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Protected {
    /// The file or folder. It may start with `~`.
    #[serde(with = "crate::paths::any_path")]
    pub path: PathBuf,
    /// What it holds, in the words of a refusal.
    pub what: String,
    /// What the user can do other than narrow the grant, to end the sentence "Grant a narrower folder, or ...".
    pub fix: String,
}

/// The part of the host that puts credentials into a command's requests. The supervisor only hands it connections, and
/// so holds no secret and speaks no TLS.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Broker {
    /// The name of its abstract Unix socket, which no confined command can connect to.
    pub socket: String,
    pub servers: Vec<Destination>,
    /// The certificates that the command is to trust, the broker's among them: as PEM, and as Java's store in base64.
    pub pem: String,
    pub java_store: String,
}

/// Everything that decides one command's sandbox: what it asks for, and what bounds that.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Confinement {
    /// The project's folder, which is readable by default and is the base of relative paths. A remote host has none.
    #[serde(with = "crate::paths::any_path")]
    pub project: Option<PathBuf>,
    /// The files of the package that the command belongs to. It may read them, and then has neither the project nor
    /// its working directory by default.
    pub package: Option<PathBuf>,
    pub grants: Grants,
    /// Whether write grants count only as read grants, as they do for a decider's script.
    pub writes_nothing: bool,
    /// Whether the command is refused nothing, so that the grants which it needs can be learnt.
    pub is_learning: bool,
    /// The ceiling of each policy in force. A grant must fit under all of them.
    pub ceilings: Vec<Ceiling>,
    /// The paths that no write grant may cover.
    pub protected: Vec<Protected>,
    /// The state's files, which stay read-only whatever is granted.
    #[serde(with = "crate::paths::any_path")]
    pub own_files: Vec<PathBuf>,
    /// The files that say what to run and that only the host knows of, such as the plugins in use. They are read-only
    /// unless `write` names them.
    #[serde(with = "crate::paths::any_path")]
    pub control_files: Vec<PathBuf>,
    /// Where its connections to some servers go, to have credentials put in.
    pub broker: Option<Broker>,
    /// The newest Landlock version to use, to show what an older kernel enforces.
    pub max_abi: Option<u32>,
}
