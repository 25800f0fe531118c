//! One machine on the way to a host, and the credentials for it.

use std::path::PathBuf;
use std::time::Duration;

use crate::schema::SecretText;

/// A bastion, or the host itself.
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Hop {
    /// Its name, or its address without brackets.
    pub host: String,
    /// Its SSH port.
    pub port: u16,
    /// Who logs in.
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
    /// The text of a `known_hosts` that must vouch for it.
    pub known_hosts: Option<String>,
    /// How often a failed login is tried again. Negative is without end.
    pub retries: i64,
    /// The time for each attempt to log in.
    pub attempt_timeout: Duration,
    /// The time for all attempts, which takes the place of `retries`.
    pub total_timeout: Option<Duration>,
}

/// A private key to log in with.
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Key {
    /// In OpenSSH or PEM format.
    pub text: SecretText,
    /// For a key that is encrypted.
    pub passphrase: Option<SecretText>,
    /// An OpenSSH certificate for it.
    pub certificate: Option<String>,
    /// Whether the user gave it. One that the ssh config merely offers may be unusable.
    pub was_named: bool,
}

/// An SSH agent to log in with.
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Agent {
    /// Where it listens.
    pub socket: PathBuf,
    /// Whether the user gave it, as against its being found in `SSH_AUTH_SOCK`.
    pub was_named: bool,
}

impl Hop {
    /// Whether its identity is checked at all.
    pub fn checks_host(&self) -> bool {
        self.host_key.is_some() || self.known_hosts.is_some()
    }
}

impl std::fmt::Display for Hop {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let user = if self.hides_user { String::new() } else { format!("{}@", self.user) };
        write!(f, "{user}{} port {}", self.host, self.port)
    }
}
