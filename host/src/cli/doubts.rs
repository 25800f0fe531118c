//! Tells the user of steps whose outcome isn't known, and tidies away the doubts that are none.

use std::collections::HashMap;

use serde_json::json;

use super::console;
use super::session::Session;
use super::state::Entry;
use super::step::{Step, Work};
use crate::error::Result;
use crate::lifecycle::{Deleted, Unsettled};
use crate::report::inert_name;

/// When a replacement's interrupted create is compared with the resource of its name.
#[derive(Clone, Copy, PartialEq)]
pub enum Moment {
    /// That resource is the older, so the create may have been at work on it.
    BeforeSteps,
    /// That resource has been made since.
    AfterSteps,
}

impl Session<'_> {
    /// Warns of each step that an earlier run didn't see to its end.
    pub fn report_interruptions(&mut self) {
        let marked = self.state.entries.values().filter_map(|entry| Some((&entry.name, entry.doubt()?)));
        let unrecorded = self.state.unrecorded.iter().map(|name| (name, Unsettled::Create));
        let interrupted = marked.chain(unrecorded).filter(|(_, step)| *step != Unsettled::FailedCreate);
        for (name, operation) in interrupted.map(|(name, step)| (name.clone(), step.operation())).collect::<Vec<_>>() {
            console::warn(format!(
                "an earlier run was interrupted during the {operation} of {}, which may be partly done",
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
            let ((kind, attempt), (_, record)) = (self.record(stray)?, self.record(id)?);
            if kind.is_one_thing(&attempt.inputs, &record.inputs) {
                let mut entry = self.state.entries[&id].clone();
                if moment == Moment::BeforeSteps {
                    entry.unsettled.get_or_insert_with(|| Unsettled::Update(String::new()).to_string());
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
            self.state.entries.iter().filter(|(_, entry)| entry.replaced && entry.doubt() == Some(Unsettled::Create))
        {
            found.entry(entry.name.clone()).or_default().push(*id);
        }
        found
    }

    /// The one of the `interrupted` creates that `step` would make again. It is finished, and not deleted.
    pub fn resumed_by(&self, step: &Step<'_>, interrupted: &HashMap<String, Vec<usize>>) -> Result<Option<usize>> {
        let Some(inputs) = step.inputs().filter(|_| step.may_run()) else { return Ok(None) };
        for id in interrupted.get(&step.name).into_iter().flatten() {
            let (kind, attempt) = self.record(*id)?;
            if kind.schema.token() == step.kind.schema.token() && kind.is_one_thing(&attempt.inputs, inputs) {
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
        for (id, entry) in self.state.entries.iter().filter(|(_, entry)| entry.unsettled.is_some()) {
            let (kind, attempt) = self.record(*id)?;
            // A replace makes another thing, and so leaves this one as it is if it can't delete it.
            if steps_by_entry.get(id).is_some_and(|step| !(step.replaces() && kind.is_beyond_reach(&attempt))) {
                continue;
            }
            let made_again = by_name.get(&entry.name).and_then(|step| step.inputs());
            if !made_again.is_some_and(|inputs| kind.is_one_thing(&attempt.inputs, inputs)) {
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
