//! `wasmcmd plugin`: the tools of a plugin's author.

mod build;
mod cases;
mod project;

use std::process::ExitCode;

use serde_json::json;

use crate::fetch::{Artifact, DownloadLimits, Source};
use crate::frontends::cli::arguments::PluginCommand;
use crate::frontends::cli::console::{Console, say};
use crate::model::digest::sha256;
use crate::model::schema::units::show_size;
use crate::model::{Context, Result, bail};
use crate::output::print::{self, Outlet};
use crate::plugin::{self, Plugins};
use crate::support::background::blocking;

pub async fn run(command: PluginCommand) -> Result<ExitCode> {
    let passed = match command {
        PluginCommand::New { lang, dir } => project::create(lang, &dir).map(|()| true),
        PluginCommand::Build { dir, output } => {
            build::build(&dir, &output.unwrap_or_else(|| dir.join("plugin.wasm"))).map(|()| true)
        }
        PluginCommand::Test { cases, plugin } => cases::run(&cases, plugin.as_deref()).await,
        PluginCommand::Inspect { source, json } => inspect(&source, json).await,
        PluginCommand::Push { file, reference } => push(&file, &reference).await.map(|()| true),
        PluginCommand::Precompile { sources, sha256 } => precompile(&sources, &sha256).await.map(|()| true),
    };
    Ok(if passed? { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}

async fn inspect(text: &str, as_json: bool) -> Result<bool> {
    let source = Source::parse(text, &std::env::current_dir()?)?;
    let (bytes, found) = blocking(move || {
        source.read(&[]).and_then(|bytes| Ok((plugin::describe(&bytes)?, bytes))).map(|(found, bytes)| (bytes, found))
    })
    .await?;
    let interface = found
        .imports
        .iter()
        .find(|name| name.starts_with("wasmcmd:plugin/"))
        .and_then(|name| name.split_once('@'))
        .map(|(_, version)| version);
    let problem = found.loads.err().map(|cause| cause.to_string());
    if as_json {
        print::print_json(&json!({
            "sha256": sha256(&bytes),
            "size": bytes.len(),
            "interface": interface,
            "imports": found.imports,
            "loads": problem.is_none(),
            "problem": problem,
        }));
    } else {
        say!("sha256:    {}\nsize:      {}", sha256(&bytes), show_size(bytes.len() as u64));
        say!("interface: {}", interface.map_or("none".into(), |version| format!("wasmcmd:plugin@{version}")));
        say!("imports:   {}", found.imports.join("\n           "));
        say!("loads:     {}", problem.as_ref().map_or("yes".into(), |problem| format!("no: {problem}")));
    }
    Ok(problem.is_none())
}

async fn push(file: &std::path::Path, reference: &str) -> Result<()> {
    let path = if file.is_dir() { file.join("plugin.wasm") } else { file.into() };
    let source = Source::File { written: path.display().to_string(), path };
    let place = reference.to_string();
    let digest = blocking(move || {
        let bytes = source.read(&[])?;
        let found = plugin::describe(&bytes)?;
        found.loads.context(|| format!("{source} doesn't load, so it was not pushed"))?;
        let digest = sha256(&bytes);
        // The CNCF's layout for Wasm. Its time is fixed, so that one plugin makes one manifest.
        let config = json!({
            "created": "1970-01-01T00:00:00Z",
            "architecture": "wasm",
            "os": "wasip2",
            "layerDigests": [format!("sha256:{digest}")],
            "component": {"imports": found.imports, "exports": found.exports},
        });
        let media_types = ["application/vnd.wasm.config.v0+json", "application/wasm"];
        crate::fetch::push(&place, &Artifact { media_types, config, title: "plugin.wasm", bytes: &bytes })
            .map(|()| digest)
    });
    say!("Pushed. Name it in a decider as\n  plugin: {reference}\n  sha256: {}", digest.await?);
    Ok(())
}

async fn precompile(sources: &[String], digests: &[String]) -> Result<()> {
    let plugins = Plugins::optimising();
    let limits = DownloadLimits::default();
    let here = std::env::current_dir()?;
    let Some(cache) = crate::fetch::cache_folder() else {
        bail!("there is no home to keep a cache in. Set WASMCMD_CACHE")
    };
    // A run can do without its cache, but filling it is all that this command is for.
    std::fs::create_dir_all(&cache)
        .and_then(|()| tempfile::tempfile_in(&cache))
        .context(|| format!("can't write the cache {}", cache.display()))?;
    for (index, text) in sources.iter().enumerate() {
        let source = Source::parse(text, &here)?;
        let digest = digests.get(index).map(String::as_str);
        let loading = Console(Outlet::Stderr)
            .follow(text, async |log| plugins.load(&source, digest, |_| Ok(()), &limits, None, &log).await);
        say!("{}  {text}", loading.await.context(|| text)?.digest);
    }
    Ok(())
}
