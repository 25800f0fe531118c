//! One attempt to reach a host and log in.

use std::process::Stdio;
use std::sync::{Arc, Mutex};

use russh::client::{self, Handle, KeyboardInteractiveAuthResponse as Interactive};
use russh::keys::agent::AgentIdentity;
use russh::keys::agent::client::AgentClient;
use russh::keys::{Certificate, HashAlg, PrivateKeyWithHashAlg, PublicKeyOrCertificate};
use tokio::io::{AsyncRead, AsyncWrite};

use super::connection::{Connection, Key, Login};
use super::host_key;
use crate::report::lock;

const MAX_PROMPT_ROUNDS: usize = 8;
const WINDOW_LEN: u32 = 8 << 20;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Obstacle {
    Unreachable,
    /// Tried again too: a host that is still booting may not have its users yet.
    LoginRefused,
    /// A wrong host key, or a key that can't be read.
    Final,
}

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

pub struct Client {
    login: Login,
    unchecked: Arc<Mutex<Vec<String>>>,
}

impl client::Handler for Client {
    type Error = DialError;

    async fn check_server_key(&mut self, offered: &PublicKeyOrCertificate) -> Result<bool, DialError> {
        if self.login.checks_host() {
            host_key::verify(&self.login, offered).map_err(|reason| DialError(Obstacle::Final, reason))?;
        } else {
            let (host, key) = (&self.login.host, host_key::spell(offered));
            lock(&self.unchecked)
                .push(format!("the identity of {host} is not checked. To pin it, add\n  hostKey: {key}"));
        }
        Ok(true)
    }
}

/// A login, and what it goes through.
pub struct Route {
    pub handle: Handle<Client>,
    pub warnings: Vec<String>,
    _bastions: Vec<Handle<Client>>,
    _proxy: Option<tokio::process::Child>,
}

pub async fn dial(connection: &Connection) -> Result<Route, DialError> {
    let (mut handles, mut proxy, unchecked) = (Vec::<Handle<Client>>::new(), None, Arc::new(Mutex::default()));
    for login in &connection.hops {
        let client = Client { login: login.clone(), unchecked: Arc::clone(&unchecked) };
        let hop = async {
            match (handles.last(), &connection.proxy_command) {
                (Some(bastion), _) => {
                    let tunnel =
                        bastion.channel_open_direct_tcpip(&login.host, login.port.into(), "127.0.0.1", 0).await?;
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
                    let stream = tokio::net::TcpStream::connect((login.host.as_str(), login.port)).await?;
                    stream.set_nodelay(true)?;
                    log_in(super::quick_ack::QuickAck(stream), client, connection).await
                }
            }
        };
        let too_slow =
            |_| Err(DialError(Obstacle::Unreachable, format!("no login within {} s", login.attempt_timeout.as_secs())));
        let handle = tokio::time::timeout(login.attempt_timeout, hop).await.unwrap_or_else(too_slow);
        handles.push(handle.map_err(|DialError(obstacle, cause)| DialError(obstacle, format!("{login}: {cause}")))?);
    }
    let warnings = std::mem::take(&mut *lock(&unchecked));
    Ok(Route { handle: handles.pop().ok_or(russh::Error::Disconnect)?, warnings, _bastions: handles, _proxy: proxy })
}

async fn log_in(
    stream: impl AsyncRead + AsyncWrite + Unpin + Send + 'static,
    client: Client,
    connection: &Connection,
) -> Result<Handle<Client>, DialError> {
    let login = client.login.clone();
    let mut config = client::Config {
        keepalive_interval: Some(connection.keep_alive),
        keepalive_max: 3,
        window_size: WINDOW_LEN,
        ..Default::default()
    };
    let (keys, certificates) = host_key::preferred(&login, &config.preferred.key);
    (config.preferred.key, config.preferred.host_key_certificates) = (keys.into(), certificates.into());
    // With AES instructions this is several times quicker than ChaCha20, at both ends.
    config.preferred.cipher.to_mut().insert(0, russh::cipher::AES_128_GCM);
    let mut handle = client::connect_stream(Arc::new(config), stream, client).await?;

    let mut tried = Vec::new();
    for key in &login.keys {
        if with_key(&mut handle, &login.user, key).await? {
            return Ok(handle);
        }
        tried.push("a key".to_string());
    }
    if let Some(agent) = &login.agent {
        match with_agent(&mut handle, &login.user, &agent.socket).await {
            Ok(true) => return Ok(handle),
            Ok(false) => tried.push("the agent".into()),
            Err(cause) => tried.push(format!("the agent at {} ({cause})", agent.socket.display())),
        }
    }
    if let Some(password) = &login.password {
        if with_password(&mut handle, &login.user, password).await? {
            return Ok(handle);
        }
        tried.push("the password".into());
    }
    if tried.is_empty() && handle.authenticate_none(&login.user).await?.success() {
        return Ok(handle);
    }
    let tried =
        if tried.is_empty() { "nothing: give `privateKey`, `password` or an agent".into() } else { tried.join(", ") };
    Err(DialError(Obstacle::LoginRefused, format!("the login was refused. Tried {tried}")))
}

async fn rsa_hash(handle: &Handle<Client>, is_rsa: bool) -> Result<Option<HashAlg>, russh::Error> {
    Ok(if is_rsa { handle.best_supported_rsa_hash().await?.flatten() } else { None })
}

async fn with_key(handle: &mut Handle<Client>, user: &str, key: &Key) -> Result<bool, DialError> {
    // Pasted keys come with CRLF, indentation or no last newline.
    let text: String =
        key.text.trim_start_matches('\u{feff}').trim().lines().map(|line| format!("{}\n", line.trim())).collect();
    let decoded = russh::keys::decode_secret_key(&text, key.passphrase.as_deref())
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

async fn with_agent(handle: &mut Handle<Client>, user: &str, socket: &std::path::Path) -> crate::error::Result<bool> {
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

async fn with_password(handle: &mut Handle<Client>, user: &str, password: &str) -> Result<bool, russh::Error> {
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
