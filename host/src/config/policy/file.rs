//! What a policy file may hold.

use std::str::FromStr;
use std::time::Duration;

use wasmcmd_sandbox::grants::network::{Destination, Host};

use crate::inputs::{Compiler, DeciderInput, Digest, Globs, PluginGrants, PluginLimits, Sandbox};
use crate::model::schema::{Declared, Given, Input, Type};

/// An operator's ceiling. What it doesn't mention is capped at its default. Paths are relative to the policy file.
#[derive(Declared)]
#[declared(token = "index:Policy")]
pub struct PolicyFile {
    /// The most that a command may ask for. Giving it confines remote commands too.
    pub sandbox: Option<Sandbox>,
    /// Which plugins may run, and with what.
    pub plugins: PolicyPlugins,
    /// Which hosts may be reached, and how. By default, none.
    pub ssh: PolicySsh,
    /// Names or globs of the variables that `$secretEnv` may read. By default, none.
    pub secret_env: Globs,
    /// Deciders that are asked last, about every resource.
    pub diff: Vec<DeciderInput>,
}

/// A policy's ceiling on plugins.
#[derive(Declared)]
#[declared(token = "index:PolicyPlugins")]
pub struct PolicyPlugins {
    /// The only plugins that may run, and be downloaded. Without it, any local plugin may run.
    pub sha256: Option<Vec<Digest>>,
    /// The servers that a download may contact besides those of `sandbox.network`, and spelled like them.
    pub sources: Vec<Destination>,
    /// The most that a plugin may be allowed.
    pub allow: PluginGrants,
    /// The highest limits that a plugin may have.
    pub limits: PluginLimits,
    /// The one compiler that plugins get. `winch` is quicker, and lacks exceptions, GC types and tail calls.
    #[field(default = "cranelift")]
    pub compiler: Compiler,
    /// How long one plugin may take to compile.
    #[field(default = 120.0)]
    pub compile_timeout: Duration,
}

/// A policy's ceiling on SSH.
#[derive(Declared)]
#[declared(token = "index:PolicySsh")]
pub struct PolicySsh {
    /// Hosts and bastions: `host:port`, `*.domain:port`, `address:port`, a range such as `10.0.0.0/8:22`, or `*`.
    pub hosts: Vec<HostRule>,
    /// The agent sockets that may be used. `SSH_AUTH_SOCK` stands for the caller's own.
    pub agents: Vec<String>,
    /// Refuse a connection with neither `hostKey` nor `knownHosts`.
    pub require_host_key: bool,
    /// Allow `sshConfig: true`, which uses the caller's keys and runs `ProxyCommand` unconfined.
    pub ssh_config: bool,
    /// Allow copies, and unconfined remote commands, though `sandbox` is given.
    pub unconfined: bool,
}

pub enum HostRule {
    /// A range of addresses, and a port or any.
    Range(ipnet::IpNet, Option<u16>),
    /// Anything that `sandbox.network` takes.
    Named(Destination),
}

impl HostRule {
    /// Whether it lets SSH go to this host and port. A name is never looked up to match a range.
    pub fn allows(&self, host: &str, port: u16) -> bool {
        match (self, host.parse::<Host>()) {
            (HostRule::Range(range, allowed), Ok(Host::Address(address))) => {
                range.contains(&address) && allowed.is_none_or(|allowed| allowed == port)
            }
            (HostRule::Named(rule), Ok(host)) => rule.covers(&Destination::Endpoint { host, port: Some(port) }),
            _ => false,
        }
    }
}

impl FromStr for HostRule {
    type Err = String;

    fn from_str(text: &str) -> Result<HostRule, String> {
        let range = || {
            let (range, port) = text.rsplit_once(':')?;
            let port = if port == "*" { None } else { Some(port.parse().ok()?) };
            Some(HostRule::Range(range.replace(['[', ']'], "").parse().ok()?, port))
        };
        if text.contains('/') {
            range().ok_or_else(|| format!("`{text}` is not a range with a port, such as 10.0.0.0/8:22"))
        } else {
            text.parse().map(HostRule::Named)
        }
    }
}

impl Input for HostRule {
    fn ty() -> Type {
        Type::Word.checked(|value| value.as_str().unwrap_or_default().parse::<HostRule>().map(drop))
    }

    fn read(given: Given<'_>) -> Option<Self> {
        given.value.as_str()?.parse().ok()
    }
}
