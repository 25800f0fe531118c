//! The command line: a file and flags in, calls on the engine out.

mod arguments;
mod commands;
mod console;
mod dispatch;
mod interrupt;
mod learn;
mod locking;
mod render;
mod report;

pub use self::dispatch::main;
