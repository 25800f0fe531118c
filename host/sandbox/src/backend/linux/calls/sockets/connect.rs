//! Answers `connect`. Unless the whole network is granted, the kernel never runs a command's own.

use std::io;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr, TcpListener, TcpStream};
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::Ordering;

use rustix::event::{PollFd, PollFlags, Timespec};
use rustix::fs::OFlags;
use rustix::io::Errno;
use rustix::net::sockopt::Timeout;
use rustix::net::{AddressFamily, SocketAddrUnix, SocketFlags, SocketType};

use super::{datagrams, never_granted, refuse};
use crate::backend::linux::context::{TrapContext, in_background};
use crate::backend::linux::seccomp::interruption::interruptibly;
use crate::backend::linux::seccomp::listener::{Call, CallResponse};
use crate::backend::linux::seccomp::pinned::Pinned;
use crate::backend::linux::socket_state::address::Address;
use crate::backend::linux::socket_state::own::is_local;
use crate::backend::linux::socket_state::table::{HeldSocket, SocketState, open_sockets};
use crate::grants::network::Host;
use crate::lock::lock;
use crate::net::names::ConnectMethod;
use crate::net::proxy;

/// Where the C library tries a socket for every look-up, and does without it.
const OPTIONAL_SOCKETS: &[&str] =
    &["/run/nscd/", "/run/systemd/userdb/", "/run/systemd/resolve/", "/run/avahi-daemon/"];

#[derive(Clone)]
enum Peer {
    Internet(SocketAddr),
    Unix(Arc<Pinned>),
}

/// What the supervisor does with a connection that it takes itself.
enum Service {
    Proxy,
    Resolver,
    Relay(Host, u16),
}

struct Dial {
    inode: u64,
    held: Arc<HeldSocket>,
    peer: Peer,
    /// Where the supervisor waits for it, if it is the peer.
    service: Option<(TcpListener, Service)>,
}

/// Answers `connect`. A thread makes the connection, since that can take long.
pub fn connect(call: Call, context: &Arc<TrapContext>) {
    match decide(&call, context) {
        Ok(Admission::Answer(response)) => call.reply(Ok(response)),
        Ok(Admission::Make(connection)) => {
            let call = Arc::new(call);
            let waiting = call.clone();
            if let Err(error) = in_background(context, move |context| connection.make(&call, context)) {
                waiting.reply(Err(error));
            }
        }
        Err(error) => call.reply(Err(error)),
    }
}

enum Admission {
    Answer(CallResponse),
    Make(Dial),
}

fn decide(call: &Call, context: &Arc<TrapContext>) -> io::Result<Admission> {
    let inode = call.socket()?;
    let address = Address::of(call, 1)?;
    let (held, address) = match (context.made.get(inode), address) {
        // The command could swap in a Unix address after this check, but it holds no Unix socket that can connect.
        (_, Address::Internet(_) | Address::Other) if context.network.is_open() => {
            return Ok(Admission::Answer(CallResponse::Continue));
        }
        (Some(SocketState::Open(held)), address) => (held, address),
        (Some(SocketState::Datagram | SocketState::Resolver(_)), Address::Internet(address)) => {
            return datagrams::connect(call, address, context).map(Admission::Answer);
        }
        (Some(SocketState::Connected { is_reported: false }), _) => {
            context.made.set(inode, SocketState::Connected { is_reported: true });
            return Ok(Admission::Answer(CallResponse::Done));
        }
        (Some(SocketState::Datagram), _) if context.denials.is_learning() => {
            return Ok(Admission::Answer(CallResponse::Continue));
        }
        (_, Address::Abstract | Address::Other) => {
            return never_granted(context, inode, Errno::ACCESS).map(Admission::Answer);
        }
        _ => return never_granted(context, inode, Errno::ISCONN).map(Admission::Answer),
    };
    let (peer, service) = match (address, held.family == AddressFamily::UNIX) {
        (Address::Unix(path), true) => (Peer::Unix(Arc::new(admit_file(call, &path, context)?)), None),
        (Address::Internet(address), false) => match admit_address(&held, real_target(address), context)? {
            None => (Peer::Internet(real_target(address)), None),
            Some(service) => {
                let listener = service_listener()?;
                let mut own = listener.local_addr()?;
                if address.is_ipv6() {
                    own.set_ip(Ipv4Addr::LOCALHOST.to_ipv6_mapped().into());
                }
                (Peer::Internet(own), Some((listener, service)))
            }
        },
        (Address::Abstract | Address::Other, _) => {
            return never_granted(context, inode, Errno::ACCESS).map(Admission::Answer);
        }
        _ => return Err(Errno::AFNOSUPPORT.into()),
    };
    held.has_dialled.store(true, Ordering::SeqCst);
    Ok(Admission::Make(Dial { inode, held, peer, service }))
}

