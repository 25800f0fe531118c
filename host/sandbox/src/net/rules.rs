//! Decides a connection by a command's network grants and the policies' ceilings together.

use std::io;
use std::net::{IpAddr, ToSocketAddrs};

use super::resolver_files;
use crate::grants::Confinement;
use crate::grants::network::{Destination, Host};

/// The network grants of a command and of each policy's ceiling. A connection must pass all of them.
#[derive(Clone, Debug)]
pub struct NetworkRules {
    layers: Vec<Vec<Destination>>,
    /// The broker's socket, and the servers whose connections go to it.
    broker: Option<(String, Vec<Destination>)>,
}

impl NetworkRules {
    pub fn of(confinement: &Confinement) -> Self {
        let ceilings = confinement.ceilings.iter().map(|ceiling| &ceiling.grants);
        NetworkRules {
            layers: ceilings.chain([&confinement.grants]).map(|grants| grants.network.clone()).collect(),
            broker: confinement.broker.as_ref().map(|broker| (broker.socket.clone(), broker.servers.clone())),
        }
    }

    /// Rules that refuse nothing, for a command whose grants are being learnt.
    pub fn everything() -> Self {
        NetworkRules { layers: vec![vec![Destination::Any]], broker: None }
    }

    /// Whether `wanted` is granted as it is written, before any name is looked up.
    pub fn covers(&self, wanted: &Destination) -> bool {
        self.layers.iter().all(|layer| layer.iter().any(|grant| grant.covers(wanted)))
    }

    /// The socket of the broker, if a connection to `wanted` is granted and goes there.
    pub fn broker_for(&self, wanted: &Destination) -> Option<&str> {
        let (socket, servers) = self.broker.as_ref()?;
        (servers.iter().any(|server| server.covers(wanted)) && self.covers(wanted)).then_some(socket)
    }

    /// Whether the broker takes some port of `host`.
    pub fn brokers_host(&self, host: &Host) -> bool {
        let is_host =
            |server: &Destination| matches!(server, Destination::Endpoint { host: own, .. } if own.covers(host));
        self.broker.iter().flat_map(|(_, servers)| servers).any(is_host)
    }

    /// Whether the broker may send a credential to this `port`, of any host.
    pub fn brokers_port(&self, port: u16) -> bool {
        let has_port = |server: &Destination| matches!(server, Destination::Endpoint { port: own, .. } if own.is_none_or(|own| own == port));
        self.broker.iter().flat_map(|(_, servers)| servers).any(has_port)
    }

    /// Whether a connection asked for as `wanted` may go to the address that it resolved to.
    pub fn opens(&self, wanted: &Destination, resolved: IpAddr) -> bool {
        self.layers.iter().all(|layer| layer.iter().any(|grant| grant.opens(wanted, resolved)))
    }

    /// Whether some port of `host` is granted, so that it may be looked up.
    pub fn mentions(&self, host: &Host) -> bool {
        self.ports_of(host).any(|wanted| self.covers(&wanted))
    }

    /// Asks the real resolver for a granted `host`. A name that the command made up under a wildcard is asked for as it
    /// stands: with a search domain after it, it would travel to a zone that isn't granted.
    pub fn resolve(&self, host: &Host) -> io::Result<Vec<IpAddr>> {
        let is_itself = |grant: &Destination| match grant {
            Destination::Any => true,
            Destination::Endpoint { host: granted, .. } => granted == host,
        };
        let is_spelled_out = self.layers.iter().all(|layer| layer.iter().any(is_itself));
        let name = match host {
            Host::Address(address) => return Ok(vec![*address]),
            Host::Name(_) if !is_spelled_out && !resolver_files::lists(host) => format!("{host}."),
            _ => host.to_string(),
        };
        Ok((name, 0).to_socket_addrs()?.map(|address| address.ip()).collect())
    }

    /// Whether some port of `host` may be reached at the address that it resolved to.
    pub fn reaches(&self, host: &Host, resolved: IpAddr) -> bool {
        self.ports_of(host).any(|wanted| self.opens(&wanted, resolved))
    }

    /// `host`, with each port that any grant names.
    fn ports_of(&self, host: &Host) -> impl Iterator<Item = Destination> {
        let ports = self.layers.iter().flatten().map(|grant| match grant {
            Destination::Any => None,
            Destination::Endpoint { port, .. } => *port,
        });
        ports.map(|port| Destination::Endpoint { host: host.clone(), port })
    }

    pub fn is_open(&self) -> bool {
        self.covers(&Destination::Any)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn destination(text: &str) -> Destination {
        text.parse().unwrap()
    }

    #[test]
    fn an_exact_name_under_a_wildcard_ceiling_is_bound_by_the_wildcard() {
        let wanted = destination("a.example.com:443");
        let rules =
            NetworkRules { layers: vec![vec![destination("*.example.com:443")], vec![wanted.clone()]], broker: None };
        assert!(rules.opens(&wanted, "192.0.2.1".parse().unwrap()));
        assert!(!rules.opens(&wanted, "127.0.0.1".parse().unwrap()));
    }
}
