//! What a run is for, and the order in which it goes about that.

use std::collections::HashMap;
use std::path::Path;

use serde_json::json;

use crate::engine::file::ResourceFile;
use crate::engine::planner::saved_plan::{Basis, SavedPlan};
use crate::engine::planner::step::{Consent, Step};
use crate::engine::recovery::Moment;
use crate::engine::run::Session;
use crate::engine::state::Entry;
use crate::engine::withheld::STATE_KEY;
use crate::frontends::cli::arguments::{ApplyFlags, ImportArgs, PlanFlags};
use crate::frontends::cli::console;
use crate::frontends::cli::render::{self, markdown};
use crate::model::error::{Result, bail};
use crate::output::print::{self, Outlet};

/// Which command it is.
#[derive(Clone, Copy, PartialEq)]
pub enum Goal<'a> {
    /// Show the steps.
    Plan(&'a PlanFlags),
    /// Carry them out.
    Apply(&'a ApplyFlags),
    /// Look for drift.
    Refresh { detailed_exitcode: bool },
    /// Delete everything.
    Destroy { yes: bool },
    /// Adopt one thing.
    Import(&'a ImportArgs),
}

impl<'a> Goal<'a> {
    /// Whether stdout is for Markdown.
    pub fn prints_markdown(self) -> bool {
        matches!(self, Goal::Plan(PlanFlags { markdown: true, .. }))
    }

    /// The saved plan that it writes or reads.
    pub fn plan_file(self) -> Option<&'a Path> {
        match self {
            Goal::Plan(PlanFlags { out: path, .. }) | Goal::Apply(ApplyFlags { plan: path, .. }) => path.as_deref(),
            _ => None,
        }
    }
}

impl<'a> Session<'a> {
    /// Does what the goal asks. Returns whether there are changes.
    pub async fn pursue(&mut self, goal: Goal<'_>, mut file: Option<ResourceFile<'a>>) -> Result<bool> {
        let basis = self.basis(file.as_ref());
        self.review.iter().try_for_each(|review| review.check_basis(&basis))?;
        let old_names = file.as_ref().map(|file| self.follow_aliases(file)).transpose()?.unwrap_or_default();
        let names: Vec<&str> = file.iter().flat_map(|file| &file.resources).map(|each| each.name.as_str()).collect();
        self.choices.check(&names, self.state.entries.values().map(|entry| entry.name.as_str()))?;
        let order: HashMap<String, usize> = names.into_iter().map(String::from).zip(0..).collect();
        self.report_interruptions();
        self.take_in_written_ids()?;
        self.absorb_strays(Moment::BeforeSteps)?;
        if self.choices.refresh {
            self.report.iter_mut().for_each(|report| report["refreshed"] = json!([]));
            self.refresh("refreshed").await?;
        }
        let steps = match (goal, &mut file) {
            (Goal::Refresh { .. }, _) => {
                let has_drift = self.refresh("resources").await?;
                return self.state.close(|_| 0).map(|()| has_drift);
            }
            (Goal::Import(import_args), Some(file)) => {
                self.report_packages();
                return self.import(import_args, file).await.map(|()| true);
            }
            (Goal::Plan(_) | Goal::Apply(_), Some(file)) => {
                self.report_packages();
                self.plan(file, &old_names).await?
            }
            _ => self.plan_destroy().await?,
        };
        let has_changes = self.show(goal, &steps, file.as_ref())?;
        let reviewed = |review: &SavedPlan| {
            review.check_plugins(&self.services.plugins.loaded()).and_then(|()| review.check_steps(&steps))
        };
        let cleared =
            steps.iter().try_for_each(Step::unless_refused).and_then(|()| self.review.iter().try_for_each(reviewed));
        cleared.map_err(|refusal| refusal.advise("Nothing was run"))?;
        if let Goal::Plan(PlanFlags { out, .. }) = goal {
            let save =
                |path| SavedPlan::of(basis, self.services.plugins.loaded(), self.choices.clone(), &steps).write(path);
            return out.as_deref().map(save).transpose().map(|_| has_changes);
        }
        self.confirm(steps.iter()).await.map_err(|refusal| refusal.advise("Nothing was run"))?;
        let is_destroy = matches!(goal, Goal::Destroy { .. });
        if !is_destroy {
            self.state.establish();
        }
        let performed = self.perform_all(&steps, file.as_ref().map(|file| &file.document)).await;
        let rank = |entry: &Entry| order.get(&entry.name).filter(|_| !is_destroy).copied().unwrap_or(usize::MAX);
        let closed = self.state.close(rank);
        performed.and(closed).map(|()| has_changes)
    }

    /// What a plan is made from, but for its plugins and local files.
    fn basis(&self, file: Option<&ResourceFile<'_>>) -> Basis {
        let policies: Vec<&str> = self.setup.policies.iter().map(|policy| policy.digest.as_str()).collect();
        let own = [
            ("the file", file.map(|file| file.document.digest.clone()).unwrap_or_default()),
            ("the policy", policies.join(" ")),
            ("the state", self.state.edition()),
            ("wasmcmd's version", crate::VERSION.into()),
        ];
        let packages = self.kinds.digests().map(|(key, digest)| (format!("the package {key}"), digest));
        own.into_iter().map(|(what, digest)| (what.to_string(), digest)).chain(packages).collect()
    }

    /// Says what is new about the file's packages.
    fn report_packages(&self) {
        for (text, is_warning) in &self.kinds.news {
            if *is_warning { console::warn(text) } else { self.console.line(text) }
        }
    }

    /// The steps that delete everything. A `protect` in the file counts though it hasn't been applied yet.
    async fn plan_destroy(&self) -> Result<Vec<Step<'a>>> {
        let mut steps = self.deletions(Consent::Implied, |_, entry| self.choices.covers(&entry.name))?;
        for (id, entry) in
            self.state.entries.iter().filter(|(_, entry)| !entry.replaced && !self.choices.covers(&entry.name))
        {
            let (kind, record) = self.record(*id)?;
            self.quiet(&entry.name, kind).keep(&record)?;
        }
        let is_protected = |entry: &&Entry| self.safeguards.protects(&entry.name) && self.choices.covers(&entry.name);
        let is_made = |entry: &&Entry| !entry.replaced && !entry.doubt().is_some_and(|step| step.is_create());
        if let Some(entry) = self.state.entries.values().filter(is_made).find(is_protected) {
            bail!("{} is protected, so nothing was run. To delete it, remove its `protect`", entry.name);
        }
        self.ask_guards(&mut steps).await.map(|()| steps)
    }

    /// Prints the plan, and puts it in the report. Returns whether there are changes.
    fn show(&mut self, goal: Goal<'_>, steps: &[Step<'_>], file: Option<&ResourceFile<'_>>) -> Result<bool> {
        let (mut in_doubt, has_changes) =
            (self.left_in_doubt(steps)?, steps.iter().any(|step| step.action() != "keep"));
        in_doubt.retain(|name| self.choices.covers(name));
        in_doubt.iter().for_each(|name| self.warn_of_unknown_thing(name));
        let unset = self.unset_secrets(file);
        let mut notes = self.notes(steps, &unset);
        self.console.line(render::plan(steps, in_doubt.len(), &notes));
        if goal.prints_markdown() {
            notes.extend(self.kinds.news.iter().map(|(text, _)| text.clone()));
            print::print_own(Outlet::Stdout, &markdown::plan(steps, in_doubt.len(), &notes));
        }
        if let Some(report) = &mut self.report {
            (report["changes"], report["resources"]) =
                (has_changes.into(), steps.iter().map(render::step_json).collect());
            if self.choices.without_secrets {
                report["unsetSecrets"] = json!(unset);
            }
        }
        Ok(has_changes)
    }

    /// The variables that a plan without secrets has done without.
    fn unset_secrets(&self, file: Option<&ResourceFile<'_>>) -> Vec<String> {
        let is_unset =
            |name: &&String| self.choices.without_secrets && std::env::var(name).unwrap_or_default().is_empty();
        let lacks_key = self.codec.key.is_none() && self.state.entries.values().any(|entry| entry.sealed);
        let named = file.iter().flat_map(|file| &file.secret_names).filter(is_unset).cloned();
        named.chain(lacks_key.then(|| STATE_KEY.into())).collect()
    }

    /// What a reader of the plan must know of its limits.
    fn notes(&self, steps: &[Step<'_>], unset: &[String]) -> Vec<String> {
        let (provisional, targets) =
            (steps.iter().filter(|step| step.provisional.is_some()).count(), &self.choices.targets);
        let notes = [
            (
                provisional > 0,
                format!(
                    "{provisional} will be decided again in turn, since an earlier step may change their files or inputs."
                ),
            ),
            (!unset.is_empty(), format!("Not set, so their secrets count as unchanged: {}.", unset.join(", "))),
            (!targets.is_empty(), "Only the targets were looked at.".into()),
        ];
        notes.into_iter().filter_map(|(applies, note)| applies.then_some(note)).collect()
    }
}
