//! The one trait behind every kind of resource.

use async_trait::async_trait;

use super::identity::DeleteTarget;
use super::record::Record;
use super::scope::Scope;
use super::scope::frame::Framing;
use crate::decide::{ClassifiedChange, Verdict};
use crate::model::error::{Mistake, Result};
use crate::model::schema::{Marked, Schema};
use crate::model::value::Value;

/// Whether a step is done, or only shown.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Pass {
    /// Touch nothing, and set to unknown the outputs that the step would change. Inputs may be unknown.
    Preview,
    /// Do it. Every input is known.
    Real,
}

/// A part of a thing's life that runs scripts.
#[derive(Clone, Copy)]
pub enum LifeStage<'a> {
    /// It is made.
    Create,
    /// It is changed in place.
    Update {
        /// The record before.
        old: &'a Record,
        /// What was decided.
        verdict: &'a Verdict,
    },
    /// It is removed.
    Delete,
}

/// What is particular to one kind of resource. Only [`Kind::schema`] and [`Kind::create`] must be written.
///
/// By the time that a method is called, the inputs fit the schema and have their defaults. Whatever
/// it logs or returns as an error is masked. A function has only `check` and `create`.
#[async_trait]
pub trait Kind: Send + Sync {
    /// Its token, inputs and outputs. The registry asks once, and keeps the answer.
    fn schema(&self) -> Schema;

    /// Its frame, if its inputs are a package's.
    fn frame(&self) -> Option<&dyn Framing> {
        None
    }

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
    /// [`Cause::Gone`](crate::model::error::Cause::Gone) if it no longer exists.
    async fn read(&self, _scope: &Scope<'_>, _record: &mut Record) -> Result<()> {
        Ok(())
    }

    /// Whether [`Kind::read`] would find out if this resource's thing exists.
    fn can_tell_existence(&self, _record: &Record) -> bool {
        false
    }

    /// The id that Pulumi is to show for it, if the kind has one of its own.
    fn id_of(&self, _record: &Record) -> Option<String> {
        None
    }

    /// What the delete of `record` acts on, by which it is told from other things. The record of a thing that is yet
    /// to be made has no outputs.
    fn delete_target(&self, _scope: &Scope<'_>, _record: &Record) -> DeleteTarget {
        DeleteTarget::default()
    }

    /// Puts into `record` what a create had `written` to `WASMCMD_OUTPUT` before it failed.
    fn take_written(&self, _scope: &Scope<'_>, _written: &Value, _record: &mut Record) {}

    /// The scripts that a thing with these inputs runs at a stage, each after its label, for a plan to show.
    fn scripts(&self, _inputs: &Value, _stage: LifeStage<'_>) -> Vec<(String, Marked<String>)> {
        Vec::new()
    }

    /// Whether a create with these inputs makes anything.
    fn has_create(&self, _inputs: &Value) -> bool {
        true
    }

    /// Whether it has an update of its own, which is safe to run on a thing that exists.
    fn has_update(&self, _inputs: &Value) -> bool {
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

    /// Whether the delete of a remote resource works on its host, so that `deleteUnreachable` applies.
    fn needs_host_to_delete(&self) -> bool {
        true
    }

    /// Fails if [`Kind::delete`] would lack a recorded value.
    fn check_delete(&self, _scope: &Scope<'_>, _record: &Record) -> Result<()> {
        Ok(())
    }

    /// Removes the thing.
    async fn delete(&self, _scope: &Scope<'_>, _record: &Record) -> Result<()> {
        Ok(())
    }

    /// Before a diff or an update, adjusts a record that an earlier version of the kind made, and the new
    /// inputs, so that the version alone makes no change. `None` leaves both.
    fn reconcile(&self, _old: &Record, _inputs: &Value) -> Option<(Record, Value)> {
        None
    }

    /// Edits the changes to `old`, or their default actions, before the deciders see them.
    fn weigh(&self, _scope: &Scope<'_>, _old: &Record, _changes: &mut Vec<ClassifiedChange>) {}

    /// Drops from `record` the old outputs that its new inputs make meaningless. It is called for a
    /// save too, when nothing else is.
    fn drop_stale_outputs(&self, _old: &Record, _record: &mut Record) {}

    /// The record of a thing that is being adopted, before its inputs are known.
    fn import(&self) -> Record {
        Record { is_imported: true, ..Record::new(Value::empty_map()) }
    }

    /// Finds the thing with this `id`, and fills in the record that [`Kind::import`] began. Fails with
    /// [`Cause::Gone`](crate::model::error::Cause::Gone) if there is none.
    async fn find(&self, _scope: &Scope<'_>, _id: &str, _record: &mut Record) -> Result<()> {
        Ok(())
    }

    /// Whether the outputs may be stored in clear, even those that are marked secret.
    fn outputs_are_public(&self, _record: &Record) -> bool {
        false
    }
}
