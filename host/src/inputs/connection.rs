//! How to reach a host over SSH, as users write it.

use std::time::Duration;

use crate::model::schema::{Declared, Marked, SecretText, Type};

/// The inputs of a kind that works on another machine.
#[derive(Clone, Declared)]
pub struct RemoteAccess {
    /// How to reach the host.
    #[field(required, defaultable, secret)]
    pub connection: Marked<ConnectionInput>,
    /// Work as root, through `sudo`.
    #[field(default = false)]
    pub sudo: Marked<bool>,
    /// When the host can't be reached, a delete warns and goes on.
    #[field(default = false, bookkeeping)]
    pub delete_unreachable: bool,
}

/// How to reach a host over SSH.
#[derive(Clone, Declared)]
#[declared(token = "remote:Connection")]
pub struct ConnectionInput {
    /// The host itself.
    #[field(flatten)]
    pub login: Login,
    /// A bastion to go through.
    #[field(bookkeeping)]
    pub proxy: Marked<ProxyInput>,
    /// Apply the host's entry in `~/.ssh/config`, with `ProxyJump` and `ProxyCommand`.
    ///
    /// A filled-in user or port would hide the one in that entry.
    #[field(stops_filling)]
    pub ssh_config: bool,
    /// `false` logs in afresh for each command. By default, connections are shared.
    #[field(bookkeeping)]
    pub reuse: Option<bool>,
    /// Seconds between keepalives. Three unanswered ones end the connection.
    #[field(default = 15.0, bookkeeping)]
    pub keep_alive: Duration,
    /// `false` sends commands as they are, without first looking for `sh`.
    #[field(bookkeeping)]
    pub posix_shell: Option<bool>,
}

/// How to reach a bastion.
#[derive(Clone, Declared)]
#[declared(token = "remote:ProxyConnection")]
pub struct ProxyInput {
    /// The bastion itself.
    #[field(flatten)]
    pub login: Login,
}

/// One machine, and how to log in to it.
#[derive(Clone, Declared)]
pub struct Login {
    /// The host's name or address.
    #[field(required, defaultable)]
    pub host: String,
    /// The SSH port.
    #[field(filled = 22.0)]
    pub port: Marked<u16>,
    /// The user to log in as.
    #[field(filled = "root")]
    pub user: Marked<String>,
    /// The password, also for keyboard-interactive prompts and for `sudo`.
    #[field(secret, bookkeeping)]
    pub password: Option<SecretText>,
    /// A private key's text, in OpenSSH or PEM format.
    #[field(secret, bookkeeping)]
    pub private_key: Option<SecretText>,
    /// The key's passphrase.
    #[field(secret, bookkeeping)]
    pub private_key_password: Option<SecretText>,
    /// An OpenSSH user certificate for `privateKey`.
    #[field(ty = Type::Text, bookkeeping)]
    pub certificate: String,
    /// An SSH agent's socket. By default, `SSH_AUTH_SOCK`.
    #[field(bookkeeping)]
    pub agent_socket_path: String,
    /// The host's public key, as in `ssh-ed25519 AAAA...`.
    #[field(ty = Type::Text, bookkeeping)]
    pub host_key: String,
    /// The path or the text of a `known_hosts` file that vouches for the host.
    #[field(ty = Type::Text, bookkeeping)]
    pub known_hosts: String,
    /// How often a failed login is tried again. Negative is without end.
    #[field(filled = 10.0, bookkeeping)]
    pub dial_error_limit: i64,
    /// Seconds for each attempt to log in.
    #[field(ty = Type::Integer(0, 1 << 31), filled = 15.0, bookkeeping)]
    pub per_dial_timeout: Duration,
    /// Keep trying to log in for this many seconds in all, in place of `dialErrorLimit`.
    #[field(bookkeeping)]
    pub dial_timeout: Option<Duration>,
}
