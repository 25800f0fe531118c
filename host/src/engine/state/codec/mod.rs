//! A record as the state file holds it: a secret's variable and salted hash, never its value. A secret output
//! is encrypted. Without a key it is stored with [gaps](self::gaps) for its secrets, or else noted as missing.

mod gaps;

use std::cell::{OnceCell, RefCell};
use std::collections::{BTreeMap, BTreeSet, HashMap};

use serde_json::{Value as Json, json};

use self::gaps::GAP;
use super::sealing::{KEY_ADVICE, StateKey};
use super::upgrade;
use crate::config::policy::Policy;
use crate::engine::withheld::STATE_KEY;
use crate::inputs::{Observations, Running, Sandbox};
use crate::kinds::Watching;
use crate::model::digest::sha256;
use crate::model::schema::{DEFAULTS_KEY, Declared, Field, Object, Schema};
use crate::model::{Asset, Content, Path, Result, Secrecy, Secret, Value, bail};
use crate::output::mask::Secrets;
use crate::provider::record::missing::MissingValue;
use crate::provider::record::observation::{fingerprint, fingerprint_key};
use crate::provider::{Record, ResourceType};

/// The outputs that are kept as a keyed hash when they hold a secret, each with the key that it is stored under.
const HASHED_OUTPUTS: [(&str, &str); 2] =
    [(Observations::OBSERVED, "observedHash"), (Observations::DRIFT, "driftHash")];
const SEALED_KEY: &str = "$sealed";
/// Stands for the variable of a secret that was written in the file, and is stored encrypted.
const WRITTEN: &str = "WASMCMD_STATE_KEY";
const GAPPED_KEY: &str = "$gapped";
/// Before a gap's `NAME`, says that it stands for only the last part of a secret path, which is what a copy is named.
const LAST_PART: char = '/';
/// A shorter secret is not looked for in names, as it isn't masked either.
const MIN_SOUGHT_LEN: usize = 4;

/// Writes records for one state, and reads them back.
pub struct RecordCodec<'a> {
    /// The state's own salt, so that equal secrets in two states hash differently.
    salt: String,
    /// The variables that are known to hold secrets, and their values, by hash: the file's, and those that a record
    /// has named. A secret is looked for here after its own was renamed.
    variables: RefCell<BTreeMap<String, (String, String)>>,
    /// The value of every variable that may be read, by hash. Here a user can supply an old value, under any name.
    environment: OnceCell<HashMap<String, String>>,
    policies: &'a [Policy],
    /// Encrypts the secrets that no variable holds.
    pub key: Option<StateKey>,
}

pub struct Encoded {
    /// What the state holds.
    pub json: Json,
    /// Whether it can be read whole only with the state's key.
    pub is_sealed: bool,
}

/// The user's own keys must not pass for the markers here, so a leading `$` is doubled.
fn escape_key(key: &str) -> String {
    if key.starts_with('$') { format!("${key}") } else { key.into() }
}

fn is_texts(kind: &ResourceType, key: &str) -> bool {
    key == Watching::TEXTS && kind.schema.declares(key)
}

/// The files of `watchText` that hold a secret.
fn secret_texts<'v>(kind: &ResourceType, inputs: &'v Value) -> impl Iterator<Item = (&'v String, &'v Value)> {
    let texts = if is_texts(kind, Watching::TEXTS) { &inputs[Watching::TEXTS] } else { &Value::Null };
    texts.entries().filter(|(_, text)| text.is_secret())
}

fn as_in_a_name(secret: &str) -> &str {
    secret.trim().trim_start_matches(['.', '/', '~']).trim_end_matches('/')
}

fn last_part(path: &str) -> &str {
    path.rsplit('/').next().unwrap_or(path)
}

impl<'a> RecordCodec<'a> {
    /// The codec for a state with this `salt`, and a file whose secrets come from the variables `names`.
    pub fn new(salt: String, key: Option<StateKey>, names: &BTreeSet<String>, policies: &'a [Policy]) -> Self {
        let codec = RecordCodec { salt, variables: RefCell::default(), environment: OnceCell::new(), policies, key };
        let values = names.iter().rev().filter_map(|name| Some((name.clone(), codec.variable(name)?)));
        codec.variables.replace(values.map(|(name, text)| (codec.hash(&text), (name, text))).collect());
        codec
    }

