//! Runs a command to its end, and reads what it left.

use std::path::PathBuf;

use futures_util::FutureExt;
use tokio_util::sync::CancellationToken;
use wasmcmd_sandbox::grants::Confinement;
use wasmcmd_sandbox::protocol::{LearnedGrant, Outcome, Request, Status};

use super::failure::{describe_status, explain_denial, failure};
use super::invocation::{CommandInputs, Invocation, Operation};
use super::request::{GONE, job};
use super::unconfined;
use crate::exec::ssh::Remote;
use crate::exec::{Capture, Captured, Job, PackageFiles, Place, Shown, Sink, Stdin, last_lines};
use crate::fetch::cache_folder;
use crate::inputs::{Sandbox, Streams};
use crate::model::value::{MAX_DEPTH, Secrecy, Secret, Value};
use crate::model::{Cause, Context, Error, Result, error};
use crate::output::mask::Secrets;
use crate::provider::record::Record;
use crate::provider::record::missing::MissingValue;
use crate::provider::scope::Scope;
use crate::provider::scope::attempt::{Stopped, retrying, within_limits};
use crate::provider::scope::secret_outputs::ExpectedSecrets;
use crate::provider::scope::{audit, grants, injection, secret_outputs, secrets};
use crate::support::background::lock;

/// What a command that succeeded left. Each part is marked secret if it holds one.
pub struct Ran {
    pub stdout: Value,
    pub stderr: Value,
    pub result: Option<Value>,
    /// Which of these three isn't as the command gave it, and why.
    pub missing: Vec<(&'static str, MissingValue)>,
}

impl Ran {
    /// Sets the outputs of [`Streams`]. A command that wrote no result leaves the last one.
    pub fn record_in(self, record: &mut Record) {
        let all = [
            (Streams::STDOUT, Some(self.stdout)),
            (Streams::STDERR, Some(self.stderr)),
            (Streams::RESULT, self.result),
        ];
        for (key, value) in all.into_iter().filter_map(|(key, value)| Some((key, value?))) {
            record.outputs.set(key, value);
            record.mark_missing(key, None);
        }
        self.missing.into_iter().for_each(|(key, reason)| record.mark_missing(key, Some(reason)));
    }
}

/// How a program ended.
pub struct Finished {
    pub outcome: Outcome,
    pub has_timed_out: bool,
}

/// Where a command runs, and in what sandbox.
pub struct Target {
    /// This machine, or a host.
    pub place: Place,
    /// `None` is unconfined.
    pub confinement: Option<Confinement>,
    pub package: Option<PathBuf>,
}

impl Target {
    /// The target of the resource's own commands, within the policies.
    pub async fn of(scope: &Scope<'_>, given: &CommandInputs) -> Result<Target> {
        let place = grants::place(scope, &given.remote).await?;
        let mut confinement = unconfined::adapt(scope, grants::confinement(scope, &given.running.sandbox)?)?;
        let package = match &scope.ty.traits.files {
            Some(files) => Some(Box::pin(unpack(scope, given, &place, files)).await?),
            None => None,
        };
        confinement.iter_mut().for_each(|confinement| confinement.package = package.clone());
        Ok(Target { place, confinement, package })
    }
}

/// Puts a package's files where its command will run, and returns their folder.
async fn unpack(
    scope: &Scope<'_>,
    given: &CommandInputs,
    place: &Place,
    package_files: &PackageFiles,
) -> Result<PathBuf> {
    let executor = &scope.services.executor;
    let stop = CancellationToken::new();
    let Place::Remote { connection, sudo } = place else {
        return executor.unpacked.here(package_files, cache_folder).await;
    };
    let remote = Remote { pool: &executor.ssh, connection, sudo: *sudo, stop: &stop, log: &scope.log };
    let sending = stop.run_until_cancelled(executor.unpacked.on_host(package_files, remote));
    match within_limits(scope, &given.running.attempts, &stop, sending).await {
        (Some(sent), _) => sent,
        (None, why) => Err(error!("sending the package's files {}", why.unwrap_or(Stopped::Cancelled))),
    }
}

/// Runs a script with the resource's grants, time limit and retries. A `read` that exits with
/// `$WASMCMD_GONE` fails with [`Cause::Gone`].
pub async fn execute(scope: &Scope<'_>, invocation: Invocation<'_>) -> Result<Ran> {
    let given: CommandInputs = scope.read(invocation.inputs);
    invocation.refuse_forgotten(&given)?;
    let target = Target::of(scope, &given).await?;
    // One that never started would fail the same way, and one that was lost may have done its work. A create that has
    // written its id has made a thing, and would make a second.
    let is_safe = |error: &Error| match error.cause() {
        Cause::CommandFailed { written, .. } => !written.as_ref().is_some_and(|written| invocation.id.is_in(written)),
        _ => false,
    };
    let once = || attempt(scope, invocation, &given, &target, given.running.stdin.known().cloned());
    retrying(scope, &given.running.attempts, is_safe, once).await
}

pub async fn attempt(
    scope: &Scope<'_>,
    invocation: Invocation<'_>,
    given: &CommandInputs,
    target: &Target,
    stdin: Option<String>,
) -> Result<Ran> {
    let label = invocation.label;
    let operation = invocation.operation;
    let logging = given.shell.logging;
    let is_remote = matches!(target.place, Place::Remote { .. });
    let mut job = job(scope, invocation, given, is_remote, target.confinement.clone(), stdin);
    job.request
        .env
        .extend(target.package.iter().map(|folder| ("WASMCMD_PACKAGE".into(), folder.display().to_string())));
    audit::command(scope, operation.name(), label, &target.place, &job.request)?;

    secrets::hide_passed(scope, given.running.sandbox.expose());
    let mut secrets = scope.log.secrets().clone();
    if let Some(old) = invocation.old {
        secret_outputs::learn_streams(&mut secrets, &secret_outputs::paths(scope, &old.inputs), &old.outputs);
    }
    // A shell quotes pieces of its script on stderr, in ways that no mask can foresee.
    let is_secret = invocation.script.is_secret();
    if is_secret {
        secrets.learn_words(invocation.script.expose());
    }
    // What `read` and a decider's script print is their answer, not progress.
    let is_answer = matches!(operation, Operation::Read | Operation::Diff);
    let shown = Shown { stdout: logging.shows_stdout() && !is_answer, stderr: logging.shows_stderr() && !is_secret };
    let changes = matches!(operation, Operation::Create | Operation::Update);
    let is_first = matches!(operation, Operation::Create | Operation::Run);
    let expected = match operation {
        Operation::Delete | Operation::Diff => None,
        _ => ExpectedSecrets::of(scope, invocation.inputs, changes, is_first),
    };
    let at_once = if expected.is_none() { shown } else { Shown { stdout: false, stderr: false } };
    let mut capture = Capture::new(at_once, given.running.max_output.0, &secrets, &scope.log);
    let (outcome, stopped) = supervise(scope, label, given, &target.place, job, &secrets, &mut capture).await;
    let ([stdout, stderr], tail) = capture.finish().await;
    let mut outcome =
        outcome.context(|| format!("`{label}` {}", stopped.map_or("failed".into(), |why| why.to_string())))?;

    let takes_result = scope.schema.declares(Streams::RESULT) || scope.ty.traits.has_ids;
    let written = if takes_result { outcome.result.take() } else { None };
    let result = written.and_then(|written| read_result(scope, invocation, written).transpose());
    let is_gone = operation == Operation::Read && outcome.status == Status::Exited(GONE);
    if !is_gone && outcome.status != Status::Exited(0) {
        let result = result.and_then(Result::ok);
        let mut tail = tail;
        if let Some(expected) = &expected {
            let stdout = stdout.text.into();
            let stderr = stderr.text.into();
            let printed = Ran { stdout, stderr, result: result.clone(), missing: Vec::new() };
            let lines = show_without_secrets(scope, printed, expected, shown, false).1;
            tail = lines.unwrap_or_else(|| vec![withheld_notice()]);
        }
        return Err(failure(scope, invocation, &given.shell, &outcome, stopped, &tail, result));
    }
    for denial in outcome.denials.iter().filter(|denial| !denial.guessed) {
        scope.log.warn(explain_denial(scope, invocation, denial));
    }
    if is_gone {
        return Err(Cause::Gone.into());
    }
    let mut missing = Vec::new();
    for (key, stream) in [(Streams::STDOUT, &stdout), (Streams::STDERR, &stderr)] {
        missing.extend((!stream.is_text).then_some((key, MissingValue::NotText)));
        missing.extend((!stream.is_whole).then_some((key, MissingValue::Truncated)));
    }
    // The command has done its work, so a bad file must not fail the step.
    if let Some(Err(cause)) = &result {
        scope.log.warn(format!("WASMCMD_OUTPUT of `{label}` is ignored: {cause}"));
        missing.push((Streams::RESULT, MissingValue::NeverGiven));
    }
    let marked = |stream: Captured| match stream.text.is_empty() {
        true => Value::from(stream.text).secret_if(stream.holds_secret),
        false => as_output(stream.text.into(), stream.holds_secret, invocation),
    };
    let ran = Ran { stdout: marked(stdout), stderr: marked(stderr), result: result.and_then(Result::ok), missing };
    if let Some(folder) = outcome.findings.private_folder
        && changes
    {
        warn_of_temporary_path(scope, label, &ran, &folder);
    }
    let ran = match &expected {
        Some(expected) => show_without_secrets(scope, ran, expected, shown, true).0,
        None => ran,
    };
    // The next command is given this output, and may print it in a spelling in which its secret is no longer found.
    let outputs = [&ran.stdout, &ran.stderr].into_iter().filter(|output| output.is_secret());
    outputs.for_each(|output| scope.log.hide(|secrets| secrets.learn_printed(output)));
    Ok(ran)
}

/// Marks an output that holds a secret. That of a secret script may repeat it in any spelling, so all of it is secret.
fn as_output(value: Value, holds_secret: bool, invocation: Invocation<'_>) -> Value {
    if invocation.script.is_secret() {
        Secret::from_source(value, Secret::OUTPUT).into()
    } else {
        value.secret_if(holds_secret)
    }
}

/// Says so if a command hands back a path in its private `folder`, which is removed when it ends.
fn warn_of_temporary_path(scope: &Scope<'_>, label: &str, ran: &Ran, folder: &str) {
    let is_inside = |value: &Value| value.as_str().is_some_and(|text| text.starts_with(folder));
    if is_inside(&ran.stdout) || ran.result.as_ref().is_some_and(|result| result.any(&is_inside)) {
        scope.log.warn(format!(
            "`{label}` gave a path in its TMPDIR, which is removed when the command ends, so nothing is there now. \
             Make the file in a folder that it may write, as `mktemp -p .` does"
        ));
    }
}

/// Marks the `expected` secrets in what a command left, and logs the rest of the streams that are to be `shown`. Also
/// returns the last lines of that, or `None` if it has printed something that can't be shown.
fn show_without_secrets(
    scope: &Scope<'_>,
    ran: Ran,
    expected: &ExpectedSecrets<'_>,
    shown: Shown,
    has_succeeded: bool,
) -> (Ran, Option<Vec<String>>) {
    let Ran { stdout, stderr, result, missing } = ran;
    let has_result = result.is_some();
    let mut outputs = Value::from_iter([(Streams::STDOUT, stdout), (Streams::STDERR, stderr)]);
    outputs.set(Streams::RESULT, result.unwrap_or_default());
    let secrets = expected.take_from(&mut outputs, has_succeeded);
    let [stdout, stderr, result] = [Streams::STDOUT, Streams::STDERR, Streams::RESULT].map(|key| outputs.take(key));
    // A stream that only holds a secret can be masked. One that is named as a secret, or is a secret script's, can't.
    let is_wholly_secret = |key: &str, stream: &Value| {
        expected.names(key) || matches!(stream, Value::Secret(secret) if secret.is_from_output())
    };
    let streams = [(Streams::STDOUT, &stdout, shown.stdout), (Streams::STDERR, &stderr, shown.stderr)].into_iter();
    let streams = streams.filter(|(key, stream, is_shown)| *is_shown && !is_wholly_secret(key, stream));
    let texts = streams.filter_map(|(_, stream, _)| stream.as_str());
    let masked: Option<Vec<String>> =
        texts.filter(|text| !text.is_empty()).map(|text| Some(secrets.as_ref()?.mask(text))).collect();
    for text in masked.iter().flatten() {
        match has_succeeded && expected.awaits_read() {
            true => lock(&scope.held_output).push(text.clone()),
            false => scope.log.info(text),
        }
    }
    let tail = masked.map(|texts| texts.last().map(|text| last_lines(text).collect()).unwrap_or_default());
    let [stdout, stderr] = [stdout, stderr].map(|stream| {
        let holds_secret = secrets.as_ref().zip(stream.as_str()).is_some_and(|(secrets, text)| secrets.are_in(text));
        stream.secret_if(holds_secret)
    });
    let is_unmarked =
        |each: &Value| matches!(each, Value::Text(text) if secrets.as_ref().is_some_and(|all| all.are_in(text)));
    let holds_secret = !result.has_secret() && result.any(&is_unmarked);
    let result = result.secret_if(holds_secret);
    (Ran { stdout, stderr, result: has_result.then_some(result), missing }, tail)
}

/// What stands in the place of output that can't be masked.
fn withheld_notice() -> String {
    format!(
        "Its output is not shown: it may hold a secret output that was not handed back. To see it, set {}=1",
        secret_outputs::SHOW_VARIABLE
    )
}

/// Runs a program with the grants of `inputs`, and passes its streams through untouched.
pub async fn run_program(
    scope: &Scope<'_>,
    inputs: &Value,
    argv: Vec<String>,
    stdin: Stdin,
    sink: &mut impl Sink,
) -> Result<Finished> {
    let given: CommandInputs = scope.read(inputs);
    let label = Operation::Run.name();
    let Target { place, confinement, .. } = Target::of(scope, &given).await?;
    let dir = given.shell.working_dir().map(Into::into);
    let mut env = given.running.sandbox.expose().passed_variables();
    env.extend(given.running.environment.expose().clone());
    let ends_leftovers = !scope.services.leaves_running;
    let request = Request { argv, dir, env, confinement, ends_leftovers, ..Request::default() };
    audit::command(scope, label, label, &place, &request)?;
    let job = Job { request, stdin, as_typed: None };
    let (outcome, stopped) = supervise(scope, label, &given, &place, job, &Secrets::default(), sink).await;
    Ok(Finished { outcome: outcome?, has_timed_out: matches!(stopped, Some(Stopped::TimedOut(_))) })
}

/// Hands a job to the executor, ends it when its time is up, and records how it ended. What it was
/// refused is masked with `secrets`.
async fn supervise(
    scope: &Scope<'_>,
    label: &str,
    given: &CommandInputs,
    place: &Place,
    mut job: Job,
    secrets: &Secrets,
    sink: &mut impl Sink,
) -> (Result<Outcome>, Option<Stopped>) {
    let stdin = if let Stdin::Text(text) = &job.stdin { Some(text.as_str()) } else { None };
    let broker = match injection::prepare(scope, given.running.sandbox.expose(), &mut job.request, stdin) {
        Ok(broker) => broker.map(Box::new),
        Err(error) => return (Err(error), None),
    };
    let resource = &scope.subject.name;
    let request = &job.request;
    tracing::debug!(resource, label, confined = request.confinement.is_some(), "command starts");
    tracing::trace!(resource, label, argv = request.argv.join(" "));
    let stop = CancellationToken::new();
    let running = async {
        let running = scope.services.executor.run(place, job, sink, &stop, &scope.log);
        let Some(broker) = &broker else { return running.await };
        let note =
            |server: &str, method: &str, path: &str, used: &[&str]| audit::request(scope, server, method, path, used);
        let mut outcome = tokio::select! {
            outcome = running => outcome?,
            never = broker.serve(&note).boxed() => match never {},
        };
        outcome.denials.extend(broker.take_denials());
        Ok(outcome)
    };
    let (mut outcome, stopped) = within_limits(scope, &given.running.attempts, &stop, running).await;
    if let Ok(outcome) = &mut outcome {
        for denial in &mut outcome.denials {
            (denial.action, denial.value) = (secrets.mask(&denial.action), secrets.mask(&denial.value));
        }
        report_findings(scope, given, outcome, secrets);
        let status = describe_status(&outcome.status);
        tracing::debug!(resource, label, status, denials = outcome.denials.len(), "command ended");
        audit::outcome(scope, label, outcome, &status);
    }
    (outcome, stopped)
}

/// Passes on the grants that the supervisor has learnt, masked with `secrets`.
fn report_findings(scope: &Scope<'_>, given: &CommandInputs, outcome: &mut Outcome, secrets: &Secrets) {
    let (Some(learned_grants), Some(mut learned)) = (&scope.services.learning, outcome.findings.learned.take()) else {
        return;
    };
    learned.iter_mut().for_each(|grant| grant.value = secrets.mask(&grant.value));
    // Whether these were read can't be seen, so they stay.
    let passed = given.running.sandbox.expose().env.iter();
    learned.extend(passed.map(|name| LearnedGrant {
        key: Sandbox::ENV.into(),
        value: name.into(),
        is_default: false,
        remark: None,
    }));
    let has_failed = !matches!(outcome.status, Status::Exited(0 | GONE));
    if let Err(error) = learned_grants.add(&scope.subject.name, learned, has_failed) {
        scope.log.warn(error.to_string());
    }
}

/// Parses the file `WASMCMD_OUTPUT`, or says what is wrong with it. An empty file is none.
fn read_result(
    scope: &Scope<'_>,
    invocation: Invocation<'_>,
    written: Result<String, String>,
) -> Result<Option<Value>, String> {
    let text = written?;
    if text.trim().is_empty() {
        return Ok(None);
    }
    let json: serde_json::Value = serde_json::from_str(&text).map_err(|cause| format!("it is not JSON: {cause}"))?;
    let result = Value::from(json);
    check_portable(scope, &result)?;
    let holds_secret = scope.log.secrets().are_in(&result.to_json(Secrecy::Reveal).to_string());
    Ok(Some(as_output(result, holds_secret, invocation)))
}

/// Refuses data from a command that is too deep to be read back, or that the front end would take for a marker.
pub fn check_portable(scope: &Scope<'_>, data: &Value) -> Result<(), String> {
    if data.depth() >= MAX_DEPTH {
        Err(format!("it is nested {MAX_DEPTH} deep or more"))
    } else if scope.options.is_reserved.is_some_and(|is_reserved| data.any(&is_reserved)) {
        Err("it holds a value that the engine reserves".into())
    } else {
        Ok(())
    }
}
