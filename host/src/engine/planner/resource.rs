//! The step for one resource of the file.

use std::collections::HashSet;

use super::Planner;
use crate::config::yaml::Document;
use crate::decide::Action;
use crate::engine::file::{FileResource, ResourceOptions};
use crate::engine::state::Entry;
use crate::engine::step::{Consent, Displaced, Step, Work, file_inputs};
use crate::engine::types::ReplaceReason;
use crate::inputs::Running;
use crate::kinds::Watching;
use crate::model::value::keep_unset;
use crate::model::{Change, Context, Path, Result, Value};
use crate::provider::{
    CheckRequest, Decision, Interrupted, NameSource, Plan, PlanRequest, Replaces, Resource, UpdateRequest,
};

/// One resource of the file, while it is being planned.
struct Planning<'a> {
    planner: Planner<'a>,
    document: &'a Document,
    wanted: &'a FileResource,
    given: &'a Value,
    /// Whether an earlier step may still write its files.
    awaits_files: bool,
    resource: &'a Resource,
}

impl Planner<'_> {
    /// `id` is the resource's entry in the state, if it has one, and `earlier` those of its
    /// [leftovers](Planner::leftovers). In place of a replace, it goes back to one of those if it can.
    pub async fn plan_resource(
        self,
        document: &Document,
        wanted: &FileResource,
        given: &Value,
        id: Option<usize>,
        earlier: &[usize],
        awaits_files: bool,
    ) -> Result<Step> {
        let plan_from = async |id: Option<usize>| {
            let planning = async |resource: &Resource| {
                Planning { planner: self, document, wanted, given, awaits_files, resource }.step(id).await
            };
            self.engine.on(&wanted.name, &wanted.ty, planning).await
        };
        let step = plan_from(id).await?;
        let may_revert =
            step.replaces() && step.unless_refused().is_ok() && !step.inputs().is_some_and(Value::has_unknown);
        let (Some(newer), true) = (id, may_revert) else { return Ok(step) };
        for &old in earlier {
            let entry = &self.state.entries[&old];
            if entry.is_unfinished_create() || self.engine.types.why_displaced(entry, &wanted.ty).is_some() {
                continue;
            }
            let back = plan_from(Some(old)).await?;
            if back.verdict().is_some_and(|verdict| verdict.action <= Action::Update) {
                let Step { consent, relabelled, mut outline, .. } = step;
                let deletes = self.plan_delete(newer).await?.outline.commands;
                outline.commands = [back.outline.commands.clone(), deletes].concat();
                outline.changes = back.outline.changes.clone();
                return Ok(Step { reverts: id, consent, relabelled, outline, ..back });
            }
        }
        Ok(step)
    }
}

