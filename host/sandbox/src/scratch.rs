//! A command's private folder: its `TMPDIR`, its state file and its output file.

use std::io::{self, Read};
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};

use cap_std::fs::{Dir, OpenOptions, OpenOptionsExt};

use crate::paths;
use crate::protocol::MAX_RESULT_LEN;

const STATE: &str = ".wasmcmd-state.json";
const OUTPUT: &str = ".wasmcmd-output.json";

/// A command's private folder. Dropping it removes the folder and all that it holds.
pub struct Scratch {
    path: PathBuf,
    dir: Dir,
    /// Its device, inode, mode and owner when it was made.
    made_as: (u64, u64, u32, u32),
}

impl Scratch {
    /// Makes an empty folder in the system's temporary folder, which only this user can enter.
    pub fn create() -> io::Result<Scratch> {
        let mut builder = tempfile::Builder::new();
        builder.prefix("wasmcmd-").permissions(std::fs::Permissions::from_mode(0o700));
        let path = builder.tempdir_in(paths::temporary_folder().canonicalize()?)?.keep();
        let dir = Dir::open_ambient_dir(&path, cap_std::ambient_authority())?;
        let made = path.symlink_metadata()?;
        Ok(Scratch { path, dir, made_as: (made.dev(), made.ino(), made.mode(), made.uid()) })
    }

    /// Whether it is empty and otherwise as it was made, so that another command can use it in place of a new
    /// one.
    pub fn is_pristine(&self) -> bool {
        let is_same = |found: std::fs::Metadata| (found.dev(), found.ino(), found.mode(), found.uid()) == self.made_as;
        self.path.symlink_metadata().is_ok_and(is_same)
            && self.path.read_dir().is_ok_and(|mut entries| entries.next().is_none())
    }

    /// The folder's real path.
    pub fn path(&self) -> &Path {
        &self.path
    }

    /// Writes the state file, and returns the variables that name it and the output file.
    pub fn offer_state(&self, state: &str) -> io::Result<[(&'static str, PathBuf); 2]> {
        let mut file = self.dir.open_with(STATE, OpenOptions::new().write(true).create_new(true).mode(0o600))?;
        io::Write::write_all(&mut file, state.as_bytes())?;
        Ok([("WASMCMD_STATE", self.path.join(STATE)), ("WASMCMD_OUTPUT", self.path.join(OUTPUT))])
    }

    /// Reads the output file, and removes the state file, which holds secrets.
    pub fn take_result(&self) -> Option<Result<String, String>> {
        _ = self.dir.remove_file(STATE);
        // Without O_NONBLOCK, a FIFO put here would hang the supervisor.
        let opened = self.dir.open_with(OUTPUT, OpenOptions::new().read(true).custom_flags(libc::O_NONBLOCK));
        if opened.as_ref().is_err_and(|error| error.kind() == io::ErrorKind::NotFound) {
            return None;
        }
        let read = opened.and_then(|file| {
            let mut text = String::new();
            file.take(MAX_RESULT_LEN as u64 + 1).read_to_string(&mut text)?;
            if text.len() > MAX_RESULT_LEN {
                return Err(io::Error::other(format!("it is over {} MiB", MAX_RESULT_LEN >> 20)));
            }
            Ok(text)
        });
        Some(read.map_err(|error| error.to_string()))
    }
}

impl Drop for Scratch {
    fn drop(&mut self) {
        if std::fs::remove_dir(&self.path).is_err() && std::fs::remove_dir_all(&self.path).is_err() {
            make_removable(&self.dir);
            _ = std::fs::remove_dir_all(&self.path);
        }
    }
}

/// Makes every folder under `dir` writable. Tools such as Go leave read-only ones, which can't be emptied.
fn make_removable(dir: &Dir) {
    let open = || cap_std::fs::Permissions::from_std(std::fs::Permissions::from_mode(0o700));
    _ = dir.set_permissions(".", open());
    for entry in dir.entries().into_iter().flatten().flatten() {
        if entry.file_type().is_ok_and(|kind| kind.is_dir())
            && dir.set_permissions(entry.file_name(), open()).is_ok()
            && let Ok(child) = entry.open_dir()
        {
            make_removable(&child);
        }
    }
}
