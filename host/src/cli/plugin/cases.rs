//! `plugin test`: runs cases through the same Check and Diff as a deployment.

use std::path::{Path, PathBuf};

use crate::cli::console::{Console, GREEN, RED, say};
use crate::decide::{Action, Verdict};
use crate::error::{Error, Result, bail};
use crate::lifecycle::{Host, Resource, Setup, Subject};
use crate::schema::resources::Kind;
use crate::schema::sandbox::{ACTIONS, ALLOW, PLUGIN_LIMITS, WORDS};
use crate::schema::{Object, Strictness, Type, conform, field, note_default};
use crate::value::{self, Secrecy, Value};
use crate::yaml::{Document, Node};

static FILE: Object = Object {
    token: "index:Cases",
    doc: "A plugin's cases.",
    groups: &[&[
        field("plugin", Type::Word, "The component."),
        field("cases", Type::List(&Type::Object(&CASE)), "List the cases under it.").required(),
    ]],
};

static CASE: Object = Object {
    token: "index:Case",
    doc: "One change, and what should be decided.",
    groups: &[&[
        field("name", Type::Text, "What it shows."),
        field("type", Type::Word, "The kind of resource."),
        field("old", Type::Any, "The inputs in force."),
        field("outputs", Type::Any, "The old outputs."),
        field("new", Type::Any, "The new inputs."),
        field("settings", Type::Any, "The decider's settings."),
        field("allow", Type::Object(&ALLOW), "What the plugin may see."),
        field("limits", Type::Object(&PLUGIN_LIMITS), "Its limits."),
        field("asDefault", Type::Bool, "Ask it as a provider's decider, which sees `proposed`."),
        field("expect", Type::Object(&EXPECTED), "What should be decided."),
    ]],
};

static EXPECTED: Object = Object {
    token: "index:Expected",
    doc: "What should be decided.",
    groups: &[&[
        field("action", Type::Choice("index:Action", ACTIONS), "The verdict, defaults included."),
        field("paths", WORDS, "The plan's paths."),
        field("commands", WORDS, "The named updates."),
        field("variables", Type::Variables, "The plan's variables."),
        field("reason", Type::Text, "Part of the plan's reason."),
        field("error", Type::Text, "Part of the error."),
    ]],
};

pub async fn run(targets: &[PathBuf], plugin: Option<&Path>) -> Result<bool> {
    let (mut passed, mut failed) = (0, 0);
    for file in targets.iter().map(|target| files_in(target)).collect::<Result<Vec<_>>>()?.concat() {
        let document = Document::read(&file)?;
        let mut suite = document.root.to_value(Type::Object(&FILE));
        document.report(&value::Path::default(), &conform(&FILE, &mut suite, Strictness::Complete))?;
        let host = Host::new(std::path::absolute(&file)?.with_file_name(""), None)?;
        let source = plugin
            .map(std::path::absolute)
            .transpose()?
            .map(|path| path.display().to_string())
            .or(suite["plugin"].to_text());
        let nodes = document.root.get("cases").and_then(Node::items).unwrap_or_default();
        for (index, (case, node)) in suite["cases"].items().iter().zip(nodes).enumerate() {
            let name = case["name"].to_text().unwrap_or_else(|| format!("case {}", index + 1));
            let decided = decide(&host, source.as_deref().unwrap_or("plugin.wasm"), &name, case, node).await;
            let mismatches = compare(&case["expect"], &decided);
            if mismatches.is_empty() {
                passed += 1;
                say!("{GREEN}ok{GREEN:#}    {name}");
            } else {
                failed += 1;
                say!(
                    "{RED}FAIL{RED:#}  {}\n{}",
                    document.error(&value::Path::of("cases").index(index), &name),
                    mismatches.join("\n")
                );
            }
        }
    }
    say!("{passed} passed, {failed} failed");
    Ok(failed == 0 && passed > 0)
}

