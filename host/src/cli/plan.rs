//! Works out every step before any runs, so that a mistake or a refusal stops all of them.

use std::collections::HashMap;

use super::file::{Declared, File, resource_path};
use super::session::Session;
use crate::decide::Action;
use crate::error::{Context, Error, Result, bail};
use crate::lifecycle::{Decision, Naming, shares_name};
use crate::schema::note_default;
use crate::schema::resources::Kind;
use crate::value::Value;

pub struct Step {
    pub name: String,
    pub kind: Kind,
    pub work: Work,
}

/// `id` names the resource's entry in the state.
pub enum Work {
    Create { inputs: Value, displaced: Option<Displaced> },
    Change { id: usize, inputs: Value, decision: Box<Decision> },
    Delete { id: usize },
}

/// A resource that had this one's place in the file, and another type.
#[derive(Clone, Copy)]
pub struct Displaced {
    pub id: usize,
    pub goes_first: bool,
}

impl Step {
    /// The inputs that will be in force. A step that changes nothing holds only its `sandbox`.
    pub fn inputs(&self) -> &Value {
        match &self.work {
            Work::Create { inputs, .. } | Work::Change { inputs, .. } => inputs,
            Work::Delete { .. } => &Value::Null,
        }
    }

    pub fn action(&self) -> &'static str {
        match &self.work {
            Work::Create { .. } => "create",
            Work::Change { decision, .. } => decision.verdict.action.name(),
            Work::Delete { .. } => "delete",
        }
    }
}

impl Session<'_> {
    pub async fn plan(&self, file: &mut File) -> Result<Vec<Step>> {
        let current = self.state.entries.iter().filter(|(_, entry)| !entry.replaced);
        let mut current: HashMap<&str, usize> = current.map(|(id, entry)| (entry.name.as_str(), *id)).collect();
        let mut steps = Vec::with_capacity(file.resources.len());
        for declared in std::mem::take(&mut file.resources) {
            if self.host.is_cancelled() {
                bail!("interrupted; nothing was run");
            }
            let id = current.remove(declared.name.as_str());
            steps.push(self.plan_resource(file, declared, id).await?);
        }
        // What an earlier run replaced is deleted first: it may have the name of what is made next.
        let mut leftovers = self.deletions(|_, entry| entry.replaced)?;
        leftovers.extend(steps);
        leftovers.extend(self.deletions(|id, entry| current.get(entry.name.as_str()) == Some(&id))?);
        Ok(leftovers)
    }

    /// Last first.
    pub fn deletions(&self, chosen: impl Fn(usize, &super::state::Entry) -> bool) -> Result<Vec<Step>> {
        let step = |(id, entry): (&usize, &super::state::Entry)| {
            let (kind, record) = self.record(*id)?;
            refuse_rotated(&entry.name, &record)?;
            Ok(Step { name: entry.name.clone(), kind, work: Work::Delete { id: *id } })
        };
        self.state.entries.iter().rev().filter(|(id, entry)| chosen(**id, entry)).map(step).collect()
    }

    async fn plan_resource(&self, file: &File, declared: Declared, id: Option<usize>) -> Result<Step> {
        let Declared { name, kind, inputs: given } = declared;
        let stored = id.map(|id| self.record(id).map(|(kind, record)| (id, kind, record))).transpose()?;
        let work = self.on(&name, kind, async |resource| {
            let check = async |olds: &Value| {
                let checked = resource.check(olds, given.clone(), &Naming::default()).await;
                checked.map_err(|failures| {
                    file.document.report(&resource_path(&name), &failures).err().unwrap_or(Error(name.clone()))
                })
            };
            let Some((id, _, record)) = stored.as_ref().filter(|(_, stored, _)| *stored == kind) else {
                stored.iter().try_for_each(|(_, _, record)| refuse_rotated(&name, record))?;
                let inputs = check(&Value::Null).await?;
                let displaced =
                    stored.as_ref().map(|(id, _, old)| Displaced { id: *id, goes_first: shares_name(old, &inputs) });
                return Ok(Work::Create { inputs, displaced });
            };
            let mut olds = Value::from_iter([("name", record["name"].clone())]);
            if self.state.entries[id].generated_name {
                note_default(&mut olds, "name");
            }
            let mut inputs = check(&olds).await?;
            let decision = resource.diff(record, &inputs, &[]).await.context(|| &name)?;
            if decision.verdict.action.replaces() {
                refuse_rotated(&name, record)?;
                inputs = check(&Value::Null).await?;
            }
            if decision.verdict.action == Action::Keep {
                inputs = Value::from_iter([("sandbox", inputs.take("sandbox"))]);
            }
            Result::<Work>::Ok(Work::Change { id: *id, inputs, decision: Box::new(decision) })
        });
        Ok(Step { work: work.await?, name, kind })
    }
}

/// With a new secret in place of the recorded one, `delete` could remove the wrong thing.
fn refuse_rotated(name: &str, record: &Value) -> Result<()> {
    let has_delete = !record["delete"].is_null() || record["deleteOnDestroy"].is_true();
    match record.forgotten_origin().filter(|_| has_delete) {
        None => Ok(()),
        Some(variable) => bail!(
            "{name} would be deleted, but {variable} no longer has the value that it was recorded with, so nothing was run. \
             Set the old value for this run, or first apply the new one on its own. \
             A token that rotates belongs in `sandbox.env`"
        ),
    }
}
