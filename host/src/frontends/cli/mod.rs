//! The command line: a file and flags in, lifecycle calls out.

pub mod arguments;
mod commands;
pub mod console;
mod dispatch;
mod interrupt;
mod learn;
pub mod render;

pub use self::dispatch::main;
