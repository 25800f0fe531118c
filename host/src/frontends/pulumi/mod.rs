//! The Pulumi provider: gRPC in, calls on the provider out.

mod config;
mod detailed_diff;
mod dialect;
mod engine;
mod failure;
mod memory;
mod peer;
mod process;
mod resources;
pub mod schema;
mod server;
mod service;
pub mod wire;

/// The messages and services of Pulumi's protocol, generated from `proto/pulumi.proto`.
#[allow(clippy::all, reason = "generated")]
pub mod proto {
    tonic::include_proto!("pulumirpc");
}

pub use self::server::main;
