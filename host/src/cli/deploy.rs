//! `plan`, `apply`, `refresh`, `destroy` and `import`.

use std::collections::{HashMap, HashSet};
use std::process::ExitCode;

use serde_json::{Value as Json, json};

use super::arguments::{Adoption, Deployment};
use super::console::{self, Console};
use super::doubts::{Moment, warn_of_unknown_thing};
use super::file::{FileHead, ResourceFile};
use super::interrupt::interruptible;
use super::learn;
use super::packages::{Kinds, StoredPackages};
use super::record_codec::RecordCodec;
use super::render;
use super::session::Session;
use super::state::{self, Entry, State};
use super::step::{Step, Work};
use crate::error::{Result, bail};
use crate::lifecycle::{Services, Setup, Terms, credentials_in};
use crate::policy::Policy;
use crate::report::door::{self, Outlet};

/// The state's name, beside the file, unless `--state` gives another.
const DEFAULT_STATE: &str = "wasmcmd.state.json";

/// Which command it is.
#[derive(Clone, Copy, PartialEq)]
pub enum Goal<'a> {
    /// Show the steps.
    Plan { detailed_exitcode: bool },
    /// Carry them out, perhaps unconfined in order to learn their grants.
    Apply { learn: bool },
    /// Look for drift.
    Refresh,
    /// Delete everything.
    Destroy,
    /// Adopt one thing.
    Import(&'a Adoption),
}

/// Runs one of them, and prints its JSON report if that was asked for.
pub async fn run(options: &Deployment, goal: Goal<'_>) -> Result<ExitCode> {
    let mut report = json!({"version": 1, "ok": true, "changes": false, "interrupted": [], "resources": []});
    let outcome = deploy(options, goal, options.json.then_some(&mut report)).await;
    if let Err(cause) = &outcome {
        (report["ok"], report["error"]) = (false.into(), door::data(cause.to_string().into()));
    }
    if options.json {
        door::print_json(&report);
    }
    Ok(ExitCode::from(if outcome? && goal == (Goal::Plan { detailed_exitcode: true }) { 2 } else { 0 }))
}

/// Loads the policies, the file and the state, and pursues the goal. Returns whether there are changes.
async fn deploy(options: &Deployment, goal: Goal<'_>, report: Option<&mut Json>) -> Result<bool> {
    let policies = Policy::load_all(&options.oversight.policy)?;
    let path = std::path::absolute(&options.file)?;
    let project = wasmcmd_sandbox::paths::real(path.parent().unwrap_or(&path));
    let state_path = options.state.as_ref().map_or_else(|| Ok(project.join(DEFAULT_STATE)), std::path::absolute)?;
    // These two work from the state alone, so a broken or missing file doesn't stand in their way.
    let needs_file = !(matches!(goal, Goal::Destroy | Goal::Refresh) && state_path.exists());
    let mut head = unless_spare(FileHead::read(&options.file, &policies), needs_file)?;

    let mut services = Services::new(project, options.oversight.audit.clone())?;
    services.case_folder = options.save_cases.clone().or(services.case_folder.take());
    services.own_files =
        [state::paths_of(&state_path), state::paths_of(&services.project.join(DEFAULT_STATE))].concat();
    if goal == (Goal::Apply { learn: true }) {
        learn::start(&mut services, &policies)?;
    }
    services.delete_unreachable |= options.delete_unreachable;
    let mut state = State::open(state_path, !matches!(goal, Goal::Plan { .. }))?;
    state.claim(&path.file_name().unwrap_or_default().to_string_lossy(), options.state.is_some())?;

    let kinds = load_kinds(head.as_mut(), &state, &services.project, &policies, needs_file).await?;
    let defaults = head.as_mut().map(|head| std::mem::take(&mut head.defaults)).unwrap_or_default();
    let file = head.map(|head| unless_spare(head.with_resources(&kinds, &policies), needs_file)).transpose()?.flatten();
    let setup =
        Setup { defaults, policies, terms: Terms { forget_command: "wasmcmd forget NAME", ..Terms::default() } };
    let secret_names = file.as_ref().map(|file| file.secret_names.clone()).unwrap_or_default();
    let codec = RecordCodec::new(state.salt.clone(), &secret_names, &setup.policies);
    let resources = file.iter().flat_map(|file| &file.resources);
    let credentials = resources.filter_map(|each| Some((each.name.clone(), credentials_in(&each.inputs)?))).collect();
    let mut session = Session {
        services: &services,
        setup: &setup,
        kinds: &kinds,
        state,
        codec,
        credentials,
        console: Console(if options.json { Outlet::Stderr } else { Outlet::Stdout }),
        report,
    };
    let pursued = interruptible(|| services.cancel(), session.pursue(goal, file)).await;
    learn::show_resources(&services, session.console);
    pursued
}

