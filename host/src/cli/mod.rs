//! The command line: a file and flags in, lifecycle calls out.

mod arguments;
mod console;
mod deploy;
mod dispatch;
mod doctor;
mod doubts;
mod file;
mod forget;
mod interrupt;
mod learn;
mod perform;
mod plan;
mod plugin;
mod record_codec;
mod refresh;
mod removals;
mod render;
mod run;
mod session;
mod state;
mod step;

pub use self::dispatch::main;
