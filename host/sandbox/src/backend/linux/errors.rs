//! The errors that the Linux sandbox's parts have in common.

use std::io;

/// The advice that ends each message about a sandbox that can't be set up.
pub const OPT_OUT: &str = "Run `wasmcmd doctor` for details, or set `sandbox: {enabled: false}` to run it unconfined";

/// Words the kernel's refusal of a part of the sandbox, for the user.
pub fn refused_by_kernel(error: &io::Error) -> String {
    format!("the kernel refused the sandbox ({error}), so the command was not run. {OPT_OUT}")
}

/// Turns the result of a raw system call into an `io::Result`, taking the error from `errno`.
pub fn checked(result: libc::c_long) -> io::Result<libc::c_int> {
    if result < 0 { Err(io::Error::last_os_error()) } else { Ok(result as libc::c_int) }
}
