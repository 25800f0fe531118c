//! How this process makes an HTTP request.

use std::io::Read;
use std::time::Duration;

use ureq::config::{Config, ConfigBuilder};
use ureq::http::header::{ACCEPT, AUTHORIZATION, CONTENT_TYPE, LOCATION, WWW_AUTHENTICATE};
use ureq::http::uri::Scheme;
use ureq::http::{Method, Request, Response, Uri};
use ureq::tls::{Certificate, RootCerts, TlsConfig};
use ureq::typestate::AgentScope;
use ureq::unversioned::resolver::{DefaultResolver, ResolvedSocketAddrs, Resolver};
use ureq::unversioned::transport::{DefaultConnector, NextTimeout};
use ureq::{Agent, AsSendBody, Body, Proxy};
use url::Url;
use wasmcmd_sandbox::grants::network::Destination;
use wasmcmd_sandbox::net::upstream;

use super::limits::SourceCeiling;
use crate::model::{Context, Error, Result, bail};
use crate::support::tls;

const CONNECT_TIMEOUT: Duration = Duration::from_secs(30);
/// How long a server may send nothing.
const STALL_TIMEOUT: Duration = Duration::from_secs(60);
/// How long one request may take, with its body. It ends a download that only trickles.
const TOTAL_TIMEOUT: Duration = Duration::from_secs(1800);
const MAX_REDIRECTS: usize = 10;

/// A client that contacts only the servers within some ceilings. It trusts the system's certificates, or
/// `SSL_CERT_FILE`, and honours `HTTPS_PROXY` and `NO_PROXY`.
pub struct HttpClient<'a> {
    agent: Agent,
    ceilings: &'a [SourceCeiling],
}

impl<'a> HttpClient<'a> {
    /// With no `ceilings`, it may contact any server.
    pub fn within(ceilings: &'a [SourceCeiling]) -> Self {
        let config = agent_settings().timeout_per_read(Some(STALL_TIMEOUT)).timeout_global(Some(TOTAL_TIMEOUT));
        let resolver = BoundResolver(ceilings.to_vec());
        HttpClient { agent: Agent::with_parts(config.build(), DefaultConnector::new(), resolver), ceilings }
    }

    /// Sends a GET, and follows redirects. Only the first server is given the `authorization`, and only it can ask for
    /// a login.
    ///
    /// ureq could follow them, but has no hook between reading a redirect and looking its name up, and the look-up
    /// alone would carry data out.
    pub fn get(&self, url: &str, accept: &str, mut authorization: Option<&str>) -> Result<Response<Body>> {
        let first = Url::parse(url)?.origin();
        let mut url = url.to_string();
        for _ in 0..=MAX_REDIRECTS {
            let uri: Uri = url.parse()?;
            self.ceilings.iter().try_for_each(|ceiling| ceiling.check(&server_of(&uri)?))?;
            let proxy = proxy_for(&uri)?;
            let mut request = self.agent.get(uri).config().proxy(proxy).build().header(ACCEPT, accept);
            if let Some(authorization) = authorization.take() {
                request = request.header(AUTHORIZATION, authorization);
            }
            let mut response = request.call()?;
            if Url::parse(&url)?.origin() != first {
                response.headers_mut().remove(WWW_AUTHENTICATE);
            }
            let (Some(location), true) = (response.headers().get(LOCATION), response.status().is_redirection()) else {
                return Ok(response);
            };
            let next = Url::parse(&url)?.join(&String::from_utf8_lossy(location.as_bytes()));
            url = next.context(|| "the server's redirect names no URL")?.into();
        }
        bail!("the server redirected over {MAX_REDIRECTS} times")
    }

    /// Sends a `body` of a media type, and follows no redirect.
    pub fn send(
        &self,
        method: Method,
        url: &str,
        (media_type, body): (&str, &[u8]),
        authorization: Option<&str>,
    ) -> Result<Response<Body>> {
        let uri: Uri = url.parse()?;
        self.ceilings.iter().try_for_each(|ceiling| ceiling.check(&server_of(&uri)?))?;
        let mut request = Request::builder().method(method).uri(uri).header(CONTENT_TYPE, media_type);
        if let Some(authorization) = authorization {
            request = request.header(AUTHORIZATION, authorization);
        }
        send_request(&self.agent, request.body(body)?).map_err(Into::into)
    }
}

