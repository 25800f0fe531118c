//! Pulls a plugin from an OCI registry.
//!
//! A pull is two GET requests and a token, made here with the HTTP client that downloads use.
//! `oci-client` 0.18 would add 29 crates to the build for that, among them a second HTTP client
//! (reqwest) and a second way of verifying certificates.

use serde_json::Value as Json;
use ureq::Body;
use ureq::http::{Response, StatusCode};
use url::Url;

use super::docker_login::docker_login;
use super::download_terms::SourceCeiling;
use super::http_client::{HttpClient, body_of};
use super::size_limit::read_capped;
use crate::error::{Cause, Context, Result, bail, error};

const MANIFEST_TYPES: &str =
    "application/vnd.oci.image.manifest.v1+json, application/vnd.docker.distribution.manifest.v2+json";

/// Downloads the plugin at `reference`, which is `registry/repository` with `:tag` or `@sha256:...`. The plugin
/// is the image's only layer, or its first WebAssembly one.
pub fn pull(reference: &str, ceilings: &[SourceCeiling]) -> Result<Vec<u8>> {
    let (host, rest) = reference.split_once('/').ok_or_else(|| error!("write oci://registry/repository:tag"))?;
    let (repository, version) = rest.split_once('@').or_else(|| rest.split_once(':')).unwrap_or((rest, "latest"));
    let repository = repository.split(':').next().unwrap_or(repository);
    let mut registry = RegistryClient { client: HttpClient::within(ceilings), host, authorization: None };
    let mut fetch = || {
        let manifest: Json = serde_json::from_slice(&registry.get(&format!("{repository}/manifests/{version}"))?)?;
        let layers = manifest["layers"].as_array().map_or(&[][..], Vec::as_slice);
        let is_wasm =
            |layer: &&Json| layers.len() == 1 || layer["mediaType"].as_str().is_some_and(|kind| kind.contains("wasm"));
        let layer = layers.iter().find(is_wasm).and_then(|layer| layer["digest"].as_str());
        let layer = layer.ok_or_else(|| error!("its manifest has no `application/wasm` layer"))?;
        registry.get(&format!("{repository}/blobs/{layer}"))
    };
    fetch().context(|| format!("can't pull it from {host}"))
}

/// A conversation with one registry.
struct RegistryClient<'a> {
    client: HttpClient<'a>,
    host: &'a str,
    /// The `Authorization` header, once the registry has asked for one.
    authorization: Option<String>,
}

impl RegistryClient<'_> {
    /// Fetches `path` under `/v2/`, logging in if the registry asks for that.
    fn get(&mut self, path: &str) -> Result<Vec<u8>> {
        let mut response = self.request(path)?;
        let challenge = response.headers().get("www-authenticate").and_then(|value| value.to_str().ok());
        if let Some(challenge) = challenge.filter(|_| response.status() == 401) {
            self.authorization = self.answer(challenge)?;
            response = self.request(path)?;
        }
        self.read(response)
    }

    /// The body of an answer from the registry, or from its token service.
    fn read(&self, response: Response<Body>) -> Result<Vec<u8>> {
        if let status @ (StatusCode::UNAUTHORIZED | StatusCode::FORBIDDEN) = response.status() {
            bail!("the server answered {status}. Run `docker login {}`", self.host);
        }
        read_capped(body_of(response)?)
    }

    fn request(&self, path: &str) -> Result<Response<Body>> {
        let host = if self.host == "docker.io" { "registry-1.docker.io" } else { self.host };
        let send = |scheme: &str| {
            self.client.get(&format!("{scheme}://{host}/v2/{path}"), MANIFEST_TYPES, self.authorization.as_deref())
        };
        // As with Docker, a registry on this machine may speak plain HTTP.
        let is_local = ["localhost:", "127.0.0.1:", "[::1]:"].iter().any(|local| host.starts_with(local));
        match send("https") {
            Err(error) if is_local && !matches!(error.cause(), Cause::Denied { .. }) => send("http"),
            sent => sent,
        }
    }

    /// Makes the `Authorization` header that a `WWW-Authenticate` challenge asks for: Docker's login itself, or
    /// a token that the registry's token service gives for it.
    fn answer(&self, challenge: &str) -> Result<Option<String>> {
        let basic = docker_login(self.host)?.map(|login| format!("Basic {login}"));
        let Some(parameters) = challenge.strip_prefix("Bearer ") else { return Ok(basic) };
        let parameter = |name: &str| parameters.split_once(&format!("{name}=\""))?.1.split('"').next();
        let realm = parameter("realm").ok_or_else(|| error!("the registry names no token service"))?;
        let query = ["service", "scope"].into_iter().filter_map(|name| Some((name, parameter(name)?)));
        let url = Url::parse_with_params(realm, query).context(|| "the registry's token service has no URL")?;
        let response = self.client.get(url.as_str(), "*/*", basic.as_deref()).context(|| "its token service")?;
        let granted: Json = serde_json::from_slice(&self.read(response)?)?;
        Ok(granted["token"].as_str().or(granted["access_token"].as_str()).map(|token| format!("Bearer {token}")))
    }
}
