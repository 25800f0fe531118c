//! What a run does about the steps that an earlier run didn't see to their end.
//!
//! When the create of a replacement is interrupted, the old thing stays the resource. The attempt is stored as a second
//! entry of the same name, flagged `replaced`, so that it is deleted like any leftover. That would be wrong in two
//! cases: when the attempt and the resource are one thing, and when the next plan makes that very thing again.

use std::collections::HashMap;

use super::Engine;
use super::events::Event;
use super::state::{Entry, State};
use super::step::Step;
use crate::model::Result;
use crate::provider::{ImportRequest, Interrupted, Sameness};

/// When an interrupted replacement is compared with the resource of its name.
#[derive(Clone, Copy, PartialEq)]
pub enum Moment {
    /// The resource is the older of the two, so the interrupted create may have changed its thing.
    BeforeSteps,
    AfterSteps,
}

/// Reports each interrupted step, and brings its entry up to date as far as that takes no command.
pub async fn recover(engine: &Engine<'_>, state: &mut State) -> Result<()> {
    let marked = state.entries.values().filter_map(|entry| Some((&entry.name, entry.interrupted.clone()?)));
    let unrecorded = state.unrecorded.iter().map(|name| (name, Interrupted::Create));
    for (name, step) in marked.chain(unrecorded).filter(|(_, step)| *step != Interrupted::FailedCreate) {
        let operation = step.operation();
        engine.observer.notify(match state.running.contains(name) {
            true => Event::Running { name, operation },
            false => Event::Interrupted { name, operation },
        });
    }
    // A killed run's create may have written its id.
    let noted = state.all().filter(|(_, entry)| entry.written.is_some());
    for (id, mut entry) in noted.map(|(id, entry)| (id, entry.clone())).collect::<Vec<_>>() {
        let (ty, attempt) = engine.record(&entry)?;
        let written = entry.written.take().unwrap_or_default().into();
        let request = ImportRequest::Written { attempt: &attempt, written: &written };
        if let Some(found) = engine.provider.import(&engine.quiet(&entry.name, ty), request).await? {
            entry = Entry { replaced: entry.replaced, ..engine.entry(entry.labels(), ty, &found.record)? };
        }
        state.edit(vec![(id, Some(entry))]);
    }
    merge_interrupted_replacements(engine, state, Moment::BeforeSteps)
}

/// Drops each interrupted replacement that is the same thing as the resource of its name. Deleting the attempt would
/// delete the resource's thing.
pub fn merge_interrupted_replacements(engine: &Engine<'_>, state: &mut State, moment: Moment) -> Result<()> {
    let attempts = state.all().filter(|(_, entry)| entry.replaced && entry.is_unfinished_create());
    let attempts: Vec<usize> = attempts.map(|(id, _)| id).collect();
    if attempts.is_empty() {
        return Ok(());
    }
    let current: HashMap<String, usize> = state.current().map(|(id, entry)| (entry.name.clone(), id)).collect();
    for attempt in attempts {
        let Some(&id) = current.get(&state.entries[&attempt].name) else { continue };
        let mut entry = state.entries[&id].clone();
        let attempted = engine.identity(&state.entries[&attempt])?;
        let own = engine.identity(&entry)?;
        if attempted.compare(&own) == Sameness::Same || attempted.has_output_id_of(&own) {
            if moment == Moment::BeforeSteps {
                entry.interrupted.get_or_insert(Interrupted::Update(String::new()));
            }
            state.edit(vec![(attempt, None), (id, Some(entry))]);
        }
    }
    Ok(())
}

/// The interrupted create, among the `leftovers` of its name, of the very thing that `step` makes.
pub fn resumed_by(engine: &Engine<'_>, state: &State, step: &Step, leftovers: &[usize]) -> Result<Option<usize>> {
    for id in leftovers.iter().rev() {
        let entry = &state.entries[id];
        if entry.interrupted == Some(Interrupted::Create) && step.makes().is_some() && is_thing_of(engine, entry, step)?
        {
            return Ok(Some(*id));
        }
    }
    Ok(None)
}

/// Whether the thing of `entry` is the one that `step` makes or keeps.
fn is_thing_of(engine: &Engine<'_>, entry: &Entry, step: &Step) -> Result<bool> {
    let (Some(inputs), true) = (step.inputs(), entry.kind == step.ty.schema.token()) else { return Ok(false) };
    Ok(engine.identity(entry)?.compare(&engine.identity_of_new(&step.name, &step.ty, inputs)) == Sameness::Same)
}

/// The names of the things that an interrupted create may have made, and that none of the `steps` will find out about.
pub fn needing_manual_cleanup(engine: &Engine<'_>, state: &State, steps: &[Step]) -> Result<Vec<String>> {
    let by_entry: HashMap<usize, &Step> =
        steps.iter().filter_map(|step| Some((step.deletes().or(step.predecessor())?, step))).collect();
    let by_name: HashMap<&String, &Step> =
        steps.iter().filter(|step| step.may_run()).map(|step| (&step.name, step)).collect();
    let mut names = Vec::new();
    for (id, entry) in
        state.all().filter(|(_, entry)| entry.is_unfinished_create() && engine.options.covers(&entry.name))
    {
        let (ty, attempt) = engine.record(entry)?;
        // A replace makes another thing, and so leaves this one as it is if it can't delete it.
        if by_entry.get(&id).is_some_and(|step| !(step.replaces() && ty.needs_manual_cleanup(&attempt))) {
            continue;
        }
        if by_name.get(&entry.name).map(|step| is_thing_of(engine, entry, step)).transpose()? != Some(true) {
            names.push(entry.name.clone());
        }
    }
    Ok(names)
}
