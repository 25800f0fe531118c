//! The one way in for running a command, wherever it runs.

use std::path::PathBuf;

use futures_util::FutureExt;
use tokio_util::sync::CancellationToken;
use wasmcmd_sandbox::protocol::Outcome;

use super::job::{Job, Sink, Stdin};
use super::package_files::Unpacked;
use super::{local, ssh};
use crate::model::Result;
use crate::output::Log;

pub enum Place {
    /// On this machine. Relative paths start at this folder, the project.
    Local(PathBuf),
    Remote {
        connection: Box<ssh::Connection>,
        sudo: bool,
    },
}

/// Runs commands, keeping supervisors and SSH logins for the next ones.
#[derive(Default)]
pub struct Executor {
    supervisors: local::Supervisors,
    /// The SSH logins, which copies use too.
    pub ssh: ssh::Pool,
    pub unpacked: Unpacked,
}

impl Executor {
    /// Has the supervisors on this machine hold the run's lock `file`, so that it lasts as long as their commands.
    pub fn share_lock(&self, file: std::fs::File) {
        _ = self.supervisors.run_lock.set(file);
    }

    /// Runs `job` at `place`, and passes its output to `sink`. A command that fails is an [`Outcome`]: an error
    /// means that it wasn't sent, or that its outcome is unknown.
    ///
    /// When `stop` fires, every process of the command is ended before this returns.
    pub async fn run(
        &self,
        place: &Place,
        mut job: Job,
        sink: &mut impl Sink,
        stop: &CancellationToken,
        log: &Log,
    ) -> Result<Outcome> {
        job.request.has_stdin = !matches!(job.stdin, Stdin::None);
        match place {
            Place::Local(project) => {
                let dir = job.request.dir.take().unwrap_or_default();
                job.request.dir = Some(wasmcmd_sandbox::paths::absolute(project, &dir));
                self.supervisors.run(job, sink, stop).await
            }
            Place::Remote { connection, sudo } => {
                ssh::Remote { pool: &self.ssh, connection, sudo: *sudo, stop, log }.run(job, sink).boxed().await
            }
        }
    }
}
