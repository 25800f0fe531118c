//! Ctrl-C, and a TERM from whatever runs the job.

use tokio::signal::unix::{SignalKind, signal};

use crate::error::{Result, bail};

/// Runs `work`. Ctrl-C ends its commands, and lets it record what it has done.
pub async fn interruptible<T>(cancel: impl Fn(), work: impl Future<Output = Result<T>>) -> Result<T> {
    let (mut interrupt, mut terminate) = (signal(SignalKind::interrupt())?, signal(SignalKind::terminate())?);
    tokio::pin!(work);
    tokio::select! {
        done = &mut work => return done,
        _ = interrupt.recv() => cancel(),
        _ = terminate.recv() => cancel(),
    }
    tokio::select! {
        done = work => done,
        _ = interrupt.recv() => bail!("interrupted twice"),
    }
}
