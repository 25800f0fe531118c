//! One attempt to reach a host and log in.

use std::io;
use std::net::IpAddr;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, Mutex};

use russh::ChannelOpenFailure;
use russh::client::{self, Handle};
use russh::keys::PublicKeyOrCertificate;
use tokio::net::TcpStream;

use super::authentication::{AuthResult, Credentials};
use super::proxy_command::ProxyCommand;
use super::transport::{ByteStream, Wire};
use crate::exec::ssh::algorithms;
use crate::exec::ssh::config::connection::Connection;
use crate::exec::ssh::trust::hop::Hop;
use crate::exec::ssh::trust::host_key::{ExpectedKeys, KeyWarning, spell};
use crate::support::background::lock;

/// How much a host may send on a channel before it has to wait for us.
const WINDOW_LEN: u32 = 8 << 20;
/// The most connections over which one login's credentials are spread. More would look like an attack.
const MAX_CONNECTIONS: usize = 4;

/// The kind of thing that stopped a login, which decides whether it is tried again.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum DialErrorKind {
    /// The host sent nothing at all. It is tried again.
    Unreachable,
    /// The host answered, and refused the login or broke it off. That is tried again too: a host that is still
    /// booting may not have its users yet.
    LoginRefused,
    /// Something that waiting won't mend, such as a wrong host key or a key that can't be read.
    Final,
    /// The host itself showed another key than the one that the resource holds for it.
    OtherKey,
}

/// A failed login: its kind, and the message for the user.
#[derive(Clone, Debug)]
pub struct DialError(pub DialErrorKind, pub String);

impl From<russh::Error> for DialError {
    fn from(cause: russh::Error) -> Self {
        match cause {
            russh::Error::NoCommonAlgo { kind, theirs, .. } => DialError(
                DialErrorKind::Final,
                format!("it shares no {kind:?} algorithm with us. It offers {}: enable a newer one", theirs.join(", ")),
            ),
            russh::Error::ChannelOpenFailure(why) if why != ChannelOpenFailure::ConnectFailed => DialError(
                DialErrorKind::LoginRefused,
                format!("the bastion won't forward to it ({why:?}). Allow TCP forwarding there"),
            ),
            cause => DialError(DialErrorKind::Unreachable, cause.to_string()),
        }
    }
}

impl From<io::Error> for DialError {
    fn from(cause: io::Error) -> Self {
        DialError(DialErrorKind::Unreachable, cause.to_string())
    }
}

/// The SSH library's handler for one hop. All it does is check the host's key.
pub struct HostKeyChecker {
    expected: ExpectedKeys,
    /// Takes the key once it is accepted.
    accepted: Arc<Mutex<AcceptedKey>>,
}

#[derive(Default)]
struct AcceptedKey {
    spelled: String,
    /// What there is to say of it, if it is accepted without being known.
    warning: Option<KeyWarning>,
}

impl client::Handler for HostKeyChecker {
    type Error = DialError;

    async fn check_server_key(&mut self, offered: &PublicKeyOrCertificate) -> Result<bool, DialError> {
        let spelled = spell(offered);
        let is_other = |reason: &str| self.expected.is_one_key && reason.ends_with(&spelled);
        let refusal = |reason: String| {
            DialError(if is_other(&reason) { DialErrorKind::OtherKey } else { DialErrorKind::Final }, reason)
        };
        let warning = self.expected.verify(offered).map_err(refusal)?;
        *lock(&self.accepted) = AcceptedKey { spelled, warning };
        Ok(true)
    }
}

/// A login to a host, with the bastions or the proxy command that it goes through. Dropping it closes them all.
pub struct Route {
    pub handle: Handle<HostKeyChecker>,
    /// What to tell the user: which hosts' identities were not checked.
    pub warnings: Vec<String>,
    /// Whether the host showed another key than was expected, so that it must get no password.
    pub may_be_impostor: bool,
    pub keys: Vec<String>,
    _way: PartialRoute,
}

#[derive(Default)]
struct PartialRoute {
    bastions: Vec<Handle<HostKeyChecker>>,
    proxy: Option<ProxyCommand>,
    warnings: Vec<String>,
    /// Of the last host that was reached.
    may_be_impostor: bool,
    keys: Vec<String>,
}

/// Logs in to each hop of `connection` in turn, each through the one before. `has_refused` says of each hop whether it
/// has refused its password, which it then isn't offered again.
pub async fn dial(connection: &Connection, has_refused: &mut [bool]) -> Result<Route, DialError> {
    let mut way = PartialRoute::default();
    for (hop, has_refused) in connection.hops.iter().zip(has_refused) {
        let has_answered = Arc::new(AtomicBool::new(false));
        match way.log_in(hop, connection, &has_answered, has_refused).await {
            Ok(handle) => way.bastions.push(handle),
            Err(DialError(mut kind, mut cause)) => {
                if kind == DialErrorKind::OtherKey && way.bastions.len() + 1 < connection.hops.len() {
                    kind = DialErrorKind::Final;
                } else if kind == DialErrorKind::Unreachable && has_answered.load(Relaxed) {
                    kind = DialErrorKind::LoginRefused;
                } else if let Some(proxy) =
                    way.proxy.take_if(|_| kind == DialErrorKind::Unreachable && way.bastions.is_empty())
                {
                    let (words, was_not_run) = proxy.last_words().await;
                    cause = if words.is_empty() { cause } else { format!("its `ProxyCommand` says: {words}") };
                    kind = if was_not_run { DialErrorKind::Final } else { kind };
                }
                return Err(DialError(kind, format!("{hop}: {cause}")));
            }
        }
    }
    let handle = way.bastions.pop().ok_or(russh::Error::Disconnect)?;
    let warnings = std::mem::take(&mut way.warnings);
    let keys = std::mem::take(&mut way.keys);
    Ok(Route { handle, warnings, keys, may_be_impostor: way.may_be_impostor, _way: way })
}