fn files_in(target: &Path) -> Result<Vec<PathBuf>> {
    let Ok(entries) = target.read_dir() else { return Ok(vec![target.into()]) };
    let mut files: Vec<PathBuf> = entries
        .flatten()
        .map(|entry| entry.path())
        .filter(|path| path.to_string_lossy().ends_with("cases.yaml"))
        .collect();
    if files.is_empty() {
        bail!("{} has no cases.yaml. Name a plugin's project, or a file of cases", target.display());
    }
    files.sort();
    Ok(files)
}

async fn decide(host: &Host, source: &str, name: &str, case: &Value, node: &Node) -> Result<Verdict> {
    let kind = case["type"]
        .as_str()
        .map_or(Some(Kind::LocalCommand), Kind::from_token)
        .ok_or(Error("`type` is not a kind of resource".into()))?;
    let side = |key: &str| {
        let mut inputs = node
            .get(key)
            .map(|node| node.to_value(Type::Object(kind.inputs())).read_markers())
            .filter(|inputs| !inputs.is_null())
            .unwrap_or(Value::empty_map());
        // A saved case has its resource's deciders, and a secret connection, in name only.
        let connection = inputs.take("connection");
        inputs.take("diff");
        let failures = conform(kind.inputs(), &mut inputs, Strictness::Partial);
        inputs.set("connection", connection);
        failures.first().map_or(Ok(inputs), |failure| Err(Error(format!("{key}.{failure}"))))
    };
    let (mut record, mut inputs) = (side("old")?, side("new")?);
    let mut decider: Value =
        ["settings", "allow", "limits"].into_iter().map(|key| (key, case[key].clone().read_markers())).collect();
    decider.set("plugin", source);
    if case["asDefault"].is_true() {
        note_default(&mut decider, "plugin");
    }
    record.set("diff", Value::List(vec![decider.clone()]));
    inputs.set("diff", Value::List(vec![decider]));
    case["outputs"].entries().for_each(|(key, output)| record.set(key, output.clone().read_markers()));
    let subject = Subject { kind, name: "case".into(), project: "test".into(), stack: "test".into() };
    let diff = async |log| Resource::new(host, &Setup::default(), subject, log).diff(&record, &inputs, &[]).await;
    Ok(Console { to_stderr: false }.follow(name, diff).await?.verdict)
}

/// A `-` line for what was expected and a `+` line for what came, for each difference.
fn compare(expected: &Value, decided: &Result<Verdict>) -> Vec<String> {
    let actual: Value = match decided {
        Err(cause) => Value::from_iter([("error", cause.0.as_str().into())]),
        Ok(verdict) => {
            let own = verdict
                .plans
                .iter()
                .find(|plan| plan.decider != "default")
                .cloned()
                .unwrap_or_else(|| crate::decide::Plan::new(Action::Abstain, ""));
            Value::from_iter([
                ("action", verdict.action.name().into()),
                ("paths", own.paths.iter().map(|path| Value::from(path.to_string())).collect()),
                ("commands", verdict.named_updates.iter().map(|name| Value::from(name.as_str())).collect()),
                ("variables", verdict.variables.iter().map(|(name, value)| (name, value.as_str().into())).collect()),
                ("reason", own.reason.into()),
            ])
        }
    };
    let show = |value: &Value| {
        value.to_text().unwrap_or_else(|| value.to_json(Secrecy::Hide).to_string()).replace('\n', "\n        ")
    };
    let agrees = |key: &str| match (expected[key].as_str(), actual[key].as_str()) {
        (Some(part), Some(whole)) if key != "action" => whole.contains(part),
        _ => expected[key] == actual[key],
    };
    let keys = EXPECTED
        .fields()
        .map(|field| field.name)
        .filter(|key| (*key == "error" || !expected[key].is_null()) && !agrees(key));
    let lines = keys.flat_map(|key| {
        [(RED, '-', &expected[key]), (GREEN, '+', &actual[key])].map(|(style, sign, value)| {
            (!value.is_null()).then(|| format!("      {style}{sign} {key}: {}{style:#}", show(value)))
        })
    });
    lines.flatten().collect()
}
