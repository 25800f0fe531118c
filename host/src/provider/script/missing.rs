//! Recorded values that can't be given to a script as they were. A script that names one doesn't run: with an empty
//! id, `rm -r "data/$ID"` takes all of `data`.

use super::text::ScriptText;
use crate::model::error::{Cause, Result};
use crate::model::schema::{Field, Type};
use crate::model::value::{Secrecy, Value};
use crate::provider::scope::Scope;

/// The hidden output that says, for each output that is missing, why.
pub const MISSING_KEY: &str = "__missing";
/// The longest value that fits into a variable on Linux, with room for its name.
pub const MAX_VARIABLE_LEN: usize = (128 << 10) - 256;

/// Why a value is missing.
#[derive(Clone, Debug, PartialEq)]
pub enum MissingValue {
    /// No script has given it in a form that could be recorded. A later `read` or `update` may.
    NeverGiven,
    /// Only its start was recorded.
    Truncated,
    /// It was not UTF-8.
    NotText,
    /// It holds a secret, and there was no key to encrypt it with.
    NotStored,
    /// It was stored as the hash of this variable's value, which has changed since.
    Rotated(String),
    /// No variable can hold it.
    Unpassable,
}

/// The reasons that are stored, each with its word.
const STORED: [(&str, MissingValue); 4] = [
    ("never given", MissingValue::NeverGiven),
    ("truncated", MissingValue::Truncated),
    ("not text", MissingValue::NotText),
    ("not stored", MissingValue::NotStored),
];

impl MissingValue {
    /// The declaration of [`MISSING_KEY`].
    pub fn field() -> Field {
        Field::new(MISSING_KEY, Type::Any, "")
    }

    /// Notes in `outputs` why the output `key` is missing, or with `None` that it isn't.
    pub fn mark(outputs: &mut Value, key: &str, reason: Option<MissingValue>) {
        let mut marks = outputs.take(MISSING_KEY);
        let word =
            STORED.iter().find(|(_, stored)| Some(stored) == reason.as_ref()).map(|(word, _)| Value::from(*word));
        marks.set(key, word.unwrap_or_default());
        if marks.entries().next().is_some() {
            outputs.set(MISSING_KEY, marks);
        }
    }

    /// Why the value at `key` of a record's inputs or outputs is missing, if it is known to be.
    pub fn at(values: &Value, key: &str) -> Option<MissingValue> {
        let marked = STORED.into_iter().find(|(word, _)| values[MISSING_KEY][key].as_str() == Some(word));
        let rotated = || values[key].forgotten_variable().map(|variable| MissingValue::Rotated(variable.into()));
        marked.map(|(_, reason)| reason).or_else(rotated)
    }

    /// Why `text` can't be put in a variable, if it can't.
    pub fn in_variable(text: &str) -> Option<MissingValue> {
        (text.len() > MAX_VARIABLE_LEN || text.contains('\0')).then_some(MissingValue::Unpassable)
    }

    /// The reason, in words.
    pub fn explain(&self) -> String {
        match self {
            MissingValue::NeverGiven => "no script has given that, or not in a form that could be recorded".into(),
            MissingValue::Truncated => "only the start of that was recorded, because of `maxOutput`".into(),
            MissingValue::NotText => "that was not UTF-8, and so was not recorded as it was".into(),
            MissingValue::NotStored => {
                "that holds a secret, and was not stored since WASMCMD_STATE_KEY was not set".into()
            }
            MissingValue::Rotated(variable) => format!(
                "the state has only a hash of the value that {variable} had then. For this run, also export that \
                 value under any other name"
            ),
            MissingValue::Unpassable => "that is over 128 KiB or holds a NUL byte, so no variable can hold it. \
                 Have the script read it from the file $WASMCMD_STATE"
                .into(),
        }
    }
}

/// A missing value, and where a script would look for it.
pub struct MissingInput {
    /// The variable that would hold it. `None` for the file `WASMCMD_STATE`.
    pub variable: Option<String>,
    /// Its key among the inputs or outputs.
    pub key: String,
    /// Why it is missing.
    pub reason: MissingValue,
}

impl MissingInput {
    /// Where a script would miss the value at `key` of `values`: in the file `WASMCMD_STATE`, and in `variable` if it is
    /// passed in one. `if_absent` is why, should there be no value and no note.
    pub fn of(
        values: &Value,
        key: &str,
        variable: Option<String>,
        if_absent: Option<MissingValue>,
    ) -> Vec<MissingInput> {
        let value = &values[key];
        let lost = MissingValue::at(values, key).or(if_absent.filter(|_| value.is_null()));
        let unpassable = || {
            MissingValue::in_variable(&value.to_text().unwrap_or_else(|| value.to_json(Secrecy::Reveal).to_string()))
        };
        let in_variable = variable.and_then(|variable| Some((Some(variable), lost.clone().or_else(unpassable)?)));
        let places = in_variable.into_iter().chain(lost.map(|reason| (None, reason)));
        places.map(|(variable, reason)| MissingInput { variable, key: key.into(), reason }).collect()
    }

    fn is_named_by(&self, text: &ScriptText) -> bool {
        match &self.variable {
            Some(variable) => text.names(variable),
            None => names_in_state_file(text, &self.key),
        }
    }
}

/// Whether a script reads the output `key` from the file `WASMCMD_STATE`. One that names no part of the file may hand
/// it to a program, which is taken to read `result`.
pub fn names_in_state_file(text: &ScriptText, key: &str) -> bool {
    let names_a_part = || ["inputs", "stdout", "stderr", "observed", "plan"].iter().any(|part| text.names(part));
    text.names("WASMCMD_STATE") && (text.names(key) || (key == "result" && !names_a_part()))
}

/// Fails if the script `label` names one of the `missing` values. `text` reads that script, and is called only if
/// something is missing.
pub fn refuse(
    scope: &Scope<'_>,
    label: &str,
    mut missing: Vec<MissingInput>,
    text: impl FnOnce() -> ScriptText,
) -> Result<()> {
    // Any other script may be the one that finds the value out.
    missing.retain(|each| label == "delete" || each.reason != MissingValue::NeverGiven);
    if missing.is_empty() || scope.setup.terms.deletes_blindly {
        return Ok(());
    }
    let text = text();
    let Some(named) = missing.iter().find(|each| each.is_named_by(&text)) else { return Ok(()) };
    let place = named.variable.clone().unwrap_or_else(|| format!("`{}` in WASMCMD_STATE", named.key));
    let explanation = format!(
        "`{label}` was not run: it names {place}, and {}. If the value can't be had, deal with the thing by hand, and run: {}",
        named.reason.explain(),
        scope.forget_command()
    );
    Err(Cause::ValueMissing { explanation }.into())
}
