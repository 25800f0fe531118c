//! Confinement on Linux: Landlock for files, and seccomp for the rest.
//!
//! A call whose safety depends on a pointer argument is trapped. The supervisor copies the
//! argument once, checks the copy, and makes the call itself.

mod bpf;
mod filter;
mod launcher;
mod listener;
mod metadata;
mod ruleset;
mod sighting;
mod signals;
mod sockets;
mod spawn;
mod syscalls;
mod terminal;

use std::collections::HashSet;
use std::ffi::CString;
use std::io;
use std::os::fd::{BorrowedFd, OwnedFd};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};

use rustix::process::{DumpableBehavior, Pid};

use self::launcher::Launcher;
use self::listener::{Call, Listener};
pub use self::ruleset::landlock_abi;
use self::ruleset::{Rulesets, Wanted};
use self::spawn::Restrictions;
pub use self::terminal::open_pty;
use crate::access::Access;
use crate::denials::Denials;
use crate::grants::Confinement;
use crate::job::Launch;
use crate::network::NetworkRules;

const OPT_OUT: &str = "Run `wasmcmd doctor` for details, or set `sandbox: {enabled: false}` to run it unconfined";

fn refused_by_kernel(error: &io::Error) -> String {
    format!("the kernel refused the sandbox ({error}), so the command was not run. {OPT_OUT}")
}

fn checked(result: libc::c_long) -> io::Result<libc::c_int> {
    if result < 0 { Err(io::Error::last_os_error()) } else { Ok(result as libc::c_int) }
}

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
    ruleset: Arc<OwnedFd>,
    denials: Denials,
}

pub struct Guard {
    listener: Arc<Listener>,
    scope: Arc<Scope>,
}

/// Starts confined commands, keeping from one to the next what is slow to make.
#[derive(Default)]
pub struct Confiner {
    launcher: Option<Launcher>,
    rulesets: Rulesets,
}

impl Confiner {
    pub fn spawn(
        &mut self,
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
        let network = NetworkRules::of(confinement);
        let open_network = network.is_open();
        let untrusted: Vec<PathBuf> = access.write.iter().chain(&confinement.project).cloned().collect();
        // In a container, root often works in a checkout that belongs to another user.
        let is_foreign = |path: &PathBuf| path.metadata().is_ok_and(|file| file.uid() != 0);
        let overrides_modes = rustix::process::geteuid().is_root() && untrusted.iter().any(is_foreign);

        let wanted = Wanted { abi, open_network, read: access.read.clone(), write: access.write.clone(), untrusted };
        let ruleset = (self.rulesets.provide(wanted, scratch))
            .map_err(|error| format!("can't build the sandbox ({error}), so the command was not run. {OPT_OUT}"))?;
        let launcher = self.launcher.take().filter(|launcher| launcher.filters_for(abi, open_network));
        let launcher = self.launcher.insert(launcher.map_or_else(|| Launcher::start(abi, open_network), Ok)?);
        let limits = confinement.grants.limits;
        let leader = launcher.launch(launch, Restrictions { ruleset: ruleset.clone(), limits, overrides_modes })?;

        let with_scratch = |paths: &[PathBuf]| paths.iter().cloned().chain([scratch.to_path_buf()]).collect();
        let scope = Scope {
            network,
            writable: with_scratch(&access.write),
            sockets: with_scratch(&access.sockets),
            listening: Mutex::default(),
            ruleset,
            denials,
        };
        Ok((leader, Guard { listener: launcher.listener.clone(), scope: Arc::new(scope) }))
    }
}

impl Guard {
    pub fn waiting_calls(&self) -> BorrowedFd<'_> {
        self.listener.fd()
    }

    pub fn answer(&self) {
        let Some(call) = Call::receive(&self.listener) else { return };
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
