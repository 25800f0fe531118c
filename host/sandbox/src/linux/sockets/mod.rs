//! Sockets, which the supervisor makes, binds and connects on a command's behalf.
//!
//! The supervisor keeps a second descriptor for each new socket, and makes the command's `connect`, `bind` and
//! `listen` through that, with its own copy of the address. So the socket keeps its options, its flags and its place
//! in an `epoll` set. Fetching the descriptor when it is needed would be simpler, but Docker refuses `pidfd_getfd`.
//!
//! With the whole network granted, the kernel runs a command's own `connect` to an Internet address. The command could
//! then swap in a Unix address, so it holds only a placeholder until a Unix socket has been connected or listens.

mod bind;
mod connect;
mod create;
mod datagrams;
mod socket_file;

use std::io;
use std::sync::Arc;

use rustix::io::Errno;

pub use self::bind::{bind, listen};
pub use self::connect::connect;
pub use self::create::create;
pub use self::datagrams::{own_name, receive_from, send_to};
use super::context::TrapContext;

/// The most connections that may be in the making, or be served by the supervisor, at once. Each takes a thread.
const MAX_THREADS: usize = 512;

/// Does `work` on a new thread, unless the command already keeps too many busy.
fn in_background(context: &Arc<TrapContext>, work: impl FnOnce(&TrapContext) + Send + 'static) -> io::Result<()> {
    if Arc::strong_count(context) > MAX_THREADS {
        return Err(Errno::AGAIN.into());
    }
    let context = context.clone();
    std::thread::Builder::new().spawn(move || work(&context)).map(drop)
}

/// Notes that the command was refused `action` for want of the network grant `wanted`, and returns its error.
fn refuse(context: &TrapContext, action: String, wanted: impl ToString) -> io::Error {
    context.denials.record(action, "network", wanted.to_string());
    Errno::ACCESS.into()
}
