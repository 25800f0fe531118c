//! How a command's failure, and what the sandbox refused it, are put into words.

use rustix::process::Signal;
use serde_json::json;
use wasmcmd_sandbox::protocol::{Denial, Outcome, Status};

use super::attempt::{Failed, Stopped};
use super::step::Step;
use crate::error::Error;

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

pub fn describe_denial(Denial { action, grant, value, guessed }: &Denial) -> String {
    let verdict = if *guessed { "probably refused (a guess from its stderr)" } else { "refused" };
    let keep_dir = if grant == "write" { "\".\", " } else { "" };
    format!("The sandbox {verdict}: {action}. To allow it, add\n  sandbox: {{ {grant}: [{keep_dir}{}] }}", json!(value))
}

pub(super) fn failure(step: Step<'_>, outcome: &Outcome, stopped: Option<Stopped>, tail: &[String]) -> Failed {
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
    lines.extend(
        outcome.denials.iter().filter(|denial| !(denial.guessed && is_from_hidden_output)).map(describe_denial),
    );
    let exit_code = if let (Status::Exited(code), None) = (&outcome.status, stopped) { Some(*code) } else { None };
    Failed { error: Error(lines.join("\n")), may_retry: !matches!(outcome.status, Status::NotStarted(_)), exit_code }
}
