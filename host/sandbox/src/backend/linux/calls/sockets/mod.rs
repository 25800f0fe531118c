//! Sockets, which the supervisor makes, binds and connects on a command's behalf.
//!
//! The supervisor keeps a second descriptor for each new socket, and makes the command's `connect`, `bind` and
//! `listen` through that, with its own copy of the address. So the socket keeps its options, its flags and its place
//! in an `epoll` set. Fetching the descriptor when it is needed would be simpler, but Docker refuses `pidfd_getfd`.
//!
//! With the whole network granted, the kernel runs a command's own `connect` to an Internet address. The command could
//! then swap in a Unix address, so it holds only a placeholder until a Unix socket has been connected or listens.

pub mod bind;
pub mod connect;
pub mod create;
mod datagrams;
mod socket_file;

use std::io;

use rustix::io::Errno;

pub use self::bind::{bind, listen};
pub use self::connect::connect;
pub use self::create::create;
pub use self::datagrams::{own_name, receive_from, send_to};
use crate::backend::linux::context::TrapContext;
use crate::backend::linux::seccomp::listener::CallResponse;

/// Notes that `action` takes the network grant `wanted`, and refuses it unless grants are being learnt.
fn refuse(context: &TrapContext, action: String, wanted: impl ToString) -> io::Result<()> {
    context.denials.refuse(action, "network", wanted.to_string())
}

/// Answers a call on the socket `inode` that no grant could allow. It is left to the kernel while grants are being
/// learnt.
fn never_granted(context: &TrapContext, inode: u64, error: Errno) -> io::Result<CallResponse> {
    if !context.denials.is_learning() {
        return Err(error.into());
    }
    context.made.forget(inode);
    Ok(CallResponse::Continue)
}
