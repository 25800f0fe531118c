//! What a replacement knows of the resource that it replaces, under an engine that hides the old record.
//!
//! Such an engine shows the old record only when it asks for a diff. A [`Predecessor`] carries it from there to the
//! create. The replacement's record then keeps a [`Summary`] of the old thing. If the edit is undone before that thing
//! has been deleted, the summary shows that the "new" thing exists already.

use crate::model::digest::sha256;
use crate::model::{Secrecy, Value, comparable, value};
use crate::provider::identify::identity;
use crate::provider::identity::Identity;
use crate::provider::record::Record;
use crate::provider::scope::Scope;
use crate::provider::scope::naming::{self, generated_name, without_generated_name};

/// The keys of a summary: a digest of the inputs, the generated name, and the outputs.
const INPUTS: &str = "inputs";
const NAME: &str = "name";
const OUTPUTS: &str = "outputs";

pub struct Predecessor {
    pub(in crate::provider) identity: Identity,
    /// For the replacement's record.
    pub(in crate::provider) summary: Summary,
    /// Of the thing that it replaced in its time.
    earlier: Summary,
}

#[derive(Clone)]
pub struct Summary(pub Value);

impl Predecessor {
    /// `inputs` are the checked ones of its diff.
    pub(super) fn of(scope: &Scope<'_>, old: &Record, inputs: &Value) -> Predecessor {
        let name = generated_name(inputs).filter(|name| naming::name_in(&old.inputs).plain() == name.plain());
        let outputs = scope.abilities(old).tells_existence.then(|| {
            let mut outputs = Record { outputs: old.declared_outputs(scope.schema), ..Record::new(Value::Null) };
            outputs.private.id = old.private.id.clone();
            outputs.private.missing = old.private.missing.clone();
            outputs.private.version = old.private.version.clone();
            outputs.into_stored()
        });
        let summary = Value::from_iter([
            (INPUTS, inputs_digest(scope, &old.inputs, name.is_some())),
            (NAME, name.cloned().unwrap_or_default()),
            (OUTPUTS, outputs.unwrap_or_default()),
        ]);
        let earlier = Summary(old.private.replaced.clone());
        Predecessor { identity: identity(scope, old), summary: Summary(summary), earlier }
    }

    /// The thing that this one replaced, if a replacement with these `inputs` goes back to it.
    pub(in crate::provider) fn reverted_by(&self, scope: &Scope<'_>, inputs: &Value) -> Option<&Summary> {
        let Summary(earlier) = &self.earlier;
        let is_generated = generated_name(inputs).is_some();
        let is_revert = !earlier.is_null()
            && is_generated != earlier[NAME].is_null()
            && earlier[INPUTS].plain() == inputs_digest(scope, inputs, is_generated).plain();
        is_revert.then_some(&self.earlier)
    }
}

impl Summary {
    /// The name that was generated for the thing, if one was.
    pub fn name(&self) -> Option<Value> {
        Some(self.0[NAME].clone()).filter(|name| !name.is_null())
    }

    /// The record by which `read` can look for the thing, if it has a `read`.
    pub fn record(&self, scope: &Scope<'_>, inputs: &Value) -> Option<Record> {
        let stored = Some(self.0[OUTPUTS].clone()).filter(|outputs| !outputs.is_null())?;
        let new = scope.ty.new_record(inputs);
        let mut record = Record { inputs: new.inputs, ..Record::from_stored(scope.schema, stored) };
        record.private.inherited_credentials = new.private.inherited_credentials;
        Some(record)
    }
}

/// A digest of the inputs that say what the thing is. It is secret if one of them is, which could be guessed.
fn inputs_digest(scope: &Scope<'_>, inputs: &Value, has_generated_name: bool) -> Value {
    let object = &scope.schema.inputs;
    let mut inputs = scope.ty.recorded_inputs(inputs);
    if has_generated_name {
        inputs = without_generated_name(inputs, scope.schema);
    }
    let leaves = value::changes(&Value::empty_map(), &comparable(object, &inputs).without_hidden());
    let leaves = leaves.into_iter().filter(|leaf| !object.is_bookkeeping(&leaf.path));
    let all: Value = leaves.map(|leaf| (leaf.path.to_string(), leaf.after.unwrap_or_default())).collect();
    Value::from(sha256(all.to_json(Secrecy::Reveal).to_string())).secret_if(all.has_secret())
}
