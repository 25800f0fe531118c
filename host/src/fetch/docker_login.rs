//! Finds the login that `docker login` stored for a registry.
//!
//! `docker_credential` 1.4 loses logins that work here. It drops the `auth` of an entry that has an
//! `identitytoken`, fails if `auth` differs from a `username` and `password` beside it, and
//! lets an empty entry for `host` hide one for `https://host`. Its error for a helper that can't be
//! run names neither the helper nor the cause.

use std::io::Write;
use std::process::{Command, Stdio};

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::Value as Json;
use wasmcmd_sandbox::paths;

use crate::model::error::{Context, Result};

/// A registry's login. Either part may be missing.
#[derive(Debug, Default, PartialEq)]
pub struct RegistryLogin {
    /// `user:password` in base64.
    pub basic: Option<String>,
    /// An OAuth2 refresh token, which the registry's token service exchanges for access. Azure's logins are these.
    pub identity_token: Option<String>,
    /// A token that the registry itself takes.
    pub registry_token: Option<String>,
}

/// Where Docker's configuration says that a registry's login is.
#[derive(Debug, PartialEq)]
enum CredentialStore<'a> {
    /// In the file itself.
    Inline(RegistryLogin),
    /// With the program `docker-credential-<name>`.
    Helper(&'a str),
}

/// The login for the registry `host`, from Docker's `config.json` or the credential helper that it names. It is empty
/// if there is no such file, or no login in it.
pub fn docker_login(host: &str) -> Result<RegistryLogin> {
    let folder = paths::from_variable("DOCKER_CONFIG").or_else(|| Some(paths::home()?.join(".docker")));
    let Some(text) = folder.and_then(|folder| std::fs::read(folder.join("config.json")).ok()) else {
        return Ok(RegistryLogin::default());
    };
    let config: Json = serde_json::from_slice(&text).context(|| "Docker's config.json is not JSON")?;
    let server = server_name(host);
    match store_for(&config, server) {
        None => Ok(RegistryLogin::default()),
        Some(CredentialStore::Inline(login)) => Ok(login),
        Some(CredentialStore::Helper(name)) => ask_helper(name, server),
    }
}

/// The name under which Docker files a registry's login. Docker Hub's is a URL.
fn server_name(host: &str) -> &str {
    if host == "docker.io" { "https://index.docker.io/v1/" } else { host }
}

/// Chooses the registry's own helper, or else a login in the file, or else the helper for all registries.
fn store_for<'a>(config: &'a Json, server: &str) -> Option<CredentialStore<'a>> {
    let helper = |name: &'a Json| name.as_str().map(CredentialStore::Helper);
    let inline = |entry: &Json| Some(login_in_entry(entry)).filter(|login| *login != RegistryLogin::default());
    // Old versions of Docker filed a login under a URL, perhaps with a path.
    let is_its_url = |key: &str| key.split_once("://").is_some_and(|(_, rest)| rest.split('/').next() == Some(server));
    let by_url = config["auths"].as_object().into_iter().flatten().filter(|(key, _)| is_its_url(key));
    let mut entries = std::iter::once(&config["auths"][server]).chain(by_url.map(|(_, entry)| entry));
    helper(&config["credHelpers"][server])
        .or_else(|| entries.find_map(inline).map(CredentialStore::Inline))
        .or_else(|| helper(&config["credsStore"]))
}

/// Reads one entry of `auths`.
fn login_in_entry(entry: &Json) -> RegistryLogin {
    let text = |key: &str| entry[key].as_str().filter(|text| !text.is_empty()).map(String::from);
    let spelled_out = || Some(basic(&text("username")?, &text("password")?));
    let basic = text("auth").or_else(spelled_out);
    RegistryLogin { basic, identity_token: text("identitytoken"), registry_token: text("registrytoken") }
}

fn basic(user: &str, password: &str) -> String {
    BASE64_STANDARD.encode(format!("{user}:{password}"))
}

