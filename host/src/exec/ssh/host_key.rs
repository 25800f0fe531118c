//! Decides whether a host is who it should be, by a pinned key or by `known_hosts`.

use russh::keys::ssh_key::certificate::CertType;
use russh::keys::ssh_key::known_hosts::Marker;
use russh::keys::ssh_key::public::KeyData;
use russh::keys::{Algorithm, Certificate, HashAlg, PublicKey, PublicKeyOrCertificate};

use super::known_hosts;

/// Reads the public key in `hostKey`, spelled as in `authorized_keys`, a `.pub` file or the output of
/// `ssh-keyscan`.
pub fn parse_pinned(text: &str) -> Result<KeyData, String> {
    let words: Vec<&str> = text.split_whitespace().collect();
    let key = words.windows(2).find_map(|pair| PublicKey::from_openssh(&pair.join(" ")).ok());
    key.map(|key| key.key_data().clone())
        .ok_or_else(|| "expected a public key such as `ssh-ed25519 AAAA...`, as `ssh-keyscan` prints it".into())
}

/// The keys by which one host is recognised.
pub struct ExpectedKeys {
    /// In lower case, for matching a certificate's principals.
    host: String,
    /// A key with no marker is the host's own.
    keys: Vec<(Option<Marker>, KeyData)>,
    /// The input that a mismatch is blamed on.
    input: &'static str,
}

impl ExpectedKeys {
    /// Collects a host's keys from the inputs `hostKey` and `knownHosts`. A pinned key takes the
    /// place of those in `known_hosts`, of which only the revocations still count.
    pub fn new(host: &str, port: u16, pinned: Option<&str>, known_hosts: Option<&str>) -> ExpectedKeys {
        let mut keys = known_hosts::keys_for(known_hosts.unwrap_or_default(), host, port);
        if let Some(pinned) = pinned.and_then(|text| parse_pinned(text).ok()) {
            keys.retain(|(marker, _)| *marker == Some(Marker::Revoked));
            keys.push((None, pinned));
        }
        ExpectedKeys { host: host.to_lowercase(), keys, input: if pinned.is_some() { "hostKey" } else { "knownHosts" } }
    }

    /// The algorithms to ask the host for: first for plain keys, then for certificates. Those for
    /// which a key is expected come first, since a host with several keys shows only one.
    pub fn preferred(&self, supported: &[Algorithm]) -> (Vec<Algorithm>, Vec<Algorithm>) {
        let is_known = |algorithm: &Algorithm| {
            let fits = |key: &KeyData| {
                key.algorithm() == *algorithm || (key.is_rsa() && matches!(algorithm, Algorithm::Rsa { .. }))
            };
            self.keys.iter().any(|(marker, key)| marker.is_none() && fits(key))
        };
        let mut algorithms = supported.to_vec();
        algorithms.sort_by_key(|algorithm| !is_known(algorithm));
        let has_authority = self.keys.iter().any(|(marker, _)| *marker == Some(Marker::CertAuthority));
        (algorithms.clone(), if has_authority { algorithms } else { Vec::new() })
    }

    /// Accepts the key or certificate that the host offered, or says why not.
    pub fn verify(&self, offered: &PublicKeyOrCertificate) -> Result<(), String> {
        let certificate =
            if let PublicKeyOrCertificate::Certificate(certificate) = offered { Some(certificate) } else { None };
        let is_revoked = |key| self.has(Some(Marker::Revoked), key);
        if is_revoked(key_of(offered)) || certificate.is_some_and(|certificate| is_revoked(certificate.signature_key()))
        {
            return Err("its host key is revoked in `knownHosts`. No credential was sent".into());
        }
        if certificate.is_some_and(|certificate| self.trusts(certificate)) || self.has(None, key_of(offered)) {
            return Ok(());
        }
        Err(format!(
            "its host key does not match `{}`, so no credential was sent. If the host was rebuilt, \
             check and pin its key: {}",
            self.input,
            spell(offered)
        ))
    }

    fn has(&self, marker: Option<Marker>, key: &KeyData) -> bool {
        self.keys.iter().any(|(listed_marker, listed)| *listed_marker == marker && listed == key)
    }

    /// Whether this is a valid host certificate for this host, signed by a listed authority.
    fn trusts(&self, certificate: &Certificate) -> bool {
        let is_this_host =
            |principal: &String| principal.parse().is_ok_and(|patterns| known_hosts::matches(&patterns, &self.host));
        self.has(Some(Marker::CertAuthority), certificate.signature_key())
            && certificate.validate([&certificate.signature_key().fingerprint(HashAlg::Sha256)]).is_ok()
            && certificate.cert_type() == CertType::Host
            && certificate.critical_options().is_empty()
            && certificate.valid_principals().iter().any(is_this_host)
    }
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
        let expected = ExpectedKeys::new("web", 22, pinned.map(spelled).as_deref(), Some(known_hosts));
        expected.verify(&PublicKeyOrCertificate::PublicKey { key: key(offered), hash_alg: None })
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
