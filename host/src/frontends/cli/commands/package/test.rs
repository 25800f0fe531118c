//! `package test`: takes each example through its whole life, against the real thing.
//!
//! Each stage of an example is a deployment of the engine, on a state that is kept in memory. The examples are created
//! in order and deleted in reverse, so a later one can use an earlier one.

use std::cell::Cell;
use std::collections::{BTreeSet, HashMap};
use std::path::Path;
use std::sync::Arc;

use futures_util::future::LocalBoxFuture;
use tokio::sync::mpsc::UnboundedReceiver;

use super::cases::{self, CaseStage, Script};
use crate::config::policy::Policy;
use crate::config::yaml::Document;
use crate::decide::Action;
use crate::engine::applier::Deployment;
use crate::engine::events::{Event, Observer};
use crate::engine::file::{FileResource, ResourceFile, references};
use crate::engine::options::RunOptions;
use crate::engine::planner::Planner;
use crate::engine::state::State;
use crate::engine::state::codec::RecordCodec;
use crate::engine::state::sealing::StateKey;
use crate::engine::step::Step;
use crate::engine::types::{Configured, StoredPackages, Types};
use crate::engine::{Engine, frontend_options};
use crate::frontends::cli::console::{self, Console, GREEN, RED, say};
use crate::frontends::cli::interrupt::interruptible;
use crate::kinds::package::{Definition, Origin, Package};
use crate::model::digest::random_hex;
use crate::model::{Context, Result, Role, Value, bail, error, value};
use crate::output::Message;
use crate::output::difference::show;
use crate::output::print::Outlet;
use crate::provider::{
    CheckRequest, Config, Deleted, FrontendOptions, ImportRequest, Provider, ReadRequest, Record, Registry, Resource,
    Services,
};

/// One run of a package's examples, in a project of its own.
struct PackageTest<'a> {
    engine: Engine<'a>,
    state: State,
    /// The resources of the examples so far, as a file would give them.
    resources: Vec<FileResource>,
    document: Arc<Document>,
    watcher: &'a Watcher<'a>,
    passed: usize,
    failed: usize,
}

/// Shows each example's log under its name, and notes whether the last delete ran.
struct Watcher<'a> {
    scripts: &'a [Script],
    has_deleted: Cell<bool>,
}

impl Observer for Watcher<'_> {
    fn notify(&self, event: Event<'_>) {
        match event {
            Event::Warning(text) => console::warn(text),
            Event::Finished { deleted, .. } => self.has_deleted.set(deleted == Some(&Deleted::Yes)),
            _ => {}
        }
    }

    fn follow<'a>(&'a self, key: &'a str, messages: UnboundedReceiver<Message>) -> LocalBoxFuture<'a, ()> {
        let name = self.scripts.iter().find(|script| script.key == key).map_or(key, |script| &script.name);
        Box::pin(Console(Outlet::Stdout).show(name, messages))
    }
}

/// Runs the examples of the package in `dir`, and returns whether there were some and all passed.
pub async fn run(dir: &Path, overrides: &[String]) -> Result<bool> {
    let here = std::env::current_dir()?;
    let origin = Origin::new(&dir.to_string_lossy(), None);
    let package = Arc::new(Package::load(Definition::of(&origin.read(&here, &[])?, origin))?);
    let document = Arc::new(Document::read(&dir.join("cases.yaml"))?);
    let config = cases::config(&document, &package, overrides)?;
    let state = State::in_memory();
    let key = StateKey::new(&random_hex(32), &state.salt)?;
    let codec = RecordCodec::new(state.salt.clone(), Some(key), &BTreeSet::new(), &[]);
    let configured = vec![Configured { key: package.name.clone(), package: package.clone(), config }];
    let types = &Types::new(Registry::default(), configured, StoredPackages::default(), &codec, &here)?;
    let scripts = &cases::scripts(&document, &package, types)?;

    let project = tempfile::tempdir()?;
    let options = FrontendOptions { forget_command: "nothing more", ..frontend_options() };
    let config = Config { policies: Policy::load_all(&[])?, options, ..Config::default() };
    let provider = &Provider::configure(Services::new(project.path().into(), None)?.into(), config);
    let watcher = &Watcher { scripts, has_deleted: Cell::new(false) };
    let engine = Engine {
        provider,
        types,
        codec,
        options: RunOptions { is_confirmed: true, ..RunOptions::default() },
        project: "test",
        stack: "test",
        credentials: HashMap::new(),
        safeguards: Default::default(),
        observer: watcher,
    };
    let mut test = PackageTest { engine, state, resources: Vec::new(), document, watcher, passed: 0, failed: 0 };
    interruptible(|| provider.services().cancel(), test.run(scripts)).await?;
    say!("{} passed, {} failed", test.passed, test.failed);
    Ok(test.failed == 0 && test.passed > 0)
}

