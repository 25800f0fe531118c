//! Decides a connection by a command's network grants and the policies' ceilings together.

use std::io;
use std::net::{IpAddr, ToSocketAddrs};

use super::resolver_files;
use crate::grants::Confinement;
use crate::grants::network::{Destination, Host};

/// The network grants of a command and of each policy's ceiling. A connection must pass all of them.
#[derive(Clone, Debug)]
pub struct NetworkRules(Vec<Vec<Destination>>);

impl NetworkRules {
    pub fn of(confinement: &Confinement) -> Self {
        let ceilings = confinement.ceilings.iter().map(|ceiling| &ceiling.grants);
        NetworkRules(ceilings.chain([&confinement.grants]).map(|grants| grants.network.clone()).collect())
    }

    /// Rules that refuse nothing, for a command whose grants are being learnt.
    pub fn everything() -> Self {
        NetworkRules(vec![vec![Destination::Any]])
    }

    /// Whether `wanted` is granted as it is written, before any name is looked up.
    pub fn covers(&self, wanted: &Destination) -> bool {
        self.0.iter().all(|layer| layer.iter().any(|grant| grant.covers(wanted)))
    }

    /// Whether a connection asked for as `wanted` may go to the address that it resolved to.
    pub fn opens(&self, wanted: &Destination, resolved: IpAddr) -> bool {
        self.0.iter().all(|layer| layer.iter().any(|grant| grant.opens(wanted, resolved)))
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
        let is_spelled_out = self.0.iter().all(|layer| layer.iter().any(is_itself));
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
        let ports = self.0.iter().flatten().map(|grant| match grant {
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
        let rules = NetworkRules(vec![vec![destination("*.example.com:443")], vec![wanted.clone()]]);
        assert!(rules.opens(&wanted, "192.0.2.1".parse().unwrap()));
        assert!(!rules.opens(&wanted, "127.0.0.1".parse().unwrap()));
    }
}
