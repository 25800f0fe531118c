//! `plan`, `apply`, `refresh` and `destroy`.

use std::collections::HashMap;
use std::process::ExitCode;

use serde_json::{Value as Json, json};

use super::arguments::Deployment;
use super::console::{Console, say};
use super::file::File;
use super::interrupt::interruptible;
use super::plan::{Step, Work};
use super::render;
use super::session::Session;
use super::state::State;
use super::vault::Vault;
use crate::error::{Result, bail};
use crate::lifecycle::{Host, Setup};
use crate::policy::Policy;

#[derive(Clone, Copy, PartialEq)]
pub enum Goal {
    Plan { detailed_exitcode: bool },
    Apply,
    Refresh,
    Destroy,
}

pub async fn run(options: &Deployment, goal: Goal) -> Result<ExitCode> {
    let mut report = json!({"version": 1, "ok": true, "changes": false, "interrupted": [], "resources": []});
    let outcome = deploy(options, goal, options.json.then_some(&mut report)).await;
    if let Err(cause) = &outcome {
        (report["ok"], report["error"]) = (false.into(), cause.0.as_str().into());
    }
    if options.json {
        say!("{report:#}");
    }
    Ok(ExitCode::from(if outcome? && goal == (Goal::Plan { detailed_exitcode: true }) { 2 } else { 0 }))
}

/// Returns whether there are changes.
async fn deploy(options: &Deployment, goal: Goal, report: Option<&mut Json>) -> Result<bool> {
    let policies = Policy::load_all(&options.oversight.policy)?;
    let path = std::path::absolute(&options.file)?;
    let project = wasmcmd_sandbox::paths::real(path.parent().unwrap_or(&path));
    let state_path =
        options.state.as_ref().map_or_else(|| Ok(project.join("wasmcmd.state.json")), std::path::absolute)?;
    // These two work from the state alone, so a broken or missing file doesn't stand in their way.
    let mut file = match File::read(&options.file, &policies) {
        Err(_) if matches!(goal, Goal::Destroy | Goal::Refresh) && state_path.exists() => None,
        read => Some(read?),
    };
    let defaults = file.as_mut().map(|file| std::mem::take(&mut file.defaults)).unwrap_or_default();
    let setup = Setup { defaults, policies, ..Setup::default() };
    let mut host = Host::new(project, options.oversight.audit.clone())?;
    host.case_folder = options.save_cases.clone().or(host.case_folder.take());
    host.delete_unreachable |= options.delete_unreachable;

    let mut state = State::open(state_path, !matches!(goal, Goal::Plan { .. }))?;
    state.claim(&path.file_name().unwrap_or_default().to_string_lossy(), options.state.is_some())?;
    let other_names = file.as_ref().map(|file| file.secret_names.clone()).unwrap_or_default();
    let vault = Vault { salt: state.salt.clone(), other_names: &other_names, policies: &setup.policies };
    let mut session =
        Session { host: &host, setup: &setup, state, vault, console: Console { to_stderr: options.json }, report };
    interruptible(|| host.cancel(), session.pursue(goal, file)).await
}

impl Session<'_> {
    async fn pursue(&mut self, goal: Goal, file: Option<File>) -> Result<bool> {
        for pending in self.state.pending.clone() {
            let (operation, name) = (&pending.operation, &pending.name);
            self.console.warn(format!(
                "an earlier run was interrupted during the {operation} of {name}, \
                which may be partly done and is not recorded"
            ));
            self.note("interrupted", || json!(pending));
        }
        let steps = match (goal, file) {
            (Goal::Refresh, _) => return self.refresh().await,
            (Goal::Plan { .. } | Goal::Apply, Some(mut file)) => self.plan(&mut file).await?,
            _ => self.deletions(|_, _| true)?,
        };
        let has_changes = steps.iter().any(|step| step.action() != "keep");
        self.console.line(render::plan(&steps));
        if let Some(report) = &mut self.report {
            (report["changes"], report["resources"]) =
                (has_changes.into(), steps.iter().map(render::step_json).collect());
        }
        if let Some(Step { name, work: Work::Change { decision, .. }, .. }) =
            steps.iter().find(|step| step.action() == "refuse")
        {
            bail!("{name}: {}\nNothing was run", decision.verdict.explain());
        }
        if matches!(goal, Goal::Plan { .. }) {
            return Ok(has_changes);
        }
        let performed = self.perform_all(&steps).await;
        let declared = steps.iter().filter(|step| !matches!(step.work, Work::Delete { .. }));
        let order: HashMap<&str, usize> = declared.map(|step| step.name.as_str()).zip(0..).collect();
        let closed = self.state.close(|entry| order.get(entry.name.as_str()).copied().unwrap_or(usize::MAX));
        performed.and(closed).map(|()| has_changes)
    }
}
