//! Merges the deciders' plans and the defaults into one verdict.

use std::collections::{BTreeMap, HashMap};

use super::{Action, Plan};
use crate::error::{Result, bail};
use crate::value::{Change, Path, Step};

const DEFAULT_DECIDER: &str = "default";
const MAX_PATHS_NAMED: usize = 5;

/// A change, with what happens to it if no plan speaks for it.
#[derive(Clone, Debug)]
pub struct Considered {
    pub change: Change,
    pub default: Action,
    pub weight: Weight,
}

/// Which plans can speak for a change.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Weight {
    Ordinary,
    /// Only one that names it.
    Bookkeeping,
    /// None: the value has only become secret, which is always saved.
    Sealing,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Verdict {
    pub action: Action,
    /// Every plan but the abstentions, and one for each default that applied. Most severe first.
    pub plans: Vec<Plan>,
    /// The most severe action asked for each change, in the changes' order.
    pub actions: Vec<Action>,
    /// The changes that are not recorded, and so are offered again next time.
    pub held: Vec<Path>,
    pub named_updates: Vec<String>,
    /// Whether `update`, or else `create`, runs after the named updates.
    pub general_update: bool,
    pub variables: BTreeMap<String, String>,
}

pub fn merge(changes: &[Considered], mut plans: Vec<Plan>) -> Result<Verdict> {
    plans.retain(|plan| plan.action != Action::Abstain);
    let index = Speakers::of(&plans);
    let spoken: Vec<Vec<Action>> = changes.iter().map(|change| index.actions_for(change)).collect();
    let actions = changes
        .iter()
        .zip(&spoken)
        .map(|(change, spoken)| spoken.iter().copied().max().unwrap_or(change.default))
        .collect();
    // A change that one plan keeps and another's update applies has been applied.
    let is_kept = |spoken: &[Action]| spoken.contains(&Action::Keep) && !spoken.contains(&Action::Update);
    let mut held: Vec<Path> = changes
        .iter()
        .zip(&spoken)
        .filter(|(_, spoken)| is_kept(spoken))
        .map(|(each, _)| each.change.path.clone())
        .collect();
    let unspoken: Vec<&Considered> =
        changes.iter().zip(&spoken).filter(|(_, spoken)| spoken.is_empty()).map(|(each, _)| each).collect();
    plans.extend(default_plans(&unspoken));
    plans.sort_by_key(|plan| std::cmp::Reverse(plan.action));

    let action = match plans.first().map_or(Action::Keep, |plan| plan.action) {
        Action::Save if held.len() == changes.len() => Action::Keep,
        action => action,
    };
    let updates: Vec<&Plan> =
        plans.iter().filter(|plan| action == Action::Update && plan.action == Action::Update).collect();
    let general_update = updates.iter().any(|plan| plan.commands.is_empty());
    if general_update || action.replaces() {
        held.clear();
    }
    let mut named_updates: Vec<String> = Vec::new();
    for plan in &updates {
        let fresh: Vec<String> = plan.commands.iter().filter(|name| !named_updates.contains(name)).cloned().collect();
        named_updates.extend(fresh);
    }
    let variables = merge_variables(&updates)?;
    Ok(Verdict { action, plans, actions, held, named_updates, general_update, variables })
}

/// Finds the plans that speak for a change without trying every path of every plan.
struct Speakers<'a> {
    for_everything: Vec<Action>,
    exact: HashMap<&'a [Step], Vec<Action>>,
    patterns: Vec<(&'a Path, Action)>,
    all: &'a [Plan],
}

impl<'a> Speakers<'a> {
    fn of(plans: &'a [Plan]) -> Self {
        let for_everything = plans.iter().filter(|plan| plan.paths.is_empty()).map(|plan| plan.action).collect();
        let mut speakers = Speakers { for_everything, exact: HashMap::new(), patterns: Vec::new(), all: plans };
        for (path, action) in plans.iter().flat_map(|plan| plan.paths.iter().map(|path| (path, plan.action))) {
            if path.steps().contains(&Step::Any) {
                speakers.patterns.push((path, action));
            } else {
                speakers.exact.entry(path.steps()).or_default().push(action);
            }
        }
        speakers
    }

    fn actions_for(&self, considered: &Considered) -> Vec<Action> {
        if considered.weight == Weight::Sealing {
            return Vec::new();
        }
        let path = &considered.change.path;
        let above = (1..=path.steps().len()).filter_map(|len| self.exact.get(&path.steps()[..len])).flatten().copied();
        let matched = self.patterns.iter().filter(|(pattern, _)| names(pattern, considered)).map(|(_, action)| *action);
        let general = self.for_everything.iter().copied().filter(|_| considered.weight == Weight::Ordinary);
        let mut actions: Vec<Action> = above.chain(matched).chain(general).collect();
        // A replace beneath an unknown map is why the map is marked for it, whatever else it holds.
        if considered.change.after.as_ref().is_some_and(crate::value::Value::is_unknown) {
            let beneath = self
                .all
                .iter()
                .filter(|plan| plan.action > considered.default && plan.paths.iter().any(|own| path.covers(own)));
            actions.extend(beneath.map(|plan| plan.action));
        }
        actions
    }
}

/// Whether `pattern` speaks for the change.
pub(super) fn names(pattern: &Path, considered: &Considered) -> bool {
    pattern.covers(&considered.change.path)
        && match considered.weight {
            Weight::Ordinary => true,
            Weight::Bookkeeping => !pattern.top().is_empty(),
            Weight::Sealing => false,
        }
}

fn default_plans(unspoken: &[&Considered]) -> Vec<Plan> {
    let plan = |action: Action| {
        let paths: Vec<Path> =
            unspoken.iter().filter(|each| each.default == action).map(|each| each.change.path.clone()).collect();
        let reason = format!("{} changed", name_paths(&paths));
        (!paths.is_empty()).then(|| Plan { decider: DEFAULT_DECIDER.into(), paths, ..Plan::new(action, reason) })
    };
    Action::ALL.into_iter().filter_map(plan).collect()
}

pub(super) fn name_paths(paths: &[Path]) -> String {
    let named: Vec<String> = paths.iter().take(MAX_PATHS_NAMED).map(Path::to_string).collect();
    match paths.len() - named.len() {
        0 => named.join(", "),
        more => format!("{} and {more} more", named.join(", ")),
    }
}

/// Letting one value win would make the outcome depend on the deciders' order.
fn merge_variables(updates: &[&Plan]) -> Result<BTreeMap<String, String>> {
    let mut merged: BTreeMap<&str, (&str, &str)> = BTreeMap::new();
    for plan in updates {
        for (name, value) in &plan.variables {
            if let Some((_, first)) = merged.insert(name, (value, &plan.decider)).filter(|(other, _)| other != value) {
                bail!("{first} and {} give the variable `{name}` different values. Rename one", plan.decider);
            }
        }
    }
    Ok(merged.into_iter().map(|(name, (value, _))| (name.into(), value.into())).collect())
}

impl Verdict {
    /// A line for each plan: its action, its reason and who made it.
    pub fn explain(&self) -> String {
        let lines = self.plans.iter().map(|plan| {
            let commands =
                if plan.commands.is_empty() { String::new() } else { format!(" with {}", plan.commands.join(", ")) };
            let reason = if plan.reason.is_empty() { "no reason given" } else { &plan.reason };
            format!("{}{commands}: {reason} ({})", plan.action, plan.decider)
        });
        lines.collect::<Vec<_>>().join("\n")
    }
}
