//! `--learn`: runs commands with nothing refused, and prints the grants that they need.

use std::path::Path;

use super::console::{self, Console};
use crate::config::policy::Policy;
use crate::model::{Context, Result};
use crate::output::learned_grants::LearnedGrants;
use crate::output::print::{self, Outlet};
use crate::provider::Services;

/// Has the commands from now on run unconfined and watched, and says so. A policy forbids it.
pub fn start(services: &mut Services, policies: &[Policy]) -> Result<()> {
    policies.iter().try_for_each(Policy::check_learning)?;
    console::warn("--learn runs commands unconfined, with all of your files and variables");
    services.learning = Some(LearnedGrants::default());
    Ok(())
}

/// Prints the block for the one command of `wasmcmd run`, whose stdout is the command's own, and saves it
/// in `file`.
pub fn show_command(services: &Services, file: Option<&Path>) -> Result<()> {
    let blocks = services.learning.as_ref().map(LearnedGrants::blocks).unwrap_or_default();
    if blocks.is_empty() {
        return Ok(());
    }
    Console(Outlet::Stderr).line(blocks.trim_end());
    let save =
        |file: &Path| std::fs::write(file, print::text(&blocks)).context(|| format!("can't write {}", file.display()));
    file.map_or(Ok(()), save)
}

/// Prints the block for each resource that ran a command.
pub fn show_resources(services: &Services, console: Console) {
    match services.learning.as_ref().map(LearnedGrants::named_blocks) {
        Some(blocks) if blocks.is_empty() => console.line("No command ran, so nothing was learnt"),
        Some(blocks) => console.line(format!("\n# The grants of the commands that ran:\n{}", blocks.trim_end())),
        None => {}
    }
}
