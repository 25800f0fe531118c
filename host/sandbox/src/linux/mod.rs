//! Confinement on Linux: Landlock for files, and seccomp for the rest.
//!
//! A call whose safety depends on a pointer argument is trapped. The supervisor copies the
//! argument once, checks the copy, and makes the call itself.

mod bpf;
mod confiner;
mod context;
mod errors;
mod file_call;
mod files;
mod filter;
mod guard;
mod holes;
mod interruption;
mod launcher;
mod listener;
mod metadata;
mod own_terminals;
mod pinned;
mod proc_fields;
mod ruleset;
mod shared_memory;
mod signals;
mod socket_state;
mod sockets;
mod spares;
mod spawn;
mod stamps;
mod subreaper;
mod syscalls;
mod terminal;

pub use self::confiner::Confiner;
pub use self::guard::Guard;
pub use self::ruleset::landlock_abi;
pub use self::subreaper::become_supervisor;
pub use self::terminal::open_pty;
