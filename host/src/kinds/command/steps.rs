//! Which script runs at each step, and what is recorded of it.

use super::files::{collect_artifacts, hash_watched};
use super::inputs::{ArtifactPaths, Artifacts, FunctionScript, Scripts, Watching, function_schema};
use crate::decide::Verdict;
use crate::error::{Cause, Error, Mistake, Result, bail};
use crate::inputs::{Observations, Streams};
use crate::lifecycle::run::{Invocation, Operation, execute};
use crate::lifecycle::{Kind, Pass, Record, Scope, async_trait};
use crate::schema::{Declared, Marked, Schema};
use crate::value::Value;

/// The local or the remote resource. They differ only in their schema.
pub struct Commands(pub fn() -> Schema);

#[async_trait]
impl Kind for Commands {
    fn schema(&self) -> Schema {
        self.0()
    }

    async fn check(&self, scope: &Scope<'_>, inputs: &mut Value) -> Result<(), Mistake> {
        let Watching { watch, .. } = scope.read(inputs);
        if watch.is_given() {
            let files = hash_watched(scope, &watch, &scope.read(inputs)).await;
            inputs.set(Watching::FILES, files.map_err(|error| error.at(Watching::WATCH))?);
        }
        Ok(())
    }

    async fn create(&self, scope: &Scope<'_>, record: &mut Record, pass: Pass) -> Result<()> {
        let scripts: Scripts = scope.read(&record.inputs);
        if pass == Pass::Preview {
            set_outputs_unknown(scope, &scripts, record);
            return Ok(());
        }
        record.outputs = empty_streams();
        if scripts.create.is_given() {
            let invocation = Invocation::new(Operation::Create, &scripts.create, &record.inputs);
            run_and_record(scope, invocation, &mut record.outputs).await?;
        }
        observe(scope, &scripts, record).await;
        Ok(())
    }

    async fn update(
        &self,
        scope: &Scope<'_>,
        old: &Record,
        record: &mut Record,
        verdict: &Verdict,
        pass: Pass,
    ) -> Result<()> {
        let scripts: Scripts = scope.read(&record.inputs);
        let updates = chosen_updates(&scripts, verdict)?;
        if pass == Pass::Preview {
            if !updates.is_empty() || scripts.read.is_given() {
                set_outputs_unknown(scope, &scripts, record);
            }
            return Ok(());
        }
        let warn_of_repeats = |error: Error| match updates.len() {
            1 => error,
            _ => error.reword(|words| {
                format!(
                    "{words}\nNothing was recorded, so all of these updates will run again: each must be safe to repeat"
                )
            }),
        };
        for (label, script) in &updates {
            let invocation = Invocation::new(Operation::Update, script, &record.inputs);
            let invocation = Invocation { label, old: Some(old), verdict: Some(verdict), ..invocation };
            run_and_record(scope, invocation, &mut record.outputs).await.map_err(warn_of_repeats)?;
        }
        observe(scope, &scripts, record).await;
        Ok(())
    }

    async fn read(&self, scope: &Scope<'_>, record: &mut Record) -> Result<()> {
        let scripts: Scripts = scope.read(&record.inputs);
        if !scripts.read.is_given() {
            return Ok(());
        }
        let now = execute(scope, Invocation::on(record, Operation::Read, &scripts.read)).await?.stdout;
        record.outputs.take(Observations::DRIFT);
        match record.observations().observed.known() {
            None => record.outputs.set(Observations::OBSERVED, now),
            Some(observed) if Some(observed.as_str()) != now.as_str() => record.outputs.set(Observations::DRIFT, now),
            Some(_) => {}
        }
        Ok(())
    }

    fn has_delete(&self, record: &Record) -> bool {
        Scripts::from_value(&record.inputs).delete.is_given()
    }

    async fn delete(&self, scope: &Scope<'_>, record: &Record) -> Result<()> {
        let scripts: Scripts = scope.read(&record.inputs);
        execute(scope, Invocation::on(record, Operation::Delete, &scripts.delete)).await.map(drop)
    }

