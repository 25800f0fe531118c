//! Ctrl-C, and a TERM from whatever runs the job.

use tokio::signal::unix::{SignalKind, signal};

use crate::model::{Result, bail};

/// Runs quick `work` that takes a lock to its end, so that no signal leaves a bucket locked.
pub async fn uninterrupted<T>(work: impl FnOnce() -> Result<T>) -> Result<T> {
    interruptible(|| (), async { work() }).await
}

/// Runs `work`. Ctrl-C ends its commands, and lets it record what it has done.
pub async fn interruptible<T>(cancel: impl Fn(), work: impl Future<Output = Result<T>>) -> Result<T> {
    let mut interrupt = signal(SignalKind::interrupt())?;
    let mut terminate = signal(SignalKind::terminate())?;
    tokio::pin!(work);
    tokio::select! {
        biased;
        _ = interrupt.recv() => cancel(),
        _ = terminate.recv() => cancel(),
        done = &mut work => return done,
    }
    tokio::select! {
        done = work => done,
        _ = interrupt.recv() => bail!("interrupted twice"),
    }
}
