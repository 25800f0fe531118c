//! The state: private, locked while in use, and whole after a crash at any moment.
//!
//! Each step replaces a small local snapshot. Otherwise steps are appended to a journal beside it and
//! folded in now and then, so that a step costs the same however many resources there are.

pub mod codec;
mod format;
mod moving;
mod owner;
mod rekey;
pub mod sealing;
mod store;
#[cfg(test)]
mod tests;
mod upgrade;

use std::collections::{BTreeMap, HashMap, HashSet};

use serde::Deserialize;
use serde_json::value::RawValue;

use self::codec::RecordCodec;
use self::format::{Edit, FIRST_VERSION, LATEST_VERSION, Snapshot};
pub use self::format::{Entry, Labels, Pending};
pub use self::owner::{DEFAULT_STACK, StateOwner, check_stack_name};
use self::store::Store;
pub use self::store::bucket::unlock;
use self::store::files::{BACKUP, JOURNAL, SNAPSHOT};
pub use self::store::location::{Location, holds_a_state};
use self::store::lock::Lock;
use super::withheld::STATE_KEY;
use crate::model::{Error, Result, bail, error};
use crate::provider::Interrupted;

const JOURNAL_FROM_LEN: usize = 64 << 10;

/// Entries to store, and with `None` to remove, by their number.
pub type Edits = Vec<(usize, Option<Entry>)>;

pub type Warn = fn(String);

pub struct State {
    warn: Warn,
    location: Location,
    store: Store,
    will_write: bool,
    /// Whether anything had been stored when it was opened.
    exists: bool,
    moved_to: Option<String>,
    /// The error of a bucket that couldn't be written. Nothing is tried after it.
    failure: Option<Error>,
    owner: StateOwner,
    /// The values that `--var` gave at the last apply.
    variables: BTreeMap<String, String>,
    /// Goes into the hash of each secret.
    pub salt: String,
    /// In the order of the file as it was last applied.
    pub entries: BTreeMap<usize, Entry>,
    /// The packages that entries belong to, by the key that they name.
    pub packages: BTreeMap<String, Box<RawValue>>,
    /// The unfinished creates of which format 1 noted only the names.
    pub unrecorded: Vec<String>,
    /// The resources whose steps the run that holds the lock is in, while this one only reads.
    pub running: Vec<String>,
    /// The state as it was read, until that has been stored as the backup.
    backup: Option<Vec<u8>>,
    pending: Vec<Pending>,
    serial: u64,
    /// Above the number of every entry that has been stored or removed since it was read.
    unused_id: usize,
    stored: Stored,
}

/// How the files on disk stand to the open state.
#[derive(Default)]
struct Stored {
    /// Where each entry stands in the snapshot.
    positions: HashMap<usize, usize>,
    /// 0 makes the next step write a snapshot.
    snapshot_len: usize,
    journal_len: usize,
    /// Whether the open state has been edited since.
    is_behind: bool,
    /// Whether the write in progress announces a step.
    is_noting_a_step: bool,
}

impl State {
    /// Locks and reads the state, or starts an empty one. A run that won't write only edits it in memory.
    pub fn open(location: Location, will_write: bool, warn: Warn) -> Result<State> {
        let state = State::open_even_if_moved(location, will_write, warn)?;
        match &state.moved_to {
            Some(place) => bail!("{} has been moved to {place}. Name that with --state", state.location),
            None => Ok(state),
        }
    }

    pub fn open_existing(location: Location, warn: Warn) -> Result<State> {
        if !location.may_exist() {
            bail!("there is no {location}. Name the state with --stack or --state");
        }
        let state = State::open(location, true, warn)?;
        state.require().map(|()| state)
    }

    /// An empty state that is never stored.
    pub fn in_memory() -> State {
        State::empty(Location::File("memory".into()), Store::Absent, false, drop)
    }

    /// Fails unless the key opens every secret. With another key, they would all seem to have changed.
    pub fn check_key(&self, codec: &RecordCodec<'_>) -> Result<()> {
        for entry in self.entries.values().filter(|entry| entry.sealed) {
            if !codec.opens(&serde_json::from_str(entry.outputs.get())?) {
                let cause =
                    if codec.key.is_some() { "is not the key that they were stored with" } else { "is not set" };
                bail!(
                    "the state holds encrypted secrets of {0}, and {STATE_KEY} {cause}, so nothing was run or changed. \
                     Set that key. If it is lost, run: wasmcmd forget {0}",
                    entry.name
                );
            }
        }
        Ok(())
    }

