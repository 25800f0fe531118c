//! Finds out what became of a thing whose last step is in doubt, and deletes one without guessing.

use super::kind::Kind;
use super::record::Record;
use super::record::interrupted::Interrupted;
use super::scope::Scope;
use crate::model::error::{Cause, Error, Result};

/// What `read` says of a thing.
pub enum Existence {
    /// It is there. This is its record, with what was seen.
    Present(Box<Record>),
    /// It is gone, or never was.
    Absent,
    /// There is no `read`, or it failed with this error.
    Unknown(Option<Error>),
}

/// How a delete that didn't fail has ended.
#[derive(Clone, Debug, PartialEq)]
pub enum Deleted {
    /// The thing is gone, and the resource can be forgotten.
    Yes,
    /// Nothing was run, and the resource can be forgotten: it has no `delete`, or its thing is to stay.
    NotNeeded,
    /// The thing is gone, and so are those of the live resources with these names.
    WithOthers(Vec<String>),
    /// Nothing was run, because it can't be known whether there is a thing, or whose it is.
    Unknown,
}

impl Deleted {
    /// What to tell the user of [`Deleted::Unknown`].
    pub const UNKNOWN_ADVICE: &str = "its create was interrupted, and no `read` can tell whether that made anything, \
        so `delete` was not run. Look for the thing, and delete it by hand";

    /// What to tell the user of [`Deleted::WithOthers`].
    pub fn describe_loss(names: &[String]) -> String {
        format!("after this `delete`, `read` says that the thing of {} is gone too", names.join(" and "))
    }
}

/// Asks `read` whether the thing exists. One that fails is no answer: many do that for a missing thing.
pub async fn look(scope: &Scope<'_>, kind: &dyn Kind, record: &Record) -> Result<Existence> {
    if !kind.can_tell_existence(record) || record.inputs.forgotten_variable().is_some() {
        return Ok(Existence::Unknown(None));
    }
    let mut fresh = record.clone();
    scope.host_keys.adopt(&record.outputs);
    match kind.read(scope, &mut fresh).await {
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

/// What is still in doubt once `read` has found the thing. Damage from half a delete shows as drift,
/// but nothing shows whether a create or an update got to its end.
pub fn doubt_once_found(unsettled: &Interrupted) -> Option<Interrupted> {
    match unsettled {
        Interrupted::Delete => None,
        Interrupted::Create => Some(Interrupted::Update(String::new())),
        other => Some(other.clone()),
    }
}

/// Whether this is a thing that may have been made, and that no step of ours can find or safely delete.
pub fn is_beyond_reach(kind: &dyn Kind, record: &Record) -> bool {
    let lacks_secret = record.inputs.forgotten_variable().is_some();
    kind.has_delete(record)
        && match &record.unsettled {
            Some(Interrupted::Create) => lacks_secret || !kind.can_tell_existence(record),
            Some(step) => step.is_create() && lacks_secret,
            None => false,
        }
}

/// Deletes the thing, as far as there is evidence that it exists and is ours.
pub async fn delete(scope: &Scope<'_>, kind: &dyn Kind, record: &Record) -> Result<Deleted> {
    let run = async || kind.delete(scope, record).await.map(|()| Deleted::Yes);
    let Some(unsettled) = record.unsettled.as_ref().filter(|step| !matches!(step, Interrupted::Update(_))) else {
        return run().await;
    };
    let lacks_value = unsettled.is_create() && kind.check_delete(scope, record).is_err();
    if is_beyond_reach(kind, record) {
        return Ok(Deleted::Unknown);
    } else if lacks_value {
        return delete_as_read(scope, kind, record).await;
    } else if unsettled.is_surely_ours() {
        return delete_leftover(scope, kind, record).await;
    }
    match look(scope, kind, record).await? {
        Existence::Absent => Ok(Deleted::Yes),
        Existence::Present(_) => run().await,
        Existence::Unknown(_) if *unsettled == Interrupted::Create => Ok(Deleted::Unknown),
        Existence::Unknown(_) => run().await.map_err(|error| {
            let forget = scope.forget_command();
            error.advise(format!(
                "An earlier delete failed or was interrupted, and it can't be known whether that removed the thing. \
                 If it is gone, run: {forget}"
            ))
        }),
    }
}

/// Deletes what a create left before it gave an output that `delete` names, if `read` can tell that output.
async fn delete_as_read(scope: &Scope<'_>, kind: &dyn Kind, record: &Record) -> Result<Deleted> {
    match look(scope, kind, record).await? {
        Existence::Absent => Ok(Deleted::Yes),
        Existence::Present(found) if kind.check_delete(scope, &found).is_ok() => {
            kind.delete(scope, &found).await.map(|()| Deleted::Yes)
        }
        _ => Ok(Deleted::Unknown),
    }
}

/// Deletes what a create may have left under a generated name. It may have left nothing, so a
/// `delete` that fails is an error only if `read` finds the thing.
async fn delete_leftover(scope: &Scope<'_>, kind: &dyn Kind, record: &Record) -> Result<Deleted> {
    let Err(error) = kind.delete(scope, record).await else { return Ok(Deleted::Yes) };
    if !matches!(error.cause(), Cause::CommandFailed { exit_code: Some(_), .. }) {
        return Err(error);
    }
    match look(scope, kind, record).await? {
        Existence::Present(_) => return Err(error),
        Existence::Absent => {}
        Existence::Unknown(_) => scope.log.warn(format!(
            "it can't be known whether the unfinished create made anything. Look for it by hand, because {error}"
        )),
    }
    Ok(Deleted::Yes)
}
