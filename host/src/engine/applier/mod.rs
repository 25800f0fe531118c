//! Carries out a plan's steps, storing the state before and after each.

mod consent;

use std::collections::{HashMap, HashSet};
use std::time::Instant;

use super::file::references::Reference;
use super::planner::conflicts::Doomed;
use super::planner::outputs::Handovers;
use super::planner::step::{Consent, Step, Work};
use super::recovery::Moment;
use super::run::{Labels, Session};
use super::state::{Edits, Entry, Pending};
use crate::config::yaml::Document;
use crate::decide::Action;
use crate::frontends::cli::console::{BOLD, DIM};
use crate::frontends::cli::render;
use crate::inputs::Running;
use crate::model::error::{Context, Error, Result, bail};
use crate::model::value::Value;
use crate::output::inert_name;
use crate::provider::{Decision, Deleted, Interrupted, Pass, Record, Registered, Resource, generated_name};

/// The inputs of what takes a replaced resource's place, by its name and the token of its kind.
/// Only their `sandbox` is kept, once it is known.
type Successors<'s> = HashMap<(&'s str, &'s str), Value>;

/// What one pass through a plan keeps track of.
struct Progress<'s> {
    successors: Successors<'s>,
    doomed: Doomed,
    /// The position of each step that deletes an entry and has yet to run, by that entry.
    deletes_due: HashMap<usize, usize>,
}

