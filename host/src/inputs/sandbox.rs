//! What a command may touch, as users and operators write it.

use std::path::PathBuf;

use wasmcmd_sandbox::grants::{Grants, ProcessLimits};
use wasmcmd_sandbox::network::Destination;

use super::globs::Globs;
use crate::schema::{ByteSize, Declared, Given, Input, Type, units};
use crate::value::Value;

/// What a command may touch.
#[derive(Clone, Declared)]
#[declared(token = "index:Sandbox")]
pub struct Sandbox {
    /// `false` runs the command unconfined.
    #[field(filled = true)]
    pub enabled: bool,
    /// Paths to read and execute, beyond the system, the tools on `PATH` and the project.
    pub read: Vec<String>,
    /// Paths to write. Giving it replaces the default, which is `dir`. A private `TMPDIR` is always writable.
    #[field(keeps_empty)]
    pub write: Option<Vec<String>>,
    /// Where it may connect: `host:port`, `*.domain:port`, `address:port`, `localhost:port`, or `*` for anywhere.
    pub network: Vec<Destination>,
    /// Unix sockets that it may connect to.
    pub sockets: Vec<String>,
    /// Paths that no grant opens, such as `.env` and `.git`. They start at the project, in a policy too, where they
    /// are imposed on every command.
    #[field(ty = Type::List(denied_path_type().into()))]
    pub deny: Vec<String>,
    /// Names or globs of variables passed from the caller's environment, read afresh at each run.
    pub env: Globs,
    /// Limits for each of its processes.
    pub limits: CommandLimits,
}

/// Limits for each process of a command.
#[derive(Clone, Declared)]
#[declared(token = "index:CommandLimits")]
pub struct CommandLimits {
    /// Private memory, such as `512MiB`.
    #[field(ty = memory_type())]
    pub memory: Option<ByteSize>,
    /// CPU time.
    #[field(ty = Type::Integer(1, i32::MAX.into()))]
    pub cpu_seconds: Option<u32>,
    /// The largest file that it may write, such as `1GiB`.
    pub file_size: Option<ByteSize>,
}

impl Sandbox {
    /// The grants in the sandbox crate's terms, with each path passed through `locate`.
    pub fn grants(&self, locate: impl Fn(&str) -> PathBuf) -> Grants {
        let located = |paths: &Vec<String>| paths.iter().map(|path| locate(path)).collect();
        Grants {
            read: located(&self.read),
            write: self.write.as_ref().map(located),
            network: self.network.clone(),
            sockets: located(&self.sockets),
            deny: self.deny.iter().map(PathBuf::from).collect(),
            limits: ProcessLimits {
                memory: self.limits.memory.map(|size| size.0),
                cpu_seconds: self.limits.cpu_seconds.map(u64::from),
                file_size: self.limits.file_size.map(|size| size.0),
            },
        }
    }
}

impl Input for Destination {
    fn ty() -> Type {
        Type::Word.checked(|value| value.as_str().unwrap_or_default().parse::<Destination>().map(drop))
    }

    fn read(given: Given<'_>) -> Option<Self> {
        given.value.as_str()?.parse().ok()
    }
}

/// One path to hold back. A glob would be taken as a name, and hold nothing back.
fn denied_path_type() -> Type {
    String::ty().checked(|value: &Value| match value.as_str() {
        Some("") => Err("an empty path would deny the whole project. Name a file or a folder".into()),
        Some(path) if path.contains(['*', '?']) => Err(format!("`{path}` is a glob. List each file or folder")),
        _ => Ok(()),
    })
}

/// A size that something could run in. A smaller one has lost its unit.
pub(super) fn memory_type() -> Type {
    Type::Size.checked(|value: &Value| match units::size(value) {
        Some(bytes @ ..65_536) => {
            Err(format!("{bytes} bytes is too little to run anything. Give a unit, as in {bytes}MiB"))
        }
        _ => Ok(()),
    })
}
