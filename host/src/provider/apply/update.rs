//! Brings a thing to its inputs: by an update, by a save, or by a create if it may not exist.

use super::{note_finished, stable_outputs};
use crate::decide::{Action, Verdict};
use crate::model::{Cause, Context, Result, Value, bail, error};
use crate::provider::identify::{Arrival, identity, note_live};
use crate::provider::kind::Pass;
use crate::provider::live::Tense;
use crate::provider::plan::decision::Decision;
use crate::provider::record::interrupted::Interrupted;
use crate::provider::record::{Import, Record};
use crate::provider::recovery::{self, Existence};
use crate::provider::scope::{Scope, credentials};

/// Carries out a decision of `keep`, `save` or `update`, and returns the new record.
pub async fn apply(scope: &Scope<'_>, old: &Record, inputs: &Value, decision: &Decision, pass: Pass) -> Result<Record> {
    tracing::debug!(resource = scope.subject.name, "update");
    let upgraded = scope.kind.upgrade(old, inputs);
    let (old, inputs) = upgraded.as_ref().map_or((old, inputs), |(record, inputs)| (record, inputs));
    if !decision.may_create {
        let record = change(scope, old, inputs, decision, &decision.verdict, pass).await?;
        if pass == Pass::Real {
            note_finished(scope, &record, Arrival::Kept);
        }
        return Ok(record);
    }
    Box::pin(make_unless_found(scope, old, inputs, decision, pass)).await.map_err(|error| {
        error.advise(format!(
            "An earlier {} was interrupted or failed, and it can't be known how much of it was done. Remove what is \
             left of the thing by hand, or give it a `read` and an `update` that can finish the job, and run again. \
             If the thing is whole, import it again after: {}",
            old.private.interrupted.as_ref().map_or("create", Interrupted::operation),
            scope.forget_command()
        ))
    })
}

pub async fn make(scope: &Scope<'_>, inputs: &Value, pass: Pass) -> Result<Record> {
    tracing::debug!(resource = scope.subject.name, "create");
    let mut record = scope.ty.new_record(inputs);
    let existed = if pass == Pass::Real { Box::pin(begin_create(scope, &record)).await? } else { None };
    let created = scope.kind.create(scope, &mut record, pass).await;
    scope.services.live.set(scope.address, Tense::Planned, None)?;
    created?;
    record.private.existed = existed == Some(true);
    scope.complete(&mut record);
    if pass == Pass::Real {
        note_finished(scope, &record, Arrival::Created(existed));
    }
    Ok(record)
}

/// Keeps deletes off the thing that is about to be made. Returns whether it exists already, if that is asked.
///
/// An outside engine presents a resource whose type or key has changed as a new one, and deletes the old one later.
/// Only this look can then tell that delete whether the two are one thing.
async fn begin_create(scope: &Scope<'_>, record: &Record) -> Result<Option<bool>> {
    if !scope.options.sees_part_of_deployment {
        return Ok(None);
    }
    note_live(scope, record, Tense::Planned, Arrival::Created(None))?;
    let own = identity(scope, record);
    scope.services.live.await_deletes_of(&own).await;
    if !scope.ty.traits.has_ids {
        return Ok(None);
    } else if own.goes_by_name {
        return Ok(Some(false));
    }
    Ok(match recovery::look(&scope.with_quiet_log(), record).await {
        Ok(Existence::Present(_)) => Some(true),
        Ok(Existence::Absent) => Some(false),
        Ok(Existence::Unknown(_)) | Err(_) => None,
    })
}

