//! Pulls a plugin or a package from an OCI registry, and pushes one.
//!
//! Each is a few requests and a token, made here with the HTTP client that downloads use.
//! `oci-client` 0.18 would add 29 crates to the build for that, among them a second HTTP client
//! (reqwest) and a second way of verifying certificates.

use std::io::Read;

use serde_json::{Value as Json, json};
use ureq::Body;
use ureq::http::header::LOCATION;
use ureq::http::{Method, Response, StatusCode};
use url::Url;

use super::docker_login::{RegistryLogin, docker_login};
use super::http_client::{HttpClient, body_of};
use super::limits::SourceCeiling;
use super::size_limit::read_capped;
use crate::model::digest::sha256;
use crate::model::{Cause, Context, Result, bail, error};

const OCI_MANIFEST: &str = "application/vnd.oci.image.manifest.v1+json";
const MANIFEST_TYPES: &str = "application/vnd.oci.image.manifest.v1+json, application/vnd.docker.distribution.manifest.v2+json, \
    application/vnd.oci.image.index.v1+json";
const BYTES: &str = "application/octet-stream";

/// The media types of a container image, which every registry takes.
const IMAGE_TYPES: [&str; 2] = ["application/vnd.oci.image.config.v1+json", "application/vnd.oci.image.layer.v1.tar"];
const TITLE: &str = "org.opencontainers.image.title";
/// How much of a registry's own error is read.
const MAX_ERROR_LEN: u64 = 16 << 10;

pub struct Artifact<'a> {
    /// Those of its configuration, which says what sort it is, and of its one layer.
    pub media_types: [&'static str; 2],
    pub config: Json,
    /// The name of the file that other tools pull it to.
    pub title: &'a str,
    pub bytes: &'a [u8],
}

/// A place in a registry: `registry/repository`, with `:tag` or `@sha256:...`.
struct ImageName<'a> {
    host: &'a str,
    repository: &'a str,
    version: &'a str,
}

impl<'a> ImageName<'a> {
    fn parse(reference: &'a str) -> Result<Self> {
        let (host, rest) = reference.split_once('/').ok_or_else(|| error!("write oci://registry/repository:tag"))?;
        let (repository, version) = rest.split_once('@').or_else(|| rest.split_once(':')).unwrap_or((rest, "latest"));
        Ok(ImageName { host, repository: repository.split(':').next().unwrap_or(repository), version })
    }
}

/// Downloads the image's only layer, or its first WebAssembly one. A digest in `reference` may be the manifest's
/// or that layer's, and what comes is checked against it.
pub fn pull(reference: &str, ceilings: &[SourceCeiling]) -> Result<Vec<u8>> {
    let ImageName { host, repository, version } = ImageName::parse(reference)?;
    let mut registry = RegistryClient::new(host, ceilings);
    let mut fetch = || {
        let mut manifest: Json = match registry.get(repository, "manifests", version) {
            Err(error) if version.starts_with("sha256:") => {
                return registry.get(repository, "blobs", version).or(Err(error));
            }
            manifest => serde_json::from_slice(&manifest?)?,
        };
        let mut listed = manifest["manifests"].as_array().into_iter().flatten();
        let is_for_wasm =
            |each: &&Json| each["platform"]["architecture"].as_str().is_none_or(|name| name.starts_with("wasm"));
        if let Some(digest) = listed
            .find(is_for_wasm)
            .and_then(|each| each["digest"].as_str().filter(|digest| digest.starts_with("sha256:")))
        {
            manifest = serde_json::from_slice(&registry.get(repository, "manifests", digest)?)?;
        }
        let layers = manifest["layers"].as_array().map_or(&[][..], Vec::as_slice);
        let is_wasm = |layer: &&Json| {
            layers.len() == 1
                || layer["mediaType"].as_str().is_some_and(|kind| kind.contains("wasm"))
                || layer["annotations"][TITLE].as_str().is_some_and(|title| title.ends_with(".wasm"))
        };
        let layer = layers.iter().find(is_wasm).and_then(|layer| layer["digest"].as_str());
        // A manifest's digest vouches for a layer only through a digest that is checked in turn.
        let layer = layer.filter(|digest| digest.starts_with("sha256:") || !version.starts_with("sha256:"));
        registry.get(repository, "blobs", layer.ok_or_else(|| error!("its manifest has no `application/wasm` layer"))?)
    };
    fetch().context(|| format!("can't pull it from {host}"))
}

