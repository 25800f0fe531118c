//! Builds the sandbox's helper for remote hosts into the programs, since `cargo install` copies nothing beside them.
//!
//! `WASMCMD_BUILD_IN_HELPERS` says which: `auto`, `none`, Rust targets with commas between them, or the absolute path
//! of a folder of finished ones. By default it is `auto` in a release build, and else `none`.

use std::env::var;
use std::error::Error;
use std::path::{Path, PathBuf};
use std::process::Command;

const CHOICE: &str = "WASMCMD_BUILD_IN_HELPERS";
const PROCESSORS: [&str; 2] = ["x86_64", "aarch64"];

/// Writes `helpers.rs`: a slice with each helper's processor and bytes.
pub fn build_in() -> Result<(), Box<dyn Error>> {
    println!("cargo::rerun-if-env-changed={CHOICE}");
    let default = if var("PROFILE")? == "release" { "auto" } else { "none" };
    let choice = var(CHOICE).unwrap_or(default.into());
    let mut entries = String::new();
    for processor in PROCESSORS {
        let file = match choice.as_str() {
            "none" => break,
            "auto" => with_what_is_installed(processor)?,
            folder if folder.starts_with('/') => {
                let file = Path::new(folder).join(format!("wasmcmd-helper-{processor}"));
                println!("cargo::rerun-if-changed={}", file.display());
                Some(file)
            }
            targets => targets.split(',').find(|target| target.starts_with(processor)).map(compile).transpose()?,
        };
        entries.extend(file.map(|file| format!("({processor:?}, include_bytes!({file:?})),")));
    }
    Ok(std::fs::write(Path::new(&var("OUT_DIR")?).join("helpers.rs"), format!("&[{entries}]"))?)
}

/// Compiles it against musl if that target is installed, and else for this machine's own processor against a static
/// glibc. Local commands need no helper, so a failure is only a warning.
fn with_what_is_installed(processor: &str) -> Result<Option<PathBuf>, Box<dyn Error>> {
    let rustc = var("RUSTC")?;
    let is_installed = |target: &&String| {
        let asked = Command::new(&rustc).args(["--print", "target-libdir", "--target", target]).output();
        asked.is_ok_and(|printed| Path::new(String::from_utf8_lossy(&printed.stdout).trim()).is_dir())
    };
    let musl = format!("{processor}-unknown-linux-musl");
    let own = var("HOST")?;
    let is_fit = |target: &&String| target.starts_with(processor) && target.contains("-linux-");
    let built = [&musl, &own].into_iter().filter(is_fit).filter(is_installed).find_map(|target| compile(target).ok());
    if built.is_none() {
        println!("cargo::warning=to confine commands on {processor} hosts, first run: rustup target add {musl}");
    }
    Ok(built)
}

/// Compiles the helper as a static program, and returns its path.
fn compile(target: &str) -> Result<PathBuf, Box<dyn Error>> {
    println!("cargo::rerun-if-changed=sandbox");
    let out = PathBuf::from(var("OUT_DIR")?);
    let shared = var("CARGO_TARGET_DIR").map(PathBuf::from).ok().filter(|folder| folder.is_absolute());
    let folder = shared.unwrap_or_else(|| out.join("helper-build"));
    // rust-lld links musl for any processor, with no cross compiler.
    let flags = if target.ends_with("musl") { "-C linker=rust-lld" } else { "-C target-feature=+crt-static" };
    let mut cargo = Command::new(var("CARGO")?);
    cargo.args(["build", "--locked", "-p", "wasmcmd-sandbox", "--profile", "helper", "--target", target]);
    cargo.env("CARGO_TARGET_DIR", &folder).env("RUSTFLAGS", flags);
    if !cargo.env_remove("CARGO_ENCODED_RUSTFLAGS").env_remove("RUSTC_WORKSPACE_WRAPPER").status()?.success() {
        return Err(format!("the helper can't be built for {target}").into());
    }
    let kept = out.join(target);
    std::fs::copy(folder.join(target).join("helper/wasmcmd-helper"), &kept)?;
    Ok(kept)
}
