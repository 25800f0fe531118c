//! Merges the provider's defaults into a resource's inputs, key by key.

use crate::inputs::{DeciderInput, Deciding, RemoteAccess, defaults_object};
use crate::model::Value;
use crate::model::schema::{Object, note_filled, without_filled_lists};

/// What the program gave, without anything that an earlier Check added. `ignoreChanges` copies
/// such things back from the old inputs.
pub fn as_given(object: &Object, mut inputs: Value) -> Value {
    for field in object.fields.iter().filter(|field| field.is.computed) {
        inputs.take(&field.name);
    }
    if let Value::Map(map) = inputs.plain_mut()
        && let Some(Value::List(deciders)) = map.get_mut(Deciding::DIFF).map(Value::plain_mut)
    {
        deciders.retain(|decider| !DeciderInput::is_inherited(decider));
    }
    without_filled_lists(inputs)
}

/// Adds to `inputs` each default that `object` has a field for. What the resource gives wins, but
/// for deciders, where both apply.
pub fn merge(object: &Object, inputs: &mut Value, defaults: &Value) {
    for field in defaults_object().keys().chain([RemoteAccess::SUDO]).filter_map(|key| object.field(key)) {
        let default = &defaults[&field.name];
        let is_empty_map = default.as_map().is_some_and(|map| map.is_empty());
        if field.name == Deciding::DIFF {
            add_deciders(inputs, default);
        } else if !default.is_null() && (field.is.keeps_empty || !is_empty_map) {
            // Check marks a secret field as a whole. Marking each default in it would make even a port secret.
            merge_key(inputs, &field.name, if field.is.secret { default.plain() } else { default }.clone());
        }
    }
}

fn merge_key(owner: &mut Value, key: &str, default: Value) {
    let mut own = owner.take(key);
    let is_default = own.is_null();
    if default.as_map().is_some() && (is_default || own.as_map().is_some()) {
        if is_default {
            own = Value::empty_map();
        }
        for (inner, _) in default.entries().filter(|(_, value)| !value.is_null()) {
            merge_key(&mut own, inner, default.child(inner));
        }
    } else if is_default {
        own = default;
    }
    owner.set(key, own);
    if is_default {
        note_filled(owner, key);
    }
}

/// Puts the provider's deciders after the resource's own.
fn add_deciders(inputs: &mut Value, defaults: &Value) {
    let is_list_or_absent = matches!(inputs[Deciding::DIFF].plain(), Value::Null | Value::List(_));
    if defaults.items().is_empty() || !is_list_or_absent {
        return;
    }
    let mut deciders = inputs.take(Deciding::DIFF);
    if deciders.is_null() {
        deciders = Value::List(Vec::new());
        note_filled(inputs, Deciding::DIFF);
    }
    if let Value::List(deciders) = deciders.plain_mut() {
        deciders.extend(DeciderInput::inherit(defaults));
    }
    inputs.set(Deciding::DIFF, deciders);
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::inputs::Running;
    use crate::model::schema::Declared;

    fn object() -> Object {
        Object::new("test:Thing", "", [Running::fields(), RemoteAccess::fields(), Deciding::fields()].concat())
    }

    fn merged(inputs: serde_json::Value, defaults: serde_json::Value) -> Value {
        let mut inputs = inputs.into();
        merge(&object(), &mut inputs, &defaults.into());
        inputs
    }

    #[test]
    fn the_resource_wins_key_by_key_and_a_list_is_one_value() {
        let inputs = merged(
            json!({"environment": {"A": "own"}, "sandbox": {"read": ["own"]}}),
            json!({"environment": {"A": "x", "B": "x"}, "sandbox": {"read": ["x"], "env": ["X"]}, "dir": "unused"}),
        );
        let expected = json!({
            "environment": {"A": "own", "B": "x", "__defaults": ["B"]},
            "sandbox": {"read": ["own"], "env": ["X"], "__defaults": ["env"]},
        });
        assert_eq!(inputs, expected.into());
    }

    #[test]
    fn the_providers_deciders_come_last_and_are_not_taken_for_the_programs() {
        let own = json!({"diff": [{"script": "own"}]});
        let inputs = merged(own.clone(), json!({"diff": [{"script": "default"}]}));
        let inherited: Vec<bool> = inputs["diff"].items().iter().map(DeciderInput::is_inherited).collect();
        assert_eq!(inherited, [false, true]);
        assert_eq!(as_given(&object(), inputs), own.into());
    }

    #[test]
    fn a_default_from_a_secret_map_is_secret_and_the_resources_own_value_is_not() {
        let mut inputs = json!({"environment": {"A": "own"}}).into();
        merge(&object(), &mut inputs, &Value::from(json!({"environment": {"$secret": {"B": "x"}}})).read_markers());
        assert!(inputs["environment"]["B"].is_secret() && !inputs["environment"]["A"].is_secret());
    }
}
