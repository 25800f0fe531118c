//! The kinds that a provider offers, found by their tokens.

use super::kind::Kind;
use super::record::Record;
use super::settle;
use super::unsettled::Unsettled;
use crate::error::{Result, bail};
use crate::schema::{Role, Schema};
use crate::value::Value;

/// A kind, with the schema that it gave.
pub struct Registered {
    /// Its inputs and outputs.
    pub schema: Schema,
    /// Its steps.
    pub kind: Box<dyn Kind>,
}

impl Registered {
    /// Fails if the resource `name` couldn't be deleted as it was recorded, because a secret in it
    /// has changed since. With the new one, `delete` could remove the wrong thing.
    pub fn check_deletable(&self, name: &str, record: &Record) -> Result<()> {
        let must_delete = self.kind.has_delete(record) && !record.unsettled.as_ref().is_some_and(Unsettled::is_create);
        if let Some(variable) = record.inputs.forgotten_variable().filter(|_| must_delete) {
            bail!(
                "{name} would be deleted, but {variable} no longer has the value that it was recorded with, \
                 so nothing was run. Set the old value for this run, or first apply the new one on its own. \
                 A password or a token that rotates belongs in `credentials`"
            );
        }
        Ok(())
    }

    /// Whether this is a thing that may have been made, and that no step of ours can find or safely delete.
    pub fn is_beyond_reach(&self, record: &Record) -> bool {
        settle::is_beyond_reach(&*self.kind, record)
    }

    /// Whether a thing with these `inputs` has the name of one of the `other` kind, so that both can't exist.
    pub fn shares_name(&self, inputs: &Value, other: &Registered, others_inputs: &Value) -> bool {
        self.kind.name_of(inputs).is_some_and(|name| Some(name) == other.kind.name_of(others_inputs))
    }

    /// Whether the two seem to stand for one thing, so that deleting either would delete both.
    pub fn is_one_thing(&self, first: &Value, second: &Value) -> bool {
        let [ours, theirs] = [first, second].map(|inputs| self.kind.footprint(inputs).map(|found| found.likely));
        self.shares_name(first, self, second) || (ours.is_some() && ours == theirs)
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
