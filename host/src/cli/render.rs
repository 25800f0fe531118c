//! A plan, as a readable diff and as JSON.

use std::collections::HashSet;

use serde_json::{Value as Json, json};

use super::console::{BOLD, DIM, GREEN, MAGENTA, RED, YELLOW};
use super::plan::{Step, Work};
use crate::decide::script::change_to_json;
use crate::inputs::Naming;
use crate::lifecycle::Record;
use crate::schema::Schema;
use crate::value::{Change, Path, Secrecy, Value};

const MAX_VALUE_CHARS: usize = 100;
const ACTIONS: [&str; 7] = ["create", "save", "update", "replace", "delete-then-create", "delete", "refuse"];

/// The text of a plan: each step that does something or has something to say, then a summary.
pub fn plan(steps: &[Step]) -> String {
    let count = |action: &str| steps.iter().filter(|step| step.action() == action).count();
    let counts: Vec<String> = ACTIONS
        .iter()
        .filter(|action| count(action) > 0)
        .map(|action| format!("{} to {action}", count(action)))
        .collect();
    let summary = if counts.is_empty() {
        "No changes.".into()
    } else {
        format!("Plan: {}, {} unchanged.", counts.join(", "), count("keep"))
    };
    steps.iter().filter_map(step).chain([format!("{BOLD}{summary}{BOLD:#}")]).collect::<Vec<_>>().join("\n")
}

fn step(step: &Step) -> Option<String> {
    let (sign, style) = match step.action() {
        "create" => ("+", GREEN),
        "delete" => ("-", RED),
        "refuse" => ("!", RED),
        "keep" => ("=", DIM),
        "save" | "update" => ("~", YELLOW),
        _ => ("±", MAGENTA),
    };
    let mut lines = vec![format!(
        "{style}{sign} {}{style:#} {BOLD}{}{BOLD:#} {DIM}({}){DIM:#}",
        step.action(),
        step.name,
        step.kind.schema.token()
    )];
    match &step.work {
        Work::Change { decision, .. } if !decision.is_noteworthy() => return None,
        Work::Change { decision, .. } => {
            let applied: HashSet<&Path> = decision.applied().map(|(change, _)| &change.path).collect();
            lines.extend(decision.changes.iter().map(|each| change(&each.change, applied.contains(&each.change.path))));
            lines.extend(decision.verdict.explain().lines().map(|reason| format!("    {DIM}{reason}{DIM:#}")));
        }
        Work::Create { displaced: Some(old), .. } => {
            let when = if old.goes_first { "first" } else { "afterwards" };
            lines.push(format!("    {DIM}its type changed, so the old resource is deleted {when}{DIM:#}"))
        }
        Work::Create { .. } | Work::Delete { .. } => {}
    }
    Some(lines.join("\n"))
}

fn change(change: &Change, is_applied: bool) -> String {
    let (path, note) = (&change.path, if is_applied { "" } else { " (kept back)" });
    match (change.before.as_ref().map(show), change.after.as_ref().map(show)) {
        (None, after) => format!("    {GREEN}+ {path}: {}{GREEN:#}{note}", after.unwrap_or_default()),
        (Some(before), None) => format!("    {RED}- {path}: {before}{RED:#}{note}"),
        (Some(before), Some(after)) => {
            format!("    {YELLOW}~{YELLOW:#} {path}: {RED}{before}{RED:#} -> {GREEN}{after}{GREEN:#}{note}")
        }
    }
}

fn show(value: &Value) -> String {
    let text = if value.is_secret() { "[secret]".into() } else { value.to_json(Secrecy::Hide).to_string() };
    if text.chars().count() > MAX_VALUE_CHARS {
        text.chars().take(MAX_VALUE_CHARS).chain(['…']).collect()
    } else {
        text
    }
}

/// One step in the JSON report.
pub fn step_json(step: &Step) -> Json {
    let mut entry = json!({"name": step.name, "type": step.kind.schema.token(), "action": step.action(), "changes": [], "plans": []});
    if let Work::Change { decision, .. } = &step.work {
        let plans = decision.verdict.plans.iter();
        entry["plans"] = plans
            .map(|plan| {
                json!({
                    "decider": plan.decider,
                    "action": plan.action.name(),
                    "reason": plan.reason,
                    "commands": plan.commands,
                })
            })
            .collect();
        entry["changes"] = decision.changes.iter().map(|each| change_to_json(&each.change)).collect();
    }
    entry
}

/// A resource's outputs and its name in the JSON report, with secrets hidden.
pub fn outputs_json(schema: &Schema, record: &Record) -> Json {
    let mut outputs = record.declared_outputs(schema);
    outputs.set(Naming::NAME, record.inputs[Naming::NAME].clone());
    outputs.to_json(Secrecy::Hide)
}