impl PackageTest<'_> {
    async fn run(&mut self, scripts: &[Script]) -> Result<()> {
        for script in scripts {
            if self.run_example(script).await.is_none() {
                break;
            }
        }
        // What was made is deleted even after a failure or an interrupt.
        self.engine.provider.services().resume();
        for script in scripts.iter().rev() {
            if !self.state.entries.values().any(|entry| entry.name == script.key) {
                continue;
            }
            let readable = self.readable_record(script);
            let deleted = self.delete(script).await;
            let is_deleted = self.report(script, "delete", deleted).is_some() && self.watcher.has_deleted.get();
            if let Some(record) = readable
                && is_deleted
            {
                let gone = self.expect_gone(script, &record).await;
                self.report(script, "gone", gone);
            }
        }
        Ok(())
    }

    /// Creates, changes and imports one example. `None` if a step failed.
    async fn run_example(&mut self, script: &Script) -> Option<()> {
        let mut given = Value::empty_map();
        for (number, stage) in script.stages.iter().enumerate() {
            let before = given.clone();
            stage.properties.entries().for_each(|(key, value)| given.set(key, value.clone()));
            let (step, done) = match number {
                _ if script.ty.schema.role == Role::Function => ("run".into(), self.call(script, stage, &given).await),
                0 => ("create".into(), self.deploy(script, stage, &given).await),
                _ => (format!("change {number}"), self.deploy(script, stage, &given).await),
            };
            if self.report(script, &step, done)? == Action::Refuse {
                given = before;
            } else if let Some(record) = self.readable_record(script) {
                let read = self.expect_no_drift(script, &record).await;
                self.report(script, if number == 0 { "read back" } else { "no drift" }, read)?;
            }
        }
        let Some(record) = self.readable_record(script) else { return Some(()) };
        // Later examples need the thing, and not its import.
        let imported = self.expect_same_import(script, &record).await;
        self.report(script, "import", imported);
        Some(())
    }

    fn report<T>(&mut self, script: &Script, step: &str, outcome: Result<T>) -> Option<T> {
        match &outcome {
            Ok(_) => say!("{GREEN}ok{GREEN:#}    {}: {step}", script.name),
            Err(error) => {
                say!("{RED}FAIL{RED:#}  {}: {step}: {}", script.name, error.to_string().replace('\n', "\n      "))
            }
        }
        *(if outcome.is_ok() { &mut self.passed } else { &mut self.failed }) += 1;
        outcome.ok()
    }

    fn record(&self, script: &Script) -> Option<Record> {
        let (_, entry) = self.state.current().find(|(_, entry)| entry.name == script.key)?;
        self.engine.record(entry).ok().map(|(_, record)| record)
    }

    /// The example's record, if `read` can look for its thing.
    fn readable_record(&self, script: &Script) -> Option<Record> {
        self.record(script).filter(|record| script.ty.abilities(record).tells_existence)
    }

    fn write_files(&self, stage: &CaseStage) -> Result<()> {
        let project = &self.engine.provider.services().project;
        let project = cap_std::fs::Dir::open_ambient_dir(project, cap_std::ambient_authority())?;
        for (path, text) in &stage.files {
            let made = project.create_dir_all(Path::new(path).parent().unwrap_or(Path::new("")));
            made.and_then(|()| project.write(path, text)).context(|| format!("can't write {path} in the project"))?;
        }
        Ok(())
    }

    async fn call(&self, script: &Script, stage: &CaseStage, given: &Value) -> Result<Action> {
        self.write_files(stage)?;
        let provider = self.engine.provider;
        let call = async |function: &Resource| {
            let checked = provider.check(function, CheckRequest { inputs: given.clone(), ..Default::default() }).await;
            let arguments = checked.map_err(|mistakes| self.document.blame_all(&stage.at.key("properties"), &mistakes));
            provider.call(function, &arguments?).await
        };
        expect_outputs(script, stage, &self.engine.on(&script.key, &script.ty, call).await?).map(|()| Action::Keep)
    }

    /// Plans one stage, and applies it unless it is refused as expected. Returns the verdict on a change.
    async fn deploy(&mut self, script: &Script, stage: &CaseStage, given: &Value) -> Result<Action> {
        self.write_files(stage)?;
        self.resources.retain(|each| each.name != script.key);
        let inputs_at = stage.at.key("properties");
        let mut inputs = given.clone();
        let references =
            references::take(&mut inputs).map_err(|mistake| self.document.blame_all(&inputs_at, &[mistake]))?;
        self.resources.push(FileResource {
            name: script.key.clone(),
            ty: script.ty.clone(),
            at: stage.at.clone(),
            inputs_at,
            inputs,
            references,
            options: Default::default(),
        });
        self.engine.options.targets = [script.key.clone()].into();
        let resources = self.resources.clone();
        let mut file = ResourceFile { document: self.document.clone(), resources, secret_names: BTreeSet::new() };
        let steps = Planner { engine: &self.engine, state: &self.state }.plan(&mut file, &HashMap::new()).await?;
        let action =
            steps.iter().map(|step| expect_verdict(stage, step)).collect::<Result<Vec<_>>>()?.into_iter().max();
        if action != Some(Action::Refuse) {
            let deployment = Deployment::new(&steps, Some(&self.document));
            deployment.apply(&self.engine, &mut self.state, |_| 0).await?;
            expect_outputs(script, stage, &self.record(script).ok_or_else(|| error!("it has left no record"))?)?;
        }
        Ok(action.unwrap_or(Action::Keep))
    }

    async fn delete(&mut self, script: &Script) -> Result<()> {
        self.engine.options.targets = [script.key.clone()].into();
        self.watcher.has_deleted.set(false);
        let steps = Planner { engine: &self.engine, state: &self.state }.plan_destroy().await?;
        Deployment::new(&steps, None).apply(&self.engine, &mut self.state, |_| 0).await
    }

    async fn read(&self, script: &Script, record: &Record) -> Result<Option<Record>> {
        let read = async |resource: &Resource| self.engine.provider.read(resource, ReadRequest::Recorded(record)).await;
        Ok(self.engine.on(&script.key, &script.ty, read).await?.record)
    }

    async fn expect_no_drift(&self, script: &Script, record: &Record) -> Result<()> {
        let mut record = record.clone();
        // A deployment goes on with a server's own spelling, and an author should hear of it.
        record.private.respelled.clear();
        let record = &record;
        let fresh = self.read(script, record).await?.ok_or_else(|| error!("`read` says that the thing is gone"))?;
        expect_no_difference(script, record, &fresh)
    }

    async fn expect_gone(&self, script: &Script, record: &Record) -> Result<()> {
        match self.read(script, record).await.context(|| "after `delete`, `read` must exit with $WASMCMD_GONE")? {
            Some(_) => bail!("`read` still finds the thing"),
            None => Ok(()),
        }
    }

    /// An import must find each input as it was given, or leave it out.
    async fn expect_same_import(&self, script: &Script, record: &Record) -> Result<()> {
        let id = &script.ty.abilities(record).id.ok_or_else(|| error!("its id holds a secret"))?;
        let request = ImportRequest::Id { id, given: &record.inputs };
        let import = async |resource: &Resource| self.engine.provider.import(resource, request).await;
        let imported = self.engine.on(&script.key, &script.ty, import).await?;
        let inputs = imported.ok_or_else(|| error!("with only its id, `read` says that the thing is gone"))?.inputs;
        let mut found = record.clone();
        let comparison = &script.ty.traits.comparison;
        let differs = |(key, real): &(&String, &Value)| {
            let own = &record.inputs[key];
            !own.is_null() && !comparison.has_no_drift(&value::Path::of(key), own, &as_far_as_given(own, real))
        };
        inputs.entries().filter(differs).for_each(|(key, value)| found.inputs.set(key, value.clone()));
        expect_no_difference(script, record, &found)
    }
}

