//! What the supervisor knows of a command when it answers that command's trapped system calls.

use std::os::fd::OwnedFd;
use std::path::PathBuf;
use std::sync::{Arc, Mutex};

use super::socket_state::own::OwnListeners;
use super::socket_state::table::SocketTable;
use crate::denials::Denials;
use crate::names::Names;
use crate::network_rules::NetworkRules;

/// One command's grants, by which its trapped calls are judged, and what those calls have led to so far.
pub struct TrapContext {
    /// Where it may connect and listen.
    pub network: NetworkRules,
    /// Where it may change modes, owners and times: its write grants and its private folder.
    pub writable: Vec<PathBuf>,
    /// Where it may connect to a Unix socket: its socket grants and its private folder.
    pub sockets: Vec<PathBuf>,
    /// The names that it has looked up.
    pub names: Names,
    /// The sockets that the supervisor made for it.
    pub made: SocketTable,
    /// Where it listens itself, and so may connect with no grant.
    pub own: Mutex<OwnListeners>,
    /// Its Landlock ruleset, under which the supervisor creates socket files for it.
    pub ruleset: Arc<OwnedFd>,
    /// Where refusals are noted.
    pub denials: Denials,
}
