//! Runs one of a resource's commands: its environment, its state file, and what it printed.

use serde_json::{Value as Json, json};
use tokio_util::sync::CancellationToken;
use wasmcmd_sandbox::grants::Confinement;
use wasmcmd_sandbox::protocol::{Request, Status};

use super::Resource;
use super::attempt::Failed;
use super::failure::failure;
use crate::decide::Verdict;
use crate::error::{Result, bail, error};
use crate::exec::{Capture, Captured, Job, Place, Shown, Stdin};
use crate::schema::{inputs_of, units};
use crate::value::{Secrecy, Value};

/// The exit code with which `read` says that the thing no longer exists.
pub const GONE: i32 = 44;
/// Linux refuses a variable of 128 KiB, name included.
const MAX_VARIABLE_LEN: usize = (128 << 10) - 64;
const DEFAULT_MAX_OUTPUT: u64 = 16 << 20;

#[derive(Clone, Copy)]
pub struct Step<'a> {
    /// `create`, `update`, `read`, `delete`, `run` or `diff`.
    pub operation: &'static str,
    /// How errors name the command: `create`, or `updates.resize`.
    pub label: &'a str,
    pub script: &'a Value,
    pub inputs: &'a Value,
    /// The record before this step, or null.
    pub old: &'a Value,
    pub verdict: Option<&'a Verdict>,
}

pub struct Ran {
    pub is_gone: bool,
    pub stdout: Value,
    pub stderr: Value,
    pub result: Option<Value>,
}

