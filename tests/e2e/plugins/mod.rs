//! Plugins: the runtime, the five languages, and where they come from.

mod actions;
mod distribution;
pub mod languages;
mod runtime;
mod sql_schema;
mod texts;
mod wasm_features;
