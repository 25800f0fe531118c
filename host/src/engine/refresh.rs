//! `refresh`: runs each resource's `read`, and records what it finds.

use super::Engine;
use super::events::Event;
use super::state::State;
use crate::model::{Context, Result};
use crate::provider::{ReadRequest, Resource};

pub async fn refresh(engine: &Engine<'_>, state: &mut State) -> Result<()> {
    let targets = state.current().filter(|(_, entry)| engine.options.covers(&entry.name));
    for id in targets.map(|(id, _)| id).collect::<Vec<_>>() {
        let stored = state.entries[&id].clone();
        let (ty, record) = engine.record(&stored)?;
        let read = async |resource: &Resource| engine.provider.read(resource, ReadRequest::Recorded(&record)).await;
        let found = engine.on(&stored.name, ty, read).await.context(|| &stored.name)?;
        engine.observer.notify(Event::Refreshed { name: &stored.name, ty, found: &found });
        if found.is_changed {
            let entry = found.record.map(|fresh| engine.entry(stored.labels(), ty, &fresh)).transpose()?;
            state.finish(vec![(id, entry)])?;
        }
    }
    Ok(())
}
