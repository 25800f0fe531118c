//! What can be found out about a thing whose last step was interrupted.

use super::identify::identity;
use super::kind::Lookup;
use super::record::Record;
use super::record::interrupted::Interrupted;
use super::scope::{Scope, secrets};
use crate::model::{Cause, Error, Result, Value};

pub enum Existence {
    /// It is there. This is its record, with what was seen.
    Present(Box<Record>),
    Absent,
    /// There is no `read`, or it failed with this error.
    Unknown(Option<Error>),
}

/// Asks `read` whether the thing exists. A `read` that fails is no answer: many fail for a missing thing.
pub async fn look(scope: &Scope<'_>, record: &Record) -> Result<Existence> {
    if !scope.abilities(record).tells_existence || record.inputs.forgotten_variable().is_some() {
        return Ok(Existence::Unknown(None));
    }
    let mut fresh = record.clone();
    scope.host_keys.adopt(record);
    match scope.kind.read(scope, &mut fresh).await {
        Ok(()) => Ok(Existence::Present(Box::new(fresh))),
        Err(error) => match error.cause() {
            Cause::Gone => Ok(Existence::Absent),
            Cause::CommandFailed { exit_code: Some(_), .. } | Cause::ValueMissing { .. } => {
                scope.log.warn(format!("it can't be told whether the thing exists: {error}"));
                Ok(Existence::Unknown(Some(error)))
            }
            _ => Err(error),
        },
    }
}

/// The record of an unfinished create that had `written` its thing's id. `None` if no id was written.
pub async fn with_written_id(scope: &Scope<'_>, attempt: &Record, written: &Value) -> Option<Record> {
    let mut record = attempt.clone().with_interrupted(Some(Interrupted::FailedCreate));
    scope.kind.import(scope, Lookup::Written(written), &mut record).await.ok()?;
    secrets::mark_derived(scope, &mut record);
    // Where the id is an input, writing it is how a create says that the thing isn't someone else's.
    let claims_input = |key: &String| !written[key].is_null() && !record.inputs[key].is_null();
    (identity(scope, &record).has_output_id() || scope.ty.traits.id_key.as_ref().is_some_and(claims_input))
        .then_some(record)
}
