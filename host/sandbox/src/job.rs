//! Starts one command.

use std::ffi::OsStr;
use std::fs::File;
use std::io::{self, Write};
use std::os::fd::OwnedFd;
use std::os::unix::fs::PermissionsExt;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::sync::mpsc;

use rustix::process::Pid;

use crate::access::Access;
use crate::denials::Denials;
use crate::environment::{self, Environment};
use crate::network::NetworkRules;
use crate::paths;
use crate::platform::{self, Confiner, Guard};
use crate::protocol::Request;
use crate::scratch::Scratch;

/// Everything `execve` needs.
pub struct Launch {
    pub program: PathBuf,
    pub argv: Vec<String>,
    pub environment: Environment,
    pub cwd: PathBuf,
    pub stdio: [OwnedFd; 3],
}

pub struct Job {
    pub leader: Pid,
    /// Stdout and stderr, until each reaches its end.
    pub outputs: [Option<File>; 2],
    pub stdin: Option<mpsc::Sender<Vec<u8>>>,
    pub guard: Option<Guard>,
    pub access: Option<Access>,
    pub denials: Denials,
    pub cwd: PathBuf,
    pub scratch: Scratch,
    /// A resource's command, which others are likely to follow.
    pub is_step: bool,
}

impl Job {
    /// `scratch` is the last command's private folder, if it left that as it found it.
    pub fn start(request: Request, scratch: Option<Scratch>, confiner: &mut Confiner) -> Result<Job, String> {
        let cwd = working_directory(&request)?;
        let no_scratch = |error| format!("can't use a private folder in {}: {error}", std::env::temp_dir().display());
        let scratch = scratch.filter(Scratch::is_pristine).map_or_else(Scratch::create, Ok).map_err(no_scratch)?;
        let confined = match &request.confinement {
            Some(confinement) => {
                let access =
                    Access::resolve(confinement, request.dir.as_deref()).map_err(|refusal| refusal.to_string())?;
                Some((confinement, access))
            }
            None => None,
        };
        let mut environment = match &confined {
            Some((confinement, access)) => {
                environment::confined(access, scratch.path(), NetworkRules::of(confinement).is_open())
            }
            None => std::env::vars_os().collect(),
        };
        environment.extend(request.env.iter().map(|(name, value)| (name.into(), value.into())));
        if let Some(state) = &request.state {
            let files = scratch.offer_state(state).map_err(no_scratch)?;
            environment.extend(files.map(|(name, path)| (name.into(), path.into())));
        }

        let name = request.argv.first().ok_or("there is no program to run")?;
        let program = find_program(name, &environment, &cwd)?;
        let streams = Streams::open(&request).map_err(|error| format!("can't open the command's streams: {error}"))?;
        let launch =
            Launch { program, argv: request.argv.clone(), environment, cwd: cwd.clone(), stdio: streams.theirs };
        let denials = Denials::default();
        let (leader, guard) = match &confined {
            Some((confinement, access)) => {
                let (leader, guard) = confiner.spawn(launch, confinement, access, scratch.path(), denials.clone())?;
                (leader, Some(guard))
            }
            None => (spawn_unconfined(launch)?, None),
        };
        let (stdin, access) = (streams.stdin.map(feed), confined.map(|(_, access)| access));
        Ok(Job {
            leader,
            outputs: streams.outputs,
            stdin,
            guard,
            access,
            denials,
            cwd,
            scratch,
            is_step: request.state.is_some(),
        })
    }
}

fn working_directory(request: &Request) -> Result<PathBuf, String> {
    let project = request.confinement.as_ref().and_then(|confinement| confinement.project.clone());
    let base = project.or_else(paths::home).unwrap_or_else(|| "/".into());
    let cwd = request.dir.as_ref().map_or(base.clone(), |dir| paths::absolute(&base, dir));
    match cwd.metadata() {
        Ok(metadata) if metadata.is_dir() => Ok(cwd),
        Ok(_) => Err(format!("dir: {} is a file. Set `dir` to a folder", cwd.display())),
        Err(error) => Err(format!("dir: can't enter {}: {error}. Create it, or correct `dir`", cwd.display())),
    }
}

fn find_program(name: &str, environment: &Environment, cwd: &Path) -> Result<PathBuf, String> {
    if name.contains('/') {
        return Ok(cwd.join(name));
    }
    let search = environment.get(OsStr::new("PATH")).map_or(OsStr::new("/usr/bin:/bin"), |path| path);
    let is_program =
        |path: &PathBuf| path.metadata().is_ok_and(|file| file.is_file() && file.permissions().mode() & 0o111 != 0);
    let found = std::env::split_paths(search).map(|folder| cwd.join(folder).join(name)).find(is_program);
    found.ok_or_else(|| format!("`{name}` is not on PATH. Install it, or give its full path"))
}

pub fn describe_exec_error(program: &Path, error: &io::Error) -> String {
    let fix = match error.kind() {
        io::ErrorKind::ArgumentListTooLong => ". Pass large values through `stdin` or a file",
        io::ErrorKind::PermissionDenied => ". It must be executable and, in a sandbox, covered by `sandbox.read`",
        _ => "",
    };
    format!("can't start {}: {error}{fix}", program.display())
}

fn spawn_unconfined(launch: Launch) -> Result<Pid, String> {
    let [stdin, stdout, stderr] = launch.stdio;
    let child = std::process::Command::new(&launch.program)
        .arg0(&launch.argv[0])
        .args(&launch.argv[1..])
        .env_clear()
        .envs(launch.environment)
        .current_dir(launch.cwd)
        .process_group(0)
        .stdin(stdin)
        .stdout(stdout)
        .stderr(stderr)
        .spawn();
    child.map(|child| Pid::from_child(&child)).map_err(|error| describe_exec_error(&launch.program, &error))
}

struct Streams {
    theirs: [OwnedFd; 3],
    stdin: Option<File>,
    outputs: [Option<File>; 2],
}

impl Streams {
    fn open(request: &Request) -> io::Result<Streams> {
        let file = |fd: OwnedFd| Some(File::from(fd));
        if request.pty {
            let (master, terminal) = platform::open_pty()?;
            let stdin = if request.has_stdin { file(master.try_clone()?) } else { None };
            let theirs = [terminal.try_clone()?, terminal.try_clone()?, terminal];
            return Ok(Streams { theirs, stdin, outputs: [file(master), None] });
        }
        let (stdin, (stdout, their_stdout), (stderr, their_stderr)) = (io::pipe()?, io::pipe()?, io::pipe()?);
        Ok(Streams {
            theirs: [stdin.0.into(), their_stdout.into(), their_stderr.into()],
            stdin: file(stdin.1.into()).filter(|_| request.has_stdin),
            outputs: [file(stdout.into()), file(stderr.into())],
        })
    }
}

/// Writes from a thread, so that a command which never reads can't stall the supervisor.
fn feed(mut stdin: File) -> mpsc::Sender<Vec<u8>> {
    let (sender, chunks) = mpsc::channel::<Vec<u8>>();
    _ = std::thread::Builder::new().spawn(move || chunks.iter().try_for_each(|chunk| stdin.write_all(&chunk)));
    sender
}
