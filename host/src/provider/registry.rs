//! The kinds that a provider offers, found by their tokens.

use super::kind::Kind;
use super::record::Record;
use super::recovery;
use crate::model::schema::{Role, Schema};

/// A kind, with the schema that it gave.
pub struct Registered {
    /// Its inputs and outputs.
    pub schema: Schema,
    /// Its steps.
    pub kind: Box<dyn Kind>,
}

impl Registered {
    /// Whether this is a thing that may have been made, and that no step of ours can find or safely delete.
    pub fn is_beyond_reach(&self, record: &Record) -> bool {
        recovery::is_beyond_reach(&*self.kind, record)
    }
}

/// Owns the kinds and their schemas, so that one can be made at run time as well as compiled in.
#[derive(Default)]
pub struct Registry {
    /// In the order in which they were added.
    entries: Vec<Registered>,
}

impl Registry {
    /// Adds a kind.
    pub fn add(&mut self, kind: Box<dyn Kind>) {
        self.entries.push(Registered { schema: kind.schema(), kind });
    }

    /// The kind that `token` names: `module:Name`, with or without a package before it.
    pub fn find(&self, role: Role, token: &str) -> Option<&Registered> {
        let is_named = |entry: &&Registered| {
            token.strip_suffix(entry.schema.token()).is_some_and(|package| package.is_empty() || package.ends_with(':'))
        };
        self.with_role(role).find(is_named)
    }

    /// The resources, or the functions.
    pub fn with_role(&self, role: Role) -> impl Iterator<Item = &Registered> {
        self.entries.iter().filter(move |entry| entry.schema.role == role)
    }

    /// The schemas of the resources, then those of the functions.
    pub fn schemas(&self) -> Vec<&Schema> {
        self.with_role(Role::Resource).chain(self.with_role(Role::Function)).map(|entry| &entry.schema).collect()
    }

    /// Gives the kinds up, so that they can be wrapped.
    pub fn into_entries(self) -> Vec<Registered> {
        self.entries
    }
}
