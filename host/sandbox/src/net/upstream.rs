//! The caller's own proxy. Which requests go through it is decided as curl does, for commands and for wasmcmd itself.

use std::io::{self, Write};
use std::net::{IpAddr, TcpStream};

use base64::Engine;

use super::head::{CONNECT_TIMEOUT, read_head, with_port};
use crate::grants::network::{Destination, Host};

/// The URL of the proxy for a request to `host`, if there is one. `is_plain` is for `http://`.
pub fn proxy_for(host: &Host, is_plain: bool) -> Option<String> {
    choose(host, is_plain, |name| std::env::var(name).ok())
}

fn choose(host: &Host, is_plain: bool, variable: impl Fn(&str) -> Option<String>) -> Option<String> {
    let first = |names: &[&str]| names.iter().find_map(|name| variable(name).filter(|value| !value.is_empty()));
    let is_local = *host == Host::Localhost
        || host.to_string().ends_with(".localhost")
        || matches!(host, Host::Address(address) if address.is_loopback());
    let exempt = first(&["no_proxy", "NO_PROXY"]).unwrap_or_default();
    let mut entries = exempt.split([',', ' ', '\t']).filter(|entry| !entry.is_empty());
    if is_local || entries.any(|entry| is_exempt(host, entry)) {
        return None;
    }
    // `HTTP_PROXY` doesn't count, since a web server sets that from a request's header.
    let own: &[&str] = if is_plain { &["http_proxy"] } else { &["https_proxy", "HTTPS_PROXY"] };
    first(own).or_else(|| first(&["all_proxy", "ALL_PROXY"]).filter(|url| !url.starts_with("socks")))
}

/// Whether an `entry` of `NO_PROXY` covers `host`. It is `*`, a domain with all beneath it, an address, or a range.
fn is_exempt(host: &Host, entry: &str) -> bool {
    let Host::Address(address) = host else {
        let domain = entry.trim_start_matches(['*', '.']).trim_end_matches('.').to_lowercase();
        return entry == "*" || format!(".{host}").ends_with(&format!(".{domain}"));
    };
    let (base, len) = entry.split_once('/').unwrap_or((entry, "128"));
    let differing = match (address, base.trim_matches(['[', ']']).parse()) {
        (IpAddr::V4(own), Ok(IpAddr::V4(base))) => u128::from(own.to_bits() ^ base.to_bits()) << 96,
        (IpAddr::V6(own), Ok(IpAddr::V6(base))) => own.to_bits() ^ base.to_bits(),
        _ => return entry == "*",
    };
    len.parse().is_ok_and(|len| differing.leading_zeros() >= len)
}

/// Connects to the proxy at `url`. Also returns the line of the header that logs in there, which may be empty.
pub fn connect(url: &str) -> io::Result<(TcpStream, String)> {
    let authority = url.strip_prefix("http://").unwrap_or(url).trim_end_matches('/');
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
    Ok((TcpStream::connect(with_port(address))?, login))
}

/// Connects to `wanted` through the proxy at `url`, with `CONNECT`.
pub fn tunnel(url: &str, wanted: &Destination) -> io::Result<TcpStream> {
    let (mut proxy, login) = connect(url)?;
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_proxy_is_chosen_as_curl_does() {
        let exempt = ("NO_PROXY", "localhost, .corp example.test,10.1.0.0/16,192.0.2.7,fd00::/8");
        let chosen = |host: &str, is_plain, set: (&str, &str)| {
            let variable = |name: &str| [exempt, set].iter().find(|each| each.0 == name).map(|each| each.1.to_string());
            choose(&host.parse().unwrap(), is_plain, variable).is_some()
        };
        for host in
            ["corp", "a.b.corp", "example.test", "a.example.test", "10.1.2.3", "192.0.2.7", "[fd00::1]", "127.0.0.1"]
        {
            assert!(!chosen(host, false, ("HTTPS_PROXY", "p:1")), "{host}");
        }
        for host in ["notcorp", "anexample.test", "10.2.0.1", "192.0.2.8", "[2001:db8::1]"] {
            assert!(chosen(host, false, ("HTTPS_PROXY", "p:1")), "{host}");
        }
        let for_plain =
            ["HTTPS_PROXY", "HTTP_PROXY", "http_proxy", "ALL_PROXY"].map(|name| chosen("a.test", true, (name, "p:1")));
        assert_eq!(for_plain, [false, false, true, true]);
    }
}
