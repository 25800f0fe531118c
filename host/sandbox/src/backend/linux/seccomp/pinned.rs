//! A file that a trapped call names, held so that the one that is checked is the one that is used.

use std::io;
use std::os::fd::{AsRawFd, OwnedFd};
use std::path::{Path, PathBuf};

use rustix::fs::{CWD, Mode, OFlags, ResolveFlags, Stat};

use crate::paths;

/// A file held by an `O_PATH` descriptor, so that it stays the same one whatever the command renames meanwhile.
pub struct Pinned(pub OwnedFd);

impl Pinned {
    /// A path that leads to this very file, even if it is a symbolic link.
    pub fn handle(&self) -> PathBuf {
        format!("/proc/self/fd/{}", self.0.as_raw_fd()).into()
    }

    /// Where the kernel says that the file is now.
    pub fn location(&self) -> io::Result<PathBuf> {
        self.handle().read_link()
    }

    /// Whether the file still has a name, and so has not been removed.
    pub fn has_name(&self) -> bool {
        rustix::fs::fstat(&self.0).is_ok_and(|file| file.st_nlink > 0)
    }

    /// Whether the file is one of `roots`, which are real paths, or lies beneath one.
    pub fn is_within(&self, roots: &[PathBuf]) -> io::Result<bool> {
        let location = self.location()?;
        Ok(paths::is_within(&location, roots) && self.is_at(&location)?)
    }

    /// Whether the file is at `location`, or has been removed. What the kernel says of a file's place is only text.
    /// Finding the same file there, through no link, is the proof.
    pub fn is_at(&self, location: &Path) -> io::Result<bool> {
        let pinned = rustix::fs::fstat(&self.0)?;
        let flags = OFlags::PATH | OFlags::NOFOLLOW | OFlags::CLOEXEC;
        let found = rustix::fs::openat2(CWD, location, flags, Mode::empty(), ResolveFlags::NO_SYMLINKS);
        let is_same = |found: Stat| (found.st_dev, found.st_ino) == (pinned.st_dev, pinned.st_ino);
        Ok(pinned.st_nlink == 0 || found.and_then(rustix::fs::fstat).is_ok_and(is_same))
    }
}
