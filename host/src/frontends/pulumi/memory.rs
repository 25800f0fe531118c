//! What the engine's earlier calls in one deployment have shown, since each call tells so little.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use crate::model::{Change, Value};
use crate::provider::{Plan, Predecessor, credentials_in};

/// What was last asked about a resource. Nothing else tells the engine's three kinds of Diff apart.
pub enum LastCall {
    /// The next Diff is a real one.
    Check,
    /// The next Diff only labels the row of a refresh, which found these inputs to have drifted.
    Read(Vec<Change>),
    /// With the fingerprint of the two sides, since Update is not told what Diff decided. The plan's inputs are left
    /// out.
    Diff(String, Box<Plan>),
}

/// The provider's memory of one deployment. Resources are known by their URN.
#[derive(Default)]
pub struct Memory {
    pub last_calls: HashMap<String, LastCall>,
    /// The resources whose old thing still exists, so that a Create makes a replacement beside it.
    pub still_standing: HashSet<String>,
    /// What Diff has shown of each resource. The engine asks for none when it replaces a provider, or for `--replace`.
    pub predecessors: HashMap<String, Arc<Predecessor>>,
    /// The warnings about the provider that have been sent. DiffConfig comes again for each resource.
    pub announced: HashSet<String>,
    credentials: HashMap<String, Value>,
}

impl Memory {
    /// Notes a Check. The engine sends no old inputs for a create, or when it checks again for a replace.
    pub fn note_check(&mut self, urn: &str, has_old_inputs: bool) {
        self.last_calls.insert(urn.into(), LastCall::Check);
        self.still_standing.extend(has_old_inputs.then(|| urn.into()));
    }

    /// What a new thing for this resource replaces, if a Diff has shown that, and whether the old thing still exists.
    pub fn replaced_by(&self, urn: &str) -> (Option<Arc<Predecessor>>, bool) {
        (self.predecessors.get(urn).cloned(), self.still_standing.contains(urn))
    }

    /// Keeps the credentials among a resource's checked inputs. Read and Delete aren't sent them.
    pub fn note_checked(&mut self, urn: &str, inputs: &Value) {
        if let Some(credentials) = credentials_in(inputs) {
            self.credentials.insert(urn.into(), credentials);
        }
    }

    /// The credentials that the program gives the resource now, or null if it hasn't been checked.
    pub fn credentials(&self, urn: &str) -> Value {
        self.credentials.get(urn).cloned().unwrap_or_default()
    }
}