    pub fn all(&self) -> impl DoubleEndedIterator<Item = (usize, &Entry)> {
        self.entries.iter().map(|(id, entry)| (*id, entry))
    }

    /// Those that stand for a resource, and not for a thing that one has replaced.
    pub fn current(&self) -> impl DoubleEndedIterator<Item = (usize, &Entry)> {
        self.all().filter(|(_, entry)| !entry.replaced)
    }

    /// Fails unless a state has ever been stored here.
    pub fn require(&self) -> Result<()> {
        if self.exists {
            Ok(())
        } else {
            bail!("there is no state at {}, so nothing was run. Check --stack and --state", self.location)
        }
    }

    /// Sees to it that a bucket has a state from now on, even an empty one, so that later runs can require it.
    pub fn establish(&mut self) {
        if !self.exists && matches!(self.store, Store::Bucket(_)) {
            self.edit(Vec::new());
        }
    }

    /// What tells this state, as it was read, from every other and from its own earlier and later editions.
    pub fn edition(&self) -> String {
        if self.exists { crate::model::digest::sha256(format!("{} {}", self.salt, self.serial)) } else { String::new() }
    }

    fn empty(location: Location, store: Store, will_write: bool, warn: Warn) -> State {
        State {
            warn,
            store,
            location,
            will_write,
            exists: false,
            moved_to: None,
            failure: None,
            owner: StateOwner::default(),
            variables: BTreeMap::new(),
            salt: crate::model::digest::random_hex(16),
            entries: BTreeMap::new(),
            packages: BTreeMap::new(),
            unrecorded: Vec::new(),
            running: Vec::new(),
            backup: None,
            pending: Vec::new(),
            serial: 0,
            unused_id: 0,
            stored: Stored::default(),
        }
    }

    /// Like [`State::open`], for the place that a state is to be moved to.
    pub fn open_even_if_moved(location: Location, will_write: bool, warn: Warn) -> Result<State> {
        let store = Store::open(&location, will_write, warn)?;
        let mut state = State::empty(location, store, will_write, warn);
        state.read()?;
        // Only the last can have been running.
        if let Some(attempt) = state.pending.last_mut().and_then(|step| step.attempt.as_mut()) {
            attempt.written = state.store.lock().and_then(Lock::noted_id).or(attempt.written.take());
        }
        if state.other_holder().is_some() {
            state.running.extend(state.pending.last().map(|step| step.name.clone()));
        }
        // A step that an earlier run didn't finish becomes a mark on its entry.
        for mut pending in std::mem::take(&mut state.pending) {
            state.unrecorded.extend(upgrade::is_unrecorded_create(&pending).then(|| pending.name.clone()));
            upgrade::complete_pending(&mut pending, state.entries.values());
            state.edit(state.marks_for(pending));
        }
        Ok(state)
    }

    fn read(&mut self) -> Result<()> {
        #[derive(Deserialize)]
        struct Versioned {
            version: u32,
        }
        let Some((bytes, journal)) = self.store.read()? else { return Ok(()) };
        let path = self.location.to_string();
        let damaged = |suffix: &str, cause| {
            error!(
                "{path}{suffix} is damaged ({cause}), so nothing was run or overwritten. Restore it from a backup, such as {path}{BACKUP}"
            )
        };
        let Versioned { version } = serde_json::from_slice(&bytes).map_err(|cause| damaged(SNAPSHOT, cause))?;
        if !(FIRST_VERSION..=LATEST_VERSION).contains(&version) {
            bail!(
                "{path} has format version {version}, and this wasmcmd reads up to version {LATEST_VERSION}. Upgrade wasmcmd"
            );
        }
        let snapshot: Snapshot<Entry> = serde_json::from_slice(&bytes).map_err(|cause| damaged(SNAPSHOT, cause))?;
        (self.serial, self.salt, self.pending) = (snapshot.serial, snapshot.salt, snapshot.pending);
        self.owner = StateOwner { file: snapshot.file, path: snapshot.path, stack: snapshot.stack };
        (self.entries, self.packages) = (snapshot.resources.into_iter().enumerate().collect(), snapshot.packages);
        (self.exists, self.moved_to, self.variables) = (true, snapshot.moved_to, snapshot.variables);
        // A last line with no newline was cut short, and its step is still pending.
        for line in journal.split_inclusive(|byte| *byte == b'\n').filter(|line| line.ends_with(b"\n")) {
            let edit: Edit = serde_json::from_slice(line).map_err(|cause| damaged(JOURNAL, cause))?;
            if edit.serial == self.serial + 1 {
                (self.serial, self.pending) = (edit.serial, edit.pending);
                self.apply(edit.entries);
            } else if edit.serial > self.serial && matches!(self.store, Store::Bucket(_)) {
                bail!(
                    "steps are missing between {path} and {path}{JOURNAL}, so nothing was run. Restore both from one moment"
                );
            }
        }
        if self.will_write && self.moved_to.is_none() {
            self.backup = Some(if journal.is_empty() { bytes } else { self.snapshot()?.into() });
        }
        Ok(())
    }

