//! What keeps a state's snapshot and journal, and its lock.

pub mod bucket;
pub mod files;
pub mod location;
pub mod lock;
mod objects;
mod transport;

use std::io;

use self::bucket::BucketState;
use self::files::{BACKUP, JOURNAL, SNAPSHOT, StateFiles};
use self::location::Location;
use self::lock::Lock;
use super::Warn;
use crate::model::{Cause, Context, Result, bail};

const WAIT_ADVICE: &str = "Wait for it to finish, as --lock-timeout 10m does";

pub enum Store {
    /// There is no such folder, and nothing will be written.
    Absent,
    /// Files on this machine. A run that won't write may do without the lock.
    Files { files: StateFiles, lock: Option<Lock> },
    /// Objects in a bucket. A run that won't write takes no lock.
    Bucket(Box<BucketState>),
}

impl Store {
    pub fn open(location: &Location, will_write: bool, warn: Warn) -> Result<Store> {
        let cant_lock = || format!("can't lock {location}");
        let path = match location {
            Location::File(path) => path,
            Location::Bucket(url) => {
                let mut bucket = Box::new(BucketState::open(url, warn)?);
                if will_write {
                    bucket.lock()?;
                }
                return Ok(Store::Bucket(bucket));
            }
        };
        let files = match StateFiles::at(path) {
            Err(cause) if !will_write && cause.kind() == io::ErrorKind::NotFound => return Ok(Store::Absent),
            opened => opened.context(cant_lock)?,
        };
        let lock = match Lock::take(&files) {
            Ok(None) => {
                let holder = lock::holder(&files).map(|id| format!(": process {id}")).unwrap_or_default();
                let account = format!("another wasmcmd is using {location}{holder}. {WAIT_ADVICE}");
                return Err(Cause::Locked { account }.into());
            }
            taken if will_write => taken.context(cant_lock)?,
            taken => taken.ok().flatten(),
        };
        Ok(Store::Files { files, lock })
    }

    pub fn lock(&self) -> Option<&Lock> {
        if let Store::Files { lock, .. } = self { lock.as_ref() } else { None }
    }

    /// The other run that holds a bucket's lock, while this one only reads.
    pub fn other_holder(&self) -> Option<&str> {
        if let Store::Bucket(bucket) = self { bucket.other_holder() } else { None }
    }

    pub fn back_up(&mut self, snapshot: &[u8]) -> Result<()> {
        match self {
            Store::Absent => bail!("there is no such folder"),
            Store::Files { files, .. } => Ok(files.replace(BACKUP, snapshot)?),
            Store::Bucket(bucket) => bucket.back_up(snapshot),
        }
    }

    /// The snapshot and the journal, if there is a state.
    pub fn read(&mut self) -> Result<Option<(Vec<u8>, Vec<u8>)>> {
        match self {
            Store::Absent => Ok(None),
            Store::Bucket(bucket) => bucket.read(),
            Store::Files { files, .. } => {
                let Some(snapshot) = files.read(SNAPSHOT)? else { return Ok(None) };
                Ok(Some((snapshot, files.read(JOURNAL)?.unwrap_or_default())))
            }
        }
    }

    pub fn has_journal(&self) -> bool {
        match self {
            Store::Absent => false,
            Store::Files { files, .. } => files.has_journal(),
            Store::Bucket(bucket) => bucket.has_journal(),
        }
    }

    /// Whether a command has removed, moved or rewritten its files.
    pub fn was_tampered_with(&self) -> bool {
        matches!(self, Store::Files { files, .. } if files.were_tampered_with())
    }

    pub fn append(&mut self, line: &str) -> Result<()> {
        match self {
            Store::Absent => bail!("there is no such folder"),
            Store::Files { files, .. } => Ok(files.append(line)?),
            Store::Bucket(bucket) => bucket.append(line),
        }
    }

    /// Replaces the snapshot atomically, and drops the journal.
    pub fn replace_snapshot(&mut self, text: &str) -> Result<()> {
        match self {
            Store::Absent => bail!("there is no such folder"),
            Store::Files { files, .. } => Ok(files.replace_snapshot(text)?),
            Store::Bucket(bucket) => bucket.replace_snapshot(text),
        }
    }
}
