//! What the engine's earlier calls in one deployment have shown, since each call tells so little.

use std::collections::{HashMap, HashSet};

use crate::lifecycle::{Decision, Footprint, credentials_in};
use crate::value::{Change, Value};

/// What was last asked about a resource. Nothing else tells the engine's three kinds of Diff apart.
pub enum LastCall {
    /// The next Diff is a real one.
    Check,
    /// The next Diff only labels the row of a refresh, which found these inputs to have drifted.
    Read(Vec<Change>),
    /// With the fingerprint of the two sides, since Update is not told what Diff decided.
    Diff(String, Box<Decision>),
}

/// The provider's memory of one deployment. Resources are known by their URN.
#[derive(Default)]
pub struct Memory {
    /// The last call about each resource.
    pub last_calls: HashMap<String, LastCall>,
    /// The resources whose old thing still exists, so that a Create makes a replacement beside it.
    pub still_standing: HashSet<String>,
    /// Those of them that the engine replaces without a Diff, as it does when their provider is replaced.
    pub moving: HashSet<String>,
    /// The warnings about the provider that have been sent. DiffConfig comes again for each resource.
    pub announced: HashSet<String>,
    credentials: HashMap<String, Value>,
    /// By exact footprint.
    created: HashMap<String, String>,
}

impl Memory {
    /// Notes a Check. The engine sends no old inputs for a create, or when it checks again for a replace.
    pub fn note_check(&mut self, urn: &str, has_old_inputs: bool) {
        let follows_check = matches!(self.last_calls.insert(urn.into(), LastCall::Check), Some(LastCall::Check));
        if has_old_inputs {
            self.still_standing.insert(urn.into());
        } else if follows_check && self.still_standing.contains(urn) {
            self.moving.insert(urn.into());
        }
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

    /// Notes what the delete of a new resource would act on.
    pub fn note_created(&mut self, urn: &str, footprint: Option<Footprint>) {
        self.created.extend(footprint.map(|footprint| (footprint.exact, urn.to_string())));
    }

    /// Another resource that this deployment created, and that nothing tells from this one.
    pub fn twin_of(&self, urn: &str, footprint: Option<Footprint>) -> Option<String> {
        self.created.get(&footprint?.exact).filter(|twin| *twin != urn).cloned()
    }
}
