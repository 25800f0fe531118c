//! `plugin test`: runs cases through the same Check and Diff as a deployment.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use crate::config::yaml::{Document, Node};
use crate::decide::{Action, DEFAULT_DECIDER, Plan, Verdict};
use crate::frontends::cli::commands::run;
use crate::frontends::cli::console::{Console, GREEN, RED, say};
use crate::inputs::{DeciderInput, Deciding, PluginGrants, PluginLimits, RemoteAccess};
use crate::kinds;
use crate::model::schema::{Completeness, Declared, Input, Role, Schema, Type, conform, note_filled};
use crate::model::{Context, Result, Value, bail, error, value};
use crate::output::print::Outlet;
use crate::provider::{PlanRequest, Provider, Record, Resource, Services, UpdateRequest};
use crate::support::folder::stays_inside;

/// A plugin's cases.
#[derive(Declared)]
#[declared(token = "index:Cases")]
struct CaseFile {
    /// The component.
    plugin: Option<String>,
    /// List the cases under it.
    #[field(required)]
    cases: Vec<Case>,
}

/// One change, and what should be decided.
#[derive(Declared)]
#[declared(token = "index:Case")]
struct Case {
    /// What it shows.
    #[field(ty = Type::Text)]
    name: Option<String>,
    /// The kind of resource.
    r#type: Option<String>,
    /// The inputs in force.
    old: Value,
    /// The old outputs.
    outputs: Value,
    /// The new inputs.
    new: Value,
    /// The decider's settings.
    settings: Value,
    /// What the plugin may see.
    #[field(ty = PluginGrants::ty())]
    allow: Value,
    /// The text of each file that `allow.read` finds, by its path. With these, the plugin sees no real file.
    #[field(ty = Type::Text.map())]
    files: Option<BTreeMap<String, String>>,
    /// Its limits.
    #[field(ty = PluginLimits::ty())]
    limits: Value,
    /// Ask it as a provider's decider, which sees `proposed`.
    as_default: bool,
    /// What should be decided.
    expect: Expected,
}

/// What should be decided.
#[derive(Declared)]
#[declared(token = "index:Expected")]
struct Expected {
    /// The verdict, defaults included.
    action: Option<Action>,
    /// The plan's paths.
    paths: Option<Vec<String>>,
    /// The named updates.
    commands: Option<Vec<String>>,
    /// The plan's variables.
    #[field(ty = Type::Variables)]
    variables: Option<BTreeMap<String, String>>,
    /// Part of the plan's reason.
    #[field(ty = Type::Text)]
    reason: Option<String>,
    /// Part of the error.
    #[field(ty = Type::Text)]
    error: Option<String>,
}

/// Runs the cases in `targets`, and returns whether there were some and all passed. `plugin` goes
/// before the one that a file names.
pub async fn run(targets: &[PathBuf], plugin: Option<&Path>) -> Result<bool> {
    let chosen = plugin.map(std::path::absolute).transpose()?;
    let mut passed = 0;
    let mut failed = 0;
    for file in targets.iter().map(|target| files_in(target)).collect::<Result<Vec<_>>>()?.concat() {
        let document = Document::read(&file)?;
        let mut given = document.root.to_value(&CaseFile::ty());
        document.report(&value::Path::default(), &conform(CaseFile::object(), &mut given, Completeness::Whole))?;
        let CaseFile { plugin: named, cases } = CaseFile::from_value(&given);
        let provider = run::provider(Services::new(std::path::absolute(&file)?.with_file_name(""), None)?, Vec::new());
        let chosen = chosen.as_deref().map(|plugin| spell_from(&provider.services().project, plugin)).transpose()?;
        let source = chosen.as_deref().or(named.as_deref()).unwrap_or("plugin.wasm");
        let nodes = document.root.get(CaseFile::CASES).and_then(Node::items).unwrap_or_default();
        for (index, (case, node)) in cases.iter().zip(nodes).enumerate() {
            let name = case.name.clone().unwrap_or_else(|| format!("case {}", index + 1));
            let decided = match &case.files {
                None => decide(&provider, source, &name, case, node).await,
                Some(files) => {
                    let at = value::Path::of(CaseFile::CASES).index(index).key(Case::FILES);
                    let folder = folder_with(files, case).map_err(|error| document.blame(&at, error))?;
                    let own = run::provider(Services::new(folder.path().into(), None)?, Vec::new());
                    let is_download = source.contains("://");
                    let source = if is_download { source.into() } else { provider.services().project.join(source) };
                    decide(&own, &source.to_string_lossy(), &name, case, node).await
                }
            };
            let mismatches = compare(&case.expect, &decided);
            if mismatches.is_empty() {
                passed += 1;
                say!("{GREEN}ok{GREEN:#}    {name}");
            } else {
                failed += 1;
                let place = document.error(&value::Path::of(CaseFile::CASES).index(index), name);
                say!("{RED}FAIL{RED:#}  {place}\n{}", mismatches.join("\n"));
            }
        }
    }
    say!("{passed} passed, {failed} failed");
    Ok(failed == 0 && passed > 0)
}

