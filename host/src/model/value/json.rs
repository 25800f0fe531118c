//! Values as the JSON that plugins, scripts and state files see.

use serde_json::{Value as Json, json};

use super::{Asset, Number, Value};

#[derive(Clone, Copy, PartialEq)]
pub enum Secrecy {
    /// A secret is `{"$secret": true}`.
    Hide,
    /// A secret is its value.
    Reveal,
}

impl Value {
    /// This value as JSON. An unknown is `{"$unknown": true}`, and an asset `{"$asset": HASH}`.
    pub fn to_json(&self, secrecy: Secrecy) -> Json {
        match self {
            _ if self.is_unknown() => json!({"$unknown": true}),
            Value::Null | Value::Unknown => Json::Null,
            Value::Bool(flag) => json!(flag),
            Value::Number(number) => number.to_json(),
            Value::Text(text) => json!(text),
            Value::List(items) => items.iter().map(|item| item.to_json(secrecy)).collect(),
            Value::Map(map) => map.iter().map(|(key, item)| (key.clone(), item.to_json(secrecy))).collect(),
            Value::Asset(asset) => json!({"$asset": asset.hash}),
            Value::Secret(secret) if secrecy == Secrecy::Hide || secret.forgotten_hash().is_some() => {
                json!({"$secret": true})
            }
            Value::Secret(secret) => secret.value.to_json(secrecy),
        }
    }

    /// Reads `{"$secret": VALUE}`, `{"$unknown": true}` and `{"$asset": HASH}` as what they stand for.
    pub fn read_markers(mut self) -> Value {
        self.edit_all(&mut |value| {
            let Value::Map(map) = value else { return };
            match (map.len(), map.first_key_value()) {
                (1, Some((key, inner))) if key == "$secret" => *value = inner.clone().into_secret(),
                (1, Some((key, _))) if key == "$unknown" => *value = Value::Unknown,
                (1, Some((key, Value::Text(hash)))) if key == "$asset" => {
                    *value = Asset::hash_only(hash.clone()).into()
                }
                _ => {}
            }
        });
        self
    }
}

impl From<Json> for Value {
    fn from(json: Json) -> Value {
        match json {
            Json::Null => Value::Null,
            Json::Bool(flag) => Value::Bool(flag),
            Json::Number(number) => Number::parse(number.as_str()).map_or(Value::Null, Value::Number),
            Json::String(text) => Value::Text(text),
            Json::Array(items) => items.into_iter().map(Value::from).collect(),
            Json::Object(map) => map.into_iter().map(|(key, item)| (key, Value::from(item))).collect(),
        }
    }
}
