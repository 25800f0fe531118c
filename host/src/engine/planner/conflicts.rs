//! The things that a run is going to delete, and what that means for the things that it makes.

use std::collections::HashSet;

use super::Planner;
use crate::config::yaml::Document;
use crate::decide::Action;
use crate::engine::file::resource_path;
use crate::engine::step::Step;
use crate::model::Result;
use crate::provider::{IdentityIndex, Plan, PlanRequest, Precheck, Replaces, Sameness};

/// The entries that have a `delete` and are on their way out, found by their things.
#[derive(Default)]
pub struct Doomed {
    /// Each one's number in the state.
    pub index: IdentityIndex<usize>,
    /// Those that have left the file. The others have been replaced, or will be.
    removals: HashSet<usize>,
    /// Those whose replace the plan hasn't come to yet.
    standing: HashSet<usize>,
    /// Those of them that are sure to be deleted before their replacement is made, and so can go sooner.
    going_first: HashSet<usize>,
}

/// What must happen before a step makes its thing.
#[derive(Default)]
pub struct Clearance {
    pub first: Vec<usize>,
    /// The other resources among them.
    waits_for: Vec<String>,
    /// A plan for the new thing, in which `read` first makes sure that it isn't one of the doomed ones.
    checked_create: Option<Plan>,
}

impl Clearance {
    pub fn note_in(self, step: &mut Step) {
        step.waits_for = self.waits_for;
        if let Some(plan) = self.checked_create {
            *step.replacement.as_deref_mut().unwrap_or(&mut step.plan) = plan;
        }
    }
}

impl Doomed {
    /// What `steps` delete. `put_off` is the entries that have left the file, and that `--target` leaves for later.
    pub fn by(Planner { engine, state }: Planner<'_>, steps: &[Step], put_off: &[usize]) -> Result<Doomed> {
        let mut doomed = Doomed { removals: put_off.iter().copied().collect(), ..Doomed::default() };
        let mut all = put_off.to_vec();
        for step in steps {
            if let Some(id) = step.deletes() {
                doomed.removals.extend((!state.entries[&id].replaced).then_some(id));
                all.push(id);
            } else if let Some(id) = if step.replaces() { step.predecessor() } else { step.reverts } {
                let is_sure = step.provisional.is_none() && step.action() == Action::DeleteThenCreate.name();
                doomed.standing.insert(id);
                doomed.going_first.extend(is_sure.then_some(id));
                all.push(id);
            }
        }
        for id in all {
            let (ty, record) = engine.record(&state.entries[&id])?;
            if ty.abilities(&record).deletes && !ty.needs_manual_cleanup(&record) {
                doomed.index.insert(engine.provider.identify(&engine.quiet(&state.entries[&id].name, ty), &record), id);
            }
        }
        Ok(doomed)
    }

    pub fn pass(&mut self, step: &Step) {
        step.reverts.or(step.predecessor()).map(|id| self.standing.remove(&id));
    }

    /// Compares the thing that `step` makes with the doomed ones. Fails if one is the same thing under another key,
    /// or must be deleted first and can't be.
    pub async fn clearance_for(&self, planner: Planner<'_>, document: &Document, step: &Step) -> Result<Clearance> {
        let Planner { engine, state } = planner;
        let mut way = Clearance::default();
        let (Some(inputs), true) = (step.inputs(), step.may_run() && !self.index.is_empty()) else { return Ok(way) };
        let identity = engine.identity_of_new(&step.name, &step.ty, inputs);
        if identity.awaits_inputs() {
            return Ok(way);
        }
        // A replacement that stays where its predecessor was comes no nearer to any other thing.
        let earlier = step.predecessor().and_then(|id| state.entries.get(&id));
        let earlier = earlier.map(|entry| engine.identity(entry)).transpose()?;
        let stays = earlier
            .as_ref()
            .is_some_and(|earlier| earlier.has_location_of(&identity) && earlier.has_names_of(&identity));
        for (sameness, _, &id) in self.index.matches(&identity) {
            let is_own = [step.predecessor(), step.resumes].contains(&Some(id));
            let (Some(entry), false) = (state.entries.get(&id), is_own) else { continue };
            let old = &entry.name;
            let is_removal = self.removals.contains(&id);
            let refuse = |reason: String| Err(document.error(&resource_path(&step.name), reason));
            // The old thing of its own key goes first, as it would have in the run that replaced it.
            if entry.replaced && *old == step.name && step.makes().is_some() && sameness != Sameness::UntilOutputs {
                way.first.push(id);
                continue;
            } else if sameness == Sameness::Same && is_removal && step.predecessor().is_none() {
                return refuse(format!(
                    "it is the same thing as {old}, which has left the file, and whose `delete` would remove it. If you \
                     renamed it, add `aliases: [{old}]`. To start afresh, first apply the file with neither"
                ));
            } else if sameness != Sameness::Unknown || stays {
                continue;
            }
            let is_standing = self.standing.contains(&id);
            let theirs = engine.identity(entry)?;
            let takes_a_value = identity.takes_a_value_of(&theirs, earlier.as_ref());
            if step.makes().is_some() {
                let (ty, record) = engine.record(entry)?;
                let other = engine.quiet(old, ty);
                let request = PlanRequest::Create(inputs.clone(), Replaces::Other(&other, &record));
                let plan = engine.provider.plan(&engine.quiet(&step.name, &step.ty), request).await?;
                if plan.order.precheck != Precheck::None {
                    way.checked_create = Some(plan);
                    continue;
                }
            } else if !takes_a_value {
                // An update comes to another thing only by a value that it takes over.
                continue;
            }
            if is_standing && !(takes_a_value && self.going_first.contains(&id)) {
                if identity.has_location_of(&theirs) && identity.has_names_of(&theirs) {
                    return refuse(format!(
                        "it may be the thing that {old} has now, which is replaced further down. Put it below {old}, \
                         or apply that replace first"
                    ));
                }
            } else if !engine.options.covers(old) {
                return refuse(format!(
                    "it may be the same thing as {old}, which has left the file, and must be deleted first. \
                     Add --target {old}, or if you renamed it, `aliases: [{old}]`"
                ));
            } else {
                way.waits_for.push(old.clone());
                way.first.push(id);
            }
        }
        Ok(way)
    }
}
