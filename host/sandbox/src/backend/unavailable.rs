//! The way on for one machine that can't have a sandbox.

/// The variable by which such a machine's user lets commands run unconfined.
pub const VARIABLE: &str = "WASMCMD_ALLOW_UNCONFINED";

/// The sentence that offers it.
pub(crate) const ADVICE: &str = "To do so on this machine alone, set WASMCMD_ALLOW_UNCONFINED=true";
