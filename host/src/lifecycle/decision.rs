//! The outcome of a diff.

use std::collections::HashSet;

use crate::decide::{Action, Considered, Verdict};
use crate::error::{Cause, Result};
use crate::inputs::Observations;
use crate::value::{self, Change, Path, Value};

/// What changed in one resource, and what will be done about it.
#[derive(Clone, Debug)]
pub struct Decision {
    /// What will be done.
    pub verdict: Verdict,
    /// What changed, sorted by path.
    pub changes: Vec<Considered>,
    /// The paths of the request's `ignoreChanges`.
    pub(super) ignored: Vec<Path>,
}

impl Decision {
    /// The changes that will be recorded, each with the action asked for it.
    pub fn applied(&self) -> impl Iterator<Item = (&Change, Action)> {
        let held: HashSet<&Path> = self.verdict.held.iter().collect();
        let all = self.changes.iter().map(|each| &each.change).zip(self.verdict.actions.iter().copied());
        all.filter(move |(change, _)| self.verdict.action != Action::Keep && !held.contains(&change.path))
    }

    /// Whether there is anything to tell. For most resources on most runs, nothing changed and nothing happens.
    pub fn is_noteworthy(&self) -> bool {
        self.verdict.action != Action::Keep || !self.changes.is_empty()
    }

    /// Fails with [`Cause::Refused`] if the verdict is a refusal.
    pub fn unless_refused(&self) -> Result<()> {
        match self.verdict.action {
            Action::Refuse => Err(Cause::Refused { explanation: self.verdict.explain() }.into()),
            _ => Ok(()),
        }
    }

    /// The inputs to record: `new`, less what is held back or ignored.
    pub(super) fn recorded_inputs(&self, old: &Value, new: &Value) -> Value {
        value::restore(old, new, &[&self.verdict.held[..], &self.ignored].concat())
    }

    /// Whether drift is held back or ignored, and so stays drift.
    pub(super) fn holds_drift(&self) -> bool {
        self.verdict.held.iter().chain(&self.ignored).any(|path| path.covers(&Path::of(Observations::OBSERVED)))
    }
}
