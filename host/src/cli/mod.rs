//! The command line: a file and flags in, lifecycle calls out.

mod arguments;
mod console;
mod deploy;
mod dispatch;
mod doctor;
mod doubts;
mod file;
mod forget;
mod import;
mod interrupt;
mod learn;
mod package;
mod package_uses;
mod packages;
mod perform;
mod plan;
mod plugin;
mod record_codec;
mod refresh;
mod removals;
mod render;
mod run;
mod secret_env;
mod session;
mod state;
mod step;

pub use self::dispatch::main;
