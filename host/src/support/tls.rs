//! What all TLS of this process has in common.

use std::sync::{Arc, LazyLock};

use rustls::crypto::CryptoProvider;
use rustls::pki_types::CertificateDer;

/// The system's certificates, or those of `SSL_CERT_FILE`.
pub static ROOTS: LazyLock<Vec<CertificateDer<'static>>> =
    LazyLock::new(|| rustls_native_certs::load_native_certs().certs);

#[expect(deprecated, reason = "ring lacks post-quantum key exchange, but SSH links it already")]
pub fn cryptography() -> Arc<CryptoProvider> {
    rustls::crypto::ring::default_provider().into()
}
