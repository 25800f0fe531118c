//! What confines a command on this system: `linux`, or `none` where there is no sandbox. Both have the same names.

pub mod environment;
pub mod launch;
pub mod process_tree;
pub mod unavailable;

// Not inside `cfg_select!`: rustfmt doesn't look for modules in a macro.
#[cfg(all(target_os = "linux", any(target_arch = "x86_64", target_arch = "aarch64"), not(feature = "portable")))]
mod linux;
#[cfg(not(all(target_os = "linux", any(target_arch = "x86_64", target_arch = "aarch64"), not(feature = "portable"))))]
mod none;

#[cfg(all(target_os = "linux", any(target_arch = "x86_64", target_arch = "aarch64"), not(feature = "portable")))]
use self::linux as system;
#[cfg(not(all(
    target_os = "linux",
    any(target_arch = "x86_64", target_arch = "aarch64"),
    not(feature = "portable")
)))]
use self::none as system;
pub use self::system::{Confiner, Guard, become_supervisor, enforcement, open_pty};

pub struct Enforcement {
    /// Whether it can confine a command at all. If not, it refuses to start one that asks for a sandbox.
    pub can_confine: bool,
    pub landlock_abi: Option<u32>,
}
