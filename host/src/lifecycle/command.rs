//! Which commands run at each step of a `Command`, local or remote, and what is recorded.

use super::Resource;
use super::step::{Ran, Step};
use crate::decide::Verdict;
use crate::error::{Result, bail};
use crate::value::Value;

impl Resource<'_> {
    pub(super) async fn create_command(&self, mut record: Value, preview: bool) -> Result<Value> {
        if preview {
            return Ok(self.with_unknown_outputs(record));
        }
        record.set("stdout", "");
        record.set("stderr", "");
        if !record["create"].is_null() {
            let ran = self.execute(step("create", &record, &Value::Null)).await?;
            self.record_run(&mut record, ran).await;
        }
        self.observe(&mut record).await;
        Ok(record)
    }

    pub(super) async fn update_command(
        &self,
        old: &Value,
        mut record: Value,
        verdict: &Verdict,
        preview: bool,
    ) -> Result<Value> {
        let named =
            verdict.named_updates.iter().map(|name| (format!("updates.{name}"), record.child("updates").child(name)));
        let general = ["update", "create"].into_iter().find(|key| verdict.general_update && !record[key].is_null());
        let commands: Vec<(String, Value)> =
            named.chain(general.map(|key| (key.into(), record[key].clone()))).collect();
        if let Some((label, _)) = commands.iter().find(|(_, script)| script.is_null()) {
            bail!("a plan runs `{label}`, but another keeps that change back, so nothing was run");
        }
        if preview {
            return Ok(if commands.is_empty() && record["read"].is_null() {
                record
            } else {
                self.with_unknown_outputs(record)
            });
        }
        for (label, script) in &commands {
            let update = Step { operation: "update", label, script, inputs: &record, old, verdict: Some(verdict) };
            let ran = self.execute(update).await.map_err(|mut failure| {
                if commands.len() > 1 {
                    failure.0 +=
                        "\nNothing was recorded, so all of these updates will run again: each must be safe to repeat";
                }
                failure
            })?;
            self.record_run(&mut record, ran).await;
        }
        self.observe(&mut record).await;
        Ok(record)
    }

    fn with_unknown_outputs(&self, mut record: Value) -> Value {
        let follows = [("assets", "assetPaths"), ("archive", "archivePaths"), ("observed", "read")];
        let given: Vec<&str> =
            follows.into_iter().filter(|(_, input)| !record[input].is_null()).map(|(output, _)| output).collect();
        for key in ["stdout", "stderr"].into_iter().chain(self.is_native().then_some("result")).chain(given) {
            record.set(key, Value::Unknown);
        }
        record
    }

    /// The command has exited 0, so nothing here may fail the step.
    async fn record_run(&self, record: &mut Value, ran: Ran) {
        record.set("stdout", ran.stdout);
        record.set("stderr", ran.stderr);
        if let Some(result) = ran.result {
            record.set("result", result);
        }
        if let Err(cause) = self.collect_artifacts(record).await {
            self.log.warn(format!("the files of `assetPaths` and `archivePaths` are not recorded: {cause}"));
        }
    }

    /// Takes the baseline for drift. Drift that a plan kept back stays drift.
    async fn observe(&self, record: &mut Value) {
        if record["read"].is_null() {
            return;
        }
        let kept_drift = !record["drift"].is_null();
        match self.execute(step("read", record, record)).await {
            Ok(ran) if !ran.is_gone => return record.set(if kept_drift { "drift" } else { "observed" }, ran.stdout),
            Ok(_) => self.log.warn("`read` says that the thing is gone, just after it was made"),
            Err(cause) => self.log.warn(format!("the step is recorded, but {cause}")),
        }
        record.take("observed");
        record.take("drift");
    }

    pub(super) async fn read_command(&self, record: &Value) -> Result<Option<Value>> {
        if record["read"].is_null() {
            return Ok(Some(record.clone()));
        }
        let ran = self.execute(step("read", record, record)).await?;
        let mut record = record.clone();
        record.take("drift");
        match record["observed"].as_str() {
            _ if ran.is_gone => return Ok(None),
            None => record.set("observed", ran.stdout),
            Some(observed) if Some(observed) != ran.stdout.as_str() => record.set("drift", ran.stdout),
            Some(_) => {}
        }
        Ok(Some(record))
    }

    pub(super) async fn confirm_import(&self, record: Value) -> Result<Value> {
        match self.read_command(&record).await? {
            Some(record) => Ok(record),
            None => bail!(
                "`read` says that the thing to import doesn't exist. Correct its inputs, \
                 or remove the resource from the state"
            ),
        }
    }

    pub(super) async fn delete_command(&self, record: &Value) -> Result<()> {
        self.execute(step("delete", record, record)).await.map(drop)
    }

    pub(super) async fn run_function(&self, mut arguments: Value) -> Result<Value> {
        let ran = self.execute(Step { operation: "run", ..step("command", &arguments, &Value::Null) }).await?;
        self.record_run(&mut arguments, ran).await;
        Ok(arguments)
    }
}

fn step<'a>(key: &'static str, inputs: &'a Value, old: &'a Value) -> Step<'a> {
    Step { operation: key, label: key, script: &inputs[key], inputs, old, verdict: None }
}
