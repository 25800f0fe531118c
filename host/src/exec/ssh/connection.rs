//! How to reach a host: the `connection` input, with everything that it names looked up.

use std::path::PathBuf;
use std::time::Duration;

use super::{host_key, user_config};
use crate::error::Failure;
use crate::schema::units;
use crate::value::Value;

/// Equal connections are shared, so this holds everything that could tell two apart.
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Connection {
    /// The bastions, then the host.
    pub hops: Vec<Hop>,
    /// Reaches the first hop in place of TCP.
    pub proxy_command: Option<String>,
    pub reuse: bool,
    pub keep_alive: Duration,
    pub posix_shell: bool,
}

#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Hop {
    pub host: String,
    pub port: u16,
    pub user: String,
    pub password: Option<String>,
    pub keys: Vec<Key>,
    pub agent: Option<Agent>,
    pub host_key: Option<String>,
    /// The text of `known_hosts`.
    pub known_hosts: Option<String>,
    /// Negative is without end.
    pub retries: i64,
    pub attempt_timeout: Duration,
    pub total_timeout: Option<Duration>,
}

#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Key {
    pub text: String,
    pub passphrase: Option<String>,
    pub certificate: Option<String>,
    /// False for one that the ssh config merely offers, which may be unusable.
    pub was_named: bool,
}

#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Agent {
    pub socket: PathBuf,
    /// False for the one in `SSH_AUTH_SOCK`.
    pub was_named: bool,
}

type Locate<'a> = &'a dyn Fn(&str) -> Result<PathBuf, String>;

impl Connection {
    pub fn parse(given: &Value, shared_by_default: bool, locate: Locate<'_>) -> Result<Connection, Failure> {
        let logins = [("connection.proxy", &given["proxy"]), ("connection", given)]
            .into_iter()
            .filter(|(_, login)| !login.is_null());
        let mut connection = Connection {
            hops: logins.map(|(at, login)| Hop::parse(at, login, locate)).collect::<Result<_, _>>()?,
            proxy_command: None,
            reuse: given["reuse"].as_bool().unwrap_or(shared_by_default),
            keep_alive: units::duration(&given["keepAlive"])
                .filter(|interval| !interval.is_zero())
                .unwrap_or(Duration::from_secs(15)),
            posix_shell: given["posixShell"].as_bool().unwrap_or(true),
        };
        if given.is_null() {
            return Err(Failure::at("connection", "this is required. Give it here, or as the provider's default"));
        }
        if given["sshConfig"].is_true() {
            user_config::apply(&mut connection, given).map_err(|cause| Failure::at("connection.sshConfig", cause))?;
        }
        Ok(connection)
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

impl std::fmt::Display for Hop {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{}@{} port {}", self.user, self.host, self.port)
    }
}

impl Hop {
    fn parse(at: &str, given: &Value, locate: Locate<'_>) -> Result<Hop, Failure> {
        let fail = |key: &str, reason: String| Failure::at(&format!("{at}.{key}"), reason);
        if let Some(name) = given.forgotten_origin() {
            return Err(Failure::at(
                at,
                format!("it needs the value that {name} had when it was recorded. Set that variable"),
            ));
        }
        let text = |key: &str| given[key].to_text().filter(|text| !text.is_empty());
        let host = text("host").ok_or_else(|| fail("host", "this is required, and can't be empty".into()))?;
        if let Some(Err(reason)) = text("hostKey").map(|key| host_key::parse_pinned(&key)) {
            return Err(fail("hostKey", reason));
        }
        let read = |path: &str| {
            locate(path).and_then(|path| {
                std::fs::read_to_string(&path).map_err(|cause| format!("can't read {}: {cause}", path.display()))
            })
        };
        let known_hosts =
            text("knownHosts").map(|given| if given.contains(" AAAA") { Ok(given) } else { read(&given) });
        let named_agent = text("agentSocketPath").map(|socket| Agent { socket: socket.into(), was_named: true });
        Ok(Hop {
            host: host.trim().trim_start_matches('[').trim_end_matches(']').into(),
            port: given["port"].as_number().map_or(22, |port| port as u16),
            user: text("user").unwrap_or_else(|| "root".into()),
            password: text("password"),
            keys: Vec::from_iter(text("privateKey").map(|key| Key {
                text: key,
                passphrase: text("privateKeyPassword"),
                certificate: text("certificate"),
                was_named: true,
            })),
            agent: named_agent
                .or_else(|| Some(Agent { socket: std::env::var_os("SSH_AUTH_SOCK")?.into(), was_named: false })),
            host_key: text("hostKey"),
            known_hosts: known_hosts.transpose().map_err(|reason| fail("knownHosts", reason))?,
            retries: given["dialErrorLimit"].as_number().map_or(10, |limit| limit as i64),
            attempt_timeout: units::duration(&given["perDialTimeout"])
                .filter(|limit| !limit.is_zero())
                .unwrap_or(Duration::from_secs(15)),
            total_timeout: units::duration(&given["dialTimeout"]),
        })
    }

    pub fn checks_host(&self) -> bool {
        self.host_key.is_some() || self.known_hosts.is_some()
    }
}
