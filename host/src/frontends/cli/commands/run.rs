//! `wasmcmd run`: tries a command in the same sandbox that a resource would get.

use std::io::{IsTerminal, Read};
use std::process::ExitCode;

use wasmcmd_sandbox::protocol::Status;

use crate::config::policy::Policy;
use crate::config::yaml::Document;
use crate::exec::ssh::quote;
use crate::exec::{Sink, Stdin};
use crate::frontends::cli::arguments::RunArgs;
use crate::frontends::cli::console;
use crate::frontends::cli::interrupt::interruptible;
use crate::frontends::cli::learn;
use crate::inputs::{Attempts, Binding, CommandLimits, Running, Sandbox, Shell};
use crate::kinds;
use crate::model::{
    Completeness, Error, Field, Input, Object, Path, Result, Role, Type, Value, bail, conform, error, list_mistakes,
};
use crate::output::print::{self, Outlet};
use crate::output::{Level, Log, learned_grants};
use crate::provider::script::unconfined::fallback_warning;
use crate::provider::script::{Finished, describe_denial, suggested_grant};
use crate::provider::{CheckRequest, Config, Provider, Resource, RunRequest, Services};

/// The exit code of a command that ran out of time, as `timeout` has it.
const TIMED_OUT: u8 = 124;

/// Hands a command's streams to our own.
struct Passthrough;

impl Sink for Passthrough {
    async fn write(&mut self, stream: Level, data: &[u8]) {
        print::pass_through(if stream == Level::Stdout { Outlet::Stdout } else { Outlet::Stderr }, data);
    }
}

/// Runs the command, says what it was refused, and exits as it did.
pub async fn run(args: RunArgs) -> Result<ExitCode> {
    let mut inputs = inputs_from_flags(&args);
    if let Some(file) = args.grants.as_deref().filter(|_| args.learn) {
        refuse_overwriting(file)?;
    } else if let Some(file) = &args.grants {
        let mut sandbox = read_grants(file)?;
        Sandbox::merge(&mut sandbox, &inputs[Running::SANDBOX]);
        inputs.set(Running::SANDBOX, sandbox);
    }
    let mut services = Services::new(std::env::current_dir()?, args.policy_args.audit)?;
    services.leaves_running = args.leave_running;
    services.control_files.in_use = args.grants.as_deref().map(std::path::absolute).transpose()?;
    let policies = Policy::load_all(&args.policy_args.policy)?;
    if args.learn {
        learn::start(&mut services, &policies)?;
    } else if let Some(warning) = fallback_warning(&policies) {
        console::warn(warning);
    }
    let has_policy = !policies.is_empty();
    let provider = provider(services, policies);
    let Finished { outcome, has_timed_out } =
        confined(&provider, inputs.clone(), args.command, forwarded_stdin(), &mut Passthrough).await?;
    for denial in &outcome.denials {
        let grant = suggested_grant(denial, &inputs, false);
        let flag = |value: &str| format!(" --{} {}", denial.grant, quote(value));
        let flags: String = grant.iter().filter_map(Value::as_str).map(flag).collect();
        let as_flags = if denial.can_be_granted() { format!("\nor here,{flags}") } else { String::new() };
        console::warn(format!("{}{as_flags}", describe_denial(denial, &grant)));
    }
    if outcome.findings.may_lack_grant && outcome.status != Status::Exited(0) && !has_policy {
        console::warn("to see every grant that it needs, run it with `wasmcmd run --learn`");
    }
    learn::show_command(provider.services(), args.grants.as_deref().filter(|_| outcome.status == Status::Exited(0)))?;
    if has_timed_out {
        console::warn("the command was ended by --timeout");
        return Ok(ExitCode::from(TIMED_OUT));
    }
    match outcome.status {
        Status::Exited(code) => Ok(ExitCode::from(code as u8)),
        Status::Signalled(signal) => Ok(ExitCode::from(128 + signal as u8)),
        Status::NotStarted(cause) => Err(Error::other(cause)),
    }
}

/// The `sandbox` of a file of grants.
fn read_grants(file: &std::path::Path) -> Result<Value> {
    let document = Document::read(file)?;
    let object = Object::new("", "", vec![Field::new(Running::SANDBOX, Sandbox::ty(), "")]);
    let mut given = document.root.to_value(&Type::Object(object.clone().into()));
    if given[Running::SANDBOX].is_null() {
        return Err(document.error(&Path::default(), "expected the key `sandbox`, as `wasmcmd run --learn` prints it"));
    }
    document.report(&Path::default(), &conform(&object, &mut given, Completeness::Partial))?;
    Ok(given.take(Running::SANDBOX))
}

