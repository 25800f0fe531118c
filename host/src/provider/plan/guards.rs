//! Asks the deciders that have `on: [create]` or `on: [delete]`. All that they can do is refuse.

use super::decider_scripts::DeciderScripts;
use super::deciders;
use crate::decide::{self, Action, ClassifiedChange, DecisionInput, Method, Plan, Verdict, Visibility};
use crate::inputs::{DeciderInput, Deciding, Occasion};
use crate::model::schema::{Declared, comparable, without_filled_lists};
use crate::model::{Result, Value, value};
use crate::provider::record::Record;
use crate::provider::scope::Scope;
use crate::provider::scope::audit;

/// The refusal of making a thing with these checked `inputs`.
pub async fn of_create(scope: &Scope<'_>, inputs: &Value) -> Result<Option<Verdict>> {
    ask(scope, Occasion::Create, &scope.settings(inputs)[Deciding::DIFF], inputs, &Value::empty_map()).await
}

/// The refusal of deleting a thing: by its recorded deciders, by those of the present defaults and policies, and by
/// those that the program has for it but that are `unapplied`.
pub async fn of_delete(scope: &Scope<'_>, record: &Record, unapplied: &[Value]) -> Result<Option<Verdict>> {
    let mut all = scope.settings(&record.inputs)[Deciding::DIFF].items().to_vec();
    let defaults = if scope.schema.declares(Deciding::DIFF) { &scope.defaults()[Deciding::DIFF] } else { &Value::Null };
    for added in DeciderInput::inherit(defaults).chain(unapplied.iter().cloned()) {
        if !all.iter().any(|item| without_filled_lists(item.clone()) == without_filled_lists(added.clone())) {
            all.push(added);
        }
    }
    ask(scope, Occasion::Delete, &Value::List(all), &record.inputs, &record.declared_outputs(scope.schema)).await
}

async fn ask(
    scope: &Scope<'_>,
    occasion: Occasion,
    diff: &Value,
    inputs: &Value,
    outputs: &Value,
) -> Result<Option<Verdict>> {
    let has_own = diff.items().iter().any(|item| DeciderInput::from_value(item).is_asked(occasion));
    if !has_own && !scope.policies().iter().flat_map(|policy| &policy.rules.diff).any(|each| each.is_asked(occasion)) {
        return Ok(None);
    }
    let deciders = deciders::load_listed(scope, inputs, diff, Some(occasion)).await?;
    // A create is put to its guards again once its values are known. A delete has no later turn.
    if let Some(unknown) =
        deciders.iter().find(|each| occasion == Occasion::Delete && matches!(each.method, Method::Unknown))
    {
        let plan = Plan::new(Action::Refuse, "it can't be asked, since one of its values isn't set");
        return decide::merge(&[], vec![Plan { decider: unknown.label.clone(), ..plan }]).map(Some);
    }
    let inputs = scope.ty.recorded_inputs(inputs);
    let nothing = Value::empty_map();
    let shown = inputs.without_hidden();
    let compared = comparable(&scope.schema.inputs, &inputs);
    let (old_inputs, new_inputs, changes) = match occasion {
        Occasion::Delete => (&*shown, &nothing, value::changes(&compared.without_hidden(), &nothing)),
        _ => (&nothing, &*shown, value::changes(&nothing, &compared.without_hidden())),
    };
    let consider = |change| ClassifiedChange::new(change, Action::Save, Visibility::Ordinary);
    let changes: Vec<ClassifiedChange> = changes.into_iter().map(consider).collect();
    let input = DecisionInput {
        subject: scope.subject,
        old_inputs,
        old_outputs: outputs,
        new_inputs,
        updates: &scope.read(&inputs),
        changes: &changes,
    };
    let scripts = DeciderScripts { scope, inputs: &inputs };
    let mut refusals = decide::refusals(&deciders, &input, &scripts, &scope.log).await?;
    refusals.iter_mut().for_each(|plan| plan.decider += &format!(", asked about the {}", occasion.name()));
    if refusals.is_empty() {
        return Ok(None);
    }
    let verdict = decide::merge(&[], refusals)?;
    audit::verdict(scope, &verdict, &changes, &deciders).map(|()| Some(verdict))
}
