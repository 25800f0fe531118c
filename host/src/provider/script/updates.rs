//! Which scripts an update runs.

use crate::decide::Verdict;
use crate::inputs::Scripts;
use crate::model::{Marked, Result, bail};
use crate::provider::scope::Scope;

/// The scripts that `verdict` runs, in order, each with its label.
pub fn chosen_updates<'a>(
    scope: &Scope<'_>,
    scripts: &'a Scripts,
    verdict: &Verdict,
) -> Result<Vec<(String, &'a Marked<String>)>> {
    let mut chosen = Vec::new();
    for name in &verdict.named_updates {
        let label = format!("updates.{name}");
        let Some(script) = scripts.named.updates.expose().get(name) else {
            bail!("a plan runs `{label}`, but another keeps that change back, so nothing was run");
        };
        chosen.push((label, script));
    }
    if verdict.general_update && scripts.update.is_given() {
        chosen.push((Scripts::UPDATE.into(), &scripts.update));
    } else if verdict.general_update && scripts.create.is_given() && scope.ty.traits.repeats_create {
        chosen.push((Scripts::CREATE.into(), &scripts.create));
    }
    Ok(chosen)
}
