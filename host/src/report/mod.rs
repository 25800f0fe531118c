//! What a step tells the user while it runs, the operator afterwards, and a developer who asks.
//! No secret gets through.

pub mod audit;
pub mod diagnostics;
pub mod difference;
pub mod door;
mod inert;
pub mod learnt;
mod log;
pub mod mask;
mod spelling;

pub use self::inert::inert_name;
pub use self::log::{Level, Log, Message};
pub use crate::background::lock;
