//! The HTTP proxy through which a confined command reaches hosts by name.
//!
//! It listens nowhere: the supervisor catches a `connect` to [`ADDRESS`] and hands the command one
//! end of a private connection.

use std::io::{self, Read, Write};
use std::net::{Ipv4Addr, Shutdown, SocketAddr, SocketAddrV4, TcpStream, ToSocketAddrs};
use std::time::Duration;

use base64::Engine;

use crate::denials::Denials;
use crate::network::{Destination, Host, NetworkRules};

pub const ADDRESS: SocketAddr = SocketAddr::V4(SocketAddrV4::new(Ipv4Addr::new(127, 77, 77, 77), 3128));
pub const CONNECT_TIMEOUT: Duration = Duration::from_secs(30);
const MAX_HEAD_LEN: usize = 64 << 10;

#[derive(Debug, PartialEq)]
pub struct ProxyRequest {
    pub host: Host,
    pub port: u16,
    /// For plain HTTP, the request as the server must get it. `None` for `CONNECT`.
    pub forward: Option<Vec<u8>>,
}

pub fn parse_request(head: &[u8]) -> Result<ProxyRequest, String> {
    let mut headers = [httparse::EMPTY_HEADER; 128];
    let mut request = httparse::Request::new(&mut headers);
    let (Ok(httparse::Status::Complete(_)), Some(method), Some(target)) =
        (request.parse(head), request.method, request.path)
    else {
        return Err("not an HTTP request".into());
    };
    let (authority, forward) = if method == "CONNECT" {
        (target.to_string(), None)
    } else {
        let url = target.strip_prefix("http://").ok_or("only CONNECT and http:// URLs are proxied")?;
        let (authority, path) = url.split_at(url.find(['/', '?']).unwrap_or(url.len()));
        let slash = if path.starts_with('/') { "" } else { "/" };
        let mut forward = format!("{method} {slash}{path} HTTP/1.1\r\nConnection: close\r\n").into_bytes();
        let is_hop = |name: &str| {
            ["connection", "proxy-connection", "proxy-authorization"].iter().any(|hop| name.eq_ignore_ascii_case(hop))
        };
        for header in request.headers.iter().filter(|header| !is_hop(header.name)) {
            forward.extend([header.name.as_bytes(), b": ", header.value, b"\r\n"].concat());
        }
        forward.extend(b"\r\n");
        (with_port(authority), Some(forward))
    };
    match authority.parse()? {
        Destination::Endpoint { host, port: Some(port) } if !matches!(host, Host::Subdomains(_)) => {
            Ok(ProxyRequest { host, port, forward })
        }
        _ => Err(format!("`{authority}` is not one host and port")),
    }
}

fn with_port(authority: &str) -> String {
    if authority.ends_with(']') || !authority.contains(':') { format!("{authority}:80") } else { authority.into() }
}

/// Serves one connection from a command.
pub fn serve(mut client: TcpStream, rules: &NetworkRules, denials: &Denials) -> io::Result<()> {
    let answer = |client: &mut TcpStream, status: &str, text: String| {
        let text = format!("wasmcmd: {text}\n");
        write!(client, "HTTP/1.1 {status}\r\nConnection: close\r\nContent-Length: {}\r\n\r\n{text}", text.len())
    };
    let request = match parse_request(&read_head(&mut client)?) {
        Ok(request) => request,
        Err(reason) => return answer(&mut client, "400 Bad Request", reason),
    };
    let wanted = Destination::Endpoint { host: request.host.clone(), port: Some(request.port) };
    let mut server = match dial(&request, &wanted, rules) {
        Ok(Some(server)) => server,
        Ok(None) => {
            denials.record(format!("connect to {wanted}"), "network", wanted.to_string());
            return answer(&mut client, "403 Forbidden", format!("sandbox.network does not grant {wanted}"));
        }
        Err(error) => return answer(&mut client, "502 Bad Gateway", format!("can't reach {wanted}: {error}")),
    };
    server.set_nodelay(true)?;
    match request.forward {
        Some(head) => server.write_all(&head)?,
        None => client.write_all(b"HTTP/1.1 200 Connection established\r\n\r\n")?,
    }
    let pour = |mut from: &TcpStream, mut to: &TcpStream| {
        _ = io::copy(&mut from, &mut to);
        _ = to.shutdown(Shutdown::Write);
    };
    std::thread::scope(|scope| {
        std::thread::Builder::new().spawn_scoped(scope, || pour(&client, &server))?;
        pour(&server, &client);
        Ok(())
    })
}