/// What was read of the file, or `None` if that failed and the goal can do without.
fn unless_spare<T>(read: Result<T>, is_needed: bool) -> Result<Option<T>> {
    if is_needed { read.map(Some) } else { Ok(read.ok()) }
}

/// The kinds of the file's packages and the state's. A goal that can do without the file takes only
/// configuration from it, and reads no source.
async fn load_kinds(
    head: Option<&mut FileHead>,
    state: &State,
    project: &std::path::Path,
    policies: &[Policy],
    needs_file: bool,
) -> Result<Kinds> {
    let (stored, mut wanted, mut secret_names) =
        (StoredPackages::load(&state.packages)?, Vec::new(), Default::default());
    if let Some(head) = head.filter(|_| needs_file || !state.packages.is_empty()) {
        let configured = head.packages(project, policies, |key| stored.under(key).filter(|_| !needs_file)).await;
        (wanted, secret_names) = (unless_spare(configured, needs_file)?.unwrap_or_default(), head.secret_names.clone());
    }
    Kinds::new(wanted, stored, &RecordCodec::new(state.salt.clone(), &secret_names, policies), project)
}

impl<'a> Session<'a> {
    async fn pursue(&mut self, goal: Goal<'_>, mut file: Option<ResourceFile<'a>>) -> Result<bool> {
        let old_names = file.as_ref().map(|file| self.follow_aliases(file)).transpose()?.unwrap_or_default();
        self.report_interruptions();
        if !matches!(goal, Goal::Refresh | Goal::Destroy) {
            self.report_packages();
        }
        self.absorb_strays(Moment::BeforeSteps)?;
        let steps = match (goal, &mut file) {
            (Goal::Refresh, _) => return self.refresh().await,
            (Goal::Import(adoption), Some(file)) => return self.import(adoption, file).await.map(|()| true),
            (Goal::Plan { .. } | Goal::Apply { .. }, Some(file)) => self.plan(file, &old_names).await?,
            (_, file) => self.plan_destroy(file.as_ref())?,
        };
        let has_changes = self.show(&steps)?;
        steps.iter().try_for_each(Step::unless_refused).map_err(|refusal| refusal.advise("Nothing was run"))?;
        if matches!(goal, Goal::Plan { .. }) {
            return Ok(has_changes);
        }
        let performed = self.perform_all(&steps, file.as_ref().map(|file| &file.document)).await;
        let declared = steps.iter().filter(|step| !matches!(step.work, Work::Delete { .. }));
        let order: HashMap<&str, usize> = declared.map(|step| step.name.as_str()).zip(0..).collect();
        let closed = self.state.close(|entry| order.get(entry.name.as_str()).copied().unwrap_or(usize::MAX));
        performed.and(closed).map(|()| has_changes)
    }

    /// Says what is new about the file's packages.
    fn report_packages(&self) {
        for (text, is_warning) in &self.kinds.news {
            if *is_warning { console::warn(text) } else { self.console.line(text) }
        }
    }

    /// The steps that delete everything. A `protect` in the file counts though it hasn't been applied yet.
    fn plan_destroy(&self, file: Option<&ResourceFile<'_>>) -> Result<Vec<Step<'a>>> {
        let steps = self.deletions(|_, _| true)?;
        let protected = file.iter().flat_map(|file| &file.resources).filter(|each| each.options.protect);
        let protected: HashSet<&String> = protected.map(|each| &each.name).collect();
        let is_made = |entry: &&Entry| !entry.replaced && entry.unsettled.is_none();
        if let Some(entry) = self.state.entries.values().filter(is_made).find(|entry| protected.contains(&entry.name)) {
            bail!("{} is protected, so nothing was run. To delete it, remove its `protect`", entry.name);
        }
        Ok(steps)
    }

    /// Prints the plan, and puts it in the report. Returns whether there are changes.
    fn show(&mut self, steps: &[Step<'_>]) -> Result<bool> {
        let (in_doubt, has_changes) = (self.left_in_doubt(steps)?, steps.iter().any(|step| step.action() != "keep"));
        in_doubt.iter().for_each(|name| warn_of_unknown_thing(name));
        self.console.line(render::plan(steps, in_doubt.len()));
        if let Some(report) = &mut self.report {
            (report["changes"], report["resources"]) =
                (has_changes.into(), steps.iter().map(render::step_json).collect());
        }
        Ok(has_changes)
    }
}
