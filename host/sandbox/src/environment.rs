//! The environment that a confined command starts with.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::path::Path;

use crate::access::Access;
use crate::{paths, proxy};

/// Environment variables, by name.
pub type Environment = BTreeMap<OsString, OsString>;

/// The caller's variables that a confined command inherits, besides `LC_*`. None holds a credential.
const PASSED: &[&str] = &[
    "PATH",
    "HOME",
    "USER",
    "LOGNAME",
    "LANG",
    "LANGUAGE",
    "TZ",
    "TERM",
    "PYENV_ROOT",
    "PYENV_VERSION",
    "RUSTUP_HOME",
    "RUSTUP_TOOLCHAIN",
];

/// Builds a confined command's environment: the harmless variables of the caller, and settings that point tools
/// at the private folder `scratch` and, unless the whole network is open, at the proxy.
pub fn confined(access: &Access, scratch: &Path, open_network: bool) -> Environment {
    let passed = |name: &OsString| name.to_str().is_some_and(|name| PASSED.contains(&name) || name.starts_with("LC_"));
    let mut environment: Environment = std::env::vars_os().filter(|(name, _)| passed(name)).collect();
    let mut set = |name: &str, value: OsString| environment.insert(name.into(), value);

    set("TMPDIR", scratch.into());
    // The home is closed, and these tools fail rather than do without it.
    set("XDG_CACHE_HOME", scratch.join(".cache").into());
    set("npm_config_cache", scratch.join(".npm").into());
    let in_home = |name: &str| paths::home().is_some_and(|home| access.can_read(&paths::real(&home.join(name))));
    if !in_home(".gitconfig") {
        set("GIT_CONFIG_GLOBAL", "/dev/null".into());
    }
    if rustix::process::geteuid().is_root() {
        // Without capabilities, root could not touch files that tar gave to their old owners.
        set("TAR_OPTIONS", "--no-same-owner".into());
    }
    for name in ["HTTPS_PROXY", "https_proxy", "HTTP_PROXY", "http_proxy", "NO_PROXY", "no_proxy"] {
        match std::env::var_os(name) {
            // A proxy URL with a password in it is a credential, which takes a grant.
            Some(value) if open_network && !value.as_encoded_bytes().contains(&b'@') => _ = set(name, value),
            _ if open_network || name.eq_ignore_ascii_case("no_proxy") => {}
            _ => _ = set(name, format!("http://{}", proxy::ADDRESS).into()),
        }
    }
    environment
}
