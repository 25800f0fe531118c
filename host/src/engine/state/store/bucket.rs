//! A state in an object store, which has no locks and can't append.
//!
//! Beside the snapshot lies one small object, the *head*, that is both the lock and the end of the journal. Every
//! step rewrites it on condition that it is unchanged. So a run whose lock has been taken learns that before it
//! runs anything more, and can store nothing. When the head grows, its lines move to numbered *parts*.

use serde::{Deserialize, Serialize};

use super::WAIT_ADVICE;
use super::files::{BACKUP, JOURNAL, SNAPSHOT};
use super::location::BucketUrl;
use super::objects::{Objects, Put, Seen};
use crate::engine::state::Warn;
use crate::model::digest::random_hex;
use crate::model::{Cause, Context, Error, Result, bail};

/// The size from which the head's lines move to a part. It bounds what a step sends.
const MAX_TAIL_LEN: usize = 8 << 10;

/// The object `KEY.journal`.
#[derive(Clone, Default, Serialize, Deserialize)]
struct JournalHead {
    holder: Option<String>,
    /// New at each write, so that no two editions have the same bytes.
    stamp: String,
    /// What the names of the parts have in common.
    series: String,
    parts: usize,
    /// The journal's lines after those of the parts.
    tail: String,
}

impl JournalHead {
    fn part_suffixes(&self) -> impl Iterator<Item = String> {
        (0..self.parts).map(|number| self.part_suffix(number))
    }

    fn part_suffix(&self, number: usize) -> String {
        format!("{JOURNAL}.{}-{number}", self.series)
    }
}

pub struct BucketState {
    warn: Warn,
    url: BucketUrl,
    objects: Objects,
    head: JournalHead,
    head_seen: Seen,
    snapshot_seen: Seen,
    /// Whether we hold the lock, and so must free it.
    is_locked: bool,
    /// Whether another run has been seen to take our place.
    pub was_overtaken: bool,
}

impl BucketState {
    /// Reads the head. That needs only the right to read.
    pub fn open(url: &BucketUrl, warn: Warn) -> Result<BucketState> {
        let objects = Objects::at(url).context(|| format!("can't use {url}"))?;
        let (head, head_seen) = match objects.get(JOURNAL).context(|| format!("can't read {url}"))? {
            None => Default::default(),
            Some((bytes, seen)) => {
                let damaged = || format!("{url}{JOURNAL} is damaged, so nothing was run or overwritten. Restore it");
                (serde_json::from_slice(&bytes).context(damaged)?, seen)
            }
        };
        Ok(BucketState {
            warn,
            url: url.clone(),
            objects,
            head,
            head_seen,
            snapshot_seen: None,
            is_locked: false,
            was_overtaken: false,
        })
    }

    /// The other run that holds the lock, if one does.
    pub fn other_holder(&self) -> Option<&str> {
        self.head.holder.as_deref().filter(|_| !self.is_locked)
    }

    /// Takes the lock, and makes sure that the store can keep it.
    pub fn lock(&mut self) -> Result<()> {
        let url = self.url.clone();
        let busy = |holder: &str| {
            let account = format!(
                "another wasmcmd is using {url}: {holder}. {WAIT_ADVICE}. If it is dead, run: wasmcmd unlock --state {url}"
            );
            Error::from(Cause::Locked { account })
        };
        if let Some(holder) = self.other_holder() {
            return Err(busy(holder));
        }
        let host = rustix::system::uname();
        let now = std::time::SystemTime::now();
        let host = host.nodename().to_string_lossy();
        let since = humantime::format_rfc3339_seconds(now);
        let holder = Some(format!("process {} on {host}, since {since}", std::process::id()));
        // The lock is taken in the way that it is freed, by an update. A store that can't do that is never locked.
        let is_new = self.head_seen.is_none();
        let made = if is_new { self.write_head(JournalHead::default()) } else { Ok(()) };
        match made.and_then(|()| self.write_head(JournalHead { holder, ..self.head.clone() })) {
            Err(cause) if is_new && self.objects.refuses_conditions => {
                _ = self.objects.delete(JOURNAL);
                return Err(cause).context(|| format!("can't lock {url}"));
            }
            Err(_) if self.was_overtaken => return Err(busy("it has just begun")),
            written => written.context(|| format!("can't lock {url}"))?,
        }
        self.is_locked = true;
        self.check_conditions().context(|| format!("can't lock {url}"))
    }

