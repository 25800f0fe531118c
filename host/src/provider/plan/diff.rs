//! Diff: what changed against the record, and what the deciders make of it.

use std::collections::HashSet;

use super::decider_scripts::DeciderScripts;
use super::decision::{Decision, INTERRUPTED_LABEL};
use super::order::{self, Order, Thing};
use super::saved_case::save_case;
use super::{deciders, guards};
use crate::decide::{self, Action, ClassifiedChange, Decider, DecisionInput, Method, Owner, Plan, Verdict, Visibility};
use crate::inputs::{Deciding, Naming, Observations, Occasion, Running};
use crate::model::digest::random_hex;
use crate::model::value::{self, Change, Path, Segment, Value};
use crate::model::{Cause, Object, Result, comparable};
use crate::output::Log;
use crate::provider::record::{Import, Record};
use crate::provider::scope::Scope;
use crate::provider::scope::audit;
use crate::provider::scope::naming::{self, generated_name};

/// The label on a plan that keeps a replace from losing a thing.
const SAFETY_LABEL: &str = "wasmcmd";

/// The two sides of a diff as they would be recorded, and what differs.
struct Sides {
    old: Value,
    new: Value,
    changes: Vec<ClassifiedChange>,
}

/// Finds the changes, and asks the deciders. Also returns the order that a replace would have.
pub async fn diff(
    scope: &Scope<'_>,
    record: &Record,
    inputs: &Value,
    ignored: &[Path],
    must_replace: bool,
) -> Result<(Decision, Order)> {
    let Sides { old, new, changes } = compare(scope, record, inputs, ignored);
    if record.private.import == Some(Import::Blind) {
        return Ok((adopt(changes, ignored)?, Order::default()));
    }
    if record.is_our_leftover() {
        return Ok((start_over(changes, ignored)?, Order::default()));
    }
    if !scope.options.lets_secrets_empty {
        refuse_emptied_secrets(&scope.schema.inputs, &changes)?;
    }
    let mut deciders = deciders::load(scope, inputs, Some(Occasion::Change)).await?;
    if must_replace {
        deciders.push(Decider { owner: Owner::Resource, label: "--replace".into(), method: Method::ForcedReplace });
    }
    let old_outputs = record.declared_outputs(scope.schema);
    let input = DecisionInput {
        subject: scope.subject,
        old_inputs: &old.without_hidden(),
        old_outputs: &old_outputs,
        new_inputs: &new.without_hidden(),
        updates: &scope.read(&new),
        changes: &changes,
    };
    let decided = decide::decide(&deciders, &input, &DeciderScripts { scope, inputs: &new }, &scope.log).await;
    let mut verdict = decided.map_err(|error| save_case(scope, error, &input, inputs))?;

    let order = Box::pin(order_replace(scope, record, &new, inputs, &mut verdict)).await;
    // The old thing may go first, so both halves are cleared now. A worst case waits for the real values.
    if verdict.action.replaces() && !inputs.has_unknown() {
        let of_create = Box::pin(guards::of_create(scope, inputs)).await?;
        let of_delete = Box::pin(guards::of_delete(scope, record, &[])).await?;
        for refusal in of_create.into_iter().chain(of_delete).flat_map(|refusal| refusal.plans) {
            verdict.action = Action::Refuse;
            verdict.plans.insert(0, refusal);
        }
    }
    let mut decision = Decision::new(verdict, changes, ignored);
    if let Some(step) = &record.private.interrupted {
        decision.finish_interrupted(step, &new);
    }
    audit::verdict(scope, &decision.verdict, &decision.changes, &deciders)?;
    Ok((decision, order))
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
async fn order_replace(scope: &Scope<'_>, old: &Record, new: &Value, checked: &Value, verdict: &mut Verdict) -> Order {
    // An outside engine may turn an update into a replace, in the order that the plan has asked for.
    let may_be_promoted =
        scope.options.sees_part_of_deployment && matches!(verdict.action, Action::Save | Action::Update);
    if !verdict.action.replaces() && !may_be_promoted {
        return Order::default();
    }
    let mut replacement = Record::new(new.clone());
    if generated_name(checked).is_some() {
        // It is drawn afresh for the replacement.
        naming::rename(&mut replacement.inputs, random_hex(8).into());
    }
    let [before, after] = [old, &replacement].map(|record| Thing { scope, record });
    if may_be_promoted {
        return order::of(before, after);
    }
    let order = order::of_replace(before, after).await;
    let deletes_only = scope.abilities(old).deletes && !scope.abilities(&replacement).creates;
    let plan = if verdict.action != Action::Replace {
        None
    } else if deletes_only && !new.has_unknown() && !scope.options.deletes_blindly {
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

/// The decision on what an unfinished create left under a generated name, or under the id that it wrote: delete that,
/// and create again. The leftover never was the resource, so no decider is asked.
fn start_over(changes: Vec<ClassifiedChange>, ignored: &[Path]) -> Result<Decision> {
    let plan = Plan::new(Action::DeleteThenCreate, "its create did not finish");
    let verdict = decide::merge(&changes, vec![Plan { decider: INTERRUPTED_LABEL.into(), ..plan }])?;
    Ok(Decision::new(Verdict { action: Action::DeleteThenCreate, ..verdict }, changes, ignored))
}

/// Finds the changes, and gives each its default without asking anyone.
pub fn by_defaults(scope: &Scope<'_>, record: &Record, inputs: &Value, ignored: &[Path]) -> Result<Decision> {
    let changes = compare(scope, record, inputs, ignored).changes;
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
            *side = log.mask_value(side);
        }
    }
}

fn compare(scope: &Scope<'_>, record: &Record, inputs: &Value, ignored: &[Path]) -> Sides {
    let object = &scope.schema.inputs;
    let old = scope.ty.recorded_inputs(&record.inputs);
    let mut new = scope.ty.recorded_inputs(inputs);
    if !ignored.is_empty() {
        new = value::restore(&old, &new, ignored);
    }
    let before = comparable(object, &old);
    let mut after = comparable(object, &new);
    for field in object.fields.iter().filter(|field| field.is.best_effort) {
        let is_covered = field.part_of.is_some_and(|whole| {
            ignored.iter().any(|path| path.top() == whole) || !value::changes(&before[whole], &after[whole]).is_empty()
        });
        if is_covered || before[&field.name].is_null() || after[&field.name].is_null() {
            after.set(&field.name, before[&field.name].clone());
        }
    }
    let mut changes: Vec<ClassifiedChange> =
        value::changes(&before, &after).into_iter().map(|change| classify(object, change, &after)).collect();
    let comparison = scope.ty.comparison(&new);
    if !comparison.is_empty() {
        // The items of an unordered list may sort otherwise once they are spelled alike.
        let [old, new] =
            [&before, &after].map(|side| comparable(object, &comparison.canonical(&Path::default(), side)));
        let differing: HashSet<String> = value::changes(&old, &new).iter().map(|each| each.path.top().into()).collect();
        changes.retain(|each| differing.contains(each.change.path.top()));
        changes = changes.into_iter().flat_map(|each| comparison.refine(each)).collect();
    }
    changes.extend(drift(record).into_iter().flat_map(|drift| comparison.refine_drift(drift)));
    let is_ignored = |each: &ClassifiedChange| ignored.iter().any(|path| path.covers(&each.change.path));
    changes.retain(|each| !is_ignored(each));
    for path in value::newly_secret(&before, &after).into_iter().filter(|path| !old.at(path).is_null()) {
        let hidden = Some(after.at(&path).clone().into_secret());
        let change = Change { path, before: hidden.clone(), after: hidden };
        changes.push(ClassifiedChange::new(change, Action::Save, Visibility::Hidden));
    }
    for key in scope.abilities(record).unread_outputs {
        let change = Change { path: Path::of(&key), before: None, after: Some(Value::Unknown) };
        changes.push(ClassifiedChange::new(change, Action::Save, Visibility::Hidden));
    }
    changes.sort_by(|a, b| a.change.path.cmp(&b.change.path));
    scope.kind.diff(scope, record, &new, &mut changes);
    if let Some(least) = scope.ty.traits.least_action {
        changes.retain(|each| each.visibility != Visibility::Hidden);
        changes.iter_mut().for_each(|each| each.default = each.default.max(least));
    }
    if record.private.import == Some(Import::Read) {
        // What `read` couldn't tell at the import is no evidence of a change.
        for untold in changes.iter_mut().filter(|each| each.default >= Action::Replace) {
            if record.inputs[untold.change.path.top()].is_null() {
                untold.default = Action::Save;
            }
        }
    }
    Sides { old, new, changes }
}

/// Gives a changed input its default action. `new` is all of the new inputs.
fn classify(object: &Object, change: Change, new: &Value) -> ClassifiedChange {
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
        return ClassifiedChange::new(change, Action::Save, Visibility::Hidden);
    }
    let visibility = if object.is_bookkeeping(&change.path) { Visibility::Bookkeeping } else { Visibility::Ordinary };
    let default = match change.path.top() {
        Deciding::TRIGGERS | Naming::NAME => Action::Replace,
        _ if visibility == Visibility::Bookkeeping => Action::Save,
        _ => Action::Update,
    };
    ClassifiedChange::new(change, default, visibility)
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
    let before = output(Observations::OBSERVED);
    let after = Some(output(Observations::DRIFT)?);
    let change = Change { path: Path::of(Observations::OBSERVED), before, after };
    Some(ClassifiedChange::update(change))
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
