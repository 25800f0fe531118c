//! Apply: carries out a plan.

mod create;
mod delete;
mod stable_outputs;
mod update;

use super::identify::{Arrival, note_live};
use super::kind::Pass;
use super::live::Tense;
use super::plan::{Plan, Work};
use super::record::Record;
use super::record::interrupted::Interrupted;
use super::scope::{Scope, secrets};
use super::{Provider, Resource};
use crate::model::{Error, Value, error};

/// How much of a plan is carried out.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Mode {
    /// Nothing is run. The outputs that the step would change are unknown.
    Preview,
    /// Only a create's [precheck](super::Precheck), so that a run can stop before it has deleted anything.
    Precheck,
    /// The same, while an earlier step may have yet to make the place in which `read` looks.
    EarlyPrecheck,
    Real,
}

pub struct ApplyRequest<'a> {
    pub plan: &'a Plan,
    /// The record that an update or a delete was planned from. For a create, that of an interrupted attempt to make
    /// the same thing, which is then finished.
    pub prior: Option<&'a Record>,
    /// For a delete, the inputs of what takes its place, if they are known. It then has those grants too.
    pub successor: Option<&'a Value>,
    pub mode: Mode,
}

impl<'a> ApplyRequest<'a> {
    pub fn new(plan: &'a Plan, prior: Option<&'a Record>, mode: Mode) -> Self {
        ApplyRequest { plan, prior, successor: None, mode }
    }
}

pub enum Applied {
    /// The thing exists, as this record says.
    Recorded(Box<Record>),
    Deleted(Deleted),
    Checked,
}

impl Applied {
    pub fn into_record(self) -> Result<Record, Error> {
        if let Applied::Recorded(record) = self { Ok(*record) } else { Err(error!("the step left no record")) }
    }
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
    pub const UNKNOWN_ADVICE: &str = "its create was interrupted, and no `read` can tell whether that made anything, \
        so `delete` was not run. Look for the thing, and delete it by hand";

    pub fn describe_loss(names: &[String]) -> String {
        format!("after this `delete`, `read` says that the thing of {} is gone too", names.join(" and "))
    }
}

pub struct Failure {
    pub error: Error,
    /// The record to store, with the step marked as interrupted. `None` if the step is known to have changed nothing.
    pub left: Option<Box<Record>>,
}

impl From<Error> for Failure {
    fn from(error: Error) -> Failure {
        Failure { error, left: None }
    }
}

impl Provider {
    pub async fn apply(&self, resource: &Resource, request: ApplyRequest<'_>) -> Result<Applied, Failure> {
        let scope = &Scope::new(self, resource);
        request.prior.inspect(|prior| scope.take_in(prior));
        secrets::hide(scope, &request.plan.inputs);
        apply(scope, request).await.map_err(|failure| Failure { error: scope.mask(failure.error), ..failure })
    }
}

async fn apply(scope: &Scope<'_>, request: ApplyRequest<'_>) -> Result<Applied, Failure> {
    let ApplyRequest { plan, prior, successor, mode } = request;
    plan.unless_refused()?;
    let pass = if mode == Mode::Real { Pass::Real } else { Pass::Preview };
    let (applied, prior) = match (&plan.work, prior) {
        (Work::Create { is_standing }, _) => {
            return Box::pin(create::apply(scope, plan, prior, *is_standing, mode)).await;
        }
        (Work::Update(decision), Some(prior)) => {
            let updated = Box::pin(update::apply(scope, prior, &plan.inputs, decision, pass)).await;
            if let Ok(record) = &updated {
                unless_doubted(record)?;
            }
            (updated.map(|record| Applied::Recorded(record.into())), prior)
        }
        (Work::Delete { is_current }, Some(prior)) if pass == Pass::Real => {
            (Box::pin(delete::apply(scope, prior, successor, *is_current)).await.map(Applied::Deleted), prior)
        }
        (Work::Keep, _) | (_, Some(_)) => return Ok(Applied::Checked),
        (_, None) => return Err(error!("there is no record to apply the plan to").into()),
    };
    applied.map_err(|error| {
        let mark = plan.if_interrupted.clone().and_then(|step| step.after(&error));
        Failure { left: mark.map(|step| prior.clone().with_interrupted(Some(step)).into()), error }
    })
}

/// Fails if the create that left `record` has run, but the thing isn't there as it should be. The record is kept, as
/// that of a thing which may not exist, so the next deployment looks again.
fn unless_doubted(record: &Record) -> Result<(), Failure> {
    let Some(doubt) = &record.private.doubt else { return Ok(()) };
    let left = record.clone().with_interrupted(Some(Interrupted::Create));
    Err(Failure { error: error!("`create` has run, but {doubt}"), left: Some(left.into()) })
}

/// Notes a record as live once its step has run. The record must not be lost then, so a failure only warns.
fn note_finished(scope: &Scope<'_>, record: &Record, arrival: Arrival) {
    let noted = note_live(scope, record, Tense::Recorded, arrival);
    if let Err(error) = noted.and_then(|()| scope.services.live.set(scope.address, Tense::Planned, None)) {
        scope.log.warn(error.to_string());
    }
}
