//! `wasmcmd run`: tries a command in the same sandbox that a resource would get.

use std::io::{IsTerminal, Read, Write};
use std::process::ExitCode;

use tokio_util::sync::CancellationToken;
use wasmcmd_sandbox::protocol::{Outcome, Request, Status};

use super::arguments::Trial;
use super::console::Console;
use super::interrupt::interruptible;
use crate::error::{Error, Result};
use crate::exec::ssh::quote;
use crate::exec::{Job, Place, Sink, Stdin};
use crate::lifecycle::{Host, Naming, Resource, Setup, Subject, describe_denial, suggested_grant, write_grants};
use crate::policy::Policy;
use crate::report::{Level, Log};
use crate::schema::resources::Kind;
use crate::value::Value;

struct Passthrough;

impl Sink for Passthrough {
    async fn write(&mut self, stream: Level, data: &[u8]) {
        let send = |out: &mut dyn Write| out.write_all(data).and_then(|()| out.flush());
        _ = if stream == Level::Stdout { send(&mut std::io::stdout()) } else { send(&mut std::io::stderr()) };
    }
}

pub async fn run(trial: Trial) -> Result<ExitCode> {
    let list = |items: &[String]| {
        if items.is_empty() { Value::Null } else { items.iter().map(|item| Value::from(item.as_str())).collect() }
    };
    let text = |text: Option<String>| text.map(Value::from).unwrap_or_default();
    let limits = Value::from_iter([
        ("memory", text(trial.memory)),
        ("cpuSeconds", text(trial.cpu_seconds)),
        ("fileSize", text(trial.file_size)),
    ]);
    let lists = [
        ("read", &trial.read),
        ("write", &trial.write),
        ("network", &trial.network),
        ("sockets", &trial.sockets),
        ("env", &trial.env),
    ];
    let sandbox: Value = lists.into_iter().map(|(key, items)| (key, list(items))).chain([("limits", limits)]).collect();

    let host = Host::new(std::env::current_dir()?, trial.oversight.audit)?;
    let setup = Setup { policies: Policy::load_all(&trial.oversight.policy)?, ..Setup::default() };
    let inputs = Value::from_iter([("sandbox", sandbox), ("dir", text(trial.dir))]);
    let writes = write_grants(&inputs, true);
    let outcome = confined(&host, &setup, inputs, trial.command, forwarded_stdin(), &mut Passthrough).await?;
    for denial in &outcome.denials {
        let flag = |value: &str| format!(" --{} {}", denial.grant, quote(value));
        let flags: String = suggested_grant(denial, &writes).iter().filter_map(Value::as_str).map(flag).collect();
        Console { to_stderr: true }.warn(format!("{}\nor here,{flags}", describe_denial(denial, &writes)));
    }
    match outcome.status {
        Status::Exited(code) => Ok(ExitCode::from(code as u8)),
        Status::Signalled(signal) => Ok(ExitCode::from(128 + signal as u8)),
        Status::NotStarted(cause) => Err(Error(cause)),
    }
}

/// Runs a program as `local:run` would, with the `sandbox` and `dir` of `inputs`.
pub async fn confined(
    host: &Host,
    setup: &Setup,
    mut inputs: Value,
    argv: Vec<String>,
    stdin: Stdin,
    sink: &mut impl Sink,
) -> Result<Outcome> {
    let subject = Subject { kind: Kind::Run, name: "run".into(), project: String::new(), stack: String::new() };
    let resource = Resource::new(host, setup, subject, Log::open().0);
    inputs.set("command", "");
    let checked = resource.check(&Value::Null, inputs, &Naming::default()).await;
    let inputs =
        checked.map_err(|failures| Error(failures.iter().map(ToString::to_string).collect::<Vec<_>>().join("\n")))?;
    let (dir, env) = (inputs["dir"].as_str().map(Into::into), resource.passed_variables(&inputs));
    let request = Request { argv, dir, env, confinement: resource.confinement(&inputs)?, ..Request::default() };
    let (place, stop) = (Place::Local(host.project.clone()), CancellationToken::new());
    resource.audit_command("run", "run", &place, &request)?;
    let outcome =
        interruptible(|| stop.cancel(), host.executor.run(&place, Job { request, stdin }, sink, &stop, resource.log()))
            .await?;
    resource.audit_outcome("run", &outcome);
    Ok(outcome)
}

/// A resource's command never has the terminal, so only a pipe or a file is passed on.
fn forwarded_stdin() -> Stdin {
    if std::io::stdin().is_terminal() {
        return Stdin::None;
    }
    let (sender, chunks) = tokio::sync::mpsc::channel(4);
    std::thread::spawn(move || {
        let mut buffer = vec![0; 1 << 16];
        while let Ok(count @ 1..) = std::io::stdin().read(&mut buffer)
            && sender.blocking_send(buffer[..count].to_vec()).is_ok()
        {}
    });
    Stdin::Stream(chunks)
}
