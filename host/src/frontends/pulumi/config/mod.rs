//! The provider's configuration, in each of the forms that it arrives in.

mod calls;
mod packaged;

use std::path::Path;

use super::dialect::Dialect;
use super::proto::DiffResponse;
use super::{detailed_diff, wire};
use crate::config::policy::Policy;
use crate::decide::Action;
use crate::inputs::{ProviderSettings, provider_object};
use crate::kinds::package::is_config_text;
use crate::model::{Completeness, Declared, Mistake, Object, Result, Value, comparable, conform, list_mistakes, value};
use crate::provider::Config;

/// Our own keys of the configuration, as structures. Stack config, Node and Python send JSON text
/// where YAML and Go send structures.
pub fn decode(given: &Value, object: &Object, is_read: impl Fn(&str) -> bool) -> Value {
    let is_engines = |key: &str| key.starts_with("__") || ["version", "pluginDownloadURL"].contains(&key);
    let ours = given.entries().filter(|(key, _)| !is_engines(key) && is_read(key));
    let parse = |(key, value): (&String, &Value)| {
        let is_structure = object.field(key).is_some_and(|field| !is_config_text(&field.ty));
        let json = match value.as_str() {
            Some(text) if is_structure => serde_json::from_str::<serde_json::Value>(text).ok(),
            _ => None,
        };
        let parsed = json.and_then(|json| wire::read_signatures(json.into()).ok());
        (key.clone(), parsed.map_or_else(|| value.clone(), |parsed| parsed.secret_if(value.is_secret())))
    };
    ours.map(parse).collect()
}

/// The configuration in its declared form, and the mistakes in it.
pub fn check(given: &Value, dialect: Dialect) -> (Value, Vec<Mistake>) {
    let mut config = decode(given, provider_object(), |key| dialect.reads_config(key));
    let mistakes = conform(provider_object(), &mut config, Completeness::Partial);
    (config, mistakes)
}

/// What the configuration asks of the provider, with its policies loaded.
pub fn apply(given: &Value, dialect: Dialect, project: &Path) -> Result<Config> {
    let (config, mistakes) = check(given, dialect);
    if !mistakes.is_empty() {
        return Err(list_mistakes(&mistakes, |mistake| format!("provider configuration: {mistake}")));
    }
    let own_policy = ProviderSettings::from_value(&config).policy.map(|file| project.join(file));
    Ok(dialect.configure(config, Policy::load_all(own_policy.as_slice())?))
}

/// Answers DiffConfig. Only `triggers` replace the provider, since that replaces every resource of it. Any other change
/// must still be reported, or this run would be configured with the old values.
pub fn diff(old: &Value, new: &Value, ignored: &[value::Path], dialect: Dialect) -> DiffResponse {
    let [old, new] = [old, new].map(|given| comparable(provider_object(), &check(given, dialect).0));
    let new = value::restore(&old, &new, ignored);
    let changes = value::changes(&old, &new);
    let action = |change: &value::Change| {
        if change.path.top() == ProviderSettings::TRIGGERS { Action::Replace } else { Action::Update }
    };
    let overall = changes.iter().map(action).max().unwrap_or(Action::Keep);
    detailed_diff::response(overall, changes.iter().map(|change| (change, action(change))), &old, &new)
}
