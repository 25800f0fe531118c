//! A plan, as a readable diff and as JSON.

pub mod markdown;
pub mod reference;
pub mod values;

use heck::ToShoutySnakeCase;
use serde_json::{Value as Json, json};

use super::console::{BOLD, DIM, GREEN, MAGENTA, RED, YELLOW};
use crate::decide::{Plan, Verdict};
use crate::engine::step::Step;
use crate::inputs::{Login, Naming, RemoteAccess, Running, Sandbox, Scripts};
use crate::model::{Secrecy, Value};
use crate::output::{inert_name, print};
use crate::provider::{Outline, Record, ResourceType};

const ACTIONS: [&str; 7] = ["create", "save", "update", "replace", "delete-then-create", "delete", "refuse"];

/// The text of a plan, in parts: each step that does something or has something to say, the `notes`, and a summary.
pub fn plan(steps: &[Step], unaccounted: usize, notes: &[String]) -> impl Iterator<Item = String> {
    let notes = notes.iter().map(|note| format!("{DIM}{note}{DIM:#}"));
    let summary = format!("{BOLD}{}{BOLD:#}", summary(steps, unaccounted));
    steps.iter().filter_map(step).chain(notes).chain([summary])
}

/// How many steps there are of each sort. `unaccounted` is how many things may exist that they do nothing about.
pub fn summary(steps: &[Step], unaccounted: usize) -> String {
    let displaces = |step: &Step| step.displaced().is_some() && step.unless_refused().is_ok();
    let count = |action: &str| {
        steps.iter().filter(|step| step.action() == action || (action == "delete" && displaces(step))).count()
    };
    let counts: Vec<String> = ACTIONS
        .iter()
        .filter(|action| count(action) > 0)
        .map(|action| format!("{} to {action}", count(action)))
        .collect();
    match (&counts[..], unaccounted) {
        ([], 0) => "No changes.".into(),
        ([], _) => format!("Nothing to run, but {unaccounted} may have been left by an interrupted create."),
        _ => format!("Plan: {}, {} unchanged.", counts.join(", "), count("keep")),
    }
}

/// The text of one step, unless there is nothing to say of it.
pub fn step(step: &Step) -> Option<String> {
    if step.provisional.is_none() {
        return decided_step(step);
    }
    let turn = if step.may_run() { "is decided again in its turn" } else { "may be updated in its turn" };
    let text = decided_step(step).unwrap_or_else(|| heading(step));
    Some(format!("{text}\n    {DIM}it {turn}, since an earlier step may change its files or inputs{DIM:#}"))
}

fn heading(step: &Step) -> String {
    let (sign, style) = match step.action() {
        "create" => ("+", GREEN),
        "delete" => ("-", RED),
        "refuse" => ("!", RED),
        "keep" => ("=", DIM),
        "save" | "update" => ("~", YELLOW),
        _ => ("±", MAGENTA),
    };
    let action = step.action();
    let name = inert_name(&step.name);
    let kind = step.ty.schema.token();
    format!("{style}{sign} {action}{style:#} {BOLD}{name}{BOLD:#} {DIM}({kind}){DIM:#}")
}

/// The text of one step, by what has been decided so far.
pub fn decided_step(step: &Step) -> Option<String> {
    let mut lines = vec![heading(step)];
    lines.extend(step.relabelled.iter().map(|each| values::change(each, true)));
    if let Some(decision) = step.decision() {
        if !decision.is_noteworthy() && step.relabelled.is_empty() && step.reverts.is_none() {
            return None;
        }
        let changes = step.outline.changes.iter().enumerate();
        lines.extend(changes.map(|(position, each)| values::change(each, decision.applies(position))));
    }
    if let Some(old) = step.displaced() {
        let when = if old.goes_first { "first" } else { "afterwards" };
        lines.push(format!("    {DIM}{}, so the old resource is deleted {when}{DIM:#}", old.reason.explain()))
    }
    let goes_back = "the thing that an earlier run replaced is still there, so it is the resource again, and the newer one is deleted";
    lines.extend(step.reverts.map(|_| format!("    {DIM}{goes_back}{DIM:#}")));
    lines.extend(step.waits_for.iter().map(|old| {
        format!("    {DIM}{} is deleted first, since nothing shows that it is another thing{DIM:#}", inert_name(old))
    }));
    let reasons = step.verdict().map(Verdict::explain).unwrap_or_default();
    lines.extend(reasons.lines().map(|reason| format!("    {DIM}{reason}{DIM:#}")));
    // These go first, so that no long value pushes them out of sight.
    lines.splice(1..1, outline(&step.outline));
    Some(lines.join("\n"))
}

