//! Runs a command, here or over SSH, and collects its output.

mod capture;
mod local;
pub mod ssh;
mod supervised;

use std::path::PathBuf;

use tokio_util::sync::CancellationToken;
use wasmcmd_sandbox::protocol::{Outcome, Request};

pub use self::capture::{Capture, Captured, Shown};
pub use self::local::SUPERVISE_ARGUMENT;
use crate::error::Result;
use crate::report::{Level, Log};

pub enum Place {
    /// Relative paths start at this folder, the project.
    Local(PathBuf),
    Remote {
        connection: Box<ssh::Connection>,
        sudo: bool,
    },
}

pub struct Command {
    /// For a remote host, an `argv` of one word is a script for the user's shell.
    pub request: Request,
    pub stdin: Stdin,
}

pub enum Stdin {
    None,
    Text(String),
    Stream(tokio::sync::mpsc::Receiver<Vec<u8>>),
}

/// Takes a command's output as it comes.
pub trait Sink: Send {
    fn write(&mut self, stream: Level, data: &[u8]) -> impl Future<Output = ()> + Send;
}

#[derive(Default)]
pub struct Executor {
    supervisors: local::Supervisors,
    pub ssh: ssh::Pool,
}

impl Executor {
    /// When `stop` fires, every process of the command is ended before this returns. An error means
    /// that the command wasn't sent, or that its outcome is unknown.
    pub async fn run(
        &self,
        place: &Place,
        mut command: Command,
        sink: &mut impl Sink,
        stop: &CancellationToken,
        log: &Log,
    ) -> Result<Outcome> {
        command.request.has_stdin = !matches!(command.stdin, Stdin::None);
        match place {
            Place::Local(project) => {
                let dir = command.request.dir.take().unwrap_or_default();
                command.request.dir = Some(wasmcmd_sandbox::paths::absolute(project, &dir));
                self.supervisors.run(command, sink, stop).await
            }
            Place::Remote { connection, sudo } => {
                Box::pin(ssh::Remote { pool: &self.ssh, connection, sudo: *sudo, stop, log }.run(command, sink)).await
            }
        }
    }
}
