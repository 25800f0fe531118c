//! Keeps the state's key, and the credentials of its store, from every command.
//!
//! Commands, plugins and `$secretEnv` all draw on this process's environment. So the process starts itself again
//! without those variables, and is handed them through a pipe. Not even `/proc` shows them then.

use std::collections::BTreeMap;
use std::ffi::OsStr;
use std::io::Write;
use std::os::fd::AsRawFd;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::sync::OnceLock;

use crate::model::{Context, Result, Value};
use crate::output::print;

/// The variable that holds the key for the secrets in a state.
pub const STATE_KEY: &str = "WASMCMD_STATE_KEY";
/// The one that holds its last key, while that is being changed.
pub const OLD_STATE_KEY: &str = "WASMCMD_OLD_STATE_KEY";
/// A variable of a store's cloud is a credential if its name has one of these words. A region isn't.
const CREDENTIAL_WORDS: [&str; 9] =
    ["KEY", "TOKEN", "SECRET", "CREDENTIAL", "ACCOUNT", "IDENTITY", "CONNECTION", "SAS", "PASSWORD"];

static VARIABLES: OnceLock<BTreeMap<String, String>> = OnceLock::new();

/// Starts this program again without the state's key, or the credentials of the cloud whose variables start with
/// `prefix`. Returns only if it has none of them, or on an error.
pub fn restart_without(prefix: Option<&str>) -> Result<()> {
    let is_withheld = |name: &str| {
        let is_credential = || CREDENTIAL_WORDS.iter().any(|word| name.contains(word));
        [STATE_KEY, OLD_STATE_KEY].contains(&name)
            || (prefix.is_some_and(|prefix| name.starts_with(prefix)) && is_credential())
    };
    let as_text = |text: &OsStr| text.to_string_lossy().into_owned();
    let all = std::env::vars_os().map(|(name, value)| (as_text(&name), as_text(&value)));
    let withheld: BTreeMap<String, String> = all.filter(|(name, _)| is_withheld(name)).collect();
    if withheld.is_empty() {
        return Ok(());
    }
    let (reader, writer) = rustix::pipe::pipe()?;
    // Nothing reads yet, so more than a pipe holds must be an error and not a wait.
    rustix::fs::fcntl_setfl(&writer, rustix::fs::OFlags::NONBLOCK)?;
    let written = std::fs::File::from(writer).write_all(&serde_json::to_vec(&withheld)?);
    written.context(|| "the credentials of the state's store are too long")?;

    let mut again = std::process::Command::new(std::env::current_exe()?);
    let mut arguments = std::env::args_os();
    again.arg0(arguments.next().unwrap_or_default()).arg(format!("--withheld=/dev/fd/{}", reader.as_raw_fd()));
    withheld.keys().for_each(|name| _ = again.env_remove(name));
    Err(again.args(arguments).exec()).context(|| "can't start wasmcmd again")
}

/// Takes the variables from the `pipe` that [`restart_without`] left.
pub fn receive(pipe: &Path) -> Result<()> {
    let variables: BTreeMap<String, String> = serde_json::from_slice(&std::fs::read(pipe)?)?;
    // An account's name is no secret, and may well be a word in a command's output.
    let secrets = variables.iter().filter(|(name, _)| !name.ends_with("_NAME"));
    secrets.for_each(|(_, text)| print::hide(&Value::from(text.as_str()).into_secret()));
    _ = VARIABLES.set(variables);
    Ok(())
}

pub fn variables() -> impl Iterator<Item = (&'static String, &'static String)> {
    VARIABLES.get().into_iter().flatten()
}

/// The real path of each file that a withheld variable names.
pub fn key_files() -> Vec<PathBuf> {
    let named = variables()
        .filter(|(name, _)| ![STATE_KEY, OLD_STATE_KEY].contains(&name.as_str()))
        .map(|(_, value)| Path::new(value));
    named.filter(|path| path.is_file()).filter_map(|path| path.canonicalize().ok()).collect()
}

/// The value of one of wasmcmd's own variables, withheld or not. An empty one, as CI passes a missing secret, is unset.
pub fn variable(name: &str) -> Option<String> {
    let withheld = VARIABLES.get().and_then(|all| all.get(name)).cloned();
    withheld.or_else(|| std::env::var(name).ok()).filter(|text| !text.is_empty())
}
