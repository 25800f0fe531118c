//! Compiles the protocol with protox, so that building needs no `protoc`.

fn main() -> Result<(), Box<dyn std::error::Error>> {
    println!("cargo::rerun-if-changed=proto");
    let descriptors = protox::compile(["pulumi.proto"], ["proto"])?;
    Ok(tonic_prost_build::configure().build_transport(false).btree_map(".").compile_fds(descriptors)?)
}
