//! Hands each trapped system call to the module that decides it.

use std::os::fd::BorrowedFd;
use std::sync::Arc;

use super::context::TrapContext;
use super::listener::{Call, Listener};
use super::{metadata, signals, sockets};

/// Answers the trapped system calls of one confined command.
pub struct Guard {
    listener: Arc<Listener>,
    context: Arc<TrapContext>,
}

impl Guard {
    /// Makes a guard that judges the calls from `listener` by `context`.
    pub(super) fn new(listener: Arc<Listener>, context: TrapContext) -> Guard {
        Guard { listener, context: Arc::new(context) }
    }

    /// A descriptor that is readable while a call waits for its answer.
    pub fn waiting_calls(&self) -> BorrowedFd<'_> {
        self.listener.fd()
    }

    /// Answers one waiting call, if there is one.
    pub fn answer(&self) {
        let Some(call) = Call::receive(&self.listener) else { return };
        match call.number {
            libc::SYS_socket => call.reply(sockets::unix_placeholder(&call)),
            libc::SYS_listen => call.reply(sockets::listen(&call, &self.context)),
            libc::SYS_bind => call.reply(sockets::bind(&call, &self.context)),
            libc::SYS_connect => sockets::connect(call, &self.context),
            number if signals::CALLS.contains(&number) => call.reply(signals::check_target(&call)),
            _ => call.reply(metadata::apply(&call, &self.context)),
        }
    }
}
