//! The state's files, in a folder that commands may write.
//!
//! They are reached through a handle that was opened before any command ran, and a link left in
//! place of one is never followed.

use std::ffi::OsString;
use std::fs::File;
use std::io::{self, Read, Write};
use std::path::{Path, PathBuf};

use rustix::fs::{AtFlags, Mode, OFlags};
use wasmcmd_sandbox::grants::read_only::STATE_SUFFIXES;
use wasmcmd_sandbox::paths;

use crate::model::{Context, Result};
use crate::support::folder::Folder;

/// What each file adds to the state's name.
pub const SNAPSHOT: &str = STATE_SUFFIXES[0];
pub const JOURNAL: &str = STATE_SUFFIXES[1];
pub const LOCK: &str = STATE_SUFFIXES[2];
/// The next snapshot, until it is whole.
const NEW: &str = STATE_SUFFIXES[3];
/// The state as it was before the last run that changed it.
pub const BACKUP: &str = STATE_SUFFIXES[4];

/// What shows that a file is still the one that we left: its inode, its size and its time.
type Stamp = Option<String>;

pub struct StateFiles {
    folder: Folder,
    name: OsString,
    journal: Option<File>,
    /// Of the snapshot and the journal, as we last read or wrote them.
    stamps: [Stamp; 2],
}

/// The real path of each file that the state at `path` may have.
pub fn paths_of(path: &Path) -> [PathBuf; STATE_SUFFIXES.len()] {
    let real = paths::real(path.parent().unwrap_or(path)).join(path.file_name().unwrap_or_default());
    STATE_SUFFIXES.map(|suffix| OsString::from_iter([real.as_os_str(), suffix.as_ref()]).into())
}

impl StateFiles {
    /// Opens the folder of the state at `path`, which is absolute.
    pub fn at(path: &Path) -> io::Result<StateFiles> {
        let folder = Folder::open(paths::real(path.parent().unwrap_or(path)))?;
        Ok(StateFiles {
            folder,
            name: path.file_name().unwrap_or_default().into(),
            journal: None,
            stamps: [None, None],
        })
    }

    pub fn handle(&self) -> &cap_std::fs::Dir {
        &self.folder.dir
    }

    pub fn name_with(&self, suffix: &str) -> OsString {
        OsString::from_iter([self.name.as_os_str(), suffix.as_ref()])
    }

    /// Opens one of the files. If it is created, only its owner can read it.
    pub fn open_file(&self, suffix: &str, flags: OFlags) -> io::Result<File> {
        let flags = flags | OFlags::NOFOLLOW | OFlags::NONBLOCK | OFlags::CLOEXEC;
        Ok(rustix::fs::openat(self.handle(), self.name_with(suffix), flags, Mode::RUSR | Mode::WUSR)?.into())
    }

    /// The bytes of one of the files, or `None` if there is no such file.
    pub fn read(&mut self, suffix: &str) -> Result<Option<Vec<u8>>> {
        self.stamps = self.stamps_now();
        let mut bytes = Vec::new();
        let path = self.folder.path.join(self.name_with(suffix));
        match self.open_file(suffix, OFlags::RDONLY).and_then(|mut file| file.read_to_end(&mut bytes)) {
            Err(cause) if cause.kind() == io::ErrorKind::NotFound => Ok(None),
            read => read
                .map(|_| Some(bytes))
                .context(|| format!("can't read {}, which must be a file and not a link", path.display())),
        }
    }

    pub fn has_journal(&self) -> bool {
        self.stamps[1].is_some()
    }

    /// Whether something else has removed, moved or rewritten the files since we last touched them.
    pub fn were_tampered_with(&self) -> bool {
        !self.folder_is_in_place() || self.stamps != self.stamps_now()
    }

    fn stamps_now(&self) -> [Stamp; 2] {
        [SNAPSHOT, JOURNAL].map(|suffix| {
            let found = rustix::fs::statat(self.handle(), self.name_with(suffix), AtFlags::SYMLINK_NOFOLLOW).ok()?;
            Some(format!("{} {} {} {}", found.st_ino, found.st_size, found.st_mtime, found.st_mtime_nsec))
        })
    }

    fn folder_is_in_place(&self) -> bool {
        match (rustix::fs::lstat(&self.folder.path), rustix::fs::fstat(self.handle())) {
            (Ok(named), Ok(held)) => (named.st_dev, named.st_ino) == (held.st_dev, held.st_ino),
            _ => false,
        }
    }

    /// Adds a line to the journal, and waits until it is on the disk.
    pub fn append(&mut self, line: &str) -> io::Result<()> {
        let mut file = match self.journal.take() {
            Some(file) => file,
            None => self.create_fresh(JOURNAL).and_then(|file| self.sync_folder().map(|()| file))?,
        };
        let written = file.write_all(line.as_bytes()).and_then(|()| file.sync_data());
        (self.journal, self.stamps) = (Some(file), self.stamps_now());
        written
    }

    /// Replaces the snapshot atomically, and drops the journal.
    pub fn replace_snapshot(&mut self, text: &str) -> io::Result<()> {
        self.replace(SNAPSHOT, text.as_bytes())?;
        _ = self.handle().remove_file(self.name_with(JOURNAL));
        (self.journal, self.stamps) = (None, self.stamps_now());
        Ok(())
    }

    /// Replaces one of the files atomically.
    pub fn replace(&mut self, suffix: &str, bytes: &[u8]) -> io::Result<()> {
        if !self.folder_is_in_place() {
            self.folder = remake(&self.folder.path)?;
        }
        let write = || {
            let mut file = self.create_fresh(NEW)?;
            file.write_all(bytes)?;
            file.sync_all()?;
            self.handle().rename(self.name_with(NEW), self.handle(), self.name_with(suffix))
        };
        write().inspect_err(|_| _ = self.handle().remove_file(self.name_with(NEW)))?;
        self.sync_folder()
    }

    /// Creates an empty file, in place of whatever was there.
    fn create_fresh(&self, suffix: &str) -> io::Result<File> {
        _ = self.handle().remove_file(self.name_with(suffix));
        self.open_file(suffix, OFlags::WRONLY | OFlags::CREATE | OFlags::EXCL)
    }

    fn sync_folder(&self) -> io::Result<()> {
        let listed = rustix::fs::openat(self.handle(), ".", OFlags::RDONLY | OFlags::CLOEXEC, Mode::empty())?;
        Ok(rustix::fs::fsync(listed)?)
    }
}

/// Opens a folder that a command has removed, and makes it again if need be. It follows no link.
fn remake(path: &Path) -> io::Result<Folder> {
    if let (Some(parent), Some(name), Err(_)) = (path.parent(), path.file_name(), path.symlink_metadata()) {
        remake(parent)?.dir.create_dir(name)?;
    }
    Folder::open(path.into())
}