/// Publishes `artifact` as the image at `oci://registry/repository:tag`.
pub fn push(reference: &str, artifact: &Artifact<'_>) -> Result<()> {
    let ImageName { host, repository, version } =
        ImageName::parse(reference.strip_prefix("oci://").unwrap_or_default())?;
    if version.starts_with("sha256:") {
        bail!("push to a tag, as in oci://{host}/{repository}:1.0.0. The digest is printed afterwards");
    }
    let mut registry = RegistryClient::new(host, &[]);
    let mut publish = || {
        let mut config = registry.upload(repository, artifact.config.to_string().as_bytes())?;
        let mut layer = registry.upload(repository, artifact.bytes)?;
        layer["annotations"] = json!({TITLE: artifact.title});
        let mut store = |media_types: [&str; 2]| {
            [config["mediaType"], layer["mediaType"]] = media_types.map(Json::from);
            let manifest = json!({"schemaVersion": 2, "mediaType": OCI_MANIFEST, "config": config, "layers": [layer]});
            let path = format!("{repository}/manifests/{version}");
            registry.exchange(&path, Some((Method::PUT, OCI_MANIFEST, manifest.to_string().as_bytes())))
        };
        let mut stored = store(artifact.media_types)?;
        // Some registries take only the media types that they know.
        if [StatusCode::BAD_REQUEST, StatusCode::UNSUPPORTED_MEDIA_TYPE].contains(&stored.status()) {
            stored = store(IMAGE_TYPES)?;
        }
        registry.read(stored).map(drop)
    };
    publish().context(|| format!("can't push it to {host}"))
}

/// The method, the media type and the body of a request that isn't a GET.
type Upload<'a> = Option<(Method, &'a str, &'a [u8])>;

struct RegistryClient<'a> {
    client: HttpClient<'a>,
    host: &'a str,
    /// `https`, until the registry has shown that it speaks only `http`.
    scheme: &'static str,
    /// The `Authorization` header, once the registry has asked for one.
    authorization: Option<String>,
}

impl<'a> RegistryClient<'a> {
    fn new(host: &'a str, ceilings: &'a [SourceCeiling]) -> Self {
        RegistryClient { client: HttpClient::within(ceilings), host, scheme: "https", authorization: None }
    }

    /// Fetches one of the `manifests` or `blobs` by its tag, or by its digest, which it must then have.
    fn get(&mut self, repository: &str, what: &str, name: &str) -> Result<Vec<u8>> {
        let response = self.exchange(&format!("{repository}/{what}/{name}"), None)?;
        let bytes = self.read(response)?;
        if name.strip_prefix("sha256:").is_some_and(|digest| digest != sha256(&bytes)) {
            bail!("what the server sent as {name} has another digest, so it was not run");
        }
        Ok(bytes)
    }

    /// Stores a blob, and returns its descriptor for a manifest.
    fn upload(&mut self, repository: &str, bytes: &[u8]) -> Result<Json> {
        let path = format!("{repository}/blobs/uploads/");
        let digest = format!("sha256:{}", sha256(bytes));
        let begun = self.exchange(&path, Some((Method::POST, BYTES, &[])))?;
        let location =
            begun.headers().get(LOCATION).map(|value| String::from_utf8_lossy(value.as_bytes()).into_owned());
        self.read(begun)?;
        let own = Url::parse(&self.url(&path))?;
        let mut url = own.join(&location.ok_or_else(|| error!("the registry names no place to upload to"))?)?;
        url.query_pairs_mut().append_pair("digest", &digest);
        // The place may be on another server, which must not get the login.
        let authorization = if url.origin() == own.origin() { self.authorization.as_deref() } else { None };
        self.read(self.client.send(Method::PUT, url.as_str(), (BYTES, bytes), authorization)?)?;
        Ok(json!({"digest": digest, "size": bytes.len()}))
    }

