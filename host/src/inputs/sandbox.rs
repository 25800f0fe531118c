//! What a command may touch, as users and operators write it.

use std::collections::BTreeMap;
use std::path::PathBuf;

use wasmcmd_sandbox::grants::network::Destination;
use wasmcmd_sandbox::grants::{Grants, ProcessLimits};

use super::binding::Binding;
use super::globs::Globs;
use crate::model::Value;
use crate::model::schema::{ByteSize, Declared, Given, Input, Type, units};

/// What a command may touch.
#[derive(Clone, Declared)]
#[declared(token = "index:Sandbox")]
pub struct Sandbox {
    /// `false` runs the command unconfined.
    #[field(filled = true)]
    pub enabled: bool,
    /// Paths to read and execute, beyond the system, the tools on `PATH` and the project.
    pub read: Vec<String>,
    /// Paths to write. Giving it replaces the default, which is `dir`. A private `TMPDIR` is always writable.
    #[field(keeps_empty)]
    pub write: Option<Vec<String>>,
    /// Where it may connect: `host:port`, `*.domain:port`, `address:port`, `localhost:port`, or `*` for anywhere.
    pub network: Vec<Destination>,
    /// Unix sockets that it may connect to.
    pub sockets: Vec<String>,
    /// Paths that no grant opens, such as `.env` and `.git`. They start at the project, in a policy too, where they
    /// are imposed on every command.
    #[field(ty = Type::List(denied_path_type().into()))]
    pub deny: Vec<String>,
    /// Paths that can be read and run, and that no grant lets it change. They start as in `deny`, and a policy imposes
    /// them in the same way.
    #[field(ty = Type::List(denied_path_type().into()))]
    pub read_only: Vec<String>,
    /// Names or globs of variables passed from the caller's environment, read afresh at each run.
    pub env: Globs,
    /// Variables of which it gets only a placeholder, each with where the real value may go. A policy imposes them.
    pub inject: BTreeMap<String, Binding>,
    /// Limits for each of its processes.
    pub limits: CommandLimits,
}

/// Limits for each process of a command.
#[derive(Clone, Declared)]
#[declared(token = "index:CommandLimits")]
pub struct CommandLimits {
    /// Private memory, such as `512MiB`.
    #[field(ty = memory_type())]
    pub memory: Option<ByteSize>,
    /// CPU time.
    #[field(ty = Type::Integer(1, i32::MAX.into()))]
    pub cpu_seconds: Option<u32>,
    /// The largest file that it may write, such as `1GiB`.
    pub file_size: Option<ByteSize>,
}

/// How a word ends, in the name of a variable that holds a credential.
const CREDENTIAL_ENDINGS: [&str; 8] =
    ["TOKEN", "SECRET", "PASSWORD", "PASSWD", "PASSPHRASE", "CREDENTIAL", "CREDENTIALS", "APIKEY"];
/// The words that say so only on their own.
const CREDENTIAL_WORDS: [&str; 5] = ["KEY", "PASS", "PWD", "PAT", "AUTH"];
/// The last words by which a name only tells of a credential, as `TOKEN_FILE` does.
const ABOUT_CREDENTIALS: [&str; 11] =
    ["FILE", "PATH", "DIR", "SOCK", "URL", "NAME", "ID", "ARN", "TYPE", "USER", "METHOD"];
/// A shorter value is a switch, such as `false`.
const MIN_CREDENTIAL_LEN: usize = 6;

/// `under`, with each key of `over`, at any depth of maps.
fn overlaid(under: &Value, over: &Value) -> Value {
    if under.as_map().is_none() || over.as_map().is_none() {
        return over.clone();
    }
    let own = over.entries().map(|(key, value)| (key, overlaid(&under[key], value)));
    under.entries().map(|(key, value)| (key, value.clone())).chain(own).collect()
}

/// Whether a variable's name says that it is a credential, and its value could be one.
fn is_credential(name: &str, value: &str) -> bool {
    let name = name.to_uppercase();
    let says_so =
        |word: &str| CREDENTIAL_WORDS.contains(&word) || CREDENTIAL_ENDINGS.iter().any(|end| word.ends_with(end));
    let is_path = value.starts_with('/') && std::path::Path::new(value).exists();
    name.split('_').any(says_so)
        && !name.rsplit('_').next().is_some_and(|last| ABOUT_CREDENTIALS.contains(&last))
        && value.len() >= MIN_CREDENTIAL_LEN
        && !is_path
}

