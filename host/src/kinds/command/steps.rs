//! Which script runs at each step, and what is recorded of it.

use super::files::{ArtifactFolder, hash_watched};
use super::inputs::{ArtifactPaths, Artifacts, FunctionScript, Scripts, Watching, function_schema};
use super::recorded::{self, delete_names, refuse_missing};
use crate::decide::Verdict;
use crate::inputs::{Observations, Streams};
use crate::model::error::{Cause, Error, Mistake, Result, bail};
use crate::model::schema::{Declared, Marked, Schema};
use crate::model::value::Value;
use crate::provider::record::observation;
use crate::provider::script::missing::{MISSING_KEY, MissingValue};
use crate::provider::script::{Invocation, Operation, WrittenId, check_total_len, execute};
use crate::provider::{DeleteTarget, Kind, LifeStage, Pass, Record, Scope, ScriptText, async_trait};

/// The local or the remote resource. They differ only in their schema.
pub struct Commands(pub fn() -> Schema);

#[async_trait]
impl Kind for Commands {
    fn schema(&self) -> Schema {
        self.0()
    }

    async fn check(&self, scope: &Scope<'_>, inputs: &mut Value) -> Result<(), Mistake> {
        if !scope.is_remote() {
            check_total_len(&scope.read(inputs))?;
        }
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
            let goes_by_result = delete_names(scope, &record.inputs, Streams::RESULT);
            let text = goes_by_result.then(|| ScriptText::of(scope, &record.inputs, &scripts.delete));
            let id = text.as_ref().map_or(WrittenId::None, WrittenId::NamedBy);
            let invocation = Invocation { id, ..Invocation::new(Operation::Create, &scripts.create, &record.inputs) };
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
        updates.iter().try_for_each(|(label, script)| refuse_missing(scope, label, script, &record.inputs, old))?;
        let warn_of_repeats = |error: Error| match updates.len() {
            1 => error,
            _ => error.reword(|words| {
                format!(
                    "{words}\nNothing was recorded, so all of these updates will run again: each must be safe to repeat"
                )
            }),
        };
        for (position, (label, script)) in updates.iter().enumerate() {
            let invocation = Invocation::new(Operation::Update, script, &record.inputs);
            let invocation = Invocation { label, old: Some(old), verdict: Some(verdict), ..invocation };
            let ran = run_and_record(scope, invocation, &mut record.outputs).await.map_err(warn_of_repeats);
            ran.map_err(|error| if position > 0 { error.partway() } else { error })?;
        }
        recorded::keep_named_outputs(scope, old, record);
        observe(scope, &scripts, record).await;
        Ok(())
    }

    async fn read(&self, scope: &Scope<'_>, record: &mut Record) -> Result<()> {
        let scripts: Scripts = scope.read(&record.inputs);
        if !scripts.read.is_given() {
            return Ok(());
        }
        let now = run_read(scope, &scripts, record).await?;
        record.outputs.take(Observations::DRIFT);
        let observed = &record.outputs[Observations::OBSERVED];
        // Where it printed a secret, it may now print another that nobody has told us of.
        let now = now.secret_if(observed.is_secret());
        if observed.is_null() {
            record.outputs.set(Observations::OBSERVED, now);
        } else if !observation::is_same(observed, now.as_str().unwrap_or_default()) {
            record.outputs.set(Observations::DRIFT, now);
        }
        Ok(())
    }

    fn can_tell_existence(&self, record: &Record) -> bool {
        Scripts::from_value(&record.inputs).read.is_given()
    }

    fn delete_target(&self, scope: &Scope<'_>, record: &Record) -> DeleteTarget {
        recorded::delete_target(scope, record)
    }

    fn take_written(&self, _: &Scope<'_>, written: &Value, record: &mut Record) {
        let given = written.entries().filter(|(_, value)| !value.is_null() && value.as_str() != Some(""));
        let given: Value = given.map(|(key, value)| (key, value.clone())).collect();
        record.outputs.set(Streams::RESULT, given.secret_if(written.is_secret()));
        MissingValue::mark(&mut record.outputs, Streams::RESULT, None);
    }

