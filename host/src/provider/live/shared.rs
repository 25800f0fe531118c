//! A file through which the provider processes of one deployment tell each other of their live resources.
//!
//! An outside engine starts a process for each package, version and configuration. So after a type is renamed, one
//! process creates the new resource and another deletes the old. The file holds a line of JSON for each note, with
//! digests and no value.

use std::fs::File;
use std::io::{self, Write};
use std::os::unix::fs::{FileExt, MetadataExt, OpenOptionsExt};
use std::path::PathBuf;

use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::model::digest::sha256;
use crate::model::{Context, Result};

/// The file of one deployment. It is opened when first needed, and the last process to close it removes it.
pub struct SharedFile {
    path: PathBuf,
    file: Option<File>,
    /// How much of it has been read.
    read_len: u64,
}

impl SharedFile {
    pub fn of(deployment: &str) -> SharedFile {
        let name = format!("wasmcmd-live-{}", &sha256(deployment)[..32]);
        SharedFile { path: wasmcmd_sandbox::paths::temporary_folder().join(name), file: None, read_len: 0 }
    }

    /// Adds a note, in one write, so that no other process's line lands inside it.
    pub fn append(&mut self, note: &impl Serialize) -> Result<()> {
        let line = format!("{} {}\n", std::process::id(), serde_json::to_string(note)?);
        let written = self.open().and_then(|mut file| file.write_all(line.as_bytes()));
        written.context(|| self.cant_use())
    }

    /// The notes that other processes have added since the last call.
    pub fn read_new<Note: DeserializeOwned>(&mut self) -> Result<Vec<Note>> {
        let from = self.read_len;
        let read = self.open().and_then(|file| {
            let mut bytes = vec![0; file.metadata()?.len().saturating_sub(from) as usize];
            file.read_exact_at(&mut bytes, from).map(|()| bytes)
        });
        let bytes = read.context(|| self.cant_use())?;
        let whole_len = memchr::memrchr(b'\n', &bytes).map_or(0, |end| end + 1);
        self.read_len += whole_len as u64;
        let text = String::from_utf8_lossy(&bytes[..whole_len]);
        let own = std::process::id().to_string();
        let others = text.lines().filter_map(|line| line.split_once(' ')).filter(|(writer, _)| *writer != own);
        others.map(|(_, note)| serde_json::from_str(note)).collect::<Result<_, _>>().context(|| self.cant_use())
    }

    fn open(&mut self) -> io::Result<&File> {
        let file = match self.file.take() {
            Some(file) => file,
            None => {
                let mut options = File::options();
                let no_links = rustix::fs::OFlags::NOFOLLOW.bits() as i32;
                let file =
                    options.read(true).append(true).create(true).mode(0o600).custom_flags(no_links).open(&self.path)?;
                let found = file.metadata()?;
                if found.uid() != rustix::process::geteuid().as_raw() || found.nlink() > 1 {
                    return Err(io::Error::other("someone else has put it there"));
                }
                // With no other holder, its lines are those of a deployment that was killed.
                if file.try_lock().is_ok() {
                    file.set_len(0)?;
                }
                file.lock_shared()?;
                file
            }
        };
        Ok(self.file.insert(file))
    }

    fn cant_use(&self) -> String {
        format!("can't use {}. Remove it, or set TMPDIR to a folder that can be written", self.path.display())
    }
}

impl Drop for SharedFile {
    fn drop(&mut self) {
        if self.file.as_ref().is_some_and(|file| file.unlock().is_ok() && file.try_lock().is_ok()) {
            _ = std::fs::remove_file(&self.path);
        }
    }
}