/// The update of a thing that may not exist, because its create or its delete was cut off.
async fn make_unless_found(
    scope: &Scope<'_>,
    old: &Record,
    inputs: &Value,
    decision: &Decision,
    pass: Pass,
) -> Result<Record> {
    if pass == Pass::Preview {
        return make(scope, inputs, pass).await;
    }
    let new = scope.ty.new_record(inputs);
    let has_update = scope.abilities(&new).updates;
    // If the old record has no `read`, the new inputs may bring one.
    let sought = match &old.private.interrupted {
        _ if scope.abilities(old).tells_existence => credentials::freshened_from(scope, old, inputs),
        Some(Interrupted::Create) => scope.ty.with_blank_outputs(new).with_interrupted(Some(Interrupted::Create)),
        _ => decision.carry_over(scope.ty, old, inputs),
    };
    let found = match recovery::look(scope, &sought).await? {
        Existence::Present(found) => found.with_interrupted(None),
        Existence::Unknown(_) if identity(scope, old).has_output_id() => bail!(
            "`create` was not run: the thing may still be there, and a second one would take the place of its id. \
             To make it anew all the same, replace it"
        ),
        Existence::Absent | Existence::Unknown(_) => return make(scope, inputs, pass).await,
    };
    let mut verdict = &decision.verdict;
    // Half a delete may not show in what `read` prints, so an update runs if there is one. A create is not known
    // to be safe to repeat, so that runs only for damage that does show.
    if old.private.interrupted == Some(Interrupted::Delete) && !has_update {
        if found.has_drifted() || !found.drifted_inputs(scope.schema, &sought).is_empty() {
            return make(scope, inputs, pass).await;
        }
        verdict = decision.own_verdict.as_ref().unwrap_or(verdict);
    }
    let record = change(scope, &found, inputs, decision, verdict, pass).await?;
    note_finished(scope, &record, Arrival::Created(None));
    Ok(record)
}

async fn change(
    scope: &Scope<'_>,
    old: &Record,
    inputs: &Value,
    decision: &Decision,
    verdict: &Verdict,
    pass: Pass,
) -> Result<Record> {
    let mut record = match verdict.action {
        Action::Abstain | Action::Keep => return Ok(old.clone()),
        Action::Save | Action::Update => decision.carry_over(scope.ty, old, inputs),
        action => bail!(
            "an update was planned, but the deciders now say {action}, so nothing was run. Preview again\n{}",
            verdict.explain()
        ),
    };
    if verdict.action == Action::Update {
        scope.kind.update(scope, (old, verdict), &mut record, pass).await?;
        if let (Some(doubt), false) = (&record.private.doubt, decision.may_create) {
            return Err(error!("the update has run, but {doubt}").partway());
        }
        stable_outputs::apply(scope, old, &mut record, pass);
    } else if old.private.import == Some(Import::Blind) && pass == Pass::Real {
        confirm_import(scope, &mut record).await?;
    } else {
        read_new_outputs(scope, &mut record, pass).await?;
    }
    scope.complete(&mut record);
    Ok(record)
}

/// Takes from `read` the outputs that are newer than the record, and nothing else: drift waits for a refresh.
async fn read_new_outputs(scope: &Scope<'_>, record: &mut Record, pass: Pass) -> Result<()> {
    let keys = scope.abilities(record).unread_outputs;
    if keys.is_empty() || pass == Pass::Preview {
        keys.iter().for_each(|key| record.outputs.set(key, Value::Unknown));
        return Ok(());
    }
    let mut seen = record.clone();
    let read = scope.kind.read(scope, &mut seen).await;
    read.context(|| format!("`read` must give the new output `{}`. If the thing is gone, refresh first", keys[0]))?;
    for key in &keys {
        record.outputs.set(key, seen.outputs.take(key));
        record.mark_missing(key, seen.why_missing(key));
    }
    Ok(())
}

/// Looks at an adopted thing for the first time, now that its inputs say how.
async fn confirm_import(scope: &Scope<'_>, record: &mut Record) -> Result<()> {
    const ADVICE: &str = "`read` says that the thing to import doesn't exist. Correct its inputs, \
        or remove the resource from the state";
    match scope.kind.read(scope, record).await {
        Err(error) if matches!(error.cause(), Cause::Gone) => Err(error.reword(|_| ADVICE.into())),
        read => read,
    }
}
