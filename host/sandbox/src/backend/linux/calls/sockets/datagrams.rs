//! The UDP sockets of a command that has no UDP: just enough of them for a DNS client to reach the supervisor.
//!
//! When such a socket is aimed at a name server, it is replaced by one end of a Unix socket pair, which keeps the
//! bounds of messages and ignores the address that is sent with one. Nothing written to it leaves the supervisor.

use std::io::{self, Read, Write};
use std::net::{Ipv4Addr, Ipv6Addr, SocketAddr, TcpStream};
use std::os::fd::{AsFd, OwnedFd};
use std::sync::Arc;

use rustix::io::Errno;
use rustix::net::{AddressFamily, RecvFlags, SendFlags, SocketFlags, SocketType};

use super::refuse;
use crate::backend::linux::context::{TrapContext, in_background};
use crate::backend::linux::seccomp::listener::{Call, CallResponse};
use crate::backend::linux::socket_state::address::{self, Address};
use crate::backend::linux::socket_state::own::is_local;
use crate::backend::linux::socket_state::table::SocketState;
use crate::grants::network::Destination;
use crate::net::dns::{self, Lookup, MAX_QUERY_LEN};
use crate::net::resolver_files;

/// The port of loopback to which musl connects a UDP socket, to see whether an address family is set up.
const PROBED_PORT: u16 = 65535;

pub fn connect(call: &Call, address: SocketAddr, context: &Arc<TrapContext>) -> io::Result<CallResponse> {
    if is_local(address) && address.port() == PROBED_PORT {
        return Ok(CallResponse::Done);
    }
    if context.names.settings().is_server(address) {
        return lead_to_resolver(call, address, context).map(|()| CallResponse::Done);
    }
    // To sort a name's addresses, a resolver connects to each and sends nothing. It does without the answers.
    let host = address.ip().to_canonical();
    if context.names.has_told(host) || host.is_loopback() || !resolver_files::listed_names(host).is_empty() {
        return if context.denials.is_learning() { Ok(CallResponse::Continue) } else { Err(Errno::ACCESS.into()) };
    }
    refuse_udp(address, context)
}

/// Answers a `sendto` that names an address. Letting it go on is safe, since no socket of the command heeds one.
pub fn send_to(call: &Call, context: &Arc<TrapContext>) -> io::Result<CallResponse> {
    if let Some(SocketState::Datagram | SocketState::Resolver(_)) =
        call.socket().ok().and_then(|inode| context.made.get(inode))
    {
        let Address::Internet(address) = Address::of(call, 4)? else { return Err(Errno::AFNOSUPPORT.into()) };
        if !context.names.settings().is_server(address) {
            return refuse_udp(address, context);
        }
        lead_to_resolver(call, address, context)?;
    }
    Ok(CallResponse::Continue)
}

/// Answers `recvfrom` and `recvmsg`. Clients drop a reply that doesn't come from their server, so its address is
/// filled in first. The kernel leaves that in place, having none to give.
pub fn receive_from(call: &Call, context: &TrapContext) -> io::Result<CallResponse> {
    if let Some(server) = server_of(call, context) {
        // A `msghdr` starts with the buffer for the address, and its length.
        let (buffer, len_at) = match call.number {
            libc::SYS_recvfrom => (call.args[4], call.args[5]),
            _ => (u64::from_ne_bytes(read(call, call.args[1])?), call.args[1].wrapping_add(8)),
        };
        if buffer != 0 {
            write_address(call, server, buffer, len_at)?;
        }
    }
    Ok(CallResponse::Continue)
}

/// Answers `getsockname`. c-ares gives up on a socket whose own address is not an Internet one.
pub fn own_name(call: &Call, context: &TrapContext) -> io::Result<CallResponse> {
    let own = match server_of(call, context) {
        None => return Ok(CallResponse::Continue),
        Some(SocketAddr::V4(_)) => (Ipv4Addr::LOCALHOST, 0).into(),
        Some(SocketAddr::V6(_)) => (Ipv6Addr::LOCALHOST, 0).into(),
    };
    write_address(call, own, call.args[1], call.args[2]).map(|()| CallResponse::Done)
}

