//! A delete, with the checks before and after it that keep it from a live thing.

use std::sync::Arc;

use tokio_util::sync::CancellationToken;

use super::Deleted;
use crate::inputs::{RemoteAccess, Running};
use crate::model::{Cause, Error, Result, Value};
use crate::provider::Resource;
use crate::provider::identify::{identity, learn_host_key, machine};
use crate::provider::identity::{Identity, Machine, Sameness};
use crate::provider::kind::Pass;
use crate::provider::live::LiveResource;
use crate::provider::record::Record;
use crate::provider::record::interrupted::Interrupted;
use crate::provider::recovery::{Existence, look};
use crate::provider::scope::attempt::within_limits;
use crate::provider::scope::{Scope, credentials, grants};

/// Removes the thing, unless a live resource stands for it.
pub async fn apply(scope: &Scope<'_>, prior: &Record, successor: Option<&Value>, is_current: bool) -> Result<Deleted> {
    tracing::debug!(resource = scope.subject.name, "delete");
    if is_current {
        scope.services.live.forget(scope.address)?;
    }
    let mut record = credentials::freshened(scope, prior);
    if let Some(successor) = successor
        && scope.schema.declares(Running::SANDBOX)
    {
        grants::add_grants(&mut record.inputs, successor, scope.is_remote());
    }
    scope.take_in(&record);
    let deleting = async {
        if !scope.abilities(&record).deletes || Box::pin(gives_up_on_host(scope, &record)).await? {
            Ok(Deleted::NotNeeded)
        } else if scope.options.deletes_blindly {
            delete_if_ours(scope, &record).await
        } else {
            Box::pin(delete_unless_live(scope, &record)).await
        }
    };
    match deleting.await {
        Err(error) if is_on_new_machine(scope, &error, &record, successor) => {
            scope.log.warn(
                "the old `delete` was not run: the host shows another key now, so it is taken for a new machine. \
                 If it is the same one, remove the old thing by hand",
            );
            Ok(Deleted::NotNeeded)
        }
        deleted => deleted,
    }
}

/// Whether the delete of `record` ended in `error` because its host has been rebuilt for its replacement. A
/// replacement that pins another key than the one which was shown says that it hasn't.
fn is_on_new_machine(scope: &Scope<'_>, error: &Error, record: &Record, successor: Option<&Value>) -> bool {
    let Cause::HostChanged { shown, .. } = error.cause() else { return false };
    let successor =
        successor.map(|inputs| machine(scope, inputs)).or_else(|| scope.services.host_keys.successor_of(scope.address));
    let accepts =
        |new: Machine| !new.has_address_of(&machine(scope, &record.inputs)) || new.pin.is_none() || new.pin == *shown;
    !scope.options.deletes_blindly && successor.is_some_and(accepts)
}

/// Whether the host is unreachable, and the user has said to forget the resource then. A host
/// that refuses the login, or shows the wrong key, is there: that is an error.
async fn gives_up_on_host(scope: &Scope<'_>, record: &Record) -> Result<bool> {
    if !scope.is_remote() || scope.ty.traits.deletes_locally {
        return Ok(false);
    }
    let remote: RemoteAccess = scope.read(&record.inputs);
    if !scope.services.delete_unreachable && !remote.delete_unreachable {
        return Ok(false);
    }
    let connection = grants::connection(scope, &remote).await?;
    let stop = CancellationToken::new();
    let probing = scope.ssh().probe(&connection, &stop, &scope.log);
    match within_limits(scope, &scope.read(&record.inputs), &stop, probing).await.0 {
        Err(error) if matches!(error.cause(), Cause::Unreachable { .. }) => {
            scope.log.warn(format!("nothing was deleted on the host, and the resource is forgotten: {error}"));
            Ok(true)
        }
        reached => reached.map(|()| false),
    }
}

async fn delete_unless_live(scope: &Scope<'_>, record: &Record) -> Result<Deleted> {
    let live = &scope.services.live;
    let mut own = identity(scope, record);
    if own.machine.lacks_host_key() && scope.ssh().has_seen_a_key() {
        // A resource that this deployment has made may be on this very host, under another of its names.
        learn_host_key(scope, record).await;
        own = identity(scope, record);
    }
    let matches = live.matches(&own)?;
    if let Some(reason) = matches.iter().find_map(|(sameness, other)| reason_to_spare(scope, &own, *sameness, other)) {
        scope.log.warn(format!("`delete` was not run: {reason}"));
        return Ok(Deleted::NotNeeded);
    }
    let running = live.begin_delete(&own);
    let at_risk = at_risk(scope, record, &own, matches.into_iter().map(|(_, other)| other)).await?;
    let deleted = delete_if_ours(scope, record).await?;
    drop(running);
    if deleted != Deleted::Yes {
        return Ok(deleted);
    }
    let mut gone = Vec::new();
    for other in at_risk {
        if is_gone(scope, &other).await {
            gone.push(other.name.clone());
        }
    }
    Ok(if gone.is_empty() { deleted } else { Deleted::WithOthers(gone) })
}

