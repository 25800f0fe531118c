//! Sets up a run of `plan`, `apply`, `refresh`, `destroy` or `import`: its policies, its file and its state.

use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::sync::Arc;

use wasmcmd_sandbox::paths;

use super::goal::{Goal, Run};
use crate::config::policy::Policy;
use crate::engine::file::safeguards::Safeguards;
use crate::engine::file::{FileHead, MayBeUnset};
use crate::engine::options::RunOptions;
use crate::engine::planner::saved_plan::SavedPlan;
use crate::engine::state::codec::RecordCodec;
use crate::engine::state::sealing::StateKey;
use crate::engine::state::{Location, State, StateOwner, holds_a_state};
use crate::engine::types::{StoredPackages, Types};
use crate::engine::{Engine, frontend_options, withheld};
use crate::frontends::cli::arguments::{ApplyFlags, DEFAULT_FILE, DeployArgs, PlanFlags};
use crate::frontends::cli::console::{self, Console};
use crate::frontends::cli::interrupt::interruptible;
use crate::frontends::cli::render::markdown;
use crate::frontends::cli::report::Report;
use crate::frontends::cli::{learn, locking};
use crate::kinds;
use crate::model::{Result, bail};
use crate::output::print::{self, Outlet};
use crate::provider::{Config, FrontendOptions, Provider, Registry, Services, credentials_in};

/// Runs one of them, and prints its JSON report if that was asked for.
pub async fn run(options: &DeployArgs, goal: Goal<'_>) -> Result<ExitCode> {
    let console = Console(if options.json || goal.prints_markdown() { Outlet::Stderr } else { Outlet::Stdout });
    let refreshed_into = if matches!(goal, Goal::Refresh { .. }) { "resources" } else { "refreshed" };
    let report = Report::new(console, options.json, refreshed_into);
    let outcome = deploy(options, goal, &report).await;
    if let Err(cause) = &outcome {
        report.edit(|json| json["ok"] = false.into());
        report.edit(|json| json["error"] = print::data(cause.to_string().into()));
        if goal.prints_markdown() {
            print::print_own(Outlet::Stdout, &markdown::failure(&cause.to_string()));
        }
    }
    report.edit(|json| print::print_json(json));
    let is_detailed = matches!(
        goal,
        Goal::Plan(PlanFlags { detailed_exitcode: true, .. }) | Goal::Refresh { detailed_exitcode: true }
    );
    Ok(ExitCode::from(if outcome? && is_detailed { 2 } else { 0 }))
}

