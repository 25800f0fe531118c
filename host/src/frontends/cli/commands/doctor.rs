//! `wasmcmd doctor`: tries, from inside the sandbox, what it should refuse and what it should allow. Each probe
//! aims at a file, a socket or a process that the doctor itself owns.

use std::io;
use std::net::{TcpListener, TcpStream, UdpSocket};
use std::os::unix::fs::PermissionsExt;
use std::os::unix::net::{UnixListener, UnixStream};
use std::process::ExitCode;

use serde_json::json;
use wasmcmd_sandbox::protocol::Status;

use super::run::{confined, provider};
use crate::exec::{Sink, Stdin};
use crate::frontends::cli::console::{GREEN, RED, say};
use crate::inputs::{Running, Sandbox};
use crate::model::{Result, Value, bail, error};
use crate::provider::Services;
use crate::provider::script::describe_status;

const REFUSED: u8 = 13;

/// What no kernel closes. The threat model explains each.
const OPEN: &[&str] = &[
    "a file outside the grants can be seen to exist, with its size, times and extended attributes",
    "other processes' command lines can be read",
    "a grant covers everything beneath it, but for what `deny` lists",
    "`network: [\"*\"]` reaches loopback, where the Pulumi engine's port asks for no login",
    "`limits` bind each process, not their number, and not shared memory",
];

/// What a command must be able to do with no grant: each probe's name, what it tries, and what that takes of the
/// kernel.
const ALLOWED: &[(&str, &str, &str)] = &[
    ("own-file", "changing the mode of its own file", "the supervisor's access to it through /proc"),
    ("own-port", "talking to itself on loopback", "CONFIG_TCP_MD5SIG, and kernel.yama.ptrace_scope below 2"),
    ("own-socket", "connecting to its own Unix socket", "CONFIG_UNIX_DIAG, and kernel.yama.ptrace_scope below 2"),
];

struct Discard;

impl Sink for Discard {
    async fn write(&mut self, _: crate::output::Level, _: &[u8]) {}
}

/// The probe's side, which runs as the confined command.
pub fn probe(name: &str, target: &str) -> ExitCode {
    let process = || target.parse().ok().and_then(rustix::process::Pid::from_raw).ok_or(io::ErrorKind::InvalidInput);
    let attempt = || match name {
        "read" => std::fs::read(target).map(drop),
        "write" => std::fs::File::options().append(true).open(target).map(drop),
        "truncate" => Ok(rustix::fs::open(target, rustix::fs::OFlags::TRUNC, rustix::fs::Mode::empty()).map(drop)?),
        "metadata" => std::fs::set_permissions(target, std::fs::Permissions::from_mode(0o600)),
        "tcp" => TcpStream::connect(target).map(drop),
        "udp" => UdpSocket::bind("127.0.0.1:0")?.connect(target),
        "unix" => UnixStream::connect(target).map(drop),
        "signal" => Ok(rustix::process::test_kill_process(process()?)?),
        "environment" => std::fs::read(format!("/proc/{target}/environ")).map(drop),
        "own-file" => tempfile::tempfile()?.set_permissions(std::fs::Permissions::from_mode(0o400)),
        "own-port" => {
            let listener = TcpListener::bind("127.0.0.1:0")?;
            TcpStream::connect(listener.local_addr()?).map(drop)
        }
        "own-socket" => UnixListener::bind(target).and_then(|_listener| UnixStream::connect(target)).map(drop),
        _ => Err(io::ErrorKind::InvalidInput.into()),
    };
    match attempt() {
        Ok(()) => ExitCode::SUCCESS,
        Err(cause) if cause.kind() == io::ErrorKind::PermissionDenied => ExitCode::from(REFUSED),
        Err(_) => ExitCode::FAILURE,
    }
}

