//! Turns a request into a running command: its folder, grants, environment and streams.

use std::ffi::OsStr;
use std::fs::File;
use std::io::{self, Write};
use std::os::fd::OwnedFd;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::sync::mpsc;

use rustix::process::Pid;

use super::review::Review;
use super::scratch::Scratch;
use crate::backend::environment::{self, Environment};
use crate::backend::launch::{Launch, spawn_unconfined};
use crate::backend::{self, Confiner, Guard};
use crate::grants::access::Access;
use crate::grants::denials::Denials;
use crate::grants::read_only::ReadOnlyPaths;
use crate::net::broker;
use crate::net::rules::NetworkRules;
use crate::paths;
use crate::protocol::Request;

/// A command that has been started, and what the supervisor holds for it.
pub struct RunningCommand {
    /// Its first process, which also leads its process group.
    pub leader: Pid,
    /// Stdout and stderr, until each reaches its end.
    pub outputs: [Option<File>; 2],
    /// Takes chunks for its stdin, which closes when this is dropped.
    pub stdin: Option<mpsc::Sender<Vec<u8>>>,
    /// Has its trapped system calls answered until it is dropped. `None` if it is unconfined.
    pub guard: Option<Guard>,
    /// What it is judged by when it ends.
    pub review: Review,
    pub denials: Denials,
    pub scratch: Scratch,
    /// Whether it is a resource's command. Others are likely to follow one, so its private folder is worth keeping.
    pub is_step: bool,
    pub ends_leftovers: bool,
    pub id_key: Option<String>,
}

impl RunningCommand {
    /// Starts the command that `request` describes, or says why it can't be. `scratch` is the last command's
    /// private folder, which is used again if it is still as new.
    pub fn start(
        request: Request,
        scratch: Option<Scratch>,
        confiner: &mut Confiner,
    ) -> Result<RunningCommand, String> {
        let cwd = working_directory(&request)?;
        let no_scratch = |error| {
            let fix = "Set TMPDIR to a folder that exists and can be written";
            format!("can't use a private folder in {}: {error}. {fix}", paths::temporary_folder().display())
        };
        let mut scratch = scratch.filter(Scratch::is_pristine).map_or_else(Scratch::create, Ok).map_err(no_scratch)?;
        let (mut environment, review) = prepare(&request, &cwd, scratch.path())?;
        environment.extend(request.env.iter().map(|(name, value)| (name.into(), value.into())));
        if let Some(broker) = request.confinement.as_ref().and_then(|confinement| confinement.broker.as_ref()) {
            broker::trust(broker, scratch.path(), &mut environment).map_err(no_scratch)?;
        }
        let files = scratch.offer_state(request.state.as_deref()).map_err(no_scratch)?;
        environment.extend(files.into_iter().map(|(name, path)| (name.into(), path.into())));

        let name = request.argv.first().ok_or("there is no program to run")?;
        let program = find_program(name, &environment, &cwd)?;
        let streams =
            StandardStreams::open(&request).map_err(|error| format!("can't open the command's streams: {error}"))?;
        let launch = Launch { program, argv: request.argv.clone(), environment, cwd, stdio: streams.theirs };
        let (denials, access) = match &review {
            Review::Confined { access, .. } => (Denials::default(), access),
            Review::Learning { .. } => (Denials::learning(), &Access::default()),
            Review::Unconfined => (Denials::default(), &Access::default()),
        };
        let (leader, guard) = match &request.confinement {
            Some(confinement) => {
                let (leader, guard) = confiner.spawn(launch, confinement, access, scratch.path(), denials.clone())?;
                (leader, Some(guard))
            }
            None => (spawn_unconfined(launch)?, None),
        };
        let stdin = streams.stdin.map(feed);
        let is_step = request.state.is_some();
        Ok(RunningCommand {
            leader,
            outputs: streams.outputs,
            stdin,
            guard,
            review,
            denials,
            scratch,
            is_step,
            ends_leftovers: request.ends_leftovers,
            id_key: request.id_key,
        })
    }
}

/// Resolves the command's grants, and works out the environment that it inherits.
fn prepare(request: &Request, cwd: &Path, scratch: &Path) -> Result<(Environment, Review), String> {
    let Some(confinement) = &request.confinement else {
        return Ok((std::env::vars_os().collect(), Review::Unconfined));
    };
    let project = confinement.project.as_deref();
    if confinement.is_learning {
        let (environment, mut withheld) = environment::learning(scratch);
        withheld.retain(|(name, _)| !request.env.iter().any(|(given, _)| given == name));
        let dir = (project.is_some() || request.dir.is_some()).then(|| paths::real(cwd));
        let argv = request.argv.clone();
        let read_only = ReadOnlyPaths::find(confinement, cwd, &["/".into()]);
        let review = Review::Learning { project: project.map(paths::real), dir, argv, withheld, read_only };
        return Ok((environment, review));
    }
    let access = Access::resolve(confinement, request.dir.as_deref()).map_err(|refusal| refusal.to_string())?;
    let environment = environment::confined(&access, scratch, NetworkRules::of(confinement).is_open());
    Ok((environment, Review::Confined { access, cwd: cwd.into() }))
}

/// Finds the folder to run in: `dir`, or else the project, or else the home.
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

/// Looks `name` up as a shell would, on the command's own `PATH`.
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

/// A command's stdin, stdout and stderr: its own ends, and the supervisor's.
struct StandardStreams {
    theirs: [OwnedFd; 3],
    stdin: Option<File>,
    outputs: [Option<File>; 2],
}

impl StandardStreams {
    fn open(request: &Request) -> io::Result<StandardStreams> {
        let file = |fd: OwnedFd| Some(File::from(fd));
        if request.pty {
            let (master, terminal) = backend::open_pty()?;
            let stdin = if request.has_stdin { file(master.try_clone()?) } else { None };
            let theirs = [terminal.try_clone()?, terminal.try_clone()?, terminal];
            return Ok(StandardStreams { theirs, stdin, outputs: [file(master), None] });
        }
        let stdin = io::pipe()?;
        let (stdout, their_stdout) = io::pipe()?;
        let (stderr, their_stderr) = io::pipe()?;
        Ok(StandardStreams {
            theirs: [stdin.0.into(), their_stdout.into(), their_stderr.into()],
            stdin: if request.has_stdin { file(stdin.1.into()) } else { None },
            outputs: [file(stdout.into()), file(stderr.into())],
        })
    }
}

/// Returns a sender whose chunks are written to `stdin`. A thread writes them, so that a command which never
/// reads can't stall the supervisor.
fn feed(mut stdin: File) -> mpsc::Sender<Vec<u8>> {
    let (sender, chunks) = mpsc::channel::<Vec<u8>>();
    _ = std::thread::Builder::new().spawn(move || chunks.iter().try_for_each(|chunk| stdin.write_all(&chunk)));
    sender
}
