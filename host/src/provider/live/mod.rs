//! The live resources: those that stay in the state after this deployment. No delete may remove the thing of one.
//!
//! A resource is noted when it is kept, updated or created, and forgotten when it is about to be replaced.

mod shared;

use std::collections::HashMap;
use std::sync::{Arc, Mutex};

use serde::{Deserialize, Serialize};
use tokio::sync::{OwnedRwLockReadGuard, RwLock};

use self::shared::SharedFile;
use super::identity::{Identity, IdentityIndex, Sameness};
use super::record::Record;
use super::resource_type::ResourceType;
use crate::model::Result;
use crate::support::background::lock;

/// One live resource. Other processes are told only of the first four fields.
#[derive(Serialize, Deserialize)]
pub struct LiveResource {
    pub name: String,
    pub identity: Identity,
    pub is_new: bool,
    /// Whether `read` found its thing before its `create` ran. `None` if it wasn't asked, or gave no answer.
    pub existed: Option<bool>,
    /// Its type and its record, if it may have to be read after a delete, or is a copy.
    #[serde(skip)]
    pub record: Option<(Arc<ResourceType>, Box<Record>)>,
    #[serde(skip)]
    pub paths: Vec<String>,
}

impl LiveResource {
    pub fn new(name: &str, identity: Identity) -> LiveResource {
        LiveResource { name: name.into(), identity, is_new: false, existed: None, record: None, paths: Vec::new() }
    }
}

/// Which of a resource's two notes is meant. While a step is due or running, both things count as live.
#[derive(Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Tense {
    /// As the state has it.
    Recorded,
    /// As its step will leave it.
    Planned,
}

/// The live resources of one deployment, each under its address: its key in the file, or its URN.
#[derive(Default)]
pub struct LiveSet(Mutex<Notes>);

#[derive(Default)]
struct Notes {
    index: IdentityIndex<Arc<LiveResource>>,
    /// Each note, with its number in the index.
    by_address: HashMap<(String, Tense), (usize, Arc<LiveResource>)>,
    /// The deletes that are running. Each holds its lock for reading.
    deleting: IdentityIndex<Arc<RwLock<()>>>,
    shared: Option<SharedFile>,
}

/// A delete that is running. Until this is dropped, no create of the same thing starts.
pub struct RunningDelete<'a> {
    live: &'a LiveSet,
    number: usize,
    _held: Option<OwnedRwLockReadGuard<()>>,
}

impl Notes {
    fn set(&mut self, address: (String, Tense), resource: Option<LiveResource>) {
        if let Some((number, _)) = self.by_address.remove(&address) {
            self.index.remove(number);
        }
        if let Some(resource) = resource.map(Arc::new) {
            let number = self.index.insert(resource.identity.clone(), resource.clone());
            self.by_address.insert(address, (number, resource));
        }
    }
}

impl LiveSet {
    /// Starts afresh. With a `deployment`, notes are shared with the other processes that give the same one.
    pub fn restart(&self, deployment: Option<&str>) {
        let mut notes = lock(&self.0);
        *notes = Notes::default();
        notes.shared = deployment.map(SharedFile::of);
    }

    /// Notes the resource at `address`, or with `None` takes that note back.
    pub fn set(&self, address: &str, tense: Tense, resource: Option<LiveResource>) -> Result<()> {
        let mut notes = lock(&self.0);
        let address = (address.to_string(), tense);
        if resource.is_none() && !notes.by_address.contains_key(&address) {
            return Ok(());
        }
        notes.shared.iter_mut().try_for_each(|file| file.append(&(&address, &resource)))?;
        notes.set(address, resource);
        Ok(())
    }

    /// Says that the thing which the resource at `address` has now is not to stay.
    pub fn forget(&self, address: &str) -> Result<()> {
        [Tense::Recorded, Tense::Planned].into_iter().try_for_each(|tense| self.set(address, tense, None))
    }

    /// The resource at `address`, as the state has it.
    pub fn at(&self, address: &str) -> Option<Arc<LiveResource>> {
        lock(&self.0).by_address.get(&(address.to_string(), Tense::Recorded)).map(|(_, resource)| resource.clone())
    }

    /// The live resources that are, or may be, the same thing as `identity`.
    pub fn matches(&self, identity: &Identity) -> Result<Vec<(Sameness, Arc<LiveResource>)>> {
        let mut notes = lock(&self.0);
        let from_others = notes.shared.as_mut().map(SharedFile::read_new).transpose()?;
        from_others.into_iter().flatten().for_each(|(address, resource)| notes.set(address, resource));
        Ok(notes.index.matches(identity).into_iter().map(|(sameness, _, each)| (sameness, each.clone())).collect())
    }

    pub fn copies(&self) -> Vec<Arc<LiveResource>> {
        let notes = lock(&self.0);
        notes.by_address.values().map(|(_, each)| each).filter(|each| !each.paths.is_empty()).cloned().collect()
    }

    /// Notes that the thing `identity` is being deleted. Steps may run side by side.
    pub fn begin_delete(&self, identity: &Identity) -> RunningDelete<'_> {
        let gate = Arc::new(RwLock::new(()));
        let held = gate.clone().try_read_owned().ok();
        RunningDelete { live: self, number: lock(&self.0).deleting.insert(identity.clone(), gate), _held: held }
    }

    /// Waits for the deletes that are running and may remove the thing `identity`.
    pub async fn await_deletes_of(&self, identity: &Identity) {
        let gates: Vec<_> =
            lock(&self.0).deleting.matches(identity).into_iter().map(|(.., gate)| gate.clone()).collect();
        for gate in gates {
            drop(gate.write().await);
        }
    }
}

impl Drop for RunningDelete<'_> {
    fn drop(&mut self) {
        lock(&self.live.0).deleting.remove(self.number);
    }
}
