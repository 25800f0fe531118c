//! What a process is started from, and how it is started without a sandbox.

use std::io;
use std::os::fd::OwnedFd;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};

use rustix::process::Pid;

use super::environment::Environment;
use crate::grants::defaults::installation_of;
use crate::paths;

/// Everything `execve` needs.
pub struct Launch {
    pub program: PathBuf,
    /// Its arguments, starting with its name. Never empty.
    pub argv: Vec<String>,
    pub environment: Environment,
    pub cwd: PathBuf,
    pub stdio: [OwnedFd; 3],
}

/// Words a failure of `execve` for the user, with the usual fix if there is one.
pub fn describe_exec_error(program: &Path, error: &io::Error) -> String {
    let fix = match error.kind() {
        io::ErrorKind::ArgumentListTooLong => ". Pass large values through `stdin` or a file".into(),
        io::ErrorKind::PermissionDenied => {
            let grant = installation_of(&paths::real(program)).display().to_string();
            format!(". It must be executable and, in a sandbox, covered by `sandbox.read`: list {grant} there")
        }
        _ => String::new(),
    };
    format!("can't start {}: {error}{fix}", program.display())
}

/// Starts the process with no sandbox, as the leader of a new process group, and returns its id.
pub fn spawn_unconfined(launch: Launch) -> Result<Pid, String> {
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
