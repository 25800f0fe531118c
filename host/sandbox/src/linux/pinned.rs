//! A file that a trapped call names, held so that the one that is checked is the one that is used.

use std::io;
use std::os::fd::{AsRawFd, OwnedFd};
use std::path::{Path, PathBuf};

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

    /// Whether the file is one of `roots`, or lies beneath one.
    pub fn is_within(&self, roots: &[PathBuf]) -> io::Result<bool> {
        use cap_std::fs::MetadataExt;
        let (location, pinned) = (self.location()?, rustix::fs::fstat(&self.0)?);
        // The location is only text. Finding the same file there, from the root, is the proof.
        let is_found_from = |root: &Path, relative: &Path| -> io::Result<bool> {
            let found = if relative.as_os_str().is_empty() {
                cap_std::fs::Metadata::from_just_metadata(root.symlink_metadata()?)
            } else {
                cap_std::fs::Dir::open_ambient_dir(root, cap_std::ambient_authority())?.symlink_metadata(relative)?
            };
            Ok((found.dev(), found.ino()) == (pinned.st_dev, pinned.st_ino))
        };
        Ok(roots.iter().any(|root| {
            location
                .strip_prefix(root)
                .is_ok_and(|relative| pinned.st_nlink == 0 || is_found_from(root, relative).unwrap_or(false))
        }))
    }
}
