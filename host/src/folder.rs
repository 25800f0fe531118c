//! A folder that is read through its handle, so that no link or `..` leads out of it.

use std::io;
use std::path::{Path, PathBuf};

use cap_std::fs::Dir;

/// How far down a walk goes: deeper than any real tree, and shallow enough for the stack.
pub const MAX_FOLDER_DEPTH: usize = 256;

/// An open folder.
pub struct Folder {
    /// Where it was when it was opened.
    pub path: PathBuf,
    /// Its handle.
    pub dir: Dir,
    /// Whether a link to a file outside it is followed. That is for an unconfined command, whose links lead nowhere
    /// that it couldn't read itself.
    pub follows_any_link: bool,
}

impl Folder {
    /// Opens the folder at `path`.
    pub fn open(path: PathBuf) -> io::Result<Folder> {
        Ok(Folder { dir: Dir::open_ambient_dir(&path, cap_std::ambient_authority())?, path, follows_any_link: false })
    }

    /// Opens a regular file. Without O_NONBLOCK, a FIFO left by a command would hang the host.
    pub fn file(&self, relative: &Path) -> io::Result<std::fs::File> {
        use cap_std::fs::OpenOptionsExt;
        let no_wait = rustix::fs::OFlags::NONBLOCK.bits() as i32;
        let file = match self.dir.open_with(relative, cap_std::fs::OpenOptions::new().read(true).custom_flags(no_wait))
        {
            Err(_) if self.follows_any_link && self.path.join(relative).is_file() => {
                std::fs::File::open(self.path.join(relative))?
            }
            opened => opened?.into_std(),
        };
        if file.metadata()?.is_file() { Ok(file) } else { Err(io::ErrorKind::IsADirectory.into()) }
    }

    /// Every entry beneath `folder`, in name order, at most `depth` levels down. Links aren't followed.
    pub fn walk(
        &self,
        folder: &Path,
        depth: usize,
        visit: &mut impl FnMut(&Path, &cap_std::fs::Metadata) -> io::Result<()>,
    ) -> io::Result<()> {
        let listing = self.dir.read_dir(Path::new(".").join(folder))?;
        let mut entries = listing
            .map(|entry| entry.and_then(|entry| Ok((entry.file_name(), entry.metadata()?))))
            .collect::<io::Result<Vec<_>>>()?;
        entries.sort_by(|(a, _), (b, _)| a.cmp(b));
        for (name, metadata) in entries {
            let path = folder.join(name);
            visit(&path, &metadata)?;
            if metadata.is_dir() && depth > 1 {
                self.walk(&path, depth - 1, visit)?;
            }
        }
        Ok(())
    }
}
