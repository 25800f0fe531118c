//! Where a command listens itself. It may connect there with no grant.

use std::collections::HashSet;
use std::io;
use std::net::{IpAddr, SocketAddr};
use std::os::fd::{AsRawFd, OwnedFd};

use rustix::event::epoll;
use rustix::net::AddressFamily;

use super::seal::Seal;
use super::table::HeldSocket;
use crate::backend::linux::seccomp::pinned::Pinned;

/// The most socket files that are remembered. Each takes a descriptor of the supervisor.
const MAX_FILES: usize = 256;

/// One command's private ports and socket files.
#[derive(Default)]
pub struct OwnListeners {
    /// The ports that the kernel has chosen for it. A program often closes one, and passes its number to a server.
    ports: HashSet<u16>,
    /// Its key, and an `epoll` set of its sealed listeners. The set doesn't keep them open, and loses each when the
    /// command closes it.
    sealed: Option<(Seal, OwnedFd)>,
    /// Its socket files. Holding each keeps its inode's number from going to another file.
    files: Vec<Pinned>,
}

impl OwnListeners {
    pub fn add_port(&mut self, port: u16) {
        self.ports.insert(port);
    }

    pub fn has_port(&self, port: u16) -> bool {
        self.ports.contains(&port)
    }

    /// Makes a socket that is about to listen at `address` private to the command.
    pub fn seal(&mut self, held: &HeldSocket, address: SocketAddr) -> io::Result<()> {
        let (seal, listeners) = match &mut self.sealed {
            Some(sealed) => sealed,
            none => none.insert((Seal::new()?, epoll::create(epoll::CreateFlags::CLOEXEC)?)),
        };
        seal.apply(&held.socket)?;
        let takes_both = held.family == AddressFamily::INET6
            && address.ip().is_unspecified()
            && !rustix::net::sockopt::ipv6_v6only(&held.socket)?;
        let label = Label::of(address).0 | if takes_both { Label::IPV4 } else { 0 };
        match epoll::add(listeners, &held.socket, epoll::EventData::new_u64(label), epoll::EventFlags::empty()) {
            Ok(()) | Err(rustix::io::Errno::EXIST) => Ok(()),
            Err(error) => Err(error.into()),
        }
    }

    /// The key with which to connect to `address`, if one of the command's sealed listeners is there now.
    pub fn seal_for(&self, address: SocketAddr) -> Option<Seal> {
        let (seal, listeners) = self.sealed.as_ref().filter(|_| is_local(address) && self.has_port(address.port()))?;
        let listing = std::fs::read_to_string(format!("/proc/self/fdinfo/{}", listeners.as_raw_fd())).ok()?;
        let labels = listing.lines().filter_map(|line| line.split_once("data:")?.1.split_whitespace().next());
        let mut labels = labels.filter_map(|label| u64::from_str_radix(label, 16).ok());
        labels.any(|label| Label(label).takes(Label::of(address))).then_some(*seal)
    }

    pub fn add_file(&mut self, file: Pinned) {
        self.files.retain(Pinned::has_name);
        if self.files.len() == MAX_FILES {
            self.files.remove(0);
        }
        self.files.push(file);
    }

    pub fn has_file(&self, file: &Pinned) -> bool {
        let identity = |file: &Pinned| rustix::fs::fstat(&file.0).ok().map(|file| (file.st_dev, file.st_ino));
        identity(file).is_some_and(|wanted| self.files.iter().any(|own| identity(own) == Some(wanted)))
    }
}

/// Whether `address` leads to this machine's loopback, as the unspecified address does too.
pub fn is_local(address: SocketAddr) -> bool {
    let host = address.ip().to_canonical();
    host.is_loopback() || host.is_unspecified()
}

/// A local address, packed into the 64 bits that `epoll` keeps for a descriptor: its port, a bit for each family,
/// and from bit 32 its IPv4 address.
#[derive(Clone, Copy)]
struct Label(u64);

impl Label {
    const IPV4: u64 = 1 << 16;
    const IPV6: u64 = 1 << 17;

    fn of(address: SocketAddr) -> Label {
        Label(match address.ip().to_canonical() {
            IpAddr::V4(host) => u64::from(host.to_bits()) << 32 | Label::IPV4 | u64::from(address.port()),
            IpAddr::V6(_) => Label::IPV6 | u64::from(address.port()),
        })
    }

    fn takes(self, wanted: Label) -> bool {
        let host = self.0 >> 32;
        let wanted_host = wanted.0 >> 32;
        self.0 as u16 == wanted.0 as u16
            && self.0 & wanted.0 & (Label::IPV4 | Label::IPV6) != 0
            && (host == wanted_host || host == 0 || wanted_host == 0)
    }
}
