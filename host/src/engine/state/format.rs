//! What the state's files hold.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;

use crate::provider::Interrupted;

pub const FIRST_VERSION: u32 = 1;
/// The format that is written. Each only adds keys to the one before.
pub const LATEST_VERSION: u32 = 3;

#[derive(Clone, Serialize, Deserialize)]
pub struct Entry {
    pub name: String,
    /// The token of its kind.
    #[serde(rename = "type")]
    pub kind: String,
    /// The key, among the state's `packages`, of the one that its kind belongs to.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub package: Option<String>,
    /// It is no longer the resource of that name, and its `delete` has yet to run.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub replaced: bool,
    /// Its `name` input was generated, and so is kept until it is replaced.
    #[serde(default, rename = "generatedName", skip_serializing_if = "std::ops::Not::not")]
    pub generated_name: bool,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub protect: bool,
    /// The step on it whose outcome isn't known.
    #[serde(default, rename = "unsettled", skip_serializing_if = "Option::is_none")]
    pub interrupted: Option<Interrupted>,
    /// The id that its unfinished create had written when the run was killed, until that is part of its record.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub written: Option<serde_json::Value>,
    /// It was imported, and no apply has yet found it in the file as it is.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub imported: bool,
    /// Its record holds a secret that is encrypted.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub sealed: bool,
    /// Its record. It stays text until it is needed, since most runs change few.
    pub outputs: Box<RawValue>,
}

/// What the state keeps of a resource beside its record. [`Entry`] explains each.
#[derive(Clone, Copy)]
pub struct Labels<'a> {
    pub name: &'a str,
    pub generated_name: bool,
    pub protect: bool,
    pub imported: bool,
}

impl Entry {
    pub fn labels(&self) -> Labels<'_> {
        Labels { name: &self.name, generated_name: self.generated_name, protect: self.protect, imported: self.imported }
    }

    /// Whether it stands for a create that was never seen to finish.
    pub fn is_unfinished_create(&self) -> bool {
        self.interrupted.as_ref().is_some_and(Interrupted::is_create)
    }

    /// The same entry, once another thing has taken its name.
    pub fn as_replaced(&self) -> Entry {
        Entry { replaced: true, protect: false, ..self.clone() }
    }
}

/// A step that was begun and not finished.
#[derive(Clone, Serialize, Deserialize)]
pub struct Pending {
    pub name: String,
    /// `create`, `update`, `save` or `delete`.
    pub operation: String,
    /// The mark for its entry, should the step's end never be seen.
    #[serde(default, rename = "unsettled", skip_serializing_if = "Option::is_none")]
    pub interrupted: Option<Interrupted>,
    /// Whether the step is about a replaced entry of that name.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub replaced: bool,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub attempt: Option<Entry>,
}

/// The whole state, as the file holds it.
#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Snapshot<E> {
    pub version: u32,
    /// How many edits it has had.
    pub serial: u64,
    #[serde(default)]
    pub file: String,
    /// That file's path from the root of its repository, if it is in one.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub path: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub stack: Option<String>,
    /// The values that `--var` gave at the last apply. A destroy and a refresh go by them.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub variables: BTreeMap<String, String>,
    /// Goes into the hash of each secret.
    pub salt: String,
    /// The step that was running when it was written.
    pub pending: Vec<Pending>,
    /// The packages that its entries belong to, each as it was when they were stored.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub packages: BTreeMap<String, Box<RawValue>>,
    /// Where the state has gone, if this is only what stayed behind.
    #[serde(default, rename = "movedTo", skip_serializing_if = "Option::is_none")]
    pub moved_to: Option<String>,
    /// In the order of the file as it was last applied.
    pub resources: Vec<E>,
}

/// One line of the journal. Entries are known by their position in the snapshot, or a later number.
#[derive(Serialize, Deserialize)]
pub struct Edit {
    pub serial: u64,
    pub pending: Vec<Pending>,
    /// The entries to store, and with `None` those to remove.
    pub entries: Vec<(usize, Option<Entry>)>,
}
