//! `plan`, `apply`, `refresh` and `destroy`.

use std::collections::HashMap;
use std::process::ExitCode;
use std::time::Instant;

use serde_json::{Value as Json, json};
use tokio::signal::unix::{SignalKind, signal};

use super::arguments::Deployment;
use super::console::{BOLD, Console, DIM, say};
use super::file::File;
use super::plan::{Step, Work};
use super::render;
use super::state::{Entry, State};
use super::vault::Vault;
use crate::decide::Action;
use crate::error::{Context, Result, bail, error};
use crate::lifecycle::{Host, Resource, Setup, Subject, is_generated};
use crate::policy::Policy;
use crate::schema::resources::Kind;
use crate::value::Value;

#[derive(Clone, Copy, PartialEq)]
pub enum Goal {
    Plan { detailed_exitcode: bool },
    Apply,
    Refresh,
    Destroy,
}

pub struct Session<'a> {
    pub host: &'a Host,
    setup: &'a Setup,
    pub state: State,
    vault: Vault<'a>,
    console: Console,
    /// What `--json` prints.
    report: Option<&'a mut Json>,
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

/// Runs `work`. Ctrl-C ends its commands, and lets it record what it has done.
pub async fn interruptible<T>(cancel: impl Fn(), work: impl Future<Output = Result<T>>) -> Result<T> {
    let (mut interrupt, mut terminate) = (signal(SignalKind::interrupt())?, signal(SignalKind::terminate())?);
    tokio::pin!(work);
    tokio::select! {
        done = &mut work => return done,
        _ = interrupt.recv() => cancel(),
        _ = terminate.recv() => cancel(),
    }
    tokio::select! {
        done = work => done,
        _ = interrupt.recv() => bail!("interrupted twice"),
    }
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
            self.console.warn(format!("an earlier run was interrupted during the {operation} of {name}, which may be partly done and is not recorded"));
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

    fn note(&mut self, list: &str, item: impl FnOnce() -> Json) {
        if let Some(items) = self.report.as_mut().and_then(|report| report[list].as_array_mut()) {
            items.push(item());
        }
    }

    pub async fn on<T>(&self, name: &str, kind: Kind, work: impl AsyncFnOnce(Resource<'_>) -> T) -> T {
        let project = self.host.project.file_name().unwrap_or_default().to_string_lossy().into_owned();
        let subject = Subject { kind, name: name.into(), project, stack: "default".into() };
        self.console.follow(name, async |log| work(Resource::new(self.host, self.setup, subject, log)).await).await
    }

    pub fn record(&self, id: usize) -> Result<(Kind, Value)> {
        let entry = &self.state.entries[&id];
        let kind = Kind::from_token(&entry.kind).ok_or_else(|| {
            error!("the state gives {} the unknown type `{}`. Upgrade wasmcmd", entry.name, entry.kind)
        })?;
        Ok((kind, self.vault.open(&serde_json::from_str(entry.outputs.get())?)))
    }

    fn entry(&self, name: &str, kind: Kind, record: &Value, generated_name: bool) -> Result<Option<Entry>> {
        let outputs = serde_json::value::to_raw_value(&self.vault.seal(kind, record))?;
        Ok(Some(Entry { name: name.into(), kind: kind.token().into(), replaced: false, generated_name, outputs }))
    }

    async fn perform_all(&mut self, steps: &[Step]) -> Result<()> {
        for (index, step) in steps.iter().enumerate() {
            let performed = self.perform(step).await;
            if let Some(report) = &mut self.report {
                report["resources"][index]["status"] = if performed.is_ok() { "done" } else { "failed" }.into();
            }
            if let (Some(record), Some(report)) = (performed?, &mut self.report) {
                report["resources"][index]["outputs"] = render::outputs_json(step.kind, &record);
            }
        }
        for step in self.deletions(|_, entry| entry.replaced)? {
            self.perform(&step).await?;
        }
        // What is still noted belongs to a resource that has left the file, and has been reported.
        self.state.pending.clone().iter().try_for_each(|pending| self.state.finish(&pending.name, Vec::new()))
    }

    /// Returns the record that results.
    async fn perform(&mut self, step: &Step) -> Result<Option<Value>> {
        let Step { name, kind, work } = step;
        let (inputs, replaced) = match work {
            Work::Delete { id } => return self.delete(*id).await.map(|()| None),
            // Two things can't have one name, whatever their types.
            Work::Create { inputs, displaced: Some(id) }
                if inputs["name"].as_str().is_some()
                    && self.record(*id)?.1["name"].as_str() == inputs["name"].as_str() =>
            {
                self.delete(*id).await.map(|()| (inputs, None))?
            }
            Work::Create { inputs, displaced } => (inputs, *displaced),
            Work::Change { id, inputs, decision } => match decision.verdict.action {
                Action::Keep => return self.restate(*id).map(Some),
                Action::Replace => (inputs, Some(*id)),
                Action::DeleteThenCreate => self.delete(*id).await.map(|()| (inputs, None))?,
                action => {
                    let (_, old) = self.record(*id)?;
                    let record = self
                        .step(name, *kind, action.name(), async |resource| {
                            resource.update(&old, inputs, decision, false).await
                        })
                        .await?;
                    self.state.finish(name, vec![(*id, self.entry(name, *kind, &record, is_generated(inputs))?)])?;
                    return Ok(Some(record));
                }
            },
        };
        let record = self.step(name, *kind, "create", async |resource| resource.create(inputs, false).await).await?;
        let old = replaced.map(|id| (id, Some(Entry { replaced: true, ..self.state.entries[&id].clone() })));
        let new = (self.state.next_id(), self.entry(name, *kind, &record, is_generated(inputs))?);
        self.state.finish(name, old.into_iter().chain([new]).collect())?;
        Ok(Some(record))
    }

    /// An unchanged resource may now read a secret from another variable, or a rotated credential.
    fn restate(&mut self, id: usize) -> Result<Value> {
        let ((kind, record), stored) = (self.record(id)?, self.state.entries[&id].clone());
        let entry = self.entry(&stored.name, kind, &record, stored.generated_name)?;
        if entry.as_ref().is_some_and(|entry| entry.outputs.get() != stored.outputs.get()) {
            self.state.finish(&stored.name, vec![(id, entry)])?;
        }
        Ok(record)
    }

    async fn delete(&mut self, id: usize) -> Result<()> {
        let ((kind, record), name) = (self.record(id)?, self.state.entries[&id].name.clone());
        self.step(&name, kind, "delete", async |resource| resource.delete(&record).await).await?;
        self.state.finish(&name, vec![(id, None)])
    }

    /// The step stays noted as pending until its caller stores the result, or it plainly fails.
    async fn step<T>(
        &mut self,
        name: &str,
        kind: Kind,
        operation: &str,
        work: impl AsyncFnOnce(Resource<'_>) -> Result<T>,
    ) -> Result<T> {
        if self.host.is_cancelled() {
            bail!("interrupted before the {operation} of {name}");
        }
        self.state.begin(name, operation)?;
        self.console.line(format!("{BOLD}{name}{BOLD:#}: {operation}"));
        let started = Instant::now();
        let outcome = self.on(name, kind, work).await.context(|| name);
        match &outcome {
            Ok(_) => self.console.line(format!("  {DIM}done in {:.1} s{DIM:#}", started.elapsed().as_secs_f64())),
            Err(_) if !self.host.is_cancelled() => self.state.finish(name, Vec::new())?,
            Err(_) => {}
        }
        outcome
    }

    async fn refresh(&mut self) -> Result<bool> {
        let current: Vec<usize> =
            self.state.entries.iter().filter(|(_, entry)| !entry.replaced).map(|(id, _)| *id).collect();
        let mut changed = 0;
        for &id in &current {
            let ((kind, record), Entry { name, generated_name, .. }) =
                (self.record(id)?, self.state.entries[&id].clone());
            let fresh = self.on(&name, kind, async |resource| resource.read(&record).await).await.context(|| &name)?;
            let finding =
                fresh.as_ref().map_or("gone", |fresh| if fresh["drift"].is_null() { "unchanged" } else { "drifted" });
            if fresh
                .as_ref()
                .is_some_and(|fresh| !kind.is_copy() && (fresh["observed"].is_secret() || fresh["drift"].is_secret()))
            {
                self.console.warn(format!("{name}: `read` printed a secret, which the state leaves out, so its drift isn't tracked. Print a digest"));
            }
            if finding != "unchanged" {
                changed += 1;
                self.console.line(format!("{BOLD}{name}{BOLD:#}: {finding}"));
            }
            self.note("resources", || json!({"name": name, "type": kind.token(), "status": finding, "outputs": fresh.as_ref().map(|fresh| render::outputs_json(kind, fresh))}));
            if fresh.as_ref() != Some(&record) {
                let entry = fresh.map_or(Ok(None), |fresh| self.entry(&name, kind, &fresh, generated_name))?;
                self.state.finish(&name, vec![(id, entry)])?;
            }
        }
        self.console.line(format!("Refreshed {}: {changed} drifted or gone.", current.len()));
        self.report.iter_mut().for_each(|report| report["changes"] = (changed > 0).into());
        self.state.close(|_| 0).map(|()| changed > 0)
    }
}