impl PartialRoute {
    /// Logs in to the next hop. If it hangs up before all credentials have been offered, it is dialled again.
    async fn log_in(
        &mut self,
        hop: &Hop,
        connection: &Connection,
        has_answered: &Arc<AtomicBool>,
        has_refused: &mut bool,
    ) -> Result<Handle<HostKeyChecker>, DialError> {
        let mut credentials = Credentials::of(hop);
        has_refused.then(|| credentials.withhold_password());
        for _ in 0..MAX_CONNECTIONS {
            let attempt = async {
                let (carrier, address) = self.reach(hop, connection).await?;
                let transport = Wire { carrier, has_answered: has_answered.clone() };
                let (mut handle, AcceptedKey { spelled, warning }) =
                    start_ssh(transport, hop, address, connection).await?;
                self.keys.truncate(self.bastions.len());
                self.keys.push(spelled);
                self.may_be_impostor = warning.as_ref().is_some_and(|warning| warning.may_be_impostor);
                if let Some(KeyWarning { warning, may_be_impostor }) = warning {
                    self.warnings.push(warning);
                    may_be_impostor.then(|| credentials.withhold_password());
                }
                let auth_result = credentials.offer(&mut handle).await;
                Ok((handle, auth_result.map_err(|reason| DialError(DialErrorKind::Final, reason))?))
            };
            let too_slow = |_| {
                DialError(DialErrorKind::Unreachable, format!("no login within {} s", hop.attempt_timeout.as_secs()))
            };
            match tokio::time::timeout(hop.attempt_timeout, attempt).await.unwrap_or_else(|late| Err(too_slow(late)))? {
                (handle, AuthResult::Accepted) => return Ok(handle),
                (_, AuthResult::HungUp) if credentials.are_left() => {}
                (_, auth_result) => {
                    *has_refused |=
                        auth_result == AuthResult::Refused && hop.password.is_some() && !hop.repeats_password;
                    break;
                }
            }
        }
        // A host that is still booting may get its keys later. Repeating a wrong password would lock the account.
        let has_keys = !hop.keys.is_empty() || hop.agent.as_ref().is_some_and(|agent| agent.was_named);
        let kind = if *has_refused && !has_keys { DialErrorKind::Final } else { DialErrorKind::LoginRefused };
        Err(DialError(kind, format!("the login was refused. Tried {}", credentials.account())))
    }

    /// Opens a stream to the next hop. Returns its address too, if it is reached directly.
    async fn reach(
        &mut self,
        hop: &Hop,
        connection: &Connection,
    ) -> Result<(Box<dyn ByteStream>, Option<IpAddr>), DialError> {
        if let Some(bastion) = self.bastions.last() {
            let tunnel = bastion.channel_open_direct_tcpip(&hop.host, hop.port.into(), "127.0.0.1", 0).await?;
            return Ok((Box::new(tunnel.into_stream()), None));
        }
        if let Some(command) = &connection.proxy_command {
            let (proxy, pipes) = ProxyCommand::start(command)?;
            self.proxy = Some(proxy);
            return Ok((pipes, None));
        }
        let found = tokio::net::lookup_host((hop.host.as_str(), hop.port)).await?;
        let addresses: Vec<_> =
            found.filter(|address| hop.only_ipv6.is_none_or(|only| only == address.is_ipv6())).collect();
        if addresses.is_empty() {
            return Err(DialError(
                DialErrorKind::Final,
                "it has no address of the ssh config's `AddressFamily`".into(),
            ));
        }
        let stream = TcpStream::connect(&addresses[..]).await?;
        stream.set_nodelay(true)?;
        let address = stream.peer_addr()?.ip();
        Ok((Box::new(stream), Some(address)))
    }
}

/// Agrees on keys with the host, and checks who it is.
async fn start_ssh(
    transport: Wire,
    hop: &Hop,
    address: Option<IpAddr>,
    connection: &Connection,
) -> Result<(Handle<HostKeyChecker>, AcceptedKey), DialError> {
    let expected = ExpectedKeys::of(hop, address);
    let accepted = Arc::default();
    let config = client::Config {
        keepalive_interval: Some(connection.keep_alive),
        keepalive_max: 3,
        window_size: WINDOW_LEN,
        preferred: algorithms::offer(hop.algorithms.as_ref(), |supported| expected.preferred(supported)),
        ..Default::default()
    };
    let checker = HostKeyChecker { expected, accepted: Arc::clone(&accepted) };
    let handle = client::connect_stream(Arc::new(config), transport, checker).await?;
    Ok((handle, std::mem::take(&mut lock(&accepted))))
}
