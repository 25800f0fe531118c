//! End-to-end tests, in one binary so that wasmtime is linked once.

mod ci;
mod deletes;
mod diagnostics;
mod docs_examples;
mod hosts;
mod inputs;
mod lifecycle;
mod packages;
mod plugins;
mod policy;
mod pulumi;
mod recovery;
mod sandbox;
mod secrets;
mod state;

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
