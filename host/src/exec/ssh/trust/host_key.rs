//! Decides whether a host is who it should be, by a pinned key, by `known_hosts`, or by the key that it showed before.

use std::net::IpAddr;

use russh::keys::ssh_key::certificate::CertType;
use russh::keys::ssh_key::known_hosts::Marker;
use russh::keys::ssh_key::public::KeyData;
use russh::keys::{Algorithm, Certificate, HashAlg, PublicKey, PublicKeyOrCertificate};

use super::hop::{ConfiguredTrust, Hop, Strictness};
use super::known_hosts;

/// How a message names a key that was trusted on first use.
pub const RECORDED: &str = "the one that was recorded at its first login";

/// Reads the public key in `hostKey`, spelled as in `authorized_keys`, a `.pub` file or the output of `ssh-keyscan`.
pub fn parse_pinned(text: &str) -> Result<KeyData, String> {
    let words: Vec<&str> = text.split_whitespace().collect();
    let key = words.windows(2).find_map(|pair| PublicKey::from_openssh(&pair.join(" ")).ok());
    key.map(|key| key.key_data().clone())
        .ok_or_else(|| "expected a public key such as `ssh-ed25519 AAAA...`, as `ssh-keyscan` prints it".into())
}

/// The fingerprint of the key in `hostKey`, if that holds one.
pub fn pinned_fingerprint(text: &str) -> Option<String> {
    parse_pinned(text).ok().map(|key| key.fingerprint(HashAlg::Sha256).to_string())
}

pub struct ExpectedKeys {
    /// In lower case, for matching a certificate's principals.
    host: String,
    listed_name: String,
    /// A key with no marker is the host's own.
    keys: Vec<(Option<Marker>, KeyData)>,
    /// The keys that are listed for it without its port. `ssh` takes one of those if it has none with the port.
    portless_keys: Vec<KeyData>,
    /// The keys that are listed for its address, if that is checked too.
    address_keys: Vec<KeyData>,
    /// What a mismatch is blamed on.
    source: &'static str,
    trust: ConfiguredTrust,
    is_exempt: bool,
    /// Whether one key is expected, which the resource itself holds. Another one then means another machine.
    pub is_one_key: bool,
}

#[derive(Debug, PartialEq)]
pub struct KeyWarning {
    pub warning: String,
    /// Whether another key was expected, so that the host must get no password.
    pub may_be_impostor: bool,
}

impl ExpectedKeys {
    /// Collects the keys of a hop, which was reached at `address`. `hostKey` takes the place of `knownHosts`, and that
    /// of the ssh config's files. The revocations in all of them count.
    pub fn of(hop: &Hop, address: Option<IpAddr>) -> ExpectedKeys {
        let mut trust = hop.trust.clone().unwrap_or_default();
        let listed_name = hop.listed_name();
        let mut keys = known_hosts::keys_for(&trust.known_hosts, &listed_name);
        // A key can be accepted by the name without its port, so what is revoked under that name counts too.
        let portless = known_hosts::keys_for(&trust.known_hosts, &hop.host.to_lowercase());
        keys.extend(portless.into_iter().filter(|(marker, _)| *marker == Some(Marker::Revoked)));
        keys.extend(trust.revoked.iter().filter_map(|key| Some((Some(Marker::Revoked), parse_pinned(key).ok()?))));
        let pinned = hop.host_key.as_deref().and_then(|text| parse_pinned(text).ok()).map(|key| vec![(None, key)]);
        let given = hop.known_hosts.as_deref().map(|text| known_hosts::keys_for(text, &listed_name));
        let mut source = "the ssh config's `known_hosts`";
        let recorded = hop.binding_key().and_then(|text| parse_pinned(text).ok()).map(|key| vec![(None, key)]);
        let is_one_key = pinned.is_some() || recorded.is_some();
        for (input, own) in [(RECORDED, recorded), ("`knownHosts`", given), ("`hostKey`", pinned)] {
            let Some(own) = own else { continue };
            keys.retain(|(marker, _)| *marker == Some(Marker::Revoked));
            keys.extend(own);
            (source, trust.strictness, trust.exempts_loopback) = (input, Strictness::Yes, false);
            trust.known_hosts.clear();
        }
        let own_keys = |name: Option<String>| {
            let all =
                name.filter(|_| hop.alias().is_none()).map(|name| known_hosts::keys_for(&trust.known_hosts, &name));
            all.into_iter().flatten().filter_map(|(marker, key)| marker.is_none().then_some(key)).collect()
        };
        let checked = address.filter(|address| trust.checks_address && !address.is_loopback());
        ExpectedKeys {
            host: hop.alias().unwrap_or(&hop.host).to_lowercase(),
            portless_keys: own_keys(Some(hop.host.to_lowercase())),
            address_keys: own_keys(checked.map(|address| known_hosts::name_of(&address.to_string(), hop.port))),
            is_exempt: trust.exempts_loopback
                && hop.alias().is_none()
                && address.is_some_and(|address| address.is_loopback()),
            listed_name,
            is_one_key,
            keys,
            source,
            trust,
        }
    }

