//! The kinds that a provider offers, found by their tokens.

use super::kind::Kind;
use super::record::Record;
use crate::error::{Result, bail};
use crate::schema::{Role, Schema};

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
        if let Some(variable) = record.inputs.forgotten_variable().filter(|_| self.kind.has_delete(record)) {
            bail!(
                "{name} would be deleted, but {variable} no longer has the value that it was recorded with, \
                 so nothing was run. Set the old value for this run, or first apply the new one on its own. \
                 A token that rotates belongs in `sandbox.env`"
            );
        }
        Ok(())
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
