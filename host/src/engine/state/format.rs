//! What the state's files hold.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;

use crate::provider::Interrupted;

/// The oldest format that is read.
pub const FIRST_VERSION: u32 = 1;
/// The format that is written. Each only adds keys to the one before.
pub const LATEST_VERSION: u32 = 3;

/// One resource in the state.
#[derive(Clone, Serialize, Deserialize)]
pub struct Entry {
    /// Its name in the file.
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
    /// It may not be deleted.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub protect: bool,
    /// The step on it whose outcome isn't known.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub unsettled: Option<String>,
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

impl Entry {
    /// What is in doubt about it.
    pub fn doubt(&self) -> Option<Interrupted> {
        self.unsettled.as_deref().map(Interrupted::parse)
    }
}

/// A step that was begun and not finished.
#[derive(Clone, Serialize, Deserialize)]
pub struct Pending {
    /// The resource.
    pub name: String,
    /// `create`, `update`, `save` or `delete`.
    pub operation: String,
    /// What is in doubt if the step's end is never seen.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub unsettled: Option<String>,
    /// Whether the step is about a replaced entry of that name.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub replaced: bool,
    /// For a create, the entry of what it may leave.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub attempt: Option<Entry>,
}

/// The whole state, as the file holds it.
#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Snapshot<E> {
    /// Its format.
    pub version: u32,
    /// How many edits it has had.
    pub serial: u64,
    /// The name of the file of resources that this state belongs to.
    #[serde(default)]
    pub file: String,
    /// That file's path from the root of its repository, if it is in one.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub path: Option<String>,
    /// The stack that it belongs to.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub stack: Option<String>,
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
    /// The state's serial once this is applied.
    pub serial: u64,
    /// The step that is running from now on.
    pub pending: Vec<Pending>,
    /// The entries to store, and with `None` those to remove.
    pub entries: Vec<(usize, Option<Entry>)>,
}
