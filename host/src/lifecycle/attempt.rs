//! Time limits and retries, for commands and copies alike.

use std::time::Duration;

use tokio::time::Instant;
use tokio_util::sync::CancellationToken;

use super::Resource;
use crate::error::{Error, Result};
use crate::schema::units::{self, show_duration};
use crate::value::Value;

const DEFAULT_DELAY: Duration = Duration::from_secs(1);

/// Why an attempt was ended from outside.
#[derive(Clone, Copy)]
pub enum Stopped {
    TimedOut(Duration),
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

pub struct Failed {
    pub error: Error,
    /// False when it couldn't start, or when its outcome is unknown.
    pub may_retry: bool,
    pub exit_code: Option<i32>,
}

impl From<Error> for Failed {
    fn from(error: Error) -> Self {
        Failed { error, may_retry: false, exit_code: None }
    }
}

impl Resource<'_> {
    /// Runs `work` to its end, firing `stop` first if time runs out or the run is cancelled.
    pub(super) async fn within_limits<T>(
        &self,
        inputs: &Value,
        stop: &CancellationToken,
        work: impl Future<Output = T>,
    ) -> (T, Option<Stopped>) {
        let timeout = if self.is_native() { &inputs["timeout"] } else { &self.setup.defaults["timeout"] };
        let own = units::duration(timeout)
            .filter(|limit| !limit.is_zero())
            .map(|limit| (Instant::now() + limit, Stopped::TimedOut(limit)));
        let engines = self.deadline.map(|(at, limit)| (at, Stopped::PastDeadline(limit)));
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
            () = self.stop.cancelled() => Stopped::Cancelled,
            done = &mut work => return (done, None),
            why = expiry => why,
        };
        stop.cancel();
        (work.await, Some(stopped))
    }

    pub(super) async fn retrying<T, F: Future<Output = Result<T, Failed>>>(
        &self,
        inputs: &Value,
        attempt: impl Fn() -> F,
    ) -> Result<T> {
        let rule = &inputs["retry"];
        let (attempts, delay) = (
            rule["attempts"].as_number().unwrap_or(1.0) as u32,
            units::duration(&rule["delay"]).unwrap_or(DEFAULT_DELAY),
        );
        let codes = rule["exitCodes"].items();
        let mut number = 1;
        loop {
            let failed = match attempt().await {
                Ok(done) => return Ok(done),
                Err(failed) => failed,
            };
            let is_listed =
                codes.is_empty() || codes.iter().any(|code| code.as_number() == failed.exit_code.map(f64::from));
            let has_time = !self.stop.is_cancelled() && self.deadline.is_none_or(|(at, _)| Instant::now() + delay < at);
            if number >= attempts || !failed.may_retry || !is_listed || !has_time {
                return Err(if number > 1 {
                    Error(format!("after {number} attempts: {}", failed.error))
                } else {
                    failed.error
                });
            }
            let cause = failed.error.0.lines().next().unwrap_or_default();
            self.log.warn(format!("attempt {number} of {attempts}: {cause}. Trying again in {}", show_duration(delay)));
            self.stop.run_until_cancelled(tokio::time::sleep(delay)).await;
            number += 1;
        }
    }
}
