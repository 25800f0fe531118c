//! The broker's own connections to the real servers.

use std::sync::{Arc, LazyLock, Mutex};
use std::time::{Duration, Instant};

use http::{Request, Response};
use hyper::body::Incoming;
use hyper::client::conn::http1::{self, SendRequest};
use hyper_util::rt::TokioIo;
use rustls::pki_types::ServerName;
use rustls::{ClientConfig, RootCertStore};
use tokio::io::{AsyncRead, AsyncWrite};
use tokio_rustls::TlsConnector;
use wasmcmd_sandbox::grants::network::Host;
use wasmcmd_sandbox::net::proxy::{CONNECT_TIMEOUT, dial_granted};
use wasmcmd_sandbox::net::rules::NetworkRules;

use super::blanking::{BodyError, Scanned};
use crate::model::Result;
use crate::support::background::{blocking, lock};
use crate::support::tls::{ROOTS, cryptography};

/// How long a connection may lie idle and still be used. A server may close an older one just as a request is sent.
const MAX_IDLE: Duration = Duration::from_secs(1);

static TLS: LazyLock<Result<Arc<ClientConfig>>> = LazyLock::new(|| {
    let mut roots = RootCertStore::empty();
    roots.add_parsable_certificates(ROOTS.iter().cloned());
    let builder = ClientConfig::builder_with_provider(cryptography());
    Ok(builder.with_safe_default_protocol_versions()?.with_root_certificates(roots).with_no_client_auth().into())
});

#[derive(Clone, PartialEq)]
pub struct Server {
    pub host: Host,
    pub port: u16,
    pub is_tls: bool,
}

pub struct Upstream {
    rules: NetworkRules,
    /// Each with the time of its last answer.
    open: Mutex<Vec<(Server, Instant, SendRequest<Scanned>)>>,
}

impl Upstream {
    pub fn new(rules: NetworkRules) -> Upstream {
        Upstream { rules, open: Mutex::default() }
    }

    /// Sends `request`, once the server's certificate has been verified. It follows no redirect.
    pub async fn send(&self, server: Server, mut request: Request<Scanned>) -> Result<Response<Incoming>, BodyError> {
        loop {
            let idle = self.take_idle(&server);
            let is_new = idle.is_none();
            let mut sender = match idle {
                Some(sender) => sender,
                None => tokio::time::timeout(CONNECT_TIMEOUT, self.connect(&server)).await??,
            };
            match sender.try_send_request(request).await {
                Ok(response) => {
                    lock(&self.open).push((server, Instant::now(), sender));
                    return Ok(response);
                }
                Err(mut error) => match error.take_message() {
                    Some(unsent) if !is_new => request = unsent,
                    _ => return Err(error.into_error().into()),
                },
            }
        }
    }

    fn take_idle(&self, server: &Server) -> Option<SendRequest<Scanned>> {
        let mut open = lock(&self.open);
        open.retain(|(_, answered, sender)| !sender.is_closed() && answered.elapsed() < MAX_IDLE);
        let found = open.iter().rposition(|(own, _, sender)| own == server && sender.is_ready())?;
        Some(open.swap_remove(found).2)
    }

    async fn connect(&self, server: &Server) -> Result<SendRequest<Scanned>, BodyError> {
        let Server { host, port, is_tls } = server.clone();
        let name = host.to_string().replace(['[', ']'], "");
        let rules = self.rules.clone();
        let dialled =
            blocking(move || Ok(dial_granted(host, port, &rules)?)).await.map_err(|error| error.to_string())?;
        let stream = dialled.ok_or("`sandbox.network` does not grant its address")?;
        stream.set_nodelay(true).and_then(|()| stream.set_nonblocking(true))?;
        let stream = tokio::net::TcpStream::from_std(stream)?;
        if !is_tls {
            return speak_http(stream).await;
        }
        let connector = TlsConnector::from(TLS.clone().map_err(|error| error.to_string())?);
        speak_http(connector.connect(ServerName::try_from(name)?, stream).await?).await
    }
}

async fn speak_http(
    stream: impl AsyncRead + AsyncWrite + Send + Unpin + 'static,
) -> Result<SendRequest<Scanned>, BodyError> {
    let (sender, connection) = http1::Builder::new().preserve_header_case(true).handshake(TokioIo::new(stream)).await?;
    tokio::spawn(connection);
    Ok(sender)
}
