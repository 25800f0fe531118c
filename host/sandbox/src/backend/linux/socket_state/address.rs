//! The socket address that a trapped call names.

use std::ffi::OsStr;
use std::io;
use std::net::{Ipv4Addr, Ipv6Addr, SocketAddr};
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;

use rustix::io::Errno;

use crate::backend::linux::seccomp::listener::Call;

/// The size of `sockaddr_storage`.
const MAX_LEN: usize = 128;

pub enum Address {
    /// An IPv4 or IPv6 address, and a port.
    Internet(SocketAddr),
    Unix(PathBuf),
    /// A Unix socket's name that is no file, and that no grant can name.
    Abstract,
    Other,
}

impl Address {
    /// Copies the address that argument number `index` points at. The next argument is its length.
    pub fn of(call: &Call, index: usize) -> io::Result<Address> {
        let len = call.args[index + 1] as u32 as usize;
        if !(2..=MAX_LEN).contains(&len) {
            return Err(Errno::INVAL.into());
        }
        let mut bytes = call.read_bytes(call.args[index], len)?;
        bytes.resize(MAX_LEN + 1, 0);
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

/// `address` as the kernel's `sockaddr_in` or `sockaddr_in6`.
pub fn encode(address: SocketAddr) -> Vec<u8> {
    let head = |family: i32| [(family as u16).to_ne_bytes(), address.port().to_be_bytes()].concat();
    match address {
        SocketAddr::V4(v4) => [&head(libc::AF_INET)[..], &v4.ip().octets(), &[0; 8]].concat(),
        SocketAddr::V6(v6) => [&head(libc::AF_INET6)[..], &[0; 4], &v6.ip().octets(), &[0; 4]].concat(),
    }
}
