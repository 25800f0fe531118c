//! Diff: what changed against the record, and what the deciders make of it.

use super::decision::Decision;
use super::kind::Kind;
use super::naming::{generated_name, share_a_name};
use super::record::Record;
use super::saved_case::save_case;
use super::scope::Scope;
use super::script_runner::DeciderScripts;
use super::{audit, deciders, grants};
use crate::decide::{self, Action, Considered, Plan, Situation, Weight};
use crate::error::Result;
use crate::inputs::{Deciding, Naming, Observations};
use crate::report::Log;
use crate::schema::{Object, comparable};
use crate::value::{self, Change, Path, Value};

/// The two sides of a diff as they would be recorded, and what differs.
struct Comparison {
    old: Value,
    new: Value,
    changes: Vec<Considered>,
}

/// Finds the changes, and asks the deciders.
pub async fn diff(
    scope: &Scope<'_>,
    kind: &dyn Kind,
    record: &Record,
    inputs: &Value,
    ignored: &[Path],
) -> Result<Decision> {
    let Comparison { old, new, changes } = compare(scope, kind, record, inputs, ignored);
    if record.is_imported {
        return adopt(changes, ignored);
    }
    let deciders = deciders::load(scope, inputs).await?;
    let situation = Situation {
        subject: &scope.subject,
        old_inputs: &old,
        old_outputs: &record.declared_outputs(scope.schema),
        new_inputs: &new,
        changes: &changes,
    };
    let decided = decide::decide(&deciders, &situation, &DeciderScripts { scope, inputs: &new }, &scope.log).await;
    let mut verdict = decided.map_err(|error| save_case(scope, error, &situation, inputs))?;

    // A generated name is drawn afresh for the replacement, so it is no obstacle.
    let keeps_name = share_a_name(&old, &new) && generated_name(inputs).is_none();
    if verdict.action == Action::Replace && (keeps_name || kind.is_exclusive(record)) {
        verdict.action = Action::DeleteThenCreate;
    }
    audit::verdict(scope, &verdict, &changes, &deciders)?;
    Ok(Decision { verdict, changes, ignored: ignored.to_vec() })
}

/// Finds the changes, and gives each its default without asking anyone.
pub fn diff_by_defaults(
    scope: &Scope<'_>,
    kind: &dyn Kind,
    record: &Record,
    inputs: &Value,
    ignored: &[Path],
) -> Result<Decision> {
    let changes = compare(scope, kind, record, inputs, ignored).changes;
    Ok(Decision { verdict: decide::merge(&changes, Vec::new())?, changes, ignored: ignored.to_vec() })
}

/// Masks a decision's reasons and changes. A value that is secret now may stand in clear in an old input.
pub fn mask(decision: &mut Decision, log: &Log) {
    decision.verdict.plans.iter_mut().for_each(|plan| plan.reason = log.mask(&plan.reason));
    let sides = decision.changes.iter_mut().flat_map(|each| [&mut each.change.before, &mut each.change.after]);
    for side in sides.flatten() {
        side.edit_all(&mut |value| {
            if let Value::Text(text) = value {
                *text = log.mask(text);
            }
        });
    }
}

fn compare(scope: &Scope<'_>, kind: &dyn Kind, record: &Record, inputs: &Value, ignored: &[Path]) -> Comparison {
    let object = &scope.schema.inputs;
    let (old, mut new) = (grants::in_force(scope, &record.inputs), grants::in_force(scope, inputs));
    if !ignored.is_empty() {
        new = value::restore(&old, &new, ignored);
    }
    let (before, mut after) = (comparable(object, &old), comparable(object, &new));
    for field in object.fields.iter().filter(|field| field.is.best_effort) {
        if before[&field.name].is_null() || after[&field.name].is_null() {
            after.set(&field.name, before[&field.name].clone());
        }
    }
    let mut changes: Vec<Considered> =
        value::changes(&before, &after).into_iter().map(|change| consider(object, change)).collect();
    changes.extend(drift(record).filter(|drift| !ignored.iter().any(|path| path.covers(&drift.change.path))));
    for path in value::newly_secret(&before, &after).into_iter().filter(|path| !old.at(path).is_null()) {
        let hidden = Some(after.at(&path).clone().into_secret());
        let change = Change { path, before: hidden.clone(), after: hidden };
        changes.push(Considered { change, default: Action::Save, weight: Weight::NewlySecret });
    }
    changes.sort_by(|a, b| a.change.path.cmp(&b.change.path));
    kind.weigh(&mut changes);
    Comparison { old, new, changes }
}

/// Gives a changed input its default action.
fn consider(object: &Object, change: Change) -> Considered {
    let weight = if object.is_bookkeeping(&change.path) { Weight::Bookkeeping } else { Weight::Ordinary };
    let default = match change.path.top() {
        Deciding::TRIGGERS | Naming::NAME => Action::Replace,
        _ if weight == Weight::Bookkeeping => Action::Save,
        _ => Action::Update,
    };
    Considered { change, default, weight }
}

/// What the last refresh found, as a change at `observed`.
fn drift(record: &Record) -> Option<Considered> {
    let output = |key: &str| Some(record.outputs[key].clone()).filter(|value| !value.is_null());
    let (before, after) = (output(Observations::OBSERVED), Some(output(Observations::DRIFT)?));
    let change = Change { path: Path::of(Observations::OBSERVED), before, after };
    Some(Considered { change, default: Action::Update, weight: Weight::Ordinary })
}

/// The first diff after an import, which records the inputs and runs nothing.
fn adopt(mut changes: Vec<Considered>, ignored: &[Path]) -> Result<Decision> {
    changes.iter_mut().for_each(|each| each.default = Action::Save);
    let mut verdict = decide::merge(&changes, Vec::new())?;
    verdict.action = Action::Save;
    verdict.plans = vec![Plan {
        decider: "import".into(),
        ..Plan::new(Action::Save, "the thing exists, so its inputs are only recorded")
    }];
    Ok(Decision { verdict, changes, ignored: ignored.to_vec() })
}
