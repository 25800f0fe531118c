//! The forms in which inputs are recorded and compared.

use super::declaration::Object;
use super::filled::without_filled_lists;
use crate::value::Value;

/// The declared inputs among `values`, without nulls or Check's lists of filled keys.
pub fn inputs_of(object: &Object, values: &Value) -> Value {
    let inputs = values.entries().filter(|(key, value)| !value.is_null() && object.field(key).is_some());
    without_filled_lists(inputs.map(|(key, value)| (key, value.clone())).collect())
}

/// Inputs in which absent, empty and default are all the same.
pub fn comparable(object: &Object, inputs: &Value) -> Value {
    let mut inputs = inputs.clone();
    normalise(object, &mut inputs);
    inputs
}

fn normalise(object: &Object, value: &mut Value) {
    for field in &object.fields {
        let mut inner = value.take(&field.name);
        if let (Some(nested), Value::Map(_)) = (field.ty.as_object(), inner.plain()) {
            normalise(nested, &mut inner);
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
