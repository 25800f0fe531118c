//! Commands and files over SSH.

mod connection;
mod helper;
mod host_key;
mod login;
mod plain;
mod pool;
mod quick_ack;
mod script;
mod sftp;
mod shell;
mod user_config;

use std::time::Duration;

use tokio_util::sync::CancellationToken;
use wasmcmd_sandbox::protocol::Outcome;

pub use self::connection::{Connection, Login};
pub use self::pool::Pool;
pub use self::sftp::Sftp;
pub use self::shell::quote;
use super::{Command, Sink};
use crate::error::{Error, Result, error};
use crate::report::Log;

/// How long a host gets to end a command that was stopped.
const STOP_TIMEOUT: Duration = Duration::from_secs(15);

/// A host, and the authority with which to work on it.
#[derive(Clone, Copy)]
pub struct Remote<'a> {
    pub pool: &'a Pool,
    pub connection: &'a Connection,
    pub sudo: bool,
    pub stop: &'a CancellationToken,
    pub log: &'a Log,
}

fn lost() -> Error {
    error!(
        "the connection was lost while it ran, so its outcome is unknown. \
         It was not sent again: look at the host before you retry"
    )
}

impl Remote<'_> {
    pub async fn run(self, command: Command, sink: &mut impl Sink) -> Result<Outcome> {
        let running = async {
            if command.request.confinement.is_some() {
                self.run_confined(command, sink).await
            } else {
                self.run_unconfined(command, sink).await
            }
        };
        let overdue = async {
            self.stop.cancelled().await;
            tokio::time::sleep(STOP_TIMEOUT).await;
        };
        tokio::select! {
            outcome = running => outcome,
            () = overdue => Err(error!("the host did not confirm that it ended, so its outcome is unknown")),
        }
    }
}
