//! Works out every step before any runs, so that a mistake or a refusal stops all of them.

pub mod conflicts;
mod deletes;
pub mod outputs;
pub mod saved_plan;
pub mod step;

use std::collections::{HashMap, HashSet};

use self::outputs::Handovers;
use self::step::{Consent, Displaced, Step, Work, file_inputs};
use super::file::references::Reference;
use super::file::secret_env::keep_unset;
use super::file::{FileResource, ResourceFile, ResourceOptions, resource_path};
use super::run::Session;
use super::state::Entry;
use super::types::ReplaceReason;
use crate::config::yaml::Document;
use crate::decide::Action;
use crate::inputs::Running;
use crate::model::error::{Context, Result, bail};
use crate::model::value::{Change, Path, Value};
use crate::provider::{NameSource, Precheck, Resource};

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
        let (leftovers, interrupted) = (self.leftovers(), self.interrupted_replacements());
        let (mut steps, mut handed, mut files_may_come) = (Vec::new(), Handovers::new(), !leftovers.is_empty());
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
            let earlier = leftovers.get(&wanted.name).map_or(&[][..], Vec::as_slice);
            let mut step = self.plan_resource(&file.document, &wanted, (id, earlier), &handed, awaits_files).await?;
            if let Some(old_name) = old_names.get(&wanted.name) {
                step.relabelled.push(relabelling("key", old_name.as_str(), wanted.name.as_str()));
            }
            step.resumes = self.resumed_by(&step, &interrupted)?;
            step.provisional = is_provisional.then(|| Box::new(wanted));
            if is_producer {
                handed.insert(step.name.clone(), self.handed_after(&step).await?);
            }
            files_may_come |= step.may_run();
            steps.push(step);
        }
        let has_left = |id: usize, entry: &Entry| current.get(entry.name.as_str()) == Some(&id);
        let (mut steps, put_off) = self.add_deletes(steps, has_left).await?;
        let mut doomed = self.doomed_by(&steps, &put_off)?;
        for step in &mut steps {
            self.clearance_for(&file.document, step, &doomed).await?.note_in(step);
            step.reverts.or(step.predecessor()).map(|id| doomed.standing.remove(&id));
        }
        Ok(steps)
    }

    /// The things that earlier runs replaced and have yet to delete, by their resource's name, newest first.
    pub fn leftovers(&self) -> HashMap<String, Vec<usize>> {
        let mut found: HashMap<String, Vec<usize>> = HashMap::new();
        for (id, entry) in self.state.entries.iter().rev().filter(|(_, entry)| entry.replaced) {
            found.entry(entry.name.clone()).or_default().push(*id);
        }
        found
    }

    /// Puts the deletes around the file's `steps`. Also returns the entries that `--target` leaves for a later removal.
    async fn add_deletes(
        &self,
        steps: Vec<Step<'a>>,
        has_left: impl Fn(usize, &Entry) -> bool,
    ) -> Result<(Vec<Step<'a>>, Vec<usize>)> {
        let entries = || self.state.entries.iter().map(|(id, entry)| (*id, entry));
        let is_removed = |id: usize, entry: &Entry| has_left(id, entry) && self.choices.covers(&entry.name);
        if let Some((_, Entry { name, .. })) = entries().find(|(id, entry)| entry.imported && is_removed(*id, entry)) {
            bail!(
                "{name} was imported, and is not in the file, so this would delete it. Nothing was run. Put it under \
                 `resources` as `import` printed it. To leave the thing alone, run: wasmcmd forget {name}"
            );
        }
        let mut removals = self.deletions(Consent::Required, is_removed)?;
        self.ask_guards(&mut removals).await?;

        // What an earlier run replaced is deleted first, since it may have the name of what is made next. But it waits
        // if values that are yet to come may bring it back.
        let in_use: HashSet<usize> =
            steps.iter().flat_map(|step| [step.predecessor(), step.resumes]).flatten().collect();
        let is_open = |step: &&Step<'_>| step.replaces() && step.inputs().is_some_and(Value::has_unknown);
        let undecided: HashSet<String> = steps.iter().filter(is_open).map(|step| step.name.clone()).collect();
        let is_leftover =
            |id, entry: &Entry| entry.replaced && self.choices.covers(&entry.name) && !in_use.contains(&id);
        let leftovers = self.deletions(Consent::NotNeeded, is_leftover)?;
        let (last, first): (Vec<_>, Vec<_>) = leftovers.into_iter().partition(|step| undecided.contains(&step.name));

        // These stay for now, though no diff has said so.
        let has_leftover: HashSet<&String> = first.iter().map(|step| &step.name).collect();
        let is_kept = |id, entry: &Entry| {
            !self.choices.covers(&entry.name) || (has_leftover.contains(&entry.name) && !has_left(id, entry))
        };
        for (id, entry) in entries().filter(|(id, entry)| !entry.replaced && is_kept(*id, entry)) {
            let (kind, record) = self.record(id)?;
            self.quiet(&entry.name, kind).keep(&record)?;
        }
        let put_off = entries().filter(|(id, entry)| has_left(*id, entry) && !is_removed(*id, entry)).map(|(id, _)| id);
        Ok(([first, steps, removals, last].into_iter().flatten().collect(), put_off.collect()))
    }

    /// The step for one resource of the file, which goes back to an earlier thing if it can. `id` is its entry in the
    /// state, if it has one, and `earlier` those of its [leftovers](Session::leftovers). The rest is as for `plan_one`.
    pub async fn plan_resource(
        &self,
        document: &Document,
        wanted: &FileResource<'a>,
        (id, earlier): (Option<usize>, &[usize]),
        handed: &Handovers,
        awaits_files: bool,
    ) -> Result<Step<'a>> {
        let step = self.plan_one(document, wanted, id, handed, awaits_files).await?;
        let may_revert =
            step.replaces() && step.unless_refused().is_ok() && !step.inputs().is_some_and(Value::has_unknown);
        for &old in earlier.iter().filter(|_| may_revert) {
            let entry = &self.state.entries[&old];
            if entry.doubt().is_some_and(|step| step.is_create())
                || self.kinds.why_displaced(entry, wanted.kind).is_some()
            {
                continue;
            }
            let back = self.plan_one(document, wanted, Some(old), handed, awaits_files).await?;
            if back.verdict().is_some_and(|verdict| verdict.action <= Action::Update) {
                let Step { consent, relabelled, mut outline, .. } = step;
                let (kind, record) = self.record(id.unwrap_or(old))?;
                let deletes = self.quiet(&wanted.name, kind).outline_of_delete(&record).commands;
                outline.commands = [back.outline.commands.clone(), deletes].concat();
                return Ok(Step { reverts: id, consent, relabelled, outline, ..back });
            }
        }
        Ok(step)
    }

    /// The step for one resource of the file. `id` is its entry in the state, if it has one. `handed` has the
    /// outputs that it takes, and `awaits_files` is whether an earlier step may still write its files.
    async fn plan_one(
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
            let step = self.plan_work(&resource, document, wanted, &given, id).await?;
            let refusal = match &step.work {
                Work::Create { inputs, .. } => resource.refusal_of_create(inputs).await.context(|| &wanted.name)?,
                _ => None,
            };
            Result::<_>::Ok(Step { refusal, ..step })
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
        wanted @ FileResource { name, kind, .. }: &FileResource<'a>,
        given: &Value,
        id: Option<usize>,
    ) -> Result<Step<'a>> {
        let check = async |source: NameSource| {
            let checked = resource.check(&self.kinds.built_in, given.clone(), &source).await;
            checked.map_err(|mistakes| document.blame_all(&wanted.inputs_path(), &mistakes))
        };
        let Some(id) = id else {
            let inputs = check(NameSource::default()).await?;
            let outline = resource.outline_of_create(&inputs);
            return Ok(Step { outline, ..Step::new(name, kind, Work::Create { inputs, displaced: None }) });
        };
        let (old_kind, record) = self.record(id)?;
        let consent_if = |has_left: bool| match has_left {
            _ if !old_kind.kind.has_delete(&record) => Consent::NotNeeded,
            true => Consent::Required,
            false => Consent::Implied,
        };
        let named = |precheck| Some((precheck, name.clone())).filter(|_| precheck != Precheck::None);
        if let Some(reason) = self.kinds.why_displaced(&self.state.entries[&id], kind) {
            self.check_replaceable(document, wanted, id)?;
            let (inputs, old) = (check(NameSource::default()).await?, self.quiet(name, old_kind));
            let order = resource.order_after(&old, &record, &inputs).await;
            let displaced = Displaced { id, goes_first: order.deletes_first.is_some(), reason };
            let mut outline = resource.outline_of_create(&inputs);
            let position = if displaced.goes_first { 0 } else { outline.commands.len() };
            outline.commands.splice(position..position, old.outline_of_delete(&record).commands);
            let step = Step::new(name, kind, Work::Create { inputs, displaced: Some(displaced) });
            let consent = consent_if(reason != ReplaceReason::OtherPlace);
            return Ok(Step { outline, consent, precheck: named(order.precheck), ..step });
        }
        let was_generated = self.state.entries[&id].generated_name;
        let mut inputs =
            check(if was_generated { NameSource::recorded_in(&record.inputs) } else { NameSource::default() }).await?;
        if self.choices.without_secrets {
            keep_unset(&mut inputs, &record.inputs);
        }
        let decision = resource.diff(&record, &inputs, &[]).await.context(|| name)?;
        let outline = resource.outline_of_change(&record, &inputs, &decision.verdict);
        let (mut consent, mut precheck) = (Consent::NotNeeded, None);
        if decision.verdict.action.replaces() {
            consent = consent_if(self.has_lost_input(kind, given, &decision));
            precheck = named(decision.order.precheck);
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
        let step = Step::new(name, kind, Work::Change { id, inputs, decision: Box::new(decision) });
        Ok(Step { outline, consent, precheck, ..step })
    }
}

fn relabelling<T: Into<Value>>(label: &str, before: T, after: T) -> Change {
    Change { path: Path::of(label), before: Some(before.into()), after: Some(after.into()) }
}
