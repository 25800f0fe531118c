//! The variables in which a package's scripts get their values. None is ever put into a script's text.

use heck::ToShoutySnakeCase;

use super::fields::TypedField;
use crate::model::schema::units::fits_in_variable;
use crate::model::{Secrecy, Secret, Value};

pub const ID_VARIABLE: &str = "WASMCMD_ID";
/// The variable that lists, for an update, the inputs that have changed.
pub const CHANGED_VARIABLE: &str = "WASMCMD_CHANGED";

pub fn variable_name(prefix: &str, key: &str) -> String {
    format!("{prefix}_{}", key.to_shouty_snake_case())
}

/// A variable for each of `fields` that has a value, such as `INPUT_CONNECTION_LIMIT` for the `prefix` `INPUT`.
pub fn variables<'a>(
    prefix: &str,
    fields: impl IntoIterator<Item = &'a TypedField>,
    values: &Value,
) -> impl Iterator<Item = (String, Value)> {
    let present = fields.into_iter().filter(|each| !values[&each.field.name].is_null());
    present.map(move |each| (variable_name(prefix, &each.field.name), as_text(each, &values[&each.field.name])))
}

/// A string as it is, and any other type as JSON. What is unknown, secret or forgotten stays so.
fn as_text(field: &TypedField, value: &Value) -> Value {
    match value.forgotten_variable() {
        Some(variable) => Value::Secret(Box::new(Secret::forgotten(variable, ""))),
        None if value.has_unknown() => Value::Unknown,
        None if field.is_json() => {
            Value::from(value.to_json(Secrecy::Reveal).to_string()).secret_if(value.has_secret())
        }
        None => Value::from(Value::spelled(value)).secret_if(value.has_secret()),
    }
}

pub fn is_passable((name, value): &(String, Value)) -> bool {
    value.as_str().is_some_and(|text| fits_in_variable(name, text))
}