/// Loads the policies, the file and the state, and runs the goal. Returns whether there are changes.
async fn deploy(options: &DeployArgs, goal: Goal<'_>, report: &Report) -> Result<bool> {
    let policies = Policy::load_all(&options.policy_args.policy)?;
    let (mut run_options, review) = run_options(options, goal)?;
    let without_secrets = matches!(goal, Goal::Plan(PlanFlags { without_secrets: true, .. }));
    let path = std::path::absolute(&options.file)?;
    let project = paths::real(path.parent().unwrap_or(&path));
    let default_location = Location::of_stack(None, &project, run_options.stack.as_deref())?;
    let location = Location::of_stack(options.state.place.as_deref(), &project, run_options.stack.as_deref())?;
    // These two work from the state alone, so a missing file doesn't stand in their way, and nor does a missing value.
    let goes_by_state = goal.destroys() || matches!(goal, Goal::Refresh { .. });
    let needs_file = !(goes_by_state && location.may_exist());
    let has_file = path.symlink_metadata().is_ok();
    let unset = MayBeUnset { secrets: without_secrets, variables: goes_by_state };
    let read_file = |policies: &[Policy], chosen: &RunOptions| {
        let head = unless_spare(FileHead::read(&options.file, policies, chosen, unset), needs_file)?;
        let safeguards = (goal.destroys() && has_file).then(|| Safeguards::read(&options.file, policies, chosen));
        Result::<_>::Ok((head, safeguards.transpose()?))
    };
    let (mut head, mut safeguards) = read_file(&policies, &run_options)?;
    if goes_by_state && needs_file {
        head.iter().try_for_each(|head| head.check_stack(&run_options))?;
    }

    let own_files = [location.local_files(), default_location.local_files()].concat();
    let audit = options.policy_args.audit.clone().or_else(|| paths::from_variable("WASMCMD_AUDIT"));
    let written = [("--out", if review.is_none() { goal.plan_file() } else { None }), ("--audit", audit.as_deref())];
    for (flag, target) in written.into_iter().filter_map(|(flag, target)| Some((flag, target?))) {
        refuse_overwriting(flag, target, &[&own_files[..], &[paths::real(&path)]].concat())?;
    }
    let is_state_alone = !has_file && options.state.place.is_some() && options.file == Path::new(DEFAULT_FILE);
    let file_name = path.file_name().unwrap_or_default().to_string_lossy();
    let owner = (!is_state_alone).then(|| StateOwner::of(&project, &file_name, run_options.stack()));
    let mut services = Services::new(project, audit)?;
    services.case_folder = options.save_cases.clone().or(services.case_folder.take());
    services.own_files.extend(own_files);
    services.store_keys = withheld::key_files();
    services.control_files.in_use = Some(path.clone());
    services.own_files.extend(goal.plan_file().map(std::path::absolute).transpose()?.as_deref().map(paths::real));
    if matches!(goal, Goal::Apply(ApplyFlags { learn: true, .. })) {
        learn::start(&mut services, &policies)?;
    }
    services.delete_unreachable |= options.delete_unreachable;
    let services = Arc::new(services);
    let work = async {
        let open = || State::open(location.clone(), !matches!(goal, Goal::Plan(_)), console::warn);
        let mut state = locking::open_when_free(options.state.lock_timeout, &services.stop_token(), open).await?;
        if options.require_state {
            state.require()?;
        }
        match owner {
            Some(owner) => state.claim(owner, options.adopt_state)?,
            None => state = locking::of_named_stack(&options.state, state)?,
        }
        let stack = state.owner().stack().to_string();
        if goes_by_state && !state.variables().is_empty() {
            run_options.applied_variables = state.variables().clone();
            (head, safeguards) = read_file(&policies, &run_options)?;
        } else if matches!(goal, Goal::Apply(_) | Goal::Import(_)) {
            state.set_variables(&run_options.variables);
        }
        state.lock_file()?.into_iter().for_each(|file| services.share_lock(file));
        // Lets a signal that came meanwhile be seen before any step starts.
        tokio::task::yield_now().await;

        let built_in: Registry = kinds::built_in().collect();
        let types =
            load_types(built_in.clone(), head.as_mut(), &state, &services.project, &policies, needs_file).await?;
        let defaults = head.as_mut().map(|head| std::mem::take(&mut head.defaults)).unwrap_or_default();
        let file = head.map(|head| unless_spare(head.with_resources(&types, &policies), needs_file));
        let file = file.transpose()?.flatten();
        let options = FrontendOptions { plans_without_secrets: without_secrets, ..frontend_options() };
        let provider = Provider::configure(services.clone(), Config { types: built_in, defaults, policies, options });
        let secret_names = file.as_ref().map(|file| file.secret_names.clone()).unwrap_or_default();
        let key = StateKey::from_variable(&state.salt)?;
        let codec = RecordCodec::new(state.salt.clone(), key, &secret_names, &provider.config().policies);
        if codec.key.is_some() || !without_secrets {
            state.check_key(&codec)?;
        }
        let resources = file.iter().flat_map(|file| &file.resources);
        let engine = &Engine {
            provider: &provider,
            types: &types,
            codec,
            options: run_options,
            project: &services.project.file_name().unwrap_or_default().to_string_lossy(),
            stack: &stack,
            credentials: resources
                .filter_map(|each| Some((each.name.clone(), credentials_in(&each.inputs)?)))
                .collect(),
            safeguards: safeguards.unwrap_or_default(),
            observer: report,
        };
        Run { goal, engine, state, file, review, report }.run().await
    };
    // Signals are caught from before the lock is taken, so that none leaves a bucket locked.
    let outcome = interruptible(|| services.cancel(), Box::pin(work)).await;
    learn::show_resources(&services, report.console);
    outcome
}

