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

pub use self::calls::Guard;
pub use self::confiner::Confiner;
pub use self::ruleset::landlock_abi;
pub use self::subreaper::become_supervisor;
pub use self::terminal::open_pty;
