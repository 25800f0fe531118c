//! Carries out a plan's steps, storing the state before and after each.

use std::time::Instant;

use super::console::{BOLD, DIM};
use super::plan::{Step, Work};
use super::render;
use super::session::Session;
use super::state::Entry;
use crate::decide::Action;
use crate::error::{Context, Result, bail, error};
use crate::lifecycle::{Resource, add_grants, is_generated};
use crate::schema::resources::Kind;
use crate::value::Value;

impl Session<'_> {
    pub async fn perform_all(&mut self, steps: &[Step]) -> Result<()> {
        for (index, step) in steps.iter().enumerate() {
            let performed = self.perform(step, steps).await;
            if let Some(report) = &mut self.report {
                report["resources"][index]["status"] = if performed.is_ok() { "done" } else { "failed" }.into();
            }
            if let (Some(record), Some(report)) = (performed?, &mut self.report) {
                report["resources"][index]["outputs"] = render::outputs_json(step.kind, &record);
            }
        }
        for step in self.deletions(|_, entry| entry.replaced)? {
            self.perform(&step, steps).await?;
        }
        // What is still noted belongs to a resource that has left the file, and has been reported.
        self.state.pending.clone().iter().try_for_each(|pending| self.state.finish(&pending.name, Vec::new()))
    }

    /// Returns the record that results.
    async fn perform(&mut self, step: &Step, all: &[Step]) -> Result<Option<Value>> {
        let Step { name, kind, work } = step;
        let (inputs, replaced) = match work {
            Work::Delete { id } if self.state.entries[id].replaced => {
                let successor =
                    all.iter().find(|other| (&other.name, other.kind) == (name, *kind) && !other.inputs().is_null());
                let deleted = self.delete(*id, successor.map_or(&Value::Null, Step::inputs)).await;
                return deleted.map(|()| None).map_err(|cause| {
                    error!("{cause}\nThis is the {name} that was replaced. If you delete it by hand, run: wasmcmd forget {name}")
                });
            }
            Work::Delete { id } => return self.delete(*id, &Value::Null).await.map(|()| None),
            Work::Create { inputs, displaced: Some(old) } if old.goes_first => {
                self.delete(old.id, &Value::Null).await.map(|()| (inputs, None))?
            }
            Work::Create { inputs, displaced } => (inputs, displaced.map(|old| old.id)),
            Work::Change { id, inputs, decision } => match decision.verdict.action {
                Action::Keep => return self.restate(*id).map(Some),
                Action::Replace => (inputs, Some(*id)),
                Action::DeleteThenCreate => self.delete(*id, inputs).await.map(|()| (inputs, None))?,
                action => {
                    let (_, old) = self.record(*id)?;
                    let record = self
                        .step(name, *kind, action.name(), async |resource| {
                            resource.update(&old, inputs, decision, false).await
                        })
                        .await?;
                    self.state.finish(name, vec![(*id, self.entry(name, *kind, &record, is_generated(inputs))?)])?;
                    return Ok(Some(record));
                }
            },
        };
        let record = self.step(name, *kind, "create", async |resource| resource.create(inputs, false).await).await?;
        let old = replaced.map(|id| (id, Some(Entry { replaced: true, ..self.state.entries[&id].clone() })));
        let new = (self.state.next_id(), self.entry(name, *kind, &record, is_generated(inputs))?);
        self.state.finish(name, old.into_iter().chain([new]).collect())?;
        Ok(Some(record))
    }

    /// An unchanged resource may now read a secret from another variable, or a rotated credential.
    fn restate(&mut self, id: usize) -> Result<Value> {
        let ((kind, record), stored) = (self.record(id)?, self.state.entries[&id].clone());
        let entry = self.entry(&stored.name, kind, &record, stored.generated_name)?;
        if entry.as_ref().is_some_and(|entry| entry.outputs.get() != stored.outputs.get()) {
            self.state.finish(&stored.name, vec![(id, entry)])?;
        }
        Ok(record)
    }

    /// `successor` is the inputs of what takes its place, whose grants it gets too.
    async fn delete(&mut self, id: usize, successor: &Value) -> Result<()> {
        let ((kind, mut record), name) = (self.record(id)?, self.state.entries[&id].name.clone());
        add_grants(&mut record, &successor["sandbox"], kind.is_local());
        self.step(&name, kind, "delete", async |resource| resource.delete(&record).await).await?;
        self.state.finish(&name, vec![(id, None)])
    }

    /// The step stays noted as pending until its caller stores the result, or it plainly fails.
    async fn step<T>(
        &mut self,
        name: &str,
        kind: Kind,
        operation: &str,
        work: impl AsyncFnOnce(Resource<'_>) -> Result<T>,
    ) -> Result<T> {
        if self.host.is_cancelled() {
            bail!("interrupted before the {operation} of {name}");
        }
        self.state.begin(name, operation)?;
        self.console.line(format!("{BOLD}{name}{BOLD:#}: {operation}"));
        let started = Instant::now();
        let outcome = self.on(name, kind, work).await.context(|| name);
        match &outcome {
            Ok(_) => self.console.line(format!("  {DIM}done in {:.1} s{DIM:#}", started.elapsed().as_secs_f64())),
            Err(_) if !self.host.is_cancelled() => self.state.finish(name, Vec::new())?,
            Err(_) => {}
        }
        outcome
    }
}
