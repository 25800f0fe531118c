//! Empty files and folders that already have a Landlock rule, for what a command makes beside a denied path.
//!
//! The supervisor can open a new file for a command, but can't run it: that takes a rule, and none can be added once
//! the command has started. A rule belongs to a file and not to its name. So some are made beforehand, and each is
//! given the name that the command asks for.

use std::io;
use std::os::fd::{AsFd, BorrowedFd};
use std::path::Path;

use rustix::fs::{AtFlags, CWD, Mode, OFlags, RenameFlags, StatxFlags, Timespec, Timestamps};
use tempfile::TempDir;

use crate::backend::linux::seccomp::file_call::FolderEntry;
use crate::backend::linux::seccomp::pinned::Pinned;
use crate::paths;

/// How many new files, and how many new folders, can hold a program that the same command runs.
const FILES: usize = 32;
const FOLDERS: usize = 16;

/// The spares of one command. Those that it doesn't use are removed when this is dropped.
#[derive(Default)]
pub struct PreallocatedInodes {
    /// Files with no name yet.
    files: Vec<Pinned>,
    /// Folders, each named by its index.
    folders: Vec<Pinned>,
    /// The folder that holds those, since one can't be without a name.
    store: Option<(Pinned, TempDir)>,
}

impl PreallocatedInodes {
    /// Makes spares that can be moved into the folder `root`, as many as its file system allows.
    pub fn make(root: &Path) -> PreallocatedInodes {
        let open =
            |path: &Path, flags| rustix::fs::open(path, flags | OFlags::CLOEXEC, Mode::RUSR | Mode::WUSR).map(Pinned);
        let files = (0..FILES).map_while(|_| open(root, OFlags::TMPFILE | OFlags::WRONLY).ok());
        // A program can't run while it is open for writing.
        let files = files.filter_map(|file| open(&file.handle(), OFlags::PATH).ok()).collect();

        // Nothing can be renamed across mounts. Where it can, the store is kept out of the user's folder.
        let mount = |path: &Path| {
            rustix::fs::statx(CWD, path, AtFlags::empty(), StatxFlags::MNT_ID).map(|found| found.stx_mnt_id)
        };
        let temporary = paths::temporary_folder();
        let place = if mount(&temporary) == mount(root) { &temporary } else { root };
        let store = tempfile::Builder::new().prefix(".wasmcmd-").tempdir_in(place).ok();
        let store = store.and_then(|store| Some((open(store.path(), OFlags::PATH | OFlags::NOFOLLOW).ok()?, store)));
        let folders = (0..FOLDERS).map_while(|index| {
            let store = &store.as_ref()?.0.0;
            let name = index.to_string();
            rustix::fs::mkdirat(store, &name, Mode::RWXU).ok()?;
            let flags = OFlags::PATH | OFlags::DIRECTORY | OFlags::NOFOLLOW | OFlags::CLOEXEC;
            rustix::fs::openat(store, &name, flags, Mode::empty()).ok().map(Pinned)
        });
        PreallocatedInodes { files, folders: folders.collect(), store }
    }

    /// Every spare, to be given its rule.
    pub fn all(&self) -> impl Iterator<Item = BorrowedFd<'_>> {
        self.files.iter().chain(&self.folders).map(|spare| spare.0.as_fd())
    }

    /// Makes a spare the new file `entry`, and returns it. `None` if that can't be done, for whatever reason.
    pub fn place_file(&mut self, entry: &FolderEntry) -> Option<Pinned> {
        let spare = self.files.last()?.handle();
        rustix::fs::linkat(CWD, spare, &entry.folder.0, &entry.name, AtFlags::SYMLINK_FOLLOW).ok()?;
        self.files.pop()
    }

    /// The same for a new folder.
    pub fn place_folder(&mut self, entry: &FolderEntry) -> Option<Pinned> {
        let store = &self.store.as_ref()?.0.0;
        let name = self.folders.len().checked_sub(1)?.to_string();
        rustix::fs::renameat_with(store, name, &entry.folder.0, &entry.name, RenameFlags::NOREPLACE).ok()?;
        self.folders.pop()
    }
}

/// Gives a spare that has been placed its `mode`, and the times of something new.
pub fn freshen(spare: &Pinned, mode: Mode) -> io::Result<()> {
    let now = Timespec { tv_sec: 0, tv_nsec: rustix::fs::UTIME_NOW };
    let times = Timestamps { last_access: now, last_modification: now };
    rustix::fs::utimensat(CWD, spare.handle(), &times, AtFlags::empty())?;
    Ok(rustix::fs::chmod(spare.handle(), mode)?)
}