    fn marks_for(&self, Pending { name, interrupted, replaced, attempt, .. }: Pending) -> Edits {
        let mark = |entry: Entry| Some(Entry { interrupted: interrupted.clone(), ..entry });
        match attempt {
            _ if interrupted.is_none() => Vec::new(),
            Some(attempt) => vec![(self.next_id(), mark(attempt))],
            None => {
                // Of several replaced ones it can't be told which was meant, and none may lose an earlier mark.
                let is_meant = |entry: &Entry| {
                    entry.name == name && entry.replaced == replaced && !(replaced && entry.interrupted.is_some())
                };
                self.entries
                    .iter()
                    .filter(|(_, entry)| is_meant(entry))
                    .map(|(id, entry)| (*id, mark(entry.clone())))
                    .collect()
            }
        }
    }

    pub fn location(&self) -> &Location {
        &self.location
    }

    /// The other run that holds a bucket's lock, while this one only reads.
    pub fn other_holder(&self) -> Option<&str> {
        self.store.other_holder()
    }

    /// Whether it can't be stored any more.
    pub fn has_failed(&self) -> bool {
        self.failure.is_some()
    }

    pub fn lock_file(&self) -> Result<Option<std::fs::File>> {
        Ok(self.store.lock().map(Lock::share).transpose()?)
    }

    fn apply(&mut self, edits: Edits) {
        for (id, entry) in edits {
            self.unused_id = self.unused_id.max(id + 1);
            _ = if let Some(entry) = entry { self.entries.insert(id, entry) } else { self.entries.remove(&id) };
        }
    }

    /// Edits the open state. That is stored with the next step, or when the state is closed.
    pub fn edit(&mut self, edits: Edits) {
        (self.stored.snapshot_len, self.stored.is_behind) = (0, true);
        self.apply(edits);
    }

    /// Stores a package with the next step, unless the state has it as it is.
    pub fn keep_package(&mut self, key: &str, package: Box<RawValue>) {
        if self.packages.get(key).is_none_or(|stored| stored.get() != package.get()) {
            self.packages.insert(key.into(), package);
            self.edit(Vec::new());
        }
    }

    /// A number that no entry has, or has had.
    pub fn next_id(&self) -> usize {
        self.entries.last_key_value().map_or(0, |(id, _)| id + 1).max(self.unused_id)
    }

    pub fn begin(&mut self, step: Pending) -> Result<()> {
        self.stored.is_noting_a_step = true;
        self.commit(vec![step], Vec::new()).inspect(|()| self.stored.is_noting_a_step = false)
    }

    /// Ends a step, and stores or removes entries, all at once.
    pub fn finish(&mut self, edits: Edits) -> Result<()> {
        self.commit(Vec::new(), edits)
    }

    /// Ends a step that failed, and leaves the mark `interrupted` on its entry.
    pub fn give_up(&mut self, interrupted: Option<Interrupted>) -> Result<()> {
        let marks = self.pending.pop().map(|step| self.marks_for(Pending { interrupted, ..step }));
        self.finish(marks.unwrap_or_default())
    }

    fn commit(&mut self, pending: Vec<Pending>, edits: Edits) -> Result<()> {
        if !self.will_write {
            self.pending = pending;
            self.apply(edits);
            return Ok(());
        }
        self.notice_tampering();
        let mut position = |id: usize| {
            let unused = self.stored.positions.len();
            *self.stored.positions.entry(id).or_insert(unused)
        };
        let entries = edits.iter().map(|(id, entry)| (position(*id), entry.clone())).collect();
        let edit = Edit { serial: self.serial + 1, pending, entries };
        let line = serde_json::to_string(&edit)? + "\n";
        (self.serial, self.pending) = (edit.serial, edit.pending);
        self.apply(edits);

        self.stored.journal_len += line.len();
        let Stored { snapshot_len, journal_len, .. } = self.stored;
        let is_due = match self.store {
            // There a snapshot takes three requests, and a line one.
            Store::Bucket(_) => snapshot_len == 0 || journal_len > JOURNAL_FROM_LEN.max(snapshot_len),
            _ => snapshot_len < JOURNAL_FROM_LEN.max(journal_len),
        };
        if is_due {
            return self.write_snapshot();
        }
        self.write(|store| store.append(&line))
    }

