//! Finds the secrets among a resource's inputs and outputs, so that its log masks them.

use super::Scope;
use super::secret_outputs;
use crate::inputs::Sandbox;
use crate::model::{Asset, Content, Object, Value};
use crate::output::mask::Secrets;
use crate::provider::record::Record;

/// Masks from now on what is secret in `values`, which are a resource's inputs or its outputs.
pub fn hide(scope: &Scope<'_>, values: &Value) {
    scope.log.hide(|secrets| {
        for (key, value) in values.entries() {
            match scope.schema.field(key).map(|field| (field.is, field.ty.as_object())) {
                Some((is, _)) if is.secret && is.package_defined => secrets.learn_credential(value),
                Some((is, Some(object))) if is.secret => {
                    learn_credentials(secrets, object, value);
                    // Whatever in it is marked on its own, such as a secret user.
                    secrets.learn_maskable(value.plain());
                }
                Some((is, None)) if is.secret => secrets.learn_credential(value),
                Some((is, _)) if is.printed => secrets.learn_printed(value),
                _ => secrets.learn(value),
            }
        }
    });
}

pub fn hide_passed(scope: &Scope<'_>, sandbox: &Sandbox) {
    for (_, value) in sandbox.passed_credentials() {
        scope.log.hide(|secrets| secrets.learn_credential(&value.as_str().into()));
    }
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

/// Marks each output of `record` that holds a secret, and each computed input. A command may have
/// named a file after one, and what is secret now may stand in output that was stored in clear.
pub fn mark_derived(scope: &Scope<'_>, record: &mut Record) {
    let named = secret_outputs::paths(scope, &record.inputs);
    if !named.is_empty() {
        secret_outputs::mark(&named, &mut record.outputs);
        hide(scope, &record.outputs);
    }
    mark_computed(scope, &mut record.inputs);
    let secrets = scope.log.secrets();
    let in_text = |each: &Value| matches!(each, Value::Text(text) if secrets.are_in(text));
    for field in &scope.schema.outputs {
        let output = record.outputs.take(&field.name);
        let is_secret = is_in_names(&secrets, &output) || has_unmarked(&output, &in_text);
        record.outputs.set(&field.name, output.secret_if(is_secret));
    }
}

/// Whether `test` holds for a part of `value` that isn't marked secret.
fn has_unmarked(value: &Value, test: &impl Fn(&Value) -> bool) -> bool {
    let mut parts = value.items().iter().chain(value.entries().map(|(_, part)| part));
    !value.is_secret() && (test(value) || parts.any(|part| has_unmarked(part, test)))
}

/// Marks each computed input that has a secret in one of its keys, so that it is stored as one.
pub fn mark_computed(scope: &Scope<'_>, inputs: &mut Value) {
    for field in scope.schema.inputs.fields.iter().filter(|field| field.is.computed) {
        if is_in_names(&scope.log.secrets(), &inputs[&field.name]) {
            let computed = inputs.take(&field.name);
            inputs.set(&field.name, computed.into_secret());
        }
    }
}

/// Whether a secret stands in a key of `value`, or in the path of a file in it.
fn is_in_names(secrets: &Secrets, value: &Value) -> bool {
    fn is_in_asset(secrets: &Secrets, asset: &Asset) -> bool {
        match &asset.content {
            Content::Path(place) | Content::Uri(place) => secrets.would_mask(place),
            Content::Members(members) => members.values().any(|member| is_in_asset(secrets, member)),
            Content::Omitted | Content::Text(_) => false,
        }
    }
    value.any(&|each| match each {
        Value::Map(map) => map.keys().any(|key| secrets.would_mask(key)),
        Value::Asset(asset) => is_in_asset(secrets, asset),
        _ => false,
    })
}
