//! The JSON that a decider's script reads and prints.

use serde::Deserialize;
use serde_json::{Value as Json, json};

use super::input::DecisionInput;
use super::plan::Plan;
use crate::inputs::Action;
use crate::model::{Change, Error, Result, Secrecy, Value, error};

/// What the script gets on its standard input. Secrets are hidden.
pub fn question(input: &DecisionInput<'_>, proposed: Option<Action>) -> String {
    let hidden = |value: &Value| value.to_json(Secrecy::Hide);
    let question = json!({
        "old": {"inputs": hidden(input.old_inputs), "outputs": hidden(input.old_outputs)},
        "new": {"inputs": hidden(input.new_inputs), "outputs": {}},
        "changes": input.offered().map(change_to_json).collect::<Json>(),
        "proposed": proposed.map(Action::name),
    });
    format!("{question}\n")
}

pub fn change_to_json(change: &Change) -> Json {
    let side = |value: &Option<Value>| value.as_ref().map(|value| value.to_json(Secrecy::Hide));
    json!({"path": change.path.to_string(), "before": side(&change.before), "after": side(&change.after)})
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct PrintedPlan {
    action: String,
    reason: Option<String>,
    paths: Option<Vec<String>>,
    commands: Option<Vec<String>>,
    variables: Option<serde_json::Map<String, Json>>,
}

pub fn parse_plan(text: &str, input: &DecisionInput<'_>) -> Result<Plan> {
    let printed: PrintedPlan = serde_json::from_str(text).map_err(|cause| {
        error!("it must print one plan as JSON, such as {{\"action\": \"update\", \"reason\": \"why\"}}: {cause}")
    })?;
    let as_text =
        |(name, value): (String, Json)| (name, value.as_str().map_or_else(|| value.to_string(), String::from));
    Ok(Plan {
        paths: Plan::parse_paths(&printed.paths.unwrap_or_default(), input)?,
        commands: printed.commands.unwrap_or_default(),
        variables: printed.variables.into_iter().flatten().map(as_text).collect(),
        ..Plan::new(
            printed.action.parse().map_err(|reason: String| Error::other(reason))?,
            printed.reason.unwrap_or_default(),
        )
    })
}