/// Fails if the file that `flag` would write is a state, or one of the `own` files of this run.
fn refuse_overwriting(flag: &str, target: &Path, own: &[PathBuf]) -> Result<()> {
    if own.contains(&paths::real(&std::path::absolute(target)?)) || holds_a_state(target) {
        bail!(
            "{flag}: {} is a state or the file of resources, and would be destroyed. Name another file",
            target.display()
        );
    }
    Ok(())
}

/// What the flags ask for, or the saved plan that they name and what it asked for.
fn run_options(options: &DeployArgs, goal: Goal<'_>) -> Result<(RunOptions, Option<SavedPlan>)> {
    let mut chosen = RunOptions {
        targets: options.target.iter().cloned().collect(),
        stack: options.state.stack.clone(),
        variables: options.variables.iter().cloned().collect(),
        keeps_going: matches!(goal, Goal::Apply(ApplyFlags { keep_going: true, .. })),
        ..RunOptions::default()
    };
    match goal {
        Goal::Apply(ApplyFlags { plan: Some(path), .. }) => {
            let review = SavedPlan::read(path)?;
            let saved = &review.options;
            if chosen.stack.is_some() && chosen.stack() != saved.stack() {
                bail!("--stack: the plan was made for the stack {}, so nothing was run", saved.stack());
            }
            if let Some((name, _)) =
                chosen.variables.iter().find(|(name, value)| saved.variables.get(*name) != Some(value))
            {
                bail!(
                    "--var: the plan was made with another value for `{name}`, so nothing was run. Leave it out, or plan again"
                );
            }
            return Ok((
                RunOptions { is_confirmed: true, keeps_going: chosen.keeps_going, ..saved.clone() },
                Some(review),
            ));
        }
        Goal::Plan(PlanFlags { plan_args, .. }) | Goal::Apply(ApplyFlags { plan_args, .. }) => {
            (chosen.refresh, chosen.replace) = (plan_args.refresh, plan_args.replace.iter().cloned().collect());
        }
        Goal::Import(_) if !chosen.targets.is_empty() => bail!("an import is about one resource. Leave --target out"),
        _ => {}
    }
    chosen.is_confirmed = matches!(goal, Goal::Apply(ApplyFlags { yes: true, .. }) | Goal::Destroy { yes: true });
    Ok((chosen, None))
}

/// What was read of the file, or `None` if that failed and the goal can do without.
fn unless_spare<T>(read: Result<T>, is_needed: bool) -> Result<Option<T>> {
    if is_needed { read.map(Some) } else { Ok(read.ok()) }
}

/// The types of the file's packages and the state's. A goal that can do without the file takes only
/// configuration from it, and reads no source.
async fn load_types(
    built_in: Registry,
    head: Option<&mut FileHead>,
    state: &State,
    project: &Path,
    policies: &[Policy],
    needs_file: bool,
) -> Result<Types> {
    let stored = StoredPackages::load(&state.packages)?;
    let mut wanted = Vec::new();
    let mut secret_names = Default::default();
    if let Some(head) = head
        && (needs_file || !state.packages.is_empty())
    {
        let configured =
            head.packages(project, policies, |key| if needs_file { None } else { stored.under(key) }).await;
        (wanted, secret_names) = (unless_spare(configured, needs_file)?.unwrap_or_default(), head.secret_names.clone());
        // In place of a configuration with a variable that has no value, the stored one serves.
        wanted.retain(|each| needs_file || !each.config.has_unknown());
    }
    Types::new(built_in, wanted, stored, &RecordCodec::new(state.salt.clone(), None, &secret_names, policies), project)
}
