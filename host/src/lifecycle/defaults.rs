//! Merges the provider's defaults into a resource's inputs, key by key.

use crate::schema::settings::DEFAULTS;
use crate::schema::{DEFAULTS_KEY, Object, note_default, without_default_lists};
use crate::value::Value;

/// Whether Check added this decider from the provider's.
pub fn is_providers(decider: &Value) -> bool {
    !decider[DEFAULTS_KEY].is_null()
}

/// What the program gave. `ignoreChanges` copies values from the old inputs, marks and all.
pub fn as_given(mut inputs: Value) -> Value {
    if let Value::Map(map) = inputs.plain_mut()
        && let Some(Value::List(deciders)) = map.get_mut("diff").map(Value::plain_mut)
    {
        deciders.retain(|decider| !is_providers(decider));
    }
    without_default_lists(inputs)
}

pub fn merge(object: &'static Object, inputs: &mut Value, defaults: &Value) {
    for field in DEFAULTS.fields().filter_map(|field| object.field(field.name)) {
        let default = &defaults[field.name];
        if field.name == "diff" {
            add_deciders(inputs, default);
        } else if !default.is_null() && (field.keeps_empty || !is_empty_map(default)) {
            merge_key(inputs, field.name, default.clone());
        }
    }
}

fn is_empty_map(value: &Value) -> bool {
    value.as_map().is_some_and(|map| map.is_empty())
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
        note_default(owner, key);
    }
}

fn add_deciders(inputs: &mut Value, defaults: &Value) {
    if defaults.items().is_empty() || !(inputs["diff"].is_null() || matches!(inputs["diff"].plain(), Value::List(_))) {
        return;
    }
    let mut deciders = inputs.take("diff");
    if deciders.is_null() {
        deciders = Value::List(Vec::new());
        note_default(inputs, "diff");
    }
    if let Value::List(deciders) = deciders.plain_mut() {
        deciders.extend(defaults.items().iter().map(|default| {
            let mut decider = default.clone();
            default.entries().for_each(|(key, _)| note_default(&mut decider, key));
            decider.secret_if(defaults.is_secret())
        }));
    }
    inputs.set("diff", deciders);
}
