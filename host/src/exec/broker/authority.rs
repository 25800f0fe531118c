//! The certificate authority that one command trusts. Its key is only in memory, and it can vouch only for the bound
//! servers.

use std::collections::BTreeMap;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};
use std::sync::{Arc, Mutex};

use base64::prelude::{BASE64_STANDARD, Engine};
use rcgen::{
    BasicConstraints, CertificateParams, CertifiedIssuer, CidrSubnet, DnType, ExtendedKeyUsagePurpose, GeneralSubtree,
    IsCa, KeyPair, KeyUsagePurpose, NameConstraints,
};
use rustls::ServerConfig;
use rustls::pki_types::{CertificateDer, PrivatePkcs8KeyDer};
use wasmcmd_sandbox::grants::network::{Destination, Host};

use crate::model::Result;
use crate::support::background::lock;
use crate::support::tls::{ROOTS, cryptography};

/// The most certificates that are kept. Under a wildcard, a command can make up names.
const MAX_KEPT: usize = 256;
const LOOPBACK: [IpAddr; 2] = [IpAddr::V4(Ipv4Addr::LOCALHOST), IpAddr::V6(Ipv6Addr::LOCALHOST)];

pub struct Authority {
    issuer: CertifiedIssuer<'static, KeyPair>,
    issued: Mutex<BTreeMap<Host, Arc<ServerConfig>>>,
}

/// Each way in which a client may have spelled `host`.
fn names_of(host: &Host) -> Vec<String> {
    match host {
        _ if Host::Localhost.covers(host) => {
            LOOPBACK.iter().map(IpAddr::to_string).chain(["localhost".into()]).collect()
        }
        Host::Address(address) => vec![address.to_string()],
        other => vec![other.to_string().trim_start_matches("*.").into()],
    }
}

impl Authority {
    pub fn new(servers: &[Destination]) -> Result<Authority> {
        let hosts = servers.iter().filter_map(|server| match server {
            Destination::Endpoint { host, .. } => Some(host),
            Destination::Any => None,
        });
        let subtree = |name: String| match name.parse::<IpAddr>() {
            Ok(address) => GeneralSubtree::IpAddress(CidrSubnet::from_addr_prefix(
                address,
                if address.is_ipv4() { 32 } else { 128 },
            )),
            Err(_) => GeneralSubtree::DnsName(name),
        };
        let mut params = CertificateParams::default();
        params.distinguished_name.push(DnType::CommonName, "wasmcmd inject authority");
        params.is_ca = IsCa::Ca(BasicConstraints::Constrained(0));
        params.key_usages = vec![KeyUsagePurpose::KeyCertSign];
        let permitted_subtrees = hosts.flat_map(names_of).map(subtree).collect();
        params.name_constraints = Some(NameConstraints { permitted_subtrees, excluded_subtrees: Vec::new() });
        Ok(Authority { issuer: CertifiedIssuer::self_signed(params, KeyPair::generate()?)?, issued: Mutex::default() })
    }

    /// The settings with which to pass for `host`.
    pub fn pass_for(&self, host: &Host) -> Result<Arc<ServerConfig>> {
        let mut issued = lock(&self.issued);
        if let Some(config) = issued.get(host) {
            return Ok(config.clone());
        }
        let mut params = CertificateParams::new(names_of(host))?;
        params.distinguished_name.push(DnType::CommonName, "wasmcmd inject server");
        // Python 3.13 demands this.
        params.use_authority_key_identifier_extension = true;
        params.extended_key_usages = vec![ExtendedKeyUsagePurpose::ServerAuth];
        let key = KeyPair::generate()?;
        let chain = vec![params.signed_by(&key, &self.issuer)?.der().clone()];
        let mut config = ServerConfig::builder_with_provider(cryptography())
            .with_safe_default_protocol_versions()?
            .with_no_client_auth()
            .with_single_cert(chain, PrivatePkcs8KeyDer::from(key.serialize_der()).into())?;
        config.alpn_protocols = vec![b"http/1.1".into()];
        if issued.len() == MAX_KEPT {
            issued.clear();
        }
        Ok(issued.entry(host.clone()).or_insert(config.into()).clone())
    }

    /// Its certificate with the [`ROOTS`], since most tools take one file in place of the system's. As PEM, and as a
    /// Java key store in base64.
    pub fn bundles(&self) -> (String, String) {
        let all: Vec<&CertificateDer> = [self.issuer.der()].into_iter().chain(ROOTS.iter()).collect();
        let mut pem = String::new();
        // The magic number and the version. A store that is opened with no password needs no checksum.
        let mut store = [0xfeed_feed, 2, all.len() as u32].map(u32::to_be_bytes).concat();
        let text = |text: &str| [&(text.len() as u16).to_be_bytes(), text.as_bytes()].concat();
        for (number, certificate) in all.into_iter().enumerate() {
            pem += "-----BEGIN CERTIFICATE-----\n";
            certificate.chunks(48).for_each(|line| pem += &(BASE64_STANDARD.encode(line) + "\n"));
            pem += "-----END CERTIFICATE-----\n";
            // A trusted certificate: its tag, alias, time, type, length and bytes.
            let len = (certificate.len() as u32).to_be_bytes();
            store.extend(
                [&2u32.to_be_bytes()[..], &text(&number.to_string()), &[0; 8], &text("X.509"), &len, certificate]
                    .concat(),
            );
        }
        (pem, BASE64_STANDARD.encode(store))
    }
}
