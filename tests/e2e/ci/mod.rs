//! The command line as a CI job uses it.

mod bucket;
mod guards;
mod keeping_going;
mod outputs;
mod recipes;
mod review;
mod run;
mod stores;
mod targets;
mod variables;

/// A value for `WASMCMD_STATE_KEY`.
const KEY: &str = "0123456789abcdef0123456789abcdef";
