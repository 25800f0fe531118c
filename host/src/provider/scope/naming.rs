//! Names that are generated, for `autoName`.

use crate::inputs::Naming;
use crate::model::digest::{random_hex, sha256};
use crate::model::schema::{Declared, Schema, filled_keys, note_filled};
use crate::model::{Mistake, Value};

/// The hidden input in which Check puts a generated name, for a kind that declares it.
pub const GENERATED_ID: &str = "__name";

/// Where Check gets a name for a resource that wants one generated.
pub enum NameSource {
    /// The resource's own name and a suffix, drawn from this seed. An empty seed draws afresh.
    Random(Vec<u8>),
    /// This one: what the thing is called already, or what the engine proposes.
    Exactly(Value),
    /// Nowhere: the stack turns automatic naming off.
    Disabled,
}

impl Default for NameSource {
    fn default() -> Self {
        NameSource::Random(Vec::new())
    }
}

impl NameSource {
    /// The name that was generated into a resource's last checked inputs, or else this source.
    pub fn unless_generated_in(self, old_inputs: &Value) -> NameSource {
        generated_name(old_inputs).cloned().map_or(self, NameSource::Exactly)
    }

    /// The name in recorded inputs, for a resource whose name is known to have been generated.
    pub fn recorded_in(inputs: &Value) -> NameSource {
        let name = name_in(inputs);
        if name.as_str().is_some() { NameSource::Exactly(name.clone()) } else { NameSource::default() }
    }
}

pub fn name_in(inputs: &Value) -> &Value {
    &inputs[key_of_name(inputs)]
}

fn key_of_name(inputs: &Value) -> &'static str {
    if inputs[GENERATED_ID].is_null() { Naming::NAME } else { GENERATED_ID }
}

/// Puts `name` in the place of the one that was generated into `inputs`.
pub fn rename(inputs: &mut Value, name: Value) {
    inputs.set(key_of_name(inputs), name);
}

pub fn without_generated_name(mut inputs: Value, schema: &Schema) -> Value {
    inputs.take(if schema.declares(GENERATED_ID) { GENERATED_ID } else { Naming::NAME });
    inputs
}

/// The name that Check generated into these inputs, if it did.
pub fn generated_name(checked_inputs: &Value) -> Option<&Value> {
    let was_filled = filled_keys(checked_inputs).any(|key| key == Naming::NAME);
    let key = if was_filled { Naming::NAME } else { GENERATED_ID };
    Some(&checked_inputs[key]).filter(|name| name.as_str().is_some())
}

pub fn set_generated_name(inputs: &mut Value, name: Value) {
    inputs.set(Naming::NAME, name);
    note_filled(inputs, Naming::NAME);
}

/// Generates `name`, if the inputs ask for that. `resource` is the name in the program.
pub fn fill_name(schema: &Schema, inputs: &mut Value, resource: &str, source: &NameSource) -> Result<(), Mistake> {
    let Naming { name, auto_name } = Naming::from_value(inputs);
    if schema.declares(Naming::NAME) && name.known().is_some_and(|name| name.trim().is_empty()) {
        let reason = "this is empty, so a `delete` could take the folder or the group that holds the thing. \
            Give a name, or leave it out";
        return Err(Mistake::at(Naming::NAME, reason));
    }
    let is_id = schema.declares(GENERATED_ID);
    let is_asked_for =
        schema.declares(Naming::AUTO_NAME) && !name.is_given() && (*auto_name.expose() || auto_name.is_unknown());
    if !is_id && !is_asked_for {
        return Ok(());
    }
    let name = match source {
        NameSource::Exactly(name) => name.clone(),
        // No input could give an id in its place.
        NameSource::Disabled if is_id => format!("{resource}-{}", &random_hex(4)[..7]).into(),
        NameSource::Disabled => {
            return Err(Mistake::at(Naming::NAME, "this stack turns automatic naming off. Give a `name`"));
        }
        NameSource::Random(seed) => {
            let suffix = if seed.is_empty() { random_hex(4) } else { sha256(seed) };
            format!("{resource}-{}", &suffix[..7]).into()
        }
    };
    if is_id {
        inputs.set(GENERATED_ID, name)
    } else {
        set_generated_name(inputs, name)
    }
    Ok(())
}
