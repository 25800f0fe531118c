//! Tells the user of steps whose outcome isn't known, and tidies away the doubts that are none.

use std::collections::HashMap;

use serde_json::json;

use super::planner::step::{Step, Work};
use super::run::{Labels, Session};
use super::state::Entry;
use crate::frontends::cli::console;
use crate::model::error::Result;
use crate::output::inert_name;
use crate::provider::{Deleted, Interrupted, Sameness};

/// When a replacement's interrupted create is compared with the resource of its name.
#[derive(Clone, Copy, PartialEq)]
pub enum Moment {
    /// That resource is the older, so the create may have been at work on it.
    BeforeSteps,
    /// That resource has been made since.
    AfterSteps,
}

impl Session<'_> {
    /// Puts into its record the id that a killed run's create had written.
    pub fn take_in_written_ids(&mut self) -> Result<()> {
        let noted = self.state.entries.iter().filter(|(_, entry)| entry.written.is_some());
        for (id, mut entry) in noted.map(|(id, entry)| (*id, entry.clone())).collect::<Vec<_>>() {
            let ((kind, attempt), written) = (self.record(id)?, entry.written.take().unwrap_or_default().into());
            if let Some(record) = self.quiet(&entry.name, kind).with_written_id(&attempt, &written) {
                entry = Entry { replaced: entry.replaced, ..self.entry(Labels::of(&entry), kind, &record)? };
            }
            self.state.edit(vec![(id, Some(entry))]);
        }
        Ok(())
    }

    /// Whether the thing of the entry `id` is the one that `step` makes or keeps.
    fn is_thing_of(&self, id: usize, step: &Step<'_>) -> Result<bool> {
        let Some(inputs) = step.inputs() else { return Ok(false) };
        let ((kind, attempt), new) = (self.record(id)?, self.quiet(&step.name, step.kind));
        let is_same_kind = kind.schema.token() == step.kind.schema.token();
        Ok(is_same_kind
            && self.quiet(&step.name, kind).identity(&attempt).compare(&new.identity_of_new(inputs)) == Sameness::Same)
    }

    /// Warns of each step that an earlier run didn't see to its end.
    pub fn report_interruptions(&mut self) {
        let marked = self.state.entries.values().filter_map(|entry| Some((&entry.name, entry.doubt()?)));
        let unrecorded = self.state.unrecorded.iter().map(|name| (name, Interrupted::Create));
        let interrupted = marked.chain(unrecorded).filter(|(_, step)| *step != Interrupted::FailedCreate);
        for (name, operation) in interrupted.map(|(name, step)| (name.clone(), step.operation())).collect::<Vec<_>>() {
            console::warn(format!(
                "an earlier run was interrupted during the {operation} of {}, or failed in it, so it may be partly done",
                inert_name(&name)
            ));
            self.note("interrupted", || json!({"name": name, "operation": operation}));
        }
    }

    /// Drops each interrupted create that stands for the same thing as the resource of its name.
    /// Deleting it would delete that.
    pub fn absorb_strays(&mut self, moment: Moment) -> Result<()> {
        let is_stray = |entry: &Entry| entry.replaced && entry.doubt().is_some_and(|step| step.is_create());
        let strays: Vec<usize> =
            self.state.entries.iter().filter(|(_, entry)| is_stray(entry)).map(|(id, _)| *id).collect();
        let live = self.state.entries.iter().filter(|(_, entry)| !strays.is_empty() && !entry.replaced);
        let live: HashMap<String, usize> = live.map(|(id, entry)| (entry.name.clone(), *id)).collect();
        for stray in strays {
            let Some(&id) = live.get(&self.state.entries[&stray].name) else { continue };
            let [attempt, own] = [self.identity(stray)?, self.identity(id)?];
            if attempt.compare(&own) == Sameness::Same || attempt.has_output_id_of(&own) {
                let mut entry = self.state.entries[&id].clone();
                if moment == Moment::BeforeSteps {
                    entry.unsettled.get_or_insert_with(|| Interrupted::Update(String::new()).to_string());
                }
                self.state.edit(vec![(stray, None), (id, Some(entry))]);
            }
        }
        Ok(())
    }

    /// The interrupted creates of replacements, each with its resource's name.
    pub fn interrupted_replacements(&self) -> HashMap<String, Vec<usize>> {
        let mut found: HashMap<String, Vec<usize>> = HashMap::new();
        for (id, entry) in
            self.state.entries.iter().filter(|(_, entry)| entry.replaced && entry.doubt() == Some(Interrupted::Create))
        {
            found.entry(entry.name.clone()).or_default().push(*id);
        }
        found
    }

    /// The one of the `interrupted` creates that `step` would make again. It is finished, and not deleted.
    pub fn resumed_by(&self, step: &Step<'_>, interrupted: &HashMap<String, Vec<usize>>) -> Result<Option<usize>> {
        for id in interrupted.get(&step.name).into_iter().flatten().filter(|_| step.makes().is_some()) {
            if self.is_thing_of(*id, step)? {
                return Ok(Some(*id));
            }
        }
        Ok(None)
    }

    /// The names of the things that may have been made, and that none of the `steps` will find out about.
    pub fn left_in_doubt(&self, steps: &[Step<'_>]) -> Result<Vec<String>> {
        let entry_of =
            |step: &Step<'_>| if let Work::Delete { id } = step.work { Some(id) } else { step.predecessor() };
        let steps_by_entry: HashMap<usize, &Step<'_>> =
            steps.iter().filter_map(|step| Some((entry_of(step)?, step))).collect();
        let by_name: HashMap<&String, &Step<'_>> =
            steps.iter().filter(|step| step.may_run()).map(|step| (&step.name, step)).collect();
        let mut names = Vec::new();
        for (id, entry) in
            self.state.entries.iter().filter(|(_, entry)| entry.doubt().is_some_and(|step| step.is_create()))
        {
            let (kind, attempt) = self.record(*id)?;
            // A replace makes another thing, and so leaves this one as it is if it can't delete it.
            if steps_by_entry.get(id).is_some_and(|step| !(step.replaces() && kind.is_beyond_reach(&attempt))) {
                continue;
            }
            let is_made_again = by_name.get(&entry.name).map(|step| self.is_thing_of(*id, step)).transpose()?;
            if is_made_again != Some(true) {
                names.push(entry.name.clone());
            }
        }
        Ok(names)
    }

    /// Says that a thing may exist which no command of ours may delete, and how to go on. It is said once in a run.
    pub fn warn_of_unknown_thing(&mut self, name: &str) {
        if self.warned_of.insert(name.into()) {
            let name = inert_name(name);
            console::warn(format!("{name}: {}. Then run: wasmcmd forget {name}", Deleted::UNKNOWN_ADVICE));
        }
    }
}
