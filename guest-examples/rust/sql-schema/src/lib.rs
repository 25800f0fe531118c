//! Compares two PostgreSQL schemas: the old and the new text of a resource's `watchText`.
//!
//! What only adds is an update, whose SQL the command gets as `PLAN_STATEMENTS`. All else is refused.

mod migration;
mod types;
mod wasmcmd;

use serde_json::Value as Json;
use wasmcmd::{Action, Plan, Snapshot, context};

/// The watched files as one text, in the order of their names.
fn schema_of(side: &Snapshot) -> Option<String> {
    let inputs: Json = serde_json::from_str(&side.inputs).ok()?;
    let texts = inputs["texts"].as_object()?.values().map(Json::as_str);
    Some(texts.collect::<Option<Vec<_>>>()?.join("\n;\n"))
}

fn diff(old: Snapshot, new: Snapshot) -> Result<Plan, String> {
    let changes = context::changes();
    let edits: Vec<_> = changes.iter().filter(|change| change.path.starts_with("texts")).collect();
    // What isn't known yet is asked about again before anything runs.
    if edits.is_empty() || edits.iter().any(|edit| matches!(edit.after, Some(wasmcmd::Value::Unknown))) {
        return Ok(Plan::new(Action::Abstain, ""));
    }
    let (Some(old), Some(new)) = (schema_of(&old), schema_of(&new)) else {
        return Ok(Plan::new(Action::Refuse, "the old or the new schema is secret, or was not in `watchText`"));
    };
    let plan = match migration::between(&old, &new) {
        Err(reason) => Plan::new(Action::Refuse, reason),
        Ok(statements) if statements.is_empty() => Plan::new(Action::Save, "the schema is only spelled differently"),
        Ok(statements) => {
            Plan::new(Action::Update, statements.join("; ")).variable("STATEMENTS", statements.join(";\n") + ";")
        }
    };
    Ok(plan.path("texts"))
}
