//! The HTTP proxy through which a confined command reaches hosts by name.
//!
//! It listens nowhere: the supervisor catches a `connect` to [`ADDRESS`] and makes it a private connection to itself.

use std::io::{self, Read, Write};
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, Shutdown, SocketAddr, SocketAddrV4, TcpStream};

pub use super::head::{CONNECT_TIMEOUT, MAX_HEAD_LEN};
use super::head::{read_head, with_port};
use super::rules::NetworkRules;
use super::{broker, upstream};
use crate::grants::denials::Denials;
use crate::grants::network::{Destination, Host};

/// The proxy's address, as a confined command finds it in `HTTPS_PROXY` and the like.
pub const ADDRESS: SocketAddr = SocketAddr::V4(SocketAddrV4::new(Ipv4Addr::new(127, 77, 77, 77), 3128));
const ESTABLISHED: &[u8] = b"HTTP/1.1 200 Connection established\r\n\r\n";

#[derive(Debug, PartialEq)]
pub struct ProxyRequest {
    /// The host to connect to. It is never a wildcard.
    pub host: Host,
    pub port: u16,
    /// For plain HTTP, the request as the server must get it. `None` for `CONNECT`.
    pub forward: Option<Vec<u8>>,
}

/// Parses the line and headers of a `CONNECT`, or of a request for an `http://` URL. The error is the text to
/// answer with.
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

/// Serves one connection from a command. `dial_own` connects to an address if the command itself listens there.
pub fn serve(
    mut client: TcpStream,
    rules: &NetworkRules,
    denials: &Denials,
    dial_own: impl Fn(SocketAddr) -> Option<io::Result<TcpStream>>,
) -> io::Result<()> {
    let head = read_head(&mut client)?;
    let answer = |client: &mut TcpStream, status: &str, text: String| refuse(client, &head, status, &text);
    let request = match parse_request(&head) {
        Ok(request) => request,
        Err(reason) => return answer(&mut client, "400 Bad Request", reason),
    };
    let wanted = request.host.at(request.port);
    let literal: &[IpAddr] = match request.host {
        Host::Localhost => &[Ipv4Addr::LOCALHOST.into(), Ipv6Addr::LOCALHOST.into()],
        Host::Address(address) => &[address],
        _ => &[],
    };
    let own = literal.iter().filter_map(|address| dial_own((*address, request.port).into())).reduce(Result::or);
    if own.is_none() && denials.is_learning() {
        denials.record(format!("connect to {wanted}"), "network", wanted.to_string());
    }
    if let (None, Some(socket)) = (&own, rules.broker_for(&wanted)) {
        if request.forward.is_none() {
            client.write_all(ESTABLISHED)?;
        }
        return broker::hand_over(socket, &client, &wanted, &request.forward.unwrap_or_default());
    }
    if let (None, Some(head)) = (&own, &request.forward)
        && let Some(proxy) = upstream::proxy_for(&request.host, true).filter(|_| is_granted(&request, &wanted, rules))
        && let Some(body_len) = body_len(head)
    {
        return match pass_upstream(&proxy, head, &wanted) {
            Ok(proxy) => join_for_one_request(&client, &proxy, body_len),
            Err(error) => answer(&mut client, "502 Bad Gateway", format!("can't reach {wanted}: {error}")),
        };
    }
    let mut server = match own.map_or_else(|| dial(&request, &wanted, rules), |own| own.map(Some)) {
        Ok(Some(server)) => server,
        Ok(None) => {
            denials.record(format!("connect to {wanted}"), "network", wanted.to_string());
            return answer(&mut client, "403 Forbidden", format!("sandbox.network does not grant {wanted}"));
        }
        Err(error) => return answer(&mut client, "502 Bad Gateway", format!("can't reach {wanted}: {error}")),
    };
    match request.forward {
        Some(head) => server.write_all(&head)?,
        None => client.write_all(ESTABLISHED)?,
    }
    join(&client, &server)
}

/// Answers the request `head` so that it fails in every client.
///
/// A client takes an answer to `CONNECT` as the proxy's, and any other as the server's: it would save our words as the
/// page that it asked for. So that answer has a length which no client may accept. To `HEAD` even that would pass.
fn refuse(client: &mut TcpStream, head: &[u8], status: &str, text: &str) -> io::Result<()> {
    let text = text.replace(char::is_control, " ");
    match head {
        _ if head.starts_with(b"HEAD ") => Ok(()),
        _ if head.starts_with(b"CONNECT ") => {
            let body = format!("wasmcmd: {text}\n");
            write!(client, "HTTP/1.1 {status}\r\nConnection: close\r\nContent-Length: {}\r\n\r\n{body}", body.len())
        }
        _ => write!(client, "HTTP/1.1 {status} (wasmcmd: {text})\r\nConnection: close\r\nContent-Length: 1, 2\r\n\r\n"),
    }
}

