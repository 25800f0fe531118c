//! Finds the login that `docker login` stored for a registry.

use base64::prelude::{BASE64_STANDARD, Engine};
use docker_credential::{CredentialRetrievalError, DockerCredential};
use wasmcmd_sandbox::paths;

use crate::model::{Context, Result};

pub enum RegistryLogin {
    None,
    /// `user:password` in base64.
    Basic(String),
    /// An OAuth2 refresh token, which the registry's token service exchanges for access. Azure's logins are these.
    IdentityToken(String),
    RegistryToken(String),
}

/// The login for the registry `host`, from Docker's `config.json` or the credential helper that it names.
pub fn docker_login(host: &str) -> Result<RegistryLogin> {
    let folder = paths::from_variable("DOCKER_CONFIG").or_else(|| Some(paths::home()?.join(".docker")));
    let Some(text) = folder.and_then(|folder| std::fs::read(folder.join("config.json")).ok()) else {
        return Ok(RegistryLogin::None);
    };
    // Docker Hub's login is filed under a URL.
    let server = if host == "docker.io" { "https://index.docker.io/v1/" } else { host };
    // The library doesn't know this key.
    let mut config: serde_json::Value = serde_json::from_slice(&text).context(|| "Docker's config.json is not JSON")?;
    if let Some(token) = config["auths"][server]["registrytoken"].as_str().filter(|token| !token.is_empty()) {
        return Ok(RegistryLogin::RegistryToken(token.into()));
    }
    // Docker takes an empty name for no helper.
    if let Some(settings) = config.as_object_mut() {
        settings.retain(|_, value| value != "");
        settings
            .get_mut("credHelpers")
            .and_then(|helpers| helpers.as_object_mut())
            .into_iter()
            .for_each(|helpers| helpers.retain(|_, name| name != ""));
    }
    match docker_credential::get_credential_from_reader(config.to_string().as_bytes(), server) {
        Ok(DockerCredential::IdentityToken(token)) => Ok(RegistryLogin::IdentityToken(token)),
        Ok(DockerCredential::UsernamePassword(user, password)) => {
            Ok(RegistryLogin::Basic(BASE64_STANDARD.encode(format!("{user}:{password}"))))
        }
        // A helper fails when it has no login, and a public artifact needs none.
        Err(CredentialRetrievalError::NoCredentialConfigured | CredentialRetrievalError::HelperFailure { .. }) => {
            Ok(RegistryLogin::None)
        }
        Err(cause) => Err(cause).context(|| format!("can't get the login for {host} that Docker's config.json names")),
    }
}