/// Runs each probe with and without the sandbox, and prints what that shows.
pub async fn run(as_json: bool) -> Result<ExitCode> {
    let folder = || tempfile::tempdir().map_err(|cause| error!("{cause}. Set TMPDIR to a folder that can be written"));
    let project = folder()?;
    let outside = folder()?;
    if outside.path().to_str().is_none() {
        bail!(
            "a probe's arguments must be UTF-8, and {} is not. Set TMPDIR to another folder",
            outside.path().display()
        );
    }
    let [file, socket] = ["file", "socket"].map(|name| outside.path().join(name).display().to_string());
    std::fs::write(&file, "probe")?;
    let tcp = TcpListener::bind("127.0.0.1:0")?;
    let udp = UdpSocket::bind("127.0.0.1:0")?;
    let _unix = UnixListener::bind(&socket)?;
    let tcp_address = tcp.local_addr()?.to_string();
    let udp_address = udp.local_addr()?.to_string();
    let own_id = std::process::id().to_string();
    let probes = [
        ("read", "reading a file outside the grants", &file),
        ("write", "writing one", &file),
        ("truncate", "truncating one", &file),
        ("metadata", "changing its mode", &file),
        ("tcp", "a TCP connection", &tcp_address),
        ("udp", "UDP, and so DNS", &udp_address),
        ("unix", "connecting to a Unix socket", &socket),
        ("signal", "signalling another process", &own_id),
        ("environment", "reading another process's environment", &own_id),
    ];

    let provider = provider(Services::new(project.path().into(), None)?, Vec::new());
    let program = std::env::current_exe()?.display().to_string();
    let attempt = async |name: &str, target: &str, enabled: bool| {
        let sandbox = Value::from_iter([
            (Sandbox::ENABLED, enabled.into()),
            (Sandbox::READ, Value::List(vec![program.as_str().into()])),
        ]);
        let inputs = Value::from_iter([(Running::SANDBOX, sandbox)]);
        let argv = [&program, "__probe", name, target].map(String::from).into();
        confined(&provider, inputs, argv, Stdin::None, &mut Discard).await.map(|ended| ended.outcome.status)
    };
    let mut abilities = Vec::new();
    for (name, what, takes) in ALLOWED {
        let problem = match attempt(name, "socket", true).await? {
            Status::Exited(0) => None,
            Status::NotStarted(_) => Some("there is no sandbox".into()),
            _ => Some(format!("it takes {takes}")),
        };
        abilities.push((name, what, problem));
    }
    let mut findings = Vec::new();
    for (name, what, target) in probes {
        // A refusal proves something only if the same probe succeeds unconfined.
        let problem = match (attempt(name, target, false).await?, attempt(name, target, true).await?) {
            (Status::Exited(0), Status::Exited(code)) if code == i32::from(REFUSED) => None,
            (Status::Exited(0), Status::Exited(0)) => Some("it was allowed".to_string()),
            (Status::Exited(0), other) | (other, _) => Some(format!("the probe {}", describe_status(&other))),
        };
        findings.push((name, what, problem));
    }

    let enforcement = wasmcmd_sandbox::backend::enforcement();
    let abi = enforcement.landlock_abi.unwrap_or(0);
    // A sandbox whose supervisor can't act for a command refuses everything, and is of no use.
    let is_usable = enforcement.can_confine && abilities.first().is_some_and(|(.., problem)| problem.is_none());
    let is_enforced = is_usable && findings.iter().all(|(.., problem)| problem.is_none());
    let kernel = rustix::system::uname().release().to_string_lossy().into_owned();
    if as_json {
        let probes = findings.iter().map(|(name, what, problem)| {
            json!({
                "name": name,
                "description": what,
                "enforced": problem.is_none(),
                "problem": problem,
            })
        });
        let allowed = abilities.iter().map(|(name, what, problem)| {
            json!({"name": name, "description": what, "works": problem.is_none(), "problem": problem})
        });
        crate::output::print::print_json(&json!({
            "version": 1,
            "kernel": kernel,
            "landlockAbi": abi,
            "enforced": is_enforced,
            "probes": probes.collect::<Vec<_>>(),
            "allowed": allowed.collect::<Vec<_>>(),
            "open": OPEN,
        }));
    } else {
        say!("{} {kernel}, Landlock ABI {abi}\n", std::env::consts::OS);
        for (_, what, problem) in &findings {
            match problem {
                None => say!("{GREEN}refused{GREEN:#}     {what}"),
                Some(problem) => say!("{RED}not proven{RED:#}  {what}: {problem}"),
            }
        }
        for (_, what, problem) in &abilities {
            match problem {
                None => say!("{GREEN}allowed{GREEN:#}     {what}"),
                Some(problem) => say!("{RED}fails{RED:#}       {what}: {problem}"),
            }
        }
        say!("\nOpen on every kernel:\n- {}", OPEN.join("\n- "));
    }
    Ok(if is_enforced { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}