/// The name server that the socket of `call` seems to lead to, if it leads to the resolver.
fn server_of(call: &Call, context: &TrapContext) -> Option<SocketAddr> {
    match context.made.has_resolver().then(|| context.made.get(call.socket().ok()?))?? {
        SocketState::Resolver(server) => Some(server),
        _ => None,
    }
}

/// Gives the caller `address` as the kernel would: in `buffer`, whose length is at `len_at`.
fn write_address(call: &Call, address: SocketAddr, buffer: u64, len_at: u64) -> io::Result<()> {
    let bytes = address::encode(address);
    let room = u32::from_ne_bytes(read(call, len_at)?) as usize;
    call.write_bytes(buffer, &bytes[..bytes.len().min(room)])?;
    call.write_bytes(len_at, &(bytes.len() as u32).to_ne_bytes())
}

fn read<const N: usize>(call: &Call, address: u64) -> io::Result<[u8; N]> {
    call.read_bytes(address, N)?.try_into().map_err(|_| Errno::FAULT.into())
}

fn refuse_udp(address: SocketAddr, context: &TrapContext) -> io::Result<CallResponse> {
    refuse(context, format!("send UDP to {address}"), Destination::Any).map(|()| CallResponse::Continue)
}

/// Makes the socket of `call` one that the supervisor answers as `server`.
fn lead_to_resolver(call: &Call, server: SocketAddr, context: &Arc<TrapContext>) -> io::Result<()> {
    let mut inode = call.socket()?;
    if !matches!(context.made.get(inode), Some(SocketState::Resolver(_))) {
        let (theirs, ours) =
            rustix::net::socketpair(AddressFamily::UNIX, SocketType::SEQPACKET, SocketFlags::CLOEXEC, None)?;
        in_background(context, move |context| _ = serve_datagrams(&ours, context))?;
        call.replace_fd(call.args[0] as i32, theirs.as_fd())?;
        inode = rustix::fs::fstat(&theirs)?.st_ino;
    }
    context.made.set(inode, SocketState::Resolver(server));
    Ok(())
}

/// Answers each query on `socket`, until the command closes it.
fn serve_datagrams(socket: &OwnedFd, context: &TrapContext) -> io::Result<()> {
    let mut buffer = [0; MAX_QUERY_LEN];
    let mut last = None;
    while let (len @ 1.., _) = rustix::net::recv(socket, &mut buffer[..], RecvFlags::empty())? {
        if let Some(reply) = dns::reply(&buffer[..len], |name| look_up(name, &mut last, context)) {
            rustix::net::send(socket, &reply, SendFlags::NOSIGNAL)?;
        }
    }
    Ok(())
}

/// Answers each query of a client that speaks DNS over TCP, where a message follows its length.
pub fn serve_stream(mut client: TcpStream, context: &TrapContext) -> io::Result<()> {
    let mut buffer = [0; MAX_QUERY_LEN];
    let mut last = None;
    loop {
        let mut len = [0; 2];
        client.read_exact(&mut len)?;
        let query = buffer.get_mut(..u16::from_be_bytes(len).into()).ok_or(Errno::MSGSIZE)?;
        client.read_exact(query)?;
        let reply = dns::reply(query, |name| look_up(name, &mut last, context)).ok_or(Errno::INVAL)?;
        client.write_all(&[&(reply.len() as u16).to_be_bytes()[..], &reply].concat())?;
    }
}

/// Looks `name` up. A client asks for each family in turn, so the answer is kept in `last` for one more question.
fn look_up(name: &str, last: &mut Option<(String, Lookup)>, context: &TrapContext) -> Lookup {
    match last.take() {
        Some((asked, answer)) if asked == name => answer,
        _ => last.insert((name.into(), context.names.look_up(name))).1.clone(),
    }
}
