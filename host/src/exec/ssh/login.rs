//! One attempt to reach a host and log in.

use std::process::Stdio;
use std::sync::{Arc, Mutex};

use russh::client::{self, Handle, KeyboardInteractiveAuthResponse as Interactive};
use russh::keys::agent::AgentIdentity;
use russh::keys::agent::client::AgentClient;
use russh::keys::{Certificate, HashAlg, PrivateKeyWithHashAlg, PublicKeyOrCertificate};
use tokio::io::{AsyncRead, AsyncWrite};

use super::connection::Connection;
use super::hop::{Hop, Key};
use super::host_key::{self, ExpectedKeys};
use super::quick_ack::QuickAck;
use crate::report::lock;
use crate::schema::SecretText;

/// The most rounds of keyboard-interactive prompts that are answered, so that a server can't ask for ever.
const MAX_PROMPT_ROUNDS: usize = 8;
/// How much a host may send on a channel before it has to wait for us.
const WINDOW_LEN: u32 = 8 << 20;

/// The kind of thing that stopped a login, which decides whether it is tried again.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Obstacle {
    /// The host didn't answer, or the connection broke. It is tried again.
    Unreachable,
    /// The host refused the login. That is tried again too: a host that is still booting may not have its users
    /// yet.
    LoginRefused,
    /// Something that waiting won't mend, such as a wrong host key or a key that can't be read.
    Final,
}

/// A failed login: its kind, and the message for the user.
#[derive(Clone, Debug)]
pub struct DialError(pub Obstacle, pub String);

impl From<russh::Error> for DialError {
    fn from(cause: russh::Error) -> Self {
        DialError(Obstacle::Unreachable, cause.to_string())
    }
}

impl From<std::io::Error> for DialError {
    fn from(cause: std::io::Error) -> Self {
        DialError(Obstacle::Unreachable, cause.to_string())
    }
}

/// The SSH library's handler for one hop. All it does is check the host's key.
pub struct HostKeyChecker {
    hop: Hop,
    expected: ExpectedKeys,
    /// Collects a warning for each hop whose key there was nothing to check against.
    unchecked: Arc<Mutex<Vec<String>>>,
}

impl client::Handler for HostKeyChecker {
    type Error = DialError;

    async fn check_server_key(&mut self, offered: &PublicKeyOrCertificate) -> Result<bool, DialError> {
        if self.hop.checks_host() {
            self.expected.verify(offered).map_err(|reason| DialError(Obstacle::Final, reason))?;
        } else {
            let (host, key) = (&self.hop.host, host_key::spell(offered));
            lock(&self.unchecked)
                .push(format!("the identity of {host} is not checked. To pin it, add\n  hostKey: {key}"));
        }
        Ok(true)
    }
}

/// A login to a host, with the bastions or the proxy command that it goes through. Dropping it closes them all.
pub struct Route {
    /// The SSH connection to the host itself.
    pub handle: Handle<HostKeyChecker>,
    /// What to tell the user: which hosts' identities were not checked.
    pub warnings: Vec<String>,
    _bastions: Vec<Handle<HostKeyChecker>>,
    _proxy: Option<tokio::process::Child>,
}

/// Logs in to each hop of `connection` in turn, each through the one before.
pub async fn dial(connection: &Connection) -> Result<Route, DialError> {
    let (mut handles, mut proxy, unchecked) = (Vec::<Handle<HostKeyChecker>>::new(), None, Arc::new(Mutex::default()));
    for hop in &connection.hops {
        let expected = ExpectedKeys::new(&hop.host, hop.port, hop.host_key.as_deref(), hop.known_hosts.as_deref());
        let client = HostKeyChecker { hop: hop.clone(), expected, unchecked: Arc::clone(&unchecked) };
        let attempt = async {
            match (handles.last(), &connection.proxy_command) {
                (Some(bastion), _) => {
                    let tunnel = bastion.channel_open_direct_tcpip(&hop.host, hop.port.into(), "127.0.0.1", 0).await?;
                    log_in(tunnel.into_stream(), client, connection).await
                }
                (None, Some(command)) => {
                    let mut shell = tokio::process::Command::new("/bin/sh");
                    shell
                        .args(["-c", &format!("exec {command}")])
                        .stdin(Stdio::piped())
                        .stdout(Stdio::piped())
                        .stderr(Stdio::null());
                    let child = proxy.insert(shell.kill_on_drop(true).spawn()?);
                    let (from, to) = child.stdout.take().zip(child.stdin.take()).ok_or(russh::Error::Disconnect)?;
                    log_in(tokio::io::join(from, to), client, connection).await
                }
                (None, None) => {
                    let stream = tokio::net::TcpStream::connect((hop.host.as_str(), hop.port)).await?;
                    stream.set_nodelay(true)?;
                    log_in(QuickAck(stream), client, connection).await
                }
            }
        };
        let too_slow =
            |_| Err(DialError(Obstacle::Unreachable, format!("no login within {} s", hop.attempt_timeout.as_secs())));
        let handle = tokio::time::timeout(hop.attempt_timeout, attempt).await.unwrap_or_else(too_slow);
        handles.push(handle.map_err(|DialError(obstacle, cause)| DialError(obstacle, format!("{hop}: {cause}")))?);
    }
    let warnings = std::mem::take(&mut *lock(&unchecked));
    Ok(Route { handle: handles.pop().ok_or(russh::Error::Disconnect)?, warnings, _bastions: handles, _proxy: proxy })
}

