//! What is stored of a resource between deployments.

pub mod interrupted;
pub mod missing;
pub mod observation;

use std::collections::BTreeMap;

use self::interrupted::Interrupted;
use self::missing::MissingValue;
use crate::inputs::{Observations, RemoteAccess};
use crate::model::schema::{Declared, Schema, comparable, filled_keys};
use crate::model::value::{self, Change, Map, Value};

/// The keys under which [`Private`] is stored, in one map with the inputs and the outputs.
mod key {
    pub const IMPORTED: &str = "__imported";
    pub const ADOPTED: &str = "__adopted";
    pub const INTERRUPTED: &str = "__unsettled";
    pub const INHERITED: &str = "__inherited";
    pub const EXISTED: &str = "__existed";
    pub const REPLACED: &str = "__replaced";
    pub const HOST_KEYS: &str = "__hostKeys";
    pub const MISSING: &str = "__missing";
    pub const ID: &str = "__id";
    pub const VERSION: &str = "__version";
    pub const RESPELLED: &str = "__respelled";
}

/// A resource as its last step left it. Diff, read and delete take their settings from here, and
/// not from the program, which may have changed or gone since.
#[derive(Clone, PartialEq)]
pub struct Record {
    /// The inputs in force. A change that a plan kept back is not among them.
    pub inputs: Value,
    pub outputs: Value,
    pub private: Private,
}

/// What the provider keeps for itself. No decider, script or user sees it.
#[derive(Clone, Default, PartialEq)]
pub struct Private {
    pub import: Option<Import>,
    /// A step whose outcome isn't known. While there is one, the rest of the record may not be true.
    pub interrupted: Option<Interrupted>,
    /// Those of its `credentials` that came from the provider's defaults, and so follow them.
    pub inherited_credentials: Vec<String>,
    /// The same for the keys of its `connection`. It isn't stored: see [`Record::note_inherited_login`].
    pub inherited_login: Vec<String>,
    /// Whether `read` found the thing before `create` ran. Another resource may then stand for it too.
    pub existed: bool,
    /// A [summary](super::Predecessor) of the thing that it replaced, by which a revert is recognised.
    pub replaced: Value,
    /// The key that each hop of its connection has shown, by the hop's place.
    pub host_keys: BTreeMap<String, String>,
    /// The outputs that aren't as their command gave them, each with the reason.
    pub missing: BTreeMap<String, MissingValue>,
    /// The thing's id, kept apart in case the field that holds it is renamed or becomes secret.
    pub id: Value,
    pub version: Value,
    /// The inputs that the thing spells in its own way, each with a fingerprint of both spellings.
    pub respelled: BTreeMap<String, String>,
    /// Why the step that has just run can't count as done. It isn't stored.
    pub doubt: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Import {
    /// Nothing. The next plan records the program's inputs, and runs nothing.
    Blind,
    /// The inputs that `read` printed. Until an update has run, one that it left out is no reason to replace.
    Read,
}

impl Record {
    pub fn new(inputs: Value) -> Record {
        Record { inputs, outputs: Value::empty_map(), private: Private::default() }
    }

    pub fn from_stored(schema: &Schema, mut stored: Value) -> Record {
        let is_blind = stored.take(key::IMPORTED).is_true();
        let is_read = stored.take(key::ADOPTED).is_true();
        let text = |(key, value): (&String, &Value)| Some((key.clone(), value.to_text()?));
        let reason = |(key, word): (&String, &Value)| Some((key.clone(), MissingValue::parse(word.as_str()?)?));
        let private = Private {
            import: if is_blind { Some(Import::Blind) } else { is_read.then_some(Import::Read) },
            interrupted: stored.take(key::INTERRUPTED).as_str().map(Interrupted::parse),
            inherited_credentials: stored.take(key::INHERITED).texts().map(String::from).collect(),
            inherited_login: Vec::new(),
            existed: stored.take(key::EXISTED).is_true(),
            replaced: stored.take(key::REPLACED),
            host_keys: stored.take(key::HOST_KEYS).entries().filter_map(text).collect(),
            missing: stored.take(key::MISSING).entries().filter_map(reason).collect(),
            id: stored.take(key::ID),
            version: stored.take(key::VERSION),
            respelled: stored.take(key::RESPELLED).entries().filter_map(text).collect(),
            doubt: None,
        };
        let (inputs, outputs) =
            into_entries(stored).into_iter().partition(|(key, _)| schema.inputs.field(key).is_some());
        Record { inputs: Value::Map(inputs), outputs: Value::Map(outputs), private }
    }

