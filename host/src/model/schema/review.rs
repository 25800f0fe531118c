//! Inputs as a person is shown them: all that isn't secret, and nothing that only we keep.

use super::declaration::Object;
use super::filled::{DEFAULTS_KEY, filled_keys};
use crate::model::value::{Path, Value};

impl Object {
    /// Checked `inputs`, without what is computed or only a default. In a secret object, such as a connection, only the
    /// secret fields stay so.
    pub fn for_review(&self, inputs: &Value) -> Value {
        let mut shown = Value::empty_map();
        for field in self.fields.iter().filter(|field| !field.is.computed && !field.is_hidden()) {
            let given = &inputs[&field.name];
            let is_default = filled_keys(inputs).any(|key| key == field.name) && field.default.as_ref() == Some(given);
            let value = match field.ty.as_object() {
                _ if given.is_null() || (is_default && !field.is.package_defined) => continue,
                Some(object) if !field.is.package_defined && given.as_map().is_some() => object.for_review(given),
                _ => given.clone().secret_if(field.is.secret),
            };
            shown.set(&field.name, value);
        }
        shown.edit_all(&mut |each| _ = each.take(DEFAULTS_KEY));
        shown
    }

    /// Whether the value at `path` is secret only for lying in a secret object, as a connection's user does.
    pub fn is_secret_by_place(&self, path: &Path) -> bool {
        let fields: Vec<_> = self.fields_along(path).collect();
        let [outer, inner @ ..] = &fields[..] else { return false };
        outer.is.secret && !outer.is.package_defined && !inner.is_empty() && !inner.iter().any(|field| field.is.secret)
    }
}