impl Sandbox {
    /// Adds the grants of `more` to `all`. Lists are joined, and either may turn the sandbox off.
    pub fn merge(all: &mut Value, more: &Value) {
        for (key, added) in more.entries() {
            let joined = match added.plain() {
                Value::List(items) => Value::List([all[key].items(), items].concat()),
                Value::Map(_) => overlaid(&all[key], added),
                Value::Bool(true) if all[key].as_bool() == Some(false) => continue,
                _ => added.clone(),
            };
            all.set(key, joined);
        }
    }

    /// The variables that `env` passes, as they are now.
    pub fn passed_variables(&self) -> Vec<(String, String)> {
        if self.env.0.is_empty() {
            return Vec::new();
        }
        let variables =
            std::env::vars_os().filter_map(|(name, value)| Some((name.into_string().ok()?, value.into_string().ok()?)));
        variables.filter(|(name, _)| self.env.matches(name)).collect()
    }

    /// Those of them that are bound, or whose names say that they are credentials.
    pub fn passed_credentials(&self) -> impl Iterator<Item = (String, String)> + use<> {
        let bound: Vec<String> = self.inject.keys().cloned().collect();
        self.passed_variables()
            .into_iter()
            .filter(move |(name, value)| is_credential(name, value) || bound.contains(name))
    }

    /// The grants in the sandbox crate's terms, with each path passed through `locate`.
    pub fn grants(&self, locate: impl Fn(&str) -> PathBuf) -> Grants {
        let located = |paths: &Vec<String>| paths.iter().map(|path| locate(path)).collect();
        Grants {
            read: located(&self.read),
            write: self.write.as_ref().map(located),
            network: self.network.clone(),
            sockets: located(&self.sockets),
            deny: self.deny.iter().map(PathBuf::from).collect(),
            read_only: self.read_only.iter().map(PathBuf::from).collect(),
            limits: ProcessLimits {
                memory: self.limits.memory.map(|size| size.0),
                cpu_seconds: self.limits.cpu_seconds.map(u64::from),
                file_size: self.limits.file_size.map(|size| size.0),
            },
        }
    }
}

impl Input for Destination {
    fn ty() -> Type {
        Type::Word.checked(|value| value.as_str().unwrap_or_default().parse::<Destination>().map(drop))
    }

    fn read(given: Given<'_>) -> Option<Self> {
        given.value.as_str()?.parse().ok()
    }
}

/// One path to hold back. A glob would be taken as a name, and hold nothing back.
fn denied_path_type() -> Type {
    String::ty().checked(|value: &Value| match value.as_str() {
        Some("") => Err("an empty path would hold back the whole project. Name a file or a folder".into()),
        Some(path) if path.contains(['*', '?']) => Err(format!("`{path}` is a glob. List each file or folder")),
        _ => Ok(()),
    })
}

/// A size that something could run in. A smaller one has lost its unit.
pub(super) fn memory_type() -> Type {
    Type::Size.checked(|value: &Value| match units::size(value) {
        Some(bytes @ ..65_536) => {
            Err(format!("{bytes} bytes is too little to run anything. Give a unit, as in {bytes}MiB"))
        }
        _ => Ok(()),
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_says_whether_its_variable_is_a_credential() {
        for name in ["GIT_TOKEN", "PGPASSWORD", "AWS_SECRET_ACCESS_KEY", "npm_config__auth", "MYSQL_PWD"] {
            assert!(
                is_credential(name, "hunter2") && !is_credential(name, "true") && !is_credential(name, "/dev/null"),
                "{name}"
            );
        }
        for name in ["AWS_REGION", "KMS_KEY_ID", "TOKEN_FILE", "SSH_AUTH_SOCK", "TOKENIZERS_PARALLELISM", "KEYBOARD"] {
            assert!(!is_credential(name, "hunter2"), "{name}");
        }
    }
}
