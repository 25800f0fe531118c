//! Saves a diff that failed, so that the plugin's author can replay it.

use std::io::Write;
use std::path::Path;

use serde_json::json;

use super::scope::Scope;
use crate::decide::Situation;
use crate::error::{Cause, Error};
use crate::inputs::{DeciderInput, Deciding};
use crate::schema::without_filled_lists;
use crate::value::{Secrecy, Value};

/// Writes the diff as a case for `plugin test`, if cases are wanted, and adds to `error` where it went.
pub fn save_case(scope: &Scope<'_>, error: Error, situation: &Situation<'_>, inputs: &Value) -> Error {
    let Some(folder) = &scope.services.case_folder else { return error };
    let Deciding { diff, .. } = scope.read(inputs);
    let failed = match error.cause() {
        Cause::DeciderFailed { position, .. } => diff.items().get(*position).cloned().unwrap_or_default(),
        _ => Value::Null,
    };
    let case = case(situation, &without_filled_lists(failed));
    let text = scope.log.mask(&format!("{:#}\n", json!({"cases": [case.to_json(Secrecy::Hide)]})));

    let name: String = scope.subject.name.chars().map(|each| if each.is_alphanumeric() { each } else { '-' }).collect();
    let file = folder.join(format!("{name}.cases.yaml"));
    let note = match write_afresh(folder, &file, &text) {
        Ok(()) => format!("Saved for `wasmcmd plugin test` as {}", file.display()),
        Err(cause) => format!("It could not be saved as {}: {cause}", file.display()),
    };
    error.reword(|words| format!("{words}\n{note}"))
}

/// One item of a file of cases.
fn case(situation: &Situation<'_>, decider: &Value) -> Value {
    let terms = [DeciderInput::SETTINGS, DeciderInput::ALLOW, DeciderInput::LIMITS].map(|key| (key, &decider[key]));
    let sides = [("old", situation.old_inputs), ("outputs", situation.old_outputs), ("new", situation.new_inputs)];
    let given = sides.into_iter().chain(terms).filter(|(_, value)| !value.is_null());
    let mut case: Value = given.map(|(key, value)| (key, value.clone())).collect();
    number_secrets(&mut case);
    case.set("name", format!("saved from {}", situation.subject.name));
    case.set("type", situation.subject.kind.as_str());
    case
}

/// Replaces each secret by a numbered stand-in. Equal secrets get one number, so the case still
/// shows which changed.
fn number_secrets(case: &mut Value) {
    let mut secrets: Vec<Value> = Vec::new();
    case.edit_all(&mut |value| {
        if value.is_secret() && !value.is_unknown() {
            let number = secrets.iter().position(|known| known == value.plain()).unwrap_or(secrets.len());
            secrets.extend((number == secrets.len()).then(|| value.plain().clone()));
            *value = Value::from_iter([("$secret", format!("secret-{}", number + 1).into())]);
        }
    });
}

/// Writes a new file, so that a link which a command left there isn't followed.
fn write_afresh(folder: &Path, file: &Path, text: &str) -> std::io::Result<()> {
    _ = std::fs::remove_file(file);
    std::fs::create_dir_all(folder)?;
    std::fs::File::create_new(file)?.write_all(text.as_bytes())
}
