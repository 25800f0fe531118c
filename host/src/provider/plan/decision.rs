//! The outcome of a diff.

use std::collections::HashSet;

use crate::decide::{Action, ClassifiedChange, Plan, Verdict, merge};
use crate::inputs::{Observations, Scripts};
use crate::model::{Change, Path, Result, Value, value};
use crate::provider::record::interrupted::Interrupted;
use crate::provider::record::{Import, Record};
use crate::provider::resource_type::ResourceType;

/// The label on a plan that an interrupted step calls for.
pub const INTERRUPTED_LABEL: &str = "unsettled step";

/// What changed in one resource, and what will be done about it.
#[derive(Clone, Debug)]
pub struct Decision {
    pub verdict: Verdict,
    pub changes: Vec<ClassifiedChange>,
    pub ignored: Vec<Path>,
    is_held: Vec<bool>,
    /// The deciders' own verdict, where an interrupted step has called for more.
    pub own_verdict: Option<Verdict>,
    /// Whether the update is really a create, because the thing may not exist.
    pub may_create: bool,
}

impl Decision {
    pub fn new(verdict: Verdict, changes: Vec<ClassifiedChange>, ignored: &[Path]) -> Decision {
        let held: HashSet<&Path> = verdict.held.iter().collect();
        let is_held = changes.iter().map(|each| held.contains(&each.change.path)).collect();
        Decision { verdict, changes, ignored: ignored.to_vec(), is_held, own_verdict: None, may_create: false }
    }

    pub fn name(&self) -> &'static str {
        if self.may_create { "create" } else { self.verdict.action.name() }
    }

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

    /// The record that a save or an update starts from: the old outputs, and the checked `inputs` less what is held
    /// back or ignored.
    pub(in crate::provider) fn carry_over(&self, ty: &ResourceType, old: &Record, inputs: &Value) -> Record {
        let held = [&self.verdict.held[..], &self.ignored].concat();
        let new = ty.new_record(inputs);
        let mut record = Record {
            inputs: value::restore(&ty.recorded_inputs(&old.inputs), &new.inputs, &held),
            outputs: old.declared_outputs(&ty.schema),
            private: old.private.clone(),
        };
        let is_saved = self.verdict.action == Action::Save;
        record.private.inherited_credentials = new.private.inherited_credentials;
        record.private.interrupted = None;
        record.private.import = old.private.import.filter(|import| *import == Import::Read && is_saved);
        if !held.iter().any(|path| path.covers(&Path::of(Observations::OBSERVED))) {
            // An update undoes drift. A save accepts it, as the new baseline.
            let drift = record.outputs.take(Observations::DRIFT);
            if is_saved && !drift.is_null() && ty.schema.declares(Observations::OBSERVED) {
                record.outputs.set(Observations::OBSERVED, drift);
            }
        }
        // What another `read` printed can't be compared with what this one prints.
        if ty.schema.declares(Scripts::READ)
            && record.inputs[Scripts::READ].plain() != old.inputs[Scripts::READ].plain()
        {
            record.forget_observations();
        }
        record
    }

    /// The mark for `old`, should this update to the recorded `inputs` not be seen to its end.
    pub(super) fn if_interrupted(&self, old: &Record, inputs: &Value) -> Option<Interrupted> {
        let would_update = self.own_verdict.as_ref().is_some_and(|verdict| verdict.action == Action::Update);
        match &old.private.interrupted {
            _ if self.verdict.action != Action::Update => None,
            None => Some(Interrupted::update_to(inputs)),
            // Finding the thing without drift would no longer show that it is as recorded.
            Some(Interrupted::Delete) if would_update => Some(Interrupted::Create),
            // Two updates are interrupted now, so repeating either isn't enough.
            Some(Interrupted::Update(_)) if self.own_verdict.is_some() => Some(Interrupted::Update(String::new())),
            Some(earlier) => Some(earlier.clone()),
        }
    }

    /// Makes sure that something runs for a resource whose last `step` was interrupted, even if nothing changed. It
    /// never calls for a replace: that would destroy the thing on a guess.
    pub(super) fn finish_interrupted(&mut self, step: &Interrupted, new: &Value) {
        let verdict = &mut self.verdict;
        let is_repeated = *step == Interrupted::update_to(new) && verdict.action == Action::Update;
        if verdict.action > Action::Update || is_repeated {
            return;
        }
        self.own_verdict = Some(verdict.clone());
        self.may_create = !matches!(step, Interrupted::Update(_));
        let reason = match step {
            Interrupted::Update(_) => "an earlier step may have been left half done",
            _ => "it may not exist, so `create` runs, unless `read` finds it",
        };
        verdict.action = Action::Update;
        verdict.general_update = true;
        verdict.plans.insert(0, Plan { decider: INTERRUPTED_LABEL.into(), ..Plan::new(Action::Update, reason) });
    }

    /// The decision that finishes an interrupted create, which has been decided on already.
    pub(in crate::provider) fn to_resume_create(inputs: &Value) -> Result<Decision> {
        let mut decision = Decision::new(merge(&[], Vec::new())?, Vec::new(), &[]);
        decision.finish_interrupted(&Interrupted::Create, inputs);
        Ok(decision)
    }
}
