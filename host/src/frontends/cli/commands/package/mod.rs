//! `wasmcmd package`: the tools of a package's author.

mod cases;
mod inspect;
mod new;
mod test;

use std::path::Path;
use std::process::ExitCode;

use crate::fetch::Artifact;
use crate::frontends::cli::arguments::PackageCommand;
use crate::frontends::cli::console::say;
use crate::kinds::package::{Definition, Origin, Package};
use crate::model::Result;
use crate::model::digest::sha256;
use crate::support::background::blocking;

const MEDIA_TYPES: [&str; 2] =
    ["application/vnd.wasmcmd.package.config.v1+json", "application/vnd.wasmcmd.package.v1.tar+gzip"];

pub async fn run(command: PackageCommand) -> Result<ExitCode> {
    match command {
        PackageCommand::New { dir } => new::create(&dir)?,
        PackageCommand::Inspect { source, json } => blocking(move || inspect::run(&source, json)).await?,
        PackageCommand::Push { dir, reference } => blocking(move || push(&dir, &reference)).await?,
        PackageCommand::Test { dir, config } => {
            return Ok(if test::run(&dir, &config).await? { ExitCode::SUCCESS } else { ExitCode::FAILURE });
        }
    }
    Ok(ExitCode::SUCCESS)
}

fn push(dir: &Path, reference: &str) -> Result<()> {
    let origin = Origin::new(&dir.to_string_lossy(), None);
    let bundle = origin.read(&std::env::current_dir()?, &[])?;
    let package = Package::load(Definition::of(&bundle, origin))?;
    let archive = bundle.pack()?;
    crate::fetch::push(
        reference,
        &Artifact { media_types: MEDIA_TYPES, config: serde_json::json!({}), title: "package.tar.gz", bytes: &archive },
    )?;
    say!("Pushed {} {}. Its source is\n  {reference}@sha256:{}", package.name, package.version, sha256(archive));
    Ok(())
}
