//! Changes in, one verdict out.

mod component;
mod merge;
mod plan;
mod rules;
pub mod script;

pub use component::PluginDecider;
pub use merge::{Considered, Verdict, Weight, merge};
pub use plan::{Action, Plan};

use futures_util::future::BoxFuture;

use crate::error::{Context, Error, Result};
use crate::report::Log;
use crate::schema::resources::Kind;
use crate::value::Value;

/// The resource being decided.
#[derive(Clone, Debug)]
pub struct Subject {
    pub kind: Kind,
    pub name: String,
    pub project: String,
    pub stack: String,
}

pub struct Situation<'a> {
    pub subject: &'a Subject,
    /// The inputs in force, and the other outputs.
    pub old_inputs: &'a Value,
    pub old_outputs: &'a Value,
    pub new_inputs: &'a Value,
    pub changes: &'a [Considered],
}

impl Situation<'_> {
    /// The changes that deciders are told of.
    fn offered(&self) -> impl Iterator<Item = &crate::value::Change> {
        self.changes.iter().filter(|each| each.weight == Weight::Ordinary).map(|each| &each.change)
    }
}

/// Groups are asked in this order, and the last two see the verdict so far.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Group {
    Resource,
    Provider,
    Policy,
}

pub enum Decider {
    Plugin(PluginDecider),
    Rules(Value),
    /// Runs in the folder given, or else where the resource's commands run.
    Script(String, Option<std::path::PathBuf>),
    /// Its settings aren't known yet, so it might say anything.
    Unknown,
}

pub struct Seat {
    pub group: Group,
    /// How errors and reasons name it.
    pub label: String,
    pub decider: Decider,
}

/// Runs a decider's script.
pub trait Scripts: Sync {
    /// Its stdout, or `None` while the place where it runs is unknown.
    fn run<'a>(
        &'a self,
        script: &'a str,
        folder: Option<&'a std::path::Path>,
        stdin: String,
    ) -> BoxFuture<'a, Result<Option<String>>>;
}

/// A decider that fails, fails the decision: falling back to a default could destroy something.
pub async fn decide(seats: &[Seat], situation: &Situation<'_>, scripts: &dyn Scripts, log: &Log) -> Result<Verdict> {
    let mut plans = Vec::new();
    for group in [Group::Resource, Group::Provider, Group::Policy] {
        let members: Vec<&Seat> = seats.iter().filter(|seat| seat.group == group).collect();
        let proposed = match members.first() {
            Some(_) if group != Group::Resource => Some(merge(situation.changes, plans.clone())?.action),
            _ => None,
        };
        for seat in members {
            let answers = ask(&seat.decider, situation, proposed, scripts, log).await;
            let answers = answers.and_then(|answers| {
                answers.into_iter().map(|plan| plan.checked(&seat.label, situation)).collect::<Result<Vec<_>>>()
            });
            plans.extend(answers.context(|| format!("{} failed", seat.label))?);
        }
    }
    merge(situation.changes, plans)
}

async fn ask(
    decider: &Decider,
    situation: &Situation<'_>,
    proposed: Option<Action>,
    scripts: &dyn Scripts,
    log: &Log,
) -> Result<Vec<Plan>> {
    let worst_case =
        || Plan::new(Action::Replace, "it can't be asked until the deployment runs, so the worst is assumed");
    Ok(match decider {
        Decider::Plugin(plugin) => vec![plugin.ask(situation, proposed, log).await?],
        Decider::Rules(rules) => rules::apply(rules, situation.changes).map_err(Error)?,
        Decider::Script(text, folder) => {
            match scripts.run(text, folder.as_deref(), script::question(situation, proposed)).await? {
                Some(printed) => vec![script::parse_plan(&printed, situation)?],
                None => vec![worst_case()],
            }
        }
        Decider::Unknown => vec![worst_case()],
    })
}
