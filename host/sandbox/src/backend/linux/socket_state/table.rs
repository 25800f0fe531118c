//! The sockets that the supervisor has made for a command, by the inode under which the command holds each.

use std::collections::{HashMap, HashSet};
use std::io;
use std::net::SocketAddr;
use std::os::fd::{AsFd, OwnedFd};
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::sync::{Arc, Mutex};

use rustix::net::AddressFamily;

use crate::backend::linux::seccomp::listener::Call;
use crate::backend::process_tree;
use crate::lock::lock;

/// How many sockets are made between two looks for those that the command has closed.
const SWEEP_INTERVAL: usize = 128;

/// A socket that is neither connected nor listening, and that the supervisor therefore keeps open too.
pub struct HeldSocket {
    /// The supervisor's descriptor.
    pub socket: OwnedFd,
    pub family: AddressFamily,
    /// Whether the command holds a placeholder, and not this socket.
    pub is_withheld: bool,
    /// Whether the supervisor has given it a path or a port, which `bind` can then no longer change.
    pub is_bound: AtomicBool,
    /// Whether the supervisor has tried to connect it. A connection that fails can take its address away again.
    pub has_dialled: AtomicBool,
}

impl HeldSocket {
    /// Makes sure that the command has the socket itself, under the descriptor that `call` was made on.
    pub fn hand_over(&self, call: &Call) -> io::Result<()> {
        if self.is_withheld { call.replace_fd(call.args[0] as i32, self.socket.as_fd()) } else { Ok(()) }
    }
}

#[derive(Clone)]
pub enum SocketState {
    /// It can still be bound, connected or made to listen.
    Open(Arc<HeldSocket>),
    Connected {
        /// Whether a `connect` has said so. The kernel says it once, and then `EISCONN`.
        is_reported: bool,
    },
    Listening,
    /// The command takes it for a UDP socket, and has not used it yet.
    Datagram,
    /// It leads to the supervisor's resolver, which the command takes for this name server.
    Resolver(SocketAddr),
}

#[derive(Default)]
pub struct SocketTable {
    states: Mutex<HashMap<u64, SocketState>>,
    made: AtomicUsize,
    has_resolver: AtomicBool,
}

impl SocketTable {
    /// The state of the socket `inode`. `None` for one that came from elsewhere, such as `accept`.
    pub fn get(&self, inode: u64) -> Option<SocketState> {
        lock(&self.states).get(&inode).cloned()
    }

    /// Notes the state of the socket `inode`. Leaving [`SocketState::Open`] closes the supervisor's descriptor.
    pub fn set(&self, inode: u64, state: SocketState) {
        self.has_resolver.fetch_or(matches!(state, SocketState::Resolver(_)), Ordering::SeqCst);
        lock(&self.states).insert(inode, state);
    }

    /// Notes that a socket has connected since its `connect` returned, unless a later `connect` has seen that.
    pub fn note_connected(&self, inode: u64) {
        if let Some(state @ SocketState::Open(_)) = lock(&self.states).get_mut(&inode) {
            *state = SocketState::Connected { is_reported: false };
        }
    }

    pub fn forget(&self, inode: u64) {
        lock(&self.states).remove(&inode);
    }

    pub fn has_resolver(&self) -> bool {
        self.has_resolver.load(Ordering::SeqCst)
    }

    /// Forgets the sockets that the command has closed, which frees their ports. Nothing tells the supervisor of a
    /// `close`: trapping it would let a signal make it fail.
    pub fn sweep(&self) {
        // A process can fork and close while it is being looked at, so one look could miss a socket.
        let open: HashSet<u64> = open_sockets().chain(open_sockets()).collect();
        lock(&self.states).retain(|inode, _| open.contains(inode));
    }

    /// Counts a socket that is about to be made, and sweeps now and then.
    pub fn sweep_if_due(&self) {
        if (self.made.fetch_add(1, Ordering::SeqCst) + 1).is_multiple_of(SWEEP_INTERVAL) {
            self.sweep();
        }
    }

    /// Forgets every socket, when the command has ended.
    pub fn clear(&self) {
        lock(&self.states).clear();
    }
}

pub fn open_sockets() -> impl Iterator<Item = u64> {
    let folders =
        process_tree::descendants().filter_map(|process| std::fs::read_dir(format!("/proc/{}/fd", process.id)).ok());
    folders.flatten().flatten().filter_map(|descriptor| {
        descriptor.path().read_link().ok()?.to_str()?.strip_prefix("socket:[")?.strip_suffix(']')?.parse().ok()
    })
}
