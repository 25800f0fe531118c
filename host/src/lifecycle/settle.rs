//! Finds out what became of a thing whose last step is in doubt, and deletes one without guessing.

use super::kind::{Kind, Pass};
use super::record::Record;
use super::scope::Scope;
use super::unsettled::Unsettled;
use crate::error::{Cause, Result, bail};

/// What `read` says of a thing.
pub enum Existence {
    /// It is there. This is its record, with what was seen.
    Present(Box<Record>),
    /// It is gone, or never was.
    Absent,
    /// There is no `read`, or it gave no answer.
    Unknown,
}

/// How a delete that didn't fail has ended.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Deleted {
    /// The resource can be forgotten.
    Yes,
    /// Nothing was run, because it can't be known whether there is a thing, or whose it is.
    Unknown,
}

impl Deleted {
    /// What to tell the user of [`Deleted::Unknown`].
    pub const UNKNOWN_ADVICE: &str = "its create was interrupted, and no `read` can tell whether that made anything, \
        so `delete` was not run. Look for the thing, and delete it by hand";
}

/// Asks `read` whether the thing exists. One that fails is no answer: many do that for a missing thing.
pub async fn look(scope: &Scope<'_>, kind: &dyn Kind, record: &Record) -> Result<Existence> {
    if !kind.can_tell_existence(record) || record.inputs.forgotten_variable().is_some() {
        return Ok(Existence::Unknown);
    }
    let mut fresh = record.clone();
    match kind.read(scope, &mut fresh).await {
        Ok(()) => Ok(Existence::Present(Box::new(fresh))),
        Err(error) => match error.cause() {
            Cause::Gone => Ok(Existence::Absent),
            Cause::CommandFailed { exit_code: Some(_), .. } => {
                scope.log.warn(format!("it can't be told whether the thing exists: {error}"));
                Ok(Existence::Unknown)
            }
            _ => Err(error),
        },
    }
}

/// Fails if the package's thing `wanted` exists before it is made in another place. Two configurations can name one
/// place, as `.` and `./` do, and the delete under the old one would then remove what the new one has made.
pub async fn check_new_place(scope: &Scope<'_>, kind: &dyn Kind, wanted: &Record, pass: Pass) -> Result<()> {
    if scope.frame.is_none() || wanted.inputs.has_unknown() {
        return Ok(());
    }
    match look(scope, kind, wanted).await {
        Ok(Existence::Present(_)) => bail!(
            "`read` finds it in its new place already, so it was not moved: if the two places are one, deleting the \
             old thing would remove it. If that is another thing, remove it. If not, put the configuration back, or \
             import it again after: {}",
            scope.forget_command()
        ),
        // In a preview, the new place may be one that an earlier step has yet to make.
        Err(error) if pass == Pass::Real => Err(error),
        _ => Ok(()),
    }
}

/// What is still in doubt once `read` has found the thing. Damage from half a delete shows as drift,
/// but nothing shows whether a create or an update got to its end.
pub fn doubt_once_found(unsettled: &Unsettled) -> Option<Unsettled> {
    match unsettled {
        Unsettled::Delete => None,
        Unsettled::Create => Some(Unsettled::Update(String::new())),
        other => Some(other.clone()),
    }
}

/// Whether this is a thing that may have been made, and that no step of ours can find or safely delete.
pub fn is_beyond_reach(kind: &dyn Kind, record: &Record) -> bool {
    let lacks_secret = record.inputs.forgotten_variable().is_some();
    kind.has_delete(record)
        && match &record.unsettled {
            Some(Unsettled::Create) => lacks_secret || !kind.can_tell_existence(record),
            Some(step) => step.is_create() && lacks_secret,
            None => false,
        }
}

/// Deletes the thing, as far as there is evidence that it exists and is ours.
pub async fn delete(scope: &Scope<'_>, kind: &dyn Kind, record: &Record) -> Result<Deleted> {
    let run = async || kind.delete(scope, record).await.map(|()| Deleted::Yes);
    let Some(unsettled) = record.unsettled.as_ref().filter(|step| !matches!(step, Unsettled::Update(_))) else {
        return run().await;
    };
    if is_beyond_reach(kind, record) {
        return Ok(Deleted::Unknown);
    } else if unsettled.is_surely_ours() {
        return delete_leftover(scope, kind, record).await;
    }
    match look(scope, kind, record).await? {
        Existence::Absent => Ok(Deleted::Yes),
        Existence::Present(_) => run().await,
        Existence::Unknown if *unsettled == Unsettled::Create => Ok(Deleted::Unknown),
        Existence::Unknown => run().await.map_err(|error| {
            let forget = scope.forget_command();
            error.advise(format!(
                "An earlier delete was interrupted, and it can't be known whether that removed the thing. \
                 If it is gone, run: {forget}"
            ))
        }),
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
        Existence::Unknown => scope.log.warn(format!(
            "it can't be known whether the unfinished create made anything. Look for it by hand, because {error}"
        )),
    }
    Ok(Deleted::Yes)
}
