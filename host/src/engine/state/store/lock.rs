//! The right to use a state. The kernel frees it once a run and its commands have ended, however they end.

use std::cell::Cell;
use std::fs::{File, TryLockError};
use std::io::{self, Read};
use std::os::unix::net::UnixDatagram;
use std::time::{Duration, Instant};

use rustix::fs::{AtFlags, OFlags};

use super::files::{LOCK, StateFiles};

/// How long the commands of a killed run are waited for. Their supervisors end them sooner.
const ORPHAN_PATIENCE: Duration = Duration::from_secs(6);
const POLL_INTERVAL: Duration = Duration::from_millis(50);
const MAX_NOTES_LEN: u64 = 1 << 20;

/// A lock on a file beside the state, which other machines and containers see too, and on Linux a
/// name in the kernel, which no command's tidying can remove.
///
/// Supervisors share the file. In it they note the id that a create has written, for a run that is killed.
pub struct Lock {
    folder: cap_std::fs::Dir,
    name: std::ffi::OsString,
    file: File,
    /// Whether a step is running, whose command may outlive us.
    is_in_a_step: Cell<bool>,
    _kernel_name: Option<UnixDatagram>,
}

impl Lock {
    /// Takes the lock. `None` if another process has it.
    pub fn take(files: &StateFiles) -> io::Result<Option<Lock>> {
        let kernel_name = match bind_kernel_name(files) {
            Err(cause) if cause.kind() == io::ErrorKind::AddrInUse => return Ok(None),
            bound => bound.ok(),
        };
        let started = Instant::now();
        loop {
            let file = files.open_file(LOCK, OFlags::RDWR | OFlags::APPEND | OFlags::CREATE)?;
            match file.try_lock() {
                Err(TryLockError::WouldBlock) if started.elapsed() > ORPHAN_PATIENCE => return Ok(None),
                Err(TryLockError::WouldBlock) => {
                    std::thread::sleep(POLL_INTERVAL);
                    continue;
                }
                locked => locked?,
            }
            // Its last holder may have removed it between our open and our lock.
            let folder = files.handle().try_clone()?;
            let name = files.name_with(LOCK);
            let now = rustix::fs::statat(&folder, &name, AtFlags::SYMLINK_NOFOLLOW);
            if now.is_ok_and(|now| rustix::fs::fstat(&file).is_ok_and(|held| held.st_ino == now.st_ino)) {
                return Ok(Some(Lock {
                    folder,
                    name,
                    file,
                    is_in_a_step: Cell::new(false),
                    _kernel_name: kernel_name,
                }));
            }
        }
    }

    /// Another handle on the file, which holds the lock too.
    pub fn share(&self) -> io::Result<File> {
        self.file.try_clone()
    }

    /// The id that the last run's create wrote, and that this run didn't live to store.
    pub fn noted_id(&self) -> Option<serde_json::Value> {
        serde_json::from_str(io::read_to_string((&self.file).take(MAX_NOTES_LEN)).ok()?.lines().next_back()?).ok()
    }

    /// Notes that the state has been stored, with any id that was noted, and whether a step begins.
    pub fn note_stored(&self, is_in_a_step: bool) {
        _ = self.file.set_len(0);
        self.is_in_a_step.set(is_in_a_step);
    }
}

/// The id of the process that holds the lock, if the kernel tells.
pub fn holder(files: &StateFiles) -> Option<u32> {
    let file = rustix::fs::statat(files.handle(), files.name_with(LOCK), AtFlags::SYMLINK_NOFOLLOW).ok()?;
    // Each line is like `1: FLOCK ADVISORY WRITE PROCESS MAJOR:MINOR:INODE 0 EOF`.
    std::fs::read_to_string("/proc/locks").ok()?.lines().find_map(|line| {
        let [_, "FLOCK", _, _, process, place, ..] = line.split_whitespace().collect::<Vec<_>>()[..] else {
            return None;
        };
        place.ends_with(&format!(":{}", file.st_ino)).then(|| process.parse().ok())?
    })
}

/// Binds an abstract socket that is named after the state's file.
#[cfg(target_os = "linux")]
fn bind_kernel_name(files: &StateFiles) -> io::Result<UnixDatagram> {
    use std::os::linux::net::SocketAddrExt;
    let folder = rustix::fs::fstat(files.handle())?;
    let identity =
        crate::model::digest::sha256(format!("{} {} {:?}", folder.st_dev, folder.st_ino, files.name_with("")));
    UnixDatagram::bind_addr(&std::os::unix::net::SocketAddr::from_abstract_name(format!("wasmcmd-{identity}"))?)
}

#[cfg(not(target_os = "linux"))]
fn bind_kernel_name(_: &StateFiles) -> io::Result<UnixDatagram> {
    Err(io::ErrorKind::Unsupported.into())
}

impl Drop for Lock {
    fn drop(&mut self) {
        if !self.is_in_a_step.get() && self.file.metadata().is_ok_and(|found| found.len() == 0) {
            _ = self.folder.remove_file(&self.name);
        }
    }
}
