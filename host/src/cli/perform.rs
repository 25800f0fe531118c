//! Carries out a plan's steps, storing the state before and after each.

use std::time::Instant;

use super::console::{BOLD, DIM};
use super::plan::{Step, Work};
use super::render;
use super::session::Session;
use super::state::Entry;
use crate::decide::Action;
use crate::error::{Context, Result, bail};
use crate::lifecycle::{Pass, Record, Registered, Resource, generated_name};
use crate::value::Value;

impl Session<'_> {
    /// Runs the steps in order, and stops at the first that fails. What they replaced is deleted last.
    pub async fn perform_all(&mut self, steps: &[Step<'_>]) -> Result<()> {
        for (index, step) in steps.iter().enumerate() {
            let performed = self.perform(step, steps).await;
            if let Some(report) = &mut self.report {
                report["resources"][index]["status"] = if performed.is_ok() { "done" } else { "failed" }.into();
            }
            if let (Some(record), Some(report)) = (performed?, &mut self.report) {
                report["resources"][index]["outputs"] = render::outputs_json(&step.kind.schema, &record);
            }
        }
        for step in self.deletions(|_, entry| entry.replaced)? {
            self.perform(&step, steps).await?;
        }
        // What is still noted belongs to a resource that has left the file, and has been reported.
        self.state.pending.clone().iter().try_for_each(|pending| self.state.finish(&pending.name, Vec::new()))
    }

    /// Runs one of `all` the steps, and returns the record that results.
    async fn perform(&mut self, step: &Step<'_>, all: &[Step<'_>]) -> Result<Option<Record>> {
        let Step { name, kind, work } = step;
        let (inputs, replaced) = match work {
            Work::Delete { id } if self.state.entries[id].replaced => {
                return self.delete_replaced(*id, step, all).await.map(|()| None);
            }
            Work::Delete { id } => return self.delete(*id, None).await.map(|()| None),
            Work::Create { inputs, displaced: Some(old) } if old.goes_first => {
                self.delete(old.id, None).await.map(|()| (inputs, None))?
            }
            Work::Create { inputs, displaced } => (inputs, displaced.map(|old| old.id)),
            Work::Change { id, inputs, decision } => match decision.verdict.action {
                Action::Keep => return self.restate(*id).map(Some),
                Action::Replace => (inputs, Some(*id)),
                Action::DeleteThenCreate => self.delete(*id, Some(inputs)).await.map(|()| (inputs, None))?,
                action => {
                    let (_, old) = self.record(*id)?;
                    let update =
                        async |resource: Resource<'_>| resource.update(&old, inputs, decision, Pass::Real).await;
                    let record = self.step(name, kind, action.name(), update).await?;
                    let entry = self.entry(name, kind, &record, generated_name(inputs).is_some())?;
                    self.state.finish(name, vec![(*id, Some(entry))])?;
                    return Ok(Some(record));
                }
            },
        };
        let record =
            self.step(name, kind, "create", async |resource| resource.create(inputs, Pass::Real).await).await?;
        let old = replaced.map(|id| (id, Some(Entry { replaced: true, ..self.state.entries[&id].clone() })));
        let new = (self.state.next_id(), Some(self.entry(name, kind, &record, generated_name(inputs).is_some())?));
        self.state.finish(name, old.into_iter().chain([new]).collect())?;
        Ok(Some(record))
    }

    /// Stores an unchanged resource again if it now reads a secret from another variable, or a
    /// rotated credential.
    fn restate(&mut self, id: usize) -> Result<Record> {
        let ((kind, record), stored) = (self.record(id)?, &self.state.entries[&id]);
        let entry = self.entry(&stored.name, kind, &record, stored.generated_name)?;
        if entry.outputs.get() != stored.outputs.get() {
            self.state.finish(&entry.name.clone(), vec![(id, Some(entry))])?;
        }
        Ok(record)
    }

    /// Deletes what an earlier step or run replaced. Its successor is among `all` the steps, if it is still wanted.
    async fn delete_replaced(&mut self, id: usize, step: &Step<'_>, all: &[Step<'_>]) -> Result<()> {
        let name = &step.name;
        let same =
            all.iter().filter(|other| other.name == *name && other.kind.schema.token() == step.kind.schema.token());
        let advice =
            format!("This is the {name} that was replaced. If you delete it by hand, run: wasmcmd forget {name}");
        let deleted = self.delete(id, same.filter_map(Step::inputs).next()).await;
        deleted.map_err(|error| error.reword(|words| format!("{words}\n{advice}")))
    }

    /// Deletes the entry `id`. `successor` is the inputs of what takes its place.
    async fn delete(&mut self, id: usize, successor: Option<&Value>) -> Result<()> {
        let ((kind, record), name) = (self.record(id)?, self.state.entries[&id].name.clone());
        self.step(&name, kind, "delete", async |resource| resource.delete(&record, successor).await).await?;
        self.state.finish(&name, vec![(id, None)])
    }

    /// Runs one operation. It stays noted as pending until its caller stores the result, or it plainly fails.
    async fn step<T>(
        &mut self,
        name: &str,
        kind: &Registered,
        operation: &str,
        work: impl AsyncFnOnce(Resource<'_>) -> Result<T>,
    ) -> Result<T> {
        if self.services.is_cancelled() {
            bail!("interrupted before the {operation} of {name}");
        }
        self.state.begin(name, operation)?;
        self.console.line(format!("{BOLD}{name}{BOLD:#}: {operation}"));
        let started = Instant::now();
        let outcome = self.on(name, kind, work).await.context(|| name);
        match &outcome {
            Ok(_) => self.console.line(format!("  {DIM}done in {:.1} s{DIM:#}", started.elapsed().as_secs_f64())),
            Err(_) if !self.services.is_cancelled() => self.state.finish(name, Vec::new())?,
            Err(_) => {}
        }
        outcome
    }
}
