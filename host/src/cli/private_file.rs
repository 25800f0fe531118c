//! The state's files and its lock, in a folder that commands may write.

use std::fs::File;
use std::io::{self, Read};
use std::os::unix::fs::{MetadataExt, OpenOptionsExt};
use std::path::{Path, PathBuf};

use crate::error::{Context, Result};

/// `path`, with `suffix` added to its name.
pub fn beside(path: &Path, suffix: &str) -> PathBuf {
    let mut name = path.as_os_str().to_owned();
    name.push(suffix);
    name.into()
}

/// Options for a file that only its owner can read. A command may write in this folder, so a link left here is
/// never followed.
fn private() -> std::fs::OpenOptions {
    let mut options = File::options();
    options.mode(0o600).custom_flags((rustix::fs::OFlags::NOFOLLOW | rustix::fs::OFlags::NONBLOCK).bits() as i32);
    options
}

/// The file's bytes, or `None` if there is no such file.
pub fn read_if_present(path: &Path) -> Result<Option<Vec<u8>>> {
    let mut bytes = Vec::new();
    match private().read(true).open(path).and_then(|mut file| file.read_to_end(&mut bytes)) {
        Err(cause) if cause.kind() == io::ErrorKind::NotFound => Ok(None),
        read => read
            .map(|_| Some(bytes))
            .context(|| format!("can't read {}, which must be a file and not a link", path.display())),
    }
}

/// Creates an empty private file, in place of whatever was there.
pub fn create_fresh(path: &Path) -> io::Result<File> {
    _ = std::fs::remove_file(path);
    private().write(true).create_new(true).open(path)
}

/// The right to use a state, held as a lock on a file beside it. The kernel frees it if we die.
pub struct Lock(PathBuf, #[expect(dead_code, reason = "closing it releases the lock")] File);

impl Lock {
    /// Takes the lock. `None` if another process has it.
    pub fn take(state: &Path) -> io::Result<Option<Lock>> {
        let path = beside(state, ".lock");
        loop {
            let file = private().write(true).create(true).open(&path)?;
            match file.try_lock() {
                Err(std::fs::TryLockError::WouldBlock) => return Ok(None),
                locked => locked?,
            }
            // Its last holder may have removed it between our open and our lock.
            if path.symlink_metadata().is_ok_and(|now| file.metadata().is_ok_and(|held| held.ino() == now.ino())) {
                return Ok(Some(Lock(path, file)));
            }
        }
    }
}

impl Drop for Lock {
    fn drop(&mut self) {
        _ = std::fs::remove_file(&self.0);
    }
}
