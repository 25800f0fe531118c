//! `plan`, `apply`, `refresh` and `destroy`.

use std::collections::HashMap;
use std::process::ExitCode;

use serde_json::{Value as Json, json};

use super::arguments::Deployment;
use super::console::{Console, say};
use super::file::ResourceFile;
use super::interrupt::interruptible;
use super::plan::Work;
use super::record_codec::RecordCodec;
use super::render;
use super::session::Session;
use super::state::State;
use crate::error::{Context, Result};
use crate::kinds;
use crate::lifecycle::{Services, Setup};
use crate::policy::Policy;

/// Which of the four commands it is.
#[derive(Clone, Copy, PartialEq)]
pub enum Goal {
    /// Show the steps.
    Plan { detailed_exitcode: bool },
    /// Carry them out.
    Apply,
    /// Look for drift.
    Refresh,
    /// Delete everything.
    Destroy,
}

/// Runs one of them, and prints its JSON report if that was asked for.
pub async fn run(options: &Deployment, goal: Goal) -> Result<ExitCode> {
    let mut report = json!({"version": 1, "ok": true, "changes": false, "interrupted": [], "resources": []});
    let outcome = deploy(options, goal, options.json.then_some(&mut report)).await;
    if let Err(cause) = &outcome {
        (report["ok"], report["error"]) = (false.into(), cause.to_string().into());
    }
    if options.json {
        say!("{report:#}");
    }
    Ok(ExitCode::from(if outcome? && goal == (Goal::Plan { detailed_exitcode: true }) { 2 } else { 0 }))
}

/// Loads the policies, the file and the state, and pursues the goal. Returns whether there are changes.
async fn deploy(options: &Deployment, goal: Goal, report: Option<&mut Json>) -> Result<bool> {
    let policies = Policy::load_all(&options.oversight.policy)?;
    let registry = kinds::built_in();
    let path = std::path::absolute(&options.file)?;
    let project = wasmcmd_sandbox::paths::real(path.parent().unwrap_or(&path));
    let state_path =
        options.state.as_ref().map_or_else(|| Ok(project.join("wasmcmd.state.json")), std::path::absolute)?;
    // These two work from the state alone, so a broken or missing file doesn't stand in their way.
    let mut file = match ResourceFile::read(&options.file, &registry, &policies) {
        Err(_) if matches!(goal, Goal::Destroy | Goal::Refresh) && state_path.exists() => None,
        read => Some(read?),
    };
    let defaults = file.as_mut().map(|file| std::mem::take(&mut file.defaults)).unwrap_or_default();
    let setup = Setup { defaults, policies, ..Setup::default() };
    let mut services = Services::new(project, options.oversight.audit.clone())?;
    services.case_folder = options.save_cases.clone().or(services.case_folder.take());
    services.delete_unreachable |= options.delete_unreachable;

    let mut state = State::open(state_path, !matches!(goal, Goal::Plan { .. }))?;
    state.claim(&path.file_name().unwrap_or_default().to_string_lossy(), options.state.is_some())?;
    let other_names = file.as_ref().map(|file| file.secret_names.clone()).unwrap_or_default();
    let codec = RecordCodec { salt: state.salt.clone(), other_names: &other_names, policies: &setup.policies };
    let mut session = Session {
        services: &services,
        setup: &setup,
        registry: &registry,
        state,
        codec,
        console: Console { to_stderr: options.json },
        report,
    };
    interruptible(|| services.cancel(), session.pursue(goal, file)).await
}

impl<'a> Session<'a> {
    async fn pursue(&mut self, goal: Goal, file: Option<ResourceFile<'a>>) -> Result<bool> {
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
        for step in &steps {
            if let Work::Change { decision, .. } = &step.work {
                let accepted = decision.unless_refused().context(|| &step.name);
                accepted.map_err(|refusal| refusal.reword(|words| format!("{words}\nNothing was run")))?;
            }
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