/// The caller's own proxy for `uri`, by the rule that confined commands go by too.
fn proxy_for(uri: &Uri) -> Result<Option<Proxy>, ureq::Error> {
    let host = uri.host().and_then(|host| host.parse().ok());
    let url = host.and_then(|host| upstream::proxy_for(&host, uri.scheme() == Some(&Scheme::HTTP)));
    url.as_deref().map(Proxy::new).transpose()
}

/// Sends a request, through the caller's own proxy if it has one for that server.
pub fn send_request(agent: &Agent, request: Request<impl AsSendBody>) -> Result<Response<Body>, ureq::Error> {
    let proxy = proxy_for(request.uri())?;
    agent.run(agent.configure_request(request).proxy(proxy).build())
}

/// What every client has in common: the system's certificates, no redirects, and any status as an answer.
pub fn agent_settings() -> ConfigBuilder<AgentScope> {
    let roots = RootCerts::from(tls::ROOTS.iter().map(|root| Certificate::from_der(root).to_owned()));
    let tls = TlsConfig::builder().root_certs(roots).unversioned_rustls_crypto_provider(tls::cryptography());
    Agent::config_builder()
        .tls_config(tls.build())
        .http_status_as_error(false)
        .max_redirects(0)
        .timeout_connect(Some(CONNECT_TIMEOUT))
}

/// The body of a successful response. Any other status is an error.
pub fn body_of(response: Response<Body>) -> Result<impl Read> {
    match response.status() {
        status if status.is_success() => Ok(response.into_body().into_reader()),
        status => bail!("the server answered {status}"),
    }
}

fn server_of(uri: &Uri) -> Result<Destination> {
    let usual_port = if uri.scheme() == Some(&Scheme::HTTP) { 80 } else { 443 };
    let host = uri.host().unwrap_or_default().parse().map_err(|reason: String| Error::other(reason))?;
    Ok(Destination::Endpoint { host, port: Some(uri.port_u16().unwrap_or(usual_port)) })
}

/// Looks names up, and leaves out the addresses that a ceiling doesn't open: as in the sandbox, a wildcard never
/// opens a loopback or link-local one.
#[derive(Debug)]
struct BoundResolver(Vec<SourceCeiling>);

impl BoundResolver {
    fn keep_open(&self, uri: &Uri, found: &ResolvedSocketAddrs) -> Result<ResolvedSocketAddrs, ureq::Error> {
        let mut open = self.empty();
        for address in found.iter() {
            // A server that a ceiling doesn't list gets this far only if it is the caller's own proxy.
            let closes = |ceiling: &SourceCeiling| {
                server_of(uri)
                    .is_ok_and(|server| ceiling.check(&server).is_ok() && !ceiling.opens(&server, address.ip()))
            };
            if !self.0.iter().any(closes) {
                open.push(*address);
            }
        }
        if open.is_empty() {
            let reason = "its name leads to a loopback or link-local address, which no wildcard opens. \
                Have the operator list the name itself in `plugins.sources`";
            return Err(std::io::Error::other(reason).into());
        }
        Ok(open)
    }
}

impl Resolver for BoundResolver {
    fn resolve(&self, uri: &Uri, config: &Config, timeout: NextTimeout) -> Result<ResolvedSocketAddrs, ureq::Error> {
        self.keep_open(uri, &DefaultResolver::default().resolve(uri, config, timeout)?)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_request_goes_to_the_host_after_the_login_and_to_its_schemes_port() {
        for (url, server) in [
            ("https://Plugins.test/a.wasm", "plugins.test:443"),
            ("http://plugins.test/a.wasm", "plugins.test:80"),
            ("https://plugins.test:443@other.test:8443/", "other.test:8443"),
            ("https://[::1]:5000/v2/", "[::1]:5000"),
        ] {
            assert_eq!(server_of(&url.parse().unwrap()).unwrap().to_string(), server);
        }
    }

    #[test]
    fn a_name_that_leads_to_loopback_must_be_listed_itself() {
        let kept = |source: &str, address: &str| {
            let sources = vec![source.parse().unwrap()];
            let resolver = BoundResolver(vec![SourceCeiling { policy: "policy".into(), sources, network: Vec::new() }]);
            let mut found = resolver.empty();
            found.push(address.parse().unwrap());
            resolver.keep_open(&Uri::from_static("https://a.plugins.test/"), &found).map(|open| open.len())
        };
        assert!(kept("*.plugins.test:443", "127.0.0.1:443").unwrap_err().to_string().contains("no wildcard opens"));
        assert_eq!(kept("a.plugins.test:443", "127.0.0.1:443").unwrap(), 1);
        assert_eq!(kept("*.plugins.test:443", "192.0.2.1:443").unwrap(), 1);
    }
}