/// Serves a command's plain connection to a granted `host`, which only the caller's own proxy or the broker can reach.
pub fn relay(client: &TcpStream, host: Host, port: u16, rules: &NetworkRules) -> io::Result<()> {
    let wanted = host.at(port);
    match rules.broker_for(&wanted) {
        Some(socket) => broker::hand_over(socket, client, &wanted, &[]),
        None => dial_granted(host, port, rules)?.map_or(Ok(()), |server| join(client, &server)),
    }
}

/// Connects to a server, through the caller's own proxy if there is one. `None` if it isn't granted.
pub fn dial_granted(host: Host, port: u16, rules: &NetworkRules) -> io::Result<Option<TcpStream>> {
    let wanted = host.at(port);
    dial(&ProxyRequest { host, port, forward: None }, &wanted, rules)
}

/// Whether a plain connection to `host` has to go through the caller's own proxy.
pub fn is_behind_upstream(host: &Host) -> bool {
    upstream::proxy_for(host, false).is_some()
}

/// Copies bytes both ways, until both sides have ended.
fn join(client: &TcpStream, server: &TcpStream) -> io::Result<()> {
    client.set_nodelay(true)?;
    server.set_nodelay(true)?;
    let pour = |from: &TcpStream, to: &TcpStream| {
        _ = pass_on(from, to);
        _ = to.shutdown(Shutdown::Write);
    };
    std::thread::scope(|scope| {
        std::thread::Builder::new().spawn_scoped(scope, || pour(client, server))?;
        pour(server, client);
        Ok(())
    })
}

/// Moves bytes from one socket to another through a pipe, so that the kernel never copies them.
#[cfg(target_os = "linux")]
fn pass_on(from: &TcpStream, to: &TcpStream) -> io::Result<()> {
    use rustix::io::retry_on_intr;
    use rustix::pipe::{SpliceFlags, fcntl_setpipe_size, splice};
    const FULL_PIPE: usize = 64 << 10;
    const LARGE_PIPE: usize = 1 << 20;
    let (reader, writer) = io::pipe()?;
    let mut has_grown = false;
    loop {
        let mut held = retry_on_intr(|| splice(from, None, &writer, None, LARGE_PIPE, SpliceFlags::empty()))?;
        if held == 0 {
            return Ok(());
        }
        // A user's pipes share a budget, so only a busy connection gets a large one.
        if held >= FULL_PIPE && !std::mem::replace(&mut has_grown, true) {
            _ = fcntl_setpipe_size(&writer, LARGE_PIPE);
        }
        while held > 0 {
            held -= retry_on_intr(|| splice(&reader, None, to, None, held, SpliceFlags::empty()))?;
        }
    }
}

#[cfg(not(target_os = "linux"))]
fn pass_on(mut from: &TcpStream, mut to: &TcpStream) -> io::Result<()> {
    io::copy(&mut from, &mut to).map(drop)
}

/// The unspecified address leads to this machine, and its grant is only for listening.
fn is_target(address: IpAddr, rules: &NetworkRules) -> bool {
    !address.to_canonical().is_unspecified() || rules.is_open()
}

fn is_granted(request: &ProxyRequest, wanted: &Destination, rules: &NetworkRules) -> bool {
    rules.covers(wanted) && !matches!(request.host, Host::Address(address) if !is_target(address, rules))
}

/// The length of the body that follows `head`, if that is beyond doubt. Any other request goes through a tunnel.
fn body_len(head: &[u8]) -> Option<u64> {
    let mut headers = [httparse::EMPTY_HEADER; 130];
    let mut request = httparse::Request::new(&mut headers);
    request.parse(head).ok()?;
    // The proxy itself may answer these, with our login in the answer.
    request.method.filter(|method| !["TRACE", "TRACK"].contains(&&*method.to_uppercase()))?;
    let named =
        |name: &'static str| request.headers.iter().filter(move |header| header.name.eq_ignore_ascii_case(name));
    match (named("transfer-encoding").chain(named("upgrade")).count(), &named("content-length").collect::<Vec<_>>()[..])
    {
        (0, []) => Some(0),
        (0, [len]) if len.value.iter().all(u8::is_ascii_digit) => str::from_utf8(len.value).ok()?.parse().ok(),
        _ => None,
    }
}

/// Sends the `head` of a plain request to the caller's own proxy, with the URL of the server that was checked. Most
/// proxies refuse a tunnel to any port but 443.
fn pass_upstream(proxy: &str, head: &[u8], wanted: &Destination) -> io::Result<TcpStream> {
    let (mut proxy, login) = upstream::connect(proxy)?;
    let (method, rest) = head.split_at(head.iter().position(|byte| *byte == b' ').unwrap_or(0) + 1);
    let rest = rest.strip_suffix(b"\r\n").unwrap_or(rest);
    proxy.write_all(&[method, format!("http://{wanted}").as_bytes(), rest, login.as_bytes(), b"\r\n"].concat())?;
    Ok(proxy)
}

