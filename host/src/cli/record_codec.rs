//! A record as the state file holds it: a secret's variable and salted hash, never its value. A secret output
//! is encrypted, or without a key left out.

use std::collections::{BTreeSet, HashMap};

use serde_json::{Value as Json, json};

use super::sealing::StateKey;
use super::secret_env::SECRET_KEY;
use crate::digest::sha256;
use crate::inputs::{DeciderInput, Deciding, Observations, Running, Sandbox, SecretOutputs, Stability};
use crate::lifecycle::observation::{fingerprint, fingerprint_key};
use crate::lifecycle::{Record, Registered};
use crate::policy::Policy;
use crate::schema::{Field, Object, Schema};
use crate::value::{Asset, Secrecy, Secret, Value};

/// The outputs that are kept as a keyed hash when they hold a secret, each with the key that it is stored under.
const HASHED_OUTPUTS: [(&str, &str); 2] =
    [(Observations::OBSERVED, "observedHash"), (Observations::DRIFT, "driftHash")];
/// The inputs that a reader of the first format doesn't know.
const LATER_INPUTS: [&str; 3] = [Running::CREDENTIALS, Stability::STABLE_OUTPUTS, SecretOutputs::SECRET_OUTPUTS];
/// The kinds that it doesn't know.
const LATER_KINDS: [&str; 1] = ["remote:CopyFromRemote"];
/// The key of a map that holds an encrypted secret.
const SEALED_KEY: &str = "$sealed";
/// In a file's name, `NAME=HASH` between two of these stands for a secret. No real name holds one.
const GAP: char = '\0';
/// Before a gap's `NAME`, says that it stands for only the last part of a secret path, which is what a copy is named.
const LAST_PART: char = '/';
/// A shorter secret is not looked for in names, as it isn't masked either.
const MIN_SOUGHT_LEN: usize = 4;

/// Writes records for one state, and reads them back.
pub struct RecordCodec<'a> {
    /// The state's own salt, so that equal secrets in two states hash differently.
    salt: String,
    /// The file's variables and their values, by hash. A secret is looked for here after its own was renamed.
    variables: HashMap<String, (String, String)>,
    /// These bound which variables are read.
    policies: &'a [Policy],
    /// Encrypts the secrets that no variable holds.
    pub key: Option<StateKey>,
}

/// A record, ready to be stored.
pub struct Encoded {
    /// What the state holds.
    pub json: Json,
    /// Whether a reader of the first format would misread it.
    pub is_extended: bool,
    /// Whether it can be read whole only with the state's key.
    pub is_sealed: bool,
}

/// The part of a secret that would show in a file's name.
fn as_in_a_name(secret: &str) -> &str {
    secret.trim().trim_start_matches(['.', '/', '~']).trim_end_matches('/')
}

fn last_part(path: &str) -> &str {
    path.rsplit('/').next().unwrap_or(path)
}

impl<'a> RecordCodec<'a> {
    /// The codec for a state with this `salt`, and a file whose secrets come from the variables `names`.
    pub fn new(salt: String, key: Option<StateKey>, names: &BTreeSet<String>, policies: &'a [Policy]) -> Self {
        let mut codec = RecordCodec { salt, variables: HashMap::new(), policies, key };
        let values = names.iter().rev().filter_map(|name| Some((name.clone(), codec.variable(name)?)));
        codec.variables = values.map(|(name, text)| (codec.hash(&text), (name, text))).collect();
        codec
    }

    fn variable(&self, name: &str) -> Option<String> {
        std::env::var(name).ok().filter(|_| self.policies.iter().all(|policy| policy.check_secret_env(name).is_ok()))
    }

    fn hash(&self, text: &str) -> String {
        sha256(format!("{}{text}", self.salt))
    }

