//! `wasmcmd.state.json`: private, locked while in use, and whole after a crash at any moment.
//!
//! Each step replaces the file. Once it is large, steps are appended to a journal beside it and
//! folded in now and then, so that a step costs the same however many resources there are.

use std::collections::{BTreeMap, HashMap};
use std::fs::File;
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;

use super::private_file::{Lock, beside, create_fresh, read_if_present};
use crate::error::{Context, Result, bail, error};

const VERSION: u32 = 1;
/// The size of state from which steps go to the journal.
const JOURNAL_FROM_LEN: usize = 64 << 10;

/// One resource in the state.
#[derive(Clone, Serialize, Deserialize)]
pub struct Entry {
    /// Its name in the file.
    pub name: String,
    /// The token of its kind.
    #[serde(rename = "type")]
    pub kind: String,
    /// It has been replaced, and its `delete` has yet to run.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub replaced: bool,
    /// Its `name` input was generated, and so is kept until it is replaced.
    #[serde(default, rename = "generatedName", skip_serializing_if = "std::ops::Not::not")]
    pub generated_name: bool,
    /// Its record. It stays text until it is needed, since most runs change few.
    pub outputs: Box<RawValue>,
}

/// A step that was begun and not finished.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct Pending {
    /// The resource.
    pub name: String,
    /// `create`, `update`, `save` or `delete`.
    pub operation: String,
}

/// The whole state, as the file holds it.
#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct Snapshot<E> {
    version: u32,
    serial: u64,
    /// The name of the file of resources that this state belongs to.
    #[serde(default)]
    file: String,
    salt: String,
    pending: Vec<Pending>,
    resources: Vec<E>,
}

/// One line of the journal. Entries are known by their position in the snapshot, or a later number.
#[derive(Serialize, Deserialize)]
struct Edit {
    serial: u64,
    pending: Vec<Pending>,
    entries: Vec<(usize, Option<Entry>)>,
}

/// An open state.
pub struct State {
    path: PathBuf,
    file: String,
    /// Goes into the hash of each secret.
    pub salt: String,
    /// The steps that were begun and not finished.
    pub pending: Vec<Pending>,
    /// In the order of the file as it was last applied.
    pub entries: BTreeMap<usize, Entry>,
    serial: u64,
    /// Where each entry stands in the snapshot on disk.
    positions: HashMap<usize, usize>,
    snapshot_len: usize,
    journal: Option<(File, usize)>,
    _lock: Option<Lock>,
}

impl State {
    /// Locks and reads the state, or starts an empty one. A run that won't write may do without the lock.
    pub fn open(path: PathBuf, will_write: bool) -> Result<State> {
        let lock = match Lock::take(&path) {
            Ok(None) => bail!("another wasmcmd is using {}. Wait for it to finish", path.display()),
            Err(_) if !will_write => None,
            taken => taken.context(|| format!("can't lock {}", path.display()))?,
        };
        let damaged = |file: &Path, cause| {
            error!(
                "{} is damaged ({cause}), so nothing was run or overwritten. Restore it from a backup",
                file.display()
            )
        };
        let stored = read_if_present(&path)?;
        let snapshot = match &stored {
            None => Snapshot {
                version: VERSION,
                serial: 0,
                file: String::new(),
                salt: crate::digest::random_hex(16),
                pending: Vec::new(),
                resources: Vec::new(),
            },
            Some(bytes) => {
                #[derive(Deserialize)]
                struct Versioned {
                    version: u32,
                }
                let Versioned { version } = serde_json::from_slice(bytes).map_err(|cause| damaged(&path, cause))?;
                if version != VERSION {
                    bail!(
                        "{} has format version {version}, and this wasmcmd reads version {VERSION}. Upgrade wasmcmd",
                        path.display()
                    );
                }
                serde_json::from_slice::<Snapshot<Entry>>(bytes).map_err(|cause| damaged(&path, cause))?
            }
        };
        let Snapshot { serial, file, salt, pending, resources, .. } = snapshot;
        let entries = resources.into_iter().enumerate().collect();
        // With no `snapshot_len`, the first step writes a snapshot, and so folds in any journal.
        let mut state = State {
            path,
            file,
            salt,
            pending,
            entries,
            serial,
            positions: HashMap::new(),
            snapshot_len: 0,
            journal: None,
            _lock: lock,
        };
        let journal_path = beside(&state.path, ".journal");
        let journal = read_if_present(&journal_path)?.filter(|_| stored.is_some()).unwrap_or_default();
        // A last line with no newline was cut short, and its step is still pending.
        for line in journal.split_inclusive(|byte| *byte == b'\n').filter(|line| line.ends_with(b"\n")) {
            let edit: Edit = serde_json::from_slice(line).map_err(|cause| damaged(&journal_path, cause))?;
            if edit.serial == state.serial + 1 {
                state.apply(edit);
            }
        }
        Ok(state)
    }

