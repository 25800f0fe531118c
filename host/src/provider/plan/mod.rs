//! Plan: works out what a create, an update or a delete will do, and whether it may. Nothing is changed.

mod decider_scripts;
pub mod deciders;
pub mod decision;
mod diff;
mod guards;
pub mod order;
pub mod outline;
pub mod predecessor;
mod saved_case;

use std::sync::Arc;

use self::decision::Decision;
use self::order::{Order, Thing};
use self::outline::Outline;
use self::predecessor::Predecessor;
use super::identify::{Arrival, identity, machine, note_live};
use super::kind::Pass;
use super::live::Tense;
use super::record::Record;
use super::record::interrupted::Interrupted;
use super::scope::naming::{self, generated_name};
use super::scope::{Scope, credentials, secrets};
use super::{Provider, Resource, ResourceType};
use crate::decide::{Action, Verdict};
use crate::model::{Path, Result, Value, bail};

pub enum PlanRequest<'a> {
    /// Make a thing with these checked inputs.
    Create(Value, Replaces<'a>),
    Update(UpdateRequest<'a>),
    Delete(DeleteRequest<'a>),
    /// Leave a resource as it is, without asking its deciders. No delete may then remove its thing.
    Keep(&'a Record),
}

#[derive(Clone, Copy)]
pub enum Replaces<'a> {
    Nothing,
    /// The thing whose update was planned as a replace.
    Planned(&'a Plan),
    /// A thing that it can't carry on, such as one of another type.
    Other(&'a Resource, &'a Record),
    /// A thing whose record an outside engine no longer shows. `predecessor` is from its update's plan, if it had one.
    Hidden {
        predecessor: Option<&'a Arc<Predecessor>>,
        is_standing: bool,
    },
}

pub struct UpdateRequest<'a> {
    pub prior: &'a Record,
    /// Checked.
    pub inputs: Value,
    /// Changes at these paths aren't seen.
    pub ignored: &'a [Path],
    /// The user has asked for a replace, whatever has changed.
    pub must_replace: bool,
    /// Ask no decider, so that only `triggers` and `name` replace. An engine wants this before it deletes a dependency,
    /// with unknowns in place of that one's outputs. A decider's worst case would destroy the resource on the spot.
    pub is_speculative: bool,
}

impl<'a> UpdateRequest<'a> {
    pub fn new(prior: &'a Record, inputs: Value) -> Self {
        UpdateRequest { prior, inputs, ignored: &[], must_replace: false, is_speculative: false }
    }
}

pub struct DeleteRequest<'a> {
    pub prior: &'a Record,
    /// Deciders that the program has for the resource, and that haven't been applied yet. Their guards count too.
    pub unapplied: &'a [Value],
    /// The resource itself goes, and not only a thing that it has replaced.
    pub is_current: bool,
}

/// What will be done about one resource. Only [`Provider::plan`] makes one, and only a plan can be applied.
#[derive(Clone)]
pub struct Plan {
    pub(super) work: Work,
    /// The checked inputs. Null for a delete.
    pub inputs: Value,
    pub refusal: Option<Verdict>,
    /// How the old thing makes way, if there is a replace.
    pub order: Order,
    pub outline: Outline,
    /// The mark for the record, should the step's end never be seen. `None` if it runs nothing.
    pub if_interrupted: Option<Interrupted>,
    /// For an engine that hides a replaced record: what it must hand back as [`Replaces::Hidden`].
    pub predecessor: Option<Arc<Predecessor>>,
}

#[derive(Clone)]
pub(super) enum Work {
    /// With whether a hidden thing that it replaces has yet to be deleted.
    Create {
        is_standing: bool,
    },
    Update(Box<Decision>),
    Delete {
        is_current: bool,
    },
    Keep,
}

impl Plan {
    fn new(work: Work, inputs: Value) -> Plan {
        let (order, outline) = Default::default();
        Plan { work, inputs, refusal: None, order, outline, if_interrupted: None, predecessor: None }
    }

    pub fn decision(&self) -> Option<&Decision> {
        if let Work::Update(decision) = &self.work { Some(decision) } else { None }
    }

    /// What the deciders have said, if they have.
    pub fn verdict(&self) -> Option<&Verdict> {
        self.decision().map(|decision| &decision.verdict).or(self.refusal.as_ref())
    }

    pub fn unless_refused(&self) -> Result<()> {
        self.verdict().map_or(Ok(()), Verdict::unless_refused)
    }

    /// For a create, the record to keep should its end never be seen.
    pub fn attempt(&self, ty: &ResourceType) -> Record {
        let mut record = ty.with_blank_outputs(ty.new_record(&self.inputs));
        for (key, value) in self.inputs.entries().filter(|(_, value)| value.is_secret()) {
            if ty.schema.inputs.field(key).is_some_and(|field| field.is.computed) {
                record.inputs.set(key, value.clone());
            }
        }
        record.with_interrupted(self.if_interrupted.clone())
    }
}

impl Provider {
    /// A refusal is part of the plan, so that it can be shown. [`Provider::apply`] fails on it.
    pub async fn plan(&self, resource: &Resource, request: PlanRequest<'_>) -> Result<Plan> {
        tracing::debug!(resource = resource.subject.name, "plan");
        let scope = &Scope::new(self, resource);
        let planned = match request {
            PlanRequest::Create(inputs, replaces) => Box::pin(create(scope, inputs, replaces)).await,
            PlanRequest::Update(request) => Box::pin(update(scope, request)).await,
            PlanRequest::Delete(request) => Box::pin(delete(scope, request)).await,
            PlanRequest::Keep(record) => note_live(scope, record, Tense::Recorded, Arrival::KeptReplacement)
                .map(|()| Plan::new(Work::Keep, Value::Null)),
        };
        planned.map_err(|error| scope.mask(error))
    }
}

async fn create(scope: &Scope<'_>, inputs: Value, replaces: Replaces<'_>) -> Result<Plan> {
    secrets::hide(scope, &inputs);
    let is_standing = matches!(replaces, Replaces::Hidden { is_standing: true, .. });
    let mut plan = Plan::new(Work::Create { is_standing }, inputs);
    let new = scope.ty.new_record(&plan.inputs);
    match replaces {
        Replaces::Nothing => {}
        Replaces::Planned(update) => plan.order = update.order.clone(),
        Replaces::Other(resource, record) => {
            let old = Thing { scope: &Scope::new(scope.provider, resource), record };
            plan.order = order::of_replace(old, Thing { scope, record: &new }).await;
        }
        Replaces::Hidden { predecessor, .. } => {
            plan.predecessor = predecessor.cloned();
            if is_standing {
                scope.services.live.forget(scope.address)?;
                match predecessor.and_then(|old| old.reverted_by(scope, &plan.inputs)) {
                    Some(earlier) => earlier.name().into_iter().for_each(|name| naming::rename(&mut plan.inputs, name)),
                    None => {
                        plan.order = order::after_hidden(predecessor.map(Arc::as_ref), Thing { scope, record: &new })
                    }
                }
            }
        }
    }
    // The plan of a replace has asked the guards about both of its halves.
    plan.refusal = match replaces {
        Replaces::Planned(update) if update.decision().is_some_and(|decision| decision.verdict.action.replaces()) => {
            None
        }
        _ => guards::of_create(scope, &plan.inputs).await?,
    };
    let is_generated = generated_name(&plan.inputs).is_some() && identity(scope, &new).goes_by_name;
    plan.if_interrupted = Some(if is_generated { Interrupted::GeneratedCreate } else { Interrupted::Create });
    plan.outline = outline::of_create(scope, &plan.inputs);
    Ok(plan)
}

async fn update(scope: &Scope<'_>, request: UpdateRequest<'_>) -> Result<Plan> {
    let UpdateRequest { prior, inputs, ignored, must_replace, is_speculative } = request;
    let upgraded = scope.kind.upgrade(prior, &inputs);
    let (old, new) = upgraded.as_ref().map_or((prior, &inputs), |(record, inputs)| (record, inputs));
    if is_speculative {
        let decision = diff::by_defaults(scope, old, new, ignored)?;
        return Ok(Plan::new(Work::Update(decision.into()), inputs));
    }
    scope.take_in(old);
    secrets::hide(scope, new);
    let (mut decision, order) = diff::diff(scope, old, new, ignored, must_replace).await?;
    diff::mask(&mut decision, &scope.log);
    // A worst case for values that are yet to come is no reason to stop, unless an engine will act on it: that may make
    // the replacement before it asks for the delete.
    if decision.verdict.action.replaces() && (scope.options.sees_part_of_deployment || !new.has_unknown()) {
        check_deletable(scope, &credentials::freshened(scope, old)).await?;
    }
    note_decision(scope, old, new, &decision)?;
    Ok(Plan {
        order,
        outline: outline::of_update(scope, prior, &inputs, &decision),
        if_interrupted: decision.if_interrupted(prior, &scope.ty.recorded_inputs(&inputs)),
        predecessor: scope.options.sees_part_of_deployment.then(|| Arc::new(Predecessor::of(scope, prior, &inputs))),
        ..Plan::new(Work::Update(decision.into()), inputs)
    })
}

/// Notes what a decision leaves live. A replace for values that are yet to come may not happen.
fn note_decision(scope: &Scope<'_>, old: &Record, inputs: &Value, decision: &Decision) -> Result<()> {
    let action = decision.verdict.action;
    scope.services.live.forget(scope.address)?;
    if scope.is_remote() {
        scope.services.host_keys.note_decision(scope.address, old, action.replaces().then(|| machine(scope, inputs)));
    }
    if action.replaces() && !inputs.has_unknown() {
        return Ok(());
    }
    note_live(scope, old, Tense::Recorded, Arrival::Kept)?;
    if matches!(action, Action::Save | Action::Update) {
        note_live(scope, &decision.carry_over(scope.ty, old, inputs), Tense::Planned, Arrival::Kept)?;
    }
    Ok(())
}

async fn delete(scope: &Scope<'_>, request: DeleteRequest<'_>) -> Result<Plan> {
    let record = &credentials::freshened(scope, request.prior);
    scope.take_in(record);
    check_deletable(scope, record).await?;
    let mut plan = Plan::new(Work::Delete { is_current: request.is_current }, Value::Null);
    // What a failed create left never was the resource, and is no guard's business.
    if !record.is_our_leftover() {
        plan.refusal = guards::of_delete(scope, record, request.unapplied).await?;
    }
    let unfinished_create = record.private.interrupted.clone().filter(Interrupted::is_create);
    plan.if_interrupted = scope.abilities(record).deletes.then(|| unfinished_create.unwrap_or(Interrupted::Delete));
    plan.outline = outline::of_delete(scope, record);
    Ok(plan)
}

/// Fails if `delete` couldn't run as it was recorded, so that a run can stop before its first step.
async fn check_deletable(scope: &Scope<'_>, record: &Record) -> Result<()> {
    if scope.options.plans_without_secrets || !scope.abilities(record).deletes || record.is_unfinished_create() {
        return Ok(());
    }
    if let Some(variable) = record.inputs.forgotten_variable() {
        bail!(
            "it would be deleted, but {variable} no longer has the value that it was recorded with, \
             so nothing was run. Set the old value for this run, or first apply the new one on its own. \
             A password or a token that rotates belongs in `credentials`"
        );
    }
    scope.kind.delete(scope, record, Pass::Preview).await
}
