//! Answers `socket`.

use std::io;
use std::sync::Arc;

use rustix::io::Errno;
use rustix::net::{AddressFamily, SocketFlags, SocketType};

use crate::backend::linux::context::TrapContext;
use crate::backend::linux::seccomp::listener::{Call, CallResponse};
use crate::backend::linux::socket_state::table::{HeldSocket, SocketState};

/// Answers `socket`, for the kinds that the filter traps: TCP, UDP, and Unix sockets that have connections.
pub fn create(call: &Call, context: &TrapContext) -> io::Result<CallResponse> {
    let family = AddressFamily::from_raw(call.args[0] as u16);
    let kind = call.args[1] as i32;
    if kind & !(0xf | libc::SOCK_NONBLOCK | libc::SOCK_CLOEXEC) != 0 {
        return Err(Errno::INVAL.into());
    }
    context.made.sweep_if_due();
    let flags = SocketFlags::CLOEXEC | SocketFlags::from_bits_truncate((kind & libc::SOCK_NONBLOCK) as u32);
    let make = |kind| rustix::net::socket_with(family, kind, flags, None);
    let (fd, state) = match kind & 0xf {
        libc::SOCK_DGRAM if context.denials.is_learning() => (make(SocketType::DGRAM)?, SocketState::Datagram),
        // A real UDP socket can send anywhere, by calls whose address a filter can't see. An unconnected TCP socket
        // sends nothing, and takes the same options.
        libc::SOCK_DGRAM => (make(SocketType::STREAM)?, SocketState::Datagram),
        kind => {
            let socket = make(SocketType::from_raw(kind as u32))?;
            let is_withheld = context.network.is_open();
            let fd = match is_withheld {
                // An end of a pair counts as connected for good, so the command can't connect it anywhere.
                true => rustix::net::socketpair(AddressFamily::UNIX, SocketType::STREAM, flags, None)?.0,
                false => socket.try_clone()?,
            };
            let held = HeldSocket { socket, family, is_withheld, is_bound: false.into(), has_dialled: false.into() };
            (fd, SocketState::Open(Arc::new(held)))
        }
    };
    context.made.set(rustix::fs::fstat(&fd)?.st_ino, state);
    Ok(CallResponse::Descriptor { fd, close_on_exec: kind & libc::SOCK_CLOEXEC != 0 })
}
