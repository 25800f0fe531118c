//! Fetches over HTTP and HTTPS.

use std::io::Write;
use std::sync::Arc;
use std::time::Duration;

use ureq::http::Response;
use ureq::tls::{Certificate, RootCerts, TlsConfig};
use ureq::{Agent, Body};

use super::size_limit::read_capped;
use crate::error::{Context, Result, bail};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(30);
const TOTAL_TIMEOUT: Duration = Duration::from_secs(1800);

/// Makes an HTTP client. It trusts the system's certificates, or `SSL_CERT_FILE`, and honours `HTTPS_PROXY` and
/// `NO_PROXY`.
#[expect(deprecated, reason = "ring lacks post-quantum key exchange, but SSH links it already")]
pub(super) fn agent() -> Agent {
    let roots = rustls_native_certs::load_native_certs().certs;
    let roots = RootCerts::from(roots.iter().map(|root| Certificate::from_der(root).to_owned()));
    let tls = TlsConfig::builder()
        .root_certs(roots)
        .unversioned_rustls_crypto_provider(Arc::new(rustls::crypto::ring::default_provider()));
    let config = Agent::config_builder().tls_config(tls.build()).http_status_as_error(false);
    config.timeout_connect(Some(CONNECT_TIMEOUT)).timeout_global(Some(TOTAL_TIMEOUT)).build().into()
}

/// The body of a successful response. Any other status is an error.
pub(super) fn body_of(response: Response<Body>) -> Result<impl std::io::Read> {
    match response.status() {
        status if status.is_success() => Ok(response.into_body().into_reader()),
        status if [401, 403].contains(&status.as_u16()) => {
            bail!("the server answered {status}. For a registry, run `docker login`")
        }
        status => bail!("the server answered {status}"),
    }
}

/// Downloads a plugin into memory.
pub fn from_url(url: &str) -> Result<Vec<u8>> {
    let download = || read_capped(body_of(agent().get(url).call()?)?);
    download().context(|| "can't download it")
}

/// Streams a URL of any size into `to`, for a copy's source. Returns how many bytes it had.
pub fn fetch_to(url: &str, to: &mut impl Write) -> Result<u64> {
    let mut download = || -> Result<u64> { Ok(std::io::copy(&mut body_of(agent().get(url).call()?)?, to)?) };
    download().context(|| format!("can't download {url}"))
}
