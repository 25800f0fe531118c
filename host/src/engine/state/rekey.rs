//! Encrypts a state's secrets again, under another key.

use std::collections::BTreeSet;

use serde_json::value::{RawValue, to_raw_value};

use super::State;
use super::codec::RecordCodec;
use super::sealing::{KEY_ADVICE, StateKey};
use crate::engine::withheld::{self, OLD_STATE_KEY, STATE_KEY};
use crate::model::{Result, bail, error};

impl State {
    /// Stores all of its secrets under the new key, in one write. Returns how many there are. Nothing may follow.
    pub fn rekey(&mut self) -> Result<usize> {
        let old = withheld::variable(OLD_STATE_KEY);
        let old = old.ok_or_else(|| error!("{OLD_STATE_KEY} is not set. Put the key that the state has now there"))?;
        if withheld::variable(STATE_KEY).is_some_and(|new| new.trim() == old.trim()) {
            bail!("{STATE_KEY} and {OLD_STATE_KEY} are the same. Put the new key in the first. {KEY_ADVICE}");
        }
        let not_the_key = |what: &str| {
            error!(
                "{OLD_STATE_KEY} doesn't open the secrets of {what}, so nothing was changed. Check that the two keys \
                 aren't swapped, and that this hasn't been done already"
            )
        };
        let old = StateKey::new(&old, &self.salt).map_err(|_| not_the_key("this state"))?;
        let new = StateKey::from_variable(&self.salt)?;
        let new = new.ok_or_else(|| error!("{STATE_KEY} is not set. Put the new key there. {KEY_ADVICE}"))?;
        let codec = RecordCodec::new(self.salt.clone(), Some(new), &BTreeSet::new(), &[]);
        let mut count = 0;
        let mut reseal = |what: &str, stored: &mut Box<RawValue>| {
            let mut json = serde_json::from_str(stored.get())?;
            count += codec.reseal(&mut json, &old).ok_or_else(|| not_the_key(what))?;
            *stored = to_raw_value(&json)?;
            Result::<()>::Ok(())
        };
        self.entries.values_mut().try_for_each(|entry| reseal(&entry.name, &mut entry.outputs))?;
        self.packages.values_mut().try_for_each(|package| reseal("a package's configuration", package))?;
        self.serial += 1;
        // The old key may have leaked, so the backup doesn't stay under it.
        self.backup = Some(self.snapshot()?.into());
        self.edit(Vec::new());
        self.close(|_| 0).map(|()| count)
    }
}
