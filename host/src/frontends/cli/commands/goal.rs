//! What a run is for, and the order in which it goes about that.

use std::collections::HashMap;
use std::path::Path;

use serde_json::json;

use crate::engine::applier::Deployment;
use crate::engine::events::{Event, Observer};
use crate::engine::failures::Failures;
use crate::engine::file::ResourceFile;
use crate::engine::options::RunOptions;
use crate::engine::planner::saved_plan::{Basis, SavedPlan};
use crate::engine::planner::{Planner, aliases};
use crate::engine::state::{Entry, State};
use crate::engine::step::Step;
use crate::engine::withheld::STATE_KEY;
use crate::engine::{Engine, import, recovery, refresh};
use crate::frontends::cli::arguments::{ApplyFlags, ImportArgs, PlanFlags};
use crate::frontends::cli::console;
use crate::frontends::cli::render::{self, markdown, values};
use crate::frontends::cli::report::Report;
use crate::model::Result;
use crate::output::inert_name;
use crate::output::print::{self, Outlet};

#[derive(Clone, Copy, PartialEq)]
pub enum Goal<'a> {
    Plan(&'a PlanFlags),
    Apply(&'a ApplyFlags),
    Refresh { detailed_exitcode: bool },
    Destroy { yes: bool },
    Import(&'a ImportArgs),
}

impl<'a> Goal<'a> {
    /// Whether its steps delete everything.
    pub fn destroys(self) -> bool {
        matches!(self, Goal::Destroy { .. } | Goal::Plan(PlanFlags { destroy: true, .. }))
    }

    pub fn prints_markdown(self) -> bool {
        matches!(self, Goal::Plan(PlanFlags { markdown: true, .. }))
    }

    pub fn plan_file(self) -> Option<&'a Path> {
        match self {
            Goal::Plan(PlanFlags { out: path, .. }) | Goal::Apply(ApplyFlags { plan: path, .. }) => path.as_deref(),
            _ => None,
        }
    }
}

pub struct Run<'a> {
    pub goal: Goal<'a>,
    pub engine: &'a Engine<'a>,
    pub state: State,
    pub file: Option<ResourceFile>,
    pub review: Option<SavedPlan>,
    pub report: &'a Report,
}

