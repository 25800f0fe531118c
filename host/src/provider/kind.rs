//! The one trait behind every kind of resource.

use async_trait::async_trait;

use super::identity::DeleteTarget;
use super::record::Record;
use super::scope::Scope;
use crate::decide::{ClassifiedChange, Verdict};
use crate::model::{Declared, Mistake, Result, Value};

/// Whether a step is done, or only shown.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Pass {
    /// Touch nothing, and set to unknown the outputs that the step would change. Inputs may be unknown.
    Preview,
    Real,
}

/// What the steps of one resource can do, given its record.
#[derive(Default)]
pub struct Abilities {
    /// A create makes something.
    pub creates: bool,
    /// It has an update of its own, which is safe to run on a thing that exists.
    pub updates: bool,
    /// [`Kind::read`] finds out whether the thing exists.
    pub tells_existence: bool,
    /// A delete removes something. If not, [`Kind::delete`] isn't called.
    pub deletes: bool,
    /// [`Kind::check`] reads local files, so an earlier step can change its result.
    pub reads_local_files: bool,
    /// The outputs may be stored in clear, even those that are marked secret.
    pub has_public_outputs: bool,
    /// The thing's id, if it has one that isn't secret.
    pub id: Option<String>,
    /// The outputs that the record lacks because they are newer than it. A save runs [`Kind::read`] for them.
    pub unread_outputs: Vec<String>,
}

