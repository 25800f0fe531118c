//! Works out every step before any runs, so that a mistake or a refusal stops all of them.

use std::collections::{HashMap, HashSet};

use super::file::{FileResource, ResourceFile, ResourceOptions, resource_path};
use super::references::Reference;
use super::secret_env::keep_unset;
use super::session::Session;
use super::state::Entry;
use super::step::{Displaced, Step, Work, file_inputs};
use super::wiring::Handovers;
use crate::decide::Action;
use crate::error::{Context, Result, bail};
use crate::inputs::Running;
use crate::lifecycle::{NameSource, Outline, Resource};
use crate::report::Log;
use crate::value::{Change, Path, Value};
use crate::yaml::Document;

impl<'a> Session<'a> {
    /// Gives the state's entries the names of the resources whose `aliases` have theirs. Returns
    /// each old name by the new.
    pub fn follow_aliases(&mut self, file: &ResourceFile<'_>) -> Result<HashMap<String, String>> {
        let aliases =
            file.resources.iter().flat_map(|each| each.options.aliases.iter().map(|alias| (alias, &each.name)));
        let new_names: HashMap<&String, &String> = aliases.collect();
        let (mut old_names, mut renamed) = (HashMap::new(), Vec::new());
        for (id, entry) in &self.state.entries {
            let name = *new_names.get(&entry.name).unwrap_or(&&entry.name);
            if *name != entry.name {
                renamed.push((*id, Some(Entry { name: name.clone(), ..entry.clone() })));
            }
            if let Some(other) = (!entry.replaced).then(|| old_names.insert(name.clone(), entry.name.clone())).flatten()
            {
                let reason = format!(
                    "the state has both {other} and {}, and this can be only one. Remove the alias, \
                     or run `wasmcmd forget` for the other",
                    entry.name
                );
                return Err(file.document.error(&resource_path(name).key(ResourceOptions::ALIASES), reason));
            }
        }
        if !renamed.is_empty() {
            self.state.edit(renamed);
        }
        old_names.retain(|new, old| new != old);
        Ok(old_names)
    }

