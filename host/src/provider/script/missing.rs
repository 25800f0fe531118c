//! Recorded values that can't be given to a script as they were. A script that names one doesn't run: with an empty
//! id, `rm -r "data/$ID"` takes all of `data`.

use super::text::ScriptText;
use crate::model::{Cause, Result, Secrecy};
use crate::provider::record::Record;
use crate::provider::record::missing::MissingValue;
use crate::provider::scope::Scope;

/// A missing value, and where a script would look for it.
pub struct MissingInput {
    /// The variable that would hold it. `None` for the file `WASMCMD_STATE`.
    pub variable: Option<String>,
    pub key: String,
    pub reason: MissingValue,
}

impl MissingInput {
    /// Where a script would miss the input or output `key`: in the file `WASMCMD_STATE`, and in `variable` if it is
    /// passed in one. `if_absent` is why, should there be no value and no note.
    pub fn of(record: &Record, key: &str, variable: Option<String>, if_absent: Option<MissingValue>) -> Vec<Self> {
        let value = if record.outputs[key].is_null() { &record.inputs[key] } else { &record.outputs[key] };
        let lost = record.why_missing(key).or(if value.is_null() { if_absent } else { None });
        let text = || value.to_text().unwrap_or_else(|| value.to_json(Secrecy::Reveal).to_string());
        let in_variable = variable.and_then(|variable| {
            let reason = lost.clone().or_else(|| MissingValue::in_variable(&variable, &text()))?;
            Some((Some(variable), reason))
        });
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
    if missing.is_empty() || scope.options.deletes_blindly {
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
