//! What a command is started with: its arguments, its environment and its state file.

use serde_json::json;
use wasmcmd_sandbox::grants::Confinement;
use wasmcmd_sandbox::protocol::Request;

use super::invocation::{CommandInputs, Invocation};
use crate::decide::Verdict;
use crate::inputs::{RemoteAccess, Streams};
use crate::lifecycle::grants;
use crate::lifecycle::record::Record;
use crate::lifecycle::scope::Scope;
use crate::schema::inputs_of;
use crate::value::Secrecy;

/// The exit code with which `read` says that the thing no longer exists.
pub const GONE: i32 = 44;
/// The longest value that is put in a variable. Linux refuses one of 128 KiB, name included.
const MAX_VARIABLE_LEN: usize = (128 << 10) - 64;

/// The request for a supervisor, or for a remote shell.
pub fn request(
    scope: &Scope<'_>,
    invocation: Invocation<'_>,
    given: &CommandInputs,
    is_remote: bool,
    confinement: Option<Confinement>,
) -> Request {
    let mut argv = given.shell.interpreter.expose().clone();
    if argv.is_empty() && !is_remote {
        argv = vec!["/bin/sh".into(), "-c".into()];
    }
    argv.push(invocation.script.expose().clone());
    let state = json!({
        "old": invocation.old.map(|old| old_json(scope, old)),
        "plan": invocation.verdict.map(plan_json),
    });
    Request {
        argv,
        dir: given.shell.working_dir().map(Into::into),
        env: environment(scope, invocation, given),
        has_stdin: false,
        pty: given.terminal.pty,
        state: Some(state.to_string()),
        confinement,
    }
}

/// Of two variables with one name the later wins, so ours can't be overridden.
fn environment(scope: &Scope<'_>, invocation: Invocation<'_>, given: &CommandInputs) -> Vec<(String, String)> {
    let mut variables = grants::passed_variables(given.running.sandbox.expose());
    variables.extend(given.running.environment.expose().clone());

    let previous = |key: &str| {
        let text = invocation.old.filter(|_| given.running.add_previous_output_in_env)?.outputs[key].as_str()?;
        Some(text).filter(|text| (1..MAX_VARIABLE_LEN).contains(&text.len()) && !text.contains('\0'))
    };
    let gone = GONE.to_string();
    let own = [
        ("WASMCMD_PROJECT", Some(scope.subject.project.as_str())),
        ("WASMCMD_STACK", Some(&scope.subject.stack)),
        ("WASMCMD_OPERATION", Some(invocation.operation.name())),
        ("WASMCMD_GONE", Some(&gone)),
        ("WASMCMD_NAME", given.naming.name.known().map(String::as_str)),
        ("PULUMI_COMMAND_STDOUT", previous(Streams::STDOUT)),
        ("PULUMI_COMMAND_STDERR", previous(Streams::STDERR)),
    ];
    variables.extend(own.into_iter().filter_map(|(name, value)| Some((name.into(), value?.into()))));

    let planned = invocation.verdict.iter().flat_map(|verdict| &verdict.variables);
    variables.extend(planned.map(|(name, value)| (format!("PLAN_{name}"), value.clone())));
    variables
}

/// `old` in the file `WASMCMD_STATE`.
fn old_json(scope: &Scope<'_>, old: &Record) -> serde_json::Value {
    let mut inputs = inputs_of(&scope.schema.inputs, &old.inputs);
    // The login to a host is no business of what runs on it.
    inputs.take(RemoteAccess::CONNECTION);
    let outputs = old.declared_outputs(scope.schema);
    json!({"inputs": inputs.to_json(Secrecy::Reveal), "outputs": outputs.to_json(Secrecy::Reveal)})
}

/// `plan` in the file `WASMCMD_STATE`.
fn plan_json(verdict: &Verdict) -> serde_json::Value {
    let paths: Vec<String> = verdict.plans.iter().flat_map(|plan| &plan.paths).map(ToString::to_string).collect();
    json!({
        "action": verdict.action.name(),
        "reason": verdict.plans.first().map(|plan| &plan.reason),
        "paths": paths,
        "commands": verdict.named_updates,
        "variables": verdict.variables,
    })
}
