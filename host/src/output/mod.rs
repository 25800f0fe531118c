//! What a step tells the user while it runs, the operator afterwards, and a developer who asks. No secret gets through.

pub mod audit;
pub mod diagnostics;
pub mod difference;
mod inert;
pub mod learned_grants;
mod log;
pub mod mask;
pub mod print;
pub mod spelling;

pub use self::inert::inert_name;
pub use self::log::{Level, Log, Message};
