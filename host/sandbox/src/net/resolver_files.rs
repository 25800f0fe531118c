//! What a command's own resolver reads before it asks: `/etc/resolv.conf` and `/etc/hosts`.

use std::net::{IpAddr, Ipv4Addr, SocketAddr};

use crate::grants::network::Host;

const DNS_PORT: u16 = 53;

/// The settings in `resolv.conf` that decide whom a client asks, and for what.
#[derive(Debug, PartialEq)]
pub struct ResolverSettings {
    pub servers: Vec<IpAddr>,
    /// The domains that a client tries after a name.
    pub search: Vec<String>,
    /// A name with fewer dots than this is tried with those domains first.
    pub dots: usize,
}

impl ResolverSettings {
    pub fn load() -> ResolverSettings {
        ResolverSettings::parse(&read("/etc/resolv.conf"))
    }

    /// Reads the text of a `resolv.conf`, and passes over what it doesn't know.
    pub fn parse(text: &str) -> ResolverSettings {
        let mut settings = ResolverSettings { servers: Vec::new(), search: Vec::new(), dots: 1 };
        for mut words in lines(text) {
            match words.next() {
                Some("nameserver") => settings.servers.extend(words.next().and_then(address)),
                Some("search" | "domain") => {
                    let domains = words.map(|domain| domain.trim_matches('.').to_ascii_lowercase());
                    settings.search = domains.filter(|domain| !domain.is_empty()).collect();
                }
                Some("options") => {
                    let dots = words.find_map(|option| option.strip_prefix("ndots:")?.parse().ok());
                    settings.dots = dots.unwrap_or(settings.dots);
                }
                _ => {}
            }
        }
        settings
    }

    /// Whether a client would send its queries to `address`. One that knows no server tries this machine.
    pub fn is_server(&self, address: SocketAddr) -> bool {
        let host = address.ip().to_canonical();
        address.port() == DNS_PORT && (self.servers.contains(&host) || host == Ipv4Addr::LOCALHOST)
    }
}

/// The names that `/etc/hosts` gives to `wanted`. A client finds those without asking a server.
pub fn listed_names(wanted: IpAddr) -> Vec<Host> {
    names_in(&read("/etc/hosts"), wanted)
}

pub fn lists(wanted: &Host) -> bool {
    lines(&read("/etc/hosts"))
        .flat_map(|words| words.skip(1))
        .any(|name| name.parse().is_ok_and(|host: Host| host == *wanted))
}

fn names_in(hosts: &str, wanted: IpAddr) -> Vec<Host> {
    let rows = lines(hosts).filter_map(|mut words| (address(words.next()?)? == wanted).then_some(words));
    rows.flatten().filter_map(|name| name.parse().ok()).filter(|host| matches!(host, Host::Name(_))).collect()
}

fn read(path: &str) -> String {
    String::from_utf8_lossy(&std::fs::read(path).unwrap_or_default()).into_owned()
}

/// The words of each line, up to a comment.
fn lines(text: &str) -> impl Iterator<Item = std::str::SplitWhitespace<'_>> {
    text.lines().map(|line| line.split(['#', ';']).next().unwrap_or_default().split_whitespace())
}

/// Parses an address, which may end in an interface such as `%eth0`.
fn address(word: &str) -> Option<IpAddr> {
    word.split('%').next()?.parse().ok().map(|address: IpAddr| address.to_canonical())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn settings_are_read_past_comments_and_damage() {
        let text = "# nameserver 192.0.2.9\nnameserver 192.0.2.1 ; one\nnameserver fe80::1%eth0\nnameserver\n\
                    domain old.test\nsearch A.test. b.test .\noptions rotate ndots:5\noptions ndots:x";
        let settings = ResolverSettings::parse(text);
        assert_eq!((settings.search.join(" "), settings.dots), ("a.test b.test".into(), 5));
        for (address, is_server) in [
            ("192.0.2.1:53", true),
            ("[::ffff:192.0.2.1]:53", true),
            ("[fe80::1]:53", true),
            ("192.0.2.1:54", false),
            ("192.0.2.9:53", false),
        ] {
            assert_eq!(settings.is_server(address.parse().unwrap()), is_server, "{address}");
        }
    }

    #[test]
    fn an_address_has_only_the_plain_names_on_its_own_lines() {
        let hosts = "192.0.2.1 db.test DB *.test 192.0.2.2 # web.test\n192.0.2.2 other.test\n192.0.2.1";
        assert_eq!(names_in(hosts, "192.0.2.1".parse().unwrap()), ["db.test", "db"].map(|name| name.parse().unwrap()));
    }
}
