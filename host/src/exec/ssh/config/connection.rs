//! How to reach a host: the `connection` input, with everything that it names looked up.

use std::path::PathBuf;
use std::time::Duration;

use wasmcmd_sandbox::paths;

use super::user_config;
use crate::exec::ssh::trust::hop::{Agent, Hop, Key};
use crate::exec::ssh::trust::host_key;
use crate::inputs::{ConnectionInput, Login};
use crate::model::{Context, Marked, Mistake, Result};

/// The way to a host. Equal connections share their logins, so this holds everything that could tell two apart.
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Connection {
    /// Its [address](address_of), as the program spells it.
    pub address: String,
    /// The bastions, then the host.
    pub hops: Vec<Hop>,
    /// A command that reaches the first hop, in place of TCP.
    pub proxy_command: Option<String>,
    /// Whether a login serves more than one command.
    pub reuse: bool,
    pub keep_alive: Duration,
    pub posix_shell: bool,
}

/// Turns a path that the user gave into one that may be read.
type Locate<'a> = &'a (dyn Fn(&str) -> Result<PathBuf> + Sync);

/// The host and the port of each hop. Two hosts with one name, behind two bastions, differ in this.
pub fn address_of(given: &ConnectionInput) -> String {
    let hop = |login: &Login| format!("{}:{} ", bare_host(login).to_lowercase(), login.port.expose());
    let bastion = given.proxy.known().map(|proxy| hop(&proxy.login));
    bastion.unwrap_or_default() + &hop(&given.login)
}

/// The host, without the brackets of an IPv6 address.
fn bare_host(login: &Login) -> &str {
    login.host.trim().trim_start_matches('[').trim_end_matches(']')
}

impl Connection {
    /// Each hop's user, host and port. Two hosts with one address, behind two bastions, differ in this.
    pub fn route(&self) -> String {
        self.hops.iter().map(|hop| format!("{}@{}:{} ", hop.user, hop.host, hop.port)).collect()
    }

    /// For each hop, a digest of the way to it. A record keeps the hop's key under that, since a host's name may be
    /// secret.
    pub fn places(&self) -> Vec<String> {
        let mut way = String::new();
        let place = |hop: &Hop| {
            way += &format!("{}:{} ", hop.host.to_lowercase(), hop.port);
            crate::model::digest::sha256(&way)[..16].to_string()
        };
        self.hops.iter().map(place).collect()
    }

    pub fn resolve(input: &Marked<ConnectionInput>, locate: Locate<'_>) -> Result<Connection, Mistake> {
        if !input.is_given() {
            return Err(Mistake::at("connection", "this is required. Give it here, or as the provider's default"));
        }
        let given = input.expose();
        let mut hops = Vec::new();
        if given.proxy.is_given() {
            refuse_forgotten("connection.proxy", given.proxy.forgotten_variable())?;
            hops.push(hop("connection.proxy", &given.proxy.expose().login, locate)?);
        }
        refuse_forgotten("connection", input.forgotten_variable())?;
        hops.push(hop("connection", &given.login, locate)?);
        Ok(Connection {
            address: address_of(given),
            hops,
            proxy_command: None,
            reuse: given.reuse.unwrap_or(true),
            keep_alive: non_zero(given.keep_alive).unwrap_or_else(|| ConnectionInput::default().keep_alive),
            posix_shell: given.posix_shell.unwrap_or(true),
        })
    }

    /// Applies the user's ssh config. `given` is what the program says of the host itself.
    pub async fn apply_ssh_config(&mut self, given: &Login) -> Result<(), String> {
        self.proxy_command = user_config::apply(&mut self.hops, given).await?;
        Ok(())
    }

    pub fn target(&self) -> &Hop {
        &self.hops[self.hops.len() - 1]
    }
}

impl std::fmt::Display for Connection {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.target().fmt(f)
    }
}

fn refuse_forgotten(at: &str, variable: Option<&str>) -> Result<(), Mistake> {
    let reason = |name| format!("it needs the value that {name} had when it was recorded. Set that variable");
    variable.map_or(Ok(()), |name| Err(Mistake::at(at, reason(name))))
}

/// Programs pass empty text, or 0, for what they leave to the default.
fn non_empty(text: &str) -> Option<String> {
    (!text.is_empty()).then(|| text.into())
}

fn non_zero(time: Duration) -> Option<Duration> {
    (!time.is_zero()).then_some(time)
}

/// `at` is the path of `login` among the inputs, for errors.
fn hop(at: &str, login: &Login, locate: Locate<'_>) -> Result<Hop, Mistake> {
    if login.host.is_empty() {
        return Err(Mistake::at(&format!("{at}.{}", Login::HOST), "this is required, and can't be empty"));
    }
    let host_key = non_empty(&login.host_key);
    if let Some(Err(reason)) = host_key.as_deref().map(host_key::parse_pinned) {
        return Err(Mistake::at(&format!("{at}.{}", Login::HOST_KEY), reason));
    }
    let known_hosts = non_empty(&login.known_hosts).map(|given| known_hosts_text(given, locate)).transpose();
    let key = login.private_key.clone().map(|text| Key {
        text,
        passphrase: login.private_key_password.clone(),
        certificates: Vec::from_iter(non_empty(&login.certificate)),
        was_named: true,
    });
    let agent = match non_empty(&login.agent_socket_path) {
        Some(socket) => Some(Agent::at(socket.into(), true)),
        None => paths::from_variable("SSH_AUTH_SOCK").map(|socket| Agent::at(socket, false)),
    };
    Ok(Hop {
        host: bare_host(login).into(),
        port: *login.port.expose(),
        user: non_empty(login.user.expose()).unwrap_or_else(|| Login::default().user.expose().clone()),
        password: login.password.clone(),
        keys: Vec::from_iter(key),
        agent,
        host_key,
        known_hosts: known_hosts.map_err(|error| error.at(&format!("{at}.{}", Login::KNOWN_HOSTS)))?,
        retries: login.dial_error_limit,
        attempt_timeout: non_zero(login.per_dial_timeout).unwrap_or_else(|| Login::default().per_dial_timeout),
        total_timeout: login.dial_timeout,
        repeats_password: login.dial_timeout.is_some() || login.dial_error_limit != Login::default().dial_error_limit,
        ..Hop::default()
    })
}

/// `given` is a file's text if it holds a key, whose base64 always starts with `AAAA`, and else its path.
fn known_hosts_text(given: String, locate: Locate<'_>) -> Result<String> {
    if given.contains(" AAAA") {
        return Ok(given);
    }
    let path = locate(&given)?;
    std::fs::read_to_string(&path).context(|| format!("can't read {}", path.display()))
}
