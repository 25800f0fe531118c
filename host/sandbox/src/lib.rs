//! Grants in, a confined process out.
//!
//! A supervisor process runs one command at a time for whoever speaks [`protocol`] to it: the
//! host on the same machine, or the host at the far end of an SSH channel. Outside [`net`] and
//! [`grants::network`], "the host" is that wasmcmd process.
//!
//! To follow a command, read `supervisor`, which takes the request, starts the command and sees it to its end;
//! [`grants`], which works out what it may touch; and [`backend`], which confines it.

pub mod backend;
pub mod grants;
pub mod learn;
pub mod net;
pub mod paths;
pub mod protocol;

mod lock;
mod supervisor;

pub use protocol::SUPERVISOR_NAME;
pub use supervisor::supervise;
