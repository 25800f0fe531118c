//! A command's own POSIX shared memory and semaphores.
//!
//! The C library keeps those as files in `/dev/shm`, beside everyone else's. The supervisor keeps a command's in a
//! folder of its own there, which the command can't reach by any path.

use std::ffi::OsStr;
use std::io;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use rustix::fs::{Mode, OFlags};
use tempfile::TempDir;

use super::seccomp::file_call::{FileCall, PathArgument};
use super::seccomp::listener::CallResponse;
use crate::grants::access::Access;

const SHARED: &str = "/dev/shm";

/// One command's shared memory. It is removed when this is dropped.
#[derive(Default)]
pub struct SharedMemory(Option<TempDir>);

impl SharedMemory {
    /// Makes the call if it is about the command's own shared memory. What `access` grants stays the real thing.
    pub fn answer(&mut self, request: &FileCall, access: &Access) -> Option<io::Result<CallResponse>> {
        let done = |result: io::Result<()>| result.map(|()| CallResponse::Done);
        match request {
            // Only these opens are always trapped. Answering others too would let a command pass while its grants are
            // being learnt, and fail with them.
            FileCall::Open(at, flags, _)
                if flags.contains(OFlags::RDWR) || flags.contains(OFlags::NOFOLLOW | OFlags::CLOEXEC) =>
            {
                let name = name_of(at)?;
                if flags.contains(OFlags::CREATE) && !access.can_write(&at.path) {
                    return Some(self.folder().and_then(|folder| open(&folder.join(name), *flags)));
                }
                Some(open(&self.existing(at)?, *flags))
            }
            FileCall::Link(from, to, _) => {
                let from = self.existing(from)?;
                Some(done(std::fs::hard_link(&from, from.with_file_name(name_of(to)?))))
            }
            FileCall::Remove(at, 0) => Some(done(std::fs::remove_file(self.existing(at)?))),
            _ => None,
        }
    }

    /// The folder, if it has been made.
    pub fn path(&self) -> Option<&Path> {
        self.0.as_ref().map(TempDir::path)
    }

    fn folder(&mut self) -> io::Result<&Path> {
        let mut builder = tempfile::Builder::new();
        builder.prefix("wasmcmd-").permissions(std::fs::Permissions::from_mode(0o700));
        let folder = self.0.take().map_or_else(|| builder.tempdir_in(SHARED), Ok)?;
        Ok(self.0.insert(folder).path())
    }

    /// Where the command's own object of that name is, if it has one.
    fn existing(&self, at: &PathArgument) -> Option<PathBuf> {
        Some(self.path()?.join(name_of(at)?)).filter(|path| path.exists())
    }
}

/// The name of the object that `at` spells, as the C library would.
fn name_of(at: &PathArgument) -> Option<&OsStr> {
    if at.path.parent() == Some(SHARED.as_ref()) { at.path.file_name() } else { None }
}

fn open(path: &Path, flags: OFlags) -> io::Result<CallResponse> {
    let kept = OFlags::RWMODE | OFlags::CREATE | OFlags::EXCL | OFlags::TRUNC | OFlags::APPEND;
    let fd = rustix::fs::open(path, flags & kept | OFlags::NOFOLLOW | OFlags::CLOEXEC, Mode::RUSR | Mode::WUSR)?;
    Ok(CallResponse::Descriptor { fd, close_on_exec: flags.contains(OFlags::CLOEXEC) })
}
