//! Which script runs at each step, and what is recorded of it.

use super::files::{ArtifactFolder, ArtifactPaths, Artifacts};
use super::inputs::FunctionScript;
use super::recorded::{self, delete_names, refuse_missing};
use super::watching::{self, Watching};
use crate::decide::{ClassifiedChange, Verdict};
use crate::inputs::{Observations, Scripts, Streams};
use crate::model::{Cause, Error, Mistake, Path, Result, Value};
use crate::provider::record::observation;
use crate::provider::scope::attempt::Settling;
use crate::provider::script::{Invocation, Operation, WrittenId, check_total_len, chosen_updates, execute};
use crate::provider::{Abilities, DeleteTarget, Kind, Lookup, Pass, Record, Scope, ScriptText, async_trait};

/// The local and the remote resource. They differ only in their schema.
pub struct Commands;

#[async_trait]
impl Kind for Commands {
    type Inputs = Scripts;

    fn abilities(&self, record: &Record) -> Abilities {
        let has = |key: &str| !record.inputs[key].is_null();
        Abilities {
            creates: has(Scripts::CREATE),
            updates: has(Scripts::UPDATE),
            tells_existence: has(Scripts::READ),
            deletes: has(Scripts::DELETE),
            reads_local_files: has(Watching::WATCH) || has(Watching::WATCH_TEXT),
            ..Abilities::default()
        }
    }

    fn delete_target(&self, scope: &Scope<'_>, record: &Record) -> DeleteTarget {
        recorded::delete_target(scope, record)
    }

    async fn check(&self, scope: &Scope<'_>, inputs: &mut Value) -> Result<(), Mistake> {
        if !scope.is_remote() {
            check_total_len(&scope.read(inputs))?;
        }
        watching::compute(scope, inputs).await
    }

    fn diff(&self, _: &Scope<'_>, old: &Record, inputs: &Value, changes: &mut Vec<ClassifiedChange>) {
        watching::save_moves(old, inputs, changes);
    }

    async fn create(&self, scope: &Scope<'_>, scripts: Scripts, record: &mut Record, pass: Pass) -> Result<()> {
        if pass == Pass::Preview {
            set_outputs_unknown(scope, &scripts, record);
            return Ok(());
        }
        record.outputs = Value::from_iter([(Streams::STDOUT, "".into()), (Streams::STDERR, "".into())]);
        let inputs = record.inputs.clone();
        if scripts.create.is_given() {
            let goes_by_result = delete_names(scope, &record.inputs, Streams::RESULT);
            let text = goes_by_result.then(|| ScriptText::of(scope, &record.inputs, &scripts.delete));
            let id = text.as_ref().map_or(WrittenId::None, WrittenId::NamedBy);
            let invocation = Invocation { id, ..Invocation::new(Operation::Create, &scripts.create, &inputs) };
            run_and_record(scope, invocation, record).await?;
        }
        observe(scope, &scripts, record).await;
        Ok(())
    }

    async fn update(
        &self,
        scope: &Scope<'_>,
        scripts: Scripts,
        (old, verdict): (&Record, &Verdict),
        record: &mut Record,
        pass: Pass,
    ) -> Result<()> {
        let updates = chosen_updates(scope, &scripts, verdict)?;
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
        let inputs = record.inputs.clone();
        for (position, (label, script)) in updates.iter().enumerate() {
            let invocation = Invocation::new(Operation::Update, script, &inputs);
            let invocation = Invocation { label, old: Some(old), verdict: Some(verdict), ..invocation };
            let ran = run_and_record(scope, invocation, record).await.map_err(warn_of_repeats);
            ran.map_err(|error| if position > 0 { error.partway() } else { error })?;
        }
        recorded::keep_named_outputs(scope, old, record);
        observe(scope, &scripts, record).await;
        Ok(())
    }

    async fn read(&self, scope: &Scope<'_>, scripts: Scripts, record: &mut Record) -> Result<()> {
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
        } else if !observation::is_same(observed, now.as_str().unwrap_or_default())
            && !scope.ty.comparison(&record.inputs).has_no_drift(&Path::of(Observations::OBSERVED), observed, &now)
        {
            record.outputs.set(Observations::DRIFT, now);
        }
        Ok(())
    }

    async fn delete(&self, scope: &Scope<'_>, scripts: Scripts, record: &Record, pass: Pass) -> Result<()> {
        refuse_missing(scope, Scripts::DELETE, &scripts.delete, &record.inputs, record)?;
        if pass == Pass::Real {
            execute(scope, Invocation::on(record, Operation::Delete, &scripts.delete)).await?;
        }
        Ok(())
    }

    async fn import(&self, _: &Scope<'_>, lookup: Lookup<'_>, record: &mut Record) -> Result<()> {
        let Lookup::Written(written) = lookup else { return Ok(()) };
        let given = written.entries().filter(|(_, value)| !value.is_null() && value.as_str() != Some(""));
        let given: Value = given.map(|(key, value)| (key, value.clone())).collect();
        record.outputs.set(Streams::RESULT, given.secret_if(written.is_secret()));
        record.mark_missing(Streams::RESULT, None);
        Ok(())
    }
}

pub struct RunFunction;

#[async_trait]
impl Kind for RunFunction {
    type Inputs = FunctionScript;

    async fn create(&self, scope: &Scope<'_>, script: FunctionScript, record: &mut Record, _: Pass) -> Result<()> {
        let inputs = record.inputs.clone();
        let invocation = Invocation::new(Operation::Run, &script.command, &inputs);
        run_and_record(scope, Invocation { label: FunctionScript::COMMAND, ..invocation }, record).await
    }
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

/// Runs a script, and puts what it left in `record`. Once it has succeeded, nothing may fail the step.
async fn run_and_record(scope: &Scope<'_>, invocation: Invocation<'_>, record: &mut Record) -> Result<()> {
    let folder = ArtifactFolder::open(scope, invocation.inputs).transpose();
    execute(scope, invocation).await?.record_in(record);
    let outputs = &mut record.outputs;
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

/// Runs `read` after a step, to take the baseline that drift is measured from. Drift that a plan kept back stays drift.
async fn observe(scope: &Scope<'_>, scripts: &Scripts, record: &mut Record) {
    if !scripts.read.is_given() {
        return;
    }
    let key = if record.has_drifted() { Observations::DRIFT } else { Observations::OBSERVED };
    let mut settling = Settling::new(scope, &record.inputs);
    let mut read = run_read(scope, scripts, record).await;
    while read.as_ref().is_err_and(|error| matches!(error.cause(), Cause::Gone)) && settling.wait().await {
        read = run_read(scope, scripts, record).await;
    }
    match read {
        Ok(printed) => {
            let stays_secret = key == Observations::DRIFT && record.outputs[key].is_secret();
            return record.outputs.set(key, printed.secret_if(stays_secret));
        }
        Err(error) if matches!(error.cause(), Cause::Gone) => record.private.doubt = Some(Settling::STILL_GONE.into()),
        Err(error) => scope.log.warn(format!("the step is recorded, but {error}")),
    }
    record.forget_observations();
}
