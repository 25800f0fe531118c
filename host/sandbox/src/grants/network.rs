//! Network grants, and which connections they open.

use std::fmt;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};
use std::str::FromStr;

use serde::{Deserialize, Serialize};

/// One entry of `sandbox.network`, or the target of one connection.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Destination {
    /// `*`: the whole network, UDP included.
    Any,
    Endpoint {
        /// The part before the colon.
        host: Host,
        /// The port. `None` is any port, written `*`.
        port: Option<u16>,
    },
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Host {
    /// One host name, in lower case and without a last dot.
    Name(String),
    /// `*.example.com`, held as `.example.com`.
    Subdomains(String),
    /// One IP address. An IPv4 address that was written as IPv6 is held as IPv4.
    Address(IpAddr),
    /// `localhost`: `127.0.0.1` and `::1`.
    Localhost,
}

impl FromStr for Host {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let bare = text.strip_prefix('[').and_then(|rest| rest.strip_suffix(']'));
        if let Ok(address) = bare.unwrap_or(text).parse::<IpAddr>() {
            return Ok(Host::Address(address.to_canonical()));
        }
        let name = text.strip_suffix('.').unwrap_or(text).to_ascii_lowercase();
        match name.strip_prefix("*.") {
            Some(domain) if is_host_name(domain) => Ok(Host::Subdomains(format!(".{domain}"))),
            None if name == "localhost" => Ok(Host::Localhost),
            None if is_host_name(&name) => Ok(Host::Name(name)),
            _ => Err(format!("`{text}` is not a host name, `*.domain` or an address")),
        }
    }
}

fn is_host_name(name: &str) -> bool {
    let is_label = |label: &str| {
        (1..=63).contains(&label.len()) && label.bytes().all(|b| b.is_ascii_alphanumeric() || b == b'-' || b == b'_')
    };
    // Resolvers read `2130706433` and `0x7f.1` as addresses, so they must not pass as names.
    let last = name.rsplit('.').next().unwrap_or(name);
    let is_number = last.starts_with("0x") || last.bytes().all(|b| b.is_ascii_digit());
    name.len() <= 253 && name.split('.').all(is_label) && !is_number
}

impl Host {
    pub fn at(&self, port: u16) -> Destination {
        Destination::Endpoint { host: self.clone(), port: Some(port) }
    }

    /// Whether every host that `other` stands for is one that `self` stands for. No name is looked up.
    pub fn covers(&self, other: &Host) -> bool {
        match (self, other) {
            (Host::Subdomains(domain), Host::Name(name) | Host::Subdomains(name)) => name.ends_with(domain),
            (Host::Localhost, Host::Address(address)) => is_localhost(*address),
            _ => self == other,
        }
    }
}

impl fmt::Display for Host {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Host::Name(name) => f.write_str(name),
            Host::Subdomains(domain) => write!(f, "*{domain}"),
            Host::Address(IpAddr::V6(address)) => write!(f, "[{address}]"),
            Host::Address(address) => write!(f, "{address}"),
            Host::Localhost => f.write_str("localhost"),
        }
    }
}

impl FromStr for Destination {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        if text == "*" {
            return Ok(Destination::Any);
        }
        if text.contains('/') {
            return Err(format!("`{text}` is a URL or a range: write host:port, such as example.com:443"));
        }
        let (Some((host, port)), true) = (text.rsplit_once(':'), !text.ends_with(']')) else {
            return Err(format!("`{text}` has no port: write `{text}:443`"));
        };
        if host.contains(':') && !host.starts_with('[') {
            return Err(format!("`{text}`: put an IPv6 address in brackets, as in [::1]:443"));
        }
        let port = match (port, port.parse::<u16>()) {
            ("*", _) => None,
            (_, Ok(port)) if port > 0 => Some(port),
            _ => return Err(format!("`{text}`: the port must be 1 to 65535, or `*`")),
        };
        Ok(Destination::Endpoint { host: host.parse()?, port })
    }
}

impl fmt::Display for Destination {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Destination::Any => f.write_str("*"),
            Destination::Endpoint { host, port: Some(port) } => write!(f, "{host}:{port}"),
            Destination::Endpoint { host, port: None } => write!(f, "{host}:*"),
        }
    }
}