/// Starts SSH on `stream`, and tries the hop's keys, then its agent, then its password.
async fn log_in(
    stream: impl AsyncRead + AsyncWrite + Unpin + Send + 'static,
    client: HostKeyChecker,
    connection: &Connection,
) -> Result<Handle<HostKeyChecker>, DialError> {
    let hop = client.hop.clone();
    let mut config = client::Config {
        keepalive_interval: Some(connection.keep_alive),
        keepalive_max: 3,
        window_size: WINDOW_LEN,
        ..Default::default()
    };
    let (keys, certificates) = client.expected.preferred(&config.preferred.key);
    (config.preferred.key, config.preferred.host_key_certificates) = (keys.into(), certificates.into());
    // With AES instructions this is several times quicker than ChaCha20, at both ends.
    config.preferred.cipher.to_mut().insert(0, russh::cipher::AES_128_GCM);
    let mut handle = client::connect_stream(Arc::new(config), stream, client).await?;

    let mut tried = Vec::new();
    for key in &hop.keys {
        if with_key(&mut handle, &hop.user, key).await? {
            return Ok(handle);
        }
        tried.push("a key".to_string());
    }
    if let Some(agent) = &hop.agent {
        match with_agent(&mut handle, &hop.user, &agent.socket).await {
            Ok(true) => return Ok(handle),
            Ok(false) => tried.push("the agent".into()),
            Err(cause) => tried.push(format!("the agent at {} ({cause})", agent.socket.display())),
        }
    }
    if let Some(password) = &hop.password {
        if with_password(&mut handle, &hop.user, password.expose()).await? {
            return Ok(handle);
        }
        tried.push("the password".into());
    }
    if tried.is_empty() && handle.authenticate_none(&hop.user).await?.success() {
        return Ok(handle);
    }
    let tried =
        if tried.is_empty() { "nothing: give `privateKey`, `password` or an agent".into() } else { tried.join(", ") };
    Err(DialError(Obstacle::LoginRefused, format!("the login was refused. Tried {tried}")))
}

/// The hash to sign with: for an RSA key, the best that the server takes.
async fn rsa_hash(handle: &Handle<HostKeyChecker>, is_rsa: bool) -> Result<Option<HashAlg>, russh::Error> {
    Ok(if is_rsa { handle.best_supported_rsa_hash().await?.flatten() } else { None })
}

/// Tries a private key, with its certificate first if it has one. Returns whether the host accepted it.
async fn with_key(handle: &mut Handle<HostKeyChecker>, user: &str, key: &Key) -> Result<bool, DialError> {
    // Pasted keys come with CRLF, indentation or no last newline.
    let text: String = key
        .text
        .expose()
        .trim_start_matches('\u{feff}')
        .trim()
        .lines()
        .map(|line| format!("{}\n", line.trim()))
        .collect();
    let decoded = russh::keys::decode_secret_key(&text, key.passphrase.as_ref().map(SecretText::expose))
        .or_else(|cause| russh::keys::decode_secret_key(&text, None).map_err(|_| cause));
    let unreadable = |what: &str, cause: String| DialError(Obstacle::Final, format!("{what} can't be read ({cause})"));
    let private = match decoded {
        Ok(private) => private,
        Err(_) if !key.was_named => return Ok(false),
        Err(cause) => {
            return Err(unreadable(
                "`privateKey` takes a key's text, with `privateKeyPassword` if it is encrypted. It",
                cause.to_string(),
            ));
        }
    };
    let hash = rsa_hash(handle, private.algorithm().is_rsa()).await?;
    let signer = PrivateKeyWithHashAlg::new(Arc::new(private), hash);
    if let Some(text) = &key.certificate {
        let certificate =
            Certificate::from_openssh(text.trim()).map_err(|cause| unreadable("`certificate`", cause.to_string()))?;
        if handle.authenticate_openssh_cert(user, signer.clone(), certificate).await?.success() {
            return Ok(true);
        }
    }
    Ok(handle.authenticate_publickey_direct(user, signer).await?.success())
}

/// Tries each identity that the agent at `socket` holds. Returns whether the host accepted one.
async fn with_agent(
    handle: &mut Handle<HostKeyChecker>,
    user: &str,
    socket: &std::path::Path,
) -> crate::error::Result<bool> {
    let mut agent = AgentClient::connect_uds(socket).await?;
    for identity in agent.request_identities().await? {
        let answer = match identity {
            AgentIdentity::PublicKey { key, .. } => {
                let hash = rsa_hash(handle, key.algorithm().is_rsa()).await?;
                handle.authenticate_publickey_with(user, key, hash, &mut agent).await?
            }
            AgentIdentity::Certificate { certificate, .. } => {
                let hash = rsa_hash(handle, certificate.algorithm().is_rsa()).await?;
                handle.authenticate_certificate_with(user, certificate, hash, &mut agent).await?
            }
        };
        if answer.success() {
            return Ok(true);
        }
    }
    Ok(false)
}

/// Tries a password, and then gives it in answer to keyboard-interactive prompts. Returns whether the host
/// accepted it.
async fn with_password(handle: &mut Handle<HostKeyChecker>, user: &str, password: &str) -> Result<bool, russh::Error> {
    if handle.authenticate_password(user, password).await?.success() {
        return Ok(true);
    }
    let mut answer = handle.authenticate_keyboard_interactive_start(user, None).await?;
    for _ in 0..MAX_PROMPT_ROUNDS {
        let Interactive::InfoRequest { prompts, .. } = &answer else { break };
        answer = handle.authenticate_keyboard_interactive_respond(vec![password.into(); prompts.len()]).await?;
    }
    Ok(matches!(answer, Interactive::Success))
}
