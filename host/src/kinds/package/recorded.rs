//! What a package's scripts take from a record: its id, what `delete` goes by, and the values that can't be given.

use super::context::PackageContext;
use super::manifest::fields::{self, TypedField, fill_defaults};
use super::manifest::variables::{CHANGED_VARIABLE, ID_VARIABLE, is_passable, variable_name, variables};
use super::upgrade::refit;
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

/// Whether two JSON values differ in a key whose value is null, which elsewhere is the same as no key.
pub fn nulls_differ(one: &Value, other: &Value) -> bool {
    let keys = |value: &Value| value.entries().map(|(key, _)| key.clone()).collect::<Vec<_>>();
    keys(one) != keys(other)
        || one.entries().any(|(key, inner)| nulls_differ(inner, &other[key]))
        || one.items().iter().zip(other.items()).any(|(one, other)| nulls_differ(one, other))
}

impl PackageContext {
    /// The inputs among the parts of its id.
    pub fn id_inputs(&self) -> impl Iterator<Item = &TypedField> {
        self.ty.id_keys().into_iter().filter_map(|key| fields::find(&self.ty.inputs, key))
    }

    /// The output among them.
    pub fn id_output(&self) -> Option<&str> {
        self.ty.id_keys().into_iter().find(|key| fields::find(&self.ty.outputs, key).is_some())
    }

    /// The key that a create writes once the thing exists.
    pub fn written_id_key(&self) -> Option<&str> {
        self.id_output().or(self.ty.id_keys().last().copied())
    }

    /// The id as the record's fields give it, if they all do. Its parts are joined by `/`.
    pub fn id_in_fields(&self, record: &Record) -> Option<Value> {
        let part = |key: &str| {
            let value = if self.id_output() == Some(key) { &record.outputs[key] } else { &record.inputs[key] };
            (!value.is_null() && !value.is_unknown() && !is_blank(value)).then_some(value)
        };
        let parts = self.ty.id_keys().into_iter().map(part).collect::<Option<Vec<_>>>()?;
        match &parts[..] {
            [] => part(GENERATED_ID).cloned(),
            [only] => Some((*only).clone()),
            [first @ .., last] => {
                let escaped =
                    first.iter().map(|part| Value::spelled(part).replace('%', "%25").replace('/', "%2F") + "/");
                Some(
                    Value::from(escaped.collect::<String>() + &Value::spelled(last))
                        .secret_if(parts.iter().any(|part| part.is_secret())),
                )
            }
        }
    }

    pub fn id(&self, record: &Record) -> Option<Value> {
        // A record from a version with another `id` has its own.
        let kept = Some(&record.private.id).filter(|id| !id.is_null() && !id.is_unknown() && !is_blank(id));
        let is_output = self.id_output().is_some() && self.ty.id_keys().len() == 1;
        let in_fields = || self.id_in_fields(record);
        if is_output { kept.cloned().or_else(in_fields) } else { in_fields().or(kept.cloned()) }
    }

    /// Each key of the id, with its part of `id`. `None` if that has too few parts.
    pub fn split_id(&self, id: &Value) -> Option<Vec<(&str, Value)>> {
        let keys = self.ty.id_keys();
        if keys.len() < 2 {
            return Some(keys.into_iter().map(|key| (key, id.clone())).collect());
        }
        let text = Value::spelled(id);
        let mut parts: Vec<String> = text.splitn(keys.len(), '/').map(String::from).collect();
        parts.iter_mut().take(keys.len() - 1).for_each(|part| *part = part.replace("%2F", "/").replace("%25", "%"));
        let is_whole = parts.len() == keys.len() && parts.iter().all(|part| !part.trim().is_empty());
        is_whole.then(|| keys.into_iter().zip(parts.into_iter().map(Value::from)).collect())
    }

    /// `record`, with its id in the fields that hold it in this version.
    pub fn with_id_in_place(&self, record: &Record) -> Record {
        let parts = self.id(record).and_then(|id| self.split_id(&id));
        let mut record = record.clone();
        for (key, part) in parts.into_iter().flatten() {
            let (fields, values) = match self.id_output() == Some(key) {
                true => (&self.ty.outputs, &mut record.outputs),
                false => (&self.ty.inputs, &mut record.inputs),
            };
            if let (Some(field), true) = (fields::find(fields, key), values[key].is_null()) {
                values.set(key, refit(field, &part));
            }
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
        let before = old.into_iter().flat_map(|old| variables("OLD", &self.ty.inputs, &old.inputs));
        let changed = old.map(|old| (CHANGED_VARIABLE.to_string(), self.changed_inputs(old, record).join(" ").into()));
        let id = self.id(old.unwrap_or(record)).map(|id| (ID_VARIABLE.to_string(), Value::from(Value::spelled(&id))));
        variables("OUTPUT", &self.ty.outputs, &record.outputs)
            .chain(before)
            .chain(changed)
            .chain(id)
            .filter(is_passable)
            .collect()
    }

    fn changed_inputs(&self, old: &Record, new: &Record) -> Vec<&str> {
        let [before, after] = [old, new].map(|record| comparable(&self.ty.schema.inputs, &record.inputs));
        let names = self.ty.inputs.iter().map(|each| each.field.name.as_str());
        let is_json = |name: &str| fields::find(&self.ty.inputs, name).is_some_and(TypedField::is_json);
        let differs = |name: &&str| {
            !value::changes(&before[name], &after[name]).is_empty()
                || (is_json(name) && nulls_differ(&before[name], &after[name]))
        };
        names.filter(differs).collect()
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
        let replacing = self.ty.inputs.iter().filter(replaces).filter(|each| !self.ty.is_in_id(&each.field.name));
        let id = self.id(&record).map_or(Value::Unknown, |id| Value::spelled(&id).into());
        let target = match self.ty.id_keys()[..] {
            [] => {
                let all: Value = variables("INPUT", &self.ty.inputs, &record.inputs).collect();
                let target = target_of_script(delete, &all, (ID_VARIABLE, &id), self.named_outputs(delete, &record));
                DeleteTarget { how_to_differ: "the package's scripts must go by $WASMCMD_ID", ..target }
            }
            _ => {
                let details: Value = variables("INPUT", replacing, &inputs).collect();
                // The same row number in another table is another thing.
                let parents = details.entries().filter(|(variable, _)| delete.expands(variable));
                let parents: Vec<_> = parents.map(|(variable, value)| (variable.clone(), value.clone())).collect();
                let (names, outputs) = match self.id_output() {
                    None => ([(ID_VARIABLE.into(), id)].into(), Value::Null),
                    Some(_) => (parents.into_iter().chain(variables("INPUT", self.id_inputs(), &inputs)).collect(), id),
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
