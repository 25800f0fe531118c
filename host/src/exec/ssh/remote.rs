//! The handle on a host. Other modules add its methods: for commands, shells and files.

use tokio_util::sync::CancellationToken;

use super::config::connection::Connection;
use super::connect::pool::Pool;
use crate::model::{Cause, Error, Loss};
use crate::output::Log;

/// A host to work on, with all that the work needs.
#[derive(Clone, Copy)]
pub struct Remote<'a> {
    pub pool: &'a Pool,
    /// How to reach the host, and as whom.
    pub connection: &'a Connection,
    pub sudo: bool,
    /// Fires when the work must end.
    pub stop: &'a CancellationToken,
    /// Takes warnings, and progress while the host is awaited.
    pub log: &'a Log,
}

/// The error for a connection that broke after a command was sent.
pub(super) fn lost() -> Error {
    Cause::OutcomeUnknown(Loss::Connection).into()
}
