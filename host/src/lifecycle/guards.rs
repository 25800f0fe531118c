//! Asks the deciders that have `on: [create]` or `on: [delete]`. All that they can do is refuse.

use super::record::Record;
use super::scope::Scope;
use super::script_runner::DeciderScripts;
use super::{audit, deciders, grants};
use crate::decide::{self, Action, Considered, Plan, Situation, Weight};
use crate::error::Result;
use crate::inputs::{DeciderInput, Deciding, Occasion};
use crate::schema::{Declared, comparable};
use crate::value::{self, Value};

/// The refusals of making a thing with these checked `inputs`.
pub async fn of_create(scope: &Scope<'_>, inputs: &Value) -> Result<Vec<Plan>> {
    ask(scope, Occasion::Create, inputs, &Value::empty_map()).await
}

/// The refusals of deleting a thing: by its recorded deciders, and by those of the present defaults and policies.
pub async fn of_delete(scope: &Scope<'_>, record: &Record) -> Result<Vec<Plan>> {
    let mut inputs = record.inputs.clone();
    if scope.frame.is_none() && scope.schema.declares(Deciding::DIFF) {
        let mut all = inputs[Deciding::DIFF].items().to_vec();
        let added: Vec<Value> = DeciderInput::inherit(&scope.defaults()[Deciding::DIFF]).collect();
        all.retain(|item| !added.contains(item));
        inputs.set(Deciding::DIFF, Value::List([all, added].concat()));
    }
    ask(scope, Occasion::Delete, &inputs, &record.declared_outputs(scope.schema)).await
}

async fn ask(scope: &Scope<'_>, occasion: Occasion, inputs: &Value, outputs: &Value) -> Result<Vec<Plan>> {
    let Deciding { diff, .. } = scope.read(inputs);
    let has_own = diff.items().iter().any(|item| DeciderInput::from_value(item).is_asked(occasion));
    if !has_own && !scope.policies().iter().flat_map(|policy| &policy.rules.diff).any(|each| each.is_asked(occasion)) {
        return Ok(Vec::new());
    }
    let deciders = deciders::load(scope, inputs, Some(occasion)).await?;
    let (inputs, nothing) = (grants::in_force(scope, inputs), Value::empty_map());
    let (shown, compared) = (inputs.without_hidden(), comparable(&scope.schema.inputs, &inputs));
    let (old_inputs, new_inputs, changes) = match occasion {
        Occasion::Delete => (&*shown, &nothing, value::changes(&compared.without_hidden(), &nothing)),
        _ => (&nothing, &*shown, value::changes(&nothing, &compared.without_hidden())),
    };
    let consider = |change| Considered { change, default: Action::Save, weight: Weight::Ordinary };
    let changes: Vec<Considered> = changes.into_iter().map(consider).collect();
    let situation = Situation {
        subject: &scope.subject,
        old_inputs,
        old_outputs: &outputs.without_hidden(),
        new_inputs,
        updates: &scope.read(&inputs),
        changes: &changes,
    };
    let scripts = DeciderScripts { scope, inputs: &inputs };
    let mut refusals = decide::refusals(&deciders, &situation, &scripts, &scope.log).await?;
    refusals.iter_mut().for_each(|plan| plan.decider += &format!(", asked about the {}", occasion.name()));
    if !refusals.is_empty() {
        audit::verdict(scope, &decide::merge(&[], refusals.clone())?, &changes, &deciders)?;
    }
    Ok(refusals)
}
