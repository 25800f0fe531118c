//! Plugins: the runtime, the five languages, and where they come from.

mod actions;
mod distribution;
mod languages;
mod runtime;