/// Linux takes a connection to the unspecified address to this machine. A grant of that address is for listening,
/// and must not open every local port, so it is judged and dialled as loopback.
fn real_target(mut address: SocketAddr) -> SocketAddr {
    match (address.ip(), address.ip().to_canonical()) {
        (_, host) if !host.is_unspecified() => {}
        (IpAddr::V4(_), _) => address.set_ip(Ipv4Addr::LOCALHOST.into()),
        (_, IpAddr::V4(_)) => address.set_ip(Ipv4Addr::LOCALHOST.to_ipv6_mapped().into()),
        (_, IpAddr::V6(_)) => address.set_ip(Ipv6Addr::LOCALHOST.into()),
    }
    address
}

/// Checks a TCP connection. Returns the service that takes it, unless it goes to `address` itself.
fn admit_address(held: &HeldSocket, address: SocketAddr, context: &TrapContext) -> io::Result<Option<Service>> {
    if (address.ip().to_canonical(), address.port()) == (proxy::ADDRESS.ip(), proxy::ADDRESS.port()) {
        return Ok(Some(Service::Proxy));
    }
    let own = lock(&context.own);
    if let Some(seal) = own.seal_for(address) {
        return seal.apply(&held.socket).map(|()| None);
    }
    let is_server = || context.names.settings().is_server(address);
    let is_own = is_local(address) && own.has_port(address.port());
    let passage = match context.denials.is_learning() {
        false => context.names.route(address),
        true if is_server() => return Ok(Some(Service::Resolver)),
        true if is_own => ConnectMethod::Direct,
        true => {
            let (passage, needs) = context.names.learn(address);
            needs.into_iter().try_for_each(|wanted| refuse(context, format!("connect to {wanted}"), wanted))?;
            passage
        }
    };
    match passage {
        ConnectMethod::Direct => Ok(None),
        ConnectMethod::Relayed(host) => Ok(Some(Service::Relay(host, address.port()))),
        ConnectMethod::Refused(_) if is_server() => Ok(Some(Service::Resolver)),
        // The command's server isn't there yet, or has gone. Whoever has the port now is none of its business.
        ConnectMethod::Refused(_) if is_own => Err(Errno::CONNREFUSED.into()),
        ConnectMethod::Refused(wanted) => refuse(context, format!("connect to {wanted}"), wanted).map(|()| None),
    }
}

/// Opens the port on which the supervisor serves one connection of the command's.
fn service_listener() -> io::Result<TcpListener> {
    let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0))?;
    // Where BBR is the default, its timers space the packets out even on loopback, which slows a download by half.
    // Reno has none, and every user may choose it. A connection inherits this: set later, the timers would stay.
    _ = rustix::net::sockopt::set_tcp_congestion(&listener, "reno");
    Ok(listener)
}

/// Finds the socket file at `path`, and checks that it is granted or the command's own.
fn admit_file(call: &Call, path: &Path, context: &TrapContext) -> io::Result<Pinned> {
    let file = call.pin(libc::AT_FDCWD, path, true)?;
    let location = file.location()?;
    if let Some(hole) = context.denied_paths.holding(&location) {
        return Err(context.refuse_denied(&location, hole));
    }
    if file.is_within(&context.sockets)? || lock(&context.own).has_file(&file) {
        return Ok(file);
    }
    // These stay closed while grants are being learnt, too: a name that they resolved would go unseen.
    if OPTIONAL_SOCKETS.iter().any(|folder| location.starts_with(folder)) {
        return Err(Errno::ACCESS.into());
    }
    let location = location.display().to_string();
    context.denials.refuse(format!("connect to the socket {location}"), "sockets", location).map(|()| file)
}

impl Peer {
    /// Connects `held` to this peer, as the command's own `call` would. It lets go of `held` when it returns.
    fn connect(self, held: Arc<HeldSocket>, call: &Call) -> io::Result<()> {
        let is_blocking = !rustix::fs::fcntl_getfl(&held.socket).is_ok_and(|flags| flags.contains(OFlags::NONBLOCK));
        let attempt = move || match &self {
            Peer::Internet(address) => Ok(rustix::net::connect(&held.socket, address)?),
            Peer::Unix(file) => Ok(rustix::net::connect(&held.socket, &SocketAddrUnix::new(file.handle())?)?),
        };
        if is_blocking { interruptibly(call, attempt) } else { attempt() }
    }
}

