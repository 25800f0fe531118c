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
pub use self::system::{Confiner, Guard, become_supervisor, landlock_abi, open_pty};
