//! Grants in, a confined process out.
//!
//! A supervisor process runs one command at a time for whoever speaks [`protocol`] to it: the
//! host on the same machine, or the host at the far end of an SSH channel. Outside [`network`] and
//! [`proxy`], "the host" is that wasmcmd process.
//!
//! To follow a command, read `supervisor`, which takes the request; `running`, which starts it;
//! `linux`, which confines it; and `monitor`, which sees it to its end.

pub mod access;
mod any_path;
pub mod defaults;
pub mod denials;
pub mod dns;
pub mod grants;
pub mod learning;
pub mod names;
pub mod network;
pub mod network_rules;
pub mod paths;
pub mod protocol;
pub mod proxy;
pub mod read_only;
pub mod resolver_files;
pub mod unavailable;

mod control;
mod environment;
mod git;
mod launch;
mod learnt_variables;
mod lock;
mod monitor;
mod review;
mod running;
mod scratch;
mod supervisor;
mod tree;
mod wakeup;

// Not `cfg_select!`: rustfmt doesn't look for modules inside a macro.
#[cfg(all(target_os = "linux", any(target_arch = "x86_64", target_arch = "aarch64"), not(feature = "portable")))]
#[path = "linux/mod.rs"]
mod platform;
#[cfg(not(all(target_os = "linux", any(target_arch = "x86_64", target_arch = "aarch64"), not(feature = "portable"))))]
#[path = "unsupported.rs"]
mod platform;

pub use platform::landlock_abi;
pub use protocol::SUPERVISOR_NAME;
pub use supervisor::supervise;