    /// Makes a request for `path` under `/v2/`, logging in if the registry asks for that.
    fn exchange(&mut self, path: &str, upload: Upload<'_>) -> Result<Response<Body>> {
        let response = self.request(path, upload.clone())?;
        let challenge = response.headers().get("www-authenticate").and_then(|value| value.to_str().ok());
        let (Some(challenge), true) = (challenge, response.status() == 401) else { return Ok(response) };
        self.authorization = self.answer(challenge)?;
        self.request(path, upload)
    }

    /// The body of an answer from the registry, or from its token service.
    fn read(&self, response: Response<Body>) -> Result<Vec<u8>> {
        let status = response.status();
        if status.is_success() {
            return read_capped(body_of(response)?);
        }
        let said: Json =
            serde_json::from_reader(response.into_body().into_reader().take(MAX_ERROR_LEN)).unwrap_or_default();
        let messages = said["errors"].as_array().into_iter().flatten().filter_map(|error| error["message"].as_str());
        let messages: String = messages.map(|message| format!(": {}", message.escape_debug())).collect();
        if [StatusCode::UNAUTHORIZED, StatusCode::FORBIDDEN].contains(&status) {
            bail!("the server answered {status}{messages}. Run `docker login {}`", self.host);
        }
        bail!("the server answered {status}{messages}")
    }

    fn url(&self, path: &str) -> String {
        let host = if self.host == "docker.io" { "registry-1.docker.io" } else { self.host };
        format!("{}://{host}/v2/{path}", self.scheme)
    }

    fn request(&mut self, path: &str, upload: Upload<'_>) -> Result<Response<Body>> {
        let url = self.url(path);
        let authorization = self.authorization.as_deref();
        let sent = match upload.clone() {
            None => self.client.get(&url, MANIFEST_TYPES, authorization),
            Some((method, media_type, body)) => self.client.send(method, &url, (media_type, body), authorization),
        };
        // As with Docker, a registry on this machine may speak plain HTTP.
        let is_local = ["localhost:", "127.0.0.1:", "[::1]:"].iter().any(|local| self.host.starts_with(local));
        match sent {
            Err(error) if is_local && self.scheme == "https" && !matches!(error.cause(), Cause::Denied { .. }) => {
                self.scheme = "http";
                self.request(path, upload)
            }
            sent => sent,
        }
    }

    /// Makes the `Authorization` header that a `WWW-Authenticate` challenge asks for: Docker's login itself, or
    /// a token that the registry's token service gives for it.
    fn answer(&self, challenge: &str) -> Result<Option<String>> {
        let login = docker_login(self.host)?;
        let basic = if let RegistryLogin::Basic(login) = &login { Some(format!("Basic {login}")) } else { None };
        let bearer = |token: &str| format!("Bearer {token}");
        let Some(parameters) = challenge.strip_prefix("Bearer ") else { return Ok(basic) };
        if let RegistryLogin::RegistryToken(token) = &login {
            return Ok(Some(bearer(token)));
        }
        let parameter = |name: &str| parameters.split_once(&format!("{name}=\""))?.1.split('"').next();
        let realm = parameter("realm").ok_or_else(|| error!("the registry names no token service"))?;
        let query = ["service", "scope"].into_iter().filter_map(|name| Some((name, parameter(name)?)));
        let url = Url::parse_with_params(realm, query.clone()).context(|| "the registry's token service has no URL")?;
        let response = match login {
            RegistryLogin::IdentityToken(token) => {
                let grant = [("grant_type", "refresh_token"), ("client_id", "wasmcmd"), ("refresh_token", &token)];
                let form =
                    url::form_urlencoded::Serializer::new(String::new()).extend_pairs(query.chain(grant)).finish();
                self.client.send(Method::POST, realm, ("application/x-www-form-urlencoded", form.as_bytes()), None)
            }
            _ => self.client.get(url.as_str(), "*/*", basic.as_deref()),
        };
        let granted: Json = serde_json::from_slice(&self.read(response.context(|| "its token service")?)?)?;
        Ok(granted["token"].as_str().or(granted["access_token"].as_str()).map(bearer))
    }
}