    /// The algorithms to ask the host for: first for plain keys, then for certificates. Those for
    /// which a key is expected come first, since a host with several keys shows only one.
    pub fn preferred(&self, supported: &[Algorithm]) -> (Vec<Algorithm>, Vec<Algorithm>) {
        let is_known = |algorithm: &Algorithm| {
            let fits = |key: &KeyData| {
                key.algorithm() == *algorithm || (key.is_rsa() && matches!(algorithm, Algorithm::Rsa { .. }))
            };
            self.keys.iter().any(|(marker, key)| marker.is_none() && fits(key)) || self.portless_keys.iter().any(fits)
        };
        let mut algorithms = supported.to_vec();
        algorithms.sort_by_key(|algorithm| !is_known(algorithm));
        let has_authority = self.keys.iter().any(|(marker, _)| *marker == Some(Marker::CertAuthority));
        (algorithms.clone(), if has_authority { algorithms } else { Vec::new() })
    }

    /// Accepts the key or certificate that the host offered, perhaps with a warning, or says why not.
    pub fn verify(&self, offered: &PublicKeyOrCertificate) -> Result<Option<KeyWarning>, String> {
        let key = key_of(offered);
        let spelled = spell(offered);
        let source = self.source;
        let certificate =
            if let PublicKeyOrCertificate::Certificate(certificate) = offered { Some(certificate) } else { None };
        let is_revoked = |key| self.has(Some(Marker::Revoked), key);
        if is_revoked(key) || certificate.is_some_and(|certificate| is_revoked(certificate.signature_key())) {
            return Err("its host key is revoked. No credential was sent".into());
        }
        if key.rsa().is_some_and(|key| key.key_size() < self.trust.least_rsa_bits) {
            return Err(
                "its host key is shorter than the ssh config's `RequiredRSASize`. No credential was sent".into()
            );
        }
        let lists = |wanted: Option<Marker>| self.keys.iter().any(|(marker, _)| *marker == wanted);
        let is_listed = self.has(None, key) || (!lists(None) && self.portless_keys.contains(key));
        let is_contradicted = !self.address_keys.contains(key)
            && self.address_keys.iter().any(|listed| listed.algorithm() == key.algorithm());
        if self.is_exempt || certificate.is_some_and(|one| self.trusts(one)) || (is_listed && !is_contradicted) {
            return Ok(None);
        }
        let warning = |warning, may_be_impostor| Ok(Some(KeyWarning { warning, may_be_impostor }));
        let host = &self.host;
        let is_new = !lists(None) && !is_contradicted;
        match self.trust.strictness {
            Strictness::Ask if is_new && !lists(Some(Marker::CertAuthority)) => {
                warning(format!("the identity of {host} is not checked. To pin it, add\n  hostKey: {spelled}"), false)
            }
            Strictness::AcceptNew | Strictness::No if is_new => warning(self.remember(&spelled), false),
            Strictness::No => warning(
                format!(
                    "the key of {host} has changed. `StrictHostKeyChecking no` lets that pass, but it gets no password"
                ),
                true,
            ),
            _ => Err(mismatch(source, &spelled)),
        }
    }

    /// Adds a new host's key to the user's `known_hosts`, and returns what to say of that.
    fn remember(&self, key: &str) -> String {
        let name = &self.listed_name;
        let file = self.trust.users_file.as_deref().unwrap_or("/dev/null".as_ref());
        match known_hosts::add(file, name, key, self.trust.hashes_names) {
            Ok(()) => format!("{name} was not known, and is now listed in {}", file.display()),
            Err(cause) => format!("{name} is not known, and can't be added to {}: {cause}", file.display()),
        }
    }

    fn has(&self, marker: Option<Marker>, key: &KeyData) -> bool {
        self.keys.iter().any(|(listed_marker, listed)| *listed_marker == marker && listed == key)
    }