/// Fails unless `file` is missing or empty, or holds only what learning would write again.
fn refuse_overwriting(file: &std::path::Path) -> Result<()> {
    let is_learnt = |sandbox: Value| sandbox.entries().all(|(key, _)| learned_grants::KEYS.contains(&key.as_str()));
    if file.metadata().is_ok_and(|found| found.len() > 0) && !read_grants(file).is_ok_and(is_learnt) {
        bail!("--grants: {} holds more than learnt grants, which would be lost. Name another file", file.display());
    }
    Ok(())
}

/// The inputs that a resource would write for these flags.
fn inputs_from_flags(args: &RunArgs) -> Value {
    let list = |items: &[String]| {
        if items.is_empty() { Value::Null } else { items.iter().map(|item| Value::from(item.as_str())).collect() }
    };
    let text = |text: &Option<String>| text.as_deref().map(Value::from).unwrap_or_default();
    let passed: Vec<String> = args.env.iter().filter(|each| !each.contains('=')).cloned().collect();
    let set = args.env.iter().filter_map(|each| each.split_once('=')).map(|(name, text)| (name, Value::from(text)));
    let mut limits = Value::empty_map();
    limits.set(CommandLimits::MEMORY, text(&args.memory));
    limits.set(CommandLimits::CPU_SECONDS, text(&args.cpu_seconds));
    limits.set(CommandLimits::FILE_SIZE, text(&args.file_size));
    let mut sandbox = Value::from_iter([
        (Sandbox::READ, list(&args.read)),
        (Sandbox::WRITE, list(&args.write)),
        (Sandbox::NETWORK, list(&args.network)),
        (Sandbox::SOCKETS, list(&args.sockets)),
        (Sandbox::DENY, list(&args.deny)),
        (Sandbox::READ_ONLY, list(&args.read_only)),
        (Sandbox::ENV, list(&passed)),
        (Sandbox::LIMITS, limits),
    ]);
    for (name, server) in &args.inject {
        let servers =
            args.inject.iter().filter(|(other, _)| other == name).map(|(_, server)| Value::from(server.as_str()));
        let binding = Value::from_iter([(name, Value::from_iter([(Binding::TO, servers.collect())]))]);
        let [name, server] = [name, server].map(|text| list(std::slice::from_ref(text)));
        let implied = [(Sandbox::INJECT, binding), (Sandbox::ENV, name), (Sandbox::NETWORK, server)];
        Sandbox::merge(&mut sandbox, &Value::from_iter(implied));
    }
    let given = sandbox.entries().filter(|(_, value)| !value.is_null()).map(|(key, value)| (key, value.clone()));
    Value::from_iter([
        (Running::SANDBOX, given.collect()),
        (Running::ENVIRONMENT, set.collect()),
        (Shell::DIR, text(&args.dir)),
        (Attempts::TIMEOUT, text(&args.timeout)),
    ])
}

/// A provider of the built-in types, with no defaults.
pub fn provider(services: Services, policies: Vec<Policy>) -> Provider {
    Provider::configure(services.into(), Config { types: kinds::built_in().collect(), policies, ..Config::default() })
}

/// Runs a program as `local:run` would, with these `inputs`.
pub async fn confined(
    provider: &Provider,
    mut inputs: Value,
    argv: Vec<String>,
    stdin: Stdin,
    sink: &mut impl Sink,
) -> Result<Finished> {
    let ty = provider.config().types.find(Role::Function, kinds::RUN);
    let function =
        Resource::new(ty.ok_or_else(|| error!("wasmcmd has no `{}`", kinds::RUN))?, "run", "", "", Log::open().0);
    // `argv` takes the place of the script, which is the function's one required argument.
    let required = function.ty.schema.inputs.fields.iter().filter(|field| field.is.required);
    required.for_each(|field| inputs.set(&field.name, ""));
    let checked = provider.check(&function, CheckRequest { inputs, ..CheckRequest::default() }).await;
    let arguments = &checked.map_err(|mistakes| list_mistakes(&mistakes, ToString::to_string))?;
    let running = provider.run(&function, RunRequest { arguments, argv, stdin }, sink);
    interruptible(|| provider.services().cancel(), running).await
}

/// Our own standard input, if it is a pipe or a file. A resource's command never has the terminal.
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
