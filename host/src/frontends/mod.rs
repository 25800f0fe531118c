//! The two ways to use wasmcmd. Each turns its own requests into calls on the engine or the provider.

pub mod cli;
pub mod pulumi;