fn outline(Outline { commands, host, destination, is_unconfined, gains, inputs, .. }: &Outline) -> Vec<String> {
    let mut lines: Vec<String> =
        host.iter().map(|host| format!("    host: {}", inert_name(&host.to_string()))).collect();
    lines.extend(destination.iter().map(|path| format!("    to: {}", inert_name(path))));
    if *is_unconfined {
        lines.push(format!("    {YELLOW}unconfined: it runs with all that its user may do{YELLOW:#}"));
    }
    if !gains.is_empty() {
        lines.push(format!("    {YELLOW}gains: {}{YELLOW:#}", inert_name(&gains.join(", "))));
    }
    for (label, script) in commands {
        // A secret may span lines, so it is masked before they are indented.
        let masked = print::data(script.as_str().into());
        let script = values::after_label(masked.as_str().unwrap_or_default());
        lines.push(format!("    {DIM}runs {}:{DIM:#}{script}", inert_name(label)));
    }
    lines.extend(values::leaves(&not_yet_shown(inputs, commands), &format!("{GREEN}+{GREEN:#} ")));
    lines
}

/// The `inputs` of a create, less those that the lines above them have.
fn not_yet_shown(inputs: &Value, commands: &[(String, String)]) -> Value {
    let mut rest = inputs.clone();
    for key in [Scripts::CREATE, Scripts::READ] {
        if commands.iter().any(|(label, script)| label.starts_with(key) && rest[key].as_str() == Some(script)) {
            rest.take(key);
        }
    }
    let shown = [
        (RemoteAccess::CONNECTION, &[Login::HOST, Login::PORT, Login::USER][..]),
        (
            Running::SANDBOX,
            &[
                Sandbox::READ,
                Sandbox::WRITE,
                Sandbox::NETWORK,
                Sandbox::SOCKETS,
                Sandbox::ENV,
                Sandbox::INJECT,
                Sandbox::ENABLED,
            ],
        ),
    ];
    for (key, inner_keys) in shown {
        let mut inner = rest.take(key);
        inner_keys.iter().for_each(|key| _ = inner.take(key));
        if inner != Value::empty_map() {
            rest.set(key, inner);
        }
    }
    rest
}

/// Some resources' names, as a list in a sentence.
pub fn names<'a>(all: impl Iterator<Item = &'a str>) -> String {
    const MAX_NAMED: usize = 20;
    let all: Vec<&str> = all.collect();
    let named: Vec<String> = all.iter().take(MAX_NAMED).map(|name| inert_name(name)).collect();
    let more = if all.len() > MAX_NAMED { format!(" and {} more", all.len() - MAX_NAMED) } else { String::new() };
    named.join(", ") + &more
}

pub fn step_json(step: &Step) -> Json {
    let plans = step.verdict().map_or(&[][..], |verdict| &verdict.plans);
    let Outline { commands, host, destination, is_unconfined, gains, inputs, changes } = &step.outline;
    let command = |(label, script): &(String, String)| print::fields(json!({"label": label, "script": script}));
    let changes = step.relabelled.iter().chain(changes);
    let plan = |plan: &Plan| {
        json!({
            "decider": print::data(json!(plan.decider)),
            "action": plan.action.name(),
            "reason": print::data(json!(plan.reason)),
            "commands": plan.commands,
        })
    };
    json!({
        "name": step.name,
        "type": step.ty.schema.token(),
        "action": step.action(),
        "provisional": step.provisional.is_some(),
        "changes": changes.map(values::change_json).collect::<Json>(),
        "plans": plans.iter().map(plan).collect::<Json>(),
        "commands": commands.iter().map(command).collect::<Json>(),
        "host": print::data(json!(host.as_ref().map(|host| &host.name))),
        "port": host.as_ref().map(|host| host.port.to_json(Secrecy::Hide)),
        "user": print::data(json!(host.as_ref().and_then(|host| host.user.as_ref()))),
        "destination": print::data(json!(destination)),
        "unconfined": is_unconfined,
        "inputs": print::fields(values::to_json(inputs)),
        "gains": print::data(json!(gains)),
    })
}

/// A resource's outputs, and its name or its id, in the JSON report, with secrets hidden.
pub fn outputs_json(kind: &ResourceType, record: &Record) -> Json {
    let schema = &kind.schema;
    let mut outputs = record.declared_outputs(schema);
    if schema.declares(Naming::NAME) {
        outputs.set(Naming::NAME, record.inputs[Naming::NAME].clone());
    }
    outputs.set("id", kind.abilities(record).id.map(Value::from).unwrap_or_default());
    print::fields(outputs.to_json(Secrecy::Hide))
}

/// An imported resource as the file would have it. JSON is YAML too, and keeps any text as it is.
pub fn as_yaml(name: &str, token: &str, kind: &ResourceType, inputs: &Value) -> String {
    let fields = kind.schema.inputs.fields.iter().filter(|field| field.is.package_defined);
    let lines = fields.filter_map(|field| match &inputs[&field.name] {
        Value::Null if field.is.required => {
            Some(format!("      # Add `{}`. It is required, and `read` doesn't tell it", field.name))
        }
        value if value.is_null() || Some(value.plain()) == field.default.as_ref() => None,
        value if value.has_secret() => {
            Some(format!("      {}: {{ $secretEnv: {} }}", field.name, field.name.to_shouty_snake_case()))
        }
        value => Some(format!("      {}: {}", field.name, value.to_json(Secrecy::Hide))),
    });
    let head = format!("  {}:\n    type: {token}\n    properties:", json!(name));
    [head].into_iter().chain(lines).collect::<Vec<_>>().join("\n")
}
