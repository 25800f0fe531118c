//! Confinement on Linux: Landlock for files, and seccomp for the rest.
//!
//! A call whose safety depends on a pointer argument is trapped. The supervisor copies the
//! argument once, checks the copy, and makes the call itself.

mod bpf;
mod filter;
mod listener;
mod metadata;
mod ruleset;
mod signals;
mod sockets;
mod spawn;
mod syscalls;

use std::collections::HashSet;
use std::ffi::CString;
use std::io;
use std::os::fd::{BorrowedFd, OwnedFd};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};

use rustix::process::{DumpableBehavior, Pid};

use self::listener::{Call, Listener};
pub use self::ruleset::landlock_abi;
pub use self::spawn::open_pty;
use crate::access::Access;
use crate::denials::Denials;
use crate::grants::Confinement;
use crate::job::Launch;
use crate::network::NetworkRules;

const OPT_OUT: &str = "Run `wasmcmd doctor` for details, or set `sandbox: {enabled: false}` to run it unconfined";

pub fn become_supervisor() -> io::Result<()> {
    rustix::process::set_child_subreaper(Some(rustix::process::getpid()))?;
    // Keeps the caller's environment, which this process holds, from other processes of the user.
    rustix::process::set_dumpable_behavior(DumpableBehavior::NotDumpable)?;
    Ok(rustix::thread::set_name(&CString::new(crate::SUPERVISOR_NAME)?)?)
}

/// What the answers to one command's trapped calls are judged by.
struct Scope {
    network: NetworkRules,
    /// Write grants and the private folder.
    writable: Vec<PathBuf>,
    /// Socket grants and the private folder.
    sockets: Vec<PathBuf>,
    /// The inodes of the sockets that the supervisor made to listen.
    listening: Mutex<HashSet<u64>>,
    ruleset: OwnedFd,
    denials: Denials,
}

pub struct Guard {
    /// `None` once no confined process is left.
    listener: Option<Arc<Listener>>,
    scope: Arc<Scope>,
}

pub fn spawn_confined(
    launch: Launch,
    confinement: &Confinement,
    access: &Access,
    scratch: &Path,
    denials: Denials,
) -> Result<(Pid, Guard), String> {
    let abi = landlock_abi().min(confinement.max_abi.unwrap_or(u32::MAX));
    if abi == 0 {
        return Err(format!(
            "this kernel does not offer Landlock (Linux 5.14 or later, with `landlock` among its `lsm=`), \
             so the command was not run. {OPT_OUT}"
        ));
    }
    let with_scratch = |paths: &[PathBuf]| paths.iter().cloned().chain([scratch.to_path_buf()]).collect::<Vec<_>>();
    let (network, writable) = (NetworkRules::of(confinement), with_scratch(&access.write));
    let untrusted: Vec<PathBuf> = writable.iter().chain(&confinement.project).cloned().collect();
    let ruleset = ruleset::build(abi, &access.read, &writable, &untrusted, network.is_open())
        .map_err(|error| format!("can't build the sandbox ({error}), so the command was not run. {OPT_OUT}"))?;

    // In a container, root often works in a checkout that belongs to another user.
    let is_foreign = |path: &PathBuf| path.metadata().is_ok_and(|file| file.uid() != 0);
    let overrides_modes = rustix::process::geteuid().is_root() && untrusted.iter().any(is_foreign);
    let restrictions = spawn::Restrictions {
        ruleset: &ruleset,
        filter: &filter::program(abi, network.is_open()),
        limits: confinement.grants.limits,
        overrides_modes,
    };
    let (leader, listener) = spawn::spawn(launch, &restrictions)?;
    let scope = Scope {
        network,
        writable,
        sockets: with_scratch(&access.sockets),
        listening: Mutex::default(),
        ruleset,
        denials,
    };
    Ok((leader, Guard { listener: Some(Arc::new(Listener::new(listener))), scope: Arc::new(scope) }))
}

impl Guard {
    pub fn waiting_calls(&self) -> Option<BorrowedFd<'_>> {
        self.listener.as_ref().map(|listener| listener.fd())
    }

    pub fn answer(&mut self) {
        let Some(listener) = &self.listener else { return };
        if listener.is_deserted() {
            return self.listener = None;
        }
        let Some(call) = Call::receive(listener) else { return };
        match call.number {
            libc::SYS_socket => call.reply(sockets::unix_placeholder(&call)),
            libc::SYS_listen => call.reply(sockets::listen(&call, &self.scope)),
            libc::SYS_bind => call.reply(sockets::bind(&call, &self.scope)),
            libc::SYS_connect => sockets::connect(call, &self.scope),
            number if signals::CALLS.contains(&number) => call.reply(signals::check_target(&call)),
            _ => call.reply(metadata::apply(&call, &self.scope)),
        }
    }
}