impl Dial {
    /// Connects the socket, replies to `call`, and serves the connection if the supervisor is its peer.
    fn make(self, call: &Call, context: &TrapContext) {
        let Dial { inode, held, peer, service } = self;
        let result = peer.connect(held.clone(), call);
        let is_connected = result.is_ok();
        // Another thread is already waiting for a connection that was under way.
        let is_repeat = result.as_ref().is_err_and(|error| error.raw_os_error() == Some(libc::EALREADY));
        if is_connected {
            context.made.set(inode, SocketState::Connected { is_reported: true });
        }
        let source = rustix::net::getsockname(&held.socket).and_then(SocketAddr::try_from);
        call.reply(result.and_then(|()| held.hand_over(call)).map(|()| CallResponse::Done));
        if is_repeat || !(is_connected || (!held.is_withheld && connects_later(&held, inode))) {
            return;
        }
        // From here on the supervisor's descriptor would only keep the peer from seeing the command's `close`.
        context.made.note_connected(inode);
        drop(held);
        if let (Some((listener, service)), Ok(source)) = (service, source) {
            _ = service.serve(listener, source, context);
        }
    }
}

/// Waits for a connection that is under way, for as long as the command has the socket. Returns whether it was made.
fn connects_later(held: &HeldSocket, inode: u64) -> bool {
    let second = Timespec { tv_sec: 1, tv_nsec: 0 };
    while rustix::event::poll(&mut [PollFd::new(&held.socket, PollFlags::OUT)], Some(&second)) == Ok(0) {
        if !open_sockets().any(|open| open == inode) {
            _ = rustix::net::shutdown(&held.socket, rustix::net::Shutdown::Both);
            return false;
        }
    }
    // Reading `SO_ERROR` would take the error away from the command.
    rustix::net::getpeername(&held.socket).is_ok()
}

impl Service {
    /// Takes the connection from `source` off `listener`, and serves it to its end.
    fn serve(self, listener: TcpListener, source: SocketAddr, context: &TrapContext) -> io::Result<()> {
        rustix::net::sockopt::set_socket_timeout(&listener, Timeout::Recv, Some(proxy::CONNECT_TIMEOUT))?;
        let client = loop {
            // Another local process may have connected first.
            let (client, peer) = listener.accept()?;
            if (peer.ip(), peer.port()) == (source.ip().to_canonical(), source.port()) {
                break client;
            }
        };
        drop(listener);
        client.set_read_timeout(None)?;
        match self {
            Service::Proxy => proxy::serve(client, context.names.rules(), &context.denials, |to| dial_own(to, context)),
            Service::Resolver => datagrams::serve_stream(client, context),
            Service::Relay(host, port) => proxy::relay(&client, host, port, context.names.rules()),
        }
    }
}

/// Connects the proxy to `address`, if that is a private port of the command's own.
fn dial_own(address: SocketAddr, context: &TrapContext) -> Option<io::Result<TcpStream>> {
    let own = lock(&context.own);
    let Some(seal) = own.seal_for(address) else {
        if context.denials.is_learning() {
            return (is_local(address) && own.has_port(address.port())).then(|| TcpStream::connect(address));
        }
        let is_closed = is_local(address) && own.has_port(address.port()) && !context.network.covers(&address.into());
        return is_closed.then(|| Err(Errno::CONNREFUSED.into()));
    };
    drop(own);
    let dial = || {
        let family = if address.is_ipv4() { AddressFamily::INET } else { AddressFamily::INET6 };
        let socket = rustix::net::socket_with(family, SocketType::STREAM, SocketFlags::CLOEXEC, None)?;
        seal.apply(&socket)?;
        rustix::net::connect(&socket, &address)?;
        Ok(socket.into())
    };
    Some(dial())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_connection_that_the_supervisor_serves_is_not_paced() {
        let listener = service_listener().unwrap();
        let _command = TcpStream::connect(listener.local_addr().unwrap()).unwrap();
        let (served, _) = listener.accept().unwrap();
        assert_eq!(rustix::net::sockopt::tcp_congestion(&served).unwrap(), "reno");
    }
}
