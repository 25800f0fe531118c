//! The outcome of a diff.

use std::collections::HashSet;

use super::order::Order;
use crate::decide::{Action, ClassifiedChange, Verdict};
use crate::inputs::Observations;
use crate::model::value::{self, Change, Path, Value};

/// What changed in one resource, and what will be done about it.
#[derive(Clone, Debug)]
pub struct Decision {
    /// What will be done.
    pub verdict: Verdict,
    /// What changed, sorted by path.
    pub changes: Vec<ClassifiedChange>,
    /// The paths of the request's `ignoreChanges`.
    pub ignored: Vec<Path>,
    /// For each change, whether it is held back.
    is_held: Vec<bool>,
    /// The deciders' own verdict, where an unsettled step has called for more.
    pub if_unharmed: Option<Verdict>,
    /// Whether the update is really a create, because the thing may not exist.
    pub may_create: bool,
    /// How the old thing makes way, if this is a replace or Pulumi turns it into one.
    pub order: Order,
}

impl Decision {
    /// The decision to carry out `verdict`.
    pub fn new(verdict: Verdict, changes: Vec<ClassifiedChange>, ignored: &[Path]) -> Decision {
        let held: HashSet<&Path> = verdict.held.iter().collect();
        let is_held = changes.iter().map(|each| held.contains(&each.change.path)).collect();
        Decision {
            verdict,
            changes,
            ignored: ignored.to_vec(),
            is_held,
            if_unharmed: None,
            may_create: false,
            order: Order::default(),
        }
    }

    /// The word for it in a plan.
    pub fn name(&self) -> &'static str {
        if self.may_create { "create" } else { self.verdict.action.name() }
    }

    /// Whether the change at this position of `changes` will be recorded.
    pub fn applies(&self, position: usize) -> bool {
        self.verdict.action != Action::Keep && !self.is_held[position]
    }

    /// The changes that will be recorded, each with the action asked for it.
    pub fn applied(&self) -> impl Iterator<Item = (&Change, Action)> {
        let all = self.changes.iter().map(|each| &each.change).zip(self.verdict.actions.iter().copied());
        all.enumerate().filter(|(position, _)| self.applies(*position)).map(|(_, applied)| applied)
    }

    /// Whether there is anything to tell. For most resources on most runs, nothing changed and nothing happens.
    pub fn is_noteworthy(&self) -> bool {
        self.verdict.action != Action::Keep || !self.changes.is_empty()
    }

    /// The inputs to record: `new`, less what is held back or ignored.
    pub fn recorded_inputs(&self, old: &Value, new: &Value) -> Value {
        value::restore(old, new, &[&self.verdict.held[..], &self.ignored].concat())
    }

    /// Whether drift is held back or ignored, and so stays drift.
    pub fn holds_drift(&self) -> bool {
        self.verdict.held.iter().chain(&self.ignored).any(|path| path.covers(&Path::of(Observations::OBSERVED)))
    }
}
