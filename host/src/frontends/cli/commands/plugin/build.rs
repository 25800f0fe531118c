//! `plugin build`: runs a language's toolchain with the flags that a plugin needs.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use wasi_preview1_component_adapter_provider::{
    WASI_SNAPSHOT_PREVIEW1_ADAPTER_NAME, WASI_SNAPSHOT_PREVIEW1_REACTOR_ADAPTER,
};

use wasmcmd_sandbox::paths;

use super::project;
use crate::fetch::cache;
use crate::frontends::cli::arguments::Language;
use crate::frontends::cli::console::say;
use crate::model::digest::sha256;
use crate::model::schema::units::show_size;
use crate::model::{Context, Result, bail, error};

const FINISH_BUNDLE: &str = include_str!("../../../../../templates/finish-bundle.mjs");

/// Builds the project in `dir`, and writes the component to `output`.
pub fn build(dir: &Path, output: &Path) -> Result<()> {
    let language = project::prepare(dir)?;
    let dir = &std::path::absolute(dir)?;
    let scratch = tempfile::tempdir()?;
    let built = scratch.path().join("plugin.wasm");
    let component = match language {
        Language::Rust => std::fs::read(rust(dir)?)?,
        Language::Typescript => typescript(dir, scratch.path(), &built)?,
        Language::Python => python(dir, &built).and_then(|()| Ok(std::fs::read(&built)?))?,
        Language::Go => go(dir, &built).and_then(|()| componentize(&built))?,
        Language::C => c(dir, &built).and_then(|()| componentize(&built))?,
    };
    let written = std::fs::create_dir_all(output.with_file_name("")).and_then(|()| std::fs::write(output, &component));
    written.context(|| format!("can't write {}", output.display()))?;
    say!("Built {} ({})", output.display(), show_size(component.len() as u64));
    Ok(())
}

fn run(command: &mut Command, dir: &Path, install: &str) -> Result<()> {
    let name = command.get_program().to_string_lossy().into_owned();
    match command.current_dir(dir).stdin(Stdio::null()).status() {
        Ok(status) if status.success() => Ok(()),
        Ok(_) => bail!("{name} failed; its messages are above"),
        Err(cause) => bail!("can't run {name} ({cause}). {install}"),
    }
}

fn rust(dir: &Path) -> Result<PathBuf> {
    const TARGET: &str = "wasm32-wasip2";
    let libraries =
        Command::new("rustc").args(["--print", "target-libdir", "--target", TARGET]).current_dir(dir).output();
    let libraries =
        libraries.map_err(|cause| error!("can't run rustc ({cause}). Install Rust from https://rustup.rs"))?;
    if !Path::new(String::from_utf8_lossy(&libraries.stdout).trim()).exists() {
        bail!("Rust's WebAssembly target is missing. Run: rustup target add {TARGET}");
    }
    let mut cargo = Command::new("cargo");
    // A panic's message has the path of a dependency's file, which would make the digest differ between machines.
    let home = paths::from_variable("CARGO_HOME").or_else(|| Some(paths::home()?.join(".cargo"))).unwrap_or_default();
    let flags = serde_json::json!([format!("--remap-path-prefix={}=/cargo", home.display())]);
    cargo.arg("--config").arg(format!("target.{TARGET}.rustflags={flags}"));
    cargo.args(["rustc", "--lib", "--release", "--target", TARGET, "--message-format=json-render-diagnostics"]);
    // In a shared target folder, cargo takes two crates of one name for the same, and would give us the other's
    // component. A flag that names this folder tells them apart.
    cargo.arg("--").arg(format!("--remap-path-prefix={}=.", dir.display()));
    let done = cargo.current_dir(dir).stderr(Stdio::inherit()).output().context(|| "can't run cargo")?;
    let messages =
        serde_json::Deserializer::from_slice(&done.stdout).into_iter::<serde_json::Value>().map_while(Result::ok);
    let artifacts = messages.filter_map(|message| {
        message["filenames"][0].as_str().filter(|file| file.ends_with(".wasm")).map(PathBuf::from)
    });
    let built = if done.status.success() { artifacts.last() } else { None };
    built.ok_or_else(|| error!("cargo built no component; its messages are above. The crate's type must be `cdylib`"))
}

fn typescript(dir: &Path, scratch: &Path, built: &Path) -> Result<Vec<u8>> {
    const INSTALL: &str = "Install Node.js 20 or later, from https://nodejs.org";
    let tools = || {
        dir.ancestors()
            .map(|folder| folder.join("node_modules/.bin"))
            .find(|folder| folder.join("componentize-qjs").exists())
    };
    if tools().is_none() {
        run(Command::new("npm").args(["install", "--no-audit", "--no-fund"]), dir, INSTALL)?;
    }
    let tools = tools().ok_or_else(|| {
        error!("the build tools are missing. Run: npm install --save-dev componentize-qjs esbuild typescript")
    })?;
    let bundle = scratch.join("plugin.js");
    run(Command::new(tools.join("tsc")).args(["--project", "."]), dir, INSTALL)?;
    let mut esbuild = Command::new(tools.join("esbuild"));
    esbuild.args(["plugin.ts", "--bundle", "--format=esm", "--external:wasmcmd:*", "--log-level=warning"]);
    esbuild.args(["--sourcemap=external"]);
    run(esbuild.arg(format!("--outfile={}", bundle.display())), dir, INSTALL)?;
    run(Command::new("node").args(["--input-type=module", "--eval", FINISH_BUNDLE]).arg(&bundle), dir, INSTALL)?;
    // The tool's output holds the time and a random seed. So it runs once for one source, to keep the digest.
    let parts = [bundle.clone(), dir.join("wit/plugin.wit"), tools.join("../componentize-qjs/package.json")];
    let source = parts.iter().map(std::fs::read).collect::<Result<Vec<_>, _>>()?.concat();
    cache::remember_build(&sha256(source), || {
        let mut tool = Command::new(tools.join("componentize-qjs"));
        // Without --sync the component needs the asynchronous component model.
        run(tool.args(["--wit", "wit", "--sync", "--js"]).arg(bundle).arg("-o").arg(built), dir, INSTALL)?;
        Ok(std::fs::read(built)?)
    })
}

