//! What a package's scripts take from a record: its id, what `delete` goes by, and the values that can't be given.

use super::context::PackageContext;
use super::manifest::fields::{self, TypedField, fill_defaults};
use super::manifest::template::spell;
use super::upgrade::refit;
use super::variables::{CHANGED_VARIABLE, ID_VARIABLE, is_passable, variable_name, variables};
use crate::inputs::Action;
use crate::model::{Value, comparable, value};
use crate::provider::identify::target_of_script;
use crate::provider::record::missing::MissingValue;
use crate::provider::script::missing::MissingInput;
use crate::provider::{DeleteTarget, GENERATED_ID, Record, ScriptText};

/// Whether `id` is text that names nothing. In a path or a URL, it would stand for all that the parent holds.
pub fn is_blank(id: &Value) -> bool {
    id.as_str().is_some_and(|text| text.trim().is_empty())
}

impl PackageContext {
    pub fn id_input(&self) -> Option<&TypedField> {
        fields::find(&self.ty.inputs, self.ty.id()?)
    }

    pub fn id_output(&self) -> Option<&str> {
        if self.id_input().is_some() { None } else { self.ty.id() }
    }

    /// The id as the inputs give it. Null if only the thing can tell.
    pub fn id_among<'v>(&self, inputs: &'v Value) -> &'v Value {
        &inputs[self.ty.id().unwrap_or(GENERATED_ID)]
    }

    pub fn id<'v>(&self, record: &'v Record) -> Option<&'v Value> {
        // A record from a version with another `id` has its own.
        let places = [self.id_among(&record.inputs), &record.private.id];
        places.into_iter().find(|id| !id.is_null() && !id.is_unknown() && !is_blank(id))
    }

    /// `record`, with its id in the field that holds it in this version.
    pub fn with_id_in_place(&self, record: &Record) -> Record {
        let id = self.id(record).cloned().unwrap_or_default();
        let mut record = record.clone();
        match (self.id_input(), self.id_output()) {
            (Some(input), _) if record.inputs[&input.field.name].is_null() => {
                record.inputs.set(&input.field.name, refit(input, &id))
            }
            (_, Some(output)) if record.outputs[output].is_null() => record.outputs.set(output, id),
            _ => {}
        }
        record
    }

    /// The same, and with the defaults of the inputs that it lacks.
    pub fn completed(&self, record: &Record) -> Record {
        let mut record = self.with_id_in_place(record);
        fill_defaults(&self.ty.inputs, &mut record.inputs);
        record
    }

    /// The variables for a step on `record`. `old` is the record before an update.
    pub fn step_variables(&self, record: &Record, old: Option<&Record>) -> Value {
        let outputs = self.ty.outputs.iter().map(|each| (&each.field.name, &record.outputs[&each.field.name]));
        let before = old.into_iter().flat_map(|old| variables("OLD", self.own_inputs(&old.inputs)));
        let changed = old.map(|old| (CHANGED_VARIABLE.to_string(), self.changed_inputs(old, record).join(" ").into()));
        let id = self.id(old.unwrap_or(record)).map(|id| (ID_VARIABLE.to_string(), Value::from(spell(id))));
        variables("OUTPUT", outputs).chain(before).chain(changed).chain(id).filter(is_passable).collect()
    }

    fn changed_inputs(&self, old: &Record, new: &Record) -> Vec<&str> {
        let [before, after] = [old, new].map(|record| comparable(&self.ty.schema.inputs, &record.inputs));
        let names = self.ty.inputs.iter().map(|each| each.field.name.as_str());
        names.filter(|name| !value::changes(&before[name], &after[name]).is_empty()).collect()
    }

    /// The values of `record` that a script can't be given. `old` is the record before an update.
    pub fn missing_values(&self, record: &Record, old: Option<&Record>) -> Vec<MissingInput> {
        let of = |record: &Record, prefix: &str, each: &TypedField, is_due: bool| {
            let variable = Some(variable_name(prefix, &each.field.name));
            MissingInput::of(record, &each.field.name, variable, is_due.then_some(MissingValue::NeverGiven))
        };
        let is_due = |each: &TypedField| each.field.is.required || each.field.is.secret;
        let outputs = self.ty.outputs.iter().flat_map(|each| of(record, "OUTPUT", each, is_due(each)));
        let inputs = self.ty.inputs.iter().flat_map(|each| match old {
            Some(old) => of(old, "OLD", each, false),
            None => of(record, "INPUT", each, each.field.is.required),
        });
        outputs.chain(inputs).collect()
    }

    /// What the script `delete` acts on. `can_update` is whether an input is updated unless it says otherwise.
    pub fn delete_target(&self, delete: &ScriptText, record: &Record, can_update: bool) -> DeleteTarget {
        let record = self.completed(record);
        let inputs = comparable(&self.ty.schema.inputs, &record.inputs);
        let replaces = |each: &&TypedField| {
            each.any(&|field| field.on_change.is_some_and(Action::replaces))
                || (each.on_change.is_none() && !can_update)
                || delete.expands(&variable_name("INPUT", &each.field.name))
        };
        let replacing =
            self.ty.inputs.iter().filter(replaces).map(|each| (&each.field.name, &inputs[&each.field.name]));
        let id = self.id(&record).map_or(Value::Unknown, |id| spell(id).into());
        let target = match self.ty.id() {
            None => {
                let all: Value = variables("INPUT", self.own_inputs(&record.inputs)).collect();
                let target = target_of_script(delete, &all, (ID_VARIABLE, &id), self.named_outputs(delete, &record));
                DeleteTarget { how_to_differ: "the package's scripts must go by $WASMCMD_ID", ..target }
            }
            Some(key) => {
                let details: Value = variables("INPUT", replacing.filter(|(name, _)| *name != key)).collect();
                // The same row number in another table is another thing.
                let parents = details.entries().filter(|(variable, _)| delete.expands(variable));
                let parents = parents.map(|(variable, value)| (variable.clone(), value.clone())).collect();
                let (names, outputs) = match self.id_input() {
                    Some(_) => ([(ID_VARIABLE.into(), id)].into(), Value::Null),
                    None => (parents, id),
                };
                DeleteTarget { names, outputs, details, how_to_differ: "give it another id", ..DeleteTarget::default() }
            }
        };
        DeleteTarget { sort: self.ty.schema.token().into(), place: self.shared.place.clone(), ..target }
    }

    /// The outputs that a script takes: null if none, and unknown if the thing is yet to be made.
    fn named_outputs(&self, text: &ScriptText, record: &Record) -> Value {
        let keys =
            self.ty.outputs.iter().map(|each| &each.field.name).filter(|key| text.names(&variable_name("OUTPUT", key)));
        match keys.map(|key| record.outputs[key].clone()).collect::<Vec<_>>() {
            named if named.is_empty() => Value::Null,
            _ if record.awaits_outputs() => Value::Unknown,
            named => Value::List(named),
        }
    }
}