    /// Tries a write under each sort of false condition. It has the head's own bytes, so it does no harm.
    fn check_conditions(&mut self) -> Result<()> {
        let other =
            object_store::UpdateVersion { e_tag: Some(format!("\"{}\"", random_hex(16))), version: Some("1".into()) };
        for condition in [None, Some(other)] {
            if let Put::Written(seen) = self.objects.put_once(JOURNAL, &serde_json::to_vec(&self.head)?, &condition)? {
                self.head_seen = seen;
                bail!(
                    "this store ignores conditional writes, so two runs could overwrite each other. Use one that honours them"
                );
            }
        }
        Ok(())
    }

    /// Frees the lock, whoever holds it. The journal stays.
    pub fn unlock(&mut self) -> Result<()> {
        self.is_locked = false;
        self.write_head(JournalHead { holder: None, ..self.head.clone() })
    }

    /// The snapshot and the journal, if there is a state. The snapshot is read last: if a run has replaced it
    /// meanwhile, it holds all that the journal did.
    pub fn read(&mut self) -> Result<Option<(Vec<u8>, Vec<u8>)>> {
        let mut journal = Vec::new();
        let cant_read = || format!("can't read {}", self.url);
        for suffix in self.head.part_suffixes() {
            let Some((bytes, _)) = self.objects.get(&suffix).context(cant_read)? else { break };
            journal.extend(bytes);
        }
        journal.extend(self.head.tail.as_bytes());
        let Some((snapshot, seen)) = self.objects.get(SNAPSHOT).context(cant_read)? else { return Ok(None) };
        self.snapshot_seen = seen;
        Ok(Some((snapshot, journal)))
    }

    pub fn back_up(&self, snapshot: &[u8]) -> Result<()> {
        self.objects.overwrite(BACKUP, snapshot)
    }

    pub fn has_journal(&self) -> bool {
        self.head.parts > 0 || !self.head.tail.is_empty()
    }

    pub fn append(&mut self, line: &str) -> Result<()> {
        let mut head = self.head.clone();
        head.tail += line;
        if head.tail.len() > MAX_TAIL_LEN {
            if head.parts == 0 {
                head.series = random_hex(8);
            }
            self.write(&head.part_suffix(head.parts), std::mem::take(&mut head.tail).as_bytes(), &None)?;
            head.parts += 1;
        }
        self.write_head(head)
    }

    /// Replaces the snapshot, and drops the journal.
    pub fn replace_snapshot(&mut self, text: &str) -> Result<()> {
        // The snapshot's own condition wouldn't show that the lock has been taken.
        self.write_head(self.head.clone())?;
        self.snapshot_seen = self.write(SNAPSHOT, text.as_bytes(), &self.snapshot_seen.clone())?;
        let old = self.head.clone();
        let holder = self.head.holder.clone();
        self.write_head(JournalHead { holder, ..JournalHead::default() })?;
        // A part that stays is never read again, so a key without the right to delete serves too.
        _ = old.part_suffixes().try_for_each(|suffix| self.objects.delete(&suffix));
        Ok(())
    }

    fn write_head(&mut self, mut head: JournalHead) -> Result<()> {
        head.stamp = random_hex(8);
        self.head_seen = self.write(JOURNAL, &serde_json::to_vec(&head)?, &self.head_seen.clone())?;
        self.head = head;
        Ok(())
    }

    /// Writes an object that must be as it was `seen`. After a failure, the lock is left alone.
    fn write(&mut self, suffix: &str, bytes: &[u8], seen: &Seen) -> Result<Seen> {
        let put = self.objects.put(suffix, bytes, seen);
        self.is_locked &= matches!(put, Ok(Put::Written(_)));
        match put? {
            Put::Written(seen) => Ok(seen),
            Put::Overtaken => {
                self.was_overtaken = true;
                Err(Error::other("its lock has been taken from this run, or something else has written it"))
            }
        }
    }
}

impl Drop for BucketState {
    fn drop(&mut self) {
        if self.is_locked
            && let Err(cause) = self.unlock()
            && !self.was_overtaken
        {
            let url = &self.url;
            (self.warn)(format!("{url} stays locked: {cause}\nTo free it, run: wasmcmd unlock --state {url}"));
        }
    }
}

/// Frees the lock on the state at `url`. Returns who held it.
pub fn unlock(url: &BucketUrl) -> Result<Option<String>> {
    let mut state = BucketState::open(url, drop)?;
    let Some(holder) = state.other_holder().map(String::from) else { return Ok(None) };
    match state.unlock() {
        Err(_) if state.was_overtaken => {
            bail!("the run that holds the lock on {url} is alive: it has just written. Wait for it")
        }
        freed => freed.context(|| format!("can't unlock {url}")).map(|()| Some(holder)),
    }
}
