//! TODO

pub mod create;
mod delete;
pub mod stable_outputs;