    /// Whether this is a valid host certificate for this host, signed by a listed authority.
    fn trusts(&self, certificate: &Certificate) -> bool {
        let is_this_host =
            |principal: &String| principal.parse().is_ok_and(|patterns| known_hosts::matches(&patterns, &self.host));
        let allowed = &self.trust.authority_algorithms;
        let used = certificate.signature().algorithm();
        self.has(Some(Marker::CertAuthority), certificate.signature_key())
            && (allowed.is_empty() || allowed.iter().any(|name| name == used.as_str()))
            && certificate.validate([&certificate.signature_key().fingerprint(HashAlg::Sha256)]).is_ok()
            && certificate.cert_type() == CertType::Host
            && certificate.critical_options().is_empty()
            && certificate.valid_principals().iter().any(is_this_host)
    }
}

/// Why a host that has shown the key `spelled` is refused. `source` is what expected another.
fn mismatch(source: &str, spelled: &str) -> String {
    format!(
        "its host key does not match {source}, so no credential was sent. If the host is new or was rebuilt, \
         check and pin its key: {spelled}"
    )
}

/// The offered key, or the key in the offered certificate, as the user would write it in `hostKey`.
pub fn spell(offered: &PublicKeyOrCertificate) -> String {
    PublicKey::from(key_of(offered).clone()).to_openssh().unwrap_or_default()
}

fn key_of(offered: &PublicKeyOrCertificate) -> &KeyData {
    match offered {
        PublicKeyOrCertificate::PublicKey { key, .. } => key.key_data(),
        PublicKeyOrCertificate::Certificate(certificate) => certificate.public_key(),
    }
}

#[cfg(test)]
mod tests {
    use russh::keys::ssh_key::public::Ed25519PublicKey;

    use super::*;

    fn key(seed: u8) -> PublicKey {
        KeyData::Ed25519(Ed25519PublicKey([seed; 32])).into()
    }

    fn spelled(seed: u8) -> String {
        key(seed).to_openssh().unwrap()
    }

    fn verify(pinned: Option<u8>, known_hosts: &str, offered: u8) -> Result<(), String> {
        let hop = Hop { host_key: pinned.map(spelled), known_hosts: Some(known_hosts.into()), ..web() };
        ExpectedKeys::of(&hop, None).verify(&shown(offered)).map(drop)
    }

    fn web() -> Hop {
        Hop { host: "web".into(), port: 22, ..Hop::default() }
    }

    fn shown(seed: u8) -> PublicKeyOrCertificate {
        PublicKeyOrCertificate::PublicKey { key: key(seed), hash_alg: None }
    }

    #[test]
    fn with_check_host_ip_another_key_for_the_address_is_a_mismatch() {
        let known_hosts = format!("web {}\n192.0.2.1 {}", spelled(1), spelled(2));
        for checks_address in [false, true] {
            let trust = ConfiguredTrust { known_hosts: known_hosts.clone(), checks_address, ..Default::default() };
            let expected = ExpectedKeys::of(&Hop { trust: Some(trust), ..web() }, "192.0.2.1".parse().ok());
            assert_eq!(expected.verify(&shown(1)).is_err(), checks_address);
        }
    }

    #[test]
    fn a_pinned_key_may_have_a_host_before_it_and_a_comment_after_it() {
        for text in [spelled(1), format!("web {}\n", spelled(1)), format!(" {} root@web", spelled(1))] {
            assert_eq!(parse_pinned(&text).as_ref(), Ok(key(1).key_data()), "{text}");
        }
        assert!(parse_pinned("SHA256:abc").is_err());
    }

    #[test]
    fn a_pinned_key_takes_the_place_of_the_known_ones() {
        let known = format!("web {}", spelled(1));
        assert_eq!(verify(None, &known, 1), Ok(()));
        assert!(verify(None, &known, 2).unwrap_err().contains("does not match `knownHosts`"));
        assert_eq!(verify(Some(2), &known, 2), Ok(()));
        assert!(verify(Some(2), &known, 1).unwrap_err().contains("does not match `hostKey`"));
    }

    #[test]
    fn a_revoked_key_is_refused_even_if_it_is_pinned() {
        let known = format!("@revoked * {}", spelled(1));
        assert!(verify(Some(1), &known, 1).unwrap_err().contains("is revoked"));
        assert_eq!(verify(Some(2), &known, 2), Ok(()));
    }

    #[test]
    fn an_authority_s_key_is_not_a_host_key() {
        assert!(verify(None, &format!("@cert-authority * {}", spelled(1)), 1).is_err());
    }
}
