//! A record as the state file holds it: a secret's variable and salted hash, never its value.

use std::collections::BTreeSet;

use serde_json::{Value as Json, json};

use super::file::SECRET_KEY;
use crate::digest::sha256;
use crate::lifecycle::{Record, Registered};
use crate::policy::Policy;
use crate::schema::{Field, Object, Schema};
use crate::value::{Asset, Secrecy, Secret, Value};

/// Writes records for one state, and reads them back.
pub struct RecordCodec<'a> {
    /// The state's own salt, so that equal secrets in two states hash differently.
    pub salt: String,
    /// The file's variables, among which a secret is looked for after its own was renamed.
    pub other_names: &'a BTreeSet<String>,
    /// These bound which variables are read.
    pub policies: &'a [Policy],
}

impl RecordCodec<'_> {
    fn hash(&self, text: &str) -> String {
        sha256(format!("{}{text}", self.salt))
    }

    /// The JSON for `record`. An output that holds a secret is left out.
    pub fn encode(&self, kind: &Registered, record: &Record) -> Json {
        let is_public = kind.kind.outputs_are_public(record);
        let outputs = record.outputs.entries().filter(|(_, value)| is_public || !value.has_secret());
        record.inputs.entries().chain(outputs).map(|(key, value)| (key, self.encode_value(value))).collect()
    }

    fn encode_value(&self, value: &Value) -> Json {
        match value {
            Value::Secret(secret) => match &secret.variable {
                Some(name) => json!({SECRET_KEY: name, "hash": self.hash_of(secret)}),
                // Secret by its place, such as a connection: it was written in the file in clear.
                None => json!({"$secret": self.encode_value(&secret.value)}),
            },
            Value::List(items) => items.iter().map(|item| self.encode_value(item)).collect(),
            // The user's own keys must not pass for the markers here, so a leading `$` is doubled.
            Value::Map(map) => {
                let escape = |key: &String| if key.starts_with('$') { format!("${key}") } else { key.clone() };
                map.iter().map(|(key, item)| (escape(key), self.encode_value(item))).collect()
            }
            plain => plain.to_json(Secrecy::Hide),
        }
    }

    fn hash_of(&self, secret: &Secret) -> String {
        match (secret.forgotten_hash(), secret.value.as_str()) {
            (Some(hash), _) => hash.into(),
            (None, Some(text)) => self.hash(text),
            (None, None) => self.hash(&secret.value.to_json(Secrecy::Reveal).to_string()),
        }
    }

    /// The record in `stored`, with each secret read from its variable again.
    pub fn decode(&self, schema: &Schema, stored: &Json) -> Record {
        let entries = stored.as_object().map(|map| self.decode_map(map, Some(&schema.inputs)));
        Record::from_stored(schema, entries.unwrap_or_default())
    }

    fn decode_map(&self, map: &serde_json::Map<String, Json>, declared: Option<&Object>) -> Value {
        let decode = |key: &str, item| self.decode_value(item, declared.and_then(|object| object.field(key)));
        map.iter().map(|(key, item)| (key.strip_prefix('$').unwrap_or(key), decode(key, item))).collect()
    }

    /// `field` is the declaration of this value, if it has one of its own.
    fn decode_value(&self, stored: &Json, field: Option<&Field>) -> Value {
        match stored {
            Json::Array(items) => items.iter().map(|item| self.decode_value(item, None)).collect(),
            Json::Object(map) => match (stored[SECRET_KEY].as_str(), map.get("$secret"), stored["$asset"].as_str()) {
                (Some(name), ..) => {
                    let is_credential = field.is_some_and(|field| field.is.secret);
                    Value::Secret(Box::new(self.recall(
                        name,
                        stored["hash"].as_str().unwrap_or_default(),
                        is_credential,
                    )))
                }
                (_, Some(inner), _) => self.decode_value(inner, field).into_secret(),
                (.., Some(hash)) => Asset::hash_only(hash.into()).into(),
                _ => self.decode_map(map, field.and_then(|field| field.ty.as_object())),
            },
            plain => plain.clone().into(),
        }
    }

    /// The secret with this hash, from whichever variable has it now. A login credential is taken
    /// from its variable whatever that holds: a new password reaches the same host.
    fn recall(&self, name: &str, hash: &str, is_credential: bool) -> Secret {
        let allowed = |name: &&str| self.policies.iter().all(|policy| policy.check_secret_env(name).is_ok());
        let names = [name].into_iter().chain(self.other_names.iter().map(String::as_str)).filter(allowed);
        let mut values = names.filter_map(|name| Some((name, std::env::var(name).ok()?)));
        let found = values.find(|(found, text)| self.hash(text) == hash || (is_credential && *found == name));
        found.map_or_else(
            || Secret::forgotten(name, hash),
            |(name, text)| Secret { value: text.into(), variable: Some(name.into()) },
        )
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::kinds;
    use crate::schema::Role;
    use crate::testing::{seeded, value, values};

    /// The JSON that stores `record`, and the record that is read back from it.
    fn through_the_state(token: &str, record: &Record) -> (Json, Record) {
        let (registry, other_names) = (kinds::built_in(), BTreeSet::new());
        let kind = registry.find(Role::Resource, token).unwrap();
        let codec = RecordCodec { salt: "salt".into(), other_names: &other_names, policies: &[] };
        let stored = codec.encode(kind, record);
        (stored.clone(), codec.decode(&kind.schema, &stored))
    }

    /// Cargo sets this for a test, so it stands for a variable that the user has exported.
    const VARIABLE: &str = "CARGO_PKG_NAME";

    fn from_variable(text: &str) -> Value {
        Value::Secret(Box::new(Secret { value: text.into(), variable: Some(VARIABLE.into()) }))
    }

    #[test]
    fn a_secret_is_stored_as_a_hash_and_comes_back_only_while_its_variable_holds_it() {
        for (text, forgotten) in [(env!("CARGO_PKG_NAME"), None), ("rotated since", Some(VARIABLE))] {
            let record = Record::new(Value::from_iter([("stdin", from_variable(text))]));
            let (stored, back) = through_the_state(kinds::DEFAULT, &record);
            assert_eq!(stored, json!({"stdin": {SECRET_KEY: VARIABLE, "hash": sha256(format!("salt{text}"))}}));
            assert_eq!((back.inputs.forgotten_variable(), back == record), (forgotten, forgotten.is_none()));
        }
    }

    #[test]
    fn a_password_may_rotate_and_a_host_may_not() {
        for (key, forgotten) in [("password", None), ("host", Some(VARIABLE))] {
            let connection = Value::from_iter([(key, from_variable("rotated since"))]).into_secret();
            let (_, back) =
                through_the_state("remote:Command", &Record::new(Value::from_iter([("connection", connection)])));
            assert_eq!(back.inputs.forgotten_variable(), forgotten, "{key}");
        }
    }

    #[test]
    fn a_secret_output_is_left_out() {
        let record = Record { outputs: value!({"stdout": {"$secret": "a"}, "stderr": "b"}), ..Record::new(value!({})) };
        assert_eq!(through_the_state(kinds::DEFAULT, &record).0, json!({"stderr": "b"}));
    }

    proptest! {
        #![proptest_config(seeded())]

        #[test]
        fn inputs_come_back_whole_even_under_keys_that_look_like_markers(
            inner in values(),
            key in r"\${0,2}(secret|secretEnv|asset)",
        ) {
            let record = Record::new(Value::from_iter([("triggers", Value::from_iter([(key, inner)]))]));
            prop_assert_eq!(through_the_state(kinds::DEFAULT, &record).1.inputs, record.inputs);
        }
    }
}
