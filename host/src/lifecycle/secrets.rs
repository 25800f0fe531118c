//! Finds the secrets among a resource's inputs and outputs, so that its log masks them.

use super::scope::Scope;
use crate::report::mask::Secrets;
use crate::schema::Object;
use crate::value::Value;

/// Masks from now on what is secret in `values`, which are a resource's inputs or its outputs.
pub fn hide(scope: &Scope<'_>, values: &Value) {
    scope.log.hide(|secrets| {
        for (key, value) in values.entries() {
            match scope.schema.field(key).map(|field| (field.is, field.ty.as_object())) {
                Some((is, Some(object))) if is.secret => learn_credentials(secrets, object, value),
                Some((is, None)) if is.secret => secrets.learn_credential(value),
                Some((is, _)) if is.printed => secrets.learn_printed(value),
                _ => secrets.learn(value),
            }
        }
    });
}

/// Learns the fields that `object` declares secret, at any depth, and no others.
fn learn_credentials(secrets: &mut Secrets, object: &Object, value: &Value) {
    for field in &object.fields {
        match field.ty.as_object() {
            Some(inner) => learn_credentials(secrets, inner, &value[&field.name]),
            None if field.is.secret => secrets.learn_credential(&value[&field.name]),
            None => {}
        }
    }
}

/// Whether any text in `value` holds one of the resource's secrets.
pub fn are_in(scope: &Scope<'_>, value: &Value) -> bool {
    value.any(&|each| matches!(each, Value::Text(text) if scope.log.secrets().are_in(text)))
}
