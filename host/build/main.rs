//! Compiles Pulumi's protocol, and builds in the helpers for remote hosts.

mod helpers;

use std::error::Error;

fn main() -> Result<(), Box<dyn Error>> {
    compile_protocol()?;
    helpers::build_in()
}

/// Uses protox, so that building needs no `protoc`.
fn compile_protocol() -> Result<(), Box<dyn Error>> {
    println!("cargo::rerun-if-changed=proto");
    let descriptors = protox::compile(["pulumi.proto"], ["proto"])?;
    Ok(tonic_prost_build::configure().build_transport(false).btree_map(".").compile_fds(descriptors)?)
}
