//! The planner works out every step before any runs, so that a mistake or a refusal stops all of them. It only reads
//! the state.

pub mod aliases;
pub mod conflicts;
mod deletes;
pub mod outputs;
mod resource;
pub mod saved_plan;

use std::collections::{HashMap, HashSet};

use self::conflicts::Doomed;
use self::outputs::{Handovers, ResolvedOutputs};
use self::resource::relabelling;
use super::file::ResourceFile;
use super::file::references::Reference;
use super::state::State;
use super::{Engine, recovery};
use crate::engine::step::Step;
use crate::model::{Result, bail};
use crate::provider::Record;

#[derive(Clone, Copy)]
pub struct Planner<'a> {
    pub engine: &'a Engine<'a>,
    pub state: &'a State,
}

impl Planner<'_> {
    /// The steps that bring the state to `file`, in the order in which they will run. The file's resources move into
    /// them. `old_names` is what [`aliases::follow`] returned.
    pub async fn plan(self, file: &mut ResourceFile, old_names: &HashMap<String, String>) -> Result<Vec<Step>> {
        let Planner { engine, state } = self;
        outputs::check_references(engine, file)?;
        let mut current: HashMap<&str, usize> = state.current().map(|(id, entry)| (entry.name.as_str(), id)).collect();
        let references = file.resources.iter().flat_map(|each| &each.references);
        let producers: HashSet<String> = references.map(|each| each.output.resource.clone()).collect();
        let leftovers = self.leftovers();
        let mut steps = Vec::with_capacity(file.resources.len());
        let mut handed = Handovers::new();
        let mut files_may_come = !leftovers.is_empty();
        for wanted in std::mem::take(&mut file.resources) {
            if engine.provider.services().is_cancelled() {
                bail!("interrupted; nothing was run");
            }
            let id = current.remove(wanted.name.as_str());
            let is_producer = producers.contains(&wanted.name);
            if !engine.options.covers(&wanted.name) {
                if let Some(id) = id
                    && is_producer
                {
                    handed.insert(wanted.name, ResolvedOutputs::recorded(engine, &state.entries[&id])?);
                }
                continue;
            }
            let awaits_files =
                files_may_come && wanted.ty.abilities(&Record::new(wanted.inputs.clone())).reads_local_files;
            let is_open = |each: &Reference| handed.get(&each.output.resource).is_some_and(|each| each.is_open);
            let is_provisional = awaits_files || wanted.references.iter().any(is_open);
            let earlier = leftovers.get(&wanted.name).map_or(&[][..], Vec::as_slice);
            let given = outputs::wired_inputs(engine, &file.document, &wanted, &handed)?;
            let mut step = self.plan_resource(&file.document, &wanted, &given, id, earlier, awaits_files).await?;
            if let Some(old_name) = old_names.get(&wanted.name) {
                step.relabelled.push(relabelling("key", old_name.as_str(), wanted.name.as_str()));
            }
            step.resumes = recovery::resumed_by(engine, state, &step, earlier)?;
            step.provisional = is_provisional.then(|| Box::new(wanted));
            if is_producer {
                handed.insert(step.name.clone(), ResolvedOutputs::after(engine, state, &step).await?);
            }
            files_may_come |= step.may_run();
            steps.push(step);
        }
        let (mut steps, put_off) = self.add_deletes(steps, &current.into_values().collect()).await?;
        let mut doomed = Doomed::by(self, &steps, &put_off)?;
        for step in &mut steps {
            doomed.clearance_for(self, &file.document, step).await?.note_in(step);
            doomed.pass(step);
        }
        Ok(steps)
    }

    /// The things that earlier runs replaced and have yet to delete, by their resource's name, newest first.
    pub fn leftovers(self) -> HashMap<String, Vec<usize>> {
        let mut found: HashMap<String, Vec<usize>> = HashMap::new();
        for (id, entry) in self.state.all().rev().filter(|(_, entry)| entry.replaced) {
            found.entry(entry.name.clone()).or_default().push(id);
        }
        found
    }
}
