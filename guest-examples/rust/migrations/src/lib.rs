//! The decider of the PostgreSQL package's `Migrations`: a file that has run may be neither edited nor removed.

mod wasmcmd;

use std::collections::BTreeMap;

use serde_json::Value as Json;
use wasmcmd::{Action, Plan, Snapshot};

/// The digest of each watched file, by its own name, so that moving their folder changes none.
fn migrations(inputs: &Json) -> BTreeMap<&str, &Json> {
    let files = inputs["files"].as_object().into_iter().flatten();
    files.map(|(path, digest)| (path.rsplit('/').next().unwrap_or(path), digest)).collect()
}

fn diff(old: Snapshot, new: Snapshot) -> Result<Plan, String> {
    let parse = |side: &Snapshot| serde_json::from_str::<Json>(&side.inputs).map_err(|error| error.to_string());
    let (old, new) = (parse(&old)?, parse(&new)?);
    // In another database nothing has run. What isn't known yet is asked about again.
    if old["database"] != new["database"] || new["files"]["$unknown"] == true {
        return Ok(Plan::new(Action::Abstain, ""));
    }
    let (applied, wanted) = (migrations(&old), migrations(&new));
    if let Some((name, _)) = applied.iter().find(|(name, digest)| wanted.get(*name) != Some(digest)) {
        let fate = if wanted.contains_key(name) { "edited" } else { "removed" };
        let reason = format!("{name} has already run, and was {fate}. Add a new migration instead");
        return Ok(Plan::new(Action::Refuse, reason));
    }
    let added: Vec<&str> = wanted.keys().copied().filter(|name| !applied.contains_key(name)).collect();
    Ok(match added[..] {
        [] => Plan::new(Action::Abstain, ""),
        _ => Plan::new(Action::Update, format!("new: {}", added.join(", "))).path("files"),
    })
}
