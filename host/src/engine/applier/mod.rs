//! The applier carries out a plan's steps in order, and stops at the first that fails. Told to keep going, it runs
//! the others that neither delete anything nor take the outputs of one that didn't succeed.

mod consent;
mod operations;

use std::collections::{HashMap, HashSet};

use self::operations::Operations;
use super::Engine;
use super::events::Event;
use super::failures::Failures;
use super::planner::conflicts::Doomed;
use super::planner::saved_plan::SavedPlan;
use super::planner::{Planner, outputs};
use super::recovery::{self, Moment};
use super::state::{Entry, State};
use super::step::{Consent, Step, Work};
use crate::config::yaml::Document;
use crate::decide::Action;
use crate::inputs::Running;
use crate::model::{Error, Result, Value};
use crate::provider::{Mode, Record};

#[derive(Clone, Copy)]
pub struct Deployment<'a> {
    pub steps: &'a [Step],
    /// The file that they came from. A destroy has none.
    pub document: Option<&'a Document>,
    /// The reviewed plan that they may not go beyond, if there is one.
    pub review: Option<&'a SavedPlan>,
    /// The resources that a refresh before the plan couldn't read. Each counts as a step that has failed.
    pub unread: Option<&'a Failures>,
}

struct Applier<'a> {
    engine: &'a Engine<'a>,
    deployment: Deployment<'a>,
    operations: Operations<'a>,
    /// The `sandbox` of what takes a replaced resource's place, by its name and its type's token, once that is known.
    successors: HashMap<(&'a str, &'a str), Value>,
    /// The position of each step that deletes an entry and has yet to run, by that entry.
    deletes_due: HashMap<usize, usize>,
    failures: Failures,
    /// The resources that have failed, or that were left out for that.
    held_up: HashSet<String>,
}

impl<'a> Deployment<'a> {
    pub fn new(steps: &'a [Step], document: Option<&'a Document>) -> Self {
        Deployment { steps, document, review: None, unread: None }
    }

    /// Fails if a step is refused, or wasn't reviewed.
    pub fn check(self, engine: &Engine<'_>) -> Result<()> {
        self.steps.iter().try_for_each(Step::unless_refused).map_err(nothing_was_run)?;
        let Some(review) = self.review else { return Ok(()) };
        let reviewed = review.check_plugins(&engine.provider.services().loaded_plugins());
        reviewed.and_then(|()| review.check_steps(self.steps)).map_err(nothing_was_run)
    }

    /// Checks the steps, has their deletes confirmed, and runs them. What they replaced is deleted last. Whatever comes
    /// of that, the state is then [closed](State::close) in the order of `rank`.
    pub async fn apply(self, engine: &Engine<'_>, state: &mut State, rank: impl Fn(&Entry) -> usize) -> Result<()> {
        self.check(engine)?;
        consent::confirm(engine, self.steps).await.map_err(nothing_was_run)?;
        if self.document.is_some() {
            state.establish();
        }
        let steps = self.steps;
        let doomed = Doomed::by(Planner { engine, state }, steps, &[])?;
        let grants = |step: &'a Step| Some(((&*step.name, step.ty.schema.token()), grants_of(step)?));
        let applier = Applier {
            engine,
            deployment: self,
            operations: Operations { engine, state, doomed, progress: None },
            successors: steps.iter().filter_map(grants).collect(),
            deletes_due: steps.iter().enumerate().filter_map(|(index, step)| Some((step.deletes()?, index))).collect(),
            failures: self.unread.cloned().unwrap_or_default(),
            held_up: self.unread.iter().flat_map(|unread| unread.names()).map(String::from).collect(),
        };
        let ran = applier.run().await;
        ran.and(state.close(rank))
    }
}