fn ask_helper(name: &str, server: &str) -> Result<RegistryLogin> {
    let program = format!("docker-credential-{name}");
    let child =
        Command::new(&program).arg("get").stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::null()).spawn();
    let mut child = child.context(|| format!("can't run {program}"))?;
    child.stdin.take().map(|mut stdin| stdin.write_all(server.as_bytes()));
    Ok(login_in_answer(&child.wait_with_output()?.stdout).unwrap_or_default())
}

/// Reads what a helper printed. Anything but a login means that it has none, and the pull goes on without.
fn login_in_answer(printed: &[u8]) -> Option<RegistryLogin> {
    let answer: Json = serde_json::from_slice(printed).ok()?;
    let (user, secret) = (answer["Username"].as_str()?, answer["Secret"].as_str()?);
    Some(match user {
        "<token>" => RegistryLogin { identity_token: Some(secret.into()), ..RegistryLogin::default() },
        _ => RegistryLogin { basic: Some(basic(user, secret)), ..RegistryLogin::default() },
    })
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::CredentialStore::{Helper, Inline};
    use super::*;

    /// `ci:password`.
    const LOGIN: &str = "Y2k6cGFzc3dvcmQ=";

    fn login() -> RegistryLogin {
        RegistryLogin { basic: Some(LOGIN.into()), ..RegistryLogin::default() }
    }

    #[test]
    fn a_login_in_the_file_is_found_whatever_lies_beside_it() {
        for auths in [
            json!({"r.example": {"auth": LOGIN}}),
            json!({"https://r.example": {"auth": LOGIN}}),
            json!({"r.example": {}, "https://r.example": {"auth": LOGIN}}),
            json!({"https://r.example/v1/": {"auth": LOGIN}}),
            json!({"r.example": {"username": "ci", "password": "password"}}),
            json!({"r.example": {"auth": LOGIN, "username": "old", "password": "old"}}),
            json!({"r.example": {"auth": LOGIN}, "other.example": null}),
        ] {
            assert_eq!(store_for(&json!({"auths": auths}), "r.example"), Some(Inline(login())), "{auths}");
        }
    }

    #[test]
    fn a_login_is_for_its_own_registry_alone() {
        let config = json!({"auths": {"r.example": {"auth": LOGIN}}, "credHelpers": {"r.example": "own"}});
        for server in ["r.example:5000", "a.r.example", "example"] {
            assert_eq!(store_for(&config, server), None, "{server}");
        }
        assert_eq!(store_for(&json!([]), "r.example"), None);
    }

    #[test]
    fn docker_hub_is_filed_under_its_url() {
        let config = json!({"auths": {"https://index.docker.io/v1/": {"auth": LOGIN}}});
        assert_eq!(store_for(&config, server_name("docker.io")), Some(Inline(login())));
    }

    #[test]
    fn a_registry_s_own_helper_comes_first_and_the_general_one_last() {
        let config = json!({
            "credHelpers": {"a.example": "own"},
            "auths": {"a.example": {"auth": LOGIN}, "b.example": {"auth": LOGIN}, "c.example": {}},
            "credsStore": "general",
        });
        assert_eq!(store_for(&config, "a.example"), Some(Helper("own")));
        assert_eq!(store_for(&config, "b.example"), Some(Inline(login())));
        assert_eq!(store_for(&config, "c.example"), Some(Helper("general")));
    }

    #[test]
    fn a_helper_answers_with_a_login_or_has_none() {
        let answer = json!({"ServerURL": "r.example", "Username": "ci", "Secret": "password"});
        assert_eq!(login_in_answer(answer.to_string().as_bytes()), Some(login()));
        for printed in ["", "no such login", r#"{"Username": "ci"}"#] {
            assert_eq!(login_in_answer(printed.as_bytes()), None, "{printed}");
        }
    }

    #[test]
    fn a_helper_that_is_missing_is_named() {
        let error = ask_helper("wasmcmd-missing", "r.example").unwrap_err().to_string();
        assert!(error.starts_with("can't run docker-credential-wasmcmd-missing: "), "{error}");
    }
}
