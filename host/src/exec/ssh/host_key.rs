//! Whether a host is who it should be: a pinned key, or `known_hosts`.

use base64::prelude::{BASE64_STANDARD, Engine};
use russh::keys::ssh_key::certificate::CertType;
use russh::keys::ssh_key::public::KeyData;
use russh::keys::{Algorithm, HashAlg, PublicKey, PublicKeyOrCertificate};

use super::Login;

#[derive(PartialEq)]
enum Standing {
    Host,
    Authority,
    Revoked,
}

/// Takes a key as `authorized_keys`, a `.pub` file or `ssh-keyscan` spells it.
pub fn parse_pinned(text: &str) -> Result<KeyData, String> {
    let words: Vec<&str> = text.split_whitespace().collect();
    let key = words.windows(2).find_map(|pair| PublicKey::from_openssh(&pair.join(" ")).ok());
    key.map(|key| key.key_data().clone())
        .ok_or_else(|| "expected a public key such as `ssh-ed25519 AAAA...`, as `ssh-keyscan` prints it".into())
}

fn entries(known_hosts: &str, login: &Login) -> Vec<(Standing, KeyData)> {
    let host = login.host.to_lowercase();
    let name = if login.port == 22 { host } else { format!("[{host}]:{}", login.port) };
    let entry = |line: &str| {
        let mut words = line.split_whitespace().peekable();
        let standing = match words.next_if(|word| word.starts_with('@')) {
            None => Standing::Host,
            Some("@cert-authority") => Standing::Authority,
            Some("@revoked") => Standing::Revoked,
            Some(_) => return None,
        };
        words.next().filter(|patterns| !patterns.starts_with('#') && matches(patterns, &name))?;
        Some((standing, parse_pinned(&format!("{} {}", words.next()?, words.next()?)).ok()?))
    };
    known_hosts.trim_start_matches('\u{feff}').lines().filter_map(entry).collect()
}

pub fn lists(known_hosts: &str, login: &Login) -> bool {
    !entries(known_hosts, login).is_empty()
}

fn matches(patterns: &str, name: &str) -> bool {
    if let Some((salt, hash)) = patterns.strip_prefix("|1|").and_then(|hashed| hashed.split_once('|')) {
        let (Ok(salt), Ok(hash)) = (BASE64_STANDARD.decode(salt), BASE64_STANDARD.decode(hash)) else { return false };
        return ring::hmac::verify(
            &ring::hmac::Key::new(ring::hmac::HMAC_SHA1_FOR_LEGACY_USE_ONLY, &salt),
            name.as_bytes(),
            &hash,
        )
        .is_ok();
    }
    let fits = |pattern: &str| {
        let glob = || globset::Glob::new(&pattern.to_lowercase().replace('[', "\\[").replace(']', "\\]"));
        pattern.eq_ignore_ascii_case(name)
            || (pattern.contains(['*', '?']) && glob().is_ok_and(|glob| glob.compile_matcher().is_match(name)))
    };
    patterns.split(',').any(fits) && !patterns.split(',').filter_map(|pattern| pattern.strip_prefix('!')).any(fits)
}

fn expectations(login: &Login) -> Vec<(Standing, KeyData)> {
    let mut expected = entries(login.known_hosts.as_deref().unwrap_or_default(), login);
    if let Some(pinned) = login.host_key.as_deref().and_then(|text| parse_pinned(text).ok()) {
        expected.retain(|(standing, _)| *standing == Standing::Revoked);
        expected.push((Standing::Host, pinned));
    }
    expected
}

/// The algorithms to ask for, those that can be checked first, for plain keys and for certificates.
pub fn preferred(login: &Login, supported: &[Algorithm]) -> (Vec<Algorithm>, Vec<Algorithm>) {
    let expected = expectations(login);
    let is_known = |algorithm: &Algorithm| {
        let fits = |key: &KeyData| {
            key.algorithm() == *algorithm || (key.is_rsa() && matches!(algorithm, Algorithm::Rsa { .. }))
        };
        expected.iter().any(|(standing, key)| *standing == Standing::Host && fits(key))
    };
    let mut keys = supported.to_vec();
    keys.sort_by_key(|algorithm| !is_known(algorithm));
    let has_authority = expected.iter().any(|(standing, _)| *standing == Standing::Authority);
    (keys.clone(), if has_authority { keys } else { Vec::new() })
}

pub fn spell(offered: &PublicKeyOrCertificate) -> String {
    PublicKey::from(key_of(offered).clone()).to_openssh().unwrap_or_default()
}

fn key_of(offered: &PublicKeyOrCertificate) -> &KeyData {
    match offered {
        PublicKeyOrCertificate::PublicKey { key, .. } => key.key_data(),
        PublicKeyOrCertificate::Certificate(certificate) => certificate.public_key(),
    }
}

pub fn verify(login: &Login, offered: &PublicKeyOrCertificate) -> Result<(), String> {
    let expected = expectations(login);
    let has = |standing: Standing, key: &KeyData| expected.iter().any(|entry| entry.0 == standing && entry.1 == *key);
    let certificate =
        if let PublicKeyOrCertificate::Certificate(certificate) = offered { Some(certificate) } else { None };
    if has(Standing::Revoked, key_of(offered))
        || certificate.is_some_and(|certificate| has(Standing::Revoked, certificate.signature_key()))
    {
        return Err("its host key is revoked in `knownHosts`. No credential was sent".into());
    }
    let is_certified = certificate.is_some_and(|certificate| {
        has(Standing::Authority, certificate.signature_key())
            && certificate.validate([&certificate.signature_key().fingerprint(HashAlg::Sha256)]).is_ok()
            && certificate.cert_type() == CertType::Host
            && certificate.critical_options().is_empty()
            && certificate.valid_principals().iter().any(|principal| matches(principal, &login.host.to_lowercase()))
    });
    if is_certified || has(Standing::Host, key_of(offered)) {
        return Ok(());
    }
    let source = if login.host_key.is_some() { "hostKey" } else { "knownHosts" };
    Err(format!(
        "its host key does not match `{source}`, so no credential was sent. If the host was rebuilt, \
         check and pin its key: {}",
        spell(offered)
    ))
}
