//! Answers a command's look-ups, and remembers them, so that a connection to an address can be judged by its name.
//!
//! A granted name is resolved for real. Any other gets a stand-in address, and nobody is asked. The `connect` that
//! follows is refused, but it shows the port, so the refusal can name the whole grant. A name that only the caller's
//! proxy can reach gets a stand-in too, and so does one that the broker serves.

use std::collections::BTreeSet;
use std::net::{IpAddr, Ipv4Addr, SocketAddr};
use std::sync::{Mutex, OnceLock};

use super::dns::Lookup;
use super::proxy;
use super::resolver_files::{self, ResolverSettings};
use super::rules::NetworkRules;
use crate::grants::network::{Destination, Host};
use crate::lock::lock;

/// The first stand-in address. They are loopback ones, so that one which a command keeps leads nowhere.
const FIRST_STAND_IN: Ipv4Addr = Ipv4Addr::new(127, 77, 0, 1);
/// The most stand-ins, and the most real answers, that are remembered. The stand-ins end below [`proxy::ADDRESS`].
const MAX_REMEMBERED: usize = 16_000;

#[derive(Debug, PartialEq)]
pub enum ConnectMethod {
    /// To that very address.
    Direct,
    /// To this host, through the caller's own proxy or the broker.
    Relayed(Host),
    /// Not at all, for want of this grant.
    Refused(Destination),
}

pub struct Names {
    rules: NetworkRules,
    settings: OnceLock<ResolverSettings>,
    /// The host that each stand-in address stands for, in their order.
    stand_ins: Mutex<Vec<Host>>,
    /// Each real address that the command was told, with the name that it had asked for.
    told: Mutex<BTreeSet<(IpAddr, Host)>>,
}

impl Names {
    /// Starts with no look-up made.
    pub fn new(rules: NetworkRules) -> Names {
        Names { rules, settings: OnceLock::new(), stand_ins: Mutex::default(), told: Mutex::default() }
    }

    pub fn rules(&self) -> &NetworkRules {
        &self.rules
    }

    pub fn settings(&self) -> &ResolverSettings {
        self.settings.get_or_init(ResolverSettings::load)
    }

    /// Answers the command's question about `name`. This waits for the real resolver if the name is granted.
    pub fn look_up(&self, name: &str) -> Lookup {
        let host = match name.parse() {
            Ok(Host::Localhost) => return Lookup::Found(vec![Ipv4Addr::LOCALHOST.into()]),
            Ok(host @ Host::Name(_)) => host,
            _ => return Lookup::NoSuchName,
        };
        let is_granted = self.rules.mentions(&host);
        if is_granted && !self.is_relayed(&host) {
            return self.resolve(host);
        }
        // A client tries a name with each search domain. Whether this try exists can't be asked, so it must not
        // stand in the way of a later one that is granted.
        let ResolverSettings { search, dots, .. } = self.settings();
        let name = host.to_string();
        let stems = search.iter().filter_map(|domain| name.strip_suffix(domain)?.strip_suffix('.'));
        let mut others = stems.clone().flat_map(|stem| {
            let searched =
                (if is_granted { &[] } else { &search[..] }).iter().map(move |domain| format!("{stem}.{domain}"));
            searched.chain([stem.into()])
        });
        if !self.rules.is_open() && others.any(|other| other.parse().is_ok_and(|other| self.rules.mentions(&other))) {
            return Lookup::NoSuchName;
        }
        let typed = stems.min_by_key(|stem| stem.len()).filter(|stem| (1..*dots).contains(&stem.matches('.').count()));
        self.stand_in(if is_granted && !self.rules.is_open() {
            host
        } else {
            typed.and_then(|stem| stem.parse().ok()).unwrap_or(host)
        })
    }

    fn is_relayed(&self, host: &Host) -> bool {
        self.rules.brokers_host(host) || proxy::is_behind_upstream(host)
    }

    fn resolve(&self, host: Host) -> Lookup {
        let mut found: Vec<IpAddr> = match self.rules.resolve(&host) {
            Ok(found) => found.iter().map(IpAddr::to_canonical).collect(),
            // The standard library keeps only the words of `EAI_AGAIN`, which are glibc's or musl's.
            Err(error) if ["Temporary", "Try again"].iter().any(|word| error.to_string().contains(word)) => {
                return Lookup::Failed;
            }
            Err(_) => return Lookup::NoSuchName,
        };
        found.retain(|address| self.rules.reaches(&host, *address));
        match found.first() {
            None => return self.stand_in(host),
            // The list is sorted by what this machine can reach, which the command can't find out.
            Some(IpAddr::V4(_)) => found.retain(IpAddr::is_ipv4),
            Some(IpAddr::V6(_)) => {}
        }
        let mut told = lock(&self.told);
        if told.len() > MAX_REMEMBERED {
            told.clear();
        }
        told.extend(found.iter().map(|address| (*address, host.clone())));
        Lookup::Found(found)
    }

