//! The provider under the real Pulumi CLI, and beside pulumi-command.

mod learning;
mod provider;
mod sdks;
pub mod takeover;
