//! The list, inside a checked object, of the keys that Check filled in. It tells a default from
//! what the user gave, once both are stored.

use crate::model::value::Value;

/// The key of the list. An engine's display leaves it out.
pub const DEFAULTS_KEY: &str = "__defaults";

pub fn filled_keys(object: &Value) -> impl Iterator<Item = &str> {
    object[DEFAULTS_KEY].texts()
}

/// Lists `key` among those that Check filled into `object`.
pub fn note_filled(object: &mut Value, key: &str) {
    let mut keys: Vec<&str> = filled_keys(object).chain([key]).collect();
    keys.sort_unstable();
    keys.dedup();
    let keys: Value = keys.into_iter().map(Value::from).collect();
    object.set(DEFAULTS_KEY, keys);
}

pub fn without_filled_lists(mut value: Value) -> Value {
    value.edit_all(&mut |each| _ = each.take(DEFAULTS_KEY));
    value
}