impl<'a> Session<'a> {
    /// Runs the steps in order, and stops at the first that fails. What they replaced is deleted last.
    /// `document` is the file that they came from.
    pub async fn perform_all(&mut self, steps: &[Step<'a>], document: Option<&Document>) -> Result<()> {
        // A delete that comes first may clear the place.
        if !steps.iter().any(|step| matches!(step.work, Work::Delete { id } if self.state.entries[&id].replaced)) {
            for step in steps.iter().filter(|step| step.waits_for.is_empty()) {
                self.check_vacant(step, Pass::Preview).await.map_err(|error| error.advise("Nothing was run"))?;
            }
        }
        self.keep_packages(steps.iter().filter(|step| step.inputs().is_some()).map(|step| step.kind))?;
        let deleted = |(index, step): (usize, &Step<'_>)| {
            if let Work::Delete { id } = step.work { Some((id, index)) } else { None }
        };
        let mut progress = Progress {
            successors: steps
                .iter()
                .filter_map(|step| Some(((&*step.name, step.kind.schema.token()), grants_of(step)?)))
                .collect(),
            doomed: self.doomed_by(steps, &[])?,
            deletes_due: steps.iter().enumerate().filter_map(deleted).collect(),
        };
        let total = steps.iter().filter(|step| step.may_run() || step.provisional.is_some()).count();
        self.progress = (total > 1).then_some((0, total));
        let replaced_before: HashSet<usize> =
            self.state.entries.iter().filter(|(_, entry)| entry.replaced).map(|(id, _)| *id).collect();
        for index in 0..steps.len() {
            self.take_turn(steps, index, document, &mut progress).await?;
        }
        self.progress = None;
        self.absorb_strays(Moment::AfterSteps)?;
        // An older one that is still here is in doubt, and has had its turn.
        let is_due = |id: usize, entry: &Entry| {
            entry.replaced
                && self.choices.covers(&entry.name)
                && !(replaced_before.contains(&id) && entry.unsettled.is_some())
        };
        for step in self.deletions(Consent::NotNeeded, is_due)? {
            self.perform(&step, &mut progress).await?;
        }
        Ok(())
    }

    /// Runs the step at `index`, unless it has run ahead of its turn, and reports on it.
    async fn take_turn<'s>(
        &mut self,
        steps: &'s [Step<'a>],
        index: usize,
        document: Option<&Document>,
        progress: &mut Progress<'s>,
    ) -> Result<()> {
        let step = &steps[index];
        if matches!(step.work, Work::Delete { id } if progress.deletes_due.remove(&id).is_none()) {
            return Ok(());
        }
        let performed = async {
            let late = self.plan_again(step, document, &progress.doomed).await?;
            let key = (&*step.name, step.kind.schema.token());
            progress.successors.extend(late.as_ref().and_then(grants_of).map(|grants| (key, grants)));
            if let (Some(late), Some(report)) = (&late, &mut self.report) {
                report["resources"][index] = render::step_json(late);
            }
            let now = late.as_ref().unwrap_or(step);
            self.run_deletes_before(now, steps, document, progress).await?;
            if let Some((number, _)) = self.progress.as_mut().filter(|_| step.may_run() || step.provisional.is_some()) {
                *number += 1;
            }
            self.perform(now, progress).await
        };
        let performed = performed.await;
        if let Some(report) = &mut self.report {
            report["resources"][index]["status"] = if performed.is_ok() { "done" } else { "failed" }.into();
        }
        if let (Some(record), Some(report)) = (performed?, &mut self.report) {
            report["resources"][index]["outputs"] = render::outputs_json(step.kind, &record);
        }
        Ok(())
    }

    /// Runs the deletes that might remove what `step` makes. The removals that come before one in the plan go with it,
    /// since their things may depend on it.
    async fn run_deletes_before<'s>(
        &mut self,
        step: &Step<'a>,
        steps: &'s [Step<'a>],
        document: Option<&Document>,
        progress: &mut Progress<'s>,
    ) -> Result<()> {
        let Some(document) = document else { return Ok(()) };
        for id in self.clearance_for(document, step, &progress.doomed).await?.first {
            let Some(&last) = progress.deletes_due.get(&id).filter(|_| self.state.entries.contains_key(&id)) else {
                if let Some(Entry { name, kind, .. }) = self.state.entries.get(&id).cloned() {
                    let successor = progress.successors.get(&(&*name, &*kind)).cloned();
                    self.delete(id, successor.as_ref(), &mut progress.doomed).await?;
                }
                continue;
            };
            let is_removal = |id: &usize| self.state.entries.get(id).is_some_and(|entry| !entry.replaced);
            let due = progress
                .deletes_due
                .iter()
                .filter(|(each, index)| **index == last || (**index < last && is_removal(each) && is_removal(&id)));
            let mut due: Vec<usize> = due.map(|(_, index)| *index).collect();
            due.sort_unstable();
            for index in due {
                Box::pin(self.take_turn(steps, index, None, progress)).await?;
            }
        }
        Ok(())
    }

    /// The step as it stands now that the earlier ones have run, if it was provisional.
    async fn plan_again(
        &self,
        step: &Step<'a>,
        document: Option<&Document>,
        doomed: &Doomed,
    ) -> Result<Option<Step<'a>>> {
        let (Some(wanted), Some(document)) = (&step.provisional, document) else { return Ok(None) };
        let mut handed = Handovers::new();
        for Reference { output, .. } in &wanted.references {
            let is_producer = |entry: &Entry| entry.name == output.resource && !entry.replaced;
            if let Some((id, _)) = self.state.entries.iter().rev().find(|(_, entry)| is_producer(entry)) {
                handed.insert(output.resource.clone(), self.handed_now(*id)?);
            }
        }
        let earlier = self.leftovers().remove(&step.name).unwrap_or_default();
        let late = self
            .plan_resource(document, wanted, (step.reverts.or(step.predecessor()), &earlier), &handed, false)
            .await?;
        let mut late = Step { relabelled: step.relabelled.clone(), resumes: step.resumes, ..late };
        self.clearance_for(document, &late, doomed).await?.note_in(&mut late);
        if let Some(text) = render::decided_step(&late).filter(|text| Some(text) != render::decided_step(step).as_ref())
        {
            self.console.line(text);
        }
        late.unless_refused()?;
        if let Some(review) = &self.review {
            review.check_plugins(&self.services.plugins.loaded()).and_then(|()| review.check_step(&late))?;
        }
        self.confirm([&late].into_iter().filter(|late| late.consent > step.consent)).await?;
        Ok(Some(late))
    }

    /// Has `read` look where a step is to make its thing, if the plan calls for that.
    async fn check_vacant(&self, step: &Step<'_>, pass: Pass) -> Result<()> {
        let (Some((precheck, old_name)), Some(inputs), None) = (&step.precheck, step.inputs(), step.resumes) else {
            return Ok(());
        };
        let check = async |resource: Resource<'_>| resource.check_vacant(inputs, *precheck, old_name, pass).await;
        self.on(&step.name, step.kind, check).await.context(|| inert_name(&step.name))
    }

    /// Runs one step, and returns the record that results.
    async fn perform(&mut self, step: &Step<'_>, progress: &mut Progress<'_>) -> Result<Option<Record>> {
        self.check_vacant(step, Pass::Real).await?;
        step.reverts.or(step.predecessor()).map(|id| progress.doomed.standing.remove(&id));
        if let (Some(newer), Some(earlier)) = (step.reverts, step.predecessor()) {
            progress.deletes_due.remove(&earlier);
            let restored = Entry { replaced: false, protect: step.protect, ..self.state.entries[&earlier].clone() };
            self.state.finish(vec![(newer, Some(self.as_replaced(newer))), (earlier, Some(restored))])?;
            self.quiet(&step.name, step.kind).keep(&self.record(earlier)?.1)?;
        }
        let (inputs, replaced) = match &step.work {
            Work::Delete { id } if self.state.entries[id].replaced => {
                let successor = progress.successors.get(&(&*step.name, step.kind.schema.token()));
                return self.delete_replaced(*id, &step.name, successor, &mut progress.doomed).await.map(|()| None);
            }
            Work::Delete { id } => return self.delete(*id, None, &mut progress.doomed).await.map(|()| None),
            Work::Create { inputs, displaced: Some(old) } if old.goes_first => {
                self.delete(old.id, None, &mut progress.doomed).await.map(|()| (inputs, None))?
            }
            Work::Create { inputs, displaced } => (inputs, displaced.map(|old| old.id)),
            Work::Change { id, inputs, decision } => match decision.verdict.action {
                Action::Keep => return self.restate(step, *id).map(Some),
                Action::Replace => (inputs, Some(*id)),
                Action::DeleteThenCreate if self.state.entries.get(id).is_none_or(|old| old.replaced) => (inputs, None),
                Action::DeleteThenCreate => {
                    self.delete(*id, Some(inputs), &mut progress.doomed).await.map(|()| (inputs, None))?
                }
                _ => return self.update(step, *id, inputs, decision).await.map(Some),
            },
        };
        self.create(step, inputs, replaced).await.map(Some)
    }

    /// Makes the thing. `replaced` is the entry of the one whose place it takes.
    async fn create(&mut self, step: &Step<'_>, inputs: &Value, replaced: Option<usize>) -> Result<Record> {
        let (name, kind, labels) = (&step.name, step.kind, labels(step, inputs));
        // Until the new thing is known to exist, the old one stays the resource, and nothing is protected.
        let as_attempt = |session: &Self, left: &Record| {
            Result::<_>::Ok(Entry {
                replaced: replaced.is_some(),
                protect: false,
                ..session.entry(labels, kind, left)?
            })
        };
        let mut left = self.quiet(name, kind).doubt_of_create(inputs);
        let doubt = left.unsettled.take();
        let noted = Pending { attempt: Some(as_attempt(self, &left)?), ..pending(name, "create") };
        let resumed = step.resumes.map(|id| self.record(id)).transpose()?;
        let make = async |resource: Resource<'_>| match &resumed {
            Some((_, attempt)) => resource.resume_create(attempt, inputs).await,
            None => resource.create(inputs, Pass::Real).await,
        };
        let store_what_is_left = |session: &mut Self, error: &Error| {
            let left = session.quiet(name, kind).left_by_create(inputs, error);
            let entry = left.map(|left| as_attempt(session, &left)).transpose()?;
            session.state.finish(entry.map(|entry| (session.state.next_id(), Some(entry))).into_iter().collect())
        };
        let record = self.run(noted, doubt, kind, make, store_what_is_left).await?;

        let old = replaced.map(|id| (id, Some(self.as_replaced(id))));
        let new = (self.state.next_id(), Some(self.entry(labels, kind, &record)?));
        self.state
            .finish(old.into_iter().chain([new]).chain(step.resumes.map(|id| (id, None))).collect())
            .map(|()| record)
    }

    async fn update(&mut self, step: &Step<'_>, id: usize, inputs: &Value, decision: &Decision) -> Result<Record> {
        let (name, kind, (_, old)) = (&step.name, step.kind, self.record(id)?);
        let doubt = self.quiet(name, kind).doubt_of_update(&old, inputs, decision);
        let update = async |resource: Resource<'_>| resource.update(&old, inputs, decision, Pass::Real).await;
        let record = self.run(pending(name, decision.name()), doubt.clone(), kind, update, keep_doubt(doubt)).await?;
        self.state.finish(vec![(id, Some(self.entry(labels(step, inputs), kind, &record)?))]).map(|()| record)
    }

    /// Stores an unchanged resource again if its labels or its package have changed, or it now reads a secret from
    /// another variable, or a rotated credential.
    fn restate(&mut self, &Step { kind, protect, .. }: &Step<'_>, id: usize) -> Result<Record> {
        let ((_, record), stored) = (self.record(id)?, &self.state.entries[&id]);
        let entry = self.entry(Labels { protect, imported: false, ..Labels::of(stored) }, kind, &record)?;
        if entry.outputs.get() != stored.outputs.get()
            || protect != stored.protect
            || stored.imported
            || entry.package != stored.package
        {
            self.state.finish(vec![(id, Some(entry))])?;
        }
        Ok(record)
    }

    fn as_replaced(&self, id: usize) -> Entry {
        Entry { replaced: true, protect: false, ..self.state.entries[&id].clone() }
    }

    /// Deletes what an earlier step or run replaced.
    async fn delete_replaced(
        &mut self,
        id: usize,
        name: &str,
        successor: Option<&Value>,
        doomed: &mut Doomed,
    ) -> Result<()> {
        let advice =
            format!("This is the {name} that was replaced. If you delete it by hand, run: wasmcmd forget {name}");
        let deleted = self.delete(id, successor, doomed).await;
        deleted.map_err(|error| if self.state.entries.contains_key(&id) { error.advise(advice) } else { error })
    }

    /// Deletes the entry `id`. `successor` is the inputs of what takes its place.
    async fn delete(&mut self, id: usize, successor: Option<&Value>, doomed: &mut Doomed) -> Result<()> {
        let ((kind, record), Entry { name, replaced, .. }) = (self.record_to_use(id)?, self.state.entries[&id].clone());
        if !replaced {
            self.services.live.forget(&name)?;
        }
        let (doubt, kinds) = (self.quiet(&name, kind).doubt_of_delete(&record), self.kinds);
        let noted = Pending { replaced, ..pending(&name, "delete") };
        // If this delete is cut off, the other entries for the same thing must not pass for whole either.
        let twins = doomed.index.take_same(&self.quiet(&name, kind).identity(&record));
        let marks = self.may_be_gone(|each, entry| each != id && !entry.replaced, twins);
        if !marks.is_empty() {
            self.state.edit(marks);
        }
        let delete = async |resource: Resource<'_>| {
            resource.delete(&record, successor, &|label, token| kinds.find(label, token)).await
        };
        match self.run(noted, doubt.clone(), kind, delete, keep_doubt(doubt)).await? {
            Deleted::Yes | Deleted::NotNeeded => self.state.finish(vec![(id, None)]),
            Deleted::WithOthers(names) => {
                let is_lost = |_, entry: &Entry| !entry.replaced && names.contains(&entry.name);
                let marks = self.may_be_gone(is_lost, self.state.entries.keys().copied().collect());
                self.state.finish([marks, vec![(id, None)]].concat())?;
                bail!(
                    "{}: {}. The state says so, and the next apply makes it again",
                    inert_name(&name),
                    Deleted::describe_loss(&names)
                )
            }
            Deleted::Unknown => {
                self.warn_of_unknown_thing(&name);
                self.state.finish(vec![(id, Some(self.as_replaced(id)))])
            }
        }
    }

    /// The edits which say that the things of the `chosen` entries `among` these may have been deleted.
    fn may_be_gone(&self, chosen: impl Fn(usize, &Entry) -> bool, among: Vec<usize>) -> Edits {
        let entries = among.into_iter().filter_map(|id| Some((id, self.state.entries.get(&id)?)));
        let made =
            entries.filter(|(id, entry)| chosen(*id, entry) && !entry.doubt().is_some_and(|step| step.is_create()));
        made.map(|(id, entry)| (id, Some(Entry { unsettled: Some(Interrupted::Delete.to_string()), ..entry.clone() })))
            .collect()
    }

    /// Runs one operation. If it could leave a `doubt`, that is stored first, and stays until the caller stores the
    /// result, or `on_failure` stores what is left of it.
    async fn run<T>(
        &mut self,
        noted: Pending,
        doubt: Option<Interrupted>,
        kind: &Registered,
        work: impl AsyncFnOnce(Resource<'_>) -> Result<T>,
        on_failure: impl FnOnce(&mut Self, &Error) -> Result<()>,
    ) -> Result<T> {
        let (name, operation) = (noted.name.clone(), noted.operation.clone());
        let shown = inert_name(&name);
        if self.services.is_cancelled() {
            bail!("interrupted before the {operation} of {shown}");
        }
        if let Some(doubt) = &doubt {
            self.state.begin(Pending { unsettled: Some(doubt.to_string()), ..noted })?;
        }
        let progress = self.progress.map(|(number, total)| format!(" {DIM}({} of {total}){DIM:#}", number.max(1)));
        self.console.line(format!("{BOLD}{shown}{BOLD:#}: {operation}{}", progress.unwrap_or_default()));
        let started = Instant::now();
        let outcome = self.on(&name, kind, work).await.context(|| shown);
        match (&outcome, doubt) {
            (Ok(_), _) => self.console.line(format!("  {DIM}done in {:.1} s{DIM:#}", started.elapsed().as_secs_f64())),
            (Err(error), Some(_)) => on_failure(self, error)?,
            (Err(_), None) => {}
        }
        outcome
    }
}

/// Ends a step that failed, and leaves what remains of its `doubt` on its entry.
fn keep_doubt(doubt: Option<Interrupted>) -> impl FnOnce(&mut Session<'_>, &Error) -> Result<()> {
    |session, error| session.state.give_up(doubt.and_then(|doubt| doubt.after(error)).map(|left| left.to_string()))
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
    Labels {
        name: &step.name,
        generated_name: generated_name(inputs).is_some(),
        protect: step.protect,
        imported: false,
    }
}
