//! Sockets, made by the supervisor on a command's behalf.
//!
//! Unless the whole network is granted, the kernel never runs a command's own `connect` or `listen`.
//! A granted `connect` or `bind` swaps in a socket that the supervisor has connected or made to
//! listen, and that can't be pointed elsewhere.

use std::ffi::OsStr;
use std::io;
use std::net::{Ipv4Addr, Ipv6Addr, SocketAddr, TcpListener, TcpStream};
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;
use std::sync::{Arc, PoisonError};

use rustix::io::Errno;
use rustix::net::{AddressFamily, SocketAddrUnix, SocketFlags, SocketType};

use super::context::TrapContext;
use super::listener::{Call, CallResponse};
use super::ruleset;
use crate::network::Destination;
use crate::proxy;

/// The most connections that may be in the making, or go through the proxy, at once. Each takes a thread of the
/// supervisor.
const MAX_CONNECTIONS: usize = 512;

/// The socket address that a `connect` or `bind` names.
enum Address {
    Internet(SocketAddr),
    Unix(PathBuf),
    Abstract,
    Other,
}

impl Address {
    fn of(call: &Call) -> io::Result<Address> {
        let len = Some(call.args[2] as u32 as usize).filter(|len| (2..=128).contains(len)).ok_or(Errno::INVAL)?;
        let mut bytes = call.read_bytes(call.args[1], len)?;
        bytes.resize(129, 0);
        let port = u16::from_be_bytes([bytes[2], bytes[3]]);
        Ok(match i32::from(u16::from_ne_bytes([bytes[0], bytes[1]])) {
            libc::AF_INET => {
                Address::Internet((Ipv4Addr::from(std::array::from_fn::<u8, 4, _>(|i| bytes[4 + i])), port).into())
            }
            libc::AF_INET6 => {
                Address::Internet((Ipv6Addr::from(std::array::from_fn::<u8, 16, _>(|i| bytes[8 + i])), port).into())
            }
            libc::AF_UNIX => match bytes[2..].split(|&byte| byte == 0).next() {
                Some(path @ [_, ..]) => Address::Unix(OsStr::from_bytes(path).into()),
                _ => Address::Abstract,
            },
            _ => Address::Other,
        })
    }
}

/// Answers `socket(AF_UNIX)` with one end of a socket pair, which a granted `connect` or `bind` later replaces.
/// Such an end counts as connected for good, so the command can't connect it anywhere itself.
pub fn unix_placeholder(call: &Call) -> io::Result<CallResponse> {
    let kind = call.args[1] as i32;
    let flags = if kind & libc::SOCK_NONBLOCK == 0 {
        SocketFlags::CLOEXEC
    } else {
        SocketFlags::CLOEXEC | SocketFlags::NONBLOCK
    };
    let (fd, _) = rustix::net::socketpair(AddressFamily::UNIX, SocketType::STREAM, flags, None)?;
    Ok(CallResponse::Descriptor { fd, close_on_exec: kind & libc::SOCK_CLOEXEC != 0 })
}

/// Answers `connect`: makes the connection if it is granted, and gives the command the socket. It does so from
/// a thread, since connecting can take long.
pub fn connect(call: Call, context: &Arc<TrapContext>) {
    let address = match Address::of(&call) {
        // The command could swap in a Unix address after this check, but it holds no Unix socket
        // that can connect.
        Ok(Address::Internet(_) | Address::Other) if context.network.is_open() => {
            return call.reply(Ok(CallResponse::Continue));
        }
        Ok(_) if Arc::strong_count(context) > MAX_CONNECTIONS => return call.reply(Err(Errno::AGAIN.into())),
        Ok(address) => address,
        Err(error) => return call.reply(Err(error)),
    };
    let (call, context) = (Arc::new(call), context.clone());
    let waiting = call.clone();
    let answer = move || match address {
        Address::Internet(address) if canonical(address) == proxy::ADDRESS => connect_to_proxy(&call, &context),
        Address::Internet(address) => {
            call.reply(connect_tcp(address, &context).and_then(|socket| install(&call, socket)))
        }
        Address::Unix(path) => {
            call.reply(connect_unix(&call, path, &context).and_then(|socket| install(&call, socket)))
        }
        Address::Abstract | Address::Other => call.reply(Err(Errno::ACCESS.into())),
    };
    if let Err(error) = std::thread::Builder::new().spawn(answer) {
        waiting.reply(Err(error));
    }
}

fn canonical(address: SocketAddr) -> SocketAddr {
    SocketAddr::new(address.ip().to_canonical(), address.port())
}

/// Puts `socket` in place of the one that `call` was made on.
fn install(call: &Call, socket: impl AsFd) -> io::Result<CallResponse> {
    call.replace_fd(call.args[0] as i32, socket.as_fd()).map(|()| CallResponse::Done)
}

