//! A folder that is read through its handle, so that no link or `..` leads out of it.

use std::io;
use std::path::{Path, PathBuf};

use cap_std::fs::Dir;
use rustix::fs::{Mode, OFlags};

/// How far down a walk goes: deeper than any real tree, and shallow enough for the stack.
pub const MAX_FOLDER_DEPTH: usize = 256;

pub struct Folder {
    /// Where it was when it was opened.
    pub path: PathBuf,
    pub dir: Dir,
    /// Whether a link to a file outside it is followed. That is for an unconfined command, whose links lead nowhere
    /// that it couldn't read itself.
    pub follows_any_link: bool,
    /// Real paths that a walk leaves out.
    pub skipped: Vec<PathBuf>,
}

impl Folder {
    /// Opens the folder at `path`, which is a real one. A link in it now was put there since it was
    /// resolved and checked, so none is followed.
    pub fn open(path: PathBuf) -> io::Result<Folder> {
        // Going through a folder must not take the right to list it.
        #[cfg(target_os = "linux")]
        const PASSING: OFlags = OFlags::PATH;
        #[cfg(not(target_os = "linux"))]
        const PASSING: OFlags = OFlags::RDONLY;
        let flags = PASSING | OFlags::DIRECTORY | OFlags::NOFOLLOW | OFlags::CLOEXEC;
        let mut handle = rustix::fs::open("/", flags, Mode::empty())?;
        for part in path.components() {
            handle = rustix::fs::openat(&handle, part.as_os_str(), flags, Mode::empty())?;
        }
        Ok(Folder { dir: Dir::from_std_file(handle.into()), path, follows_any_link: false, skipped: Vec::new() })
    }

    /// Opens a regular file. Without O_NONBLOCK, a FIFO left by a command would hang the host.
    pub fn file(&self, relative: &Path) -> io::Result<std::fs::File> {
        use cap_std::fs::OpenOptionsExt;
        let no_wait = OFlags::NONBLOCK.bits() as i32;
        let file = match self.dir.open_with(relative, cap_std::fs::OpenOptions::new().read(true).custom_flags(no_wait))
        {
            Err(_) if self.follows_any_link && self.path.join(relative).is_file() => {
                std::fs::File::open(self.path.join(relative))?
            }
            opened => opened?.into_std(),
        };
        if file.metadata()?.is_file() { Ok(file) } else { Err(io::ErrorKind::IsADirectory.into()) }
    }

    /// Visits each entry beneath `folder`, in name order, at most `depth` levels down. `visit` says
    /// whether to go into a folder. Links aren't followed, and an error names its path.
    pub fn walk(
        &self,
        folder: &Path,
        depth: usize,
        visit: &mut impl FnMut(&Path, &cap_std::fs::Metadata) -> io::Result<bool>,
    ) -> io::Result<()> {
        let at = |path: &Path, cause: io::Error| {
            io::Error::other(format!("can't read {}: {cause}", self.path.join(path).display()))
        };
        let listing = self.dir.read_dir(Path::new(".").join(folder)).and_then(Iterator::collect::<io::Result<Vec<_>>>);
        let mut entries = listing.map_err(|cause| at(folder, cause))?;
        entries.sort_by_cached_key(cap_std::fs::DirEntry::file_name);
        for entry in entries {
            let path = folder.join(entry.file_name());
            if self.skipped.contains(&self.path.join(&path)) {
                continue;
            }
            let metadata = match entry.metadata() {
                // Whatever runs beside us may remove a temporary file between the listing and this.
                Err(cause) if cause.kind() == io::ErrorKind::NotFound => continue,
                found => found.map_err(|cause| at(&path, cause))?,
            };
            if visit(&path, &metadata).map_err(|cause| at(&path, cause))? && metadata.is_dir() && depth > 1 {
                self.walk(&path, depth - 1, visit)?;
            }
        }
        Ok(())
    }
}

/// Whether `path` is relative, and has no `..`.
pub fn stays_inside(path: &str) -> bool {
    Path::new(path).is_relative() && !path.split('/').any(|part| part == "..")
}