    pub fn into_stored(self) -> Value {
        let Record { inputs, outputs, private } = self;
        let mut stored: Value = into_entries(inputs).into_iter().chain(into_entries(outputs)).collect();
        let missing = private.missing.into_iter().filter_map(|(key, reason)| Some((key, reason.word()?.into())));
        let all = [
            (key::IMPORTED, (private.import == Some(Import::Blind)).into()),
            (key::ADOPTED, (private.import == Some(Import::Read)).into()),
            (key::INTERRUPTED, private.interrupted.map(|step| step.to_string().into()).unwrap_or_default()),
            (key::INHERITED, private.inherited_credentials.into_iter().map(Value::from).collect()),
            (key::EXISTED, private.existed.into()),
            (key::REPLACED, private.replaced),
            (key::HOST_KEYS, private.host_keys.into_iter().map(|(place, key)| (place, key.into())).collect()),
            (key::MISSING, missing.collect()),
            (key::ID, private.id),
            (key::VERSION, private.version),
            (key::RESPELLED, private.respelled.into_iter().map(|(name, both)| (name, both.into())).collect()),
        ];
        let blanks = [false.into(), Value::List(Vec::new()), Value::empty_map()];
        all.into_iter().filter(|(_, value)| !blanks.contains(value)).for_each(|(key, value)| stored.set(key, value));
        stored
    }

    /// Takes the best-effort inputs that it lacks from the `checked` inputs, for a front end that stores those beside
    /// it and keeps them current even when nothing changes.
    pub fn completed(mut self, schema: &Schema, checked: &Value) -> Record {
        for field in schema.inputs.fields.iter().filter(|field| field.is.best_effort) {
            if self.inputs[&field.name].is_null() {
                self.inputs.set(&field.name, checked[&field.name].clone());
            }
        }
        self
    }

    /// Learns from the `checked` inputs which parts of its login were the provider's defaults.
    pub fn note_inherited_login(&mut self, checked: &Value) {
        self.private.inherited_login = filled_keys(&checked[RemoteAccess::CONNECTION]).map(String::from).collect();
    }

    /// This record, with `step` as the one whose outcome isn't known.
    pub fn with_interrupted(mut self, step: Option<Interrupted>) -> Record {
        self.private.interrupted = step;
        self
    }

    /// Whether it stands for a create that was never seen to finish.
    pub fn is_unfinished_create(&self) -> bool {
        self.private.interrupted.as_ref().is_some_and(Interrupted::is_create)
    }

    /// Whether it is what an unfinished create left, and [can't be anyone else's](Interrupted::is_surely_ours).
    pub fn is_our_leftover(&self) -> bool {
        self.private.interrupted.as_ref().is_some_and(Interrupted::is_surely_ours)
    }

    /// Whether no step has given it any outputs yet.
    pub fn awaits_outputs(&self) -> bool {
        self.outputs.entries().next().is_none() && self.private.missing.is_empty() && self.private.version.is_null()
    }

    /// The outputs that `schema` declares, and that have a value.
    pub fn declared_outputs(&self, schema: &Schema) -> Value {
        let outputs = schema.outputs.iter().map(|field| (&field.name, self.outputs[&field.name].clone()));
        outputs.filter(|(_, value)| !value.is_null()).collect()
    }

    pub fn observations(&self) -> Observations {
        Observations::from_value(&self.outputs)
    }

    /// Whether the last refresh found the thing other than it was left.
    pub fn has_drifted(&self) -> bool {
        !self.outputs[Observations::DRIFT].is_null()
    }

    /// The inputs that a `read` has found to be other than they were `recorded`.
    pub fn drifted_inputs(&self, schema: &Schema, recorded: &Record) -> Vec<Change> {
        if recorded.inputs == self.inputs {
            return Vec::new();
        }
        let [before, after] = [recorded, self].map(|record| comparable(&schema.inputs, &record.inputs));
        value::changes(&before.without_hidden(), &after.without_hidden())
    }

    pub fn forget_observations(&mut self) {
        self.outputs.take(Observations::OBSERVED);
        self.outputs.take(Observations::DRIFT);
    }

    /// Notes why the output `key` is missing, or with `None` that it isn't.
    pub fn mark_missing(&mut self, key: &str, reason: Option<MissingValue>) {
        _ = match reason {
            Some(reason) => self.private.missing.insert(key.into(), reason),
            None => self.private.missing.remove(key),
        };
    }

    /// Why the input or output `key` is missing, if it is known to be.
    pub fn why_missing(&self, key: &str) -> Option<MissingValue> {
        let rotated = self.inputs[key].forgotten_variable().or(self.outputs[key].forgotten_variable());
        self.private.missing.get(key).cloned().or(rotated.map(|variable| MissingValue::Rotated(variable.into())))
    }
}

fn into_entries(value: Value) -> Map {
    if let Value::Map(map) = value { map } else { Map::new() }
}
