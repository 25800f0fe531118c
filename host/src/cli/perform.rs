//! Carries out a plan's steps, storing the state before and after each.

use std::collections::{HashMap, HashSet};
use std::time::Instant;

use super::console::{BOLD, DIM};
use super::doubts::Moment;
use super::references::Reference;
use super::render;
use super::session::{Labels, Session};
use super::state::{Entry, Pending};
use super::step::{Displaced, Step, Work};
use super::wiring::Handovers;
use crate::decide::Action;
use crate::error::{Context, Result, bail};
use crate::inputs::Running;
use crate::lifecycle::{Decision, Deleted, Pass, Record, Registered, Resource, Unsettled, generated_name};
use crate::report::{Log, inert_name};
use crate::value::Value;
use crate::yaml::Document;

/// The inputs of what takes a replaced resource's place, by its name and the token of its kind.
/// Only their `sandbox` is kept, once it is known.
type Successors<'s> = HashMap<(&'s str, &'s str), Value>;

impl<'a> Session<'a> {
    /// Runs the steps in order, and stops at the first that fails. What they replaced is deleted last.
    /// `document` is the file that they came from.
    pub async fn perform_all(&mut self, steps: &[Step<'a>], document: Option<&Document>) -> Result<()> {
        self.keep_packages(steps.iter().filter(|step| step.inputs().is_some()).map(|step| step.kind))?;
        let mut successors: Successors<'_> =
            steps.iter().filter_map(|step| Some(((&*step.name, step.kind.schema.token()), grants_of(step)?))).collect();
        let total = steps.iter().filter(|step| step.may_run() || step.provisional.is_some()).count();
        let mut number = 0;
        let replaced_before: HashSet<usize> =
            self.state.entries.iter().filter(|(_, entry)| entry.replaced).map(|(id, _)| *id).collect();
        for (index, step) in steps.iter().enumerate() {
            number += usize::from(step.may_run() || step.provisional.is_some());
            self.progress = (total > 1).then_some((number.max(1), total));
            let performed = async {
                let late = self.plan_again(step, document).await?;
                let key = (&*step.name, step.kind.schema.token());
                successors.extend(late.as_ref().and_then(grants_of).map(|grants| (key, grants)));
                if let (Some(late), Some(report)) = (&late, &mut self.report) {
                    report["resources"][index] = render::step_json(late);
                }
                self.perform(late.as_ref().unwrap_or(step), &successors).await
            };
            let performed = performed.await;
            if let Some(report) = &mut self.report {
                report["resources"][index]["status"] = if performed.is_ok() { "done" } else { "failed" }.into();
            }
            if let (Some(record), Some(report)) = (performed?, &mut self.report) {
                report["resources"][index]["outputs"] = render::outputs_json(step.kind, &record);
            }
        }
        self.progress = None;
        self.absorb_strays(Moment::AfterSteps)?;
        // An older one that is still here is in doubt, and has had its turn.
        let is_due = |id: usize, entry: &Entry| {
            entry.replaced
                && self.choices.covers(&entry.name)
                && !(replaced_before.contains(&id) && entry.unsettled.is_some())
        };
        for step in self.deletions(is_due)? {
            self.perform(&step, &successors).await?;
        }
        Ok(())
    }

    /// The step as it stands now that the earlier ones have run, if it was provisional.
    async fn plan_again(&self, step: &Step<'a>, document: Option<&Document>) -> Result<Option<Step<'a>>> {
        let (Some(wanted), Some(document)) = (&step.provisional, document) else { return Ok(None) };
        let mut handed = Handovers::new();
        for Reference { output, .. } in &wanted.references {
            let is_producer = |entry: &Entry| entry.name == output.resource && !entry.replaced;
            if let Some((id, _)) = self.state.entries.iter().rev().find(|(_, entry)| is_producer(entry)) {
                handed.insert(output.resource.clone(), self.handed_now(*id)?);
            }
        }
        let late = self.plan_one(document, wanted, step.predecessor(), &handed, false).await?;
        let late = Step { relabelled: step.relabelled.clone(), resumes: step.resumes, ..late };
        if let Some(text) = render::step(&late).filter(|text| Some(text) != render::step(step).as_ref()) {
            self.console.line(text);
        }
        late.unless_refused()?;
        if let Some(review) = &self.review {
            review.check_plugins(&self.services.plugins.loaded()).and_then(|()| review.check_step(&late))?;
        }
        Ok(Some(late))
    }

    /// Runs one step, and returns the record that results.
    async fn perform(&mut self, step: &Step<'_>, successors: &Successors<'_>) -> Result<Option<Record>> {
        let (inputs, replaced) = match &step.work {
            Work::Delete { id } if self.state.entries[id].replaced => {
                let successor = successors.get(&(&*step.name, step.kind.schema.token()));
                return self.delete_replaced(*id, &step.name, successor).await.map(|()| None);
            }
            Work::Delete { id } => return self.delete(*id, None).await.map(|()| None),
            Work::Create { inputs, displaced: Some(old) } if old.goes_first => {
                self.delete(old.id, None).await.map(|()| (inputs, None))?
            }
            Work::Create { inputs, displaced } => {
                let is_moved = |old: Displaced| self.state.entries[&old.id].kind == step.kind.schema.token();
                if displaced.is_some_and(is_moved) && step.resumes.is_none() {
                    let check = async |resource: Resource<'_>| resource.check_new_place(inputs, Pass::Real).await;
                    self.on(&step.name, step.kind, check).await.context(|| inert_name(&step.name))?;
                }
                (inputs, displaced.map(|old| old.id))
            }
            Work::Change { id, inputs, decision } => match decision.verdict.action {
                Action::Keep => return self.restate(step, *id).map(Some),
                Action::Replace => (inputs, Some(*id)),
                Action::DeleteThenCreate => self.delete(*id, Some(inputs)).await.map(|()| (inputs, None))?,
                _ => return self.update(step, *id, inputs, decision).await.map(Some),
            },
        };
        self.create(step, inputs, replaced).await.map(Some)
    }

    /// Makes the thing. `replaced` is the entry of the one whose place it takes.
    async fn create(&mut self, step: &Step<'_>, inputs: &Value, replaced: Option<usize>) -> Result<Record> {
        let (name, kind, labels) = (&step.name, step.kind, labels(step, inputs));
        let mut left = self.resource(name, kind, Log::open().0).doubt_of_create(inputs);
        let doubt = left.unsettled.take();
        // Until the new thing is known to exist, the old one stays the resource, and nothing is protected.
        let attempt = Entry { replaced: replaced.is_some(), protect: false, ..self.entry(labels, kind, &left)? };
        let noted = Pending { attempt: Some(attempt), ..pending(name, "create") };
        let resumed = step.resumes.map(|id| self.record(id)).transpose()?;
        let make = async |resource: Resource<'_>| match &resumed {
            Some((_, attempt)) => resource.resume_create(attempt, inputs).await,
            None => resource.create(inputs, Pass::Real).await,
        };
        let record = self.run(noted, doubt, kind, make).await?;

        let old = replaced.map(|id| (id, Some(self.as_replaced(id))));
        let new = (self.state.next_id(), Some(self.entry(labels, kind, &record)?));
        self.state
            .finish(old.into_iter().chain([new]).chain(step.resumes.map(|id| (id, None))).collect())
            .map(|()| record)
    }

    async fn update(&mut self, step: &Step<'_>, id: usize, inputs: &Value, decision: &Decision) -> Result<Record> {
        let (name, kind, (_, old)) = (&step.name, step.kind, self.record(id)?);
        let doubt = self.resource(name, kind, Log::open().0).doubt_of_update(&old, inputs, decision);
        let update = async |resource: Resource<'_>| resource.update(&old, inputs, decision, Pass::Real).await;
        let record = self.run(pending(name, decision.name()), doubt, kind, update).await?;
        self.state.finish(vec![(id, Some(self.entry(labels(step, inputs), kind, &record)?))]).map(|()| record)
    }

    /// Stores an unchanged resource again if its `protect` or its package has changed, or it now reads a secret from
    /// another variable, or a rotated credential.
    fn restate(&mut self, &Step { kind, protect, .. }: &Step<'_>, id: usize) -> Result<Record> {
        let ((_, record), stored) = (self.record(id)?, &self.state.entries[&id]);
        let entry = self.entry(Labels { protect, ..Labels::of(stored) }, kind, &record)?;
        if entry.outputs.get() != stored.outputs.get() || protect != stored.protect || entry.package != stored.package {
            self.state.finish(vec![(id, Some(entry))])?;
        }
        Ok(record)
    }

    fn as_replaced(&self, id: usize) -> Entry {
        Entry { replaced: true, protect: false, ..self.state.entries[&id].clone() }
    }

    /// Deletes what an earlier step or run replaced.
    async fn delete_replaced(&mut self, id: usize, name: &str, successor: Option<&Value>) -> Result<()> {
        let advice =
            format!("This is the {name} that was replaced. If you delete it by hand, run: wasmcmd forget {name}");
        self.delete(id, successor).await.map_err(|error| error.advise(advice))
    }

    /// Deletes the entry `id`. `successor` is the inputs of what takes its place.
    async fn delete(&mut self, id: usize, successor: Option<&Value>) -> Result<()> {
        let ((kind, record), Entry { name, replaced, .. }) = (self.record_to_use(id)?, self.state.entries[&id].clone());
        let doubt = self.resource(&name, kind, Log::open().0).doubt_of_delete(&record);
        let noted = Pending { replaced, ..pending(&name, "delete") };
        match self.run(noted, doubt, kind, async |resource| resource.delete(&record, successor).await).await? {
            Deleted::Yes => self.state.finish(vec![(id, None)]),
            Deleted::Unknown => {
                self.warn_of_unknown_thing(&name);
                self.state.finish(vec![(id, Some(self.as_replaced(id)))])
            }
        }
    }

    /// Runs one operation. If it could leave a `doubt`, that is stored first, and stays until the
    /// caller stores the result or the operation plainly fails.
    async fn run<T>(
        &mut self,
        noted: Pending,
        doubt: Option<Unsettled>,
        kind: &Registered,
        work: impl AsyncFnOnce(Resource<'_>) -> Result<T>,
    ) -> Result<T> {
        let (name, operation) = (noted.name.clone(), noted.operation.clone());
        let shown = inert_name(&name);
        if self.services.is_cancelled() {
            bail!("interrupted before the {operation} of {shown}");
        }
        if let Some(doubt) = &doubt {
            self.state.begin(Pending { unsettled: Some(doubt.to_string()), ..noted })?;
        }
        let progress = self.progress.map(|(number, total)| format!(" {DIM}({number} of {total}){DIM:#}"));
        self.console.line(format!("{BOLD}{shown}{BOLD:#}: {operation}{}", progress.unwrap_or_default()));
        let started = Instant::now();
        let outcome = self.on(&name, kind, work).await.context(|| shown);
        match (&outcome, doubt) {
            (Ok(_), _) => self.console.line(format!("  {DIM}done in {:.1} s{DIM:#}", started.elapsed().as_secs_f64())),
            (Err(error), Some(doubt)) => self.state.give_up(doubt.after(error).map(|left| left.to_string()))?,
            (Err(_), None) => {}
        }
        outcome
    }
}

/// The `sandbox` of what a step makes, as inputs, if it is known.
fn grants_of(step: &Step<'_>) -> Option<Value> {
    let sandbox = &step.inputs()?[Running::SANDBOX];
    (!sandbox.has_unknown()).then(|| Value::from_iter([(Running::SANDBOX, sandbox.clone())]))
}

fn pending(name: &str, operation: &str) -> Pending {
    Pending { name: name.into(), operation: operation.into(), unsettled: None, replaced: false, attempt: None }
}

fn labels<'s>(step: &'s Step<'_>, inputs: &Value) -> Labels<'s> {
    Labels { name: &step.name, generated_name: generated_name(inputs).is_some(), protect: step.protect }
}
