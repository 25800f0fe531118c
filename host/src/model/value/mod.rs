//! Property values, with secrets, unknowns and assets.

mod asset;
mod change;
mod join;
mod json;
mod number;
mod path;
mod path_index;
#[cfg(test)]
mod tests;

use std::borrow::Cow;
use std::collections::BTreeMap;

pub use asset::{Asset, Content};
pub use change::{Change, changes, keep_unset, newly_secret, restore};
pub use json::Secrecy;
pub use number::Number;
pub use path::{Path, Segment};
pub use path_index::{Matches, PathIndex};

pub type Map = BTreeMap<String, Value>;

/// How deep values may be nested: enough for any real input, and little enough for every recursive walk.
pub const MAX_DEPTH: usize = 100;

/// Data of any shape. It serves the wire, the search for changes and what deciders see; other code reads it into a
/// [declared](crate::model::schema::Declared) struct.
#[derive(Clone, Debug, Default, PartialEq)]
pub enum Value {
    /// Nothing. In a map, the same as a missing key.
    #[default]
    Null,
    Bool(bool),
    Number(Number),
    Text(String),
    List(Vec<Value>),
    Map(Map),
    Asset(Box<Asset>),
    Secret(Box<Secret>),
    /// Not known until the deployment runs.
    Unknown,
}

/// A value that must not be shown. It has no `Display`, and its `Debug` hides it.
#[derive(Clone, PartialEq)]
pub struct Secret {
    pub value: Value,
    /// The environment variable that `$secretEnv` read it from, or the output: see [`Secret::is_from_output`].
    pub variable: Option<String>,
    /// Whether `value` only stands in for one that can't be had any more.
    is_forgotten: bool,
    /// What it was [joined](Value::joined) from, if it was. A state keeps these in its place.
    pub parts: Vec<Value>,
}

impl Secret {
    /// How the `variable` starts of a secret that came from a resource's output.
    pub const OUTPUT: &str = "$output";

    /// The key of a map that stands for the secret in a variable.
    pub const ENV_KEY: &str = "$secretEnv";

    /// The secret `value`, which came from this variable or output.
    pub fn from_source(value: Value, source: &str) -> Secret {
        Secret { value, variable: Some(source.into()), is_forgotten: false, parts: Vec::new() }
    }

    /// Whether it came from an output. No variable holds it then, so a state must keep it, encrypted.
    pub fn is_from_output(&self) -> bool {
        let is_from_output = |part: &Value| matches!(part, Value::Secret(secret) if secret.is_from_output());
        self.variable.as_ref().is_some_and(|source| source.starts_with(Secret::OUTPUT))
            || self.parts.iter().any(is_from_output)
    }

    /// Stands for a secret of which only a hash was stored. It equals no value that a variable can hold.
    pub fn forgotten(variable: &str, hash: &str) -> Secret {
        Secret { is_forgotten: true, ..Secret::from_source(format!("\0{hash}").into(), variable) }
    }

    /// The stored hash, if that is all that is known of it.
    pub fn forgotten_hash(&self) -> Option<&str> {
        if self.is_forgotten { self.value.as_str()?.strip_prefix('\0') } else { None }
    }
}

impl std::fmt::Debug for Secret {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str("[secret]")
    }
}

/// The readers below look through secret marks, and take a missing key for null.
impl Value {
    pub fn empty_map() -> Value {
        Value::Map(Map::new())
    }

    pub fn into_secret(self) -> Value {
        if self.is_secret() {
            self
        } else {
            Secret { value: self, variable: None, is_forgotten: false, parts: Vec::new() }.into()
        }
    }

    pub fn secret_if(self, secret: bool) -> Value {
        if secret { self.into_secret() } else { self }
    }

    pub fn plain(&self) -> &Value {
        match self {
            Value::Secret(secret) => secret.value.plain(),
            plain => plain,
        }
    }

    /// The same, to edit it and keep the mark.
    pub fn plain_mut(&mut self) -> &mut Value {
        match self {
            Value::Secret(secret) => secret.value.plain_mut(),
            plain => plain,
        }
    }

