//! `package test`: takes each example through its whole life, against the real thing.
//!
//! The examples are created in order and deleted in reverse, so a later one can use an earlier one.

use std::path::Path;

use super::cases::{self, CaseStage, Script};
use crate::config::policy::Policy;
use crate::config::yaml::Document;
use crate::decide::{Action, Verdict};
use crate::frontends::cli::console::{Console, GREEN, RED, say};
use crate::frontends::cli::interrupt::interruptible;
use crate::kinds::package::{Definition, Origin, Package};
use crate::model::error::{Context, Result, bail, error};
use crate::model::schema::Role;
use crate::model::value::{self, Value};
use crate::output::difference::show;
use crate::output::print::Outlet;
use crate::provider::{
    Deleted, FrontendOptions, NameSource, Pass, Record, Registry, Resource, Services, Setup, Subject,
};

/// One run of a package's examples, in a project of its own.
struct PackageTest<'a> {
    services: &'a Services,
    setup: Setup,
    registry: &'a Registry,
    document: &'a Document,
    /// What has been created and not deleted, oldest first.
    made: Vec<(&'a Script<'a>, Record)>,
    passed: usize,
    failed: usize,
}

/// Runs the examples of the package in `dir`, and returns whether there were some and all passed.
pub async fn run(dir: &Path, overrides: &[String]) -> Result<bool> {
    let (origin, here, project) =
        (Origin::new(&dir.to_string_lossy(), None), std::env::current_dir()?, tempfile::tempdir()?);
    let package = Package::load(Definition::of(&origin.read(&here, &[])?, origin))?;
    let document = Document::read(&dir.join("cases.yaml"))?;
    let registry = package.registry(cases::config(&document, &package, overrides)?, &here, &package.name);
    let (scripts, services) =
        (cases::scripts(&document, &package, &registry)?, Services::new(project.path().into(), None)?);
    let terms = FrontendOptions { forget_command: "nothing more", ..FrontendOptions::default() };
    let setup = Setup { policies: Policy::load_all(&[])?, terms, ..Setup::default() };
    let mut rehearsal = PackageTest {
        services: &services,
        setup,
        registry: &registry,
        document: &document,
        made: Vec::new(),
        passed: 0,
        failed: 0,
    };
    interruptible(|| services.cancel(), rehearsal.play(&scripts)).await?;
    say!("{} passed, {} failed", rehearsal.passed, rehearsal.failed);
    Ok(rehearsal.failed == 0 && rehearsal.passed > 0)
}

