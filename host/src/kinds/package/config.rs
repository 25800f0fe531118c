//! A package's configuration: the fields that it declares, and the keys that we add for its user.

use super::manifest::Manifest;
use super::manifest::fields::{self, TypedField, fill_defaults};
use super::manifest::types::DEFAULTED;
use crate::config::yaml::Document;
use crate::inputs::{Action, ConnectionInput, DeciderInput, Sandbox};
use crate::model::{
    Completeness, Declared, Field, Input, Mistake, Object, Path, Result, Secrecy, Type, Value, bail, comparable,
    conform, value,
};

/// The keys of a provider's configuration that are the engine's.
const ENGINES_KEYS: [&str; 3] = ["version", "pluginDownloadURL", "pulumi"];

/// What the user of any package may configure, beside its own keys.
#[derive(Declared)]
#[declared(token = "index:PackageSettings")]
pub struct Settings {
    /// Grants to add to those that the package asks for.
    #[field(ty = Sandbox::ty())]
    pub sandbox: Value,
    /// Guards, which are asked about each of its resources after its own deciders.
    #[field(ty = DeciderInput::ty().list())]
    pub diff: Value,
    /// Under Pulumi, a policy file. It applies beside any that `WASMCMD_POLICY` names.
    #[field(ty = Type::Word)]
    pub policy: Value,
    /// How to reach the host. It is merged into each resource's own, key by key.
    #[field(ty = ConnectionInput::ty(), secret)]
    pub connection: Value,
    /// Work as root, through `sudo`, unless a resource says otherwise.
    #[field(ty = Type::Bool)]
    pub sudo: Value,
}

/// Whether a key of this type is given as it is. Any other may come as JSON text.
pub fn is_config_text(ty: &Type) -> bool {
    matches!(ty.unchecked(), Type::Word | Type::Text | Type::Choice(..))
}

pub fn declare(document: &Document, own: &[TypedField], has_remote_types: bool) -> Result<Object> {
    let applies =
        |field: &Field| has_remote_types || ![Settings::CONNECTION, Settings::SUDO].contains(&field.name.as_str());
    let ours: Vec<Field> = Settings::fields().into_iter().filter(applies).collect();
    let is_taken =
        |name: &&String| ENGINES_KEYS.contains(&name.as_str()) || ours.iter().any(|field| field.name == **name);
    if let Some(name) = own.iter().map(|each| &each.field.name).find(is_taken) {
        return Err(
            document.error(&Path::of(Manifest::CONFIG).key(name), "this name is reserved. Call it something else")
        );
    }
    Ok(Object::new(
        "index:Provider",
        "The package's configuration.",
        own.iter().map(|each| each.field.clone()).chain(ours).collect(),
    ))
}

/// `given` in its declared form, with its defaults and a list of the keys that got theirs.
pub fn check(object: &Object, own: &[TypedField], mut given: Value) -> Result<Value, Vec<Mistake>> {
    // A resource may complete the connection, but nothing completes the package's own keys.
    let mut mistakes = conform(object, &mut given, Completeness::Partial);
    let mut own_values: Value = own.iter().map(|each| (&each.field.name, given[&each.field.name].clone())).collect();
    if mistakes.is_empty() {
        mistakes = conform(&object_of(own), &mut own_values, Completeness::Whole);
    }
    let defaulted: Value = fill_defaults(own, &mut own_values).into_iter().map(Value::from).collect();
    own_values.entries().for_each(|(key, value)| given.set(key, value.clone()));
    given.set(DEFAULTED, defaulted);
    if mistakes.is_empty() { Ok(given) } else { Err(mistakes) }
}

fn object_of(own: &[TypedField]) -> Object {
    Object::new("", "", own.iter().map(|each| each.field.clone()).collect())
}

/// The keys with `onChange: replace` whose value in `new` is not the one in `old`.
pub fn replacing_keys(own: &[TypedField], old: &Value, new: &Value) -> Result<Vec<String>> {
    let object = object_of(own);
    let refit = |each: &TypedField| (each.field.name.clone(), super::upgrade::refit(each, &old[&each.field.name]));
    let [before, after] = [own.iter().map(refit).collect(), new.clone()].map(|side| comparable(&object, &side));
    let changes = value::changes(&before, &after)
        .into_iter()
        .filter(|change| fields::on_change_at(own, &change.path).is_some_and(Action::replaces));
    let mut keys: Vec<String> = changes.map(|change| change.path.top().to_string()).collect();
    keys.dedup();
    let is_default = |side: &Value, key: &String| side[DEFAULTED].texts().any(|defaulted| defaulted == key);
    if let Some(key) = keys.iter().find(|key| is_default(old, key) && is_default(new, key)) {
        let was = old[key].to_json(Secrecy::Hide);
        bail!(
            "this version has another default for `{key}`, which would replace all its resources. Set `{key}`: it was {was}"
        );
    }
    Ok(keys)
}

/// The configuration that may say where the things are: what replaces, and whatever else the user has set that is no
/// secret. Two with one id there are one thing.
pub fn place(own: &[TypedField], config: &Value) -> Value {
    let is_set = |field: &Field| !field.is.secret && !is_left_out(config, &field.name);
    let counted = own.iter().filter(|each| each.on_change.is_some_and(Action::replaces) || is_set(&each.field));
    counted
        .map(|each| (&each.field.name, config[&each.field.name].clone()))
        .filter(|(_, value)| !value.is_null())
        .collect()
}

/// Whether the user has given no value for `key` of the checked `config`.
pub fn is_left_out(config: &Value, key: &str) -> bool {
    config[key].is_null() || config[DEFAULTED].texts().any(|defaulted| defaulted == key)
}