/// Spells the absolute path of a `plugin` as text, for a decider in `project`. If it isn't UTF-8, the way from the
/// project may still be.
fn spell_from(project: &Path, plugin: &Path) -> Result<String> {
    let relative = || {
        let project = wasmcmd_sandbox::paths::real(project);
        let (ups, rest) =
            project.ancestors().enumerate().find_map(|(ups, above)| Some((ups, plugin.strip_prefix(above).ok()?)))?;
        Some("../".repeat(ups) + rest.to_str()?)
    };
    let spelled = plugin.to_str().map(String::from).or_else(relative);
    spelled.ok_or_else(|| error!("--plugin: {} is not UTF-8. Put the plugin beside its cases", plugin.display()))
}

/// A scratch project with the `files` of a case, and the folders that it may read.
fn folder_with(files: &BTreeMap<String, String>, case: &Case) -> Result<tempfile::TempDir> {
    let folder = tempfile::tempdir()?;
    for name in case.allow[PluginGrants::READ].texts().filter(|name| stays_inside(name) && !files.contains_key(*name)) {
        std::fs::create_dir_all(folder.path().join(name).components().collect::<PathBuf>())?;
    }
    for (name, text) in files {
        if !stays_inside(name) {
            bail!("`{name}` leaves the case's folder. Write a relative path, with no `..`");
        }
        let path = folder.path().join(name);
        let written = std::fs::create_dir_all(path.with_file_name("")).and_then(|()| std::fs::write(&path, text));
        written.context(|| format!("can't write {name}"))?;
    }
    Ok(folder)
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

/// The verdict on one case, with the plugin at `source` as its only decider.
async fn decide(provider: &Provider, source: &str, name: &str, case: &Case, node: &Node) -> Result<Verdict> {
    let registry = &provider.config().types;
    let token = case.r#type.as_deref().unwrap_or(kinds::DEFAULT);
    let kind = registry.find(Role::Resource, token).or_else(|| registry.find(Role::Function, token));
    let kind = kind.ok_or_else(|| error!("`type` is not a kind of resource"))?;
    let mut stored = side(&kind.schema, node, Case::OLD)?;
    let mut inputs = side(&kind.schema, node, Case::NEW)?;

    let mut decider = Value::from_iter([
        (DeciderInput::PLUGIN, source.into()),
        (DeciderInput::SETTINGS, case.settings.clone().read_markers()),
        (DeciderInput::ALLOW, case.allow.clone()),
        (DeciderInput::LIMITS, case.limits.clone()),
    ]);
    if case.as_default {
        note_filled(&mut decider, DeciderInput::PLUGIN);
    }
    stored.set(Deciding::DIFF, Value::List(vec![decider.clone()]));
    inputs.set(Deciding::DIFF, Value::List(vec![decider]));
    case.outputs.entries().for_each(|(key, output)| stored.set(key, output.clone().read_markers()));

    let record = Record::from_stored(&kind.schema, stored);
    let request = PlanRequest::Update(UpdateRequest::new(&record, inputs));
    let planning = async |log| provider.plan(&Resource::new(kind, "case", "test", "test", log), request).await;
    let plan = Console(Outlet::Stdout).follow(name, planning).await?;
    plan.verdict().cloned().ok_or_else(|| error!("there is no verdict"))
}

/// The inputs under `key` of a case. They needn't be whole.
fn side(schema: &Schema, case: &Node, key: &str) -> Result<Value> {
    let given = case.get(key).map(|node| node.to_value(&schema.input_type()).read_markers());
    let mut inputs = given.filter(|inputs| !inputs.is_null()).unwrap_or_else(Value::empty_map);
    // A saved case has its resource's deciders, and a secret connection, in name only.
    let connection = inputs.take(RemoteAccess::CONNECTION);
    inputs.take(Deciding::DIFF);
    if let Some(mistake) = conform(&schema.inputs, &mut inputs, Completeness::Partial).first() {
        return Err(mistake.error.clone()).context(|| format!("{key}.{}", mistake.path));
    }
    inputs.set(RemoteAccess::CONNECTION, connection);
    Ok(inputs)
}

impl Expected {
    /// What a case would have to expect, to pass with this outcome.
    fn exactly(decided: &Result<Verdict>) -> Expected {
        let verdict = match decided {
            Ok(verdict) => verdict,
            Err(error) => return Expected { error: Some(error.to_string()), ..Expected::default() },
        };
        let own = verdict.plans.iter().find(|plan| plan.decider != DEFAULT_DECIDER);
        let own = own.cloned().unwrap_or_else(|| Plan::new(Action::Abstain, ""));
        Expected {
            action: Some(verdict.action),
            paths: Some(own.paths.iter().map(ToString::to_string).collect()),
            commands: Some(verdict.named_updates.clone()),
            variables: Some(verdict.variables.clone()),
            reason: Some(own.reason),
            error: None,
        }
    }

    /// Each key, with its value as it is shown.
    fn shown(&self) -> [(&'static str, Option<String>); 6] {
        let json = |value: serde_json::Value| (!value.is_null()).then(|| value.to_string());
        [
            (Self::ACTION, self.action.map(|action| action.to_string())),
            (Self::PATHS, json(serde_json::json!(self.paths))),
            (Self::COMMANDS, json(serde_json::json!(self.commands))),
            (Self::VARIABLES, json(serde_json::json!(self.variables))),
            (Self::REASON, self.reason.clone()),
            (Self::ERROR, self.error.clone()),
        ]
    }
}

/// A `-` line for what was expected and a `+` line for what came, for each difference.
fn compare(expected: &Expected, decided: &Result<Verdict>) -> Vec<String> {
    let mut lines = Vec::new();
    for ((key, wanted), (_, came)) in expected.shown().into_iter().zip(Expected::exactly(decided).shown()) {
        let agrees = match (key, &wanted, &came) {
            (Expected::REASON | Expected::ERROR, Some(part), Some(whole)) => whole.contains(part),
            // What a case leaves out isn't compared, but an error is never taken for granted.
            (_, None, _) if key != Expected::ERROR => true,
            _ => wanted == came,
        };
        if agrees {
            continue;
        }
        for (style, sign, text) in [(RED, '-', wanted), (GREEN, '+', came)] {
            lines.extend(
                text.map(|text| format!("      {style}{sign} {key}: {}{style:#}", text.replace('\n', "\n        "))),
            );
        }
    }
    if let (Ok(verdict), false) = (decided, lines.is_empty()) {
        lines.extend(verdict.explain().lines().map(|line| format!("        {line}")));
    }
    lines
}
