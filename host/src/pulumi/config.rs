//! The provider's configuration, in each of the forms that it arrives in.

use std::path::Path;

use super::proto::DiffResponse;
use super::{detailed_diff, wire};
use crate::decide::Action;
use crate::error::{Error, Failure, Result};
use crate::lifecycle::{Dialect, Setup};
use crate::policy::Policy;
use crate::schema::settings::PROVIDER;
use crate::schema::{Strictness, Type, comparable, conform};
use crate::value::{self, Value};

/// The keys that apply under the name `command`, where nothing is merged into a resource.
const UPSTREAM_KEYS: [&str; 5] = ["diff", "sandbox", "policy", "timeout", "triggers"];

/// Stack config, Node and Python send JSON text where YAML and Go send structures.
fn decode(given: &Value, dialect: Dialect) -> Value {
    let is_engines = |key: &str| key.starts_with("__") || ["version", "pluginDownloadURL"].contains(&key);
    // pulumi-command accepts any key, so a stack that moves over may have some.
    let ours = given
        .entries()
        .filter(|(key, _)| !is_engines(key) && (dialect == Dialect::Native || UPSTREAM_KEYS.contains(&key.as_str())));
    let parse = |(key, value): (&String, &Value)| {
        let is_structure = PROVIDER.field(key).is_some_and(|field| !matches!(field.ty, Type::Word | Type::Choice(..)));
        let json = value
            .as_str()
            .filter(|_| is_structure)
            .and_then(|text| serde_json::from_str::<serde_json::Value>(text).ok());
        let parsed = json.and_then(|json| wire::read_signatures(json.into()).ok());
        (key.clone(), parsed.map_or_else(|| value.clone(), |parsed| parsed.secret_if(value.is_secret())))
    };
    ours.map(parse).collect()
}

pub fn check(given: &Value, dialect: Dialect) -> (Value, Vec<Failure>) {
    let mut config = decode(given, dialect);
    let failures = conform(&PROVIDER, &mut config, Strictness::Partial);
    (config, failures)
}

pub fn setup(given: &Value, dialect: Dialect, project: &Path) -> Result<Setup> {
    let (defaults, failures) = check(given, dialect);
    if !failures.is_empty() {
        return Err(Error(
            failures.iter().map(|failure| format!("provider configuration: {failure}")).collect::<Vec<_>>().join("\n"),
        ));
    }
    let policies = Policy::load_all(&Vec::from_iter(defaults["policy"].as_str().map(|file| project.join(file))))?;
    Ok(Setup { dialect, defaults, policies, assets_are_hashed: true })
}

/// Only `triggers` replace the provider, since that replaces every resource of it. Any other change
/// must still be reported, or this run would be configured with the old values.
pub fn diff(old: &Value, new: &Value, ignored: &[value::Path], dialect: Dialect) -> DiffResponse {
    let [old, new] = [old, new].map(|given| comparable(&PROVIDER, &check(given, dialect).0));
    let new = value::restore(&old, &new, ignored);
    let changes = value::changes(&old, &new);
    let action =
        |change: &value::Change| if change.path.top() == "triggers" { Action::Replace } else { Action::Update };
    let overall = changes.iter().map(action).max().unwrap_or(Action::Keep);
    detailed_diff::response(overall, changes.iter().map(|change| (change, action(change))), &old, &new)
}
