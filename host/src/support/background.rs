//! Slow, synchronous work, kept off the one thread that serves every resource, and the locks that
//! it shares with that thread.

use std::sync::{Mutex, MutexGuard, PoisonError};

use crate::model::Result;

/// Starts `work` at once, and returns the wait for its result.
pub fn blocking<T: Send + 'static, W: FnOnce() -> Result<T> + Send + 'static>(
    work: W,
) -> impl Future<Output = Result<T>> + use<T, W> {
    let running = tokio::task::spawn_blocking(work);
    async { running.await? }
}

/// Locks state that stays consistent even if a holder panicked.
pub fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
