//! Confinement on Linux: Landlock for files, and seccomp for the rest.
//!
//! A call whose safety depends on a pointer argument is trapped. The supervisor copies the
//! argument once, checks the copy, and makes the call itself.

mod calls;
mod confiner;
mod context;
mod errors;
mod filter;
mod launcher;
mod own_terminals;
mod ruleset;
mod seccomp;
mod shared_memory;
mod socket_state;
mod spawn;
mod subreaper;
mod terminal;

use std::sync::LazyLock;

pub use self::calls::Guard;
pub use self::confiner::Confiner;
pub use self::subreaper::become_supervisor;
pub use self::terminal::open_pty;
use super::Enforcement;

/// Any version of Landlock is enough: the supervisor enforces what an older one can't. For that it must be able to trap a
/// command's calls, and to read their arguments.
pub fn enforcement() -> Enforcement {
    let landlock_abi = Some(ruleset::landlock_abi()).filter(|abi| *abi > 0);
    static CAN_TRAP: LazyLock<bool> = LazyLock::new(|| launcher::can_listen() && !launcher::is_barred_by_yama());
    Enforcement { can_confine: landlock_abi.is_some() && *CAN_TRAP, landlock_abi }
}