    /// Encodes `record`. An output that holds a secret is encrypted, left out, or kept as a hash.
    pub fn encode(&self, kind: &Registered, record: &Record) -> Encoded {
        let (is_public, mut kept) =
            (kind.kind.outputs_are_public(record), Record { unsettled: None, ..record.clone() });
        for (key, stored_key) in HASHED_OUTPUTS.into_iter().filter(|(key, _)| record.outputs[key].is_secret()) {
            let printed = kept.outputs.take(key);
            let text = printed.as_str().unwrap_or_default();
            let is_hash = fingerprint_key(&printed).is_some();
            kept.outputs.set(stored_key, if is_hash { text.into() } else { fingerprint(&self.salt, text) });
        }
        if let Value::Map(outputs) = &mut kept.outputs {
            let can_seal = |value: &Value| self.key.is_some() && !value.any(&|each| matches!(each, Value::Asset(_)));
            outputs.retain(|_, value| is_public || !value.has_secret() || can_seal(value));
            for output in outputs.values_mut().filter(|_| !is_public) {
                output.edit_all(&mut |value| {
                    if let Value::Secret(secret) = value {
                        secret.variable = Some(Secret::OUTPUT.into());
                    }
                });
            }
        }
        let mut stored = kept.into_stored();
        let has_gaps = self.take_secrets_out_of_names(&kind.schema, &mut stored);
        let denies = !record.inputs[Running::SANDBOX][Sandbox::DENY].is_null();
        let has_occasions = record.inputs[Deciding::DIFF].items().iter().any(|each| !each[DeciderInput::ON].is_null());
        let is_sealed = stored.any(&|each| matches!(each, Value::Secret(secret) if secret.is_from_output()));
        let is_extended = has_gaps
            || denies
            || has_occasions
            || is_sealed
            || record.is_imported
            || LATER_KINDS.contains(&kind.schema.token())
            || LATER_INPUTS.iter().any(|key| !record.inputs[key].is_null());
        Encoded { json: self.encode_value(&stored), is_extended, is_sealed }
    }

    /// Puts gaps for secrets into the keys that are files' names. Returns whether there were any.
    fn take_secrets_out_of_names(&self, schema: &Schema, stored: &mut Value) -> bool {
        let mut has_gaps = false;
        edit_names(schema, stored, |mut name| {
            let all = || self.variables.iter().map(|(hash, (variable, text))| (hash, variable, as_in_a_name(text)));
            let last_parts =
                all().map(|(hash, variable, text)| (hash, format!("{LAST_PART}{variable}"), last_part(text)));
            let sought = all().map(|(hash, variable, text)| (hash, variable.clone(), text)).chain(last_parts);
            for (hash, variable, text) in sought.filter(|(.., text)| text.len() >= MIN_SOUGHT_LEN) {
                let gap = || format!("{GAP}{variable}={hash}{GAP}");
                if name.split(GAP).step_by(2).any(|part| part.contains(text)) {
                    let parts = name.split(GAP).enumerate();
                    let filled =
                        parts.map(|(at, part)| if at % 2 == 0 { part.replace(text, &gap()) } else { part.into() });
                    (name, has_gaps) = (filled.collect::<Vec<_>>().join(&GAP.to_string()), true);
                }
            }
            Some(name)
        });
        has_gaps
    }

    /// A file's name with the secrets in its gaps. `None` if one of them has changed since.
    fn fill_gaps(&self, name: &str) -> Option<String> {
        let fill = |(at, part): (usize, &str)| {
            let Some((variable, hash)) = part.split_once('=').filter(|_| at % 2 == 1) else { return Some(part.into()) };
            let is_part = variable.starts_with(LAST_PART);
            let secret = Some(self.recall(variable.trim_start_matches(LAST_PART), hash, false))
                .filter(|secret| secret.forgotten_hash().is_none())?;
            secret.value.as_str().map(as_in_a_name).map(|text| if is_part { last_part(text) } else { text }.to_string())
        };
        name.split(GAP).enumerate().map(fill).collect()
    }

