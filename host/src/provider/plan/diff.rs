//! Diff: what changed against the record, and what the deciders make of it.

use super::decider_scripts::DeciderScripts;
use super::decision::Decision;
use super::order::{self, Order, Thing};
use super::saved_case::save_case;
use super::{deciders, guards};
use crate::decide::{self, Action, ClassifiedChange, Decider, DecisionInput, Method, Owner, Plan, Verdict, Visibility};
use crate::inputs::{Deciding, Naming, Observations, Occasion, Running};
use crate::model::digest::random_hex;
use crate::model::error::{Cause, Result};
use crate::model::schema::{Object, comparable};
use crate::model::value::{self, Change, Path, Segment, Value};
use crate::output::Log;
use crate::provider::kind::Kind;
use crate::provider::record::Record;
use crate::provider::record::interrupted::Interrupted;
use crate::provider::scope::Scope;
use crate::provider::scope::naming::{self, generated_name};
use crate::provider::scope::{audit, grants};

/// The label on a plan that an unsettled step calls for.
const UNSETTLED_LABEL: &str = "unsettled step";
/// The label on a plan that keeps a replace from losing a thing.
const SAFETY_LABEL: &str = "wasmcmd";

/// The two sides of a diff as they would be recorded, and what differs.
struct Comparison {
    old: Value,
    new: Value,
    changes: Vec<ClassifiedChange>,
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
    if record.unsettled.as_ref().is_some_and(Interrupted::is_surely_ours) {
        return start_over(changes, ignored);
    }
    if !scope.setup.terms.lets_secrets_empty {
        refuse_emptied_secrets(&scope.schema.inputs, &changes)?;
    }
    let mut deciders = deciders::load(scope, inputs, Some(Occasion::Change)).await?;
    if scope.must_replace {
        deciders.push(Decider { owner: Owner::Resource, label: "--replace".into(), method: Method::ForcedReplace });
    }
    let old_outputs = record.declared_outputs(scope.schema);
    let input = DecisionInput {
        subject: &scope.subject,
        old_inputs: &old.without_hidden(),
        old_outputs: &old_outputs.without_hidden(),
        new_inputs: &new.without_hidden(),
        updates: &scope.read(&new),
        changes: &changes,
    };
    let decided = decide::decide(&deciders, &input, &DeciderScripts { scope, inputs: &new }, &scope.log).await;
    let mut verdict = decided.map_err(|error| save_case(scope, error, &input, inputs))?;

    let order = Box::pin(order_replace(scope, kind, record, &new, inputs, &mut verdict)).await;
    // The old thing may go first, so both halves are cleared now. A worst case waits for the real values.
    if verdict.action.replaces() && !inputs.has_unknown() {
        let refusals =
            [Box::pin(guards::of_create(scope, inputs)).await?, Box::pin(guards::of_delete(scope, record, &[])).await?];
        for refusal in refusals.concat() {
            verdict.action = Action::Refuse;
            verdict.plans.insert(0, refusal);
        }
    }
    let mut decision = Decision::new(verdict, changes, ignored);
    decision.order = order;
    if let Some(unsettled) = &record.unsettled {
        insist_on_settling(&mut decision, unsettled, &new);
    }
    audit::verdict(scope, &decision.verdict, &decision.changes, &deciders)?;
    Ok(decision)
}

/// Refuses a secret that has become empty. That is how CI passes one that it doesn't have.
fn refuse_emptied_secrets(object: &Object, changes: &[ClassifiedChange]) -> Result<()> {
    let Some(emptied) = changes.iter().find(|each| is_emptied_secret(object, &each.change)) else { return Ok(()) };
    let explanation = format!(
        "{}: this secret has become empty, as a missing one does in CI, so nothing was run. \
         Give it its value. If you mean to empty it, write a plain \"\" in its place, or leave it out",
        emptied.change.path
    );
    Err(Cause::Refused { explanation }.into())
}

