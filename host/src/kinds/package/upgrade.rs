//! Reads a record that another version of a package made, so that the version alone changes nothing.

use super::manifest::fields::{TypedField, fill_defaults};
use super::manifest::types::DEFAULTED;
use crate::model::{Completeness, Type, Value};

/// A recorded value in the type that its field has now, if it can be read as that. Otherwise as it is.
pub fn refit(field: &TypedField, recorded: &Value) -> Value {
    let as_one_item = || match field.field.ty.unchecked() {
        Type::List(_) if !recorded.is_null() => {
            field.fit(Value::List(vec![recorded.clone()]), Completeness::Partial).ok()
        }
        _ => None,
    };
    field.fit(recorded.clone(), Completeness::Partial).ok().or_else(as_one_item).unwrap_or_else(|| recorded.clone())
}

/// Brings the `old` inputs to the present `fields`. Where the user has left an input to its default then and now,
/// the `new` inputs keep the default that the thing was made with.
pub fn reconcile(fields: &[TypedField], old: &mut Value, new: &mut Value) {
    for field in fields {
        let name = &field.field.name;
        let is_defaulted = |side: &Value| side[DEFAULTED].texts().any(|key| key == name);
        let refitted = refit(field, &old[name]);
        if is_defaulted(old)
            && is_defaulted(new)
            && field.fit(refitted.clone(), Completeness::Partial).is_ok()
            && !refitted.is_null()
        {
            new.set(name, refitted.clone());
        }
        old.set(name, refitted);
    }
    fill_defaults(fields, old);
}
