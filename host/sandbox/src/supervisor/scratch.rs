//! A command's private folder: its `TMPDIR`, its state file and its output file.

use std::io::{self, Read};
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};

use cap_std::fs::{Dir, OpenOptions, OpenOptionsExt};

use crate::paths;
use crate::protocol::MAX_RESULT_LEN;

const STATE: &str = ".wasmcmd-state.json";
const OUTPUT: &str = ".wasmcmd-output.json";
const STATE_MODE: u32 = 0o600;
/// The state of a create. It holds no secret, so its file stays for the next create: on a disk, making and removing it
/// would be half of the supervisor's work for a short command.
const BLANK_STATE: &str = r#"{"old":null,"plan":null}"#;

/// A command's private folder. Dropping it removes the folder and all that it holds.
pub struct Scratch {
    path: PathBuf,
    dir: Dir,
    /// Its device, inode, mode and owner when it was made.
    made_as: (u64, u64, u32, u32),
    has_blank_state: bool,
}

impl Scratch {
    /// Makes an empty folder in the system's temporary folder, which only this user can enter.
    pub fn create() -> io::Result<Scratch> {
        let mut builder = tempfile::Builder::new();
        builder.prefix("wasmcmd-").permissions(std::fs::Permissions::from_mode(0o700));
        let path = builder.tempdir_in(paths::temporary_folder().canonicalize()?)?.keep();
        let dir = Dir::open_ambient_dir(&path, cap_std::ambient_authority())?;
        let made = path.symlink_metadata()?;
        Ok(Scratch { path, dir, made_as: (made.dev(), made.ino(), made.mode(), made.uid()), has_blank_state: false })
    }

    /// Whether it is as it was made, and empty but for a blank state file, so that another command can use it in place
    /// of a new one.
    pub fn is_pristine(&self) -> bool {
        let is_same = |found: std::fs::Metadata| (found.dev(), found.ino(), found.mode(), found.uid()) == self.made_as;
        self.path.symlink_metadata().is_ok_and(is_same)
            && self.path.read_dir().is_ok_and(|mut entries| entries.nth(self.has_blank_state.into()).is_none())
            && (!self.has_blank_state || self.is_state_still_blank().unwrap_or(false))
    }

    /// Whether the state file is as it was written, and has no other name by which it could be changed.
    fn is_state_still_blank(&self) -> io::Result<bool> {
        let file = self.open(STATE, libc::O_NOFOLLOW)?.into_std();
        let found = file.metadata()?;
        let mut text = String::new();
        file.take(BLANK_STATE.len() as u64 + 1).read_to_string(&mut text)?;
        let is_private = (found.mode() & 0o7777, found.uid(), found.nlink()) == (STATE_MODE, self.made_as.3, 1);
        Ok(found.is_file() && is_private && text == BLANK_STATE)
    }

    /// Opens a file that a command could have replaced. Without O_NONBLOCK, a FIFO would hang the supervisor.
    fn open(&self, name: &str, flags: i32) -> io::Result<cap_std::fs::File> {
        self.dir.open_with(name, OpenOptions::new().read(true).custom_flags(libc::O_NONBLOCK | flags))
    }

    /// The folder's real path.
    pub fn path(&self) -> &Path {
        &self.path
    }

    /// Makes the state file hold `state`, and returns the variables that name it and the output file. With no `state`
    /// there is neither.
    pub fn offer_state(&mut self, state: Option<&str>) -> io::Result<Vec<(&'static str, PathBuf)>> {
        let is_blank = state == Some(BLANK_STATE);
        if self.has_blank_state && !is_blank {
            self.dir.remove_file(STATE)?;
            self.has_blank_state = false;
        }
        let Some(state) = state else { return Ok(Vec::new()) };
        if !self.has_blank_state {
            let mut file =
                self.dir.open_with(STATE, OpenOptions::new().write(true).create_new(true).mode(STATE_MODE))?;
            io::Write::write_all(&mut file, state.as_bytes())?;
            self.has_blank_state = is_blank;
        }
        Ok(vec![("WASMCMD_STATE", self.path.join(STATE)), ("WASMCMD_OUTPUT", self.path.join(OUTPUT))])
    }

    /// Reads the output file, and removes a state file that may hold secrets.
    pub fn take_result(&self) -> Option<Result<String, String>> {
        if !self.has_blank_state {
            _ = self.dir.remove_file(STATE);
        }
        let opened = self.open(OUTPUT, 0);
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