    /// What another `read` printed can't be compared with what this one prints.
    fn drop_stale_outputs(&self, old: &Record, record: &mut Record) {
        if record.inputs[Scripts::READ].plain() != old.inputs[Scripts::READ].plain() {
            forget_observations(record);
        }
    }

    fn import(&self) -> Record {
        Record { inputs: Value::empty_map(), outputs: empty_streams(), is_imported: true }
    }
}

/// The function `local:run`.
pub struct RunFunction;

#[async_trait]
impl Kind for RunFunction {
    fn schema(&self) -> Schema {
        function_schema()
    }

    async fn create(&self, scope: &Scope<'_>, record: &mut Record, _: Pass) -> Result<()> {
        let FunctionScript { command } = scope.read(&record.inputs);
        let invocation = Invocation::new(Operation::Run, &command, &record.inputs);
        run_and_record(scope, Invocation { label: FunctionScript::COMMAND, ..invocation }, &mut record.outputs).await
    }
}

/// The outputs of a resource that has run nothing. The SDKs demand both streams.
fn empty_streams() -> Value {
    Value::from_iter([(Streams::STDOUT, "".into()), (Streams::STDERR, "".into())])
}

/// The scripts that a verdict runs, in order, each with its label.
fn chosen_updates<'a>(scripts: &'a Scripts, verdict: &Verdict) -> Result<Vec<(String, &'a Marked<String>)>> {
    let mut chosen = Vec::new();
    for name in &verdict.named_updates {
        let label = format!("updates.{name}");
        let Some(script) = scripts.named.updates.expose().get(name) else {
            bail!("a plan runs `{label}`, but another keeps that change back, so nothing was run");
        };
        chosen.push((label, script));
    }
    let general = [(Scripts::UPDATE, &scripts.update), (Scripts::CREATE, &scripts.create)];
    let general = general.into_iter().find(|(_, script)| verdict.general_update && script.is_given());
    chosen.extend(general.map(|(label, script)| (label.to_string(), script)));
    Ok(chosen)
}

/// For a preview, marks each output that running the scripts would set.
fn set_outputs_unknown(scope: &Scope<'_>, scripts: &Scripts, record: &mut Record) {
    let paths: ArtifactPaths = scope.read(&record.inputs);
    let outputs = [
        (Streams::STDOUT, true),
        (Streams::STDERR, true),
        (Streams::RESULT, true),
        (Artifacts::ASSETS, paths.asset_paths.is_given()),
        (Artifacts::ARCHIVE, paths.archive_paths.is_given()),
        (Observations::OBSERVED, scripts.read.is_given()),
    ];
    outputs.into_iter().filter(|(_, is_set)| *is_set).for_each(|(key, _)| record.outputs.set(key, Value::Unknown));
}

/// Runs a script, and puts what it left in `outputs`. Once it has succeeded, nothing may fail the step.
async fn run_and_record(scope: &Scope<'_>, invocation: Invocation<'_>, outputs: &mut Value) -> Result<()> {
    execute(scope, invocation).await?.record_in(outputs);
    if let Err(error) = collect_artifacts(scope, invocation.inputs, outputs).await {
        scope.log.warn(format!("the files of `assetPaths` and `archivePaths` are not recorded: {error}"));
    }
    Ok(())
}

/// Runs `read` after a step, to take the baseline that drift is measured from. Drift that a plan
/// kept back stays drift.
async fn observe(scope: &Scope<'_>, scripts: &Scripts, record: &mut Record) {
    if !scripts.read.is_given() {
        return;
    }
    let key = if record.has_drifted() { Observations::DRIFT } else { Observations::OBSERVED };
    match execute(scope, Invocation::on(record, Operation::Read, &scripts.read)).await {
        Ok(ran) => return record.outputs.set(key, ran.stdout),
        Err(error) if matches!(error.cause(), Cause::Gone) => {
            scope.log.warn(format!("{error}, just after it was made"))
        }
        Err(error) => scope.log.warn(format!("the step is recorded, but {error}")),
    }
    forget_observations(record);
}

fn forget_observations(record: &mut Record) {
    record.outputs.take(Observations::OBSERVED);
    record.outputs.take(Observations::DRIFT);
}
