//! The algorithms that are offered to a host.

use russh::keys::Algorithm;
use russh::{Preferred, cipher, kex, mac};

/// The lists of an ssh config. Each takes the place of our own, as far as we have its algorithms.
#[derive(Clone, Default, PartialEq, Eq, Hash)]
pub struct AllowedAlgorithms {
    /// `KexAlgorithms`.
    pub key_exchanges: Vec<String>,
    /// `Ciphers`.
    pub ciphers: Vec<String>,
    /// `MACs`.
    pub macs: Vec<String>,
    /// `HostKeyAlgorithms`.
    pub host_keys: Vec<String>,
}

/// What is listed among the key exchanges without being one.
const EXTENSIONS: [kex::Name; 2] = [kex::EXTENSION_SUPPORT_AS_CLIENT, kex::EXTENSION_OPENSSH_STRICT_KEX_AS_CLIENT];

fn known<Name: for<'a> TryFrom<&'a str>>(names: &[String]) -> Vec<Name> {
    names.iter().filter_map(|name| Name::try_from(name).ok()).collect()
}

/// The algorithms to offer, the best first. `order` gives those for plain host keys and for certificates, from all
/// that there are.
pub fn offer(
    allowed: Option<&AllowedAlgorithms>,
    order: impl FnOnce(&[Algorithm]) -> (Vec<Algorithm>, Vec<Algorithm>),
) -> Preferred {
    let mut offer = Preferred::default();
    let (mut keys, mut certificates) = order(&offer.key);
    if let Some(allowed) = allowed {
        offer.kex = [&known(&allowed.key_exchanges)[..], &EXTENSIONS].concat().into();
        (offer.cipher, offer.mac) = (known(&allowed.ciphers).into(), known(&allowed.macs).into());
        keys.retain(|algorithm| allowed.host_keys.iter().any(|name| name == algorithm.as_str()));
        certificates.retain(|algorithm| allowed.host_keys.contains(&algorithm.to_certificate_type()));
    } else {
        // The library leaves these out. Hosts in FIPS mode may have only the curves, and old devices only that MAC.
        offer.kex.to_mut().extend([kex::ECDH_SHA2_NISTP256, kex::ECDH_SHA2_NISTP384, kex::ECDH_SHA2_NISTP521]);
        offer.mac.to_mut().extend([mac::HMAC_SHA1_ETM, mac::HMAC_SHA1]);
        offer.cipher.to_mut().push(cipher::AES_128_GCM);
    }
    // With AES instructions this is several times quicker than ChaCha20, at both ends.
    offer.cipher.to_mut().sort_by_key(|name| *name != cipher::AES_128_GCM);
    Preferred { key: keys.into(), host_key_certificates: certificates.into(), ..offer }
}
