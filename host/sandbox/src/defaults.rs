//! What every confined command may read: the system, and the tools on `PATH`.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use crate::paths::{self, Resolved};

/// Programs, libraries, and what the kernel tells of processes, processors and memory.
const SYSTEM: &[&str] = &[
    "/usr",
    "/bin",
    "/sbin",
    "/lib",
    "/lib64",
    "/nix/store",
    "/proc",
    "/sys/devices/system/cpu",
    "/sys/fs/cgroup",
    "/sys/kernel/mm/transparent_hugepage",
];

/// What may be read in `/etc`. It is listed one by one because a command run by root could otherwise read
/// `/etc/shadow` and the SSH host keys.
const ETC: &[&str] = &[
    "alternatives",
    "bash.bashrc",
    "ca-certificates",
    "crypto-policies",
    "debian_version",
    "fonts",
    "gai.conf",
    "gitattributes",
    "gitconfig",
    "group",
    "host.conf",
    "hostname",
    "hosts",
    "inputrc",
    "ld.so.cache",
    "ld.so.preload",
    "locale.alias",
    "localtime",
    "lsb-release",
    "magic",
    "mime.types",
    "nsswitch.conf",
    "os-release",
    "passwd",
    "perl",
    "pki/ca-trust",
    "pki/tls/certs",
    "pki/tls/openssl.cnf",
    "profile",
    "protocols",
    "resolv.conf",
    "services",
    "ssh/ssh_config",
    "ssh/ssh_config.d",
    "ssh/ssh_known_hosts",
    "ssl/cert.pem",
    "ssl/certs",
    "ssl/openssl.cnf",
    "terminfo",
    "timezone",
    "wgetrc",
];

/// Interpreters whose settings folder carries a version, such as `/etc/python3.11`.
const ETC_PREFIXES: &[&str] = &["java", "python"];

/// The devices that every command may read.
pub const READ_DEVICES: &[&str] = &["/dev/random", "/dev/urandom"];
/// The devices that every command may read and write.
pub const WRITE_DEVICES: &[&str] = &["/dev/null", "/dev/zero", "/dev/full", "/dev/tty"];

/// What a tool in `PREFIX/bin` needs of `PREFIX`. Credentials lie beside these, not in them.
const BESIDE_BIN: &[&str] = &["lib", "lib64", "libexec", "include", "pyvenv.cfg"];
/// The same for the shims of pyenv, rbenv, nodenv, asdf and mise.
const BESIDE_SHIMS: &[&str] = &[
    "bin",
    "libexec",
    "versions",
    "version",
    "installs",
    "plugins",
    "completions",
    "pyenv.d",
    "rbenv.d",
    "nodenv.d",
    "src",
];

/// The paths that every command may read, as they resolved when they were looked up. Some don't exist.
pub struct DefaultPaths(Vec<Resolved>);

impl DefaultPaths {
    /// Resolves the default paths for the present `PATH`, leaving out any that would open the whole home.
    pub fn look_up() -> DefaultPaths {
        let mut all: Vec<Resolved> = candidates().iter().map(|path| paths::resolve(path)).collect();
        all.retain(|path| !paths::holds_home(&path.real));
        all.sort_by(|a, b| a.real.cmp(&b.real));
        DefaultPaths(all)
    }

    /// The folders to watch in order to know that this look-up still holds: those in which a new, removed or
    /// replaced entry could make a default path lead elsewhere.
    ///
    /// Folders beneath a default path, and the kernel's own under `/sys`, can't do that and are left out.
    pub fn holders(&self) -> BTreeSet<PathBuf> {
        let places = self.0.iter().flat_map(|path| path.links.iter().chain([&path.real]));
        let parents: BTreeSet<&Path> = places.filter_map(|place| place.parent()).collect();
        let is_covered =
            |folder: &&Path| folder.starts_with("/sys") || self.0.iter().any(|path| folder.starts_with(&path.real));
        let outside = parents.into_iter().filter(|folder| !is_covered(folder));
        outside
            .filter_map(|folder| Some(folder.ancestors().find(|above| above.is_dir())?.into()))
            .chain(paths::home())
            .collect()
    }

    /// The real paths to grant, none beneath another. A path that goes through a link inside `untrusted` is
    /// left out: a command could have pointed that link anywhere.
    pub fn readable(&self, untrusted: &[PathBuf]) -> Vec<PathBuf> {
        let trusted = self.0.iter().filter(|path| !path.links.iter().any(|link| paths::is_within(link, untrusted)));
        let mut readable: Vec<PathBuf> = Vec::new();
        for path in trusted {
            if !readable.last().is_some_and(|last| path.real.starts_with(last)) {
                readable.push(path.real.clone());
            }
        }
        readable
    }
}

/// Every default path, before it is resolved.
fn candidates() -> BTreeSet<PathBuf> {
    let etc = Path::new("/etc");
    let versioned = etc.read_dir().into_iter().flatten().flatten().filter(|entry| {
        ETC_PREFIXES.iter().any(|prefix| entry.file_name().as_encoded_bytes().starts_with(prefix.as_bytes()))
    });
    let search_path = std::env::var_os("PATH").unwrap_or_default();
    let tools = std::env::split_paths(&search_path).filter(|folder| folder.is_absolute()).flat_map(toolchain);
    (SYSTEM.iter().map(PathBuf::from))
        .chain(ETC.iter().map(|name| etc.join(name)))
        .chain(versioned.map(|entry| entry.path()))
        .chain(tools)
        .collect()
}

/// Lists a folder of `PATH`, and the parts of the installation around it that its tools need.
fn toolchain(folder: PathBuf) -> Vec<PathBuf> {
    let Some(prefix) = folder.parent().filter(|prefix| !prefix.starts_with("/usr")) else {
        return vec![folder];
    };
    let beside = match folder.file_name().and_then(|name| name.to_str()) {
        Some("bin") => BESIDE_BIN,
        Some("shims") => BESIDE_SHIMS,
        _ => &[],
    };
    let mut found: Vec<PathBuf> = beside.iter().map(|name| prefix.join(name)).chain([folder.clone()]).collect();
    if prefix.join("pkg/tool").is_dir() {
        found.extend(["pkg", "src", "go.env", "VERSION"].map(|name| prefix.join(name)));
    }
    // A command that may write the prefix could leave a link to `~/.ssh` here, for the next one.
    let real_prefix = paths::real(prefix);
    found.retain(|path| {
        let real = paths::real(path);
        real.starts_with(&real_prefix) || real.file_name() == path.file_name()
    });
    if folder.join("rustup").exists() {
        let rustup = paths::from_variable("RUSTUP_HOME").or_else(|| Some(paths::home()?.join(".rustup")));
        found.extend(rustup.filter(|rustup| !rustup.exists() || rustup.join("settings.toml").exists()));
    }
    found
}