/// `real`, without what lies in a map where `given` has nothing: an import also finds what was left to the thing.
fn as_far_as_given(given: &Value, real: &Value) -> Value {
    match real.plain() {
        Value::Map(_) if given.as_map().is_some() => {
            given.entries().map(|(key, inner)| (key, as_far_as_given(inner, &real[key]))).collect()
        }
        Value::List(items) if items.len() == given.items().len() => {
            given.items().iter().zip(items).map(|(given, real)| as_far_as_given(given, real)).collect()
        }
        _ => real.clone(),
    }
}

/// The verdict of `step`, which must be what the stage expects. A create has none.
fn expect_verdict(stage: &CaseStage, step: &Step) -> Result<Action> {
    let Some(verdict) = step.decision().map(|decision| &decision.verdict) else { return Ok(Action::Keep) };
    let action = verdict.action;
    // A package that asks for a replace has got one, in whichever order is safe.
    let is_reordered = action.replaces() && step.plan.order.deletes_first.is_some();
    let is_met = |expected: Action| expected == action || (expected == Action::Replace && is_reordered);
    if !stage.expect.map_or(action != Action::Refuse, is_met) {
        let expected = stage.expect.map_or("no refusal", Action::name);
        bail!("expected {expected}, and the verdict is {action}\n{}", verdict.explain());
    }
    Ok(action)
}

fn expect_outputs(script: &Script, stage: &CaseStage, record: &Record) -> Result<()> {
    let mut required = script.ty.schema.outputs.iter().filter(|field| field.is.required);
    if let Some(missing) = required.find(|field| record.outputs[&field.name].is_null()) {
        bail!("it has no output `{}`, which is required", missing.name);
    }
    match stage.outputs.entries().find(|(key, expected)| !value::changes(expected, &record.outputs[key]).is_empty()) {
        Some((key, expected)) => {
            bail!("the output `{key}` is {}, and not {}", show(&record.outputs[key]), show(expected))
        }
        None => Ok(()),
    }
}

fn expect_no_difference(script: &Script, recorded: &Record, found: &Record) -> Result<()> {
    let Some(change) = found.drifted_inputs(&script.ty.schema, recorded).into_iter().next() else { return Ok(()) };
    let [given, read] = [change.before, change.after].map(|side| show(&side.unwrap_or_default()));
    bail!(
        "`read` says that {} is {read}, and it was given as {given}. If that is the same, give the field a `compare`. If `read` can't tell, leave it out",
        change.path
    )
}
