//! Answers `bind` and `listen`.
//!
//! A command listens for anyone at a granted address, and at a socket file in a write grant. With no grant it may
//! take a port of the kernel's choice, where only it can connect.

use std::io;
use std::net::{Ipv4Addr, Ipv6Addr, SocketAddr};
use std::path::Path;
use std::sync::atomic::Ordering;

use rustix::io::Errno;
use rustix::net::AddressFamily;

use super::{never_granted, refuse, socket_file};
use crate::backend::linux::context::TrapContext;
use crate::backend::linux::seccomp::listener::{Call, CallResponse};
use crate::backend::linux::socket_state::address::Address;
use crate::backend::linux::socket_state::own::is_local;
use crate::backend::linux::socket_state::table::{HeldSocket, SocketState};
use crate::grants::network::{Destination, Host};
use crate::learn::{FileUse, note_file};
use crate::lock::lock;

pub fn bind(call: &Call, context: &TrapContext) -> io::Result<CallResponse> {
    let inode = call.socket()?;
    let address = Address::of(call, 1)?;
    match (context.made.get(inode), address) {
        (_, Address::Abstract) => return never_granted(context, inode, Errno::ACCESS),
        (Some(SocketState::Open(held)), Address::Unix(path)) => bind_file(call, &held, &path, context)?,
        (Some(SocketState::Open(held)), Address::Internet(address)) => bind_port(&held, address, context)?,
        (Some(SocketState::Datagram), Address::Internet(address)) => {
            if address.port() != 0 {
                refuse(context, format!("receive UDP on {address}"), Destination::Any)?;
            }
            if context.denials.is_learning() {
                return Ok(CallResponse::Continue);
            }
        }
        (Some(_), _) => return Err(Errno::INVAL.into()),
        // This is a netlink socket, or the whole network is granted. The command could swap the socket and the address
        // after this check, but one that is only bound receives nothing, and `listen` trusts no such address.
        (None, _) => return Ok(CallResponse::Continue),
    }
    Ok(CallResponse::Done)
}

fn bind_file(call: &Call, held: &HeldSocket, path: &Path, context: &TrapContext) -> io::Result<()> {
    socket_file::create(call, &held.socket, path, context)?;
    held.is_bound.store(true, Ordering::SeqCst);
    if let Some(file) = socket_file::find(call, &held.socket, path) {
        if context.denials.is_learning() {
            note_file(&context.denials, FileUse::Entry, &file.location()?);
        }
        if context.denials.is_learning() || file.is_within(&context.writable)? {
            lock(&context.own).add_file(file);
        }
    }
    if held.is_withheld {
        // A socket that is only bound could still connect.
        rustix::net::listen(&held.socket, libc::SOMAXCONN)?;
        context.made.set(call.socket()?, SocketState::Listening);
    }
    held.hand_over(call)
}

fn bind_port(held: &HeldSocket, address: SocketAddr, context: &TrapContext) -> io::Result<()> {
    let is_own = address.port() == 0 || (is_local(address) && lock(&context.own).has_port(address.port()));
    // It could else take the place of a server that is down, and be sent the real credential.
    if !is_own && context.network.brokers_port(address.port()) {
        return Err(Errno::ADDRINUSE.into());
    }
    if !is_own && !is_granted(address, context) {
        let wanted = Destination::from(address);
        refuse(context, format!("listen on {wanted}"), wanted)?;
    }
    if let Err(error) = rustix::net::bind(&held.socket, &address) {
        if error != Errno::ADDRINUSE {
            return Err(error.into());
        }
        // The supervisor itself may hold the port, for a socket that the command has closed.
        context.made.sweep();
        rustix::net::bind(&held.socket, &address)?;
    }
    let port = local_address(held)?.port();
    held.is_bound.store(port != 0, Ordering::SeqCst);
    if address.port() == 0 && port != 0 {
        lock(&context.own).add_port(port);
    }
    Ok(())
}

/// Answers `listen`. It is not trapped if the whole network is granted.
pub fn listen(call: &Call, context: &TrapContext) -> io::Result<CallResponse> {
    let inode = call.socket()?;
    let held = match context.made.get(inode) {
        Some(SocketState::Open(held)) if !held.has_dialled.load(Ordering::SeqCst) => held,
        Some(SocketState::Listening) => return Ok(CallResponse::Done),
        _ => return never_granted(context, inode, Errno::INVAL),
    };
    if held.family != AddressFamily::UNIX {
        admit_port(&held, context)?;
    }
    if !held.is_bound.load(Ordering::SeqCst) {
        return Err(Errno::INVAL.into());
    }
    rustix::net::listen(&held.socket, call.args[1] as i32)?;
    context.made.set(inode, SocketState::Listening);
    Ok(CallResponse::Done)
}

/// Checks that a TCP socket may listen at its address, and seals it unless that address is granted.
fn admit_port(held: &HeldSocket, context: &TrapContext) -> io::Result<()> {
    if !held.is_bound.load(Ordering::SeqCst) {
        // As the kernel does for a socket with no address.
        let is_six = held.family == AddressFamily::INET6;
        let any = if is_six { (Ipv6Addr::UNSPECIFIED, 0).into() } else { (Ipv4Addr::UNSPECIFIED, 0).into() };
        bind_port(held, any, context)?;
    }
    let address = local_address(held)?;
    if is_granted(address, context) {
        return Ok(());
    }
    if context.denials.is_learning() {
        // `bind` has noted a fixed port.
        if is_local(address) || !lock(&context.own).has_port(address.port()) {
            return Ok(());
        }
    } else if is_local(address) && lock(&context.own).seal(held, address).is_ok() {
        return Ok(());
    }
    let wanted = Destination::Endpoint { host: Host::Address(address.ip().to_canonical()), port: None };
    refuse(context, format!("listen on {}, at a port of the kernel's choice", address.ip()), wanted)
}

fn local_address(held: &HeldSocket) -> io::Result<SocketAddr> {
    Ok(rustix::net::getsockname(&held.socket)?.try_into()?)
}

fn is_granted(address: SocketAddr, context: &TrapContext) -> bool {
    context.network.opens(&address.into(), address.ip())
}
