//! A verdict, as the engine wants it.

use std::collections::{BTreeMap, BTreeSet};

use super::proto::diff_response::DiffChanges;
use super::proto::property_diff::Kind;
use super::proto::{DiffResponse, PropertyDiff};
use crate::decide::Action;
use crate::inputs::{Deciding, Observations};
use crate::model::{Change, Path, Value};
use crate::provider::{Decision, Plan, Record};

pub fn of(plan: &Plan, decision: &Decision, old: &Record) -> DiffResponse {
    // Drift is the one change at an output, and the engine shows it as added unless there is an old side.
    let mut before = old.inputs.clone();
    before.set(Observations::OBSERVED, old.outputs[Observations::OBSERVED].clone());
    let mut answer = response(decision.verdict.action, decision.applied(), &before, &plan.inputs);
    // Also for an update, which `replaceOnChanges` may turn into a replace.
    answer.delete_before_replace |= plan.order.deletes_first.is_some();
    answer
}

/// The answer for an overall `action`, and the `changes` between `old` and `new`, each with its own.
pub fn response<'a>(
    action: Action,
    changes: impl Iterator<Item = (&'a Change, Action)>,
    old: &Value,
    new: &Value,
) -> DiffResponse {
    let mut detailed = BTreeMap::new();
    let mut diffs = BTreeSet::new();
    let mut replaces = BTreeSet::new();
    for (change, own) in changes {
        // The engine's display can't look inside an unknown or a text, so the path stops there.
        let whole = change.path.spellable();
        let mut prefixes = (1..whole.segments().len()).map(|len| whole.segments()[..len].iter().cloned().collect());
        let is_opaque = |value: &Value| value.is_unknown() || value.as_str().is_some();
        let path = prefixes.find(|above| is_opaque(new.at(above)) || old.at(above).as_str().is_some()).unwrap_or(whole);
        let is_replaced = action.replaces() && own.replaces();
        let kind = match (
            old.at(&path).is_null(),
            new.at(&path).is_null() && path.top() != Observations::OBSERVED,
            is_replaced,
        ) {
            (true, false, false) => Kind::Add,
            (true, false, true) => Kind::AddReplace,
            (false, true, false) => Kind::Delete,
            (false, true, true) => Kind::DeleteReplace,
            (_, _, false) => Kind::Update,
            (_, _, true) => Kind::UpdateReplace,
        };
        diffs.insert(path.top().to_string());
        replaces.extend(is_replaced.then(|| path.top().to_string()));
        let slot = detailed.entry(path.to_string()).or_insert(PropertyDiff { kind: kind.into() });
        if is_replaced {
            slot.set_kind(kind);
        }
    }
    // With nothing in `replaces`, the engine would take it for an update.
    if action.replaces() && replaces.is_empty() {
        replaces.insert(Deciding::DIFF.into());
    }
    DiffResponse {
        changes: if action == Action::Keep { DiffChanges::DiffNone } else { DiffChanges::DiffSome }.into(),
        replaces: replaces.into_iter().collect(),
        delete_before_replace: action == Action::DeleteThenCreate,
        diffs: diffs.into_iter().collect(),
        detailed_diff: detailed,
        has_detailed_diff: true,
    }
}

/// The answer to the Diff that follows a refresh, which only labels the row. The engine has swapped the sides:
/// `fresh` is what was just read, and `recorded` the inputs before that.
pub fn drift(fresh: &Record, recorded: &Value, mut drifted_inputs: Vec<Change>) -> DiffResponse {
    drifted_inputs.extend(fresh.has_drifted().then(|| Change {
        path: Path::of(Observations::DRIFT),
        before: None,
        after: None,
    }));
    let action = if drifted_inputs.is_empty() { Action::Keep } else { Action::Update };
    response(action, drifted_inputs.iter().map(|change| (change, action)), &fresh.inputs, recorded)
}