/// Passes on one body, and all of the answer. A second request could ask that proxy for any host.
fn join_for_one_request(client: &TcpStream, mut proxy: &TcpStream, body_len: u64) -> io::Result<()> {
    std::thread::scope(|scope| {
        let send = move || {
            _ = io::copy(&mut client.take(body_len), &mut proxy);
            // The client's end, or its next request, ends a connection that the proxy has kept open.
            _ = client.peek(&mut [0]);
            proxy.shutdown(Shutdown::Write)
        };
        std::thread::Builder::new().spawn_scoped(scope, send)?;
        _ = pass_on(proxy, client);
        client.shutdown(Shutdown::Both)
    })
}

/// Connects to `wanted`, or returns `None` if that isn't granted. A name is looked up only once it is granted,
/// so DNS carries nothing out, and the address that was checked is the one dialled.
fn dial(request: &ProxyRequest, wanted: &Destination, rules: &NetworkRules) -> io::Result<Option<TcpStream>> {
    let Destination::Endpoint { port: Some(port), .. } = *wanted else { return Ok(None) };
    if !is_granted(request, wanted, rules) {
        return Ok(None);
    }
    if let Some(proxy) = upstream::proxy_for(&request.host, request.forward.is_some()) {
        return upstream::tunnel(&proxy, wanted).map(Some);
    }
    let mut outcome = Ok(None);
    for address in rules
        .resolve(&request.host)?
        .into_iter()
        .filter(|address| is_target(*address, rules) && rules.opens(wanted, *address))
    {
        outcome = TcpStream::connect_timeout(&(address, port).into(), CONNECT_TIMEOUT).map(Some);
        if outcome.is_ok() {
            break;
        }
    }
    outcome
}

#[cfg(test)]
mod tests {
    use super::*;

    fn parse(line: &str) -> Result<ProxyRequest, String> {
        parse_request(format!("{line} HTTP/1.1\r\n\r\n").as_bytes())
    }

    #[test]
    fn connect_names_a_host_and_forwards_nothing() {
        let expected = ProxyRequest { host: Host::Name("example.com".into()), port: 443, forward: None };
        assert_eq!(parse("CONNECT Example.COM:443"), Ok(expected));
    }

    #[test]
    fn a_url_is_split_into_where_to_connect_and_what_to_ask() {
        for (url, host, port, target) in [
            ("http://example.com", "example.com", 80, "/"),
            ("http://example.com?a=b/c", "example.com", 80, "/?a=b/c"),
            ("http://example.com:8080/a:b", "example.com", 8080, "/a:b"),
            ("http://[2001:db8::1]/a", "[2001:db8::1]", 80, "/a"),
            ("http://[2001:db8::1]:81/", "[2001:db8::1]", 81, "/"),
        ] {
            let forward = format!("GET {target} HTTP/1.1\r\nConnection: close\r\n\r\n").into_bytes();
            let expected = ProxyRequest { host: host.parse().unwrap(), port, forward: Some(forward) };
            assert_eq!(parse(&format!("GET {url}")), Ok(expected), "{url}");
        }
    }

    #[test]
    fn headers_meant_for_the_proxy_are_not_forwarded() {
        let head = "POST http://example.com/ HTTP/1.1\r\nHost: example.com\r\nPROXY-Authorization: Basic eA==\r\n\
                    Proxy-Connection: keep-alive\r\nconnection: keep-alive\r\nContent-Length: 2\r\n\r\n";
        let forward = parse_request(head.as_bytes()).unwrap().forward.unwrap();
        assert_eq!(forward, b"POST / HTTP/1.1\r\nConnection: close\r\nHost: example.com\r\nContent-Length: 2\r\n\r\n");
    }

    #[test]
    fn anything_but_one_host_and_port_is_refused() {
        for (line, reason) in [
            ("CONNECT example.com", "has no port"),
            ("CONNECT example.com:*", "not one host and port"),
            ("CONNECT *.example.com:443", "not one host and port"),
            ("CONNECT *", "not one host and port"),
            ("GET http://user@example.com/", "not a host name"),
            ("GET https://example.com/", "only CONNECT and http://"),
            ("GET /", "only CONNECT and http://"),
        ] {
            assert!(parse(line).unwrap_err().contains(reason), "{line}");
        }
        assert_eq!(parse_request(b"CONNECT example.com:443 HTTP/1.1\r\n"), Err("not an HTTP request".into()));
    }
}
