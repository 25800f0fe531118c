//! A patch keeps, a minor version updates, and a major version or a downgrade replaces.

mod wasmcmd;

use wasmcmd::{Action, Plan, Snapshot, Value, context};

fn diff(_old: Snapshot, _new: Snapshot) -> Result<Plan, String> {
    let settings: serde_json::Value = serde_json::from_str(&context::settings()).map_err(|error| error.to_string())?;
    let path = settings["path"].as_str().unwrap_or("environment.VERSION");
    let change = context::changes().into_iter().find(|change| change.path == path);
    let (action, reason) = match change.map(|change| (change.before, change.after)) {
        Some((_, Some(Value::Unknown))) => (Action::Replace, "the new version is not known yet".into()),
        Some((Some(Value::Text(before)), Some(Value::Text(after)))) => {
            let (action, kind) = match (parse(&before)?, parse(&after)?) {
                (old, new) if new < old => (Action::Replace, "downgrade"),
                (old, new) if new[0] > old[0] => (Action::Replace, "major bump"),
                (old, new) if new[1] > old[1] => (Action::Update, "minor bump"),
                _ => (Action::Keep, "patch bump"),
            };
            (action, format!("{kind}: {before} → {after}"))
        }
        Some((Some(_), Some(_))) => return Err(format!("{path} must be text; if it is secret, allow `secrets`")),
        _ => return Ok(Plan::new(Action::Abstain, "")),
    };
    Ok(Plan::new(action, reason).path(path))
}

/// `1.2.3`, `v1.2` or `1.2.3-rc1`.
fn parse(version: &str) -> Result<[u32; 3], String> {
    let core = version.strip_prefix('v').unwrap_or(version).split(['-', '+']).next().unwrap_or_default();
    match core.split('.').map(str::parse).collect::<Result<Vec<u32>, _>>() {
        Ok(parts) if parts.len() <= 3 => Ok([0, 1, 2].map(|index| parts.get(index).copied().unwrap_or(0))),
        _ => Err(format!("not a version: {version}")),
    }
}
