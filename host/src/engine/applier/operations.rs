//! One create, update or delete, with the state stored before and after it.

use std::sync::Arc;
use std::time::Instant;

use crate::engine::Engine;
use crate::engine::events::Event;
use crate::engine::planner::Planner;
use crate::engine::planner::conflicts::Doomed;
use crate::engine::state::{Edits, Entry, Labels, Pending, State};
use crate::engine::step::Step;
use crate::model::{Context, Result, Value, bail, error};
use crate::output::inert_name;
use crate::provider::{
    Applied, ApplyRequest, Decision, Deleted, Failure, Interrupted, Mode, Plan, Precheck, Record, Resource,
    ResourceType, generated_name,
};

pub struct Operations<'a> {
    pub engine: &'a Engine<'a>,
    pub state: &'a mut State,
    pub doomed: Doomed,
    /// Which step is running, and of how many.
    pub progress: Option<(usize, usize)>,
}

impl Operations<'_> {
    /// Has `read` look where `step` is to make its thing, if the plan calls for that.
    pub async fn precheck(&self, step: &Step, mode: Mode) -> Result<()> {
        let plan = step.makes().filter(|plan| plan.order.precheck != Precheck::None && step.resumes.is_none());
        let Some(plan) = plan else { return Ok(()) };
        let check =
            async |resource: &Resource| self.engine.provider.apply(resource, ApplyRequest::new(plan, None, mode)).await;
        let checked = self.engine.on(&step.name, &step.ty, check).await;
        checked.map(drop).map_err(|failure| failure.error).context(|| inert_name(&step.name))
    }

    /// Makes the thing. `replaced` is the entry of the one whose place it takes.
    pub async fn create(&mut self, step: &Step, replaced: Option<usize>) -> Result<Record> {
        let engine = self.engine;
        let plan = step.makes().ok_or_else(|| error!("{} has no plan for a create", step.name))?;
        // Until the new thing is known to exist, the old one stays the resource, and nothing is protected.
        let as_attempt = |left: &Record| {
            let entry = engine.entry(labels(step), &step.ty, left)?;
            Result::<_>::Ok(Entry { replaced: replaced.is_some(), protect: false, ..entry })
        };
        let attempt = as_attempt(&plan.attempt(&step.ty).with_interrupted(None))?;
        let noted = Pending { attempt: Some(attempt), ..pending(&step.name, "create", plan) };
        let resumed = step.resumes.map(|id| engine.record(&self.state.entries[&id])).transpose()?;
        let request = ApplyRequest::new(plan, resumed.as_ref().map(|(_, attempt)| attempt), Mode::Real);
        let record = match self.run(noted, &step.ty, request).await? {
            Ok(applied) => applied.into_record()?,
            Err(Failure { error, left }) => {
                let left = left.map(|left| as_attempt(&left)).transpose()?;
                self.state.finish(Vec::from_iter(left.map(|left| (self.state.next_id(), Some(left)))))?;
                return Err(error);
            }
        };
        let old = replaced.map(|id| (id, Some(self.state.entries[&id].as_replaced())));
        let new = (self.state.next_id(), Some(engine.entry(labels(step), &step.ty, &record)?));
        self.state.finish(old.into_iter().chain([new]).chain(step.resumes.map(|id| (id, None))).collect())?;
        Ok(record)
    }

    pub async fn update(&mut self, step: &Step, id: usize) -> Result<Record> {
        let (_, old) = self.engine.record(&self.state.entries[&id])?;
        let noted = pending(&step.name, step.decision().map_or("update", Decision::name), &step.plan);
        let request = ApplyRequest::new(&step.plan, Some(&old), Mode::Real);
        let record = self.run_on_entry(noted, &step.ty, request).await?.into_record()?;
        self.state.finish(vec![(id, Some(self.engine.entry(labels(step), &step.ty, &record)?))]).map(|()| record)
    }

    /// Stores an unchanged resource again if its labels or its package have changed, or it now reads a secret from
    /// another variable, or a rotated credential.
    pub fn restate(&mut self, step: &Step, id: usize) -> Result<Record> {
        let stored = &self.state.entries[&id];
        let (_, record) = self.engine.record(stored)?;
        let labels = Labels { protect: step.protect, imported: false, ..stored.labels() };
        let entry = self.engine.entry(labels, &step.ty, &record)?;
        if entry.outputs.get() != stored.outputs.get()
            || entry.protect != stored.protect
            || stored.imported
            || entry.package != stored.package
        {
            self.state.finish(vec![(id, Some(entry))])?;
        }
        Ok(record)
    }

    /// Makes the `earlier` thing the resource again, and the `newer` one its leftover. Nothing is run.
    pub async fn revert(&mut self, step: &Step, newer: usize, earlier: usize) -> Result<()> {
        let restored = Entry { replaced: false, protect: step.protect, ..self.state.entries[&earlier].clone() };
        self.state.finish(vec![(newer, Some(self.state.entries[&newer].as_replaced())), (earlier, Some(restored))])?;
        Planner { engine: self.engine, state: self.state }.keep(earlier).await
    }

    /// Deletes the entry `id`, by its `plan` if it has one. `successor` is the inputs of what takes its place.
    pub async fn delete(&mut self, id: usize, plan: Option<&Plan>, successor: Option<&Value>) -> Result<()> {
        let engine = self.engine;
        let plan = match plan {
            Some(plan) => plan,
            None => &Planner { engine, state: self.state }.plan_delete(id).await?,
        };
        let entry = self.state.entries[&id].clone();
        let (ty, record) = engine.record(&entry)?;
        // If this delete is cut off, the other entries for the same thing must not pass for whole either.
        let twins = self.doomed.index.take_same(&engine.provider.identify(&engine.quiet(&entry.name, ty), &record));
        let marks = self.mark_as_maybe_deleted(|each, _| each != id, twins.into_iter());
        if !marks.is_empty() {
            self.state.edit(marks);
        }
        let noted = Pending { replaced: entry.replaced, ..pending(&entry.name, "delete", plan) };
        let request = ApplyRequest { successor, ..ApplyRequest::new(plan, Some(&record), Mode::Real) };
        match self.run_on_entry(noted, ty, request).await? {
            Applied::Deleted(Deleted::WithOthers(names)) => {
                let all = self.state.entries.keys().copied();
                let marks = self.mark_as_maybe_deleted(|_, entry| names.contains(&entry.name), all);
                self.state.finish([marks, vec![(id, None)]].concat())?;
                let name = inert_name(&entry.name);
                let loss = Deleted::describe_loss(&names);
                bail!("{name}: {loss}. The state says so, and the next apply makes it again")
            }
            Applied::Deleted(Deleted::Unknown) => {
                engine.observer.notify(Event::NeedsManualCleanup { name: &entry.name });
                self.state.finish(vec![(id, Some(entry.as_replaced()))])
            }
            _ => self.state.finish(vec![(id, None)]),
        }
    }

    /// The edits which say that the things of the `chosen` resources `among` these may have been deleted.
    fn mark_as_maybe_deleted(
        &self,
        chosen: impl Fn(usize, &Entry) -> bool,
        among: impl Iterator<Item = usize>,
    ) -> Edits {
        let entries = among.filter_map(|id| Some((id, self.state.entries.get(&id)?)));
        let made = entries.filter(|(id, entry)| chosen(*id, entry) && !entry.replaced && !entry.is_unfinished_create());
        made.map(|(id, entry)| (id, Some(Entry { interrupted: Some(Interrupted::Delete), ..entry.clone() }))).collect()
    }

    /// Like [`Operations::run`], for an entry that exists. If the operation fails, the entry keeps the mark that is
    /// left.
    async fn run_on_entry(
        &mut self,
        noted: Pending,
        ty: &Arc<ResourceType>,
        request: ApplyRequest<'_>,
    ) -> Result<Applied> {
        let is_noted = noted.interrupted.is_some();
        let Failure { error, left } = match self.run(noted, ty, request).await? {
            Ok(applied) => return Ok(applied),
            Err(failure) => failure,
        };
        if is_noted {
            self.state.give_up(left.and_then(|left| left.private.interrupted))?;
        }
        Err(error)
    }

    /// Runs one operation. If it could be interrupted, that is stored first, and stays until the caller stores how it
    /// ended. The outer error means that it never began.
    async fn run(
        &mut self,
        noted: Pending,
        ty: &Arc<ResourceType>,
        request: ApplyRequest<'_>,
    ) -> Result<Result<Applied, Failure>> {
        let engine = self.engine;
        let name = &noted.name.clone();
        let operation = &noted.operation.clone();
        if engine.provider.services().is_cancelled() {
            bail!("interrupted before the {operation} of {}", inert_name(name));
        }
        if noted.interrupted.is_some() {
            self.state.begin(noted)?;
        }
        engine.observer.notify(Event::Started { name, operation, progress: self.progress });
        let started = Instant::now();
        let outcome = engine.on(name, ty, async |resource| engine.provider.apply(resource, request).await).await;
        if let Ok(applied) = &outcome {
            let deleted = if let Applied::Deleted(deleted) = applied { Some(deleted) } else { None };
            engine.observer.notify(Event::Finished { elapsed: started.elapsed(), deleted });
        }
        let named = |words: &str| format!("{}: {words}", inert_name(name));
        Ok(outcome.map_err(|failure| Failure { error: failure.error.reword(named), ..failure }))
    }
}

fn pending(name: &str, operation: &str, plan: &Plan) -> Pending {
    let interrupted = plan.if_interrupted.clone();
    Pending { name: name.into(), operation: operation.into(), interrupted, replaced: false, attempt: None }
}

fn labels(step: &Step) -> Labels<'_> {
    let generated_name = step.inputs().and_then(generated_name).is_some();
    Labels { name: &step.name, generated_name, protect: step.protect, imported: false }
}
