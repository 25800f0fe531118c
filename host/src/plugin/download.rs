//! Fetches over HTTPS, and from OCI registries.

use std::io::Write;
use std::path::PathBuf;
use std::process::{Command, Stdio};
use std::sync::Arc;
use std::time::Duration;

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::Value as Json;
use ureq::http::Response;
use ureq::tls::{Certificate, RootCerts, TlsConfig};
use ureq::{Agent, Body};

use super::source::read_capped;
use crate::error::{Context, Result, bail, error};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(30);
const TOTAL_TIMEOUT: Duration = Duration::from_secs(1800);
const MANIFEST_TYPES: &str =
    "application/vnd.oci.image.manifest.v1+json, application/vnd.docker.distribution.manifest.v2+json";

/// Trusts the system's certificates, or `SSL_CERT_FILE`, and honours `HTTPS_PROXY` and `NO_PROXY`.
#[expect(deprecated, reason = "ring lacks post-quantum key exchange, but SSH links it already")]
fn agent() -> Agent {
    let roots = rustls_native_certs::load_native_certs().certs;
    let roots = RootCerts::from(roots.iter().map(|root| Certificate::from_der(root).to_owned()));
    let tls = TlsConfig::builder()
        .root_certs(roots)
        .unversioned_rustls_crypto_provider(Arc::new(rustls::crypto::ring::default_provider()));
    let config = Agent::config_builder().tls_config(tls.build()).http_status_as_error(false);
    config.timeout_connect(Some(CONNECT_TIMEOUT)).timeout_global(Some(TOTAL_TIMEOUT)).build().into()
}

fn body_of(response: Response<Body>) -> Result<impl std::io::Read> {
    match response.status() {
        status if status.is_success() => Ok(response.into_body().into_reader()),
        status if [401, 403].contains(&status.as_u16()) => {
            bail!("the server answered {status}. For a registry, run `docker login`")
        }
        status => bail!("the server answered {status}"),
    }
}

pub fn from_url(url: &str) -> Result<Vec<u8>> {
    (|| read_capped(body_of(agent().get(url).call()?)?))().context(|| "can't download it")
}

/// Streams a URL of any size, for a copy's source.
pub fn fetch_to(url: &str, to: &mut impl Write) -> Result<u64> {
    (|| Result::<_>::Ok(std::io::copy(&mut body_of(agent().get(url).call()?)?, to)?))()
        .context(|| format!("can't download {url}"))
}

/// `reference` is `registry/repository`, with `:tag` or `@sha256:...`.
pub fn from_registry(reference: &str) -> Result<Vec<u8>> {
    let (host, rest) = reference.split_once('/').ok_or_else(|| error!("write oci://registry/repository:tag"))?;
    let (repository, version) = rest.split_once('@').or_else(|| rest.split_once(':')).unwrap_or((rest, "latest"));
    let repository = repository.split(':').next().unwrap_or(repository);
    let mut registry = Registry { agent: agent(), host, authorization: None };
    let mut pull = || {
        let manifest: Json = serde_json::from_slice(&registry.get(&format!("{repository}/manifests/{version}"))?)?;
        let layers = manifest["layers"].as_array().map_or(&[][..], Vec::as_slice);
        let is_wasm =
            |layer: &&Json| layers.len() == 1 || layer["mediaType"].as_str().is_some_and(|kind| kind.contains("wasm"));
        let layer = layers.iter().find(is_wasm).and_then(|layer| layer["digest"].as_str());
        let layer = layer.ok_or_else(|| error!("its manifest has no `application/wasm` layer"))?;
        registry.get(&format!("{repository}/blobs/{layer}"))
    };
    pull().context(|| format!("can't pull it from {host}"))
}

struct Registry<'a> {
    agent: Agent,
    host: &'a str,
    authorization: Option<String>,
}

impl Registry<'_> {
    fn get(&mut self, path: &str) -> Result<Vec<u8>> {
        let mut response = self.request(path)?;
        let challenge = response.headers().get("www-authenticate").and_then(|value| value.to_str().ok());
        if let Some(challenge) = challenge.filter(|_| response.status() == 401) {
            self.authorization = self.answer(challenge)?;
            response = self.request(path)?;
        }
        read_capped(body_of(response)?)
    }

    fn request(&self, path: &str) -> Result<Response<Body>> {
        let host = if self.host == "docker.io" { "registry-1.docker.io" } else { self.host };
        let send = |scheme: &str| {
            let request = self.agent.get(format!("{scheme}://{host}/v2/{path}")).header("Accept", MANIFEST_TYPES);
            self.authorization.iter().fold(request, |request, value| request.header("Authorization", value)).call()
        };
        // As with Docker, a registry on this machine may speak plain HTTP.
        let is_local = ["localhost:", "127.0.0.1:", "[::1]:"].iter().any(|local| host.starts_with(local));
        Ok(send("https").or_else(|cause| if is_local { send("http") } else { Err(cause) })?)
    }

    fn answer(&self, challenge: &str) -> Result<Option<String>> {
        let basic = docker_login(self.host)?.map(|login| format!("Basic {login}"));
        let Some(parameters) = challenge.strip_prefix("Bearer ") else { return Ok(basic) };
        let parameter = |name: &str| parameters.split_once(&format!("{name}=\""))?.1.split('"').next();
        let mut request =
            self.agent.get(parameter("realm").ok_or_else(|| error!("the registry names no token service"))?);
        request =
            request.query_pairs(["service", "scope"].into_iter().filter_map(|name| Some((name, parameter(name)?))));
        let request = basic.iter().fold(request, |request, value| request.header("Authorization", value));
        let granted: Json = serde_json::from_slice(&read_capped(body_of(request.call()?)?)?)?;
        Ok(granted["token"].as_str().or(granted["access_token"].as_str()).map(|token| format!("Bearer {token}")))
    }
}

/// `user:password` in base64, from Docker's configuration or its credential helper.
fn docker_login(host: &str) -> Result<Option<String>> {
    let folder =
        std::env::var_os("DOCKER_CONFIG").map(PathBuf::from).or_else(|| Some(std::env::home_dir()?.join(".docker")));
    let Some(text) = folder.and_then(|folder| std::fs::read(folder.join("config.json")).ok()) else { return Ok(None) };
    let config: Json = serde_json::from_slice(&text).context(|| "Docker's config.json is not JSON")?;
    let key = if host == "docker.io" { "https://index.docker.io/v1/" } else { host };
    let stored =
        [key.to_string(), format!("https://{key}")].iter().find_map(|key| config["auths"][key]["auth"].as_str());
    let Some(helper) =
        config["credHelpers"][key].as_str().or(config["credsStore"].as_str().filter(|_| stored.is_none()))
    else {
        return Ok(stored.map(String::from));
    };
    let program = format!("docker-credential-{helper}");
    let child =
        Command::new(&program).arg("get").stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::null()).spawn();
    let mut child = child.context(|| format!("can't run {program}"))?;
    child.stdin.take().map(|mut stdin| stdin.write_all(key.as_bytes()));
    let login: Json = serde_json::from_slice(&child.wait_with_output()?.stdout).unwrap_or_default();
    let login = login["Username"].as_str().zip(login["Secret"].as_str());
    Ok(login.map(|(user, secret)| BASE64_STANDARD.encode(format!("{user}:{secret}"))))
}