    /// Encodes any value.
    pub fn encode_value(&self, value: &Value) -> Json {
        match value {
            Value::Secret(secret) => match &secret.variable {
                Some(source) if secret.is_from_output() => {
                    let seal = |key: &StateKey| key.seal(&secret.value.to_json(Secrecy::Reveal).to_string());
                    let sealed = secret.forgotten_hash().map(String::from).or_else(|| seal(self.key.as_ref()?));
                    json!({SEALED_KEY: sealed, "from": source})
                }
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
        let mut all =
            stored.as_object().map(|map| self.decode_map(map, Some(&schema.inputs), false)).unwrap_or_default();
        edit_names(schema, &mut all, |name| self.fill_gaps(&name));
        for (key, stored_key) in HASHED_OUTPUTS.into_iter().filter(|(key, _)| schema.declares(key)) {
            let hash = all.take(stored_key);
            if !hash.is_null() && all[key].is_null() {
                all.set(key, hash.into_secret());
            }
        }
        Record::from_stored(schema, all)
    }

    /// The configuration of a package in `stored`, with each secret read from its variable again.
    pub fn decode_config(&self, declared: &Object, stored: &Json) -> Value {
        stored.as_object().map(|map| self.decode_map(map, Some(declared), false)).unwrap_or_default()
    }

    fn decode_map(
        &self,
        map: &serde_json::Map<String, Json>,
        declared: Option<&Object>,
        are_credentials: bool,
    ) -> Value {
        let decode = |key: &str, item| {
            let field = declared.and_then(|object| object.field(key));
            let is_credential = field.map_or(are_credentials, is_credential);
            self.decode_value(item, field, is_credential)
        };
        map.iter().map(|(key, item)| (key.strip_prefix('$').unwrap_or(key), decode(key, item))).collect()
    }

    /// `field` is the declaration of this value, if it has one of its own.
    fn decode_value(&self, stored: &Json, field: Option<&Field>, is_credential: bool) -> Value {
        match stored {
            Json::Array(items) => items.iter().map(|item| self.decode_value(item, None, false)).collect(),
            Json::Object(map) if map.contains_key(SEALED_KEY) => Value::Secret(Box::new(self.unseal(stored))),
            Json::Object(map) => match (stored[SECRET_KEY].as_str(), map.get("$secret"), stored["$asset"].as_str()) {
                (Some(name), ..) => {
                    let hash = stored["hash"].as_str().unwrap_or_default();
                    Value::Secret(Box::new(self.recall(name, hash, is_credential)))
                }
                (_, Some(inner), _) => self.decode_value(inner, field, is_credential).into_secret(),
                (.., Some(hash)) => Asset::hash_only(hash.into()).into(),
                _ => self.decode_map(map, field.and_then(|field| field.ty.as_object()), is_credential),
            },
            plain => plain.clone().into(),
        }
    }

    /// An encrypted secret. Without the right key, all that is known of it is its encrypted text.
    fn unseal(&self, stored: &Json) -> Secret {
        let (sealed, source) =
            (stored[SEALED_KEY].as_str().unwrap_or_default(), stored["from"].as_str().unwrap_or(Secret::OUTPUT));
        let opened = self.key.as_ref().and_then(|key| serde_json::from_str::<Json>(&key.open(sealed)?).ok());
        opened.map_or_else(|| Secret::forgotten(source, sealed), |json| Secret::from_source(json.into(), source))
    }

    /// Whether every encrypted secret in `stored` can be read.
    pub fn opens(&self, stored: &Json) -> bool {
        match stored {
            Json::Object(map) if map.contains_key(SEALED_KEY) => self.unseal(stored).forgotten_hash().is_none(),
            Json::Object(map) => map.values().all(|each| self.opens(each)),
            Json::Array(items) => items.iter().all(|each| self.opens(each)),
            _ => true,
        }
    }

    /// The secret with this hash, from whichever variable has it now. A credential is taken
    /// from its variable whatever that holds: a new password reaches the same host.
    fn recall(&self, name: &str, hash: &str, is_credential: bool) -> Secret {
        let own = self.variable(name).filter(|text| is_credential || self.hash(text) == hash);
        match own.map(|text| (name.to_string(), text)).or_else(|| self.variables.get(hash).cloned()) {
            Some((name, text)) => Secret::from_source(text.into(), &name),
            None => Secret::forgotten(name, hash),
        }
    }
}

/// Whether a new value of this field serves as well as the recorded one. A package's secret inputs say what the
/// thing is. Of a secret object, such as a connection, only the secret fields count.
fn is_credential(field: &Field) -> bool {
    field.is.secret && if field.is.foreign { field.is.bookkeeping } else { field.ty.as_object().is_none() }
}

/// Passes through `edit` the keys of each secret map that we, not the user, filled. `None` drops an entry.
fn edit_names(schema: &Schema, stored: &mut Value, mut edit: impl FnMut(String) -> Option<String>) {
    let Value::Map(all) = stored else { return };
    let is_ours = |key: &str| schema.inputs.field(key).is_none_or(|field| field.is.computed);
    for (_, value) in all.iter_mut().filter(|(key, value)| value.is_secret() && is_ours(key)) {
        if let Value::Map(map) = value.plain_mut() {
            *map = std::mem::take(map).into_iter().filter_map(|(name, item)| Some((edit(name)?, item))).collect();
        }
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
        let registry = kinds::built_in();
        let kind = registry.find(Role::Resource, token).unwrap();
        let codec = RecordCodec::new("salt".into(), None, &[VARIABLE.into()].into(), &[]);
        let stored = codec.encode(kind, record).json;
        (stored.clone(), codec.decode(&kind.schema, &stored))
    }

    /// Cargo sets this for a test, so it stands for a variable that the user has exported.
    const VARIABLE: &str = "CARGO_PKG_NAME";

    fn from_variable(text: &str) -> Value {
        Secret::from_source(text.into(), VARIABLE).into()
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

    #[test]
    fn a_file_that_is_named_after_a_secret_comes_back_from_a_state_that_lacks_it() {
        let files = Value::from_iter([(format!("a/{0}-{0}.key", env!("CARGO_PKG_NAME")), "hash".into())]);
        let record = Record::new(Value::from_iter([("files", files.into_secret())]));
        let (stored, back) = through_the_state(kinds::DEFAULT, &record);
        assert!(!stored.to_string().contains(env!("CARGO_PKG_NAME")) && back == record, "{stored}");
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