    /// The steps that bring the state to `file`, in the order in which they will run.
    pub async fn plan(
        &self,
        file: &mut ResourceFile<'a>,
        old_names: &HashMap<String, String>,
    ) -> Result<Vec<Step<'a>>> {
        self.check_references(file)?;
        let current = self.state.entries.iter().filter(|(_, entry)| !entry.replaced);
        let mut current: HashMap<&str, usize> = current.map(|(id, entry)| (entry.name.as_str(), *id)).collect();
        let references = file.resources.iter().flat_map(|each| &each.references);
        let producers: HashSet<String> = references.map(|each| each.output.resource.clone()).collect();
        // What an earlier run replaced is deleted first: it may have the name of what is made next.
        let mut steps = self.deletions(|_, entry| entry.replaced && self.choices.covers(&entry.name))?;
        let (mut files_may_come, interrupted) = (!steps.is_empty(), self.interrupted_replacements());
        let mut handed = Handovers::new();
        for wanted in std::mem::take(&mut file.resources) {
            if self.services.is_cancelled() {
                bail!("interrupted; nothing was run");
            }
            let (id, is_producer) = (current.remove(wanted.name.as_str()), producers.contains(&wanted.name));
            if !self.choices.covers(&wanted.name) {
                let recorded = id.filter(|_| is_producer).map(|id| self.handed_now(id)).transpose()?;
                handed.extend(recorded.map(|recorded| (wanted.name, recorded)));
                continue;
            }
            let awaits_files = files_may_come && wanted.kind.kind.reads_local_files(&wanted.inputs);
            let is_open = |each: &Reference| handed.get(&each.output.resource).is_some_and(|each| each.is_open);
            let is_provisional = awaits_files || wanted.references.iter().any(is_open);
            let mut step = self.plan_one(&file.document, &wanted, id, &handed, awaits_files).await?;
            if let Some(old_name) = old_names.get(&wanted.name) {
                step.relabelled.push(relabelling("key", old_name.as_str(), wanted.name.as_str()));
            }
            step.resumes = self.resumed_by(&step, &interrupted)?;
            if let Some(resumed) = step.resumes {
                steps.retain(|earlier| !matches!(earlier.work, Work::Delete { id } if id == resumed));
            }
            step.provisional = is_provisional.then(|| Box::new(wanted));
            if is_producer {
                handed.insert(step.name.clone(), self.handed_after(&step).await?);
            }
            files_may_come |= step.may_run();
            steps.push(step);
        }
        let has_left = |id: usize, entry: &Entry| current.get(entry.name.as_str()) == Some(&id);
        let mut removals = self.deletions(|id, entry| has_left(id, entry) && self.choices.covers(&entry.name))?;
        // A removal that --target puts off is as much a twin as one that runs now.
        let all_removals = self.state.entries.iter().filter(|(id, entry)| has_left(**id, entry)).map(|(id, _)| *id);
        self.check_for_twins(&file.document, &steps, all_removals)?;
        self.ask_guards(&mut removals).await?;
        steps.extend(removals);
        Ok(steps)
    }

    /// The step for one resource of the file. `id` is its entry in the state, if it has one. `handed` has the
    /// outputs that it takes, and `awaits_files` is whether an earlier step may still write its files.
    pub async fn plan_one(
        &self,
        document: &Document,
        wanted: &FileResource<'a>,
        id: Option<usize>,
        handed: &Handovers,
        awaits_files: bool,
    ) -> Result<Step<'a>> {
        let given = self.wired_inputs(document, wanted, handed)?;
        let planning = async |resource: Resource<'_>| {
            let must_replace = self.choices.replace.contains(&wanted.name);
            let resource = resource.with_files_to_come(awaits_files).with_replace_demanded(must_replace);
            let (work, outline) = self.plan_work(&resource, document, wanted, &given, id).await?;
            let refusal = match &work {
                Work::Create { inputs, .. } => resource.refusal_of_create(inputs).await.context(|| &wanted.name)?,
                _ => None,
            };
            Result::<_>::Ok(Step { outline, refusal, ..Step::new(&wanted.name, wanted.kind, work) })
        };
        let mut step = Step { protect: wanted.options.protect, ..self.on(&wanted.name, wanted.kind, planning).await? };
        if let (Work::Create { displaced: Some(old), .. }, None) = (&step.work, &step.refusal) {
            step.refusal = self.refusal_of_delete(old.id).await?;
        }
        if id.is_some_and(|id| self.state.entries[&id].protect != step.protect) {
            step.relabelled.push(relabelling(ResourceOptions::PROTECT, !step.protect, step.protect));
        }
        Ok(step)
    }

    async fn plan_work(
        &self,
        resource: &Resource<'_>,
        document: &Document,
        wanted @ FileResource { name, kind, .. }: &FileResource<'_>,
        given: &Value,
        id: Option<usize>,
    ) -> Result<(Work, Outline)> {
        let check = async |source: NameSource| {
            let checked = resource.check(&self.kinds.built_in, given.clone(), &source).await;
            checked.map_err(|mistakes| document.blame_all(&wanted.inputs_path(), &mistakes))
        };
        let Some(id) = id else {
            let inputs = check(NameSource::default()).await?;
            let outline = resource.outline_of_create(&inputs);
            return Ok((Work::Create { inputs, displaced: None }, outline));
        };
        let (old_kind, record) = self.record(id)?;
        if let Some(reason) = self.kinds.why_displaced(&self.state.entries[&id], kind) {
            self.check_replaceable(document, wanted, id)?;
            let inputs = check(NameSource::default()).await?;
            let displaced = Displaced { id, goes_first: old_kind.shares_name(&record.inputs, kind, &inputs), reason };
            let mut outline = resource.outline_of_create(&inputs);
            let deletes = self.resource(name, old_kind, Log::open().0).outline_of_delete(&record).commands;
            let position = if displaced.goes_first { 0 } else { outline.commands.len() };
            outline.commands.splice(position..position, deletes);
            return Ok((Work::Create { inputs, displaced: Some(displaced) }, outline));
        }
        let was_generated = self.state.entries[&id].generated_name;
        let mut inputs =
            check(if was_generated { NameSource::recorded_in(&record.inputs) } else { NameSource::default() }).await?;
        if self.choices.without_secrets {
            keep_unset(&mut inputs, &record.inputs);
        }
        let decision = resource.diff(&record, &inputs, &[]).await.context(|| name)?;
        let outline = resource.outline_of_change(&record, &inputs, &decision.verdict);
        if decision.verdict.action.replaces() {
            // A worst case for values that are yet to come is no reason to stop.
            if !inputs.has_unknown() {
                self.check_replaceable(document, wanted, id)?;
            }
            // As the engine does, check again with nothing old, which draws a new name.
            inputs = check(NameSource::default()).await?;
        } else if decision.verdict.action == Action::Keep {
            // A plan of thousands of unchanged resources needn't hold all of their inputs.
            let needed = file_inputs(kind).chain([Running::SANDBOX]).map(|key| (key, inputs.take(key)));
            inputs = needed.filter(|(_, value)| !value.is_null()).collect();
        }
        Ok((Work::Change { id, inputs, decision: Box::new(decision) }, outline))
    }
}

fn relabelling<T: Into<Value>>(label: &str, before: T, after: T) -> Change {
    Change { path: Path::of(label), before: Some(before.into()), after: Some(after.into()) }
}
