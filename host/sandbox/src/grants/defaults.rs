//! What every confined command may read: the system, and the tools on `PATH`.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use super::certificates;
use crate::paths::{self, LinkCache, Resolved};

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
    "/sys/kernel/mm/hugepages",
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
    "gnutls/config",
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
    "maven/logging",
    "maven/m2.conf",
    "maven/toolchains.xml",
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

pub const READ_DEVICES: &[&str] = &["/dev/random", "/dev/urandom"];
pub const WRITE_DEVICES: &[&str] = &["/dev/null", "/dev/zero", "/dev/full", "/dev/tty"];

/// What a tool in `PREFIX/bin` needs of `PREFIX`. Credentials lie beside these, not in them.
const BESIDE_BIN: &[&str] = &["lib", "lib64", "libexec", "include", "pyvenv.cfg"];
/// What more it needs of a `PREFIX` that holds the first of these paths: Go's, a JDK's, Maven's and Homebrew's.
const BY_LANDMARK: &[&[&str]] = &[
    &["pkg/tool", "pkg", "src", "go.env", "VERSION"],
    &["lib/jvm.cfg", "conf", "jmods", "release"],
    &["bin/m2.conf", "boot", "conf/logging", "conf/toolchains.xml"],
    &["Cellar"],
];
/// Maven doesn't start without its global settings, which can hold passwords. They are granted only if they have none
/// of these, nor an `@`, outside their comments.
const MAVEN_SECRETS: &[&str] = &["<server>", "<password", "<passphrase", "<properties", "@"];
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
pub struct DefaultPaths {
    paths: Vec<Resolved>,
    /// The folders of `PATH` whose links were followed.
    searched: Vec<PathBuf>,
}

impl DefaultPaths {
    /// Resolves the default paths for the present `PATH`, leaving out any that would open the whole home.
    pub fn look_up() -> DefaultPaths {
        let search_path = std::env::var_os("PATH").unwrap_or_default();
        let folders: BTreeSet<PathBuf> =
            std::env::split_paths(&search_path).filter(|path| path.is_absolute()).collect();
        // The system's own folders are large, and their links stay in the system.
        let may_link_out = |folder: &&PathBuf| {
            let is_system =
                ["/usr/bin", "/usr/sbin", "/bin", "/sbin", "/nix"].iter().any(|own| folder.starts_with(own));
            !is_system && !folder.ends_with("shims")
        };
        let links = LinkCache::default();
        let searched: Vec<PathBuf> = folders.iter().filter(may_link_out).cloned().collect();
        let linked: BTreeSet<PathBuf> =
            searched.iter().flat_map(|folder| linked_environments(folder, &links)).collect();
        let mut all: Vec<Resolved> =
            candidates(folders.into_iter(), &links).union(&linked).map(|path| links.resolve(path)).collect();
        all.retain(|path| !paths::holds_home(&path.real));
        all.sort_by(|a, b| a.real.cmp(&b.real));
        DefaultPaths { paths: all, searched }
    }

    /// The folders to watch in order to know that this look-up still holds: those in which a new, removed or
    /// replaced entry could make a default path lead elsewhere.
    ///
    /// Folders beneath a default path, and the kernel's own under `/sys`, can't do that and are left out.
    pub fn holders(&self) -> BTreeSet<PathBuf> {
        let places = self.paths.iter().flat_map(|path| path.links.iter().chain([&path.real]));
        let parents: BTreeSet<&Path> = places.filter_map(|place| place.parent()).collect();
        let is_covered =
            |folder: &&Path| folder.starts_with("/sys") || self.paths.iter().any(|path| folder.starts_with(&path.real));
        let outside = parents.into_iter().filter(|folder| !is_covered(folder));
        outside
            .filter_map(|folder| Some(folder.ancestors().find(|above| above.is_dir())?.into()))
            .chain(paths::home())
            .chain(self.searched.iter().cloned())
            .collect()
    }

    /// The real paths to grant, none beneath another. A path that goes through a link inside `untrusted` is
    /// left out: a command could have pointed that link anywhere.
    pub fn readable(&self, untrusted: &[PathBuf]) -> Vec<PathBuf> {
        let trusted = self.paths.iter().filter(|path| !path.links.iter().any(|link| paths::is_within(link, untrusted)));
        let mut readable: Vec<PathBuf> = Vec::new();
        for path in trusted {
            if !readable.last().is_some_and(|last| path.real.starts_with(last)) {
                readable.push(path.real.clone());
            }
        }
        readable
    }
}

/// Every default path, before it is resolved, with the tools in `folders`.
fn candidates(folders: impl Iterator<Item = PathBuf>, links: &LinkCache) -> BTreeSet<PathBuf> {
    let etc = Path::new("/etc");
    let versioned = etc.read_dir().into_iter().flatten().flatten().filter(|entry| {
        ETC_PREFIXES.iter().any(|prefix| entry.file_name().as_encoded_bytes().starts_with(prefix.as_bytes()))
    });
    (SYSTEM.iter().map(PathBuf::from))
        .chain(ETC.iter().map(|name| etc.join(name)))
        .chain(versioned.map(|entry| entry.path()))
        .chain(harmless_maven_settings(etc.join("maven/settings.xml")))
        .chain(certificates::of_caller().iter().map(|(_, file)| file.clone()))
        .chain(folders.flat_map(|folder| toolchain(folder, links)))
        .collect()
}