impl Resource<'_> {
    pub(super) async fn execute(&self, step: Step<'_>) -> Result<Ran> {
        refuse_forgotten(step)?;
        let (place, confinement) = (self.place(step.inputs)?, self.confinement(step.inputs)?);
        let request = self.request(step, confinement);
        self.retrying(step.inputs, || self.attempt(step, &place, request.clone(), step.inputs["stdin"].to_text())).await
    }

    pub(super) fn request(&self, step: Step<'_>, confinement: Option<Confinement>) -> Request {
        let inputs = step.inputs;
        let mut argv: Vec<String> = inputs["interpreter"].texts().map(String::from).collect();
        if argv.is_empty() && self.kind().is_local() {
            argv = vec!["/bin/sh".into(), "-c".into()];
        }
        argv.extend(step.script.to_text());
        let (dir, pty) =
            (inputs["dir"].as_str().filter(|dir| !dir.is_empty()).map(Into::into), inputs["pty"].is_true());
        Request {
            argv,
            dir,
            env: self.environment(step),
            has_stdin: false,
            pty,
            state: Some(self.state_file(step)),
            confinement,
        }
    }

    fn environment(&self, step: Step<'_>) -> Vec<(String, String)> {
        let inputs = step.inputs;
        let mut variables = self.passed_variables(inputs);
        variables
            .extend(inputs["environment"].entries().filter_map(|(name, value)| Some((name.clone(), value.to_text()?))));
        let gone = GONE.to_string();
        let fits = |text: &&str| {
            inputs["addPreviousOutputInEnv"].as_bool() != Some(false)
                && (1..MAX_VARIABLE_LEN).contains(&text.len())
                && !text.contains('\0')
        };
        let own = [
            ("WASMCMD_PROJECT", Some(self.subject.project.as_str())),
            ("WASMCMD_STACK", Some(&self.subject.stack)),
            ("WASMCMD_OPERATION", Some(step.operation)),
            ("WASMCMD_GONE", Some(&gone)),
            ("WASMCMD_NAME", inputs["name"].as_str()),
            ("PULUMI_COMMAND_STDOUT", step.old["stdout"].as_str().filter(fits)),
            ("PULUMI_COMMAND_STDERR", step.old["stderr"].as_str().filter(fits)),
        ];
        variables.extend(own.into_iter().filter_map(|(name, value)| Some((name.into(), value?.into()))));
        variables.extend(
            step.verdict
                .iter()
                .flat_map(|verdict| &verdict.variables)
                .map(|(name, value)| (format!("PLAN_{name}"), value.clone())),
        );
        variables
    }

    fn state_file(&self, step: Step<'_>) -> String {
        let old = (!step.old.is_null()).then(|| {
            let mut inputs = inputs_of(self.kind().inputs(), step.old);
            // The login to a host is no business of what runs on it.
            inputs.take("connection");
            let outputs = self.kind().outputs().filter(|field| !step.old[field.name].is_null());
            let outputs: Json =
                outputs.map(|field| (field.name, step.old[field.name].to_json(Secrecy::Reveal))).collect();
            json!({"inputs": inputs.to_json(Secrecy::Reveal), "outputs": outputs})
        });
        let plan = step.verdict.map(|verdict| {
            let paths: Vec<String> =
                verdict.plans.iter().flat_map(|plan| &plan.paths).map(ToString::to_string).collect();
            let reason = verdict.plans.first().map(|plan| &plan.reason);
            json!({
                "action": verdict.action.name(),
                "reason": reason,
                "paths": paths,
                "commands": verdict.named_updates,
                "variables": verdict.variables,
            })
        });
        json!({"old": old, "plan": plan}).to_string()
    }

    pub(super) async fn attempt(
        &self,
        step: Step<'_>,
        place: &Place,
        request: Request,
        stdin: Option<String>,
    ) -> Result<Ran, Failed> {
        let logging = step.inputs["logging"].as_str().unwrap_or("stdoutAndStderr");
        // What `read` and a decider's script print is their answer, not progress.
        let is_answer = ["read", "diff"].contains(&step.operation);
        let shown = Shown {
            stdout: logging.starts_with("stdout") && !is_answer,
            stderr: logging.to_lowercase().ends_with("stderr"),
        };
        let mut capture =
            Capture::new(shown, units::size(&step.inputs["maxOutput"]).unwrap_or(DEFAULT_MAX_OUTPUT), &self.log);
        self.audit_command(step.operation, step.label, place, &request)?;

        let (command, stop) =
            (Job { request, stdin: stdin.map_or(Stdin::None, Stdin::Text) }, CancellationToken::new());
        let running = self.host.executor.run(place, command, &mut capture, &stop, &self.log);
        let (outcome, stopped) = self.within_limits(step.inputs, &stop, running).await;
        let (streams, tail) = capture.finish().await;
        let outcome = outcome.map_err(|cause| {
            error!("`{}` {}: {cause}", step.label, stopped.map_or("failed".into(), |why| why.to_string()))
        })?;
        self.audit_outcome(step.label, &outcome);

        let is_gone = step.operation == "read" && outcome.status == Status::Exited(GONE);
        if !(is_gone || outcome.status == Status::Exited(0)) {
            return Err(failure(step, &outcome, stopped, &tail, self.kind().is_local()));
        }
        outcome
            .denials
            .iter()
            .filter(|denial| !denial.guessed)
            .for_each(|denial| self.log.warn(step.describe(denial, self.kind().is_local())));
        // A secret script is one with a secret somewhere inside, which its output may repeat.
        let is_secret = |stream: &Captured| {
            self.is_native() && (stream.holds_secret || (step.script.is_secret() && !stream.text.is_empty()))
        };
        let [stdout, stderr] = streams
            .map(|stream| (is_secret(&stream), stream.text))
            .map(|(secret, text)| Value::from(text).secret_if(secret));
        Ok(Ran { is_gone, stdout, stderr, result: self.parse_result(outcome.result, step) })
    }

    /// The command has done its work, so a bad output file is only a warning.
    fn parse_result(&self, written: Option<Result<String, String>>, step: Step<'_>) -> Option<Value> {
        let written =
            written.filter(|written| self.is_native() && !written.as_ref().is_ok_and(|text| text.trim().is_empty()))?;
        let parsed = written
            .and_then(|text| serde_json::from_str::<Json>(&text).map_err(|cause| format!("it is not JSON: {cause}")));
        let parsed = parsed.map(Value::from).and_then(|result| result.check_portable().map(|()| result));
        let result = parsed
            .inspect_err(|cause| self.log.warn(format!("WASMCMD_OUTPUT of `{}` is ignored: {cause}", step.label)))
            .ok()?;
        let is_secret =
            step.script.is_secret() || self.log.secrets().are_in(&result.to_json(Secrecy::Reveal).to_string());
        Some(result.secret_if(is_secret))
    }
}

/// A rotated `$secretEnv` value can't be had back, and the new one could name another thing.
fn refuse_forgotten(step: Step<'_>) -> Result<()> {
    let used = ["environment", "stdin", "dir", "interpreter", "name"].map(|key| &step.inputs[key]);
    if let Some(name) = used.into_iter().chain([step.script]).find_map(Value::forgotten_origin) {
        bail!(
            "`{}` was not run: it needs the value that {name} had when it was recorded. Set that value again",
            step.label
        );
    }
    Ok(())
}