/// Works out how `old` would make way for a thing with the `new` inputs, and holds the `verdict` of a replace to that.
/// `checked` is the same inputs as Check gave them.
async fn order_replace(
    scope: &Scope<'_>,
    kind: &dyn Kind,
    old: &Record,
    new: &Value,
    checked: &Value,
    verdict: &mut Verdict,
) -> Order {
    // Pulumi turns an update into a replace for `replaceOnChanges`, in the order that Diff has asked for.
    let may_be_promoted =
        scope.setup.terms.sees_part_of_deployment && matches!(verdict.action, Action::Save | Action::Update);
    if !verdict.action.replaces() && !may_be_promoted {
        return Order::default();
    }
    let mut replacement = Record::new(new.clone());
    if generated_name(checked).is_some() {
        // It is drawn afresh for the replacement.
        naming::rename(&mut replacement.inputs, random_hex(8).into());
    }
    let [before, after] = [old, &replacement].map(|record| Thing { scope, kind, record });
    if may_be_promoted {
        return order::of(before, after);
    }
    let order = order::of_replace(before, after).await;
    let plan = if verdict.action != Action::Replace {
        None
    } else if kind.has_delete(old) && !kind.has_create(new) && !new.has_unknown() {
        let reason = "this replace would run the old `delete`, and there is no `create` to make the thing again. \
            Add one, or decide this change as a `save`. If you mean it, decide it as `delete-then-create`";
        Some(Plan::new(Action::Refuse, reason))
    } else {
        order.deletes_first.as_ref().map(|reason| Plan::new(Action::DeleteThenCreate, reason))
    };
    if let Some(plan) = plan {
        verdict.action = plan.action;
        verdict.plans.insert(0, Plan { decider: SAFETY_LABEL.into(), ..plan });
    }
    order
}

/// Makes sure that something runs for a resource whose last step is in doubt, even if nothing changed.
/// It never calls for a replace: that would destroy the thing on a guess.
fn insist_on_settling(decision: &mut Decision, unsettled: &Interrupted, new: &Value) {
    let verdict = &mut decision.verdict;
    let is_repeated = *unsettled == Interrupted::update_to(new) && verdict.action == Action::Update;
    if verdict.action > Action::Update || is_repeated {
        return;
    }
    decision.if_unharmed = Some(verdict.clone());
    decision.may_create = !matches!(unsettled, Interrupted::Update(_));
    let reason = match unsettled {
        Interrupted::Update(_) => "an earlier step may have been left half done",
        _ => "it may not exist, so `create` runs, unless `read` finds it",
    };
    (verdict.action, verdict.general_update) = (Action::Update, true);
    verdict.plans.insert(0, Plan { decider: UNSETTLED_LABEL.into(), ..Plan::new(Action::Update, reason) });
}

/// The decision on what a create left under a generated name, or under the id that it wrote. It never was the resource, so no decider is asked.
fn start_over(changes: Vec<ClassifiedChange>, ignored: &[Path]) -> Result<Decision> {
    let plan = Plan::new(Action::DeleteThenCreate, "its create did not finish");
    let verdict = decide::merge(&changes, vec![Plan { decider: UNSETTLED_LABEL.into(), ..plan }])?;
    Ok(Decision::new(Verdict { action: Action::DeleteThenCreate, ..verdict }, changes, ignored))
}

/// The decision that finishes an interrupted create, which has been decided on already.
pub fn resumption(inputs: &Value) -> Result<Decision> {
    let mut decision = Decision::new(decide::merge(&[], Vec::new())?, Vec::new(), &[]);
    insist_on_settling(&mut decision, &Interrupted::Create, inputs);
    Ok(decision)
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
    Ok(Decision::new(decide::merge(&changes, Vec::new())?, changes, ignored))
}

