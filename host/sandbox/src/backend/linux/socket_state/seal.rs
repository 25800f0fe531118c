//! Makes a TCP port private to one command.
//!
//! The listener and each socket that connects to it get the same TCP signature key (RFC 2385), which only the
//! supervisor knows. The kernel drops every segment that isn't signed as its socket expects. So nobody else can
//! connect to the command, and the command can't reach whoever has the port after it.

use std::fs::File;
use std::io::{self, Read};
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};
use std::os::fd::{AsRawFd, OwnedFd};

use rustix::net::AddressFamily;

use super::address;
use crate::backend::linux::errors::checked;

const KEY_LEN: usize = 32;
/// `TCP_MD5SIG_FLAG_PREFIX`: the key is for a range of peers. With a prefix of length 0, that is all of them.
const FOR_PREFIX: u8 = 1;

/// The kernel's `tcp_md5sig`.
#[repr(C)]
struct KeyOption {
    peer: [u8; 128],
    flags: u8,
    prefix_len: u8,
    key_len: u16,
    interface: i32,
    key: [u8; 80],
}

#[derive(Clone, Copy)]
pub struct Seal([u8; KEY_LEN]);

impl Seal {
    pub fn new() -> io::Result<Seal> {
        let mut key = [0; KEY_LEN];
        File::open("/dev/urandom")?.read_exact(&mut key)?;
        Ok(Seal(key))
    }

    /// Has the socket sign all that it sends, and take nothing unsigned. It fails on a kernel without
    /// `CONFIG_TCP_MD5SIG`, or in FIPS mode.
    pub fn apply(&self, socket: &OwnedFd) -> io::Result<()> {
        let peers: &[IpAddr] = match rustix::net::sockopt::socket_domain(socket)? {
            // An IPv6 socket takes IPv4 connections too, and has a key for each family.
            AddressFamily::INET6 => &[Ipv6Addr::UNSPECIFIED.into(), Ipv4Addr::UNSPECIFIED.to_ipv6_mapped().into()],
            _ => &[Ipv4Addr::UNSPECIFIED.into()],
        };
        for peer in peers {
            let flags = FOR_PREFIX;
            let key_len = KEY_LEN as u16;
            let mut option = KeyOption { peer: [0; 128], flags, prefix_len: 0, key_len, interface: 0, key: [0; 80] };
            let peer = address::encode((*peer, 0).into());
            option.peer[..peer.len()].copy_from_slice(&peer);
            option.key[..KEY_LEN].copy_from_slice(&self.0);
            let socket = socket.as_raw_fd();
            let len = size_of::<KeyOption>() as libc::socklen_t;
            let option = (&raw const option).cast();
            // SAFETY: `option` points at `len` bytes, which the kernel only reads.
            checked(unsafe { libc::setsockopt(socket, libc::SOL_TCP, libc::TCP_MD5SIG_EXT, option, len) }.into())?;
        }
        Ok(())
    }
}
