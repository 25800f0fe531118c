//! The command line: a file and flags in, lifecycle calls out.

mod arguments;
mod console;
mod deploy;
mod dispatch;
mod doctor;
mod file;
mod forget;
mod interrupt;
mod perform;
mod plan;
mod plugin;
mod private_file;
mod record_codec;
mod refresh;
mod render;
mod run;
mod session;
mod state;

pub use self::dispatch::main;