    fn variable(&self, name: &str) -> Option<String> {
        self.policies.iter().try_for_each(|policy| policy.check_secret_env(name)).ok()?;
        std::env::var(name).ok()
    }

    fn hash(&self, text: &str) -> String {
        sha256(format!("{}{text}", self.salt))
    }

    /// Encodes `record`. An output that holds a secret is encrypted, given gaps, left out, or kept as a hash.
    pub fn encode(&self, kind: &ResourceType, record: &Record) -> Encoded {
        let is_public = kind.abilities(record).has_public_outputs;
        let mut kept = record.clone().with_interrupted(None);
        for (key, stored_key) in HASHED_OUTPUTS.into_iter().filter(|(key, _)| record.outputs[key].is_secret()) {
            let printed = kept.outputs.take(key);
            let text = printed.as_str().unwrap_or_default();
            let is_hash = fingerprint_key(&printed).is_some();
            kept.outputs.set(stored_key, if is_hash { text.into() } else { fingerprint(&self.salt, text) });
        }
        let mut gapped = serde_json::Map::new();
        let secret_keys =
            kept.outputs.entries().filter(|(_, value)| (!is_public || self.key.is_some()) && value.has_secret());
        for key in secret_keys.map(|(key, _)| key.clone()).collect::<Vec<_>>() {
            let mut output = kept.outputs.take(&key);
            if let Some(unfilled) = unfilled_gaps(&output) {
                gapped.insert(key, unfilled);
            } else if self.key.is_some() && !output.any(&|each| matches!(each, Value::Asset(_))) {
                output.edit_all(&mut |value| {
                    if let Value::Secret(secret) = value {
                        secret.variable = Some(Secret::OUTPUT.into());
                    }
                });
                kept.outputs.set(&key, output);
            } else if let Some(json) = self.with_gaps(kind, &record.inputs, &output)
                && kind.schema.field(&key).is_some_and(|field| !field.is.secret)
            {
                gapped.insert(key, json);
            } else {
                kept.mark_missing(&key, Some(MissingValue::NotStored));
            }
        }
        let mut gapped_texts = Vec::new();
        for (name, text) in secret_texts(kind, &record.inputs) {
            let sealed = Secret::from_source(text.plain().clone(), Secret::OUTPUT);
            let stored = match unfilled_gaps(text) {
                None if self.key.is_some() => sealed.into(),
                unfilled => {
                    gapped_texts.extend(
                        unfilled.or_else(|| self.with_gaps(kind, &record.inputs, text)).map(|json| (name, json)),
                    );
                    Value::Null
                }
            };
            kept.inputs.edit_at(Path::of(Watching::TEXTS).segments(), &mut |texts| texts.set(name, stored.clone()));
        }
        let mut config = kind.traits.config.clone();
        let has_written =
            self.mark_written(Some(&kind.schema.inputs), &mut kept.inputs) | self.mark_written(None, &mut config);
        let mut stored = kept.into_stored();
        edit_names(&kind.schema, &mut stored, |name| Some(self.name_with_gaps(name)));
        let is_sealed =
            has_written || stored.any(&|each| matches!(each, Value::Secret(secret) if secret.is_from_output()));
        let mut json = self.encode_value(&stored);
        gapped.into_iter().for_each(|(key, output)| json[key] = json!({GAPPED_KEY: output}));
        for (name, text) in gapped_texts {
            let texts = &mut json[Watching::TEXTS];
            let texts = if texts.get("$secret").is_some() { &mut texts["$secret"] } else { texts };
            texts[escape_key(&self.name_with_gaps(name.clone()))] = json!({GAPPED_KEY: text});
        }
        Encoded { json, is_sealed }
    }

    pub fn encode_config(&self, config: &Value) -> Json {
        let mut config = config.clone();
        self.mark_written(None, &mut config);
        self.encode_value(&config)
    }

