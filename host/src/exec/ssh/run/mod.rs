//! Runs a command on a host, confined or not, and bounds the wait for one that was stopped.

mod confined;
pub mod host_folders;
mod plain;
mod script;

use std::time::Duration;

use wasmcmd_sandbox::protocol::Outcome;

use super::remote::Remote;
use crate::exec::job::{Job, Sink};
use crate::model::{Cause, Loss, Result};

/// How long a host gets to end a command that was stopped.
const STOP_TIMEOUT: Duration = Duration::from_secs(15);

impl Remote<'_> {
    /// Runs `job` on the host. An error means that it wasn't sent, or that its outcome is unknown.
    pub async fn run(self, job: Job, sink: &mut impl Sink) -> Result<Outcome> {
        let running = async {
            if job.request.confinement.is_some() {
                self.run_confined(job, sink).await
            } else {
                self.run_unconfined(job, sink).await
            }
        };
        let overdue = async {
            self.stop.cancelled().await;
            tokio::time::sleep(STOP_TIMEOUT).await;
        };
        tokio::select! {
            outcome = running => outcome,
            () = overdue => Err(Cause::OutcomeUnknown(Loss::Unconfirmed).into()),
        }
    }
}
