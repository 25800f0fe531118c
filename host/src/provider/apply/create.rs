//! A create: the check that its place is vacant, the step itself, and what is left if it fails.

use super::{Applied, Deleted, Failure, Mode, delete, unless_doubted, update};
use crate::inputs::Naming;
use crate::model::{Cause, Error, Result, bail};
use crate::provider::identify::{Arrival, identity, note_live};
use crate::provider::kind::Pass;
use crate::provider::live::{LiveResource, Tense};
use crate::provider::plan::Plan;
use crate::provider::plan::decision::Decision;
use crate::provider::plan::order::{Order, Precheck};
use crate::provider::record::Record;
use crate::provider::record::interrupted::Interrupted;
use crate::provider::recovery::{self, Existence};
use crate::provider::scope::{Scope, secrets};

/// `resumed` is an interrupted attempt at the same thing. `is_standing` is whether a hidden predecessor still exists.
pub async fn apply(
    scope: &Scope<'_>,
    plan: &Plan,
    resumed: Option<&Record>,
    is_standing: bool,
    mode: Mode,
) -> Result<Applied, Failure> {
    if resumed.is_none() && mode != Mode::Preview {
        check_vacant(scope, plan, mode).await?;
    }
    let made = match (mode, resumed) {
        (Mode::Precheck | Mode::EarlyPrecheck, _) => return Ok(Applied::Checked),
        (Mode::Preview, _) => update::make(scope, &plan.inputs, Pass::Preview).await,
        (Mode::Real, Some(attempt)) => {
            update::apply(scope, attempt, &plan.inputs, &Decision::to_resume_create(&plan.inputs)?, Pass::Real).await
        }
        (Mode::Real, None) => match restore(scope, plan).await? {
            Some(restored) => Ok(restored),
            None => update::make(scope, &plan.inputs, Pass::Real).await,
        },
    };
    match made {
        Ok(mut record) => {
            match unless_doubted(&record) {
                Err(Failure { error, .. }) if is_standing => {
                    return Err(clear_away(scope, plan, &record, error).await.into());
                }
                confirmed => confirmed?,
            }
            if let Some(old) = &plan.predecessor
                && is_standing
            {
                record.private.replaced = old.summary.0.clone();
            }
            Ok(Applied::Recorded(record.into()))
        }
        Err(error) => match left_by(scope, plan, &error).await {
            Some(left) if is_standing => Err(clear_away(scope, plan, &left, error).await.into()),
            left => Err(Failure { error, left: left.map(Box::new) }),
        },
    }
}

/// Has `read` look where the new thing is to be, if the plan calls for that.
async fn check_vacant(scope: &Scope<'_>, plan: &Plan, mode: Mode) -> Result<()> {
    let Order { precheck, old_name, .. } = &plan.order;
    if *precheck == Precheck::None || plan.inputs.has_unknown() {
        return Ok(());
    }
    let forget = scope.options.forget_command.replace("NAME", old_name);
    match recovery::look(&scope.with_quiet_log(), &plan.attempt(scope.ty).with_interrupted(None)).await {
        Ok(Existence::Present(_)) => bail!(
            "`read` finds it in its new place already, so it was not created, and {old_name} was not deleted. If that is \
             the same thing, undo the edit, or import it again after: {forget}\nIf it is another thing, remove that first"
        ),
        _ if mode == Mode::EarlyPrecheck => Ok(()),
        Ok(Existence::Unknown(cause)) if *precheck == Precheck::RequireAbsent => bail!(
            "only `read` can tell whether this is the thing of {old_name}, so it was not created. Have `read` exit with \
             $WASMCMD_GONE for a thing that isn't there, or first deploy without the resource{}",
            cause.map(|error| format!("\n{error}")).unwrap_or_default()
        ),
        looked => looked.map(drop),
    }
}

/// If this create undoes an earlier replace, and `read` still finds the thing of that time: its record.
async fn restore(scope: &Scope<'_>, plan: &Plan) -> Result<Option<Record>> {
    let earlier = plan.predecessor.as_ref().and_then(|old| old.reverted_by(scope, &plan.inputs));
    let Some(sought) = earlier.and_then(|earlier| earlier.record(scope, &plan.inputs)) else { return Ok(None) };
    scope.take_in(&sought);
    let Existence::Present(mut found) = recovery::look(&scope.with_quiet_log(), &sought).await? else {
        return Ok(None);
    };
    scope.log.info("the thing that an earlier deployment replaced is still there, so it is the resource again");
    found.private.existed = true;
    secrets::mark_derived(scope, &mut found);
    note_live(scope, &found, Tense::Recorded, Arrival::Created(Some(true)))?;
    Ok(Some(*found))
}

/// The record of what a create that ended in `error` may have left, if it may have left anything.
async fn left_by(scope: &Scope<'_>, plan: &Plan, error: &Error) -> Option<Record> {
    let mut attempt = plan.attempt(scope.ty);
    scope.host_keys.record(&mut attempt, scope.ssh());
    if let Cause::CommandFailed { written: Some(written), .. } = error.cause()
        && let Some(identified) = recovery::with_written_id(scope, &attempt, written).await
    {
        return Some(identified);
    }
    Some(attempt.with_interrupted(Some(plan.if_interrupted.clone()?.after(error)?)))
}

/// Deletes what a failed replacement `left`. An outside engine can't record that beside the old thing: it would take
/// the leftover for the resource, and delete the old one. Returns `error`, with what the user must still do.
async fn clear_away(scope: &Scope<'_>, plan: &Plan, left: &Record, error: Error) -> Error {
    let is_ours = left.private.interrupted == Some(Interrupted::FailedCreate);
    let is_safe = match &plan.predecessor {
        Some(old) => {
            let old = LiveResource::new(&scope.subject.name, old.identity.clone());
            scope.services.live.set(scope.address, Tense::Recorded, Some(old)).is_ok()
        }
        None => !identity(scope, left).has_output_id(),
    };
    if is_ours && is_safe && delete::apply(scope, left, None, false).await.is_ok_and(|end| end != Deleted::Unknown) {
        return error;
    }
    let name = scope.abilities(left).id.or_else(|| left.inputs[Naming::NAME].to_text());
    let name = name.unwrap_or("the new thing".into());
    error.advise(format!(
        "It can't be known whether {name} was made. The old thing is kept; look for the new one by hand"
    ))
}
