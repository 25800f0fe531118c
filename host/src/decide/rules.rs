//! The decider that maps path patterns to actions.

use std::collections::BTreeMap;

use super::plan::Plan;
use super::situation::Considered;
use crate::error::{Error, Result};
use crate::inputs::Action;
use crate::value::{Path, Segment};

/// Path patterns, each with the action for the changes that it matches.
pub struct Rules(Vec<(Path, Action)>);

impl Rules {
    /// Parses the patterns of a decider's `rules`.
    pub fn parse(rules: &BTreeMap<String, Action>) -> Result<Rules> {
        let parse = |(pattern, action): (&String, &Action)| {
            Ok((pattern.parse().map_err(|reason: String| Error::other(reason))?, *action))
        };
        rules.iter().map(parse).collect::<Result<_>>().map(Rules)
    }

    /// A plan for each action that some change gets.
    pub(super) fn plans(&self, changes: &[Considered]) -> Vec<Plan> {
        let mut chosen: BTreeMap<Action, Vec<Path>> = BTreeMap::new();
        for considered in changes {
            if let Some(action) = self.action_for(considered) {
                chosen.entry(action).or_default().push(considered.change.path.clone());
            }
        }
        chosen.into_iter().map(|(action, paths)| Plan::for_changes(action, paths)).collect()
    }

    fn action_for(&self, considered: &Considered) -> Option<Action> {
        let best = self.most_specific(considered);
        if !considered.is_unknown() {
            return best;
        }
        // An unknown map may turn out to hold a key that a longer pattern names.
        let path = &considered.change.path;
        let is_beneath = |pattern: &Path| pattern.segments().len() > path.segments().len() && pattern.overlaps(path);
        let beneath = self.0.iter().filter(|(pattern, _)| is_beneath(pattern)).map(|(_, action)| *action);
        let worst = beneath.filter(|action| *action > best.unwrap_or(considered.default)).max();
        // A refusal waits for the real value: it would fail every preview.
        worst.or(best).map(|action| action.min(Action::DeleteThenCreate))
    }

    /// The longer pattern wins, then the one with fewer wildcards, then the more severe.
    fn most_specific(&self, considered: &Considered) -> Option<Action> {
        let literals = |pattern: &Path| pattern.segments().iter().filter(|segment| **segment != Segment::Any).count();
        let matching = self.0.iter().filter(|(pattern, _)| considered.is_named_by(pattern));
        let best = matching.max_by_key(|(pattern, action)| (pattern.segments().len(), literals(pattern), *action));
        best.map(|(_, action)| *action)
    }
}
