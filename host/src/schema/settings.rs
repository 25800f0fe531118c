//! Declarations of the provider's configuration and of the policy file.

use super::resources::{DIFF, DIR, ENVIRONMENT, GRANTS, INTERPRETER, LOCAL_LOGGING, SSH, TIMEOUT};
use super::sandbox::{ALLOW, DECIDERS, DIGEST, GLOBS, PLUGIN_LIMITS, SANDBOX, WORDS};
use super::{Field, Object, Type, field};
use crate::value::Value;

const SHARED: &[Field] = &[ENVIRONMENT, INTERPRETER, DIR, SSH, GRANTS, DIFF, LOCAL_LOGGING, TIMEOUT];

pub static DEFAULTS: Object = Object {
    token: "index:Defaults",
    doc: "Merged into each resource, key by key. The resource wins.",
    groups: &[SHARED],
};

pub static PROVIDER: Object = Object {
    token: "index:Provider",
    doc: "Defaults for every resource, merged key by key, and the policy.",
    groups: &[
        SHARED,
        &[
            field("policy", Type::Word, "A policy file. It applies beside any that `WASMCMD_POLICY` names."),
            field(
                "triggers",
                Type::List(&Type::Trigger),
                "Values whose change replaces the provider, and with it all its resources.",
            ),
        ],
    ],
};

pub static POLICY: Object = Object {
    token: "index:Policy",
    doc: "An operator's ceiling. What it doesn't mention is capped at its default. \
        Paths are relative to the policy file.",
    groups: &[&[
        field(
            "sandbox",
            Type::Object(&SANDBOX),
            "The most that a command may ask for. Giving it confines remote commands too.",
        ),
        field("plugins", Type::Object(&POLICY_PLUGINS), "Which plugins may run, and with what."),
        field("ssh", Type::Object(&POLICY_SSH), "Which hosts may be reached, and how. By default, none."),
        field("secretEnv", GLOBS, "Names or globs of the variables that `$secretEnv` may read. By default, none."),
        field("diff", DECIDERS, "Deciders that are asked last, about every resource."),
    ]],
};

static POLICY_PLUGINS: Object = Object {
    token: "index:PolicyPlugins",
    doc: "A policy's ceiling on plugins.",
    groups: &[&[
        field(
            "sha256",
            Type::List(&DIGEST),
            "The only plugins that may run, and be downloaded. Without it, any local plugin may run.",
        ),
        field("allow", Type::Object(&ALLOW), "The most that a plugin may be allowed."),
        field("limits", Type::Object(&PLUGIN_LIMITS), "The highest limits that a plugin may have."),
    ]],
};

static POLICY_SSH: Object = Object {
    token: "index:PolicySsh",
    doc: "A policy's ceiling on SSH.",
    groups: &[&[
        field(
            "hosts",
            Type::List(&Type::Checked(&Type::Word, host_rule)),
            "Hosts and bastions: `host:port`, `*.domain:port`, `address:port`, a range such as `10.0.0.0/8:22`, \
             or `*`.",
        ),
        field("agents", WORDS, "The agent sockets that may be used. `SSH_AUTH_SOCK` stands for the caller's own."),
        field("requireHostKey", Type::Bool, "Refuse a connection with neither `hostKey` nor `knownHosts`."),
        field(
            "sshConfig",
            Type::Bool,
            "Allow `sshConfig: true`, which uses the caller's keys and runs `ProxyCommand` unconfined.",
        ),
        field("unconfined", Type::Bool, "Allow copies, and unconfined remote commands, though `sandbox` is given."),
    ]],
};

/// A range such as `10.0.0.0/8:22`, as its network and port.
pub fn parse_range(text: &str) -> Option<(ipnet::IpNet, Option<u16>)> {
    let (range, port) = text.rsplit_once(':')?;
    Some((range.replace(['[', ']'], "").parse().ok()?, if port == "*" { None } else { Some(port.parse().ok()?) }))
}

fn host_rule(value: &Value) -> Result<(), String> {
    let text = value.as_str().unwrap_or_default();
    match parse_range(text) {
        Some(_) => Ok(()),
        None if text.contains('/') => Err(format!("`{text}` is not a range with a port, such as 10.0.0.0/8:22")),
        None => text.parse::<wasmcmd_sandbox::network::Destination>().map(drop),
    }
}