    fn scripts(&self, inputs: &Value, stage: LifeStage<'_>) -> Vec<(String, Marked<String>)> {
        let scripts = Scripts::from_value(inputs);
        let mut chosen = match stage {
            LifeStage::Create => vec![(Scripts::CREATE.into(), &scripts.create)],
            LifeStage::Update { verdict, .. } => chosen_updates(&scripts, verdict).unwrap_or_default(),
            LifeStage::Delete => return vec![(Scripts::DELETE.into(), scripts.delete)],
        };
        chosen.push((Scripts::READ.into(), &scripts.read));
        chosen.into_iter().map(|(label, script)| (label, script.clone())).collect()
    }

    fn has_create(&self, inputs: &Value) -> bool {
        Scripts::from_value(inputs).create.is_given()
    }

    fn has_update(&self, inputs: &Value) -> bool {
        Scripts::from_value(inputs).update.is_given()
    }

    fn reads_local_files(&self, inputs: &Value) -> bool {
        Watching::from_value(inputs).watch.is_given()
    }

    fn has_delete(&self, record: &Record) -> bool {
        Scripts::from_value(&record.inputs).delete.is_given()
    }

    fn check_delete(&self, scope: &Scope<'_>, record: &Record) -> Result<()> {
        let Scripts { delete, .. } = scope.read(&record.inputs);
        refuse_missing(scope, Scripts::DELETE, &delete, &record.inputs, record)
    }

    async fn delete(&self, scope: &Scope<'_>, record: &Record) -> Result<()> {
        self.check_delete(scope, record)?;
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
        let mut outputs = empty_streams();
        recorded::OUTPUTS.iter().for_each(|key| MissingValue::mark(&mut outputs, key, Some(MissingValue::NeverGiven)));
        Record { outputs, is_imported: true, ..Record::new(Value::empty_map()) }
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
        run_and_record(scope, Invocation { label: FunctionScript::COMMAND, ..invocation }, &mut record.outputs).await?;
        record.outputs.take(MISSING_KEY);
        Ok(())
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
    let folder = ArtifactFolder::open(scope, invocation.inputs).transpose();
    execute(scope, invocation).await?.record_in(outputs);
    let Some(folder) = folder else { return Ok(()) };
    // The last command's files must not pass for this one's.
    outputs.take(Artifacts::ASSETS);
    outputs.take(Artifacts::ARCHIVE);
    match async { folder?.collect(scope.log.clone()).await }.await {
        Ok(artifacts) => artifacts.into_iter().for_each(|(key, files)| outputs.set(key, files)),
        Err(error) => scope.log.warn(format!("the files of `assetPaths` and `archivePaths` are not recorded: {error}")),
    }
    Ok(())
}

/// Runs `read`, and returns what it printed.
async fn run_read(scope: &Scope<'_>, scripts: &Scripts, record: &Record) -> Result<Value> {
    refuse_missing(scope, Scripts::READ, &scripts.read, &record.inputs, record)?;
    Ok(execute(scope, Invocation::on(record, Operation::Read, &scripts.read)).await?.stdout)
}

/// Runs `read` after a step, to take the baseline that drift is measured from. Drift that a plan
/// kept back stays drift.
async fn observe(scope: &Scope<'_>, scripts: &Scripts, record: &mut Record) {
    if !scripts.read.is_given() {
        return;
    }
    let key = if record.has_drifted() { Observations::DRIFT } else { Observations::OBSERVED };
    match run_read(scope, scripts, record).await {
        Ok(printed) => {
            let stays_secret = key == Observations::DRIFT && record.outputs[key].is_secret();
            return record.outputs.set(key, printed.secret_if(stays_secret));
        }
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
