//! How a command's failure, and what the sandbox refused it, are put into words.

use rustix::process::Signal;
use wasmcmd_sandbox::protocol::{Denial, Outcome, Status};

use super::attempt::{Failed, Stopped};
use super::grants::write_grants;
use super::step::Step;
use crate::error::Error;
use crate::value::{Secrecy, Value};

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

/// What the denial's grant should list. `writes` are the command's write grants, which a new `write`
/// must repeat to keep.
pub fn suggested_grant(denial: &Denial, writes: &[Value]) -> Vec<Value> {
    let kept = if denial.grant == "write" { writes } else { &[] };
    [kept, &[denial.value.as_str().into()]].concat()
}

pub fn describe_denial(denial: &Denial, writes: &[Value]) -> String {
    let Denial { action, grant, guessed, .. } = denial;
    let verdict = if *guessed { "probably refused (a guess from its stderr)" } else { "refused" };
    let list: Vec<String> =
        suggested_grant(denial, writes).iter().map(|each| each.to_json(Secrecy::Hide).to_string()).collect();
    format!("The sandbox {verdict}: {action}. To allow it, add\n  sandbox: {{ {grant}: [{}] }}", list.join(", "))
}

impl Step<'_> {
    pub(super) fn describe(self, denial: &Denial, is_local: bool) -> String {
        if self.operation == "diff" && denial.grant == "write" {
            return format!("The sandbox refused: {}. A decider's script may write only in $TMPDIR", denial.action);
        }
        describe_denial(denial, &write_grants(self.inputs, is_local))
    }
}

pub(super) fn failure(
    step: Step<'_>,
    outcome: &Outcome,
    stopped: Option<Stopped>,
    tail: &[String],
    is_local: bool,
) -> Failed {
    let cause =
        stopped.map_or_else(|| describe_status(&outcome.status), |why| format!("{why}, and its processes were ended"));
    let mut lines = vec![format!("`{}` {cause}", step.label)];
    // A shell quotes its script in error messages, so a secret script's output stays out as well.
    if !step.script.is_secret() {
        let first_line = step.script.as_str().unwrap_or_default().lines().next().unwrap_or_default();
        lines.push(format!("  $ {first_line}"));
        lines.extend(tail.iter().map(|line| format!("  {line}")));
    }
    let is_from_hidden_output = step.script.is_secret() || step.inputs["logging"].as_str() == Some("none");
    let shown = outcome.denials.iter().filter(|denial| !(denial.guessed && is_from_hidden_output));
    lines.extend(shown.map(|denial| step.describe(denial, is_local)));
    if step.operation == "delete" && !outcome.denials.is_empty() {
        lines.push("`delete` runs with the grants that were recorded, so deploy that change first".into());
    }
    let exit_code = if let (Status::Exited(code), None) = (&outcome.status, stopped) { Some(*code) } else { None };
    Failed { error: Error(lines.join("\n")), may_retry: !matches!(outcome.status, Status::NotStarted(_)), exit_code }
}
