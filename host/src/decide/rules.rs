//! The decider that maps path patterns to actions.

use std::collections::BTreeMap;

use super::merge::{name_paths, names};
use super::{Action, Considered, Plan};
use crate::value::{Path, Step, Value};

pub fn apply(rules: &Value, changes: &[Considered]) -> Result<Vec<Plan>, String> {
    let parse =
        |(pattern, action): (&String, &Value)| Ok((pattern.parse()?, action.as_str().unwrap_or_default().parse()?));
    let rules: Vec<(Path, Action)> = rules.entries().map(parse).collect::<Result<_, String>>()?;
    let mut chosen: BTreeMap<Action, Vec<Path>> = BTreeMap::new();
    for considered in changes {
        let path = &considered.change.path;
        // The longer pattern wins, then the one with fewer wildcards, then the more severe.
        let literals = |pattern: &Path| pattern.steps().iter().filter(|step| **step != Step::Any).count();
        let matching = rules.iter().filter(|(pattern, _)| names(pattern, considered));
        let best = matching
            .max_by_key(|(pattern, action)| (pattern.steps().len(), literals(pattern), *action))
            .map(|(_, action)| *action);
        // An unknown map may turn out to hold a key that a longer pattern names.
        let is_unknown = considered.change.after.as_ref().is_some_and(Value::is_unknown);
        let beneath = rules
            .iter()
            .filter(|(pattern, _)| is_unknown && pattern.steps().len() > path.steps().len() && pattern.overlaps(path));
        let worst =
            beneath.map(|(_, action)| *action).filter(|action| *action > best.unwrap_or(considered.default)).max();
        // A refusal waits for the real value: it would fail every preview.
        let action =
            worst.or(best).map(|action| if is_unknown { action.min(Action::DeleteThenCreate) } else { action });
        if let Some(action) = action {
            chosen.entry(action).or_default().push(path.clone());
        }
    }
    let plan = |(action, paths): (Action, Vec<Path>)| Plan {
        reason: format!("{} changed", name_paths(&paths)),
        paths,
        ..Plan::new(action, "")
    };
    Ok(chosen.into_iter().map(plan).collect())
}
