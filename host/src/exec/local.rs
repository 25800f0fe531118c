//! A pool of supervisors on this machine: copies of this program that each run one command at a time.

use std::fs::File;
use std::os::fd::OwnedFd;
use std::process::Stdio;
use std::sync::{Mutex, OnceLock};
use std::time::Duration;

use rustix::process::{Pid, WaitId, WaitIdOptions};
use tokio::io::BufReader;
use tokio::net::unix::{OwnedReadHalf, OwnedWriteHalf};
use tokio::process::Child;
use tokio::sync::Semaphore;
use tokio_util::sync::CancellationToken;
use wasmcmd_sandbox::protocol::Outcome;

use super::job::{Job, Sink};
use super::supervised;
use crate::model::{Cause, Context, Loss, Result, error};
use crate::support::background::lock;

pub const SUPERVISE_ARGUMENT: &str = "__supervise";
/// The most supervisors that are kept waiting for a command.
const MAX_IDLE: usize = 32;
/// How long a command holds up the next one's start. Most end within this time, and waiting to use their
/// supervisor again costs less than starting another.
const QUICK_COMMAND: Duration = Duration::from_millis(25);

/// One supervisor process, and the two halves of the socket to it.
struct Supervisor {
    process: Child,
    replies: BufReader<OwnedReadHalf>,
    requests: OwnedWriteHalf,
}

pub struct Supervisors {
    idle: Mutex<Vec<Supervisor>>,
    /// Bounds the commands that are within their first [`QUICK_COMMAND`], so that a burst shares a few supervisors.
    starting: Semaphore,
    /// The run's lock file, which each supervisor gets as its stderr and holds while its command runs.
    pub run_lock: OnceLock<File>,
}

impl Default for Supervisors {
    fn default() -> Self {
        let cores = std::thread::available_parallelism().map_or(1, usize::from);
        Supervisors {
            idle: Mutex::default(),
            starting: Semaphore::new((4 * cores).min(MAX_IDLE)),
            run_lock: OnceLock::new(),
        }
    }
}

impl Supervisors {
    /// Runs `job` under an idle supervisor, or a new one.
    pub async fn run(&self, job: Job, sink: &mut impl Sink, stop: &CancellationToken) -> Result<Outcome> {
        let mut turn =
            Some(stop.run_until_cancelled(self.starting.acquire()).await.ok_or_else(|| error!("it was not started"))?);
        let start = || Supervisor::start(self.run_lock.get());
        let mut supervisor = self.take_idle().map_or_else(start, Ok).context(|| "can't start a supervisor")?;
        let outcome = {
            let conversation = supervised::converse(&mut supervisor.replies, &mut supervisor.requests, job, sink, stop);
            tokio::pin!(conversation);
            match tokio::time::timeout(QUICK_COMMAND, &mut conversation).await {
                Ok(outcome) => outcome,
                Err(_) => {
                    turn.take();
                    conversation.await
                }
            }
        };
        let outcome = outcome.map_err(|error| Cause::OutcomeUnknown(Loss::Supervisor(error.to_string())))?;
        let mut idle = lock(&self.idle);
        if outcome.reusable && idle.len() < MAX_IDLE {
            idle.push(supervisor);
        }
        Ok(outcome)
    }

    fn take_idle(&self) -> Option<Supervisor> {
        let mut idle = lock(&self.idle);
        std::iter::from_fn(|| idle.pop())
            .find_map(|mut supervisor| matches!(supervisor.process.try_wait(), Ok(None)).then_some(supervisor))
    }
}

/// An idle supervisor ends when its socket closes. Waiting for it leaves no process behind.
impl Drop for Supervisors {
    fn drop(&mut self) {
        let ending: Vec<Child> = lock(&self.idle).drain(..).map(|supervisor| supervisor.process).collect();
        for id in ending.iter().filter_map(|process| Pid::from_raw(process.id()? as i32)) {
            _ = rustix::process::waitid(WaitId::Pid(id), WaitIdOptions::EXITED | WaitIdOptions::NOWAIT);
        }
    }
}

impl Supervisor {
    fn start(run_lock: Option<&File>) -> std::io::Result<Supervisor> {
        let (ours, theirs) = std::os::unix::net::UnixStream::pair()?;
        ours.set_nonblocking(true)?;
        // On Linux this is the running program itself, even if a command has replaced its file.
        let program = if cfg!(target_os = "linux") { "/proc/self/exe".into() } else { std::env::current_exe()? };
        let process = tokio::process::Command::new(program)
            .arg0(wasmcmd_sandbox::SUPERVISOR_NAME)
            .arg(SUPERVISE_ARGUMENT)
            .stdin(OwnedFd::from(theirs.try_clone()?))
            .stdout(OwnedFd::from(theirs))
            .stderr(run_lock.map(File::try_clone).transpose()?.map_or_else(Stdio::null, Stdio::from))
            .spawn()?;
        let (replies, requests) = tokio::net::UnixStream::from_std(ours)?.into_split();
        Ok(Supervisor { process, replies: BufReader::new(replies), requests })
    }
}