    /// Makes this the state of `file`. Unless the user named the state, another file's is refused: two files in a
    /// folder share the default one, and applying one would delete the other's resources.
    pub fn claim(&mut self, file: &str, was_named: bool) -> Result<()> {
        if !(was_named || self.file.is_empty() || self.file == file || self.entries.is_empty()) {
            let (state, owner) = (self.path.display(), &self.file);
            bail!(
                "{state} holds the resources of {owner}, not of {file}. Give {file} its own state with --state, \
                 or name this one there if the file was renamed"
            );
        }
        self.file = file.into();
        Ok(())
    }

    fn apply(&mut self, edit: Edit) {
        (self.serial, self.pending) = (edit.serial, edit.pending);
        for (id, entry) in edit.entries {
            _ = if let Some(entry) = entry { self.entries.insert(id, entry) } else { self.entries.remove(&id) };
        }
    }

    /// A number that no entry has.
    pub fn next_id(&self) -> usize {
        self.entries.last_key_value().map_or(0, |(id, _)| id + 1)
    }

    /// Notes a step before it runs.
    pub fn begin(&mut self, name: &str, operation: &str) -> Result<()> {
        let others = self.pending.iter().filter(|pending| pending.name != name).cloned();
        self.commit(others.chain([Pending { name: name.into(), operation: operation.into() }]).collect(), Vec::new())
    }

    /// Ends a step, and stores or removes entries, all at once.
    pub fn finish(&mut self, name: &str, entries: Vec<(usize, Option<Entry>)>) -> Result<()> {
        self.commit(self.pending.iter().filter(|pending| pending.name != name).cloned().collect(), entries)
    }

    fn commit(&mut self, pending: Vec<Pending>, entries: Vec<(usize, Option<Entry>)>) -> Result<()> {
        let mut edit = Edit { serial: self.serial + 1, pending, entries };
        let ids: Vec<usize> = edit.entries.iter().map(|(id, _)| *id).collect();
        for (id, _) in &mut edit.entries {
            let unused = self.positions.len();
            *id = *self.positions.entry(*id).or_insert(unused);
        }
        let line = serde_json::to_string(&edit)? + "\n";
        edit.entries.iter_mut().zip(ids).for_each(|((position, _), id)| *position = id);
        self.apply(edit);

        let journal_len = self.journal.as_ref().map_or(0, |(_, len)| *len) + line.len();
        let written = if self.snapshot_len < JOURNAL_FROM_LEN.max(journal_len) {
            self.write_snapshot()
        } else {
            self.append(&line, journal_len)
        };
        written.map_err(|cause| self.unwritten(&cause))
    }

    fn unwritten(&self, cause: &io::Error) -> crate::error::Error {
        error!(
            "can't write {}: {cause}. It holds the state before this step; make room, and run again",
            self.path.display()
        )
    }

    fn append(&mut self, line: &str, len: usize) -> io::Result<()> {
        let mut file = match self.journal.take() {
            Some((file, _)) => file,
            None => create_fresh(&beside(&self.path, ".journal")).and_then(|file| self.sync_folder().map(|()| file))?,
        };
        // After a failure the journal may end in half a line, so the next step writes a snapshot.
        let snapshot_len = std::mem::take(&mut self.snapshot_len);
        file.write_all(line.as_bytes())?;
        file.sync_data()?;
        (self.journal, self.snapshot_len) = (Some((file, len)), snapshot_len);
        Ok(())
    }

    fn write_snapshot(&mut self) -> io::Result<()> {
        let (salt, pending) = (self.salt.clone(), self.pending.clone());
        let snapshot = Snapshot {
            version: VERSION,
            serial: self.serial,
            file: self.file.clone(),
            salt,
            pending,
            resources: self.entries.values().collect(),
        };
        let text = serde_json::to_string_pretty(&snapshot)? + "\n";
        let temporary = beside(&self.path, ".new");
        let write = || {
            let mut file = create_fresh(&temporary)?;
            file.write_all(text.as_bytes())?;
            file.sync_all()?;
            std::fs::rename(&temporary, &self.path)
        };
        self.snapshot_len = 0;
        write().inspect_err(|_| _ = std::fs::remove_file(&temporary))?;
        self.sync_folder()?;
        _ = std::fs::remove_file(beside(&self.path, ".journal"));
        self.positions = self.entries.keys().copied().zip(0..).collect();
        (self.snapshot_len, self.journal) = (text.len(), None);
        Ok(())
    }

    fn sync_folder(&self) -> io::Result<()> {
        File::open(self.path.parent().unwrap_or(Path::new("/")))?.sync_all()
    }

    /// Puts the entries in the order of `rank`, and leaves the whole state in the one file.
    pub fn close(&mut self, rank: impl Fn(&Entry) -> usize) -> Result<()> {
        let is_ordered = self.entries.values().is_sorted_by_key(&rank);
        if is_ordered && !beside(&self.path, ".journal").exists() {
            return Ok(());
        }
        let mut entries: Vec<Entry> = std::mem::take(&mut self.entries).into_values().collect();
        entries.sort_by_key(&rank);
        self.entries = entries.into_iter().enumerate().collect();
        self.write_snapshot().map_err(|cause| self.unwritten(&cause))
    }
}

#[cfg(test)]
mod tests;