/// Lists a folder of `PATH`, and the parts of the installation around it that its tools need.
fn toolchain(folder: PathBuf, links: &LinkCache) -> Vec<PathBuf> {
    let Some(prefix) = folder.parent().filter(|prefix| !prefix.starts_with("/usr")) else {
        return vec![folder];
    };
    let beside = match folder.file_name().and_then(|name| name.to_str()) {
        Some("bin") => BESIDE_BIN,
        Some("shims") => BESIDE_SHIMS,
        _ => &[],
    };
    let mut found: Vec<PathBuf> = beside.iter().map(|name| prefix.join(name)).chain([folder.clone()]).collect();
    // A command that may write the prefix could leave a link to `~/.ssh` here, for the next one.
    let real_prefix = links.real(prefix);
    found.retain(|path| {
        let real = links.real(path);
        real.starts_with(&real_prefix) || real.file_name() == path.file_name()
    });
    let marked = BY_LANDMARK.iter().filter(|names| prefix.join(names[0]).exists());
    found.extend(inside(links, prefix, marked.flat_map(|names| names.iter().map(|name| prefix.join(name)))));
    if folder.join("m2.conf").exists() {
        found.extend(inside(links, prefix, harmless_maven_settings(prefix.join("conf/settings.xml"))));
    }
    if folder.join("rustup").exists() {
        let rustup = paths::from_variable("RUSTUP_HOME").or_else(|| Some(paths::home()?.join(".rustup")));
        found.extend(rustup.filter(|rustup| !rustup.exists() || rustup.join("settings.toml").exists()));
    }
    found
}

fn inside(links: &LinkCache, prefix: &Path, wanted: impl IntoIterator<Item = PathBuf>) -> Vec<PathBuf> {
    let prefix = links.real(prefix);
    wanted.into_iter().filter(|path| links.real(path).starts_with(&prefix)).collect()
}

/// The programs and libraries of the Python environments that the links in `folder` lead into, as pipx and uv make
/// them, and of the interpreters behind those.
///
/// A command that may write `folder` can make such a link to anywhere. So it counts only if what it leads into is
/// marked as an installed tool, by a file that the command could have made only where it could read already.
fn linked_environments(folder: &Path, links: &LinkCache) -> Vec<PathBuf> {
    let entries = folder.read_dir().into_iter().flatten().flatten();
    let linked = entries.filter(|entry| entry.file_type().is_ok_and(|kind| kind.is_symlink()));
    let targets = linked.filter_map(|link| Some(folder.join(link.path().read_link().ok()?.parent()?)));
    let targets: BTreeSet<PathBuf> = targets.filter(|bin| bin != folder && bin.ends_with("bin")).collect();
    let is_marked =
        |bin: &PathBuf| ["pipx_metadata.json", "uv-receipt.toml"].iter().any(|mark| bin.with_file_name(mark).is_file());
    let environments = targets.iter().map(|bin| links.real(bin)).filter(is_marked);
    let parts = |bin: PathBuf| {
        let prefix = bin.parent().unwrap_or(&bin);
        inside(links, prefix, BESIDE_BIN.iter().chain(&["bin"]).map(|name| prefix.join(name)))
    };
    environments.flat_map(|bin| interpreter_of(&bin).into_iter().chain([bin])).flat_map(parts).collect()
}

/// The `bin` folder of the Python that an environment's `bin/python` leads to, if its standard library lies beside it.
fn interpreter_of(bin: &Path) -> Option<PathBuf> {
    let python = paths::real(&bin.join("python"));
    let own_bin = python.parent().filter(|own| own.ends_with("bin"))?;
    own_bin.with_file_name("lib").join(python.file_name()?).join("os.py").is_file().then(|| own_bin.into())
}

/// `file`, if it is a `settings.xml` of Maven with no place for a secret in it.
fn harmless_maven_settings(file: PathBuf) -> Option<PathBuf> {
    let text = file.is_file().then(|| std::fs::read_to_string(&file).ok())??;
    let mut pieces = text.split("<!--");
    let first = pieces.next();
    let mut uncommented =
        first.into_iter().chain(pieces.map(|piece| piece.split_once("-->").map_or(piece, |(_, rest)| rest)));
    (!uncommented.any(|piece| MAVEN_SECRETS.iter().any(|secret| piece.contains(secret)))).then_some(file)
}

/// What to grant so that `file` can be used: the installation around it if it is a program in a `bin` folder, since it
/// will want its libraries next, and otherwise itself.
pub fn installation_of(file: &Path) -> &Path {
    let prefix = file.parent().filter(|folder| folder.ends_with("bin")).and_then(Path::parent);
    // Directly in the home or in `/`, as `~/.local` is, a prefix is shared with much else.
    let is_own = |prefix: &&Path| prefix.parent().is_some_and(|above| !paths::holds_home(above));
    prefix.filter(is_own).filter(|prefix| BESIDE_BIN.iter().any(|name| prefix.join(name).exists())).unwrap_or(file)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn maven_settings_are_granted_only_without_secrets() {
        let file = tempfile::NamedTempFile::new().unwrap();
        for (text, is_granted) in [
            ("<settings><servers><!-- <server><password>x</password></server> --></servers></settings>", true),
            ("<settings><!-- a --><servers><server><id>a</id></server></servers></settings>", false),
            ("<settings><mirror><url>https://me:word@example.test</url></mirror></settings>", false),
            ("<settings><!-- <proxy><password>x</password></proxy></settings>", false),
        ] {
            std::fs::write(&file, text).unwrap();
            assert_eq!(harmless_maven_settings(file.path().into()).is_some(), is_granted, "{text}");
        }
    }
}
