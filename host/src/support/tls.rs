//! What all TLS of this process has in common.

use std::sync::{Arc, LazyLock};

use rustls::crypto::CryptoProvider;
use rustls::pki_types::CertificateDer;
use rustls::pki_types::pem::PemObject;
use wasmcmd_sandbox::grants::certificates;

/// The system's certificates, or those of `SSL_CERT_FILE`, and any that the caller has named for another tool.
pub static ROOTS: LazyLock<Vec<CertificateDer<'static>>> = LazyLock::new(|| {
    let named = certificates::of_caller().iter().filter_map(|(_, file)| CertificateDer::pem_file_iter(file).ok());
    let mut all = rustls_native_certs::load_native_certs().certs;
    all.extend(named.flatten().flatten());
    all.sort_by(|one, other| one[..].cmp(other));
    all.dedup();
    all
});

#[expect(deprecated, reason = "ring lacks post-quantum key exchange, but SSH links it already")]
pub fn cryptography() -> Arc<CryptoProvider> {
    rustls::crypto::ring::default_provider().into()
}
