//! The things that a run is going to delete, and what that means for the things that it makes.

use std::collections::HashSet;

use super::step::{Step, Work};
use crate::config::yaml::Document;
use crate::decide::Action;
use crate::engine::file::resource_path;
use crate::engine::run::Session;
use crate::model::error::Result;
use crate::provider::{IdentityIndex, Precheck, Sameness};

/// The entries that have a `delete` and are on their way out, found by their things.
#[derive(Default)]
pub struct Doomed {
    /// Each one's number in the state.
    pub index: IdentityIndex<usize>,
    /// Those that have left the file. The others have been replaced, or will be.
    removals: HashSet<usize>,
    /// Those whose replace the plan hasn't come to yet.
    pub standing: HashSet<usize>,
    /// Those of them that are sure to be deleted before their replacement is made, and so can go sooner.
    going_first: HashSet<usize>,
}

/// What must happen before a step makes its thing.
#[derive(Default)]
pub struct Clearance {
    /// The entries that are deleted first.
    pub first: Vec<usize>,
    /// The other resources among them.
    waits_for: Vec<String>,
    precheck: Option<(Precheck, String)>,
}

impl Clearance {
    /// Puts it into the plan.
    pub fn note_in(self, step: &mut Step<'_>) {
        (step.waits_for, step.precheck) = (self.waits_for, self.precheck.or(step.precheck.take()));
    }
}

impl Session<'_> {
    /// What `steps` delete. `put_off` is the entries that have left the file, and that `--target` leaves for later.
    pub fn doomed_by(&self, steps: &[Step<'_>], put_off: &[usize]) -> Result<Doomed> {
        let mut doomed = Doomed { removals: put_off.iter().copied().collect(), ..Doomed::default() };
        let mut all = put_off.to_vec();
        for step in steps {
            match step.work {
                Work::Delete { id } => {
                    doomed.removals.extend((!self.state.entries[&id].replaced).then_some(id));
                    all.push(id);
                }
                _ => {
                    let replaced = step.reverts.or(step.predecessor().filter(|_| step.replaces()));
                    doomed.standing.extend(replaced);
                    let is_sure = step.provisional.is_none() && step.action() == Action::DeleteThenCreate.name();
                    doomed.going_first.extend(replaced.filter(|_| is_sure));
                    all.extend(replaced);
                }
            }
        }
        for id in all {
            let ((kind, record), name) = (self.record(id)?, &self.state.entries[&id].name);
            if kind.kind.has_delete(&record) && !kind.is_beyond_reach(&record) {
                doomed.index.insert(self.quiet(name, kind).identity(&record), id);
            }
        }
        Ok(doomed)
    }

    /// Compares the thing that `step` makes with the `doomed` ones. Fails if one is the same thing under another key,
    /// or must be deleted first and can't be.
    pub async fn clearance_for(&self, document: &Document, step: &Step<'_>, doomed: &Doomed) -> Result<Clearance> {
        let (new, mut way) = (self.quiet(&step.name, step.kind), Clearance::default());
        let Some(inputs) = step.inputs().filter(|_| step.may_run() && !doomed.index.is_empty()) else { return Ok(way) };
        let identity = new.identity_of_new(inputs);
        if identity.awaits_inputs() {
            return Ok(way);
        }
        // A replacement that stays where its predecessor was comes no nearer to any other thing.
        let earlier = step.predecessor().filter(|id| self.state.entries.contains_key(id));
        let earlier = earlier.map(|id| self.identity(id)).transpose()?;
        let stays = earlier
            .as_ref()
            .is_some_and(|earlier| earlier.has_location_of(&identity) && earlier.has_names_of(&identity));
        for (sameness, _, &id) in doomed.index.matches(&identity) {
            let is_own = [step.predecessor(), step.resumes].contains(&Some(id));
            let Some(entry) = self.state.entries.get(&id).filter(|_| !is_own) else { continue };
            let (old, is_removal) = (&entry.name, doomed.removals.contains(&id));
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
            let (kind, record) = self.record(id)?;
            let (other, is_standing) = (self.quiet(old, kind), doomed.standing.contains(&id));
            let theirs = other.identity(&record);
            let takes_a_value = identity.takes_a_value_of(&theirs, earlier.as_ref());
            let precheck = match step.makes() {
                Some(_) => new.order_after(&other, &record, inputs).await.precheck,
                // An update comes to another thing only by a value that it takes over.
                None if takes_a_value => Precheck::None,
                None => continue,
            };
            match precheck {
                Precheck::None if is_standing && takes_a_value && doomed.going_first.contains(&id) => {
                    way.waits_for.push(old.clone());
                    way.first.push(id);
                }
                Precheck::None
                    if is_standing && !(identity.has_location_of(&theirs) && identity.has_names_of(&theirs)) => {}
                Precheck::None if is_standing => {
                    return refuse(format!(
                        "it may be the thing that {old} has now, which is replaced further down. Put it below {old}, \
                         or apply that replace first"
                    ));
                }
                Precheck::None if !self.choices.covers(old) => {
                    return refuse(format!(
                        "it may be the same thing as {old}, which has left the file, and must be deleted first. \
                         Add --target {old}, or if you renamed it, `aliases: [{old}]`"
                    ));
                }
                Precheck::None => {
                    way.waits_for.push(old.clone());
                    way.first.push(id);
                }
                precheck => way.precheck = Some((precheck, old.clone())),
            }
        }
        Ok(way)
    }
}
