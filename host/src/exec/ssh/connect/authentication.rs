//! Offers a hop's credentials to a server, one after another.

use std::collections::VecDeque;
use std::sync::Arc;

use russh::client::{self, Handle, Handler, KeyboardInteractiveAuthResponse as Interactive};
use russh::keys::agent::AgentIdentity;
use russh::keys::agent::client::AgentClient;
use russh::keys::{Certificate, HashAlg, PrivateKey, PrivateKeyWithHashAlg, PublicKey};

use crate::exec::ssh::trust::hop::{Agent, Hop, Key};
use crate::model::Result;
use crate::model::schema::SecretText;

/// The most rounds of keyboard-interactive prompts that are answered, so that a server can't ask for ever.
const MAX_PROMPT_ROUNDS: usize = 8;

#[derive(Clone)]
enum Credential<'a> {
    /// A key that is still to be decoded, which takes time if it is encrypted.
    KeyText(&'a Key),
    /// An agent that is still to be asked for its keys.
    Agent(&'a Agent),
    Key(Arc<PrivateKey>, Option<Box<Certificate>>),
    AgentKey(&'a Agent, Box<AgentIdentity>),
    Password(&'a SecretText),
    /// The password, as the answer to keyboard-interactive prompts.
    Prompts(&'a SecretText),
    Nothing,
}

/// How an offer, or all offers on one connection, ended.
#[derive(PartialEq)]
pub enum AuthResult {
    Accepted,
    Refused,
    /// The server ended the connection, as it does after `MaxAuthTries` refusals.
    HungUp,
}

/// The credentials that a hop has left to offer. They outlast a connection.
pub struct Credentials<'a> {
    user: &'a str,
    left: VecDeque<Credential<'a>>,
    tried: Vec<String>,
}

impl<'a> Credentials<'a> {
    /// The hop's keys, then its agent's, then its password.
    pub fn of(hop: &'a Hop) -> Self {
        let keys = hop.keys.iter().map(Credential::KeyText).chain(hop.agent.iter().map(Credential::Agent));
        let passwords = hop.password.iter().flat_map(|text| [Credential::Password(text), Credential::Prompts(text)]);
        let mut left: VecDeque<_> = keys.chain(passwords).collect();
        left.extend(left.is_empty().then_some(Credential::Nothing));
        Credentials { user: &hop.user, left, tried: Vec::new() }
    }

    /// Whether another connection would have anything to offer.
    pub fn are_left(&self) -> bool {
        !self.left.is_empty()
    }

    /// What has been offered, for an error.
    pub fn account(&self) -> String {
        if self.tried.is_empty() {
            "nothing: give `privateKey`, `password` or an agent".into()
        } else {
            self.tried.join(", ")
        }
    }

    /// Keeps the password from a host that isn't known to be the right one.
    pub fn withhold_password(&mut self) {
        self.left.retain(|credential| !credential.is_password());
    }

    /// Offers them until one is accepted. The error is for a key that can't be read.
    pub async fn offer(&mut self, handle: &mut Handle<impl Handler>) -> Result<AuthResult, String> {
        let mut is_first = true;
        while let Some(credential) = self.left.pop_front() {
            if let Some(unfolded) = self.unfold(&credential).await? {
                unfolded.into_iter().rev().for_each(|each| self.left.push_front(each));
                continue;
            }
            match credential {
                Credential::Key(..) => self.note("a key"),
                Credential::AgentKey(..) => self.note("the agent"),
                Credential::Nothing => {}
                _ => self.note("the password"),
            }
            match credential.present(handle, self.user).await.unwrap_or(AuthResult::Refused) {
                AuthResult::Accepted => return Ok(AuthResult::Accepted),
                AuthResult::Refused if !handle.is_closed() => is_first = false,
                _ => {
                    // The server may not have heard this one. The password was given for this host, unlike the agent's
                    // keys.
                    if !is_first {
                        self.left.push_front(credential);
                    }
                    self.left.make_contiguous().sort_by_key(|credential| !credential.is_password());
                    return Ok(AuthResult::HungUp);
                }
            }
        }
        Ok(AuthResult::Refused)
    }

    fn note(&mut self, what: &str) {
        if !self.tried.iter().any(|earlier| earlier == what) {
            self.tried.push(what.into());
        }
    }

    /// What a key's text or an agent stands for. `None` for a credential that can be presented as it is.
    async fn unfold(&mut self, credential: &Credential<'a>) -> Result<Option<Vec<Credential<'a>>>, String> {
        Ok(match *credential {
            Credential::KeyText(key) => Some(decode(key)?),
            Credential::Agent(agent) => Some(identities(agent).await.unwrap_or_else(|cause| {
                self.note(&format!("the agent at {} ({cause})", agent.socket.display()));
                Vec::new()
            })),
            _ => None,
        })
    }
}

impl Credential<'_> {
    fn is_password(&self) -> bool {
        matches!(self, Credential::Password(_) | Credential::Prompts(_))
    }

    async fn present(&self, handle: &mut Handle<impl Handler>, user: &str) -> Result<AuthResult> {
        let answer = match self {
            Credential::Key(private, certificate) => {
                let signer =
                    PrivateKeyWithHashAlg::new(private.clone(), rsa_hash(handle, private.algorithm().is_rsa()).await?);
                match certificate.clone() {
                    Some(certificate) => handle.authenticate_openssh_cert(user, signer, *certificate).await?,
                    None => handle.authenticate_publickey_direct(user, signer).await?,
                }
            }
            Credential::AgentKey(agent, identity) => {
                let mut signer = AgentClient::connect_uds(&agent.socket).await?;
                let hash = rsa_hash(handle, public_key(identity).algorithm().is_rsa()).await?;
                match *identity.clone() {
                    AgentIdentity::PublicKey { key, .. } => {
                        handle.authenticate_publickey_with(user, key, hash, &mut signer).await?
                    }
                    AgentIdentity::Certificate { certificate, .. } => {
                        handle.authenticate_certificate_with(user, certificate, hash, &mut signer).await?
                    }
                }
            }
            Credential::Password(password) => handle.authenticate_password(user, password.expose()).await?,
            Credential::Prompts(password) => return answer_prompts(handle, user, password.expose()).await,
            Credential::Nothing | Credential::KeyText(_) | Credential::Agent(_) => {
                handle.authenticate_none(user).await?
            }
        };
        Ok(match answer {
            client::AuthResult::Success => AuthResult::Accepted,
            // The library's answer when the connection has ended.
            client::AuthResult::Failure { remaining_methods, .. } if remaining_methods.is_empty() => AuthResult::HungUp,
            client::AuthResult::Failure { .. } => AuthResult::Refused,
        })
    }
}

/// The hash to sign with: for an RSA key, the best that the server takes.
async fn rsa_hash(handle: &Handle<impl Handler>, is_rsa: bool) -> Result<Option<HashAlg>, russh::Error> {
    Ok(if is_rsa { handle.best_supported_rsa_hash().await?.flatten() } else { None })
}

/// A private key with each of its certificates, and then alone.
fn decode(key: &Key) -> Result<Vec<Credential<'static>>, String> {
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
    let unreadable = |what: &str, cause: String| format!("{what} can't be read ({cause})");
    let private = match decoded {
        Ok(private) => Arc::new(private),
        Err(_) if !key.was_named => return Ok(Vec::new()),
        Err(cause) => {
            return Err(unreadable(
                "`privateKey` takes a key's text, with `privateKeyPassword` if it is encrypted. It",
                cause.to_string(),
            ));
        }
    };
    let mut all = Vec::new();
    for text in &key.certificates {
        match Certificate::from_openssh(text.trim()) {
            Ok(certificate) if key.was_named || certificate.public_key() == private.public_key().key_data() => {
                all.push(Credential::Key(private.clone(), Some(Box::new(certificate))));
            }
            Err(cause) if key.was_named => return Err(unreadable("`certificate`", cause.to_string())),
            _ => {}
        }
    }
    all.push(Credential::Key(private, None));
    Ok(all)
}

fn public_key(identity: &AgentIdentity) -> PublicKey {
    match identity {
        AgentIdentity::PublicKey { key, .. } => key.clone(),
        AgentIdentity::Certificate { certificate, .. } => certificate.public_key().clone().into(),
    }
}

/// The keys of an agent that may be offered. Those that the ssh config names come first.
async fn identities(agent: &Agent) -> Result<Vec<Credential<'_>>> {
    let named: Vec<PublicKey> = agent.named_keys.iter().filter_map(|text| PublicKey::from_openssh(text).ok()).collect();
    let is_named = |identity: &AgentIdentity| named.iter().any(|key| key.key_data() == public_key(identity).key_data());
    let mut held = AgentClient::connect_uds(&agent.socket).await?.request_identities().await?;
    held.retain(|identity| !agent.offers_only_named || is_named(identity));
    held.sort_by_key(|identity| !is_named(identity));
    Ok(held.into_iter().map(|identity| Credential::AgentKey(agent, Box::new(identity))).collect())
}

async fn answer_prompts(handle: &mut Handle<impl Handler>, user: &str, password: &str) -> Result<AuthResult> {
    let mut answer = handle.authenticate_keyboard_interactive_start(user, None).await?;
    for _ in 0..MAX_PROMPT_ROUNDS {
        let Interactive::InfoRequest { prompts, .. } = &answer else { break };
        answer = handle.authenticate_keyboard_interactive_respond(vec![password.into(); prompts.len()]).await?;
    }
    Ok(if matches!(answer, Interactive::Success) { AuthResult::Accepted } else { AuthResult::Refused })
}
