//! Declarations of SSH connections.

use super::Constant::{Number, Text};
use super::{Field, Object, Type, field};

/// The only parts of a connection that are masked in logs.
pub const CREDENTIALS: &[&str] = &["password", "privateKey", "privateKeyPassword"];

const LOGIN: &[Field] = &[
    field("host", Type::Word, "The host's name or address.").required().upstream(),
    field("port", Type::Integer(0, 65_535), "The SSH port.").filled_with(Number(22.0)).upstream(),
    field("user", Type::Word, "The user to log in as.").filled_with(Text("root")).upstream(),
    field("password", Type::Text, "The password, also for keyboard-interactive prompts and for `sudo`.")
        .secret()
        .bookkeeping()
        .upstream(),
    field("privateKey", Type::Text, "A private key's text, in OpenSSH or PEM format.")
        .secret()
        .bookkeeping()
        .upstream(),
    field("privateKeyPassword", Type::Text, "The key's passphrase.").secret().bookkeeping().upstream(),
    field("certificate", Type::Text, "An OpenSSH user certificate for `privateKey`.").bookkeeping(),
    field("agentSocketPath", Type::Word, "An SSH agent's socket. By default, `SSH_AUTH_SOCK`.")
        .bookkeeping()
        .upstream(),
    field("hostKey", Type::Text, "The host's public key, as in `ssh-ed25519 AAAA...`.").bookkeeping().upstream(),
    field("knownHosts", Type::Text, "The path or the text of a `known_hosts` file that vouches for the host.")
        .bookkeeping(),
    field(
        "dialErrorLimit",
        Type::Integer(-1 << 31, 1 << 31),
        "How often a failed login is tried again. Negative is without end.",
    )
    .filled_with(Number(10.0))
    .bookkeeping()
    .upstream(),
    field("perDialTimeout", Type::Integer(0, 1 << 31), "Seconds for each attempt to log in.")
        .filled_with(Number(15.0))
        .bookkeeping()
        .upstream(),
    field(
        "dialTimeout",
        Type::Seconds,
        "Keep trying to log in for this many seconds in all, in place of `dialErrorLimit`.",
    )
    .bookkeeping(),
];

pub static CONNECTION: Object = Object {
    token: "remote:Connection",
    doc: "How to reach a host over SSH.",
    groups: &[
        LOGIN,
        &[
            field("proxy", Type::Object(&PROXY), "A bastion to go through.").bookkeeping().upstream(),
            field(
                "sshConfig",
                Type::Bool,
                "Apply the host's entry in `~/.ssh/config`, with `ProxyJump` and `ProxyCommand`.",
            ),
            field("reuse", Type::Bool, "`false` logs in afresh for each command. By default, connections are shared.")
                .bookkeeping(),
            field("keepAlive", Type::Seconds, "Seconds between keepalives. Three unanswered ones end the connection.")
                .or(Number(15.0))
                .bookkeeping(),
            field("posixShell", Type::Bool, "`false` sends commands as they are, without first looking for `sh`.")
                .bookkeeping(),
        ],
    ],
};

pub static PROXY: Object = Object { token: "remote:ProxyConnection", doc: "How to reach a bastion.", groups: &[LOGIN] };