fn require_grant(verb: &str, address: SocketAddr, context: &TrapContext) -> io::Result<()> {
    let wanted = Destination::from(address);
    if context.network.opens(&wanted, address.ip()) {
        return Ok(());
    }
    context.denials.record(format!("{verb} {wanted}"), "network", wanted.to_string());
    Err(Errno::ACCESS.into())
}

fn connect_tcp(address: SocketAddr, context: &TrapContext) -> io::Result<TcpStream> {
    require_grant("connect to", address, context)?;
    let stream = TcpStream::connect_timeout(&address, proxy::CONNECT_TIMEOUT)?;
    // Options set on the command's own socket are lost, and this is the one that clients rely on.
    stream.set_nodelay(true)?;
    Ok(stream)
}

fn connect_to_proxy(call: &Call, context: &TrapContext) {
    match tcp_pair() {
        Ok((theirs, ours)) => {
            call.reply(install(call, theirs));
            _ = proxy::serve(ours, &context.network, &context.denials);
        }
        Err(error) => call.reply(Err(error)),
    }
}

/// Two TCP sockets that are connected to each other: the command's, and the proxy's.
fn tcp_pair() -> io::Result<(TcpStream, TcpStream)> {
    let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0))?;
    let theirs = TcpStream::connect(listener.local_addr()?)?;
    loop {
        // Another local process may have connected first.
        let (ours, peer) = listener.accept()?;
        if peer == theirs.local_addr()? {
            theirs.set_nodelay(true)?;
            ours.set_nodelay(true)?;
            return Ok((theirs, ours));
        }
    }
}

fn connect_unix(call: &Call, path: PathBuf, context: &TrapContext) -> io::Result<OwnedFd> {
    let file = call.pin(libc::AT_FDCWD, &path, true)?;
    if !file.is_within(&context.sockets)? {
        let location = file.location()?.display().to_string();
        // The C library tries these for every look-up, and does without them.
        if !["/run/nscd/", "/run/systemd/userdb/"].iter().any(|folder| location.starts_with(folder)) {
            context.denials.record(format!("connect to the socket {location}"), "sockets", location);
        }
        return Err(Errno::ACCESS.into());
    }
    let address = SocketAddrUnix::new(file.handle())?;
    let attempt = |kind| {
        let socket = rustix::net::socket_with(AddressFamily::UNIX, kind, SocketFlags::CLOEXEC, None)?;
        rustix::net::connect(&socket, &address).map(|()| socket)
    };
    Ok(attempt(SocketType::STREAM)
        .or_else(|error| if error == Errno::PROTOTYPE { attempt(SocketType::SEQPACKET) } else { Err(error) })?)
}

/// Answers `bind`: if the address is granted, gives the command a socket that already listens there.
pub fn bind(call: &Call, context: &TrapContext) -> io::Result<CallResponse> {
    match Address::of(call)? {
        Address::Unix(path) => install_listener(call, context, listen_unix(call, path, context)?),
        Address::Abstract => Err(Errno::ACCESS.into()),
        // Port 0 is a client choosing its source, or a library probing for IPv6.
        Address::Internet(address) if !context.network.is_open() && address.port() != 0 => {
            require_grant("listen on", address, context)?;
            install_listener(call, context, TcpListener::bind(address)?)
        }
        // The command could swap the address after this check, but `listen` is trapped too, and a
        // socket that is only bound receives nothing.
        Address::Internet(_) | Address::Other => Ok(CallResponse::Continue),
    }
}

fn install_listener(call: &Call, context: &TrapContext, socket: impl AsFd) -> io::Result<CallResponse> {
    context.listening.lock().unwrap_or_else(PoisonError::into_inner).insert(rustix::fs::fstat(&socket)?.st_ino);
    install(call, socket)
}

/// Answers `listen`. It succeeds, with nothing to do, on a socket from a granted `bind`, and is refused on any
/// other.
pub fn listen(call: &Call, context: &TrapContext) -> io::Result<CallResponse> {
    let socket = rustix::fs::stat(call.proc_path(&format!("fd/{}", call.args[0] as i32))).map_err(|_| Errno::BADF)?;
    if context.listening.lock().unwrap_or_else(PoisonError::into_inner).contains(&socket.st_ino) {
        return Ok(CallResponse::Done);
    }
    context.denials.record("listen on a port of the kernel's choice".into(), "network", "*".into());
    Err(Errno::ACCESS.into())
}

/// Binds from a thread under the command's own Landlock rules, so the kernel judges the path.
/// It listens at once, because a socket that is only bound could still connect.
fn listen_unix(call: &Call, path: PathBuf, context: &TrapContext) -> io::Result<std::os::unix::net::UnixListener> {
    let cwd = call.pin(libc::AT_FDCWD, "".as_ref(), true)?;
    let listen = || {
        ruleset::enforce(&context.ruleset)?;
        std::os::unix::net::UnixListener::bind(cwd.handle().join(&path))
    };
    std::thread::scope(|threads| {
        std::thread::Builder::new().spawn_scoped(threads, listen)?.join().map_err(|_| Errno::ACCESS)?
    })
}
