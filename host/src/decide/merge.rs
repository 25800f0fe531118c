//! Merges the deciders' plans and the defaults into one verdict.

use std::collections::{BTreeMap, BTreeSet, HashSet};

use super::input::{ClassifiedChange, Visibility};
use super::plan::Plan;
use crate::inputs::Action;
use crate::model::value::{Path, PathIndex};
use crate::model::{Cause, Result, bail};

pub const DEFAULT_DECIDER: &str = "default";

/// What will be done about a resource, from all of its plans.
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
    /// The variables of the plans that update.
    pub variables: BTreeMap<String, String>,
}

/// The verdict of `plans` on `changes`. A change that none speaks for gets its default.
pub fn merge(changes: &[ClassifiedChange], mut plans: Vec<Plan>) -> Result<Verdict> {
    plans.retain(|plan| plan.action != Action::Abstain);
    let index = PlanIndex::of(&plans);
    let mut actions = Vec::new();
    let mut is_held = Vec::new();
    let mut undecided = Vec::new();
    for classified in changes {
        let asked = index.actions_for(classified);
        actions.push(asked.iter().copied().max().unwrap_or(classified.default));
        if asked.is_empty() {
            undecided.push(classified);
        }
        // A change that one plan keeps and another's update applies has been applied.
        let is_kept = asked.contains(&Action::Keep) || (asked.is_empty() && classified.default == Action::Keep);
        is_held.push(is_kept && !asked.contains(&Action::Update));
    }
    let (mut held, is_all_held) = held_paths(changes, &actions, &is_held);
    plans.extend(default_plans(&undecided));
    plans.sort_by_key(|plan| std::cmp::Reverse(plan.action));

    let action = match plans.first().map_or(Action::Keep, |plan| plan.action) {
        Action::Save if is_all_held => Action::Keep,
        action => action,
    };
    let updates: Vec<&Plan> =
        plans.iter().filter(|plan| action == Action::Update && plan.action == Action::Update).collect();
    let general_update = updates.iter().any(|plan| plan.commands.is_empty());
    // These commands see all of the new inputs, so nothing can be held back from them.
    if general_update || action.replaces() {
        held.clear();
    }
    let named_updates = merge_commands(&updates);
    let variables = merge_variables(&updates)?;
    Ok(Verdict { action, plans, actions, held, named_updates, general_update, variables })
}

/// The paths to hold back, and whether that is every change. A text is recorded whole: an update of one change inside it
/// records them all, and otherwise a `keep` of one holds them all.
fn held_paths(changes: &[ClassifiedChange], actions: &[Action], is_held: &[bool]) -> (Vec<Path>, bool) {
    let texts_where = |test: &dyn Fn(usize) -> bool| -> BTreeSet<&Path> {
        (0..changes.len()).filter(|at| test(*at)).filter_map(|at| Some(&changes[at].in_text.as_ref()?.text)).collect()
    };
    let texts = &texts_where(&|at| is_held[at]) - &texts_where(&|at| actions[at] == Action::Update);
    let held = changes.iter().zip(is_held).filter(|(each, is_held)| match &each.in_text {
        Some(place) => texts.contains(&place.text),
        None => **is_held,
    });
    let held: Vec<Path> = held.map(|(each, _)| each.change.path.clone()).collect();
    let is_all_held = held.len() == changes.len();
    (held.into_iter().chain(texts.into_iter().cloned()).collect(), is_all_held)
}

/// Finds the plans that speak for a change without trying every path of every plan.
struct PlanIndex {
    for_everything: BTreeSet<Action>,
    by_path: PathIndex<Action>,
}

impl PlanIndex {
    fn of(plans: &[Plan]) -> Self {
        let for_everything = plans.iter().filter(|plan| plan.paths.is_empty()).map(|plan| plan.action).collect();
        let mut by_path = PathIndex::empty();
        for plan in plans {
            plan.paths.iter().for_each(|path| by_path.insert(path, plan.action));
        }
        PlanIndex { for_everything, by_path }
    }

    fn actions_for(&self, classified: &ClassifiedChange) -> Vec<Action> {
        let matched = classified.look_up(&self.by_path);
        let general =
            if classified.visibility == Visibility::Ordinary { self.for_everything.clone() } else { BTreeSet::new() };
        // While a whole map is unknown, any key may change, so plans about its keys apply to the map.
        let beneath = matched.worst_beneath.filter(|action| classified.is_unknown() && *action > classified.default);
        matched.covering.into_iter().map(|(.., action)| action).chain(general).chain(beneath).collect()
    }
}

fn default_plans(undecided: &[&ClassifiedChange]) -> Vec<Plan> {
    let plan = |action: Action| {
        let paths: Vec<Path> =
            undecided.iter().filter(|each| each.default == action).map(|each| each.change.path.clone()).collect();
        (!paths.is_empty()).then(|| Plan { decider: DEFAULT_DECIDER.into(), ..Plan::for_changes(action, paths) })
    };
    Action::ALL.into_iter().filter_map(plan).collect()
}

/// The plans' named updates in order, less those that an earlier plan has named.
fn merge_commands(updates: &[&Plan]) -> Vec<String> {
    let mut merged = Vec::new();
    let mut named = HashSet::new();
    for plan in updates {
        merged.extend(plan.commands.iter().filter(|name| !named.contains(name)).cloned());
        named.extend(&plan.commands);
    }
    merged
}

/// The plans' variables. Two values for one name are an error: letting one win would make the outcome depend on the
/// deciders' order.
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
    pub fn unless_refused(&self) -> Result<()> {
        match self.action {
            Action::Refuse => Err(Cause::Refused { explanation: self.explain() }.into()),
            _ => Ok(()),
        }
    }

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