impl<'a> PackageTest<'a> {
    async fn play(&mut self, scripts: &'a [Script<'a>]) -> Result<()> {
        for script in scripts {
            if self.live(script).await.is_none() {
                break;
            }
        }
        // What was made is deleted even after a failure or an interrupt.
        self.services.resume();
        while let Some((script, record)) = self.made.pop() {
            self.services.live.forget(&address(script))?;
            let deleted = self.delete(script, &record).await;
            if self.report(script, "delete", deleted) == Some(Deleted::Yes)
                && script.kind.kind.can_tell_existence(&record)
            {
                let gone = self.on(script, async |resource| expect_gone(&resource, &record).await).await;
                self.report(script, "gone", gone);
            }
        }
        Ok(())
    }

    /// Creates, changes and imports one example. `None` if a step failed.
    async fn live(&mut self, script: &'a Script<'a>) -> Option<()> {
        let (mut given, is_resource) = (Value::empty_map(), script.kind.schema.role == Role::Resource);
        for (number, stage) in script.stages.iter().enumerate() {
            let before = given.clone();
            stage.properties.entries().for_each(|(key, value)| given.set(key, value.clone()));
            let (step, done) = match number {
                _ if !is_resource => ("run".into(), self.call(script, stage, &given).await),
                0 => ("create".into(), self.create(script, stage, &given).await),
                _ => (format!("change {number}"), self.change(script, stage, &given).await),
            };
            if self.report(script, &step, done)? == Action::Refuse {
                given = before;
            } else if let Some((_, record)) =
                self.made.last().filter(|(_, record)| is_resource && script.kind.kind.can_tell_existence(record))
            {
                let read = self.on(script, async |resource| expect_no_drift(&resource, record).await).await;
                self.report(script, if number == 0 { "read back" } else { "no drift" }, read)?;
            }
        }
        if let Some((_, record)) =
            self.made.last().filter(|(_, record)| is_resource && script.kind.kind.can_tell_existence(record))
        {
            let imported = self.on(script, async |resource| expect_same_import(&resource, record).await).await;
            self.report(script, "import", imported)?;
        }
        Some(())
    }

    async fn on<T>(&self, script: &Script<'_>, work: impl AsyncFnOnce(Resource<'_>) -> T) -> T {
        let (kind, name) = (script.kind.schema.token().into(), script.kind.schema.inputs.name().to_lowercase());
        let subject = Subject { kind, name, project: "test".into(), stack: "test".into() };
        let resource = |log| {
            Resource::new(self.services, &self.setup, script.kind, subject, log)
                .with_address(address(script), address(script))
        };
        Console(Outlet::Stdout).follow(&script.name, async |log| work(resource(log)).await).await
    }

    fn report<T>(&mut self, script: &Script<'_>, step: &str, outcome: Result<T>) -> Option<T> {
        match &outcome {
            Ok(_) => say!("{GREEN}ok{GREEN:#}    {}: {step}", script.name),
            Err(error) => {
                say!("{RED}FAIL{RED:#}  {}: {step}: {}", script.name, error.to_string().replace('\n', "\n      "))
            }
        }
        *(if outcome.is_ok() { &mut self.passed } else { &mut self.failed }) += 1;
        outcome.ok()
    }

    /// Writes the stage's files, and checks its inputs.
    async fn check(&self, script: &Script<'_>, stage: &CaseStage, given: &Value, name: &NameSource) -> Result<Value> {
        let project = cap_std::fs::Dir::open_ambient_dir(&self.services.project, cap_std::ambient_authority())?;
        for (path, text) in &stage.files {
            let folder = Path::new(path).parent().unwrap_or(Path::new(""));
            project
                .create_dir_all(folder)
                .and_then(|()| project.write(path, text))
                .context(|| format!("can't write {path} in the project"))?;
        }
        let checked =
            self.on(script, async |resource| resource.check(&Registry::default(), given.clone(), name).await).await;
        checked.map_err(|mistakes| self.document.blame_all(&stage.at.key("properties"), &mistakes))
    }

    async fn make(&self, script: &Script<'_>, stage: &CaseStage, given: &Value) -> Result<Record> {
        let inputs = self.check(script, stage, given, &NameSource::default()).await?;
        let create = async |resource: Resource<'_>| {
            if script.kind.schema.role == Role::Resource {
                resource.refusal_of_create(&inputs).await?.iter().try_for_each(Verdict::unless_refused)?;
            }
            resource.create(&inputs, Pass::Real).await
        };
        self.on(script, create).await
    }

    async fn delete(&self, script: &Script<'_>, record: &Record) -> Result<Deleted> {
        let delete = async |resource: Resource<'_>| {
            resource.refusal_of_delete(record, &[]).await?.iter().try_for_each(Verdict::unless_refused)?;
            match resource.delete(record, None, &|_, token| self.registry.find(Role::Resource, token)).await? {
                Deleted::WithOthers(names) => bail!("{}", Deleted::describe_loss(&names)),
                deleted => Ok(deleted),
            }
        };
        self.on(script, delete).await
    }

    async fn call(&self, script: &Script<'_>, stage: &CaseStage, given: &Value) -> Result<Action> {
        expect_outputs(script, stage, &self.make(script, stage, given).await?).map(|()| Action::Keep)
    }

    async fn create(&mut self, script: &'a Script<'a>, stage: &CaseStage, given: &Value) -> Result<Action> {
        let record = self.make(script, stage, given).await?;
        let expected = expect_outputs(script, stage, &record);
        self.made.push((script, record));
        expected.map(|()| Action::Keep)
    }

    /// Decides an edit of the newest thing, and carries the verdict out.
    async fn change(&mut self, script: &'a Script<'a>, stage: &CaseStage, given: &Value) -> Result<Action> {
        let at = self.made.len() - 1;
        let old = self.made[at].1.clone();
        let inputs = self.check(script, stage, given, &NameSource::recorded_in(&old.inputs)).await?;
        let decision = self.on(script, async |resource| resource.diff(&old, &inputs, &[]).await).await?;
        let action = decision.verdict.action;
        // A package that asks for a replace has got one, in whichever order is safe.
        let is_met = |expected: Action| {
            expected == action
                || (expected == Action::Replace && decision.order.deletes_first.is_some() && action.replaces())
        };
        if stage.expect.map_or(action == Action::Refuse, |expected| !is_met(expected)) {
            bail!(
                "expected {}, and the verdict is {action}\n{}",
                stage.expect.map_or("no refusal", Action::name),
                decision.verdict.explain()
            );
        }
        if action.replaces() {
            let (precheck, name) = (decision.order.precheck, &script.name);
            self.on(script, async |resource| resource.check_vacant(&inputs, precheck, name, Pass::Real).await).await?;
        }
        if action == Action::Replace {
            self.create(script, stage, given).await?;
        }
        if action.replaces() {
            self.delete(script, &old).await?;
            self.made.remove(at);
        } else if action != Action::Refuse {
            self.made[at].1 =
                self.on(script, async |resource| resource.update(&old, &inputs, &decision, Pass::Real).await).await?;
            expect_outputs(script, stage, &self.made[at].1)?;
        }
        if action == Action::DeleteThenCreate {
            self.create(script, stage, given).await?;
        }
        Ok(action)
    }
}