impl Planning<'_> {
    async fn step(&self, id: Option<usize>) -> Result<Step> {
        let Planner { engine, state } = self.planner;
        let FileResource { name, ty, options, .. } = self.wanted;
        let mut step = match id {
            None => Step::new(name, ty, Work::Create { displaced: None }, self.create(Replaces::Nothing).await?),
            Some(id) => match engine.types.why_displaced(&state.entries[&id], ty) {
                Some(reason) => self.displace(id, reason).await?,
                None => self.change(id).await?,
            },
        };
        step.protect = options.protect;
        if id.is_some_and(|id| state.entries[&id].protect != step.protect) {
            step.relabelled.push(relabelling(ResourceOptions::PROTECT, !step.protect, step.protect));
        }
        Ok(step)
    }

    async fn check(&self, name: NameSource) -> Result<Value> {
        let request = CheckRequest { inputs: self.given.clone(), name, files_may_come: self.awaits_files };
        let checked = self.planner.engine.provider.check(self.resource, request).await;
        let checked = checked.map_err(|mistakes| self.document.blame_all(&self.wanted.inputs_at, &mistakes))?;
        let storable = self.planner.engine.codec.check_texts(&self.wanted.ty, &checked);
        storable.map_err(|error| self.document.blame(&self.wanted.inputs_at, error)).map(|()| checked)
    }

    async fn plan(&self, request: PlanRequest<'_>) -> Result<Plan> {
        self.planner.engine.provider.plan(self.resource, request).await.context(|| &self.wanted.name)
    }

    /// The inputs are checked with nothing old, which draws a new name.
    async fn create(&self, replaces: Replaces<'_>) -> Result<Plan> {
        self.plan(PlanRequest::Create(self.check(NameSource::default()).await?, replaces)).await
    }

    /// Plans a new thing in the place of the entry `id`, which it can't carry on.
    async fn displace(&self, id: usize, reason: ReplaceReason) -> Result<Step> {
        let Planner { engine, state } = self.planner;
        let FileResource { name, ty, .. } = self.wanted;
        self.check_replaceable(&state.entries[&id])?;
        let (old_ty, record) = engine.record(&state.entries[&id])?;
        let plan = self.create(Replaces::Other(&engine.quiet(name, old_ty), &record)).await?;
        let delete = self.planner.plan_delete(id).await?;
        let goes_first = plan.order.deletes_first.is_some();
        let displaced = Displaced { id, goes_first, reason, refusal: delete.refusal };
        let mut step = Step::new(name, ty, Work::Create { displaced: Some(displaced) }, plan);
        let position = if goes_first { 0 } else { step.outline.commands.len() };
        step.outline.is_unconfined |= delete.outline.is_unconfined;
        step.outline.commands.splice(position..position, delete.outline.commands);
        step.consent = consent(old_ty.abilities(&record).deletes, reason != ReplaceReason::OtherPlace);
        Ok(step)
    }

    async fn change(&self, id: usize) -> Result<Step> {
        let Planner { engine, state } = self.planner;
        let FileResource { name, ty, .. } = self.wanted;
        let entry = &state.entries[&id];
        let (old_ty, record) = engine.record(entry)?;
        let source = if entry.generated_name { NameSource::recorded_in(&record.inputs) } else { NameSource::default() };
        let mut inputs = self.check(source).await?;
        if engine.provider.config().options.plans_without_secrets {
            keep_unset(&mut inputs, &record.inputs);
        }
        let must_replace = engine.options.replace.contains(name);
        let plan =
            self.plan(PlanRequest::Update(UpdateRequest { must_replace, ..UpdateRequest::new(&record, inputs) }));
        let mut step = Step::new(name, ty, Work::Change { id }, plan.await?);
        match step.decision() {
            Some(decision) if decision.verdict.action.replaces() => {
                step.consent = consent(old_ty.abilities(&record).deletes, self.has_lost_input(decision));
                // A worst case for values that are yet to come is no reason to stop.
                if !step.plan.inputs.has_unknown() {
                    self.check_replaceable(entry)?;
                }
                step.replacement = Some(self.create(Replaces::Planned(&step.plan)).await?.into());
            }
            // A plan of thousands of unchanged resources needn't hold all of their inputs.
            Some(decision) if decision.verdict.action == Action::Keep => {
                let needed = file_inputs(ty).chain([Running::SANDBOX]).map(|key| (key, step.plan.inputs.take(key)));
                step.plan.inputs = needed.filter(|(_, value)| !value.is_null()).collect();
            }
            _ => {}
        }
        Ok(step)
    }

    /// Fails unless the thing of `entry` may be deleted, to make way for this resource.
    fn check_replaceable(&self, entry: &Entry) -> Result<()> {
        let FileResource { name, at, options, .. } = self.wanted;
        // What a failed create left never was the thing that is protected.
        if (options.protect || entry.protect) && !entry.interrupted.as_ref().is_some_and(Interrupted::is_surely_ours) {
            let reason = "this change would replace it, which deletes the old thing. Undo the change, \
                or first apply the file with only `protect` removed";
            return Err(self.document.error(&at.key(ResourceOptions::PROTECT), reason));
        }
        if entry.imported && !self.planner.engine.options.replace.contains(name) {
            let reason = format!(
                "this is not as {name} was imported, and would replace that thing, which deletes it. First apply it as \
                 `import` printed it. To leave the thing alone, run: wasmcmd forget {name}"
            );
            return Err(self.document.error(at, reason));
        }
        Ok(())
    }

    /// Whether a replace is for an input that the file no longer has, or no longer has whole.
    fn has_lost_input(&self, decision: &Decision) -> bool {
        let replacing = || decision.applied().filter(|(_, action)| action.replaces()).map(|(change, _)| change);
        let in_texts = decision.changes.iter().filter(|each| each.in_text.is_some());
        let in_texts: HashSet<&Path> = in_texts.map(|each| &each.change.path).collect();
        let is_lost = |change: &Change| {
            let is_typed =
                self.wanted.ty.schema.inputs.field(change.path.top()).is_some_and(|field| !field.is.computed);
            let is_to_come = change.after.as_ref().is_some_and(Value::is_unknown);
            let is_absent = !in_texts.contains(&change.path)
                && [self.given, &self.planner.engine.provider.config().defaults]
                    .iter()
                    .all(|values| values.at(&change.path).is_null());
            let [before, after] = [&change.before, &change.after].map(|side| side.as_ref().and_then(Value::as_str));
            let has_lost_lines = before.zip(after).is_some_and(|(before, after)| {
                before
                    .strip_prefix(after.trim_end())
                    .is_some_and(|rest| rest.starts_with('\n') && !rest.trim().is_empty())
            });
            is_typed
                && change.before.is_some()
                && !is_to_come
                && (change.after.is_none() || is_absent || has_lost_lines)
        };
        let has_lost_glob = decision
            .applied()
            .any(|(change, _)| [Watching::WATCH, Watching::WATCH_TEXT].contains(&change.path.top()) && is_lost(change));
        replacing().any(|change| {
            is_lost(change) || (has_lost_glob && [Watching::FILES, Watching::TEXTS].contains(&change.path.top()))
        })
    }
}

/// What a replace needs. `has_left` is whether it comes from something that has left the file.
fn consent(runs_delete: bool, has_left: bool) -> Consent {
    match (runs_delete, has_left) {
        (false, _) => Consent::NotNeeded,
        (true, false) => Consent::Implied,
        (true, true) => Consent::Required,
    }
}

pub fn relabelling<T: Into<Value>>(label: &str, before: T, after: T) -> Change {
    Change { path: Path::of(label), before: Some(before.into()), after: Some(after.into()) }
}
