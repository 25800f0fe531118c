//! How a command's failure, and what the sandbox refused it, are put into words.

use rustix::process::Signal;
use wasmcmd_sandbox::protocol::{Denial, Outcome, Status};

use super::invocation::{Invocation, Operation};
use crate::error::{Cause, Error};
use crate::inputs::{Logging, Sandbox};
use crate::lifecycle::attempt::Stopped;
use crate::lifecycle::grants::write_grants;
use crate::lifecycle::scope::Scope;
use crate::value::{Secrecy, Value};

/// How a command ended, as the rest of a sentence that starts with its name.
pub fn describe_status(status: &Status) -> String {
    match status {
        Status::Exited(code) => format!("exited with status {code}"),
        Status::Signalled(signal) if *signal == Signal::XCPU.as_raw() => {
            "used up its CPU time (`sandbox.limits.cpuSeconds`)".into()
        }
        Status::Signalled(signal) if *signal == Signal::XFSZ.as_raw() => {
            "wrote too large a file (`sandbox.limits.fileSize`)".into()
        }
        Status::Signalled(signal) => format!("was killed by signal {signal}"),
        Status::NotStarted(cause) => format!("was not started: {cause}"),
    }
}

/// What the denial's grant should list, for a resource with these `inputs`. A new `write` replaces
/// the present one, so it repeats that.
pub fn suggested_grant(denial: &Denial, inputs: &Value, is_remote: bool) -> Vec<Value> {
    let mut grant = if denial.grant == Sandbox::WRITE { write_grants(inputs, is_remote) } else { Vec::new() };
    grant.push(denial.value.as_str().into());
    grant
}

/// What was refused, and the setting that would allow it. `grant` is the [`suggested_grant`].
pub fn describe_denial(denial: &Denial, grant: &[Value]) -> String {
    let Denial { action, grant: key, guessed, .. } = denial;
    let verdict = if *guessed { "probably refused (a guess from its stderr)" } else { "refused" };
    let list: Vec<String> = grant.iter().map(|each| each.to_json(Secrecy::Hide).to_string()).collect();
    format!("The sandbox {verdict}: {action}. To allow it, add\n  sandbox: {{ {key}: [{}] }}", list.join(", "))
}

/// Like [`describe_denial`], unless no grant would help this script.
pub fn explain_denial(scope: &Scope<'_>, invocation: Invocation<'_>, denial: &Denial) -> String {
    if invocation.operation == Operation::Diff && denial.grant == Sandbox::WRITE {
        return format!("The sandbox refused: {}. A decider's script may write only in $TMPDIR", denial.action);
    }
    describe_denial(denial, &suggested_grant(denial, invocation.inputs, scope.is_remote()))
}

/// The error for a script that didn't exit with 0. `tail` is the last lines that it showed.
pub fn failure(
    scope: &Scope<'_>,
    invocation: Invocation<'_>,
    logging: Logging,
    outcome: &Outcome,
    stopped: Option<Stopped>,
    tail: &[String],
) -> Error {
    let ending =
        stopped.map_or_else(|| describe_status(&outcome.status), |why| format!("{why}, and its processes were ended"));
    let mut lines = vec![format!("`{}` {ending}", invocation.label)];
    // A shell quotes its script in error messages, so a secret script's output stays out as well.
    if !invocation.script.is_secret() {
        lines.push(format!("  $ {}", invocation.script.expose().lines().next().unwrap_or_default()));
        lines.extend(tail.iter().map(|line| format!("  {line}")));
    }
    // A guessed denial quotes the command's stderr.
    let hides_output = invocation.script.is_secret() || logging == Logging::None;
    let shown = outcome.denials.iter().filter(|denial| !(denial.guessed && hides_output));
    lines.extend(shown.map(|denial| explain_denial(scope, invocation, denial)));
    if invocation.operation == Operation::Delete && !outcome.denials.is_empty() {
        lines.push("`delete` runs with the grants that were recorded, so deploy that change first".into());
    }
    let report = lines.join("\n");
    match (&outcome.status, stopped) {
        (Status::NotStarted(_), _) => Error::other(report),
        (Status::Exited(code), None) => Cause::CommandFailed { exit_code: Some(*code), report }.into(),
        _ => Cause::CommandFailed { exit_code: None, report }.into(),
    }
}
