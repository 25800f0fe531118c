//! What is stored of a resource between deployments.

pub mod interrupted;
pub mod observation;

use self::interrupted::Interrupted;
use crate::inputs::Observations;
use crate::model::schema::{Declared, Schema};
use crate::model::value::{Map, Value};

/// The key that stores [`Record::is_imported`].
const IMPORTED_KEY: &str = "__imported";
/// The key that stores [`Record::unsettled`].
const UNSETTLED_KEY: &str = "__unsettled";
/// The key that stores [`Record::inherited_credentials`].
const INHERITED_KEY: &str = "__inherited";
/// The key that stores [`Record::existed`].
const EXISTED_KEY: &str = "__existed";
/// The key that stores [`Record::replaced`].
const REPLACED_KEY: &str = "__replaced";

/// A resource as its last step left it. Diff, read and delete take their settings from here, and
/// not from the program, which may have changed or gone since.
#[derive(Clone, PartialEq)]
pub struct Record {
    /// The inputs in force. A change that a plan kept back is not among them.
    pub inputs: Value,
    /// Everything else: what the kind's steps found out.
    pub outputs: Value,
    /// It was adopted, and has no inputs yet. Its next diff saves them, and runs nothing.
    pub is_imported: bool,
    /// A step on it whose outcome isn't known. Until that is settled, the rest may not be true.
    pub unsettled: Option<Interrupted>,
    /// Those of its `credentials` that came from the provider's defaults, and so follow them.
    pub inherited_credentials: Vec<String>,
    /// Under Pulumi, whether `read` found the thing before `create` ran. Another resource may then stand for it too.
    pub existed: bool,
    /// Under Pulumi, a summary of the thing that it replaced, by which a revert is recognised. Otherwise null.
    pub replaced: Value,
}

impl Record {
    /// A record with no outputs yet.
    pub fn new(inputs: Value) -> Record {
        Record {
            inputs,
            outputs: Value::empty_map(),
            is_imported: false,
            unsettled: None,
            inherited_credentials: Vec::new(),
            existed: false,
            replaced: Value::Null,
        }
    }

    /// Splits the one map that Pulumi and the state file store.
    pub fn from_stored(schema: &Schema, mut stored: Value) -> Record {
        let is_imported = stored.take(IMPORTED_KEY).is_true();
        let unsettled = stored.take(UNSETTLED_KEY).as_str().map(Interrupted::parse);
        let inherited_credentials = stored.take(INHERITED_KEY).texts().map(String::from).collect();
        let (existed, replaced) = (stored.take(EXISTED_KEY).is_true(), stored.take(REPLACED_KEY));
        let all = if let Value::Map(all) = stored { all } else { Map::new() };
        let (inputs, outputs) = all.into_iter().partition(|(key, _)| schema.inputs.field(key).is_some());
        Record {
            inputs: Value::Map(inputs),
            outputs: Value::Map(outputs),
            is_imported,
            unsettled,
            inherited_credentials,
            existed,
            replaced,
        }
    }

    /// Takes the best-effort inputs that it lacks from the inputs that Pulumi stores beside it.
    /// Those are kept current even when nothing changes, as after a move from pulumi-command.
    pub fn completed(mut self, schema: &Schema, checked_inputs: &Value) -> Record {
        for field in schema.inputs.fields.iter().filter(|field| field.is.best_effort) {
            if self.inputs[&field.name].is_null() {
                self.inputs.set(&field.name, checked_inputs[&field.name].clone());
            }
        }
        self
    }

    /// The one map that Pulumi and the state file store.
    pub fn into_stored(self) -> Value {
        let entries = |values| if let Value::Map(map) = values { map } else { Map::new() };
        let mut stored: Value = entries(self.inputs).into_iter().chain(entries(self.outputs)).collect();
        if self.is_imported {
            stored.set(IMPORTED_KEY, true);
        }
        if self.existed {
            stored.set(EXISTED_KEY, true);
        }
        stored.set(REPLACED_KEY, self.replaced);
        stored.set(UNSETTLED_KEY, self.unsettled.map(|step| Value::from(step.to_string())).unwrap_or_default());
        if !self.inherited_credentials.is_empty() {
            stored.set(INHERITED_KEY, self.inherited_credentials.into_iter().map(Value::from).collect::<Value>());
        }
        stored
    }

    /// The outputs that `schema` declares, and that have a value.
    pub fn declared_outputs(&self, schema: &Schema) -> Value {
        let outputs = schema.outputs.iter().map(|field| (&field.name, self.outputs[&field.name].clone()));
        outputs.filter(|(_, value)| !value.is_null()).collect()
    }

    /// What the thing was last seen to be.
    pub fn observations(&self) -> Observations {
        Observations::from_value(&self.outputs)
    }

    /// Whether the last refresh found the thing other than it was left.
    pub fn has_drifted(&self) -> bool {
        self.observations().drift.is_given()
    }
}
