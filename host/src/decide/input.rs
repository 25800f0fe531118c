//! What deciders are asked about.

use crate::inputs::{Action, NamedUpdates};
use crate::model::value::{Change, PathIndex, Value};

#[derive(Clone, Debug)]
pub struct Subject {
    /// The token of its kind, such as `local:Command`.
    pub kind: String,
    pub name: String,
    /// The project. On the command line, the folder of `wasmcmd.yaml`.
    pub project: String,
    pub stack: String,
}

/// A change, with what happens to it if no plan speaks for it.
#[derive(Clone, Debug)]
pub struct ClassifiedChange {
    pub change: Change,
    /// The action that it gets when no plan speaks for it.
    pub default: Action,
    /// Which plans can speak for it.
    pub visibility: Visibility,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Visibility {
    /// Any that names it, or that names no path.
    Ordinary,
    /// Only one that names it.
    Bookkeeping,
    /// None: it is a credential, or has only become secret, and is always saved.
    Hidden,
}

/// The patterns, of rules or of plans, that speak for one change.
#[derive(Default)]
pub(super) struct MatchedPatterns {
    /// Those that cover it: each one's length, how many of its segments are not `*`, and its action.
    pub covering: Vec<(usize, usize, Action)>,
    /// The most severe action of those that name something inside it.
    pub worst_beneath: Option<Action>,
}

impl ClassifiedChange {
    /// Finds those of `patterns` that speak for this change.
    pub(super) fn look_up(&self, patterns: &PathIndex<Action>) -> MatchedPatterns {
        if self.visibility == Visibility::Hidden {
            return MatchedPatterns::default();
        }
        let mut matches = patterns.at_root();
        let mut covering = Vec::new();
        for (len, segment) in (1..).zip(self.change.path.segments()) {
            let must_be_named = len == 1 && self.visibility == Visibility::Bookkeeping;
            matches = if must_be_named { matches.follow_literally(segment) } else { matches.follow(segment) };
            covering.extend(matches.ending_here().map(|(literals, action)| (len, literals, action)));
        }
        MatchedPatterns { covering, worst_beneath: matches.greatest_beneath() }
    }

    /// Whether its new value isn't known yet.
    pub(super) fn is_unknown(&self) -> bool {
        self.change.after.as_ref().is_some_and(Value::is_unknown)
    }
}

/// One resource's old and new state, and what differs between them.
pub struct DecisionInput<'a> {
    pub subject: &'a Subject,
    /// The inputs in force.
    pub old_inputs: &'a Value,
    /// The recorded outputs, other than those inputs.
    pub old_outputs: &'a Value,
    pub new_inputs: &'a Value,
    pub updates: &'a NamedUpdates,
    /// Sorted by path.
    pub changes: &'a [ClassifiedChange],
}

impl DecisionInput<'_> {
    pub(super) fn offered(&self) -> impl Iterator<Item = &Change> {
        self.changes.iter().filter(|each| each.visibility == Visibility::Ordinary).map(|each| &each.change)
    }
}