impl Applier<'_> {
    fn planner(&self) -> Planner<'_> {
        Planner { engine: self.engine, state: self.operations.state }
    }

    fn entry(&self, id: usize) -> Option<&Entry> {
        self.operations.state.entries.get(&id)
    }

    async fn run(mut self) -> Result<()> {
        let engine = self.engine;
        let steps = self.deployment.steps;
        let replaced_before: HashSet<usize> = self.planner().leftovers().into_values().flatten().collect();
        // A delete that comes first may clear the place.
        if !self.deletes_due.keys().any(|id| replaced_before.contains(id)) {
            for (index, step) in steps.iter().enumerate().filter(|(_, step)| step.waits_for.is_empty()) {
                if !self.held_up.contains(&step.name)
                    && let Err(error) = self.operations.precheck(step, Mode::EarlyPrecheck).await
                {
                    engine.observer.notify(Event::StepEnded { index, step, outcome: Err(&error) });
                    self.go_on_after(step, error).map_err(nothing_was_run)?;
                }
            }
        }
        let types = steps.iter().filter(|step| step.inputs().is_some()).map(|step| &step.ty);
        engine.types.store(types, self.operations.state, &engine.codec)?;
        let total = steps.iter().filter(|step| is_counted(step)).count();
        self.operations.progress = (total > 1).then_some((0, total));
        for (index, step) in steps.iter().enumerate() {
            if let Err(error) = self.take_turn(index).await {
                self.go_on_after(step, error)?;
            }
        }
        std::mem::take(&mut self.failures).into_result()?;
        self.operations.progress = None;
        recovery::merge_interrupted_replacements(engine, self.operations.state, Moment::AfterSteps)?;
        // A leftover that is still here, and is marked as interrupted, has had its turn.
        let is_due = |id: usize, entry: &Entry| {
            entry.replaced
                && engine.options.covers(&entry.name)
                && !(replaced_before.contains(&id) && entry.interrupted.is_some())
        };
        for step in self.planner().deletions(Consent::NotNeeded, is_due).await? {
            self.perform(&step).await?;
        }
        Ok(())
    }

    /// Notes that `step` has failed. Fails, unless the run is to keep going and can.
    fn go_on_after(&mut self, step: &Step, error: Error) -> Result<()> {
        self.failures.add(&step.name, error);
        self.held_up.insert(step.name.clone());
        let can_go_on = !self.engine.provider.services().is_cancelled() && !self.operations.state.has_failed();
        if self.engine.options.keeps_going && can_go_on {
            Ok(())
        } else {
            std::mem::take(&mut self.failures).into_result()
        }
    }

    /// Whether `step` is left out for an earlier failure, because of what it takes.
    fn is_held_up(&self, step: &Step) -> bool {
        let mut taken = step.provisional.iter().flat_map(|wanted| &wanted.references);
        self.held_up.contains(&step.name) || taken.any(|each| self.held_up.contains(&each.output.resource))
    }

    /// Whether `step` is left out for an earlier failure, because it begins with a delete.
    async fn must_not_delete(&self, step: &Step) -> Result<bool> {
        let (Some(document), false) = (self.deployment.document, self.failures.is_empty()) else { return Ok(false) };
        let is_own_first = step.decision().is_some_and(|decision| decision.verdict.action == Action::DeleteThenCreate)
            || step.displaced().is_some_and(|old| old.goes_first);
        Ok(is_own_first
            || !self.operations.doomed.clearance_for(self.planner(), document, step).await?.first.is_empty())
    }

    /// Runs the step at `index`, unless it has run ahead of its turn, or is left out for an earlier failure.
    async fn take_turn(&mut self, index: usize) -> Result<()> {
        let step = &self.deployment.steps[index];
        if step.deletes().is_some_and(|id| !self.failures.is_empty() || self.deletes_due.remove(&id).is_none()) {
            return Ok(());
        } else if self.is_held_up(step) {
            self.held_up.insert(step.name.clone());
            return Ok(());
        }
        let performed = async {
            let late = self.plan_again(index).await?;
            let key = (&*step.name, step.ty.schema.token());
            self.successors.extend(late.as_ref().and_then(grants_of).map(|grants| (key, grants)));
            let now = late.as_ref().unwrap_or(step);
            if self.must_not_delete(now).await? {
                self.held_up.insert(step.name.clone());
                return Ok(None);
            }
            self.run_deletes_before(now).await?;
            if let Some((number, _)) = &mut self.operations.progress
                && is_counted(step)
            {
                *number += 1;
            }
            self.perform(now).await
        };
        let performed = performed.await;
        if !self.held_up.contains(&step.name) {
            let outcome = performed.as_ref().map(Option::as_ref);
            self.engine.observer.notify(Event::StepEnded { index, step, outcome });
        }
        performed.map(drop)
    }

    /// The step at `index` as it stands now that the earlier ones have run, if it was provisional.
    async fn plan_again(&self, index: usize) -> Result<Option<Step>> {
        let Deployment { steps, document, review, .. } = self.deployment;
        let step = &steps[index];
        let (Some(wanted), Some(document)) = (&step.provisional, document) else { return Ok(None) };
        let planner = self.planner();
        let given = outputs::inputs_now(self.engine, planner.state, document, wanted)?;
        let earlier = planner.leftovers().remove(&step.name).unwrap_or_default();
        let id = step.reverts.or(step.predecessor());
        let late = planner.plan_resource(document, wanted, &given, id, &earlier, false).await?;
        let mut late = Step { relabelled: step.relabelled.clone(), resumes: step.resumes, ..late };
        self.operations.doomed.clearance_for(planner, document, &late).await?.note_in(&mut late);
        self.engine.observer.notify(Event::Replanned { index, before: step, now: &late });
        late.unless_refused()?;
        if let Some(review) = review {
            review.check_plugins(&self.engine.provider.services().loaded_plugins())?;
            review.check_step(&late)?;
        }
        if late.consent > step.consent {
            consent::confirm(self.engine, std::slice::from_ref(&late)).await?;
        }
        Ok(Some(late))
    }

    /// Runs the deletes that might remove what `step` makes. The removals that come before one in the plan go with it,
    /// since their things may depend on it.
    async fn run_deletes_before(&mut self, step: &Step) -> Result<()> {
        let Some(document) = self.deployment.document else { return Ok(()) };
        for id in self.operations.doomed.clearance_for(self.planner(), document, step).await?.first {
            let Some(Entry { name, kind, .. }) = self.entry(id) else { continue };
            let Some(&last) = self.deletes_due.get(&id) else {
                let successor = self.successors.get(&(name.as_str(), kind.as_str())).cloned();
                self.operations.delete(id, None, successor.as_ref()).await?;
                continue;
            };
            let is_removal = |id: usize| self.entry(id).is_some_and(|entry| !entry.replaced);
            let goes_now =
                |each: usize, index: usize| index == last || (index < last && is_removal(each) && is_removal(id));
            let due = self.deletes_due.iter().filter(|(each, index)| goes_now(**each, **index));
            let mut due: Vec<usize> = due.map(|(_, index)| *index).collect();
            due.sort_unstable();
            for index in due {
                Box::pin(self.take_turn(index)).await?;
            }
        }
        Ok(())
    }

    /// Runs one step, and returns the record that results.
    async fn perform(&mut self, step: &Step) -> Result<Option<Record>> {
        self.operations.doomed.pass(step);
        if let (Some(newer), Some(earlier)) = (step.reverts, step.predecessor()) {
            self.deletes_due.remove(&earlier);
            self.operations.revert(step, newer, earlier).await?;
        }
        let (replaced, goes_first) = match (&step.work, step.decision().map(|decision| decision.verdict.action)) {
            (Work::Delete { id }, _) => return self.delete(step, *id).await.map(|()| None),
            (Work::Create { displaced }, _) => {
                (step.predecessor(), displaced.as_ref().is_some_and(|old| old.goes_first))
            }
            (Work::Change { id }, Some(Action::Keep)) => return self.operations.restate(step, *id).map(Some),
            (Work::Change { id }, Some(Action::Replace)) => (Some(*id), false),
            // Its delete may have run already, to make way for an earlier step.
            (Work::Change { id }, Some(Action::DeleteThenCreate)) => {
                (self.entry(*id).filter(|old| !old.replaced).map(|_| *id), true)
            }
            (Work::Change { id }, _) => return self.operations.update(step, *id).await.map(Some),
        };
        if let Some(old) = replaced
            && goes_first
        {
            self.operations.precheck(step, Mode::Precheck).await?;
            let successor = step.replacement.as_ref().map(|plan| &plan.inputs);
            self.operations.delete(old, None, successor).await?;
        }
        self.operations.create(step, if goes_first { None } else { replaced }).await.map(Some)
    }

    async fn delete(&mut self, step: &Step, id: usize) -> Result<()> {
        if self.entry(id).is_some_and(|entry| !entry.replaced) {
            return self.operations.delete(id, Some(&step.plan), None).await;
        }
        let name = &step.name;
        let successor = self.successors.get(&(name.as_str(), step.ty.schema.token())).cloned();
        let advice =
            format!("This is the {name} that was replaced. If you delete it by hand, run: wasmcmd forget {name}");
        let deleted = self.operations.delete(id, Some(&step.plan), successor.as_ref()).await;
        deleted.map_err(|error| if self.entry(id).is_some() { error.advise(advice) } else { error })
    }
}

fn nothing_was_run(error: Error) -> Error {
    error.advise("Nothing was run")
}

fn is_counted(step: &Step) -> bool {
    step.may_run() || step.provisional.is_some()
}

/// The `sandbox` of what a step makes, as inputs, if it is known.
fn grants_of(step: &Step) -> Option<Value> {
    let sandbox = &step.inputs()?[Running::SANDBOX];
    (!sandbox.has_unknown()).then(|| Value::from_iter([(Running::SANDBOX, sandbox.clone())]))
}
