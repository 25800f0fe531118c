//! The decider that maps path patterns to actions.

use std::collections::BTreeMap;

use super::input::ClassifiedChange;
use super::plan::Plan;
use crate::inputs::Action;
use crate::model::value::{Path, PathIndex};
use crate::model::{Error, Result};

/// Path patterns, each with the action for the changes that it matches.
pub struct Rules(PathIndex<Action>);

impl Rules {
    pub fn parse(rules: &BTreeMap<String, Action>) -> Result<Rules> {
        let mut patterns = PathIndex::empty();
        for (pattern, action) in rules {
            patterns.insert(&pattern.parse().map_err(|reason: String| Error::other(reason))?, *action);
        }
        Ok(Rules(patterns))
    }

    pub(super) fn plans(&self, changes: &[ClassifiedChange]) -> Vec<Plan> {
        let mut chosen: BTreeMap<Action, Vec<Path>> = BTreeMap::new();
        for classified in changes {
            if let Some(action) = self.action_for(classified) {
                chosen.entry(action).or_default().push(classified.change.path.clone());
            }
        }
        chosen.into_iter().map(|(action, paths)| Plan::for_changes(action, paths)).collect()
    }

    fn action_for(&self, classified: &ClassifiedChange) -> Option<Action> {
        let matched = classified.look_up(&self.0);
        // The longer pattern wins, then the one with fewer wildcards, then the more severe.
        let best = matched.covering.into_iter().max().map(|(.., action)| action);
        if !classified.is_unknown() {
            return best;
        }
        // An unknown map may turn out to hold a key that a longer pattern names.
        let worst = matched.worst_beneath.filter(|action| *action > best.unwrap_or(classified.default));
        // A refusal waits for the real value: it would fail every preview.
        worst.or(best).map(|action| action.min(Action::DeleteThenCreate))
    }
}
