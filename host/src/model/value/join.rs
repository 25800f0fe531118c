//! One text made of several values.

use super::{Secrecy, Secret, Value};

impl Value {
    /// The key of a map that stands for its list, joined.
    pub const JOIN_KEY: &str = "$join";

    /// A single value as text: text as it is, and anything else as JSON.
    pub fn spelled(&self) -> String {
        self.to_text().unwrap_or_else(|| self.to_json(Secrecy::Reveal).to_string())
    }

    /// The `parts` as one text. It is secret if one of them is, and unknown if one of them is.
    pub fn joined(parts: Vec<Value>) -> Value {
        if parts.contains(&Value::Unknown) {
            return Value::Unknown;
        }
        let text: String = parts.iter().map(Value::spelled).collect();
        if !parts.iter().any(Value::is_secret) {
            return text.into();
        }
        let secret = match parts.iter().find_map(Value::forgotten_variable) {
            Some(variable) => Secret::forgotten(variable, &text),
            None if parts.iter().any(Value::is_unknown) => Secret::from_source(Value::Unknown, Value::JOIN_KEY),
            None => Secret::from_source(text.into(), Value::JOIN_KEY),
        };
        Secret { parts, ..secret }.into()
    }
}
