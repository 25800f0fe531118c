//! Time limits and retries, for any step of any kind.

use std::time::Duration;

use tokio::time::Instant;
use tokio_util::sync::CancellationToken;

use super::Scope;
use crate::inputs::{Attempts, Retry};
use crate::model::schema::units::show_duration;
use crate::model::{Cause, Context, Error, Result, Value};

/// Why an attempt was ended from outside.
#[derive(Clone, Copy)]
pub enum Stopped {
    TimedOut(Duration),
    /// The engine's `customTimeouts` ran out.
    PastDeadline(Duration),
    Cancelled,
}

impl std::fmt::Display for Stopped {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Stopped::TimedOut(limit) => write!(f, "timed out after {} (`timeout`)", show_duration(*limit)),
            Stopped::PastDeadline(limit) => write!(f, "timed out after {} (`customTimeouts`)", show_duration(*limit)),
            Stopped::Cancelled => f.write_str("was cancelled"),
        }
    }
}

/// Runs `work` to its end. If time runs out first, or the deployment is cancelled, it fires `stop`,
/// which `work` must heed, and also returns why.
pub async fn within_limits<T>(
    scope: &Scope<'_>,
    attempts: &Attempts,
    stop: &CancellationToken,
    work: impl Future<Output = T>,
) -> (T, Option<Stopped>) {
    let timeout = attempts.timeout.filter(|limit| !limit.is_zero());
    let own = timeout.map(|limit| (Instant::now() + limit, Stopped::TimedOut(limit)));
    let engines = scope.deadline.map(|(at, limit)| (at, Stopped::PastDeadline(limit)));
    let expiry = async {
        let Some((at, why)) = own.into_iter().chain(engines).min_by_key(|(at, _)| *at) else {
            return std::future::pending().await;
        };
        tokio::time::sleep_until(at).await;
        why
    };
    tokio::pin!(work);
    let stopped = tokio::select! {
        biased;
        () = scope.stop.cancelled() => Stopped::Cancelled,
        done = &mut work => return (done, None),
        why = expiry => why,
    };
    stop.cancel();
    (work.await, Some(stopped))
}

/// Calls `attempt` until it succeeds, as far as the resource's `retry` allows. `is_safe` says
/// whether the work may be done again after a given failure.
pub async fn retrying<T, F: Future<Output = Result<T>>>(
    scope: &Scope<'_>,
    attempts: &Attempts,
    is_safe: impl Fn(&Error) -> bool,
    attempt: impl Fn() -> F,
) -> Result<T> {
    let Some(retry) = &attempts.retry else { return attempt().await };
    let mut number = 1;
    loop {
        let error = match attempt().await {
            Ok(done) => return Ok(done),
            Err(error) => error,
        };
        let has_time =
            !scope.stop.is_cancelled() && scope.deadline.is_none_or(|(at, _)| Instant::now() + retry.delay < at);
        if number >= retry.attempts || !has_time || !is_safe(&error) || !is_listed(retry, &error) {
            return if number > 1 { Err(error).context(|| format!("after {number} attempts")) } else { Err(error) };
        }
        let words = error.to_string();
        let delay = show_duration(retry.delay);
        let cause = words.lines().next().unwrap_or_default();
        scope.log.warn(format!("attempt {number} of {}: {cause}. Trying again in {delay}", retry.attempts));
        scope.stop.run_until_cancelled(tokio::time::sleep(retry.delay)).await;
        number += 1;
    }
}

fn is_listed(retry: &Retry, error: &Error) -> bool {
    match error.cause() {
        _ if retry.exit_codes.is_empty() => true,
        Cause::CommandFailed { exit_code: Some(code), .. } => retry.exit_codes.contains(&i64::from(*code)),
        _ => false,
    }
}

/// The waits between the reads that follow a step, while the thing has yet to show as it was asked for.
pub struct Settling<'a> {
    scope: &'a Scope<'a>,
    delays: Box<dyn Iterator<Item = Duration> + Send>,
}

impl<'a> Settling<'a> {
    pub const STILL_GONE: &'static str = "`read` says that the thing doesn't exist. Correct one of the two, or give a slow server more time with `retry`";
    /// In milliseconds, for a resource with no `retry`.
    const DELAYS: [u64; 6] = [100, 200, 400, 800, 1500, 2000];

    pub fn new(scope: &'a Scope<'a>, inputs: &Value) -> Self {
        let delays: Box<dyn Iterator<Item = Duration> + Send> = match scope.read::<Attempts>(inputs).retry {
            Some(retry) => Box::new(std::iter::repeat_n(retry.delay, retry.attempts.saturating_sub(1) as usize)),
            None => Box::new(Settling::DELAYS.into_iter().map(Duration::from_millis)),
        };
        Settling { scope, delays }
    }

    /// Waits for the next read, and returns whether there is to be one.
    pub async fn wait(&mut self) -> bool {
        let has_time = |delay: &Duration| self.scope.deadline.is_none_or(|(at, _)| Instant::now() + *delay < at);
        let Some(delay) = self.delays.next().filter(has_time) else { return false };
        self.scope.stop.run_until_cancelled(tokio::time::sleep(delay)).await.is_some()
    }
}