impl From<SocketAddr> for Destination {
    fn from(address: SocketAddr) -> Self {
        Destination::Endpoint { host: Host::Address(address.ip().to_canonical()), port: Some(address.port()) }
    }
}

impl Destination {
    /// Whether everything that `other` opens is opened by `self` too.
    pub fn covers(&self, other: &Destination) -> bool {
        match (self, other) {
            (Destination::Any, _) => true,
            (_, Destination::Any) => false,
            (Destination::Endpoint { host, port }, Destination::Endpoint { host: wanted, port: wanted_port }) => {
                (port.is_none() || port == wanted_port) && host.covers(wanted)
            }
        }
    }

    /// Whether a connection asked for as `wanted` may go to the address that it resolved to.
    pub fn opens(&self, wanted: &Destination, resolved: IpAddr) -> bool {
        self.covers(wanted)
            && match self {
                // Whoever controls a subdomain controls where it points.
                Destination::Endpoint { host: Host::Subdomains(_), .. } => !is_machine_local(resolved),
                Destination::Endpoint { host: Host::Localhost, .. } => is_localhost(resolved),
                _ => true,
            }
    }
}

fn is_localhost(address: IpAddr) -> bool {
    address.to_canonical() == Ipv4Addr::LOCALHOST || address == Ipv6Addr::LOCALHOST
}

/// Whether `address` is loopback or link-local, where local services and cloud metadata answer.
pub fn is_machine_local(address: IpAddr) -> bool {
    const EC2_METADATA: Ipv6Addr = Ipv6Addr::new(0xfd00, 0xec2, 0, 0, 0, 0, 0, 0x254);
    match address.to_canonical() {
        IpAddr::V4(v4) => v4.is_loopback() || v4.is_link_local() || v4.octets()[0] == 0,
        IpAddr::V6(v6) => v6.is_loopback() || v6.is_unspecified() || v6.is_unicast_link_local() || v6 == EC2_METADATA,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn destination(text: &str) -> Destination {
        text.parse().unwrap()
    }

    #[test]
    fn a_grant_covers_its_host_and_port_alone() {
        for (grant, wanted, covered) in [
            ("example.com:443", "EXAMPLE.com.:443", true),
            ("example.com:443", "example.com:80", false),
            ("example.com:443", "a.example.com:443", false),
            ("*.example.com:443", "a.b.example.com:443", true),
            ("*.example.com:443", "example.com:443", false),
            ("*.example.com:443", "badexample.com:443", false),
            ("*.example.com:*", "*.a.example.com:22", true),
            ("*.example.com:443", "a.example.com:*", false),
            ("localhost:80", "[::1]:80", true),
            ("localhost:80", "127.0.0.2:80", false),
            ("127.0.0.1:80", "[::ffff:127.0.0.1]:80", true),
            ("example.com:*", "*", false),
        ] {
            assert_eq!(destination(grant).covers(&destination(wanted)), covered, "{grant} over {wanted}");
        }
    }

    #[test]
    fn a_wildcard_never_opens_loopback_or_link_local() {
        let grant = destination("*.example.com:443");
        let wanted = destination("a.example.com:443");
        for address in
            ["127.0.0.1", "127.9.9.9", "0.0.0.0", "169.254.1.1", "::1", "::", "fe80::1", "::ffff:169.254.1.1"]
        {
            assert!(!grant.opens(&wanted, address.parse().unwrap()), "{address}");
            assert!(wanted.opens(&wanted, address.parse().unwrap()), "{address}");
        }
        assert!(grant.opens(&wanted, "192.0.2.1".parse().unwrap()));
    }

    #[test]
    fn bad_grants_say_what_to_write() {
        for (text, fix) in [
            ("example.com", "`example.com:443`"),
            ("https://example.com", "write host:port"),
            ("::1:80", "brackets"),
            ("example.com:0", "1 to 65535"),
            ("2130706433:80", "not a host name"),
            ("a.*.com:80", "not a host name"),
        ] {
            assert!(text.parse::<Destination>().unwrap_err().contains(fix), "{text}");
        }
    }
}
