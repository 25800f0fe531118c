//! The forms in which inputs are recorded and compared.

use super::{DEFAULTS_KEY, Object, Type};
use crate::value::Value;

pub fn without_default_lists(mut value: Value) -> Value {
    value.edit_all(&mut |each| _ = each.take(DEFAULTS_KEY));
    value
}

/// The inputs among `values`, which may be a resource's outputs.
pub fn inputs_of(object: &'static Object, values: &Value) -> Value {
    let inputs = values.entries().filter(|(key, value)| !value.is_null() && object.field(key).is_some());
    without_default_lists(inputs.map(|(key, value)| (key, value.clone())).collect())
}

/// Inputs in which absent, empty and default are all the same.
pub fn comparable(object: &'static Object, inputs: &Value) -> Value {
    let mut inputs = inputs.clone();
    normalise(object, &mut inputs);
    inputs
}

fn normalise(object: &'static Object, value: &mut Value) {
    for field in object.fields() {
        let mut inner = value.take(field.name);
        if let (Type::Object(nested), Value::Map(_)) = (field.ty.unchecked(), inner.plain()) {
            normalise(nested, &mut inner);
        }
        let is_empty = match inner.plain() {
            Value::Null => true,
            Value::List(items) => items.is_empty() && !field.keeps_empty,
            Value::Map(map) => map.is_empty() && !field.keeps_empty,
            _ => false,
        };
        value.set(field.name, if is_empty { field.default.map(Value::from).unwrap_or_default() } else { inner });
    }
}
