//! How a command's failure, and what the sandbox refused it, are put into words.

use rustix::process::Signal;
use wasmcmd_sandbox::protocol::{Denial, Outcome, Status};

use super::invocation::{Invocation, Operation};
use super::text::scripts_run_by;
use crate::inputs::{Logging, Sandbox, Shell};
use crate::model::{Cause, Error, Secrecy, Value};
use crate::provider::scope::Scope;
use crate::provider::scope::attempt::Stopped;
use crate::provider::scope::grants::write_grants;

/// How much of a script's first line an error quotes.
const MAX_SCRIPT_SHOWN: usize = 400;
/// How a shell exits when it can't find a program.
const NOT_FOUND: Status = Status::Exited(127);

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
    let Denial { action, grant: key, guessed, value } = denial;
    match key.as_str() {
        Denial::OWN_FILE => return format!("The sandbox refused: {action}, since no command may change the state"),
        Denial::NOT_SENT => return format!("The sandbox refused: {action}. {value}"),
        _ if denial.can_be_granted() => {}
        _ => return format!("The sandbox refused: {action}, since `sandbox.{key}` holds back {value}"),
    }
    let verdict = if *guessed { "probably refused (a guess from its stderr)" } else { "refused" };
    let list: Vec<String> = grant.iter().map(|each| each.to_json(Secrecy::Hide).to_string()).collect();
    format!("The sandbox {verdict}: {action}. To allow it, add\n  sandbox: {{ {key}: [{}] }}", list.join(", "))
}

/// Like [`describe_denial`], unless no grant would help this script.
pub fn explain_denial(scope: &Scope<'_>, invocation: Invocation<'_>, denial: &Denial) -> String {
    if invocation.operation == Operation::Diff && denial.grant == Sandbox::WRITE {
        return format!("The sandbox refused: {}. A decider's script may write only in $TMPDIR", denial.action);
    }
    describe_denial(denial, &suggested_grant(denial, &scope.settings(invocation.inputs), scope.is_remote()))
}

/// The error for a script that didn't exit with 0. `tail` is the last lines that it showed.
pub fn failure(
    scope: &Scope<'_>,
    invocation: Invocation<'_>,
    shell: &Shell,
    outcome: &Outcome,
    stopped: Option<Stopped>,
    tail: &[String],
    written: Option<Value>,
) -> Error {
    let ending =
        stopped.map_or_else(|| describe_status(&outcome.status), |why| format!("{why}, and its processes were ended"));
    let mut lines = vec![format!("`{}` {ending}", invocation.label)];
    // A shell quotes its script in error messages, so a secret script's output stays out as well.
    if !invocation.script.is_secret() {
        let script = scope.log.mask(invocation.script.expose());
        let first_line = script.lines().next().unwrap_or_default();
        lines.push(format!("  $ {}", &first_line[..first_line.floor_char_boundary(MAX_SCRIPT_SHOWN)]));
        lines.extend(tail.iter().map(|line| format!("  {line}")));
    } else {
        lines.push(
            "  Its script is secret, so its errors are not shown. Pass the secret in `environment` to see them".into(),
        );
    }
    // A guessed denial quotes the command's stderr.
    let hides_output = invocation.script.is_secret() || shell.logging == Logging::None;
    let shown = outcome.denials.iter().filter(|denial| !(denial.guessed && hides_output));
    lines.extend(shown.map(|denial| explain_denial(scope, invocation, denial)));
    if scope.ty.traits.has_own_grants && !outcome.denials.is_empty() {
        lines.push("A package's `sandbox` goes in its manifest, or among the keys of its configuration".into());
    }
    if outcome.findings.may_lack_grant && scope.policies().is_empty() && invocation.operation != Operation::Diff {
        let how = match scope.ty.traits.has_own_grants {
            true => "try its commands with `wasmcmd run --learn`",
            false => scope.options.learn_advice,
        };
        lines.push(format!("To see every grant that it needs, {how}"));
    }
    if invocation.operation == Operation::Delete && !outcome.denials.is_empty() {
        lines.push("`delete` runs with the grants that were recorded, so deploy that change first".into());
    }
    if invocation.operation == Operation::Delete && stopped.is_none() {
        lines.extend(explain_missing_file(scope, invocation, shell, &outcome.status));
    }
    let report = lines.join("\n");
    let script = if invocation.script.is_secret() { None } else { invocation.script.known().cloned() };
    match (&outcome.status, stopped) {
        (Status::NotStarted(_), _) => Error::other(report),
        (Status::Exited(code), None) => Cause::CommandFailed { exit_code: Some(*code), script, report, written }.into(),
        _ => Cause::CommandFailed { exit_code: None, script, report, written }.into(),
    }
}

/// Says so if a `delete` failed for want of a file. A resource is often removed together with its
/// script, and its recorded `delete` still needs that.
fn explain_missing_file(
    scope: &Scope<'_>,
    invocation: Invocation<'_>,
    shell: &Shell,
    status: &Status,
) -> Option<String> {
    let dir = wasmcmd_sandbox::paths::absolute(&scope.services.project, shell.dir.expose().as_ref());
    let is_missing = |file: &&str| {
        !scope.is_remote() && !invocation.script.is_secret() && !file.contains(['$', '~']) && !dir.join(file).exists()
    };
    let needed = match scripts_run_by(invocation.script.expose()).find(is_missing) {
        _ if matches!(status, Status::NotStarted(_)) && !scope.is_remote() && !dir.exists() => "its `dir`",
        Some(file) => file,
        None if *status == NOT_FOUND => "a program or a script",
        None => return None,
    };
    Some(format!(
        "`delete` runs as it was recorded, and needs {needed}, which is not there. Put that back for this run, \
         or delete the thing by hand and run: {}",
        scope.forget_command()
    ))
}
