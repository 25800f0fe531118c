//! Plans deletes, and stops those that don't seem to be meant.

use std::collections::HashSet;

use super::Planner;
use crate::engine::state::Entry;
use crate::engine::step::{Consent, Step, Work};
use crate::model::{Context, Result, Value, bail};
use crate::provider::{DeleteRequest, Plan, PlanRequest, Resource};

impl Planner<'_> {
    /// The steps that delete everything. A `protect` in the file counts though it hasn't been applied yet.
    pub async fn plan_destroy(self) -> Result<Vec<Step>> {
        let is_target = |entry: &Entry| self.engine.options.covers(&entry.name);
        let steps = self.deletions(Consent::Implied, |_, entry| is_target(entry)).await?;
        for (id, entry) in self.state.current() {
            if !is_target(entry) {
                self.keep(id).await?;
            } else if self.engine.safeguards.protects(&entry.name) && !entry.is_unfinished_create() {
                bail!("{} is protected, so nothing was run. To delete it, remove its `protect`", entry.name);
            }
        }
        Ok(steps)
    }

    /// Puts the deletes around the file's `steps`. `left` is the entries that have left the file. Also returns those of
    /// them that `--target` leaves for a later run.
    pub(super) async fn add_deletes(self, steps: Vec<Step>, left: &HashSet<usize>) -> Result<(Vec<Step>, Vec<usize>)> {
        let options = &self.engine.options;
        let is_removed = |id: usize, entry: &Entry| left.contains(&id) && options.covers(&entry.name);
        if let Some((_, Entry { name, .. })) =
            self.state.all().find(|(id, entry)| entry.imported && is_removed(*id, entry))
        {
            bail!(
                "{name} was imported, and is not in the file, so this would delete it. Nothing was run. Put it under \
                 `resources` as `import` printed it. To leave the thing alone, run: wasmcmd forget {name}"
            );
        }
        let removals = self.deletions(Consent::Required, is_removed).await?;

        // What an earlier run replaced is deleted first, since it may have the name of what is made next. But it waits
        // if values that are yet to come may bring it back.
        let in_use: HashSet<usize> =
            steps.iter().flat_map(|step| [step.predecessor(), step.resumes]).flatten().collect();
        let is_open = |step: &&Step| step.replaces() && step.inputs().is_some_and(Value::has_unknown);
        let undecided: HashSet<&String> = steps.iter().filter(is_open).map(|step| &step.name).collect();
        let is_leftover = |id, entry: &Entry| entry.replaced && options.covers(&entry.name) && !in_use.contains(&id);
        let leftovers = self.deletions(Consent::NotNeeded, is_leftover).await?;
        let (last, first): (Vec<_>, Vec<_>) = leftovers.into_iter().partition(|step| undecided.contains(&step.name));

        // These stay for now, though no diff has said so.
        let has_leftover: HashSet<&String> = first.iter().map(|step| &step.name).collect();
        for (id, entry) in self.state.current() {
            if !options.covers(&entry.name) || (has_leftover.contains(&entry.name) && !left.contains(&id)) {
                self.keep(id).await?;
            }
        }
        let put_off = self.state.all().filter(|(id, entry)| left.contains(id) && !is_removed(*id, entry));
        Ok(([first, steps, removals, last].into_iter().flatten().collect(), put_off.map(|(id, _)| id).collect()))
    }

    /// The steps that delete the `chosen` entries, last first. What can't be known to exist gets none.
    /// `consent` is what each needs, if it runs anything.
    pub async fn deletions(self, consent: Consent, chosen: impl Fn(usize, &Entry) -> bool) -> Result<Vec<Step>> {
        let mut steps = Vec::new();
        for (id, entry @ Entry { name, .. }) in self.state.all().rev().filter(|(id, entry)| chosen(*id, entry)) {
            if entry.protect && !entry.replaced {
                bail!(
                    "{name} is protected, so nothing was run. To delete it, first apply it without `protect`. To keep it under another key, use `aliases`"
                );
            }
            let (ty, record) = self.engine.record(entry)?;
            if !ty.needs_manual_cleanup(&record) {
                let consent = if ty.abilities(&record).deletes { consent } else { Consent::NotNeeded };
                steps.push(Step { consent, ..Step::new(name, ty, Work::Delete { id }, self.plan_delete(id).await?) });
            }
        }
        Ok(steps)
    }

    pub async fn plan_delete(self, id: usize) -> Result<Plan> {
        let engine = self.engine;
        let entry = &self.state.entries[&id];
        let (ty, prior) = engine.record(entry)?;
        let unapplied = engine.safeguards.deciders(&entry.name, engine.types.package_key(entry));
        let request =
            PlanRequest::Delete(DeleteRequest { prior: &prior, unapplied: &unapplied, is_current: !entry.replaced });
        let planning = async |resource: &Resource| engine.provider.plan(resource, request).await;
        engine.on(&entry.name, ty, planning).await.context(|| &entry.name)
    }

    /// Tells the provider that the entry `id` stays.
    pub async fn keep(self, id: usize) -> Result<()> {
        let entry = &self.state.entries[&id];
        let (ty, record) = self.engine.record(entry)?;
        self.engine.provider.plan(&self.engine.quiet(&entry.name, ty), PlanRequest::Keep(&record)).await.map(drop)
    }
}
