//! What deciders are asked about.

use crate::inputs::{Action, NamedUpdates};
use crate::model::value::{Change, Path, PathIndex, Value};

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
    pub in_text: Option<Box<InText>>,
}

/// Where a change lies that was found inside a JSON or YAML text.
#[derive(Clone, Debug)]
pub struct InText {
    /// The text's own path. A text is recorded whole or not at all.
    pub text: Path,
    /// Another path by which a pattern may name the change.
    pub alias: Option<Path>,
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
    pub fn new(change: Change, default: Action, visibility: Visibility) -> Self {
        ClassifiedChange { change, default, visibility, in_text: None }
    }

    /// An ordinary change, which is an update by default.
    pub fn update(change: Change) -> Self {
        ClassifiedChange::new(change, Action::Update, Visibility::Ordinary)
    }

    /// Finds those of `patterns` that speak for this change.
    pub(super) fn look_up(&self, patterns: &PathIndex<Action>) -> MatchedPatterns {
        let mut matched = MatchedPatterns::default();
        if self.visibility == Visibility::Hidden {
            return matched;
        }
        let alias = self.in_text.as_ref().and_then(|place| place.alias.as_ref());
        for path in [&self.change.path].into_iter().chain(alias) {
            let mut matches = patterns.at_root();
            for (len, segment) in (1..).zip(path.segments()) {
                let must_be_named = len == 1 && self.visibility == Visibility::Bookkeeping;
                matches = if must_be_named { matches.follow_literally(segment) } else { matches.follow(segment) };
                matched.covering.extend(matches.ending_here().map(|(literals, action)| (len, literals, action)));
            }
            matched.worst_beneath = matched.worst_beneath.max(matches.greatest_beneath());
        }
        matched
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
