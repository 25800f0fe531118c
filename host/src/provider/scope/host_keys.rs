//! Trust on first use: the keys that a resource's hosts have shown are recorded with it, and bind its later logins.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::Mutex;

use crate::exec::ssh::{Connection, Pool};
use crate::provider::identity::Machine;
use crate::provider::record::Record;
use crate::support::background::lock;

#[derive(Default)]
pub struct KnownKeys {
    /// The keys that resources which stay have recorded, by place. They bind a new resource's first login too.
    kept: Mutex<HashMap<String, BTreeSet<String>>>,
    /// The resources that are being replaced, by address, each with the machine of its replacement. Their hosts may
    /// have been rebuilt.
    replaced: Mutex<HashMap<String, Machine>>,
}

impl KnownKeys {
    /// Notes what a diff has decided for the resource at `address`. `successor` is where its replacement goes, if it
    /// is replaced.
    pub fn note_decision(&self, address: &str, record: &Record, successor: Option<Machine>) {
        if let Some(successor) = successor {
            lock(&self.replaced).insert(address.into(), successor);
            return;
        }
        lock(&self.replaced).remove(address);
        for (place, key) in record.private.host_keys.clone() {
            lock(&self.kept).entry(place).or_default().insert(key);
        }
    }

    pub fn is_replaced(&self, address: &str) -> bool {
        lock(&self.replaced).contains_key(address)
    }

    /// Where the replacement of the resource at `address` goes, if it is being replaced.
    pub fn successor_of(&self, address: &str) -> Option<Machine> {
        lock(&self.replaced).get(address).cloned()
    }

    /// The key that the resources which stay have recorded for `place`, if they agree.
    fn agreed(&self, place: &str) -> Option<String> {
        lock(&self.kept).get(place).filter(|keys| keys.len() == 1)?.first().cloned()
    }
}

/// What one call about one resource knows of its hosts.
#[derive(Default)]
pub struct OwnKeys {
    recorded: Mutex<BTreeMap<String, String>>,
    /// The places that it has had a connection for.
    used: Mutex<BTreeSet<String>>,
}

impl OwnKeys {
    pub fn adopt(&self, record: &Record) {
        lock(&self.recorded).extend(record.private.host_keys.clone());
    }

    /// Gives each hop of `connection` its recorded key, or else the one that the `others` have recorded.
    pub fn bind(&self, connection: &mut Connection, others: Option<&KnownKeys>) {
        let places = connection.places();
        for (hop, place) in connection.hops.iter_mut().zip(&places) {
            hop.recorded_key = lock(&self.recorded).get(place).cloned().or_else(|| others?.agreed(place));
        }
        lock(&self.used).extend(places);
    }

    /// Puts into `record` the keys that its hosts have shown to the `logins`. With no login, they stay as they are.
    pub fn record(&self, record: &mut Record, logins: &Pool) {
        let shown = |place: &String| Some((place.clone(), logins.shown_key(place)?));
        let keys: Option<BTreeMap<_, _>> = lock(&self.used).iter().map(shown).collect();
        if let Some(keys) = keys.filter(|keys| !keys.is_empty()) {
            record.private.host_keys = keys;
        }
    }
}
