//! TODO

mod applier;
pub mod file;
mod import;
pub mod options;
pub mod planner;
pub mod recovery;
mod refresh;
pub mod run;
pub mod state;
pub mod types;
pub mod withheld;