/// Why deleting the thing `own` would remove that of the live resource `other`, if there is reason to think so.
fn reason_to_spare(scope: &Scope<'_>, own: &Identity, sameness: Sameness, other: &LiveResource) -> Option<String> {
    let theirs = &other.identity;
    let is_successor = own.has_key_of(theirs);
    let who = if is_successor { "its replacement" } else { &other.name };
    let is_recent = other.is_new || is_successor;
    let by_hand = "If they are two things, remove the old one by hand";
    if own.is_copy && theirs.is_copy {
        None
    } else if sameness == Sameness::Same {
        let rename =
            if other.is_new && !is_successor { ". To rename a resource, use the option `aliases`" } else { "" };
        Some(format!("{who} stays, and is the same thing{rename}"))
    } else if is_recent && own.has_output_id_of(theirs) {
        Some(format!("{who} has the same id. {by_hand}"))
    } else if other.existed == Some(true) && is_recent {
        Some(format!("`read` found the thing of {who} before that was created, so it is likely this one. {by_hand}"))
    } else {
        // Our own engine puts such a delete first, or has `read` look. An outside one can do neither.
        let is_unchecked = scope.options.sees_part_of_deployment && other.existed.is_none();
        let is_alike =
            is_successor || (own.has_location_of(theirs) && (own.has_names_of(theirs) || own.is_nameless_like(theirs)));
        (is_unchecked && other.is_new && is_alike)
            .then(|| format!("{who} was made first, and nothing shows that this is another thing. {by_hand}"))
    }
}

/// The live resources to read after the delete: its replacement, and the new ones that may be the same thing.
async fn at_risk(
    scope: &Scope<'_>,
    record: &Record,
    own: &Identity,
    matches: impl Iterator<Item = Arc<LiveResource>>,
) -> Result<Vec<Arc<LiveResource>>> {
    let others = matches.filter(|other| other.record.is_some() && !own.has_key_of(&other.identity));
    let (mut at_risk, older): (Vec<_>, Vec<_>) = others.partition(|other| other.is_new || other.existed == Some(true));
    // An outside engine tries a failed delete again, and by then the thing that it took along is no longer new.
    if !older.is_empty()
        && scope.options.sees_part_of_deployment
        && matches!(look(&scope.with_quiet_log(), record).await?, Existence::Absent)
    {
        at_risk.extend(older);
    }
    at_risk.extend(scope.services.live.at(scope.address));
    Ok(at_risk)
}

/// Whether `read` says that the thing of a live resource doesn't exist.
async fn is_gone(scope: &Scope<'_>, other: &LiveResource) -> bool {
    let Some((ty, record)) = &other.record else { return false };
    let resource = Resource::new(ty, &other.name, &scope.subject.project, &scope.subject.stack, scope.log.quiet());
    let scope = &Scope::new(scope.provider, &resource);
    scope.take_in(record);
    matches!(look(scope, record).await, Ok(Existence::Absent))
}

/// Deletes the thing. If its last step was interrupted, that takes evidence that it exists and is ours.
async fn delete_if_ours(scope: &Scope<'_>, record: &Record) -> Result<Deleted> {
    let Some(step) = record.private.interrupted.as_ref().filter(|step| !matches!(step, Interrupted::Update(_))) else {
        return run(scope, record).await;
    };
    if scope.ty.needs_manual_cleanup(record) {
        return Ok(Deleted::Unknown);
    } else if step.is_create() && lacks_a_value(scope, record).await {
        // The create was cut off before it gave an output that `delete` names. `read` may tell that output.
        return match look(scope, record).await? {
            Existence::Absent => Ok(Deleted::Yes),
            Existence::Present(found) if !lacks_a_value(scope, &found).await => run(scope, &found).await,
            _ => Ok(Deleted::Unknown),
        };
    } else if step.is_surely_ours() {
        return delete_leftover(scope, record).await;
    }
    match look(scope, record).await? {
        Existence::Absent => Ok(Deleted::Yes),
        Existence::Present(_) => run(scope, record).await,
        Existence::Unknown(_) if *step == Interrupted::Create => Ok(Deleted::Unknown),
        Existence::Unknown(_) => run(scope, record).await.map_err(|error| {
            let forget = scope.forget_command();
            error.advise(format!(
                "An earlier delete failed or was interrupted, and it can't be known whether that removed the thing. \
                 If it is gone, run: {forget}"
            ))
        }),
    }
}

/// Deletes what a create may have left under a generated name. It may have left nothing, so a
/// `delete` that fails is an error only if `read` finds the thing.
async fn delete_leftover(scope: &Scope<'_>, record: &Record) -> Result<Deleted> {
    let Err(error) = run(scope, record).await else { return Ok(Deleted::Yes) };
    if !matches!(error.cause(), Cause::CommandFailed { exit_code: Some(_), .. }) {
        return Err(error);
    }
    match look(scope, record).await? {
        Existence::Present(_) => return Err(error),
        Existence::Absent => {}
        Existence::Unknown(_) => scope.log.warn(format!(
            "it can't be known whether the unfinished create made anything. Look for it by hand, because {error}"
        )),
    }
    Ok(Deleted::Yes)
}

async fn lacks_a_value(scope: &Scope<'_>, record: &Record) -> bool {
    scope.kind.delete(scope, record, Pass::Preview).await.is_err()
}

async fn run(scope: &Scope<'_>, record: &Record) -> Result<Deleted> {
    scope.kind.delete(scope, record, Pass::Real).await.map(|()| Deleted::Yes)
}
