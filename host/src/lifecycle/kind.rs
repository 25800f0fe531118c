//! The one trait behind every kind of resource.

use async_trait::async_trait;

use super::record::Record;
use super::scope::Scope;
use crate::decide::{Considered, Verdict};
use crate::error::{Mistake, Result};
use crate::schema::Schema;
use crate::value::Value;

/// Whether a step is done, or only shown.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Pass {
    /// Touch nothing, and set to unknown the outputs that the step would change. Inputs may be unknown.
    Preview,
    /// Do it. Every input is known.
    Real,
}

/// Digests of what a resource's delete acts on, by which two resources are seen to be one thing.
pub struct Footprint {
    /// Equal for two resources that nothing tells apart.
    pub exact: String,
    /// Equal for two whose deletes seem to do the same, though other inputs differ.
    pub likely: String,
}

/// What is particular to one kind of resource. Only [`Kind::schema`] and [`Kind::create`] must be written.
///
/// By the time that a method is called, the inputs fit the schema and have their defaults. Whatever
/// it logs or returns as an error is masked. A function has only `check` and `create`.
#[async_trait]
pub trait Kind: Send + Sync {
    /// Its token, inputs and outputs. The registry asks once, and keeps the answer.
    fn schema(&self) -> Schema;

    /// Finds the mistakes that a type can't, and works out the computed inputs.
    async fn check(&self, _scope: &Scope<'_>, _inputs: &mut Value) -> Result<(), Mistake> {
        Ok(())
    }

    /// Makes the thing that `record.inputs` describe, and sets `record.outputs`.
    async fn create(&self, scope: &Scope<'_>, record: &mut Record, pass: Pass) -> Result<()>;

    /// Changes the thing in place. `record` has the new inputs and the old outputs. By default,
    /// `create` runs again.
    async fn update(
        &self,
        scope: &Scope<'_>,
        _old: &Record,
        record: &mut Record,
        _verdict: &Verdict,
        pass: Pass,
    ) -> Result<()> {
        self.create(scope, record, pass).await
    }

    /// Looks at the thing, and sets or clears the output `drift`. Fails with
    /// [`Cause::Gone`](crate::error::Cause::Gone) if it no longer exists.
    async fn read(&self, _scope: &Scope<'_>, _record: &mut Record) -> Result<()> {
        Ok(())
    }

    /// Whether [`Kind::read`] would find out if this resource's thing exists.
    fn can_tell_existence(&self, _record: &Record) -> bool {
        false
    }

    /// What a delete with these inputs would act on. `None` if it does nothing, or if more than the
    /// inputs decides that.
    fn footprint(&self, _inputs: &Value) -> Option<Footprint> {
        None
    }

    /// Whether a create with these inputs makes anything.
    fn has_create(&self, _inputs: &Value) -> bool {
        true
    }

    /// Whether [`Kind::check`] reads local files for these inputs, so that an earlier step can change its result.
    fn reads_local_files(&self, _inputs: &Value) -> bool {
        false
    }

    /// Whether deleting this resource does anything. If not, [`Kind::delete`] isn't called.
    fn has_delete(&self, _record: &Record) -> bool {
        false
    }

    /// Removes the thing.
    async fn delete(&self, _scope: &Scope<'_>, _record: &Record) -> Result<()> {
        Ok(())
    }

    /// Edits the changes, or their default actions, before the deciders see them.
    fn weigh(&self, _changes: &mut Vec<Considered>) {}

    /// Whether a replacement can't exist beside this resource, which must then be deleted first.
    fn is_exclusive(&self, _record: &Record) -> bool {
        false
    }

    /// Drops from `record` the old outputs that its new inputs make meaningless. It is called for a
    /// save too, when nothing else is.
    fn drop_stale_outputs(&self, _old: &Record, _record: &mut Record) {}

    /// The record of a thing that is being adopted, before its inputs are known.
    fn import(&self) -> Record {
        Record { is_imported: true, ..Record::new(Value::empty_map()) }
    }

    /// Whether the outputs may be stored in clear, even those that are marked secret.
    fn outputs_are_public(&self, _record: &Record) -> bool {
        false
    }
}
