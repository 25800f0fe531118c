//! One module for each subcommand.

pub mod deploy;
pub mod doctor;
pub mod forget;
pub mod goal;
pub mod output;
pub mod package;
pub mod plugin;
pub mod run;
pub mod state;
