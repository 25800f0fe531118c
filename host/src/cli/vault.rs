//! A record as the state file holds it: a secret's reference and salted hash, never its value.

use std::collections::BTreeSet;

use serde_json::{Value as Json, json};

use super::file::SECRET_KEY;
use crate::digest::sha256;
use crate::policy::Policy;
use crate::schema::connection::CREDENTIALS;
use crate::schema::resources::Kind;
use crate::value::{Asset, Secrecy, Secret, Value};

pub struct Vault<'a> {
    pub salt: String,
    /// Where a secret may be found after its variable was renamed.
    pub other_names: &'a BTreeSet<String>,
    pub policies: &'a [Policy],
}

impl Vault<'_> {
    fn hash(&self, text: &str) -> String {
        sha256(format!("{}{text}", self.salt))
    }

    pub fn seal(&self, kind: Kind, record: &Value) -> Json {
        // A copy's outputs hold paths and digests, without which it could delete nothing.
        let is_manifest = kind.is_copy() && !record["remotePath"].is_secret();
        let kept = record
            .entries()
            .filter(|(key, value)| is_manifest || kind.inputs().field(key).is_some() || !value.has_secret());
        kept.map(|(key, value)| (key, self.seal_value(value))).collect()
    }

    fn seal_value(&self, value: &Value) -> Json {
        match value {
            Value::Secret(secret) => match &secret.origin {
                Some(name) => {
                    let spelled = || {
                        self.hash(
                            &secret
                                .value
                                .to_text()
                                .unwrap_or_else(|| secret.value.to_json(Secrecy::Reveal).to_string()),
                        )
                    };
                    json!({SECRET_KEY: name, "hash": secret.forgotten_hash().map_or_else(spelled, String::from)})
                }
                // Secret by its place, such as a connection: it was written in the file in clear.
                None => json!({"$secret": self.seal_value(&secret.value)}),
            },
            Value::List(items) => items.iter().map(|item| self.seal_value(item)).collect(),
            // The user's own keys must not pass for the markers here.
            Value::Map(map) => map
                .iter()
                .map(|(key, item)| {
                    (if key.starts_with('$') { format!("${key}") } else { key.clone() }, self.seal_value(item))
                })
                .collect(),
            plain => plain.to_json(Secrecy::Hide),
        }
    }

    pub fn open(&self, stored: &Json) -> Value {
        self.open_value(stored, false, false)
    }

    fn open_value(&self, stored: &Json, in_connection: bool, is_credential: bool) -> Value {
        match stored {
            Json::Array(items) => items.iter().map(|item| self.open_value(item, false, false)).collect(),
            Json::Object(map) => match (stored[SECRET_KEY].as_str(), map.get("$secret"), stored["$asset"].as_str()) {
                (Some(name), ..) => Value::Secret(Box::new(self.recall(
                    name,
                    stored["hash"].as_str().unwrap_or_default(),
                    is_credential,
                ))),
                (_, Some(inner), _) => self.open_value(inner, in_connection, is_credential).into_secret(),
                (.., Some(hash)) => Asset::hash_only(hash.into()).into(),
                _ => {
                    let open = |key: &str, item| {
                        self.open_value(
                            item,
                            in_connection || key == "connection",
                            in_connection && CREDENTIALS.contains(&key),
                        )
                    };
                    map.iter().map(|(key, item)| (key.strip_prefix('$').unwrap_or(key), open(key, item))).collect()
                }
            },
            plain => plain.clone().into(),
        }
    }

    /// A login credential may rotate: the new one reaches the same host.
    fn recall(&self, name: &str, hash: &str, is_credential: bool) -> Secret {
        let allowed = |name: &&str| self.policies.iter().all(|policy| policy.check_secret_env(name).is_ok());
        let names = [name].into_iter().chain(self.other_names.iter().map(String::as_str)).filter(allowed);
        let mut values = names.filter_map(|name| Some((name, std::env::var(name).ok()?)));
        let found = values.find(|(found, text)| self.hash(text) == hash || (is_credential && *found == name));
        found.map_or_else(
            || Secret::forgotten(name, hash),
            |(name, text)| Secret { value: text.into(), origin: Some(name.into()) },
        )
    }
}
