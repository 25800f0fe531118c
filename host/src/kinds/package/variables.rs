//! The variables in which a package's scripts get their values. None is ever put into a script's text.

use heck::ToShoutySnakeCase;

use super::manifest::template::spell;
use crate::model::schema::units::fits_in_variable;
use crate::model::{Secret, Value};

pub const ID_VARIABLE: &str = "WASMCMD_ID";
/// The variable that lists, for an update, the inputs that have changed.
pub const CHANGED_VARIABLE: &str = "WASMCMD_CHANGED";

pub fn variable_name(prefix: &str, key: &str) -> String {
    format!("{prefix}_{}", key.to_shouty_snake_case())
}

/// A variable for each of `values` that has one, such as `INPUT_CONNECTION_LIMIT` for the `prefix` `INPUT`.
pub fn variables<'a>(
    prefix: &str,
    values: impl Iterator<Item = (&'a String, &'a Value)>,
) -> impl Iterator<Item = (String, Value)> {
    let present = values.filter(|(_, value)| !value.is_null());
    present.map(move |(key, value)| (variable_name(prefix, key), as_text(value)))
}

/// Text as it is, and anything else as JSON. What is unknown, secret or forgotten stays so.
fn as_text(value: &Value) -> Value {
    match value.forgotten_variable() {
        Some(variable) => Value::Secret(Box::new(Secret::forgotten(variable, ""))),
        None if value.has_unknown() => Value::Unknown,
        None => Value::from(spell(value)).secret_if(value.has_secret()),
    }
}

pub fn is_passable((name, value): &(String, Value)) -> bool {
    value.as_str().is_some_and(|text| fits_in_variable(name, text))
}
