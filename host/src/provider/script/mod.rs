//! Runs a command for a resource, here or over SSH. Every command goes this way: a kind's steps,
//! a decider's script, and `wasmcmd run`.

pub mod execute;
mod failure;
mod invocation;
pub mod missing;
mod request;
mod shebang;
pub mod text;
pub mod unconfined;
mod updates;

pub use self::execute::{Finished, Ran, check_portable, execute};
pub(super) use self::execute::{Target, attempt, run_program};
pub use self::failure::{describe_denial, describe_status, suggested_grant};
pub use self::invocation::{CommandInputs, Invocation, Operation, WrittenId};
pub use self::request::{NAME_VARIABLE, PREVIOUS_STREAMS, check_total_len};
pub use self::updates::chosen_updates;
