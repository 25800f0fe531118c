//! Finds the helper for a host: the supervisor, built as a static program for its processor.

use crate::model::{Result, bail, error};

/// The advice that ends each message about a host on which the sandbox can't be set up.
pub const OPT_OUT: &str = "To run it unconfined, set `sandbox: {enabled: false}`";

/// The helper that suits one host, and what else a confined command there needs to know.
pub struct Helper {
    pub program: Vec<u8>,
    /// Their SHA-256, which names the copy on the host and shows that it is intact.
    pub digest: String,
    /// The user's shell on the host, which runs a command that is a script.
    pub user_shell: String,
    /// The folder on the host that it is kept in.
    pub folder: String,
    /// The folder on the host in which it makes a command's private one.
    pub temporary: String,
}

/// The helpers that were built into this program, by processor. See `build/helpers.rs`.
static BUILT_IN: &[(&str, &[u8])] = include!(concat!(env!("OUT_DIR"), "/helpers.rs"));

/// The helper for a host whose `uname -s` is `system` and whose `uname -m` is `machine`. It is in `WASMCMD_HELPERS` if
/// that is set, and else built in or beside this program.
pub fn program_for(system: &str, machine: &str) -> Result<Vec<u8>> {
    if system != "Linux" || !["x86_64", "aarch64"].contains(&machine) {
        bail!(
            "the sandbox needs Linux on x86_64 or aarch64, and the host is {system} on {machine}, \
             so the command was not run. {OPT_OUT}"
        );
    }
    let named = wasmcmd_sandbox::paths::from_variable("WASMCMD_HELPERS");
    if let Some((_, program)) = BUILT_IN.iter().find(|(processor, _)| named.is_none() && *processor == machine) {
        return Ok(program.to_vec());
    }
    let beside_program = || std::env::current_exe().map(|program| program.with_file_name(""));
    let file = named.map_or_else(beside_program, Ok)?.join(format!("wasmcmd-helper-{machine}"));
    std::fs::read(&file).map_err(|cause| {
        error!(
            "the sandbox needs a helper for the host, so the command was not run: {}: {cause}. \
             Install wasmcmd again after `rustup target add {machine}-unknown-linux-musl`. Or take the helper from the \
             release tarball or from `make helpers`, and name its folder in WASMCMD_HELPERS. {OPT_OUT}",
            file.display()
        )
    })
}
