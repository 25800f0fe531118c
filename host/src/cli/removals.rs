//! Plans deletes, and stops those that don't seem to be meant.

use std::collections::HashMap;

use super::console;
use super::file::{FileResource, ResourceOptions, resource_path};
use super::session::Session;
use super::state::Entry;
use super::step::{Step, Work};
use crate::decide::Verdict;
use crate::error::{Context, Result, bail};
use crate::lifecycle::{Footprint, Record, Registered, Unsettled};
use crate::report::Log;
use crate::yaml::Document;

impl<'a> Session<'a> {
    /// The steps that delete the `chosen` entries, last first. What can't be known to exist gets none.
    pub fn deletions(&self, chosen: impl Fn(usize, &Entry) -> bool) -> Result<Vec<Step<'a>>> {
        let mut steps = Vec::new();
        for (&id, Entry { name, protect, replaced, .. }) in
            self.state.entries.iter().rev().filter(|(id, entry)| chosen(**id, entry))
        {
            if *protect && !replaced {
                bail!(
                    "{name} is protected, so nothing was run. To delete it, first apply it without `protect`. To keep it under another key, use `aliases`"
                );
            }
            let (kind, record) = self.record_to_use(id)?;
            if !kind.is_beyond_reach(&record) {
                self.check_deletable(name, kind, &record)?;
                let outline = self.resource(name, kind, Log::open().0).outline_of_delete(&record);
                steps.push(Step { outline, ..Step::new(name, kind, Work::Delete { id }) });
            }
        }
        Ok(steps)
    }

    /// Fails unless the entry `id` may be deleted, to make way for `wanted`.
    pub fn check_replaceable(&self, document: &Document, wanted: &FileResource<'_>, id: usize) -> Result<()> {
        let (kind, record) = self.record_to_use(id)?;
        // What a failed create left never was the thing that is protected.
        if wanted.options.protect && !record.unsettled.as_ref().is_some_and(Unsettled::is_surely_ours) {
            let reason =
                "this change would replace it, which deletes the old thing. Undo the change, or remove `protect`";
            return Err(document.error(&resource_path(&wanted.name).key(ResourceOptions::PROTECT), reason));
        }
        self.check_deletable(&wanted.name, kind, &record)
    }

    /// Fails if a delete would lack a secret. A plan without secrets can't tell.
    fn check_deletable(&self, name: &str, kind: &Registered, record: &Record) -> Result<()> {
        if self.choices.without_secrets { Ok(()) } else { kind.check_deletable(name, record) }
    }

    /// Asks the guards about each of these deletes. That of a replaced thing was cleared with its replace.
    pub async fn ask_guards(&self, deletes: &mut [Step<'_>]) -> Result<()> {
        for step in deletes {
            if let Work::Delete { id } = step.work
                && !self.state.entries[&id].replaced
            {
                step.refusal = self.refusal_of_delete(id).await?;
            }
        }
        Ok(())
    }

    /// The verdict of the guards that refuse to delete the entry `id`, if any do.
    pub async fn refusal_of_delete(&self, id: usize) -> Result<Option<Verdict>> {
        let ((kind, record), name) = (self.record_to_use(id)?, &self.state.entries[&id].name);
        self.on(name, kind, async |resource| resource.refusal_of_delete(&record).await).await.context(|| name)
    }

    /// Refuses a create beside a removal that nothing tells from it. That is a renamed key, and the
    /// removal would take the thing with it. A lesser likeness to any of the `steps` is a warning.
    pub fn check_for_twins(
        &self,
        document: &Document,
        steps: &[Step<'_>],
        removals: impl Iterator<Item = usize>,
    ) -> Result<()> {
        let (mut exact, mut likely) = (HashMap::new(), HashMap::new());
        for id in removals {
            let ((kind, record), name) = (self.record(id)?, &self.state.entries[&id].name);
            if let Some(footprint) = kind.kind.footprint(&record.inputs).filter(|_| !kind.is_beyond_reach(&record)) {
                exact.insert(footprint.exact, name);
                likely.insert(footprint.likely, name);
            }
        }
        for step in steps.iter().filter(|step| !exact.is_empty() && step.inputs().is_some()) {
            let (Some(footprint), name) = (self.footprint(step)?, &step.name) else { continue };
            if let Some(old) = exact.get(&footprint.exact).filter(|_| step.action() == "create") {
                let reason = format!(
                    "it has the same commands, environment and name as {old}, which has left the file, and whose `delete` \
                     would remove what this one makes. If you renamed it, add `aliases: [{old}]`. \
                     To start afresh, first apply the file with neither"
                );
                return Err(document.error(&resource_path(name), reason));
            }
            if let Some(old) = likely.remove(&footprint.likely) {
                console::warn(format!(
                    "{old} has left the file, and its `delete` is the same as that of {name}. If they are one thing, \
                     use `aliases`, or run: wasmcmd forget {old}"
                ));
            }
        }
        Ok(())
    }

    /// What a delete would act on: for a removal as it was recorded, and otherwise after the step.
    fn footprint(&self, step: &Step<'_>) -> Result<Option<Footprint>> {
        let kind = &step.kind.kind;
        Ok(match &step.work {
            Work::Create { inputs, .. } => kind.footprint(inputs),
            Work::Change { inputs, .. } if step.may_run() => kind.footprint(inputs),
            Work::Change { id, .. } | Work::Delete { id } => kind.footprint(&self.record(*id)?.1.inputs),
        })
    }
}
