//! Slow, synchronous work, kept off the one thread that serves every resource.

use crate::error::Result;

/// Starts `work` at once, and returns the wait for its result.
pub fn blocking<T: Send + 'static, W: FnOnce() -> Result<T> + Send + 'static>(
    work: W,
) -> impl Future<Output = Result<T>> + use<T, W> {
    let running = tokio::task::spawn_blocking(work);
    async { running.await? }
}
