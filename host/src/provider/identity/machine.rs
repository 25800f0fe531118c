//! Which machine a thing is on.

use serde::{Deserialize, Serialize};

use super::Sameness;
use crate::exec::ssh::{self, Pool};
use crate::inputs::{ConnectionInput, Login, RemoteAccess};
use crate::model::digest::sha256;
use crate::model::{Declared, Value};

/// This machine, which is the default, or a host.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Machine {
    /// A digest of every hop's host and port. Empty for this machine.
    pub address: String,
    /// A digest of the user who logs in.
    user: String,
    sudo: bool,
    /// The key that is pinned for it, or that it has shown to this process.
    pub(super) host_key: Option<String>,
    /// The first of those.
    pub pin: Option<String>,
    is_unknown: bool,
}

impl Machine {
    /// The host that a remote resource's `inputs` name. `logins` knows the keys that hosts have shown.
    pub fn of(inputs: &Value, logins: &Pool) -> Machine {
        let access = RemoteAccess::from_value(inputs);
        let given = access.connection.expose();
        let written = &inputs[RemoteAccess::CONNECTION];
        let address = ssh::address_of(given);
        let is_unknown = |login: &Value| {
            login.is_unknown() || [Login::HOST, Login::PORT, Login::USER].iter().any(|key| login[key].is_unknown())
        };
        let pin = ssh::pinned_fingerprint(&given.login.host_key);
        Machine {
            host_key: pin.clone().or_else(|| ssh::pinned_fingerprint(&logins.shown_key(&address)?)),
            pin,
            address: sha256(address),
            user: sha256(given.login.user.expose()),
            sudo: *access.sudo.expose(),
            is_unknown: is_unknown(written) || is_unknown(&written[ConnectionInput::PROXY]),
        }
    }

    /// Whether the two are one machine. Another user may see other things there. And two addresses with one host key
    /// may be two names of one host, or two hosts made from one image.
    pub fn compare(&self, other: &Machine) -> Sameness {
        let is_one_key = self.host_key.is_some() && self.host_key == other.host_key;
        if self.has_address_of(other) {
            if self.user == other.user && self.sudo == other.sudo { Sameness::Same } else { Sameness::Unknown }
        } else if is_one_key || (self.is_remote() && other.is_remote() && (self.is_unknown || other.is_unknown)) {
            Sameness::Unknown
        } else {
            Sameness::Different
        }
    }

    /// Whether both are reached by the same hops and port.
    pub fn has_address_of(&self, other: &Machine) -> bool {
        self.address == other.address && !self.is_unknown && !other.is_unknown
    }

    /// Whether the same user logs in to both, so that a relative path starts at the same home.
    pub fn has_user_of(&self, other: &Machine) -> bool {
        self.user == other.user
    }

    /// Whether it is a host, and not this machine.
    pub fn is_remote(&self) -> bool {
        !self.address.is_empty()
    }

    pub fn lacks_host_key(&self) -> bool {
        self.is_remote() && !self.is_unknown && self.host_key.is_none()
    }

    /// Whether its address or its user isn't known yet.
    pub fn is_unknown(&self) -> bool {
        self.is_unknown
    }
}
