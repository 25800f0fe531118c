//! One connection of the command's, from the supervisor's hands to its last request.

use std::io::{self, Cursor, IoSliceMut};
use std::mem::MaybeUninit;
use std::os::fd::OwnedFd;

use http::header::{self, HeaderMap, HeaderValue};
use http::{Request, Response};
use hyper::body::Incoming;
use hyper::server::conn::http1;
use hyper_util::rt::TokioIo;
use rustix::net::{RecvAncillaryBuffer, RecvAncillaryMessage, RecvFlags};
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, Interest};
use tokio::net::{TcpStream, UnixStream};
use tokio_rustls::TlsAcceptor;
use wasmcmd_sandbox::grants::network::{Destination, Host};
use wasmcmd_sandbox::net::proxy::MAX_HEAD_LEN;

use super::blanking::{BodyError, PlaceholderInBody, Scanned, blank};
use super::judge::{Admitted, is_same_host, judge, placeholder};
use super::upstream::Server;
use super::{Audit, Broker};
use crate::model::{Result, bail, error};

/// The first byte of a TLS handshake.
const HANDSHAKE: u8 = 0x16;
/// Headers that are about one connection, and so aren't passed on.
const HOP_BY_HOP: [&str; 8] = [
    "connection",
    "keep-alive",
    "proxy-connection",
    "proxy-authorization",
    "te",
    "upgrade",
    "http2-settings",
    "expect",
];

struct Connection<'a> {
    broker: &'a Broker,
    audit: &'a Audit<'a>,
    /// What the command asked the supervisor for.
    host: Host,
    port: u16,
    is_tls: bool,
}

pub async fn serve(broker: &Broker, mut handed: UnixStream, audit: &Audit<'_>) -> Result<()> {
    if handed.peer_cred()?.uid() != rustix::process::geteuid().as_raw() {
        bail!("another user has connected");
    }
    let (descriptor, message) = receive(&mut handed).await?;
    let (line, already_read) = message.split_at(memchr::memchr(b'\n', &message).map_or(0, |end| end + 1));
    let Ok(Destination::Endpoint { host, port: Some(port) }) = String::from_utf8_lossy(line).trim().parse() else {
        bail!("no server is named");
    };
    let client = std::net::TcpStream::from(descriptor);
    client.set_nodelay(true).and_then(|()| client.set_nonblocking(true))?;
    let client = TcpStream::from_std(client)?;
    let mut first = [0];
    let is_tls = already_read.is_empty() && client.peek(&mut first).await? == 1 && first == [HANDSHAKE];
    let connection = Connection { broker, audit, host, port, is_tls };
    if !is_tls {
        let (reader, writer) = client.into_split();
        return connection.serve_http(tokio::io::join(Cursor::new(already_read).chain(reader), writer)).await;
    }
    let deny = |why: String| {
        broker.deny(format!("TLS to {}", connection.host.at(port)), why);
        error!("it was refused")
    };
    let accepted = TlsAcceptor::from(broker.authority.pass_for(&connection.host)?).accept(client).await;
    let client =
        accepted.map_err(|cause| deny(format!("The client must take HTTP/1.1, and trust $SSL_CERT_FILE: {cause}")))?;
    let is_other = |name: &str| !name.parse().is_ok_and(|named| is_same_host(&connection.host, &named));
    if client.get_ref().1.server_name().is_some_and(is_other) {
        return Err(deny("Its handshake must name the server that the connection is to".into()));
    }
    connection.serve_http(client).await
}

/// What `wasmcmd_sandbox::net::broker::hand_over` has sent.
async fn receive(handed: &mut UnixStream) -> Result<(OwnedFd, Vec<u8>)> {
    let mut message = vec![0];
    let take = || -> io::Result<Option<OwnedFd>> {
        let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(1))];
        let mut control = RecvAncillaryBuffer::new(&mut space);
        #[cfg(target_os = "linux")]
        let flags = RecvFlags::CMSG_CLOEXEC;
        #[cfg(not(target_os = "linux"))]
        let flags = RecvFlags::empty();
        rustix::net::recvmsg(&*handed, &mut [IoSliceMut::new(&mut message)], &mut control, flags)?;
        Ok(control
            .drain()
            .find_map(|each| if let RecvAncillaryMessage::ScmRights(mut all) = each { all.next() } else { None }))
    };
    let descriptor =
        handed.async_io(Interest::READABLE, take).await?.ok_or_else(|| error!("no connection was sent"))?;
    handed.take(2 * MAX_HEAD_LEN as u64).read_to_end(&mut message).await?;
    Ok((descriptor, message))
}

impl Connection<'_> {
    async fn serve_http(&self, client: impl AsyncRead + AsyncWrite + Unpin) -> Result<()> {
        let service = hyper::service::service_fn(|request| self.answer(request));
        let mut server = http1::Builder::new();
        server.preserve_header_case(true).auto_date_header(false).header_read_timeout(None);
        Ok(server.serve_connection(TokioIo::new(client), service).await?)
    }

    /// A request that is refused gets no answer at all, so that it fails in every client.
    async fn answer(&self, request: Request<Incoming>) -> Result<Response<Scanned>, BodyError> {
        let action = format!("{} {} to {}", request.method(), request.uri().path(), self.host.at(self.port));
        self.pass_on(request).await.map_err(|why| {
            self.broker.deny(action, why.clone());
            why.into()
        })
    }

    async fn pass_on(&self, request: Request<Incoming>) -> Result<Response<Scanned>, String> {
        let Connection { broker, port, is_tls, .. } = *self;
        if !is_tls && broker.may_listen_anywhere {
            return Err("With `*` as the port of an address, the command itself could be that server. Name each port, or use HTTPS".into());
        }
        let (mut head, body) = request.into_parts();
        let Admitted { host, used, secrets } = judge(&broker.credentials, &mut head, (&self.host, port), is_tls)?;
        let noted = (self.audit)(&host.at(port).to_string(), head.method.as_str(), head.uri.path(), &used);
        noted.map_err(|error| error.to_string())?;
        drop_hop_by_hop(&mut head.headers);
        // A secret couldn't be found in a compressed answer.
        head.headers.insert(header::ACCEPT_ENCODING, HeaderValue::from_static("identity"));
        head.version = http::Version::HTTP_11;
        let body = Scanned::refusing(body, broker.credentials.iter().map(|each| placeholder(&each.name)).collect());
        let sent = broker.upstream.send(Server { host, port, is_tls }, Request::from_parts(head, body)).await;
        let (mut head, body) = sent.map_err(|error| explain(&*error))?.into_parts();
        drop_hop_by_hop(&mut head.headers);
        head.version = http::Version::HTTP_11;
        head.extensions.remove::<hyper::ext::ReasonPhrase>();
        for value in head.headers.values_mut() {
            let mut bytes = value.as_bytes().to_vec();
            if blank(&secrets, &mut bytes) {
                *value = HeaderValue::from_bytes(&bytes).map_err(|error| error.to_string())?;
            }
        }
        Ok(Response::from_parts(head, Scanned::blanking(body, secrets)))
    }
}

fn drop_hop_by_hop(headers: &mut HeaderMap) {
    HOP_BY_HOP.iter().for_each(|name| _ = headers.remove(*name));
}

fn explain(error: &(dyn std::error::Error + 'static)) -> String {
    let innermost = std::iter::successors(Some(error), |error| error.source()).last().unwrap_or(error);
    if innermost.is::<PlaceholderInBody>() {
        innermost.to_string()
    } else {
        format!("It could not be sent: {innermost}")
    }
}
