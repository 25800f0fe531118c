//! Works out every step before any runs, so that a mistake or a refusal stops all of them.

use std::collections::HashMap;

use super::file::{FileResource, ResourceFile, resource_path};
use super::session::Session;
use super::state::Entry;
use crate::decide::Action;
use crate::error::{Context, Result, bail};
use crate::inputs::Running;
use crate::lifecycle::{Decision, NameSource, Registered, Resource};
use crate::value::Value;

/// What will be done about one resource.
pub struct Step<'a> {
    /// The resource's name.
    pub name: String,
    /// Its kind.
    pub kind: &'a Registered,
    /// What will be done.
    pub work: Work,
}

/// The work of a [`Step`]. `inputs` are checked, and `id` names the resource's entry in the state.
pub enum Work {
    /// It is new, or has another type than before.
    Create { inputs: Value, displaced: Option<Displaced> },
    /// It is in the file and in the state. The decision may be to do nothing.
    Change { id: usize, inputs: Value, decision: Box<Decision> },
    /// It has left the file, or has been replaced.
    Delete { id: usize },
}

/// A resource that had this one's place in the file, and another type.
#[derive(Clone, Copy)]
pub struct Displaced {
    /// Its entry in the state.
    pub id: usize,
    /// Whether it is deleted before the new one is created.
    pub goes_first: bool,
}

impl Step<'_> {
    /// The inputs that will be in force. A step that changes nothing holds only its `sandbox`.
    pub fn inputs(&self) -> Option<&Value> {
        match &self.work {
            Work::Create { inputs, .. } | Work::Change { inputs, .. } => Some(inputs),
            Work::Delete { .. } => None,
        }
    }

    /// The word for it in a plan.
    pub fn action(&self) -> &'static str {
        match &self.work {
            Work::Create { .. } => "create",
            Work::Change { decision, .. } => decision.verdict.action.name(),
            Work::Delete { .. } => "delete",
        }
    }
}

impl<'a> Session<'a> {
    /// The steps that bring the state to `file`, in the order in which they will run.
    pub async fn plan(&self, file: &mut ResourceFile<'a>) -> Result<Vec<Step<'a>>> {
        let current = self.state.entries.iter().filter(|(_, entry)| !entry.replaced);
        let mut current: HashMap<&str, usize> = current.map(|(id, entry)| (entry.name.as_str(), *id)).collect();
        let mut steps = Vec::with_capacity(file.resources.len());
        for wanted in std::mem::take(&mut file.resources) {
            if self.services.is_cancelled() {
                bail!("interrupted; nothing was run");
            }
            let id = current.remove(wanted.name.as_str());
            let planning = async |resource: Resource<'_>| self.plan_work(&resource, file, &wanted, id).await;
            let work = self.on(&wanted.name, wanted.kind, planning).await?;
            steps.push(Step { name: wanted.name, kind: wanted.kind, work });
        }
        // What an earlier run replaced is deleted first: it may have the name of what is made next.
        let mut leftovers = self.deletions(|_, entry| entry.replaced)?;
        leftovers.extend(steps);
        leftovers.extend(self.deletions(|id, entry| current.get(entry.name.as_str()) == Some(&id))?);
        Ok(leftovers)
    }

    /// The steps that delete the `chosen` entries, last first.
    pub fn deletions(&self, chosen: impl Fn(usize, &Entry) -> bool) -> Result<Vec<Step<'a>>> {
        let step = |(id, entry): (&usize, &Entry)| {
            let (kind, record) = self.record(*id)?;
            kind.check_deletable(&entry.name, &record)?;
            Ok(Step { name: entry.name.clone(), kind, work: Work::Delete { id: *id } })
        };
        self.state.entries.iter().rev().filter(|(id, entry)| chosen(**id, entry)).map(step).collect()
    }

    /// The work for one resource of the file. `id` is its entry in the state, if it has one.
    async fn plan_work(
        &self,
        resource: &Resource<'_>,
        file: &ResourceFile<'_>,
        FileResource { name, kind, inputs: given }: &FileResource<'_>,
        id: Option<usize>,
    ) -> Result<Work> {
        let check = async |source: NameSource| {
            let checked = resource.check(self.registry, given.clone(), &source).await;
            checked.map_err(|mistakes| file.document.blame_all(&resource_path(name), &mistakes))
        };
        let Some(id) = id else {
            return Ok(Work::Create { inputs: check(NameSource::default()).await?, displaced: None });
        };
        let (old_kind, record) = self.record(id)?;
        if old_kind.schema.token() != kind.schema.token() {
            old_kind.check_deletable(name, &record)?;
            let inputs = check(NameSource::default()).await?;
            let displaced = Displaced { id, goes_first: resource.collides_with(&record, &inputs) };
            return Ok(Work::Create { inputs, displaced: Some(displaced) });
        }
        let was_generated = self.state.entries[&id].generated_name;
        let mut inputs =
            check(if was_generated { NameSource::recorded_in(&record.inputs) } else { NameSource::default() }).await?;
        let decision = resource.diff(&record, &inputs, &[]).await.context(|| name)?;
        if decision.verdict.action.replaces() {
            kind.check_deletable(name, &record)?;
            // As the engine does, check again with nothing old, which draws a new name.
            inputs = check(NameSource::default()).await?;
        } else if decision.verdict.action == Action::Keep {
            // A plan of thousands of unchanged resources needn't hold all of their inputs.
            inputs = Value::from_iter([(Running::SANDBOX, inputs.take(Running::SANDBOX))]);
        }
        Ok(Work::Change { id, inputs, decision: Box::new(decision) })
    }
}
