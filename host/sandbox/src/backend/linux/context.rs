//! What the supervisor knows of a command when it answers that command's trapped system calls.

use std::io;
use std::os::fd::OwnedFd;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};

use rustix::fs::{FileType, Stat};
use rustix::io::Errno;

use super::own_terminals::OwnTerminals;
use super::ruleset::denied_paths::DeniedPaths;
use super::ruleset::preallocated::PreallocatedInodes;
use super::shared_memory::SharedMemory;
use super::socket_state::own::OwnListeners;
use super::socket_state::table::SocketTable;
use crate::grants::access::Access;
use crate::grants::denials::Denials;
use crate::grants::read_only::{ReadOnlyPath, ReadOnlyPaths};
use crate::lock::lock;
use crate::net::names::Names;
use crate::net::rules::NetworkRules;
use crate::protocol::Denial;

/// The most threads that the supervisor keeps busy for one command: one for each connection that is in the making or
/// that it serves.
const MAX_THREADS: usize = 512;

/// One command's grants, by which its trapped calls are judged, and what those calls have led to so far.
pub struct TrapContext {
    pub network: NetworkRules,
    pub access: Access,
    /// Where it may change modes, owners and times: its write grants and its private folder.
    pub writable: Vec<PathBuf>,
    /// Where it may connect to a Unix socket: its socket grants and its private folder.
    pub sockets: Vec<PathBuf>,
    /// What is held back from its grants.
    pub denied_paths: DeniedPaths,
    /// What it may read in its write grants, and not change.
    pub read_only: ReadOnlyPaths,
    pub max_file_len: Option<u64>,
    /// The grants that are split around denied or read-only paths, the default ones included.
    pub split: Vec<PathBuf>,
    /// Files and folders that it can be given in a split grant.
    pub preallocated: Mutex<PreallocatedInodes>,
    /// Whether the kernel lets it move a file between folders, as it does from Landlock ABI 2.
    pub kernel_moves: bool,
    /// Whether it has `CAP_DAC_OVERRIDE`.
    pub overrides_modes: bool,
    pub names: Names,
    /// The sockets that the supervisor made for it.
    pub made: SocketTable,
    /// Where it listens itself, and so may connect with no grant.
    pub own: Mutex<OwnListeners>,
    pub shared_memory: Mutex<SharedMemory>,
    pub terminals: Mutex<OwnTerminals>,
    /// Its Landlock ruleset, under which the supervisor creates socket files for it. It has none while its grants are
    /// being learnt.
    pub ruleset: Option<Arc<OwnedFd>>,
    pub denials: Denials,
}

impl TrapContext {
    /// Notes that the command was refused `location` because of the denied path `hole`, and returns its error.
    pub fn refuse_denied(&self, location: &Path, hole: &Path) -> io::Error {
        self.denials.record(format!("use {}", location.display()), Denial::HELD_BACK, hole.display().to_string());
        Errno::ACCESS.into()
    }

    pub fn refuse_change(&self, location: &Path, held: &ReadOnlyPath) -> io::Error {
        self.denials.insert(self.read_only.denial(location, held));
        Errno::ACCESS.into()
    }

    /// Refuses to change `file`, which is at `location`, if it is read-only under that name or under another.
    pub fn require_changeable(&self, file: &Stat, location: &Path) -> io::Result<()> {
        let has_other_names = file.st_nlink > 1 && !FileType::from_raw_mode(file.st_mode).is_dir();
        let by_other_name = || has_other_names.then(|| self.read_only.sharing(file.st_dev, file.st_ino)).flatten();
        let held = self.read_only.holding(location).or_else(by_other_name);
        held.map_or(Ok(()), |held| Err(self.refuse_change(location, &held)))
    }

    /// Gives up what the supervisor holds for a command that has ended. A thread may keep the rest for a while.
    pub fn release(&self) {
        self.made.clear();
        *lock(&self.shared_memory) = SharedMemory::default();
        *lock(&self.preallocated) = PreallocatedInodes::default();
    }
}

/// Does `work` on a new thread, unless the command already keeps too many busy.
pub fn in_background(context: &Arc<TrapContext>, work: impl FnOnce(&TrapContext) + Send + 'static) -> io::Result<()> {
    if Arc::strong_count(context) > MAX_THREADS {
        return Err(Errno::AGAIN.into());
    }
    let context = context.clone();
    std::thread::Builder::new().spawn(move || work(&context)).map(drop)
}