    fn stand_in(&self, host: Host) -> Lookup {
        let mut hosts = lock(&self.stand_ins);
        let index = hosts.iter().position(|known| *known == host).unwrap_or(hosts.len());
        if index == MAX_REMEMBERED {
            return Lookup::Failed;
        }
        if index == hosts.len() {
            hosts.push(host);
        }
        Lookup::Found(vec![Ipv4Addr::from_bits(FIRST_STAND_IN.to_bits() + index as u32).into()])
    }

    pub fn has_told(&self, address: IpAddr) -> bool {
        lock(&self.told).iter().any(|(told, _)| *told == address)
    }

    fn stood_for(&self, address: IpAddr) -> Option<Host> {
        let IpAddr::V4(address) = address else { return None };
        lock(&self.stand_ins).get(address.to_bits().checked_sub(FIRST_STAND_IN.to_bits())? as usize).cloned()
    }

    /// Routes a connection to `address` for a command that is refused nothing, with the grants that the connection
    /// takes. If several names led to the address, nothing tells which was meant.
    pub fn learn(&self, address: SocketAddr) -> (ConnectMethod, Vec<Destination>) {
        let ip = address.ip().to_canonical();
        let port = address.port();
        if let Some(host) = self.stood_for(ip) {
            return (ConnectMethod::Relayed(host.clone()), vec![host.at(port)]);
        }
        let mut hosts: Vec<Host> =
            lock(&self.told).iter().filter(|(each, _)| *each == ip).map(|(_, host)| host.clone()).collect();
        if hosts.is_empty() {
            let listed = if !ip.is_loopback() { resolver_files::listed_names(ip).into_iter().next() } else { None };
            hosts.push(listed.unwrap_or(Host::Address(ip)));
        }
        (ConnectMethod::Direct, hosts.iter().map(|host| host.at(port)).collect())
    }

    /// Decides a connection to `address`: by a grant for the address itself, or for a name that leads to it.
    pub fn route(&self, address: SocketAddr) -> ConnectMethod {
        let ip = address.ip().to_canonical();
        let port = address.port();
        if let Some(host) = self.stood_for(ip) {
            let is_open = self.rules.covers(&host.at(port)) && self.is_relayed(&host);
            return if is_open { ConnectMethod::Relayed(host) } else { ConnectMethod::Refused(host.at(port)) };
        }
        if self.rules.brokers_port(port) {
            let mut hosts = [Host::Address(ip)].into_iter().chain(resolver_files::listed_names(ip));
            if let Some(host) = hosts.find(|host| self.rules.broker_for(&host.at(port)).is_some()) {
                return ConnectMethod::Relayed(host);
            }
        }
        let opens = |host: &Host| self.rules.opens(&host.at(port), ip);
        let told = lock(&self.told);
        let asked: Vec<&Host> = told.iter().filter(|(each, _)| *each == ip).map(|(_, host)| host).collect();
        if opens(&Host::Address(ip)) || asked.iter().copied().any(opens) {
            return ConnectMethod::Direct;
        }
        let listed = resolver_files::listed_names(ip);
        if listed.iter().any(opens) {
            return ConnectMethod::Direct;
        }
        // A machine has many names for its loopback, and a client may have used none of them.
        let name = asked.first().copied().or(if ip.is_loopback() { None } else { listed.first() });
        ConnectMethod::Refused(name.unwrap_or(&Host::Address(ip)).at(port))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::grants::{Confinement, Grants};

    /// These tests ask only about names that aren't granted, so no resolver is asked.
    fn names(grant: &str, resolv_conf: &str) -> Names {
        let grants = Grants { network: vec![grant.parse().unwrap()], ..Grants::default() };
        let names = Names::new(NetworkRules::of(&Confinement { grants, ..Confinement::default() }));
        names.settings.set(ResolverSettings::parse(resolv_conf)).unwrap();
        names
    }

    /// The grant that is suggested to a client which looks `name` up, and connects to its port 80.
    fn suggested(names: &Names, name: &str) -> Option<String> {
        let Lookup::Found(found) = names.look_up(name) else { return None };
        let ConnectMethod::Refused(wanted) = names.route((found[0], 80).into()) else { panic!("{name} is open") };
        Some(wanted.to_string())
    }

    #[test]
    fn a_stand_in_leads_back_to_its_name_and_opens_nothing() {
        let names = names("db.test:5432", "");
        for name in ["a.test", "b.test", "A.test"] {
            assert_eq!(suggested(&names, name), Some(format!("{}:80", name.to_lowercase())));
        }
        for name in ["*.test", "a b", "", "192.0.2.1"] {
            assert_eq!(names.look_up(name), Lookup::NoSuchName, "{name}");
        }
    }

    #[test]
    fn a_search_domain_hides_neither_a_granted_name_nor_the_one_that_was_typed() {
        let names = names("db.two.test:5432", "search one.test two.test\noptions ndots:5");
        assert_eq!(suggested(&names, "db.one.test"), None);
        assert_eq!(suggested(&names, "db.two.test.one.test"), None);
        assert_eq!(suggested(&names, "web.example.one.test").unwrap(), "web.example:80");
        assert_eq!(suggested(&names, "web.one.test").unwrap(), "web.one.test:80");
    }
}
