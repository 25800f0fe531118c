//! What a command is started with: its arguments, its environment and its state file.

use serde_json::json;
use wasmcmd_sandbox::grants::Confinement;
use wasmcmd_sandbox::protocol::Request;

use super::invocation::{CommandInputs, Invocation, WrittenId};
use super::shebang;
use crate::decide::Verdict;
use crate::exec::{Job, Stdin};
use crate::inputs::{RemoteAccess, Running, Sandbox, Streams};
use crate::model::schema::inputs_of;
use crate::model::schema::units::{fits_in_variable, show_size};
use crate::model::{Mistake, Path, Secrecy};
use crate::provider::record::Record;
use crate::provider::scope::Scope;

/// The exit code with which `read` says that the thing no longer exists.
pub const GONE: i32 = 44;
pub const NAME_VARIABLE: &str = "WASMCMD_NAME";
/// Each recorded stream, with the variable in which the next command gets it.
pub const PREVIOUS_STREAMS: [(&str, &str); 2] =
    [(Streams::STDOUT, "PULUMI_COMMAND_STDOUT"), (Streams::STDERR, "PULUMI_COMMAND_STDERR")];

/// The most that Linux allows for a process's arguments and variables together, whatever its stack.
const MAX_TOTAL_LEN: u64 = 6 << 20;

/// Refuses variables that each fit, and together are more than a local command can be started with.
pub fn check_total_len(given: &CommandInputs) -> Result<(), Mistake> {
    // Linux gives them a quarter of the stack.
    let stack = rustix::process::getrlimit(rustix::process::Resource::Stack).current;
    let limit = stack.map_or(MAX_TOTAL_LEN, |stack| MAX_TOTAL_LEN.min(stack / 4));
    let variables = given.running.environment.expose().iter().chain(given.running.credentials.expose());
    let total: usize = variables.map(|(name, value)| name.len() + value.len()).sum();
    if total as u64 > limit {
        let reason = format!(
            "these variables are over {} together, which no command can be started with. Pass some through `stdin` or a file",
            show_size(limit)
        );
        return Err(Mistake::at(Running::ENVIRONMENT, reason));
    }
    Ok(())
}

/// The job for a supervisor, or for a remote shell.
pub fn job(
    scope: &Scope<'_>,
    invocation: Invocation<'_>,
    given: &CommandInputs,
    is_remote: bool,
    confinement: Option<Confinement>,
    stdin: Option<String>,
) -> Job {
    let script = invocation.script.expose();
    let interpreter = given.shell.interpreter.expose();
    let heeds_shebang = interpreter.is_empty() && !scope.options.ignores_shebangs;
    let by_first_line = if heeds_shebang { shebang::argv(script) } else { None };
    let as_typed = by_first_line.is_some().then(|| script.clone());
    let argv = by_first_line.unwrap_or_else(|| match &interpreter[..] {
        [] if !is_remote => vec!["/bin/sh".into(), "-c".into(), script.clone()],
        words => [words, std::slice::from_ref(script)].concat(),
    });
    let state = json!({
        "old": invocation.old.map(|old| old_json(scope, old)),
        "plan": invocation.verdict.map(plan_json),
    });
    let request = Request {
        argv,
        dir: given.shell.working_dir().map(Into::into),
        env: environment(scope, invocation, given),
        has_stdin: false,
        pty: given.terminal.pty,
        state: Some(state.to_string()),
        id_key: if let WrittenId::At(key) = invocation.id { Some(key.into()) } else { None },
        ends_leftovers: false,
        confinement,
    };
    Job { request, stdin: stdin.map_or(Stdin::None, Stdin::Text), as_typed }
}

/// Of two variables with one name the later wins, so ours can't be overridden.
fn environment(scope: &Scope<'_>, invocation: Invocation<'_>, given: &CommandInputs) -> Vec<(String, String)> {
    let mut variables = given.running.sandbox.expose().passed_variables();
    variables.extend(given.running.environment.expose().clone());
    variables.extend(given.running.credentials.expose().clone());

    let previous = |key: &str, variable| {
        let text = invocation.old?.outputs[key].as_str()?;
        (given.running.add_previous_output_in_env && !text.is_empty() && fits_in_variable(variable, text))
            .then_some(text)
    };
    let gone = GONE.to_string();
    let own = [
        ("WASMCMD_PROJECT", Some(scope.subject.project.as_str())),
        ("WASMCMD_STACK", Some(&scope.subject.stack)),
        ("WASMCMD_OPERATION", Some(invocation.operation.name())),
        ("WASMCMD_GONE", Some(&gone)),
        (NAME_VARIABLE, given.naming.name.known().map(String::as_str)),
    ];
    let streams = PREVIOUS_STREAMS.map(|(key, variable)| (variable, previous(key, variable)));
    variables.extend(own.into_iter().chain(streams).filter_map(|(name, value)| Some((name.into(), value?.into()))));

    let planned = invocation.verdict.iter().flat_map(|verdict| &verdict.variables);
    variables.extend(planned.map(|(name, value)| (format!("PLAN_{name}"), value.clone())));
    variables
}

fn old_json(scope: &Scope<'_>, old: &Record) -> serde_json::Value {
    let mut inputs = inputs_of(&scope.schema.inputs, &old.inputs);
    // The login to a host is no business of what runs on it, and nor are credentials that have been replaced.
    inputs.take(RemoteAccess::CONNECTION);
    inputs.take(Running::CREDENTIALS);
    for (name, _) in scope.settings(&old.inputs)[Running::SANDBOX][Sandbox::INJECT].entries() {
        inputs.edit_at(Path::of(Running::ENVIRONMENT).segments(), &mut |variables| _ = variables.take(name));
    }
    let outputs = old.declared_outputs(scope.schema);
    json!({"inputs": inputs.to_json(Secrecy::Reveal), "outputs": outputs.to_json(Secrecy::Reveal)})
}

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