/// How [`Kind::import`] is to find a thing.
#[derive(Clone, Copy)]
pub enum Lookup<'a> {
    /// By the id that a user gave. Only a type that [has ids](super::Traits::has_ids) is asked this.
    Id(&'a str),
    /// By what a create had written to `WASMCMD_OUTPUT` before it failed. Nothing is run.
    Written(&'a Value),
}

/// What is particular to one kind of resource. A function has only `check` and `create`.
///
/// By the time that a method is called, the inputs fit the schema and have their defaults. Whatever it logs or returns
/// as an error is masked.
#[async_trait]
pub trait Kind: Send + Sync {
    /// The inputs that its steps go by, which are read from the record for them.
    type Inputs: Declared + Send;

    fn abilities(&self, _record: &Record) -> Abilities {
        Abilities { creates: true, updates: true, ..Abilities::default() }
    }

    /// What the delete of `record` acts on, by which the thing is told from others.
    fn delete_target(&self, _scope: &Scope<'_>, _record: &Record) -> DeleteTarget {
        DeleteTarget::default()
    }

    /// Finds the mistakes that a schema can't, and works out the computed inputs.
    async fn check(&self, _scope: &Scope<'_>, _inputs: &mut Value) -> Result<(), Mistake> {
        Ok(())
    }

    /// Adjusts a record that an earlier version of the kind made, and the new inputs, so that the version alone makes
    /// no change. `None` leaves both.
    fn upgrade(&self, _old: &Record, _inputs: &Value) -> Option<(Record, Value)> {
        None
    }

    /// Edits the changes from `old` to `inputs`, or their default actions, before the deciders see them.
    fn diff(&self, _scope: &Scope<'_>, _old: &Record, _inputs: &Value, _changes: &mut Vec<ClassifiedChange>) {}

    /// Makes the thing, and sets `record.outputs`.
    async fn create(&self, scope: &Scope<'_>, inputs: Self::Inputs, record: &mut Record, pass: Pass) -> Result<()>;

    /// Changes the thing in place. `record` has the new inputs and the old outputs. By default, `create` runs again.
    async fn update(
        &self,
        scope: &Scope<'_>,
        inputs: Self::Inputs,
        _change: (&Record, &Verdict),
        record: &mut Record,
        pass: Pass,
    ) -> Result<()> {
        self.create(scope, inputs, record, pass).await
    }

    /// Looks at the thing, and notes any drift in `record`. Fails with
    /// [`Cause::Gone`](crate::model::error::Cause::Gone) if the thing no longer exists.
    async fn read(&self, _scope: &Scope<'_>, _inputs: Self::Inputs, _record: &mut Record) -> Result<()> {
        Ok(())
    }

    /// Removes the thing. A preview fails if the delete would lack a recorded value.
    async fn delete(&self, _scope: &Scope<'_>, _inputs: Self::Inputs, _record: &Record, _pass: Pass) -> Result<()> {
        Ok(())
    }

    /// Fills in the record of a thing that no finished create has recorded.
    async fn import(&self, _scope: &Scope<'_>, _lookup: Lookup<'_>, _record: &mut Record) -> Result<()> {
        Ok(())
    }
}

/// A [`Kind`] whose type of inputs is hidden, so that all kinds fit in one list.
#[async_trait]
pub(super) trait AnyKind: Send + Sync {
    fn abilities(&self, record: &Record) -> Abilities;
    fn delete_target(&self, scope: &Scope<'_>, record: &Record) -> DeleteTarget;
    async fn check(&self, scope: &Scope<'_>, inputs: &mut Value) -> Result<(), Mistake>;
    fn upgrade(&self, old: &Record, inputs: &Value) -> Option<(Record, Value)>;
    fn diff(&self, scope: &Scope<'_>, old: &Record, inputs: &Value, changes: &mut Vec<ClassifiedChange>);
    async fn create(&self, scope: &Scope<'_>, record: &mut Record, pass: Pass) -> Result<()>;
    async fn update(
        &self,
        scope: &Scope<'_>,
        change: (&Record, &Verdict),
        record: &mut Record,
        pass: Pass,
    ) -> Result<()>;
    async fn read(&self, scope: &Scope<'_>, record: &mut Record) -> Result<()>;
    async fn delete(&self, scope: &Scope<'_>, record: &Record, pass: Pass) -> Result<()>;
    async fn import(&self, scope: &Scope<'_>, lookup: Lookup<'_>, record: &mut Record) -> Result<()>;
}

#[async_trait]
impl<K: Kind> AnyKind for K {
    fn abilities(&self, record: &Record) -> Abilities {
        Kind::abilities(self, record)
    }

    fn delete_target(&self, scope: &Scope<'_>, record: &Record) -> DeleteTarget {
        Kind::delete_target(self, scope, record)
    }

    async fn check(&self, scope: &Scope<'_>, inputs: &mut Value) -> Result<(), Mistake> {
        Kind::check(self, scope, inputs).await
    }

    fn upgrade(&self, old: &Record, inputs: &Value) -> Option<(Record, Value)> {
        Kind::upgrade(self, old, inputs)
    }

    fn diff(&self, scope: &Scope<'_>, old: &Record, inputs: &Value, changes: &mut Vec<ClassifiedChange>) {
        Kind::diff(self, scope, old, inputs, changes);
    }

    async fn create(&self, scope: &Scope<'_>, record: &mut Record, pass: Pass) -> Result<()> {
        Kind::create(self, scope, scope.read(&record.inputs), record, pass).await
    }

    async fn update(
        &self,
        scope: &Scope<'_>,
        change: (&Record, &Verdict),
        record: &mut Record,
        pass: Pass,
    ) -> Result<()> {
        Kind::update(self, scope, scope.read(&record.inputs), change, record, pass).await
    }

    async fn read(&self, scope: &Scope<'_>, record: &mut Record) -> Result<()> {
        Kind::read(self, scope, scope.read(&record.inputs), record).await
    }

    async fn delete(&self, scope: &Scope<'_>, record: &Record, pass: Pass) -> Result<()> {
        Kind::delete(self, scope, scope.read(&record.inputs), record, pass).await
    }

    async fn import(&self, scope: &Scope<'_>, lookup: Lookup<'_>, record: &mut Record) -> Result<()> {
        Kind::import(self, scope, lookup, record).await
    }
}
