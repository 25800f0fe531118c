//! The forms in which inputs are recorded and compared.

use super::declaration::{Object, Type};
use super::filled::without_filled_lists;
use crate::model::value::{Secrecy, Value};

/// The declared inputs among `values`, without nulls or Check's lists of filled keys.
pub fn inputs_of(object: &Object, values: &Value) -> Value {
    let inputs = values.entries().filter(|(key, value)| !value.is_null() && object.field(key).is_some());
    without_filled_lists(inputs.map(|(key, value)| (key, value.clone())).collect())
}

/// Inputs in which absent, empty and default are all the same, and unordered lists are sorted.
pub fn comparable(object: &Object, inputs: &Value) -> Value {
    let mut inputs = inputs.clone();
    normalise(object, &mut inputs);
    inputs
}

fn normalise(object: &Object, value: &mut Value) {
    for field in &object.fields {
        let mut inner = value.take(&field.name);
        match (field.ty.unchecked(), inner.plain_mut()) {
            (Type::Object(nested), map @ Value::Map(_)) => normalise(nested, map),
            (Type::List(item), Value::List(items)) if field.is.package_defined => {
                item.as_object().iter().for_each(|nested| normalise_each(nested, items.iter_mut()));
                if field.is.unordered {
                    items.sort_by_cached_key(|item| item.to_json(Secrecy::Reveal).to_string());
                }
            }
            (Type::Map(item), Value::Map(map)) if field.is.package_defined => {
                item.as_object().iter().for_each(|nested| normalise_each(nested, map.values_mut()));
            }
            _ => {}
        }
        let is_empty = match inner.plain() {
            Value::Null => true,
            Value::List(items) => items.is_empty() && !field.is.keeps_empty,
            Value::Map(map) => map.is_empty() && !field.is.keeps_empty,
            _ => false,
        };
        value.set(&field.name, if is_empty { field.default.clone().unwrap_or_default() } else { inner });
    }
}

fn normalise_each<'a>(object: &Object, items: impl Iterator<Item = &'a mut Value>) {
    items.filter(|item| item.as_map().is_some()).for_each(|item| normalise(object, item));
}
