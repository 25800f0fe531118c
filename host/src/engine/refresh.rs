//! `refresh`: runs each resource's `read`, and records what it finds. One that fails doesn't stop the others.

use std::collections::BTreeMap;

use futures_util::{StreamExt, stream};

use super::Engine;
use super::events::Event;
use super::failures::Failures;
use super::state::{Entry, State};
use crate::model::{Cause, Error, Result};
use crate::provider::{ReadRequest, ReadResponse, Resource};

/// How many machines are read side by side. The resources of one are read in order.
const MACHINES_AT_ONCE: usize = 16;

/// Returns the resources that couldn't be read.
pub async fn refresh(engine: &Engine<'_>, state: &mut State) -> Result<Failures> {
    let mut by_machine: BTreeMap<String, Vec<(usize, &Entry)>> = BTreeMap::new();
    for (id, entry) in state.current().filter(|(_, entry)| engine.options.covers(&entry.name)) {
        by_machine.entry(engine.identity(entry)?.machine.address).or_default().push((id, entry));
    }
    let reading = stream::iter(by_machine.into_values()).map(|entries| read_machine(engine, entries));
    let mut found: Vec<_> = reading.buffer_unordered(MACHINES_AT_ONCE).concat().await;
    found.sort_by_key(|(id, _)| *id);

    let mut failures = Failures::default();
    let mut edits = Vec::new();
    for (id, outcome) in found {
        let entry @ Entry { name, .. } = &state.entries[&id];
        let ty = engine.types.of(entry)?;
        match outcome {
            Ok(found) => {
                engine.observer.notify(Event::Refreshed { name, ty, found: &found });
                if found.is_changed {
                    edits.push((id, found.record.map(|fresh| engine.entry(entry.labels(), ty, &fresh)).transpose()?));
                }
            }
            Err(error) => {
                let error = error.reword(|words| format!("{name}: {words}"));
                engine.observer.notify(Event::NotRefreshed { name, ty, error: &error });
                failures.add(name, error);
            }
        }
    }
    if !edits.is_empty() {
        state.finish(edits)?;
    }
    Ok(failures)
}

async fn read_machine(engine: &Engine<'_>, entries: Vec<(usize, &Entry)>) -> Vec<(usize, Result<ReadResponse>)> {
    let mut found = Vec::new();
    // A host that is down is waited for once.
    let mut unreachable: Option<Error> = None;
    for (id, entry) in entries {
        let reading = async {
            let (ty, record) = engine.record(entry)?;
            if let Some(error) = &unreachable {
                return Err(error.clone());
            }
            let read = async |resource: &Resource| engine.provider.read(resource, ReadRequest::Recorded(&record)).await;
            engine.on(&entry.name, ty, read).await
        };
        let outcome = reading.await;
        let is_stopped = outcome.is_err() && engine.provider.services().is_cancelled();
        if let Err(error) = &outcome
            && matches!(error.cause(), Cause::Unreachable { .. })
        {
            unreachable = Some(error.clone());
        }
        found.push((id, outcome));
        if is_stopped {
            break;
        }
    }
    found
}
