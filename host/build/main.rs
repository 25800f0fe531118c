//! Compiles Pulumi's protocol, lists the folders of kinds, and builds in the helpers for remote hosts.

mod helpers;

use std::error::Error;
use std::path::Path;

fn main() -> Result<(), Box<dyn Error>> {
    compile_protocol()?;
    list_kinds()?;
    helpers::build_in()
}

/// Uses protox, so that building needs no `protoc`.
fn compile_protocol() -> Result<(), Box<dyn Error>> {
    println!("cargo::rerun-if-changed=proto");
    let descriptors = protox::compile(["pulumi.proto"], ["proto"])?;
    Ok(tonic_prost_build::configure().build_transport(false).btree_map(".").compile_fds(descriptors)?)
}

/// Writes an array with `NAME::kinds` for each line `mod NAME;`. A macro could declare the modules
/// and the array at once, but rustfmt doesn't look for modules inside one.
fn list_kinds() -> Result<(), Box<dyn Error>> {
    const FOLDERS: &str = "src/kinds/mod.rs";
    println!("cargo::rerun-if-changed={FOLDERS}");
    let source = std::fs::read_to_string(FOLDERS)?;
    let names = source.lines().filter_map(|line| line.strip_prefix("mod ")?.strip_suffix(';'));
    let functions: Vec<String> = names.map(|name| format!("{name}::kinds")).collect();
    let list = Path::new(&std::env::var("OUT_DIR")?).join("kinds.rs");
    Ok(std::fs::write(list, format!("[{}]", functions.join(", ")))?)
}
