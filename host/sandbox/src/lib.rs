//! Grants in, a confined process out.
//!
//! A supervisor process runs one command at a time for whoever speaks [`protocol`] to it: the
//! host on the same machine, or the host at the far end of an SSH channel.

pub mod access;
pub mod defaults;
pub mod denials;
pub mod grants;
#[cfg(feature = "native-code")]
pub mod native_code;
pub mod network;
pub mod paths;
pub mod protocol;
pub mod proxy;

mod environment;
mod host;
mod job;
mod scratch;
mod supervisor;
mod tree;
mod wakeup;
mod watch;

// Not `cfg_select!`: rustfmt doesn't look for modules inside a macro.
#[cfg(all(target_os = "linux", any(target_arch = "x86_64", target_arch = "aarch64"), not(feature = "portable")))]
#[path = "linux/mod.rs"]
mod platform;
#[cfg(not(all(target_os = "linux", any(target_arch = "x86_64", target_arch = "aarch64"), not(feature = "portable"))))]
#[path = "unsupported.rs"]
mod platform;

pub use platform::landlock_abi;
pub use supervisor::{SUPERVISOR_NAME, supervise};
