//! `{ $output: db.result.port }`, with which a resource takes an output of an earlier one.

use crate::inputs::Naming;
use crate::model::value::{Path, Secret, Segment, Value};
use crate::model::{Mistake, Result, error};
use crate::provider::record::observation::fingerprint_key;
use crate::provider::{Record, ResourceType};

const OUTPUT_KEY: &str = Secret::OUTPUT;
const ID: &str = "id";

#[derive(Clone)]
pub struct OutputName {
    pub resource: String,
    /// The place among its outputs. The root is all of them.
    pub path: Path,
}

#[derive(Clone)]
pub struct Reference {
    pub at: Path,
    pub output: OutputName,
}

impl OutputName {
    /// Reads `NAME.PATH`.
    pub fn parse(text: &str) -> Result<OutputName> {
        let whole: Path = text.parse().map_err(|reason: String| error!("{reason}"))?;
        match whole.segments() {
            [Segment::Key(resource), rest @ ..] if !rest.contains(&Segment::Any) => {
                Ok(OutputName { resource: resource.clone(), path: rest.iter().cloned().collect() })
            }
            _ => Err(error!("expected a resource and its output, such as db.result.port")),
        }
    }

    /// Its value among a resource's `outputs`, null if there is none. Each secret in it is marked on its own, with
    /// this as its source, so that the mark survives wherever the value goes.
    pub fn find_in(&self, outputs: &Value) -> Value {
        let mut found = outputs;
        let mut is_secret = false;
        for segment in self.path.segments() {
            if is_unreadable(found) {
                break;
            }
            is_secret |= found.is_secret();
            found = found.at(&Path::from_iter([segment.clone()]));
        }
        with_marked_leaves(found, is_secret, &format!("{OUTPUT_KEY} {self}"))
    }
}

impl std::fmt::Display for OutputName {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        Path::of(&self.resource).join(&self.path).fmt(f)
    }
}

/// Whether nothing inside `value` can be known: it is yet to come, or encrypted under a key that we lack.
fn is_unreadable(value: &Value) -> bool {
    value.is_unknown() || matches!(value, Value::Secret(secret) if secret.forgotten_hash().is_some())
}

fn with_marked_leaves(value: &Value, is_secret: bool, source: &str) -> Value {
    let is_secret = is_secret || value.is_secret();
    let leaf = match value.plain() {
        // It isn't known to be secret yet, and must not pass for one that is unchanged.
        Value::Null | Value::Unknown => return value.plain().clone(),
        _ if is_unreadable(value) => Value::Unknown,
        Value::Map(map) => {
            return map.iter().map(|(key, item)| (key, with_marked_leaves(item, is_secret, source))).collect();
        }
        Value::List(items) => return items.iter().map(|item| with_marked_leaves(item, is_secret, source)).collect(),
        plain => plain.clone(),
    };
    if is_secret { Secret::from_source(leaf, source).into() } else { leaf }
}

pub fn output_names(kind: &ResourceType) -> impl Iterator<Item = &str> {
    let declared = kind.schema.outputs.iter();
    let own = kind.schema.inputs.fields.iter().filter(|field| field.is.package_defined || field.name == Naming::NAME);
    declared.chain(own).map(|field| field.name.as_str()).chain(kind.traits.has_ids.then_some(ID))
}

/// What a resource hands on: its outputs, its name, and a package's id and inputs.
pub fn outputs_of(kind: &ResourceType, record: &Record) -> Value {
    let output = |key: &str| match key {
        ID => kind.abilities(record).id.map(Value::from).unwrap_or_default(),
        _ if kind.schema.inputs.field(key).is_some() => record.inputs[key].clone(),
        // Of what `read` printed, only a hash is kept if it is secret.
        _ if fingerprint_key(&record.outputs[key]).is_some() => Value::Null,
        _ => record.outputs[key].clone(),
    };
    output_names(kind).map(|key| (key, output(key))).filter(|(_, value)| !value.is_null()).collect()
}

/// Finds each `$output` in `inputs`, and leaves an unknown in its place.
pub fn take(inputs: &mut Value) -> Result<Vec<Reference>, Mistake> {
    fn walk(value: &mut Value, at: &Path, found: &mut Vec<Reference>) -> Result<(), Mistake> {
        match value {
            Value::Map(map) if map.contains_key(OUTPUT_KEY) && !at.is_root() => {
                let text = if map.len() == 1 { map[OUTPUT_KEY].as_str() } else { None };
                let output = OutputName::parse(text.unwrap_or_default()).ok().filter(|output| !output.path.is_root());
                let error =
                    || Mistake { path: at.clone(), error: error!("write an output as {{ $output: db.result.port }}") };
                found.push(Reference { at: at.clone(), output: output.ok_or_else(error)? });
                *value = Value::Unknown;
                Ok(())
            }
            Value::Map(map) => map.iter_mut().try_for_each(|(key, inner)| walk(inner, &at.key(key), found)),
            Value::List(items) => {
                items.iter_mut().zip(0..).try_for_each(|(inner, index)| walk(inner, &at.index(index), found))
            }
            _ => Ok(()),
        }
    }
    let mut found = Vec::new();
    walk(inputs, &Path::default(), &mut found).map(|()| found)
}