/// Masks a decision's reasons and changes. A value that is secret now may stand in clear in an old
/// input, or in the name of a watched file.
pub fn mask(decision: &mut Decision, log: &Log) {
    for plan in &mut decision.verdict.plans {
        (plan.reason, plan.decider) = (log.mask(&plan.reason), log.mask(&plan.decider));
    }
    for ClassifiedChange { change, .. } in &mut decision.changes {
        // The first key is an input's own name, which the engine must recognise.
        let mask_key = |(position, segment): (usize, &Segment)| match segment {
            Segment::Key(key) if position > 0 => Segment::Key(log.mask(key)),
            other => other.clone(),
        };
        change.path = change.path.segments().iter().enumerate().map(mask_key).collect();
        for side in [&mut change.before, &mut change.after].into_iter().flatten() {
            side.edit_all(&mut |value| {
                if let Value::Text(text) = value {
                    *text = log.mask(text);
                }
            });
        }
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
        let is_covered = field.part_of.is_some_and(|whole| {
            ignored.iter().any(|path| path.top() == whole) || !value::changes(&before[whole], &after[whole]).is_empty()
        });
        if is_covered || before[&field.name].is_null() || after[&field.name].is_null() {
            after.set(&field.name, before[&field.name].clone());
        }
    }
    let mut changes: Vec<ClassifiedChange> =
        value::changes(&before, &after).into_iter().map(|change| consider(object, change, &after)).collect();
    changes.extend(drift(record).filter(|drift| !ignored.iter().any(|path| path.covers(&drift.change.path))));
    for path in value::newly_secret(&before, &after).into_iter().filter(|path| !old.at(path).is_null()) {
        let hidden = Some(after.at(&path).clone().into_secret());
        let change = Change { path, before: hidden.clone(), after: hidden };
        changes.push(ClassifiedChange { change, default: Action::Save, visibility: Visibility::Hidden });
    }
    changes.sort_by(|a, b| a.change.path.cmp(&b.change.path));
    kind.weigh(scope, record, &mut changes);
    Comparison { old, new, changes }
}

/// Gives a changed input its default action. `new` is all of the new inputs.
fn consider(object: &Object, change: Change, new: &Value) -> ClassifiedChange {
    // A variable that moves to `credentials` is still passed, so the move is only saved too.
    let is_credential = match change.path.segments() {
        [Segment::Key(top), Segment::Key(name)] if top == Running::ENVIRONMENT => {
            change.after.is_none() && !new[Running::CREDENTIALS][name].is_null()
        }
        _ => change.path.top() == Running::CREDENTIALS,
    };
    if is_credential && object.field(Running::CREDENTIALS).is_some_and(|field| !field.is.package_defined) {
        let hide = |side: Option<Value>| side.map(Value::into_secret);
        let change = Change { path: change.path, before: hide(change.before), after: hide(change.after) };
        return ClassifiedChange { change, default: Action::Save, visibility: Visibility::Hidden };
    }
    let visibility = if object.is_bookkeeping(&change.path) { Visibility::Bookkeeping } else { Visibility::Ordinary };
    let default = match change.path.top() {
        Deciding::TRIGGERS | Naming::NAME => Action::Replace,
        _ if visibility == Visibility::Bookkeeping => Action::Save,
        _ => Action::Update,
    };
    ClassifiedChange { change, default, visibility }
}

/// A field of ours that is always secret doesn't count: there, a plain `""` couldn't be told from an empty secret.
fn is_emptied_secret(object: &Object, change: &Change) -> bool {
    let was_text = change.before.as_ref().and_then(Value::as_str).is_some_and(|text| !text.is_empty());
    let is_empty_secret = change.after.as_ref().is_some_and(|after| after.is_secret() && after.as_str() == Some(""));
    was_text
        && is_empty_secret
        && !object.fields_along(&change.path).any(|field| field.is.secret && !field.is.package_defined)
}

/// What the last refresh found, as a change at `observed`.
fn drift(record: &Record) -> Option<ClassifiedChange> {
    let output = |key: &str| Some(record.outputs[key].clone()).filter(|value| !value.is_null());
    let (before, after) = (output(Observations::OBSERVED), Some(output(Observations::DRIFT)?));
    let change = Change { path: Path::of(Observations::OBSERVED), before, after };
    Some(ClassifiedChange { change, default: Action::Update, visibility: Visibility::Ordinary })
}

/// The first diff after an import, which records the inputs and runs nothing.
fn adopt(mut changes: Vec<ClassifiedChange>, ignored: &[Path]) -> Result<Decision> {
    changes.iter_mut().for_each(|each| each.default = Action::Save);
    let mut verdict = decide::merge(&changes, Vec::new())?;
    verdict.action = Action::Save;
    verdict.plans = vec![Plan {
        decider: "import".into(),
        ..Plan::new(
            Action::Save,
            "the thing exists, so its inputs are only recorded. They were not compared with it: if it may differ, change an input so that `update` runs",
        )
    }];
    Ok(Decision::new(verdict, changes, ignored))
}
