//! Plans deletes, and stops those that don't seem to be meant.

use std::collections::HashMap;

use super::console;
use super::file::{FileResource, ResourceOptions, resource_path};
use super::session::Session;
use super::state::Entry;
use super::step::{Step, Work};
use crate::error::{Result, bail};
use crate::lifecycle::{Footprint, Unsettled};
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
                kind.check_deletable(name, &record)?;
                steps.push(Step::new(name, kind, Work::Delete { id }));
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
        kind.check_deletable(&wanted.name, &record)
    }

    /// Refuses a create beside a removal that nothing tells from it. That is a renamed key, and the
    /// removal would take the thing with it. A lesser likeness to any of the `steps` is a warning.
    pub fn check_for_twins(&self, document: &Document, steps: &[Step<'_>], removals: &[Step<'_>]) -> Result<()> {
        let (mut exact, mut likely) = (HashMap::new(), HashMap::new());
        for removal in removals {
            if let Some(footprint) = self.footprint(removal)? {
                exact.insert(footprint.exact, &removal.name);
                likely.insert(footprint.likely, &removal.name);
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
