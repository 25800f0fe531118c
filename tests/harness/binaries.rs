//! The programs under test, kept as new as their sources.
//!
//! Cargo builds only a package's own programs for its tests, and these belong to other packages. Left to itself,
//! `cargo test` would run whichever ones an earlier build had left.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::LazyLock;

use crate::{Run, repo};

/// The folder that holds `wasmcmd` and the provider. The first call brings them and the sandbox's helpers up to date.
pub fn bin_folder() -> PathBuf {
    static FOLDER: LazyLock<PathBuf> = LazyLock::new(|| {
        let own = std::env::current_exe().unwrap().parent().unwrap().to_path_buf();
        let folder = if own.ends_with("deps") { own.parent().unwrap().into() } else { own };
        // Without cargo, this is `make bench` or `as-user.sh`, whose programs make has just built.
        if let Some(cargo) = std::env::var_os("CARGO") {
            build_programs(cargo.as_ref(), &folder);
            Run::of(build_tool("make".as_ref()).arg("test-helpers").env_remove("CARGO_TARGET_DIR")).ok();
        }
        folder
    });
    FOLDER.clone()
}

/// Does what `make build` does, for the profile and the target folder that `folder` belongs to.
fn build_programs(cargo: &Path, folder: &Path) {
    let profile = if folder.ends_with("debug") { "dev".as_ref() } else { folder.file_name().unwrap() };
    let mut build = build_tool(cargo);
    build.args(["build", "--locked", "--workspace", "--bins", "--profile"]).arg(profile);
    Run::of(build.arg("--target-dir").arg(folder.parent().unwrap())).ok();
}

/// A command in the repository's root, without the variables in which cargo describes this package.
/// Some dependencies watch those, and would be rebuilt each time.
fn build_tool(program: &Path) -> Command {
    let mut command = Command::new(program);
    for (name, _) in std::env::vars_os() {
        if ["CARGO_PKG_", "CARGO_MANIFEST_"].iter().any(|prefix| name.to_string_lossy().starts_with(prefix)) {
            command.env_remove(name);
        }
    }
    command.current_dir(repo(""));
    command
}
