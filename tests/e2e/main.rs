//! End-to-end tests, in one binary so that wasmtime is linked once.

mod changes;
mod chaos;
mod ci;
mod copies;
mod credentials;
mod deciding;
mod deletes;
mod diagnostics;
mod distribution;
mod endurance;
mod files;
mod hosts;
mod languages;
mod leaks;
mod learning;
mod lifecycle;
mod limits;
mod manual;
mod model;
mod packages;
mod plugins;
mod policy;
mod processes;
mod properties;
mod provider;
mod released;
mod released_format_2;
mod removals;
mod sandbox;
mod scripts;
mod sdks;
mod spellings;
mod ssh;
mod state;
mod story;
mod surroundings;
mod takeover;
mod unsettled;

use serde_json::{Value, json};

/// `base`, with each of `changes` merged in. A null removes a key.
fn with(base: &Value, changes: Value) -> Value {
    let Value::Object(changes) = changes else { return changes };
    let mut merged = base.as_object().cloned().unwrap_or_default();
    for (key, change) in changes {
        match with(&merged.remove(&key).unwrap_or_default(), change) {
            Value::Null => {}
            value => _ = merged.insert(key, value),
        }
    }
    merged.into()
}

/// A resource whose commands each append a line to `log`.
fn logging() -> Value {
    let note = |step: &str| format!("echo {step} $V >> log");
    json!({"create": note("create"), "update": note("update"), "delete": note("delete"), "environment": {"V": "1"}})
}

/// A resource of a Pulumi YAML program.
fn command(properties: Value, options: Value) -> Value {
    json!({"type": "wasmcmd:local:Command", "properties": properties, "options": options})
}

fn secret_env(name: &str) -> Value {
    json!({"$secretEnv": name})
}

fn puppet(settings: Value) -> Value {
    json!({"plugin": wasmcmd_tests::guest("test/puppet"), "settings": settings})
}

const NOTHING: [&str; 0] = [];
