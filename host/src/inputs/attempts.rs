//! How long a step may take, and how often it is tried.

use std::time::Duration;

use crate::model::{Declared, Type};

/// The inputs that bound a step.
#[derive(Clone, Declared)]
pub struct Attempts {
    /// Seconds for each attempt. 0 is no limit.
    #[field(bookkeeping)]
    pub timeout: Option<Duration>,
    /// Try again after a failure. Nothing is retried unless asked.
    #[field(bookkeeping)]
    pub retry: Option<Retry>,
}

/// When a failed step is tried again. A command whose outcome is unknown never is.
#[derive(Clone, Declared)]
#[declared(token = "index:Retry")]
pub struct Retry {
    /// Attempts in all, the first included.
    #[field(ty = Type::Integer(1, 10_000), required)]
    pub attempts: u32,
    /// Seconds between attempts.
    #[field(default = 1.0)]
    pub delay: Duration,
    /// Retry only these. By default any failure, a timeout included.
    #[field(ty = Type::Integer(1, 255).list())]
    pub exit_codes: Vec<i64>,
}