    /// Sees to it that the next write is of the whole state, if a command has tidied the files away.
    fn notice_tampering(&mut self) {
        if self.store.was_tampered_with() {
            let path = &self.location;
            (self.warn)(format!(
                "a command removed or changed {path}, so it is written again. Keep it out of their way with --state"
            ));
            self.edit(Vec::new());
        }
    }

    /// The whole state, as its file holds it.
    pub fn snapshot(&self) -> Result<String> {
        let StateOwner { file, path, stack } = self.owner.clone();
        let snapshot = Snapshot {
            version: LATEST_VERSION,
            serial: self.serial,
            file,
            path,
            stack,
            variables: self.variables.clone(),
            salt: self.salt.clone(),
            pending: self.pending.clone(),
            packages: self.packages.clone(),
            moved_to: self.moved_to.clone(),
            resources: self.entries.values().collect(),
        };
        Ok(serde_json::to_string_pretty(&snapshot)? + "\n")
    }

    fn write_snapshot(&mut self) -> Result<()> {
        let text = self.snapshot()?;
        self.write(|store| store.replace_snapshot(&text))?;
        let positions = self.entries.keys().copied().zip(0..).collect();
        self.stored = Stored { positions, snapshot_len: text.len(), ..Stored::default() };
        Ok(())
    }

    fn write(&mut self, write: impl FnOnce(&mut Store) -> Result<()>) -> Result<()> {
        if let Some(failure) = &self.failure {
            return Err(failure.clone());
        }
        let backed_up = self.backup.as_ref().map_or(Ok(()), |backup| self.store.back_up(backup));
        let Err(cause) = backed_up.inspect(|()| self.backup = None).and_then(|()| write(&mut self.store)) else {
            self.store.lock().inspect(|lock| lock.note_stored(!self.pending.is_empty()));
            return Ok(());
        };
        if matches!(self.store, Store::Bucket(_)) {
            // A step that couldn't be noted doesn't run, and so needs no mark.
            if std::mem::take(&mut self.stored.is_noting_a_step) {
                self.pending.clear();
            }
            let failure = self.rescue(&cause);
            return Err(self.failure.insert(failure).clone());
        }
        // The journal may end in half a line, so the next write is a snapshot.
        self.stored.snapshot_len = 0;
        bail!("can't write {}: {cause}. It holds the state before this step; make room, and run again", self.location)
    }

    /// Puts the entries in the order of `rank`, and leaves the whole state in the one file. Nothing may follow.
    pub fn close(&mut self, rank: impl Fn(&Entry) -> usize) -> Result<()> {
        if !self.will_write {
            return Ok(());
        }
        self.notice_tampering();
        let attempts = self.pending.iter().flat_map(|step| &step.attempt);
        let used: HashSet<&String> = self.entries.values().chain(attempts).flat_map(|entry| &entry.package).collect();
        self.stored.is_behind |= self.packages.extract_if(.., |key, _| !used.contains(key)).count() > 0;
        let has_journal = self.store.has_journal();
        let is_attempt =
            |entry: &Entry| matches!(entry.interrupted, Some(Interrupted::Create | Interrupted::GeneratedCreate));
        let is_tidy = self.entries.values().is_sorted_by_key(&rank) && !self.entries.values().any(is_attempt);
        if is_tidy && !has_journal && !self.stored.is_behind {
            return Ok(());
        }
        let mut entries: Vec<Entry> = std::mem::take(&mut self.entries).into_values().collect();
        entries.sort_by_key(&rank);
        // What isn't known to exist is stored as a pending step, and not as a resource.
        let as_pending = |mut attempt: Entry| {
            let name = attempt.name.clone();
            let interrupted = attempt.interrupted.take();
            Pending { name, operation: "create".into(), interrupted, replaced: false, attempt: Some(attempt) }
        };
        self.pending.extend(entries.extract_if(.., |entry| is_attempt(entry)).map(as_pending));
        self.entries = entries.into_iter().enumerate().collect();
        self.write_snapshot()
    }
}