fn python(dir: &Path, built: &Path) -> Result<()> {
    let venv = dir.join(".venv");
    let own = venv.join("bin/componentize-py");
    let mut tool = Command::new(if own.exists() { own } else { "componentize-py".into() });
    // The tool takes packages from the environment that is active, not from the one that it is installed in.
    if venv.is_dir() {
        tool.env("VIRTUAL_ENV", &venv);
    }
    tool.args(["-d", "wit", "-w", "plugin", "componentize", "wasmcmd_entry", "-o"]).arg(built);
    let install = "In the project, run: python3 -m venv .venv && .venv/bin/pip install componentize-py==0.25.1";
    run(&mut tool, dir, install).map_err(|error| match &native_packages(&venv)[..] {
        [] => error,
        names => error.advise(format!("Only pure Python builds, and these have native code: {}", names.join(", "))),
    })
}

/// The packages in a virtual environment that hold a shared library, by the lists of files that pip keeps.
fn native_packages(venv: &Path) -> Vec<String> {
    let inside = |folder: PathBuf| folder.read_dir().into_iter().flatten().flatten().map(|entry| entry.path());
    let installed = inside(venv.join("lib")).flat_map(|version| inside(version.join("site-packages")));
    let native =
        installed.filter(|info| std::fs::read_to_string(info.join("RECORD")).is_ok_and(|files| files.contains(".so,")));
    let names = native.filter_map(|info| Some(info.file_name()?.to_str()?.split('-').next()?.to_string()));
    names.filter(|name| name != "componentize_py").collect()
}

fn go(dir: &Path, built: &Path) -> Result<()> {
    let mut go = Command::new("go");
    go.args(["build", "-buildmode=c-shared", "-buildvcs=false", "-trimpath", "-ldflags=-s", "-o"]).arg(built).arg(".");
    run(go.env("GOOS", "wasip1").env("GOARCH", "wasm"), dir, "Install Go 1.24 or later, from https://go.dev/dl")
}

fn c(dir: &Path, built: &Path) -> Result<()> {
    const INSTALL: &str = "On Debian or Ubuntu, run: apt install clang lld wasi-libc libclang-rt-dev-wasm32. \
        Elsewhere, set WASI_SDK_PATH";
    let sdk = paths::from_variable("WASI_SDK_PATH").map(|sdk| sdk.join("bin/clang"));
    let candidates =
        ["clang".into()].into_iter().chain((14..=22).rev().map(|version| PathBuf::from(format!("clang-{version}"))));
    let works = |clang: &PathBuf| Command::new(clang).arg("--version").output().is_ok();
    let mut clang = Command::new(
        sdk.into_iter().chain(candidates).find(works).ok_or_else(|| error!("clang is missing. {INSTALL}"))?,
    );
    let sources = dir
        .read_dir()?
        .flatten()
        .map(|entry| PathBuf::from(entry.file_name()))
        .filter(|path| path.extension().is_some_and(|suffix| suffix == "c"));
    let sources: BTreeSet<PathBuf> = sources.map(|name| Path::new(".").join(name)).collect();
    clang
        .args(["--target=wasm32-wasi", "-O2", "-Wall", "-Wextra", "-mexec-model=reactor", "-Wl,--strip-debug", "-o"])
        .arg(built)
        .args(sources);
    run(&mut clang, dir, INSTALL).map_err(|cause| error!("{cause}. If it lacks a header or a linker: {INSTALL}"))
}

/// Wraps a core module for WASI preview 1 into a component.
fn componentize(module: &Path) -> Result<Vec<u8>> {
    let mut module = std::fs::read(module)?;
    let mut resolve = wit_parser::Resolve::default();
    let failed = |cause: &dyn std::fmt::Display| error!("can't make a component of the module: {cause:#}");
    let package = resolve.push_str("plugin.wit", crate::plugin::WIT).map_err(|cause| failed(&cause))?;
    let world = resolve.select_world(&[package], None).map_err(|cause| failed(&cause))?;
    wit_component::embed_component_metadata(&mut module, &resolve, world, wit_component::StringEncoding::UTF8)
        .and_then(|()| wit_component::ComponentEncoder::default().validate(true).module(&module))
        .and_then(|encoder| {
            encoder.adapter(WASI_SNAPSHOT_PREVIEW1_ADAPTER_NAME, WASI_SNAPSHOT_PREVIEW1_REACTOR_ADAPTER)?.encode()
        })
        .map_err(|cause| failed(&cause))
}