    /// Marks for encryption, if there is a key, each secret among `values` that no variable holds. Of a secret object
    /// that is `declared`, such as a connection, only the secret fields count. Returns whether there were any.
    fn mark_written(&self, declared: Option<&Object>, values: &mut Value) -> bool {
        fn mark(value: &mut Value, is_secret: bool) -> bool {
            match value {
                Value::Secret(secret) => secret.variable.is_none() && mark(&mut secret.value, true),
                Value::List(items) => items.iter_mut().fold(false, |any, item| mark(item, is_secret) | any),
                Value::Map(map) => {
                    let own = map.iter_mut().filter(|(key, _)| *key != DEFAULTS_KEY);
                    own.fold(false, |any, (_, item)| mark(item, is_secret) | any)
                }
                Value::Text(_) | Value::Number(_) if is_secret => {
                    *value = Secret::from_source(std::mem::take(value), WRITTEN).into();
                    true
                }
                _ => false,
            }
        }
        let (Some(_), Value::Map(map)) = (&self.key, values.plain_mut()) else { return false };
        map.iter_mut().fold(false, |any, (key, value)| {
            any | match declared.map(|object| object.field(key)) {
                None => mark(value, false),
                Some(Some(field)) if field.is.package_defined && !field.is.bookkeeping => mark(value, field.is.secret),
                Some(Some(field)) if field.ty.as_object().is_some() => {
                    !matches!(value, Value::Secret(secret) if secret.variable.is_some())
                        && self.mark_written(field.ty.as_object(), value)
                }
                Some(field) => field.is_some_and(|field| field.is.secret) && mark(value, true),
            }
        })
    }

    /// Fails if a file of `watchText` holds a secret that could be stored neither encrypted nor as a gap.
    pub fn check_texts(&self, kind: &ResourceType, inputs: &Value) -> Result<()> {
        let is_stuck = |text: &Value| self.key.is_none() && self.with_gaps(kind, inputs, text).is_none();
        if let Some((name, _)) = secret_texts(kind, inputs).find(|(_, text)| is_stuck(text)) {
            bail!(
                "{name} holds a secret, so its text can be stored only encrypted. Put it under `watch`, or set {STATE_KEY}. {KEY_ADVICE}"
            );
        }
        Ok(())
    }

    /// `output` with gaps, if it is secret only for holding the values of variables, spelt as those have them.
    fn with_gaps(&self, kind: &ResourceType, inputs: &Value, output: &Value) -> Option<Json> {
        let is_derived =
            matches!(output, Value::Secret(secret) if secret.variable.is_none() && !secret.value.has_secret());
        let has = |test: fn(&Value) -> bool| output.any(&test);
        if !is_derived
            || has(|each| matches!(each, Value::Asset(_)) || each.as_str().is_some_and(|text| text.contains(GAP)))
        {
            return None;
        }
        let mut secrets = Secrets::default();
        let settings = kind.settings(inputs);
        for (name, text) in Sandbox::from_value(&settings[Running::SANDBOX]).passed_credentials() {
            secrets.learn_credential(&text.as_str().into());
            self.variables.borrow_mut().entry(self.hash(&text)).or_insert((name, text));
        }
        let variables = self.variables.borrow();
        let mut gapped = output.plain().clone();
        let mut longest_first: Vec<_> = variables.iter().filter(|(_, (_, text))| !text.trim().is_empty()).collect();
        longest_first.sort_by_key(|(_, (_, text))| std::cmp::Reverse(text.len()));
        gapped.edit_all(&mut |value| {
            if let Value::Text(text) = value {
                longest_first
                    .iter()
                    .for_each(|(hash, (name, secret))| *text = gaps::cut(text, secret.trim(), name, hash));
            }
        });
        inputs.entries().filter(|(key, _)| !is_texts(kind, key)).for_each(|(_, input)| secrets.learn(input));
        secrets.learn(&kind.traits.config);
        let shows_secret = |each: &Value| match each {
            Value::Text(text) => gaps::outside(text).any(|part| secrets.are_in(part)),
            Value::Map(map) => map.keys().any(|key| secrets.are_in(key)),
            Value::Number(number) => secrets.are_in(&number.to_string()),
            _ => false,
        };
        (gapped != *output.plain() && !gapped.any(&shows_secret)).then(|| gapped.to_json(Secrecy::Hide))
    }