    pub fn is_secret(&self) -> bool {
        matches!(self, Value::Secret(_))
    }

    pub fn is_null(&self) -> bool {
        matches!(self.plain(), Value::Null)
    }

    pub fn is_unknown(&self) -> bool {
        matches!(self.plain(), Value::Unknown)
    }

    pub fn is_true(&self) -> bool {
        self.as_bool() == Some(true)
    }

    pub fn as_bool(&self) -> Option<bool> {
        if let Value::Bool(flag) = self.plain() { Some(*flag) } else { None }
    }

    pub fn as_number(&self) -> Option<f64> {
        if let Value::Number(number) = self.plain() { Some(number.to_f64()) } else { None }
    }

    pub fn as_str(&self) -> Option<&str> {
        if let Value::Text(text) = self.plain() { Some(text) } else { None }
    }

    pub fn as_map(&self) -> Option<&Map> {
        if let Value::Map(map) = self.plain() { Some(map) } else { None }
    }

    pub fn as_asset(&self) -> Option<&Asset> {
        if let Value::Asset(asset) = self.plain() { Some(asset) } else { None }
    }

    pub fn to_text(&self) -> Option<String> {
        self.as_str().map(String::from)
    }

    /// The items of a list. Anything else has none.
    pub fn items(&self) -> &[Value] {
        if let Value::List(items) = self.plain() { items } else { &[] }
    }

    pub fn texts(&self) -> impl Iterator<Item = &str> {
        self.items().iter().filter_map(Value::as_str)
    }

    /// The entries of a map. Anything else has none.
    pub fn entries(&self) -> impl Iterator<Item = (&String, &Value)> {
        self.as_map().into_iter().flatten()
    }

    /// Sets a key, or removes it for null. Anything but a map becomes one first.
    pub fn set(&mut self, key: &str, value: impl Into<Value>) {
        let target = self.plain_mut();
        if !matches!(target, Value::Map(_)) {
            *target = Value::empty_map();
        }
        match (target, value.into()) {
            (Value::Map(map), Value::Null) => _ = map.remove(key),
            (Value::Map(map), value) => _ = map.insert(key.to_string(), value),
            _ => {}
        }
    }

    /// Removes a key, and returns its value.
    pub fn take(&mut self, key: &str) -> Value {
        if let Value::Map(map) = self.plain_mut() { map.remove(key).unwrap_or_default() } else { Value::Null }
    }

    /// The value at `key`, marked secret if `self` is.
    pub fn child(&self, key: &str) -> Value {
        self[key].clone().secret_if(self.is_secret() && !self[key].is_null())
    }

    /// The value at `path`, without the marks of what lies around it.
    pub fn at(&self, path: &Path) -> &Value {
        path.segments().iter().fold(self, |value, segment| match segment {
            Segment::Key(key) => &value[key],
            Segment::Index(index) => value.items().get(*index).unwrap_or(&Value::Null),
            Segment::Any => &Value::Null,
        })
    }

    /// Applies `edit` to each value that `path` leads to. Returns whether there was any.
    pub fn edit_at(&mut self, path: &[Segment], edit: &mut impl FnMut(&mut Value)) -> bool {
        let Some((first, rest)) = path.split_first() else {
            edit(self);
            return true;
        };
        let inner: Vec<&mut Value> = match (self.plain_mut(), first) {
            (Value::Map(map), Segment::Key(key)) => map.get_mut(key).into_iter().collect(),
            (Value::Map(map), Segment::Any) => map.values_mut().collect(),
            (Value::List(items), Segment::Index(index)) => items.get_mut(*index).into_iter().collect(),
            (Value::List(items), Segment::Any) => items.iter_mut().collect(),
            _ => Vec::new(),
        };
        inner.into_iter().map(|each| usize::from(each.edit_at(rest, edit))).sum::<usize>() > 0
    }