impl Run<'_> {
    /// Does what the goal asks. Returns whether there are changes.
    pub async fn run(mut self) -> Result<bool> {
        let engine = self.engine;
        let basis = self.basis();
        self.review.iter().try_for_each(|review| review.check_basis(&basis))?;
        let old_names = self.file.as_ref().map(|file| aliases::follow(&mut self.state, file)).transpose()?;
        let names: Vec<&str> = self.file.iter().flat_map(|file| &file.resources).map(|each| &*each.name).collect();
        engine.options.check(&names, self.state.entries.values().map(|entry| entry.name.as_str()))?;
        let order: HashMap<String, usize> = names.into_iter().map(String::from).zip(0..).collect();
        recovery::recover(engine, &mut self.state).await?;
        let is_destroy = self.goal.destroys();
        let mut unread = Failures::default();
        if engine.options.refresh {
            self.report.edit(|json| json["refreshed"] = json!([]));
            unread = self.refresh().await?.1;
        }
        // A plan still shows what the others need.
        let goes_on = matches!(self.goal, Goal::Plan(_)) || engine.options.keeps_going;
        if !goes_on || engine.provider.services().is_cancelled() {
            std::mem::take(&mut unread).into_result()?;
        }
        if !is_destroy && !matches!(self.goal, Goal::Refresh { .. }) {
            for (text, is_warning) in &engine.types.news {
                if *is_warning { console::warn(text) } else { self.report.console.line(text) }
            }
        }
        let planner = Planner { engine, state: &self.state };
        let steps = match (self.goal, &mut self.file) {
            (Goal::Refresh { .. }, _) => {
                let (has_drift, unread) = self.refresh().await?;
                return self.state.close(|_| 0).and(unread.into_result()).map(|()| has_drift);
            }
            (Goal::Import(args), Some(file)) => {
                run_import(engine, &mut self.state, file, args, self.report).await?;
                return self.state.close(|_| 0).map(|()| true);
            }
            (Goal::Plan(_) | Goal::Apply(_), Some(file)) if !is_destroy => {
                planner.plan(file, &old_names.unwrap_or_default()).await?
            }
            _ => planner.plan_destroy().await?,
        };
        let has_changes = self.show(&steps, &unread)?;
        let document = if is_destroy { None } else { self.file.as_ref().map(|file| &*file.document) };
        let deployment = Deployment { steps: &steps, document, review: self.review.as_ref(), unread: Some(&unread) };
        if let Goal::Plan(PlanFlags { out, .. }) = self.goal {
            deployment.check(engine).and(unread.clone().into_result())?;
            let plugins = engine.provider.services().loaded_plugins();
            let save = |path| SavedPlan::of(basis, plugins, engine.options.clone(), &steps).write(path);
            return out.as_deref().map(save).transpose().map(|_| has_changes);
        }
        let rank = |entry: &Entry| if is_destroy { 0 } else { order.get(&entry.name).copied().unwrap_or(usize::MAX) };
        let applied = deployment.apply(engine, &mut self.state, rank).await;
        self.report.sum_up(&steps);
        applied.map(|()| has_changes)
    }

    /// Returns whether anything has drifted or gone, and what couldn't be read.
    async fn refresh(&mut self) -> Result<(bool, Failures)> {
        let unread = refresh::refresh(self.engine, &mut self.state).await?;
        let failed =
            if unread.is_empty() { String::new() } else { format!(" Failed: {}.", render::names(unread.names())) };
        let (read, changed) = self.report.refreshed.get();
        self.report.console.line(format!("Refreshed {read}: {changed} drifted or gone.{failed}"));
        self.report.edit(|json| json["changes"] = (changed > 0).into());
        Ok((changed > 0, unread))
    }

    /// What a plan is made from, but for its plugins and local files.
    fn basis(&self) -> Basis {
        let policies = self.engine.provider.config().policies.iter().map(|policy| policy.digest.as_str());
        let own = [
            ("the file", self.file.as_ref().map(|file| file.document.digest.clone()).unwrap_or_default()),
            ("the policy", policies.collect::<Vec<_>>().join(" ")),
            ("the state", self.state.edition()),
            ("wasmcmd's version", crate::VERSION.into()),
        ];
        let packages = self.engine.types.digests().map(|(key, digest)| (format!("the package {key}"), digest));
        own.into_iter().map(|(what, digest)| (what.to_string(), digest)).chain(packages).collect()
    }

    /// Prints the plan, and puts it in the report. Returns whether there are changes.
    fn show(&self, steps: &[Step], unread: &Failures) -> Result<bool> {
        let has_changes = steps.iter().any(|step| step.action() != "keep");
        let unaccounted = recovery::needing_manual_cleanup(self.engine, &self.state, steps)?;
        unaccounted.iter().for_each(|name| self.report.notify(Event::NeedsManualCleanup { name }));
        let unset = self.unset_secrets();
        let mut notes = self.notes(steps, unset.as_deref().unwrap_or_default());
        let reconfigured = &self.engine.types.config_changes;
        notes.splice(0..0, reconfigured.iter().map(|change| values::change(change, true).trim_start().to_string()));
        if !unread.is_empty() {
            notes.push(format!("Not read, so their drift isn't known: {}.", render::names(unread.names())));
        }
        render::plan(steps, unaccounted.len(), &notes).for_each(|part| self.report.console.line(part));
        if self.goal.prints_markdown() {
            notes.extend(self.engine.types.news.iter().map(|(text, _)| text.clone()));
            print::print_own(Outlet::Stdout, &markdown::plan(steps, unaccounted.len(), &notes));
        }
        self.report.edit(|json| {
            json["configuration"] = reconfigured.iter().map(values::change_json).collect();
            json["stack"] = self.engine.stack.into();
            json["variables"] = print::data(json!(self.engine.options.variables));
            json["changes"] = has_changes.into();
            json["resources"] = steps.iter().map(render::step_json).collect();
            unset.into_iter().for_each(|unset| json["unsetSecrets"] = json!(unset));
        });
        Ok(has_changes)
    }

    /// For a plan without secrets, the variables that it has done without.
    fn unset_secrets(&self) -> Option<Vec<String>> {
        let is_unset = |name: &&String| std::env::var(name).unwrap_or_default().is_empty();
        let lacks_key = self.engine.codec.key.is_none() && self.state.entries.values().any(|entry| entry.sealed);
        let named = self.file.iter().flat_map(|file| &file.secret_names).filter(is_unset).cloned();
        let is_asked_for = self.engine.provider.config().options.plans_without_secrets;
        is_asked_for.then(|| named.chain(lacks_key.then(|| STATE_KEY.into())).collect())
    }

    /// What a reader of the plan must know of its limits.
    fn notes(&self, steps: &[Step], unset: &[String]) -> Vec<String> {
        let provisional = steps.iter().filter(|step| step.provisional.is_some()).count();
        let again = "will be decided again in turn, since an earlier step may change their files or inputs.";
        let RunOptions { stack, variables, .. } = &self.engine.options;
        let values = variables.iter().map(|(name, value)| format!("{name} = {}", json!(value)));
        let notes = [
            (stack.is_some(), format!("Stack: {}.", self.engine.stack)),
            (!variables.is_empty(), format!("Variables: {}.", inert_name(&values.collect::<Vec<_>>().join(", ")))),
            (provisional > 0, format!("{provisional} {again}")),
            (!unset.is_empty(), format!("Not set, so their secrets count as unchanged: {}.", unset.join(", "))),
            (!self.engine.options.targets.is_empty(), "Only the targets were looked at.".into()),
        ];
        notes.into_iter().filter_map(|(applies, note)| applies.then_some(note)).collect()
    }
}

async fn run_import(
    engine: &Engine<'_>,
    state: &mut State,
    file: &ResourceFile,
    ImportArgs { name, id, kind }: &ImportArgs,
    report: &Report,
) -> Result<()> {
    let target = import::Target { name, id: id.as_deref(), token: kind.as_deref() };
    let (ty, found) = import::import(engine, state, file, target).await?;
    let code = render::as_yaml(name, target.token.unwrap_or(ty.schema.token()), &ty, &found.inputs);
    report.console.line(match (ty.traits.has_ids, file.resources.iter().any(|each| each.name == *name)) {
        (false, _) => format!("Imported {name}. Its inputs were not compared with the thing."),
        (_, false) => format!("Imported {name}. Put this under `resources` before the next apply:\n{code}"),
        (_, true) => format!("Imported {name}. With this under `resources`, nothing changes:\n{code}"),
    });
    let outputs = render::outputs_json(&ty, &found.record);
    report.add(
        "resources",
        || json!({"name": name, "type": ty.schema.token(), "action": "import", "status": "done", "outputs": outputs}),
    );
    Ok(())
}
