//! Asks each decider in turn, and merges their plans.

use std::path::{Path, PathBuf};

use async_trait::async_trait;

use super::component::PluginDecider;
use super::input::DecisionInput;
use super::merge::{Verdict, merge};
use super::plan::Plan;
use super::rules::Rules;
use super::script;
use crate::inputs::Action;
use crate::model::{Cause, Result};
use crate::output::Log;

/// One item of a `diff` list, ready to be asked.
pub struct Decider {
    pub owner: Owner,
    pub label: String,
    pub method: Method,
}

/// Who set a decider. They are asked in this order, and the last two see the verdict so far.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Owner {
    Resource,
    Provider,
    Policy,
}

pub enum Method {
    Plugin(PluginDecider),
    /// It looks each change's path up.
    Rules(Rules),
    Script {
        text: String,
        /// Where a policy's script runs. Any other runs where the resource's commands do.
        policy_folder: Option<PathBuf>,
    },
    /// Its settings aren't known yet, so it might say anything.
    Unknown,
    /// It is for other occasions, and says nothing.
    NotAsked,
    /// It stands for a user who has asked for a replace.
    ForcedReplace,
}

/// Runs a decider's script, which takes the sandbox and SSH that this module knows nothing of.
#[async_trait]
pub trait ScriptRunner: Sync {
    /// Its stdout, or `None` while the place where it runs is unknown.
    async fn run(&self, script: &str, policy_folder: Option<&Path>, stdin: String) -> Result<Option<String>>;
}

/// The verdict of `deciders`. One that fails, fails the decision: falling back to a default could destroy something.
pub async fn decide(
    deciders: &[Decider],
    input: &DecisionInput<'_>,
    scripts: &dyn ScriptRunner,
    log: &Log,
) -> Result<Verdict> {
    let mut plans = Vec::new();
    for owner in [Owner::Resource, Owner::Provider, Owner::Policy] {
        let asked: Vec<(usize, &Decider)> =
            deciders.iter().enumerate().filter(|(_, each)| each.owner == owner).collect();
        let sees_verdict = owner != Owner::Resource && !asked.is_empty();
        let proposed = if sees_verdict { Some(merge(input.changes, plans.clone())?.action) } else { None };
        for (position, decider) in asked {
            let blame = |error| Cause::DeciderFailed { position, label: decider.label.clone(), error };
            for mut plan in ask(&decider.method, input, proposed, scripts, log).await.map_err(blame)? {
                // A long reason is cut, and half a secret could no longer be masked.
                plan.reason = log.mask(&plan.reason);
                tracing::debug!(resource = input.subject.name, decider = decider.label, action = %plan.action, "plan");
                plans.push(plan.checked(&decider.label, input).map_err(blame)?);
            }
        }
    }
    merge(input.changes, plans)
}

/// The refusals of `deciders`, where nothing else that they say counts. One that fails, fails them all.
pub async fn refusals(
    deciders: &[Decider],
    input: &DecisionInput<'_>,
    scripts: &dyn ScriptRunner,
    log: &Log,
) -> Result<Vec<Plan>> {
    let mut refusals = Vec::new();
    for (position, decider) in deciders.iter().enumerate() {
        let blame = |error| Cause::DeciderFailed { position, label: decider.label.clone(), error };
        let plans = ask(&decider.method, input, None, scripts, log).await.map_err(blame)?;
        for mut plan in plans.into_iter().filter(|plan| plan.action == Action::Refuse) {
            plan.reason = log.mask(&plan.reason);
            refusals.push(plan.checked(&decider.label, input).map_err(blame)?);
        }
    }
    Ok(refusals)
}

async fn ask(
    method: &Method,
    input: &DecisionInput<'_>,
    proposed: Option<Action>,
    scripts: &dyn ScriptRunner,
    log: &Log,
) -> Result<Vec<Plan>> {
    let worst_case =
        || Plan::new(Action::Replace, "it can't be asked until the deployment runs, so the worst is assumed");
    Ok(match method {
        Method::Plugin(plugin) => vec![plugin.ask(input, proposed, log).await?],
        Method::Rules(rules) => rules.plans(input.changes),
        Method::Script { text, policy_folder } => {
            match scripts.run(text, policy_folder.as_deref(), script::question(input, proposed)).await? {
                Some(printed) => vec![script::parse_plan(&printed, input)?],
                None => vec![worst_case()],
            }
        }
        Method::Unknown => vec![worst_case()],
        Method::NotAsked => Vec::new(),
        Method::ForcedReplace => vec![Plan::new(Action::Replace, "you asked for it")],
    })
}
