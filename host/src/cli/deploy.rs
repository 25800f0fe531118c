//! Sets up a run of `plan`, `apply`, `refresh`, `destroy` or `import`: its policies, its file and its state.

use std::path::Path;
use std::process::ExitCode;

use serde_json::{Value as Json, json};

use super::arguments::{ApplyFlags, DEFAULT_STATE, Deployment, PlanFlags};
use super::choices::Choices;
use super::console::Console;
use super::file::FileHead;
use super::goal::Goal;
use super::interrupt::interruptible;
use super::packages::{Kinds, StoredPackages};
use super::record_codec::RecordCodec;
use super::review::SavedPlan;
use super::sealing::StateKey;
use super::session::{Session, check_key};
use super::state::{Location, State};
use super::{learn, markdown};
use crate::error::{Result, bail};
use crate::lifecycle::{Services, Setup, Terms, credentials_in};
use crate::policy::Policy;
use crate::report::door::{self, Outlet};

/// Runs one of them, and prints its JSON report if that was asked for.
pub async fn run(options: &Deployment, goal: Goal<'_>) -> Result<ExitCode> {
    let mut report = json!({"version": 1, "ok": true, "changes": false, "interrupted": [], "resources": []});
    let outcome = deploy(options, goal, options.json.then_some(&mut report)).await;
    if let Err(cause) = &outcome {
        (report["ok"], report["error"]) = (false.into(), door::data(cause.to_string().into()));
        if goal.prints_markdown() {
            door::print_own(Outlet::Stdout, &markdown::failure(&cause.to_string()));
        }
    }
    if options.json {
        door::print_json(&report);
    }
    let is_detailed = matches!(
        goal,
        Goal::Plan(PlanFlags { detailed_exitcode: true, .. }) | Goal::Refresh { detailed_exitcode: true }
    );
    Ok(ExitCode::from(if outcome? && is_detailed { 2 } else { 0 }))
}

/// Loads the policies, the file and the state, and pursues the goal. Returns whether there are changes.
async fn deploy(options: &Deployment, goal: Goal<'_>, report: Option<&mut Json>) -> Result<bool> {
    let policies = Policy::load_all(&options.oversight.policy)?;
    let (choices, review) = choices(options, goal)?;
    let path = std::path::absolute(&options.file)?;
    let project = wasmcmd_sandbox::paths::real(path.parent().unwrap_or(&path));
    let default_location = Location::File(project.join(DEFAULT_STATE));
    let location = options.state.as_deref().map_or_else(|| Ok(default_location.clone()), Location::of)?;
    // These two work from the state alone, so a broken or missing file doesn't stand in their way.
    let needs_file = !(matches!(goal, Goal::Destroy | Goal::Refresh { .. }) && location.may_exist());
    let mut head = unless_spare(FileHead::read(&options.file, &policies, choices.without_secrets), needs_file)?;

    let mut services = Services::new(project, options.oversight.audit.clone())?;
    services.case_folder = options.save_cases.clone().or(services.case_folder.take());
    services.own_files = [location.local_files(), default_location.local_files()].concat();
    services
        .own_files
        .extend(goal.plan_file().map(std::path::absolute).transpose()?.as_deref().map(wasmcmd_sandbox::paths::real));
    if matches!(goal, Goal::Apply(ApplyFlags { learn: true, .. })) {
        learn::start(&mut services, &policies)?;
    }
    services.delete_unreachable |= options.delete_unreachable;
    let mut state = State::open(location, !matches!(goal, Goal::Plan(_)))?;
    if options.require_state {
        state.require()?;
    }
    state.claim(&path.file_name().unwrap_or_default().to_string_lossy(), options.state.is_some())?;

    let kinds = load_kinds(head.as_mut(), &state, &services.project, &policies, needs_file).await?;
    let defaults = head.as_mut().map(|head| std::mem::take(&mut head.defaults)).unwrap_or_default();
    let file = head.map(|head| unless_spare(head.with_resources(&kinds, &policies), needs_file)).transpose()?.flatten();
    let setup =
        Setup { defaults, policies, terms: Terms { forget_command: "wasmcmd forget NAME", ..Terms::default() } };
    let secret_names = file.as_ref().map(|file| file.secret_names.clone()).unwrap_or_default();
    let codec =
        RecordCodec::new(state.salt.clone(), StateKey::from_variable(&state.salt)?, &secret_names, &setup.policies);
    if codec.key.is_some() || !choices.without_secrets {
        check_key(&state, &codec)?;
    }
    let resources = file.iter().flat_map(|file| &file.resources);
    let credentials = resources.filter_map(|each| Some((each.name.clone(), credentials_in(&each.inputs)?))).collect();
    let mut session = Session {
        services: &services,
        setup: &setup,
        kinds: &kinds,
        state,
        codec,
        credentials,
        choices,
        review,
        progress: None,
        warned_of: Default::default(),
        console: Console(if options.json || goal.prints_markdown() { Outlet::Stderr } else { Outlet::Stdout }),
        report,
    };
    let pursued = interruptible(|| services.cancel(), session.pursue(goal, file)).await;
    learn::show_resources(&services, session.console);
    pursued
}

/// What the flags ask for, or the saved plan that they name and what it asked for.
fn choices(options: &Deployment, goal: Goal<'_>) -> Result<(Choices, Option<SavedPlan>)> {
    let mut choices = Choices { targets: options.target.iter().cloned().collect(), ..Choices::default() };
    match goal {
        Goal::Apply(ApplyFlags { plan: Some(path), .. }) => {
            let review = SavedPlan::read(path)?;
            return Ok((review.choices.clone(), Some(review)));
        }
        Goal::Plan(PlanFlags { deliberation, .. }) | Goal::Apply(ApplyFlags { deliberation, .. }) => {
            (choices.refresh, choices.replace) = (deliberation.refresh, deliberation.replace.iter().cloned().collect());
        }
        Goal::Import(_) if !choices.targets.is_empty() => bail!("an import is about one resource. Leave --target out"),
        _ => {}
    }
    choices.without_secrets = matches!(goal, Goal::Plan(PlanFlags { without_secrets: true, .. }));
    Ok((choices, None))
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
    project: &Path,
    policies: &[Policy],
    needs_file: bool,
) -> Result<Kinds> {
    let (stored, mut wanted, mut secret_names) =
        (StoredPackages::load(&state.packages)?, Vec::new(), Default::default());
    if let Some(head) = head.filter(|_| needs_file || !state.packages.is_empty()) {
        let configured = head.packages(project, policies, |key| stored.under(key).filter(|_| !needs_file)).await;
        (wanted, secret_names) = (unless_spare(configured, needs_file)?.unwrap_or_default(), head.secret_names.clone());
    }
    Kinds::new(wanted, stored, &RecordCodec::new(state.salt.clone(), None, &secret_names, policies), project)
}
