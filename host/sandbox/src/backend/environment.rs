//! The environment that a confined command starts with.

use std::collections::BTreeMap;
use std::ffi::{OsStr, OsString};
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use crate::grants::access::Access;
use crate::grants::certificates;
use crate::grants::git;
use crate::net::proxy;
use crate::paths;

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
    "CI",
    "NO_COLOR",
    "FORCE_COLOR",
    "SOURCE_DATE_EPOCH",
    "GIT_AUTHOR_NAME",
    "GIT_AUTHOR_EMAIL",
    "GIT_COMMITTER_NAME",
    "GIT_COMMITTER_EMAIL",
];

/// The variables that say where a tool's cache is. Each is passed on if the command may write there.
const CACHES: &[&str] = &[
    "XDG_CACHE_HOME",
    "npm_config_cache",
    "NPM_CONFIG_CACHE",
    "YARN_CACHE_FOLDER",
    "PIP_CACHE_DIR",
    "UV_CACHE_DIR",
    "GOCACHE",
    "GOMODCACHE",
    "CARGO_TARGET_DIR",
    "GRADLE_USER_HOME",
    "CCACHE_DIR",
];

const GIT_SETTINGS: &str = "GIT_CONFIG_GLOBAL";

/// Builds the environment of a command whose grants are being learnt: all of the caller's, under the settings of a
/// confined one. Also returns the variables that a confined one wouldn't get.
pub fn learning(scratch: &Path) -> (Environment, Vec<(String, String)>) {
    let mut confined = confined(&Access::default(), scratch, false);
    // Hiding the user's git config would be a refusal.
    confined.remove(OsStr::new(GIT_SETTINGS));
    let withheld = std::env::vars_os().filter(|(name, _)| !confined.contains_key(name));
    let withheld = withheld.filter_map(|(name, value)| Some((name.into_string().ok()?, value.into_string().ok()?)));
    let withheld = withheld.collect();
    (std::env::vars_os().chain(confined).collect(), withheld)
}

/// Builds a confined command's environment: the harmless variables of the caller, and settings that point tools
/// at the private folder `scratch` and, unless the whole network is open, at the proxy.
pub fn confined(access: &Access, scratch: &Path, open_network: bool) -> Environment {
    let passed = |name: &OsString| name.to_str().is_some_and(|name| PASSED.contains(&name) || name.starts_with("LC_"));
    let mut environment: Environment = std::env::vars_os().filter(|(name, _)| passed(name)).collect();
    let caches = CACHES.iter().filter_map(|name| {
        Some((
            *name,
            paths::from_variable(name).filter(|path| path.is_absolute() && use_cache(access, &paths::real(path)))?,
        ))
    });
    let passed_paths: BTreeMap<&str, PathBuf> = caches.chain(certificates::of_caller().iter().cloned()).collect();
    let mut set = |name: &str, value: OsString| environment.insert(name.into(), value);

    set("TMPDIR", scratch.into());
    // The home is closed, and these tools fail rather than do without it.
    set("XDG_CACHE_HOME", cache_home(access, scratch).into());
    let is_granted =
        |name: &str| !access.write.is_empty() && paths::real_in_home(name).is_some_and(|path| use_cache(access, &path));
    if !is_granted(".npm") && !passed_paths.contains_key("NPM_CONFIG_CACHE") {
        set("npm_config_cache", scratch.join(".npm").into());
    }
    if !paths::real_in_home(".gitconfig").is_some_and(|file| access.can_read(&file)) {
        set(GIT_SETTINGS, git_identity(scratch).unwrap_or_else(|| "/dev/null".into()).into());
    }
    // A grant of any part of a tool's folder shows that the user means it to be used.
    let is_closed = |name: &str| {
        let mut granted = access.read.iter().chain(&access.write);
        !paths::real_in_home(name)
            .is_some_and(|folder| granted.any(|path| path.starts_with(&folder) || folder.starts_with(path)))
    };
    if !is_granted("go/pkg/mod") && is_closed("go/pkg") {
        set("GOMODCACHE", scratch.join(".go").into());
    }
    // The JVM heeds no `TMPDIR`. It splits its options at spaces, except within quotes.
    if !access.can_write("/tmp".as_ref()) && !scratch.as_os_str().as_encoded_bytes().contains(&b'"') {
        let scratch = scratch.display();
        let maven = if is_closed(".m2") { format!(" -Dmaven.repo.local=\"{scratch}/.m2\"") } else { String::new() };
        set("JAVA_TOOL_OPTIONS", format!("-XX:-UsePerfData -Djava.io.tmpdir=\"{scratch}\"{maven}").into());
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
    environment.extend(passed_paths.into_iter().map(|(name, path)| (name.into(), path.into())));
    environment
}

/// Whether the command may write the cache at the real path `folder`. If that very folder is granted it is made, since a
/// grant of one that is missing, as on a new runner, would open nothing.
fn use_cache(access: &Access, folder: &Path) -> bool {
    let is_writable = access.can_write(folder);
    if is_writable && access.write.iter().any(|granted| granted == folder) {
        _ = std::fs::create_dir_all(folder);
    }
    is_writable
}

/// The folder for caches: the user's own if it is granted, and otherwise a private one, with a link to each part of the
/// user's that is.
fn cache_home(access: &Access, scratch: &Path) -> PathBuf {
    let private = scratch.join(".cache");
    let own =
        paths::from_variable("XDG_CACHE_HOME").map(|path| paths::real(&path)).or_else(|| paths::real_in_home(".cache"));
    let Some(own) = own else { return private };
    if use_cache(access, &own) {
        return own;
    }
    let mut granted: Vec<&PathBuf> = access.write.iter().collect();
    // One beneath another is reached through that one's link.
    granted.sort();
    granted.dedup_by(|later, earlier| later.starts_with(earlier));
    for (path, part) in granted.into_iter().filter_map(|path| Some((path, path.strip_prefix(&own).ok()?))) {
        // A name with an extension is more likely a file's.
        if path.extension().is_none() {
            use_cache(access, path);
        }
        let link = private.join(part);
        _ = std::fs::create_dir_all(link.parent().unwrap_or(&private))
            .and_then(|()| std::os::unix::fs::symlink(path, link));
    }
    private
}

/// Writes a configuration for git that has the user's name and address, and nothing else of theirs.
fn git_identity(scratch: &Path) -> Option<PathBuf> {
    static SETTINGS: LazyLock<String> = LazyLock::new(git::config::identity);
    let file = scratch.join(".gitconfig");
    (!SETTINGS.is_empty() && std::fs::write(&file, &*SETTINGS).is_ok()).then_some(file)
}
