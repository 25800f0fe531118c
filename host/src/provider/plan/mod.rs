//! TODO

mod decider_scripts;
pub mod deciders;
pub mod decision;
pub mod diff;
pub mod guards;
pub mod order;
pub mod outline;
mod saved_case;
