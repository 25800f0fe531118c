//! One machine on the way to a host, and the credentials for it.

use std::path::PathBuf;
use std::time::Duration;

use russh::keys::ssh_key::known_hosts::Marker;

use super::known_hosts;
use crate::exec::ssh::algorithms::AllowedAlgorithms;
use crate::model::schema::SecretText;

/// A bastion, or the host itself.
#[derive(Clone, Default, PartialEq, Eq, Hash)]
pub struct Hop {
    /// Its name, or its address without brackets.
    pub host: String,
    pub port: u16,
    pub user: String,
    /// Whether messages leave the user out, since it may be a secret.
    pub hides_user: bool,
    /// Tried last, and given to `sudo`.
    pub password: Option<SecretText>,
    /// Tried first, in order.
    pub keys: Vec<Key>,
    /// Tried after the keys.
    pub agent: Option<Agent>,
    /// The one public key that it must show.
    pub host_key: Option<String>,
    pub known_hosts: Option<String>,
    pub recorded_key: Option<String>,
    /// Whether a password that it has refused is offered again.
    pub repeats_password: bool,
    /// What the ssh config says about its identity, if that was applied.
    pub trust: Option<ConfiguredTrust>,
    pub algorithms: Option<AllowedAlgorithms>,
    /// Whether only its IPv6 addresses are dialled, or only its IPv4 ones. `None` is any.
    pub only_ipv6: Option<bool>,
    /// How often a failed login is tried again. Negative is without end.
    pub retries: i64,
    pub attempt_timeout: Duration,
    /// The time for all attempts, which takes the place of `retries`.
    pub total_timeout: Option<Duration>,
}

/// A private key to log in with.
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Key {
    /// In OpenSSH or PEM format.
    pub text: SecretText,
    pub passphrase: Option<SecretText>,
    /// OpenSSH certificates that may be for it.
    pub certificates: Vec<String>,
    /// Whether the user gave it. One that the ssh config merely offers may be unusable.
    pub was_named: bool,
}

/// An SSH agent to log in with.
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Agent {
    pub socket: PathBuf,
    /// Whether the user gave it, as against its being found in `SSH_AUTH_SOCK`.
    pub was_named: bool,
    /// The public keys of the ssh config's `IdentityFile`s.
    pub named_keys: Vec<String>,
    /// `IdentitiesOnly`.
    pub offers_only_named: bool,
}

#[derive(Clone, Default, PartialEq, Eq, Hash)]
pub struct ConfiguredTrust {
    /// `HostKeyAlias`: the name that it is listed under, whatever its port.
    pub alias: Option<String>,
    pub known_hosts: String,
    /// `StrictHostKeyChecking`.
    pub strictness: Strictness,
    /// The file to which a new host is added.
    pub users_file: Option<PathBuf>,
    /// `HashKnownHosts`.
    pub hashes_names: bool,
    /// `CheckHostIP`.
    pub checks_address: bool,
    /// `NoHostAuthenticationForLocalhost`.
    pub exempts_loopback: bool,
    pub revoked: Vec<String>,
    /// `RequiredRSASize`.
    pub least_rsa_bits: u32,
    /// `CASignatureAlgorithms`. Empty if this `ssh` doesn't say.
    pub authority_algorithms: Vec<String>,
}

/// What is done about a host whose key isn't listed.
#[derive(Clone, Copy, Default, PartialEq, Eq, Hash)]
pub enum Strictness {
    Yes,
    /// `ssh` would ask about a new one. Nobody is there to answer, so it is trusted on first use.
    #[default]
    Ask,
    /// A new one is added to the list, and a changed one refused.
    AcceptNew,
    /// A new one is added, and a changed one gets a warning and no password.
    No,
}

impl Agent {
    /// The agent at `socket`, all of whose keys are offered.
    pub fn at(socket: PathBuf, was_named: bool) -> Agent {
        Agent { socket, was_named, named_keys: Vec::new(), offers_only_named: false }
    }
}

impl Hop {
    pub fn checks_host(&self) -> bool {
        let is_listed = |trust: &ConfiguredTrust| {
            let keys = known_hosts::keys_for(&trust.known_hosts, &self.listed_name());
            trust.strictness == Strictness::Yes || keys.iter().any(|(marker, _)| *marker != Some(Marker::Revoked))
        };
        self.host_key.is_some() || self.known_hosts.is_some() || self.trust.as_ref().is_some_and(is_listed)
    }

    /// The [recorded key](Hop::recorded_key), unless something else says who it must be, or that any key will do.
    pub fn binding_key(&self) -> Option<&str> {
        let is_open = |trust: &ConfiguredTrust| trust.strictness == Strictness::Ask && !trust.exempts_loopback;
        if !self.checks_host() && self.trust.as_ref().is_none_or(is_open) { self.recorded_key.as_deref() } else { None }
    }

    /// Overrules whatever in the ssh config would let an unlisted key pass.
    pub fn insist_on_host_key(&mut self) {
        if let Some(trust) = &mut self.trust {
            (trust.strictness, trust.exempts_loopback) = (Strictness::Yes, false);
        }
    }

    /// Its `HostKeyAlias`. A `knownHosts` in the program lists the host itself.
    pub fn alias(&self) -> Option<&str> {
        if self.known_hosts.is_none() { self.trust.as_ref()?.alias.as_deref() } else { None }
    }

    pub fn listed_name(&self) -> String {
        self.alias().map_or_else(|| known_hosts::name_of(&self.host, self.port), str::to_lowercase)
    }
}

impl std::fmt::Display for Hop {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let user = if self.hides_user { String::new() } else { format!("{}@", self.user) };
        write!(f, "{user}{} port {}", self.host, self.port)
    }
}
