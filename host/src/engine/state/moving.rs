//! Takes a state to another place: at the user's wish, or because its bucket can't be written.

use super::store::Store;
use super::store::files::StateFiles;
use super::store::location::Location;
use super::{Entry, State, Warn};
use crate::model::digest::random_hex;
use crate::model::{Error, Result, bail, error};

/// Whether a crash or a bad merge could have made these `bytes` of a state.
fn may_have_been_a_state(bytes: &[u8]) -> bool {
    bytes.iter().all(|byte| *byte == 0 || byte.is_ascii_whitespace())
        || memchr::memmem::find(bytes, b"\"serial\"").is_some()
}

impl State {
    /// Whether `other` knows nothing that this state doesn't: it is the same, an earlier edition, or an
    /// empty other one.
    pub fn supersedes(&self, other: &State) -> bool {
        let as_text = |state: &State| serde_json::to_string(&state.entries.values().collect::<Vec<&Entry>>()).ok();
        match self.salt == other.salt && other.moved_to.is_none() {
            true => other.serial < self.serial || as_text(self) == as_text(other),
            false => other.entries.is_empty(),
        }
    }

    /// Opens the state at `location` in order to replace it. What is stored there may be damaged.
    pub fn open_to_overwrite(location: Location, warn: Warn) -> Result<State> {
        let store = Store::open(&location, true, warn)?;
        let mut state = State::empty(location, store, true, warn);
        // A damaged state must not take the place of a good backup, and `read` leaves none of it.
        if state.read().is_err()
            && let Some((bytes, _)) = state.store.read()?
            && !may_have_been_a_state(&bytes)
        {
            bail!("{} is some other file, and no state, so it was not overwritten. Check --state", state.location);
        }
        state.pending.clear();
        Ok(state)
    }

    /// Stores all of `source` in place of what this state held. Nothing may follow.
    pub fn take_over(&mut self, source: &State) -> Result<()> {
        (self.owner, self.salt, self.variables) = (source.owner.clone(), source.salt.clone(), source.variables.clone());
        (self.entries, self.packages) = (source.entries.clone(), source.packages.clone());
        (self.serial, self.moved_to) = (self.serial.max(source.serial) + 1, None);
        if source.location.is_backup_of(&self.location) {
            self.backup = None;
        }
        self.edit(Vec::new());
        self.close(|_| 0)
    }

    /// Empties this state, and notes that it is now at `location`. Nothing may follow.
    pub fn leave_for(&mut self, location: &Location) -> Result<()> {
        self.entries.clear();
        (self.serial, self.moved_to) = (self.serial + 1, Some(location.to_string()));
        self.edit(Vec::new());
        self.close(|_| 0)
    }

    /// Leaves the state in a new file in the working directory, since its bucket failed with `cause`. The error says
    /// how to put it back.
    pub(super) fn rescue(&self, cause: &Error) -> Error {
        let name = format!("wasmcmd.rescued-{}.json", random_hex(4));
        let location = &self.location;
        let save =
            || -> Result<()> { Ok(StateFiles::at(&std::path::absolute(&name)?)?.replace_snapshot(&self.snapshot()?)?) };
        let advice = match (save(), &self.store) {
            (Err(cause), _) => {
                format!("Nor can {name} be written ({cause}). The next run takes the last step for interrupted")
            }
            (Ok(()), Store::Bucket(bucket)) if bucket.was_overtaken => format!(
                "What this run knows is in {name}. Unless another run has changed the state since, put it back with:\n  \
                 wasmcmd state move {name} {location}"
            ),
            (Ok(()), _) => format!(
                "Every finished step is in {name}. Keep that file, and when the store works again, run:\n  \
                 wasmcmd unlock --state {location} && wasmcmd state move {name} {location}"
            ),
        };
        error!("can't write {location}, so the run has stopped: {cause}\n{advice}")
    }
}