    /// An output that was stored with gaps. If a variable has changed, all that is known of it is what was stored.
    fn fill_output(&self, stored: &Json) -> Value {
        let mut output = Value::from(stored.clone());
        let mut changed = None;
        output.edit_all(&mut |value| {
            if let Value::Text(text) = value {
                match gaps::fill(text, |variable, hash| Some(self.recall_text(variable, hash)?.trim().into())) {
                    Ok(filled) => *text = filled,
                    Err(variable) => changed = Some(variable),
                }
            }
        });
        changed.map_or(output.into_secret(), |variable| Secret::forgotten(&variable, &stored.to_string()).into())
    }

    fn name_with_gaps(&self, name: String) -> String {
        let variables = self.variables.borrow();
        let all = || variables.iter().map(|(hash, (variable, text))| (hash, variable, as_in_a_name(text)));
        let last_parts = all().map(|(hash, variable, text)| (hash, format!("{LAST_PART}{variable}"), last_part(text)));
        let sought = all().map(|(hash, variable, text)| (hash, variable.clone(), text)).chain(last_parts);
        let long_enough = sought.filter(|(.., text)| text.len() >= MIN_SOUGHT_LEN);
        long_enough.fold(name, |name, (hash, variable, text)| gaps::cut(&name, text, &variable, hash))
    }

    /// A file's name with the secrets in its gaps. `None` if one of them has changed since.
    fn fill_name(&self, name: &str) -> Option<String> {
        let secret = |variable: &str, hash: &str| {
            let text = self.recall_text(variable.trim_start_matches(LAST_PART), hash)?;
            Some(
                if variable.starts_with(LAST_PART) { last_part(as_in_a_name(&text)) } else { as_in_a_name(&text) }
                    .into(),
            )
        };
        gaps::fill(name, secret).ok()
    }

    fn encode_value(&self, value: &Value) -> Json {
        match value {
            Value::Secret(secret) if !secret.parts.is_empty() => {
                json!({(Value::JOIN_KEY): secret.parts.iter().map(|part| self.encode_value(part)).collect::<Json>()})
            }
            Value::Secret(secret) => match &secret.variable {
                Some(source) if secret.is_from_output() || source == WRITTEN => {
                    let seal = |key: &StateKey| key.seal(&secret.value.to_json(Secrecy::Reveal).to_string());
                    let sealed = secret.forgotten_hash().map(String::from).or_else(|| seal(self.key.as_ref()?));
                    json!({SEALED_KEY: sealed, "from": source})
                }
                Some(name) => json!({(Secret::ENV_KEY): name, "hash": self.hash_of(secret)}),
                // Secret by its place, such as a connection: it was written in the file in clear.
                None if secret.value.as_asset().is_some() => json!({"$secret": secret.value.to_json(Secrecy::Hide)}),
                None => json!({"$secret": self.encode_value(&secret.value)}),
            },
            // The next plan shows how the text has changed.
            Value::Asset(asset) if let Content::Text(text) = &asset.content => {
                json!({"$asset": asset.hash, "text": text})
            }
            Value::List(items) => items.iter().map(|item| self.encode_value(item)).collect(),
            Value::Map(map) => map.iter().map(|(key, item)| (escape_key(key), self.encode_value(item))).collect(),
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
        edit_names(schema, &mut all, |name| self.fill_name(&name));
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
            Json::Object(map) if map.contains_key(SEALED_KEY) => match self.unseal(stored) {
                written if stored["from"] == WRITTEN && written.forgotten_hash().is_none() => written.value,
                secret => secret.into(),
            },
            Json::Object(map) if let Some(Json::Array(parts)) = map.get(Value::JOIN_KEY) => {
                Value::joined(parts.iter().map(|part| self.decode_value(part, None, is_credential)).collect())
            }
            Json::Object(map) if map.contains_key(GAPPED_KEY) => self.fill_output(&stored[GAPPED_KEY]),
            Json::Object(map) => {
                match (stored[Secret::ENV_KEY].as_str(), map.get("$secret"), stored["$asset"].as_str()) {
                    (Some(name), ..) => {
                        let hash = stored["hash"].as_str().unwrap_or_default();
                        Value::Secret(Box::new(self.recall(name, hash, is_credential)))
                    }
                    (_, Some(inner), _) => self.decode_value(inner, field, is_credential).into_secret(),
                    (.., Some(hash)) => {
                        let content =
                            stored["text"].as_str().map_or(Content::Omitted, |text| Content::Text(text.into()));
                        Asset { content, ..Asset::hash_only(hash.into()) }.into()
                    }
                    _ => self.decode_map(map, field.and_then(|field| field.ty.as_object()), is_credential),
                }
            }
            plain => plain.clone().into(),
        }
    }