    /// This map without the keys with which we keep track, which are no decider's business.
    pub fn without_hidden(&self) -> Cow<'_, Value> {
        let is_shown = |(key, _): &(&String, &Value)| !key.starts_with("__");
        match self.entries().all(|entry| is_shown(&entry)) {
            true => Cow::Borrowed(self),
            false => Cow::Owned(self.entries().filter(is_shown).map(|(key, value)| (key, value.clone())).collect()),
        }
    }

    pub fn any(&self, test: &impl Fn(&Value) -> bool) -> bool {
        test(self)
            || match self {
                Value::List(items) => items.iter().any(|item| item.any(test)),
                Value::Map(map) => map.values().any(|item| item.any(test)),
                Value::Secret(secret) => secret.value.any(test),
                _ => false,
            }
    }

    /// Whether it, or anything in it, is unknown.
    pub fn has_unknown(&self) -> bool {
        self.any(&|value| matches!(value, Value::Unknown))
    }

    /// Whether it, or anything in it, is secret.
    pub fn has_secret(&self) -> bool {
        self.any(&Value::is_secret)
    }

    /// The variable behind a secret in here whose value is no longer known.
    pub fn forgotten_variable(&self) -> Option<&str> {
        match self {
            Value::Secret(secret) if secret.forgotten_hash().is_some() => secret.variable.as_deref(),
            _ => self.children().find_map(Value::forgotten_variable),
        }
    }

    fn children(&self) -> impl Iterator<Item = &Value> {
        self.items().iter().chain(self.entries().map(|(_, value)| value))
    }

    /// How deep it is nested. A single value has the depth 1.
    pub fn depth(&self) -> usize {
        1 + self.children().map(Value::depth).max().unwrap_or(0)
    }

    /// Applies `edit` to this value, then to each value inside what it leaves.
    pub fn edit_all(&mut self, edit: &mut impl FnMut(&mut Value)) {
        edit(self);
        match self {
            Value::List(items) => items.iter_mut().for_each(|item| item.edit_all(edit)),
            Value::Map(map) => map.values_mut().for_each(|item| item.edit_all(edit)),
            Value::Secret(secret) => secret.value.edit_all(edit),
            _ => {}
        }
    }

    /// What kind of value this is, for an error that must not show the value.
    pub fn kind_name(&self) -> &'static str {
        match self {
            Value::Null => "nothing",
            Value::Bool(_) => "a boolean",
            Value::Number(_) => "a number",
            Value::Text(_) => "text",
            Value::List(_) => "a list",
            Value::Map(_) => "a map",
            Value::Asset(_) => "an asset",
            Value::Secret(secret) => secret.value.kind_name(),
            Value::Unknown => "an unknown",
        }
    }
}

impl<K: AsRef<str>> std::ops::Index<K> for Value {
    type Output = Value;

    fn index(&self, key: K) -> &Value {
        self.as_map().and_then(|map| map.get(key.as_ref())).unwrap_or(&Value::Null)
    }
}

impl From<bool> for Value {
    fn from(flag: bool) -> Value {
        Value::Bool(flag)
    }
}

impl From<f64> for Value {
    fn from(number: f64) -> Value {
        Value::Number(number.into())
    }
}

impl From<Secret> for Value {
    fn from(secret: Secret) -> Value {
        Value::Secret(Box::new(secret))
    }
}

impl From<u32> for Value {
    fn from(number: u32) -> Value {
        f64::from(number).into()
    }
}

impl From<&str> for Value {
    fn from(text: &str) -> Value {
        Value::Text(text.into())
    }
}

impl From<String> for Value {
    fn from(text: String) -> Value {
        Value::Text(text)
    }
}

impl From<Asset> for Value {
    fn from(asset: Asset) -> Value {
        Value::Asset(Box::new(asset))
    }
}

impl FromIterator<Value> for Value {
    fn from_iter<I: IntoIterator<Item = Value>>(items: I) -> Value {
        Value::List(items.into_iter().collect())
    }
}

impl<K: Into<String>> FromIterator<(K, Value)> for Value {
    fn from_iter<I: IntoIterator<Item = (K, Value)>>(entries: I) -> Value {
        Value::Map(entries.into_iter().map(|(key, value)| (key.into(), value)).collect())
    }
}
