//! Finds the helper for a host: the supervisor, built as a static program for its processor.

use crate::error::{Result, bail, error};

/// The advice that ends each message about a host on which the sandbox can't be set up.
pub const OPT_OUT: &str = "To run it unconfined, set `sandbox: {enabled: false}`";

/// The helper that suits one host, and what else a confined command there needs to know.
pub struct Helper {
    /// The program's bytes.
    pub program: Vec<u8>,
    /// Their SHA-256, which names the copy on the host and shows that it is intact.
    pub digest: String,
    /// The user's shell on the host, which runs a command that is a script.
    pub user_shell: String,
}

impl Helper {
    /// Reads the helper for a host whose `uname -s` is `system` and whose `uname -m` is `machine`. It lies
    /// beside this program, or in `WASMCMD_HELPERS`.
    pub fn for_host(system: &str, machine: &str, user_shell: &str) -> Result<Helper> {
        if system != "Linux" || !["x86_64", "aarch64"].contains(&machine) {
            bail!(
                "the sandbox needs Linux on x86_64 or aarch64, and the host is {system} on {machine}, \
                 so the command was not run. {OPT_OUT}"
            );
        }
        let beside_program = || std::env::current_exe().map(|program| program.with_file_name(""));
        let file = wasmcmd_sandbox::paths::from_variable("WASMCMD_HELPERS")
            .map_or_else(beside_program, Ok)?
            .join(format!("wasmcmd-helper-{machine}"));
        let program = std::fs::read(&file).map_err(|cause| {
            error!(
                "the sandbox needs a helper for the host, so the command was not run: {}: {cause}. \
                 Take it from the release tarball or build it with `make helpers`, \
                 and put it there or name its folder in WASMCMD_HELPERS. {OPT_OUT}",
                file.display()
            )
        })?;
        Ok(Helper { digest: crate::digest::sha256(&program), program, user_shell: user_shell.into() })
    }
}