/// What tells an example from the others, which may have its type and its name.
fn address(script: &Script<'_>) -> String {
    script.stages.first().map(|stage| stage.at.to_string()).unwrap_or_default()
}

fn expect_outputs(script: &Script<'_>, stage: &CaseStage, record: &Record) -> Result<()> {
    if let Some(missing) =
        script.kind.schema.outputs.iter().find(|field| field.is.required && record.outputs[&field.name].is_null())
    {
        bail!("it has no output `{}`, which is required", missing.name);
    }
    match stage.outputs.entries().find(|(key, expected)| !value::changes(expected, &record.outputs[key]).is_empty()) {
        Some((key, expected)) => {
            bail!("the output `{key}` is {}, and not {}", show(&record.outputs[key]), show(expected))
        }
        None => Ok(()),
    }
}

fn expect_no_difference(resource: &Resource<'_>, recorded: &Record, found: &Record) -> Result<()> {
    let Some(change) = resource.drifted_inputs(recorded, found).into_iter().next() else { return Ok(()) };
    let [given, read] = [change.before, change.after].map(|side| show(&side.unwrap_or_default()));
    bail!("`read` says that {} is {read}, and it was given as {given}", change.path)
}

async fn expect_no_drift(resource: &Resource<'_>, record: &Record) -> Result<()> {
    let fresh = resource.read(record).await?.ok_or_else(|| error!("`read` says that the thing is gone"))?;
    expect_no_difference(resource, record, &fresh)
}

/// An import must find each input as it was given, or leave it out.
async fn expect_same_import(resource: &Resource<'_>, record: &Record) -> Result<()> {
    let id = resource.id_of(record).ok_or_else(|| error!("its id holds a secret"))?;
    let (inputs, _) = resource
        .import(&id, &record.inputs)
        .await?
        .ok_or_else(|| error!("with only its id, `read` says that the thing is gone"))?;
    let mut found = record.clone();
    inputs
        .entries()
        .filter(|(key, _)| !record.inputs[key].is_null())
        .for_each(|(key, value)| found.inputs.set(key, value.clone()));
    expect_no_difference(resource, record, &found)
}

async fn expect_gone(resource: &Resource<'_>, record: &Record) -> Result<()> {
    match resource.read(record).await.context(|| "after `delete`, `read` must exit with $WASMCMD_GONE")? {
        Some(_) => bail!("`read` still finds the thing"),
        None => Ok(()),
    }
}
