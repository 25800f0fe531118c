//! Hands each trapped system call to the module that decides it.

pub mod files;
pub mod metadata;
pub mod signals;
mod sockets;

use std::io;
use std::sync::{Arc, Mutex};

use super::context::TrapContext;
use super::seccomp::file_call::FileCall;
use super::seccomp::listener::{Call, Listener};
use super::spawn::block_signals;
use crate::lock::lock;

type Current = Arc<Mutex<Option<Arc<TrapContext>>>>;

/// A handle on the thread that answers trapped calls. It has a thread of its own so that a call never waits for the
/// command's output to be relayed. The thread ends when no process uses its filter.
pub struct Dispatcher(Current);

/// Has one command's trapped calls answered, until it is dropped.
pub struct Guard(Current);

impl Dispatcher {
    pub fn start(listener: Listener) -> io::Result<Dispatcher> {
        let listener = Arc::new(listener);
        let current = Current::default();
        let dispatcher = Dispatcher(current.clone());
        std::thread::Builder::new().spawn(move || {
            block_signals(true);
            while let Some(call) = Call::receive(&listener) {
                match &*lock(&current) {
                    Some(context) => answer(call, context),
                    None => call.reply(Err(io::ErrorKind::PermissionDenied.into())),
                }
            }
        })?;
        Ok(dispatcher)
    }

    /// Judges calls by `context` from now on.
    pub fn guard(&self, context: TrapContext) -> Guard {
        *lock(&self.0) = Some(Arc::new(context));
        Guard(self.0.clone())
    }
}

impl Drop for Guard {
    fn drop(&mut self) {
        if let Some(context) = lock(&self.0).take() {
            context.release();
        }
    }
}

fn answer(call: Call, context: &Arc<TrapContext>) {
    match call.number {
        libc::SYS_socket => call.reply(sockets::create(&call, context)),
        libc::SYS_listen => call.reply(sockets::listen(&call, context)),
        libc::SYS_bind => call.reply(sockets::bind(&call, context)),
        libc::SYS_connect => sockets::connect(call, context),
        libc::SYS_sendto => call.reply(sockets::send_to(&call, context)),
        libc::SYS_recvfrom | libc::SYS_recvmsg => call.reply(sockets::receive_from(&call, context)),
        libc::SYS_getsockname => call.reply(sockets::own_name(&call, context)),
        libc::SYS_ioctl => call.reply(lock(&context.terminals).open_peer(&call)),
        number if FileCall::covers(number) => files::answer(call, context),
        number if signals::CALLS.contains(&number) => signals::answer(call, context),
        _ => call.reply(metadata::apply(&call, context)),
    }
}
