//! The broker: puts real credentials into the requests of a command that holds only placeholders.
//!
//! The supervisor hands over each connection to a bound server. The broker ends its TLS with a certificate of its own,
//! [judges](judge) each request, and sends it on to the real server, whose answer it [blanks](blanking) the secret in.

mod authority;
mod blanking;
mod connection;
mod judge;
mod upstream;

use std::sync::Mutex;

use futures_util::StreamExt;
use futures_util::stream::FuturesUnordered;
use tokio::net::UnixListener;
use wasmcmd_sandbox::grants::network::{Destination, Host};
use wasmcmd_sandbox::grants::{self, Confinement};
use wasmcmd_sandbox::net::rules::NetworkRules;
use wasmcmd_sandbox::protocol::Denial;

use self::authority::Authority;
pub use self::judge::{Credential, Layer, placeholder};
use self::upstream::Upstream;
use crate::model::digest::random_hex;
use crate::model::{Context, Result};
use crate::support::background::lock;

const MAX_CONNECTIONS: usize = 512;
const MAX_DENIALS: usize = 32;

/// Notes a request before it is sent: its server, method and path, and the names of its credentials. If that fails,
/// it isn't sent.
pub type Audit<'a> = dyn Fn(&str, &str, &str, &[&str]) -> Result<()> + Send + Sync + 'a;

/// One command's broker.
pub struct Broker {
    listener: UnixListener,
    credentials: Vec<Credential>,
    authority: Authority,
    /// Whether the command may listen on a port of the kernel's choice, and so pass for a server that has no certificate.
    may_listen_anywhere: bool,
    upstream: Upstream,
    denials: Mutex<Vec<Denial>>,
}

impl Broker {
    /// Opens a broker for `credentials`, and names it in the command's `confinement`.
    pub fn open(credentials: Vec<Credential>, confinement: &mut Confinement) -> Result<Broker> {
        let servers: Vec<_> = credentials.iter().flat_map(Credential::servers).cloned().collect();
        let authority = Authority::new(&servers).context(|| "can't make a certificate for `inject`")?;
        let socket = format!("wasmcmd-broker-{}", random_hex(16));
        let listener = UnixListener::bind(format!("\0{socket}")).context(|| "can't open a socket for `inject`")?;
        let upstream = Upstream::new(NetworkRules::of(confinement));
        let (pem, java_store) = authority.bundles();
        confinement.broker = Some(grants::Broker { socket, servers, pem, java_store });
        let may_listen_anywhere = confinement.grants.network.iter().any(|grant| {
            matches!(grant, Destination::Endpoint { host: Host::Localhost | Host::Address(_), port: None })
        });
        Ok(Broker { listener, credentials, authority, may_listen_anywhere, upstream, denials: Mutex::default() })
    }

    /// Serves connections until it is dropped.
    pub async fn serve(&self, audit: &Audit<'_>) -> std::convert::Infallible {
        let mut open = FuturesUnordered::new();
        loop {
            tokio::select! {
                Ok((handed, _)) = self.listener.accept(), if open.len() < MAX_CONNECTIONS => {
                    open.push(connection::serve(self, handed, audit));
                }
                Some(_) = open.next() => {}
                else => tokio::task::yield_now().await,
            }
        }
    }

    /// Notes that the `action` was not done, and why.
    fn deny(&self, action: String, why: String) {
        let denial = Denial { action, grant: Denial::NOT_SENT.into(), value: why, guessed: false };
        let mut denials = lock(&self.denials);
        if denials.len() < MAX_DENIALS && !denials.contains(&denial) {
            denials.push(denial);
        }
    }

    pub fn take_denials(&self) -> Vec<Denial> {
        std::mem::take(&mut lock(&self.denials))
    }
}