    /// An encrypted secret. Without the right key, all that is known of it is its encrypted text.
    fn unseal(&self, stored: &Json) -> Secret {
        let sealed = stored[SEALED_KEY].as_str().unwrap_or_default();
        let source = stored["from"].as_str().unwrap_or(Secret::OUTPUT);
        if let Some(text) = upgrade::text_in_clear(sealed) {
            return Secret::from_source(text.into(), source);
        }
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

    /// Encrypts each secret in `stored` under this codec's key, having read it with the `old` one. Returns how many
    /// there are, or `None` if that key doesn't open one.
    pub fn reseal(&self, stored: &mut Json, old: &StateKey) -> Option<usize> {
        match stored {
            Json::Object(map) if map.contains_key(SEALED_KEY) => {
                let (Some(key), Some(Json::String(sealed))) = (&self.key, map.get_mut(SEALED_KEY)) else { return None };
                let in_clear = upgrade::text_in_clear(sealed).map(|text| json!(text).to_string());
                *sealed = key.seal(&in_clear.or_else(|| old.open(sealed))?)?;
                Some(1)
            }
            Json::Object(map) => map.values_mut().map(|each| self.reseal(each, old)).sum(),
            Json::Array(items) => items.iter_mut().map(|each| self.reseal(each, old)).sum(),
            _ => Some(0),
        }
    }

    /// The secret with this hash, from whichever variable has it now. A credential is taken
    /// from its variable whatever that holds: a new password reaches the same host.
    fn recall(&self, name: &str, hash: &str, is_credential: bool) -> Secret {
        let own = self.variable(name).filter(|text| is_credential || self.hash(text) == hash);
        let renamed = || self.variables.borrow().get(hash).cloned();
        let supplied = || {
            let readable = || std::env::vars_os().filter_map(|(name, _)| self.variable(name.to_str()?));
            let all = self.environment.get_or_init(|| readable().map(|text| (self.hash(&text), text)).collect());
            Some((name.to_string(), all.get(hash)?.clone()))
        };
        let Some((name, text)) = own.map(|text| (name.to_string(), text)).or_else(renamed).or_else(supplied) else {
            return Secret::forgotten(name, hash);
        };
        self.variables.borrow_mut().entry(self.hash(&text)).or_insert_with(|| (name.clone(), text.clone()));
        Secret::from_source(text.into(), &name)
    }

    fn recall_text(&self, name: &str, hash: &str) -> Option<String> {
        Some(self.recall(name, hash, false)).filter(|secret| secret.forgotten_hash().is_none())?.value.to_text()
    }
}

/// What was stored of an output whose gaps couldn't be filled.
fn unfilled_gaps(output: &Value) -> Option<Json> {
    match output {
        Value::Secret(secret) if !secret.is_from_output() => serde_json::from_str(secret.forgotten_hash()?).ok(),
        _ => None,
    }
}

/// Whether a new value of this field serves as well as the recorded one. A package's secret inputs say what the
/// thing is. Of a secret object, such as a connection, only the secret fields count.
fn is_credential(field: &Field) -> bool {
    field.is.secret && if field.is.package_defined { field.is.bookkeeping } else { field.ty.as_object().is_none() }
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
    use crate::model::schema::Role;
    use crate::testing::{seeded, value, values};

    /// The JSON that stores `record`, and the record that is read back from it.
    fn through_the_state(token: &str, record: &Record) -> (Json, Record) {
        let registry: crate::provider::Registry = kinds::built_in().collect();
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
            assert_eq!(stored, json!({"stdin": {(Secret::ENV_KEY): VARIABLE, "hash": sha256(format!("salt{text}"))}}));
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
    fn a_secret_output_that_no_variable_accounts_for_is_noted_as_missing() {
        let record = Record { outputs: value!({"stdout": {"$secret": "a"}, "stderr": "b"}), ..Record::new(value!({})) };
        assert_eq!(
            through_the_state(kinds::DEFAULT, &record).0,
            json!({"stderr": "b", "__missing": {"stdout": "not stored"}})
        );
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