/// Reads byte by byte, so that what follows the head stays in the socket.
fn read_head(stream: &mut TcpStream) -> io::Result<Vec<u8>> {
    let mut head = Vec::new();
    while !head.ends_with(b"\r\n\r\n") && !head.ends_with(b"\n\n") && head.len() < MAX_HEAD_LEN {
        let mut byte = [0];
        stream.read_exact(&mut byte)?;
        head.push(byte[0]);
    }
    Ok(head)
}

/// `None` is a refusal. A name is looked up only once it is granted, so DNS carries nothing out,
/// and the address that was checked is the one dialled.
fn dial(request: &ProxyRequest, wanted: &Destination, rules: &NetworkRules) -> io::Result<Option<TcpStream>> {
    if !rules.covers(wanted) {
        return Ok(None);
    }
    if let Some(upstream) = upstream_for(request) {
        return tunnel(&upstream, wanted).map(Some);
    }
    let mut outcome = Ok(None);
    for address in wanted.to_string().to_socket_addrs()?.filter(|address| rules.opens(wanted, address.ip())) {
        outcome = TcpStream::connect_timeout(&address, CONNECT_TIMEOUT).map(Some);
        if outcome.is_ok() {
            break;
        }
    }
    outcome
}

/// The caller's own proxy for this request, if it has one.
fn upstream_for(request: &ProxyRequest) -> Option<String> {
    let variable = |name: &str| {
        [name.to_string(), name.to_uppercase()]
            .iter()
            .find_map(|name| std::env::var(name).ok().filter(|value| !value.is_empty()))
    };
    let name = request.host.to_string();
    let is_exempt = |entry: &str| {
        let domain = entry.trim().trim_start_matches(['*', '.']).to_lowercase();
        entry.trim() == "*" || name == domain || name.ends_with(&format!(".{domain}"))
    };
    let is_local =
        request.host == Host::Localhost || matches!(request.host, Host::Address(address) if address.is_loopback());
    if is_local || variable("no_proxy").is_some_and(|list| list.split(',').any(is_exempt)) {
        return None;
    }
    variable(if request.forward.is_some() { "http_proxy" } else { "https_proxy" })
}

/// Always tunnels, plain HTTP too: on a bare connection the command could ask that proxy for any host.
fn tunnel(proxy_url: &str, wanted: &Destination) -> io::Result<TcpStream> {
    let authority = proxy_url.strip_prefix("http://").unwrap_or(proxy_url).trim_end_matches('/');
    if authority.contains("://") {
        return Err(io::Error::other("the caller's proxy must be an http:// URL"));
    }
    let (login, address) = match authority.rsplit_once('@') {
        Some((login, address)) => {
            let login: Vec<u8> = percent_encoding::percent_decode_str(login).collect();
            (format!("Proxy-Authorization: Basic {}\r\n", base64::prelude::BASE64_STANDARD.encode(login)), address)
        }
        None => (String::new(), authority),
    };
    let mut proxy = TcpStream::connect(with_port(address))?;
    proxy.set_read_timeout(Some(CONNECT_TIMEOUT))?;
    proxy.write_all(format!("CONNECT {wanted} HTTP/1.1\r\nHost: {wanted}\r\n{login}\r\n").as_bytes())?;
    let head = read_head(&mut proxy)?;
    let status = String::from_utf8_lossy(&head).split_whitespace().nth(1).unwrap_or_default().to_string();
    if !status.starts_with('2') {
        return Err(io::Error::other(format!("the caller's proxy answered {status}")));
    }
    proxy.set_read_timeout(None)?;
    Ok(proxy)
}
