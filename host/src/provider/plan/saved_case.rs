//! Saves a diff that failed, so that the plugin's author can replay it.

use std::collections::HashMap;
use std::io::{Read, Write};
use std::path::Path;

use serde_json::json;
use wasmcmd_sandbox::paths;

use crate::decide::DecisionInput;
use crate::inputs::{DeciderInput, Deciding};
use crate::model::schema::without_filled_lists;
use crate::model::{Cause, Declared, Error, Secrecy, Value};
use crate::output::print;
use crate::provider::scope::{Scope, grants};
use crate::support::folder::{Folder, MAX_FOLDER_DEPTH, stays_inside};

/// The most bytes of files that one case holds.
const MAX_FILES_LEN: u64 = 4 << 20;

/// Writes the diff as a case for `plugin test`, if cases are wanted, and adds to `error` where it went.
pub fn save_case(scope: &Scope<'_>, error: Error, input: &DecisionInput<'_>, inputs: &Value) -> Error {
    let Some(folder) = &scope.services.case_folder else { return error };
    let Deciding { diff, .. } = scope.read(inputs);
    let failed = match error.cause() {
        Cause::DeciderFailed { position, .. } => diff.items().get(*position).cloned().unwrap_or_default(),
        _ => Value::Null,
    };
    let (files, left_out) = granted_files(scope, &DeciderInput::from_value(&failed).allow.read);
    let mut case = case(input, &without_filled_lists(failed));
    case.set("files", files);
    let text = print::text(&scope.log.mask(&format!("{:#}\n", json!({"cases": [case.to_json(Secrecy::Hide)]}))));

    let name: String = scope.subject.name.chars().map(|each| if each.is_alphanumeric() { each } else { '-' }).collect();
    let file = folder.join(format!("{name}.cases.yaml"));
    let note = match write_afresh(&scope.services.project, &file, &text) {
        Ok(()) => format!("Saved for `wasmcmd plugin test` as {}{left_out}", file.display()),
        Err(cause) => format!("It could not be saved as {}: {cause}", file.display()),
    };
    error.reword(|words| format!("{words}\n{note}"))
}

/// The text files in the `folders` that a plugin may read, and a note on those that the case can't hold. Hidden files
/// are where credentials are kept, so they stay out.
fn granted_files(scope: &Scope<'_>, folders: &[String]) -> (Value, String) {
    let mut files = if folders.is_empty() { Value::Null } else { Value::empty_map() };
    let mut room = MAX_FILES_LEN;
    let mut left_out = 0;
    for name in folders.iter().filter(|name| stays_inside(name)) {
        let Ok(folder) = grants::readable(scope, name.as_ref()).and_then(|path| Ok(Folder::open(path)?)) else {
            continue;
        };
        let folder = Folder { skipped: grants::never_read(scope, &[]), ..folder };
        let walked = folder.walk(Path::new(""), MAX_FOLDER_DEPTH, &mut |path, metadata| {
            let is_hidden = path.file_name().is_some_and(|name| name.as_encoded_bytes().starts_with(b"."));
            if !metadata.is_dir() {
                let fits = !is_hidden && metadata.len() <= room;
                match fits.then(|| std::io::read_to_string(folder.file(path)?.take(room))) {
                    Some(Ok(text)) => {
                        room -= text.len() as u64;
                        files.set(&Path::new(name).join(path).to_string_lossy(), scope.log.mask(&text));
                    }
                    _ => left_out += 1,
                }
            }
            Ok(!is_hidden)
        });
        left_out += usize::from(walked.is_err());
    }
    let note = format!(", without {left_out} files that are hidden, too large or not text");
    (files, if left_out > 0 { note } else { String::new() })
}

fn case(input: &DecisionInput<'_>, decider: &Value) -> Value {
    let own = [DeciderInput::SETTINGS, DeciderInput::ALLOW, DeciderInput::LIMITS].map(|key| (key, &decider[key]));
    let sides = [("old", input.old_inputs), ("outputs", input.old_outputs), ("new", input.new_inputs)];
    let given = sides.into_iter().chain(own).filter(|(_, value)| !value.is_null());
    let mut case: Value = given.map(|(key, value)| (key, value.clone())).collect();
    number_secrets(&mut case);
    case.set("name", format!("saved from {}", input.subject.name));
    case.set("type", input.subject.kind.as_str());
    case
}

/// Replaces each secret by a numbered stand-in. Equal secrets get one number, so the case still shows which changed.
fn number_secrets(case: &mut Value) {
    let mut numbers: HashMap<String, usize> = HashMap::new();
    case.edit_all(&mut |value| {
        if value.is_secret() && !value.is_unknown() {
            let next = numbers.len();
            let number = *numbers.entry(value.plain().to_json(Secrecy::Reveal).to_string()).or_insert(next);
            *value = Value::from_iter([("$secret", format!("secret-{}", number + 1).into())]);
        }
    });
}

/// Writes a new file. A link that a command may have left in the project isn't followed, be it the
/// file or a folder above it.
fn write_afresh(project: &Path, file: &Path, text: &str) -> std::io::Result<()> {
    let file = std::path::absolute(file)?;
    let project = paths::real(project);
    let place = paths::resolve(&file.with_file_name(""));
    let name = file.file_name().unwrap_or_default();
    if place.leaves(&project) {
        return Err(std::io::Error::other("its folder is a link that leaves the project"));
    }
    std::fs::create_dir_all(&place.real)?;
    let folder = Folder::open(place.real)?;
    _ = folder.dir.remove_file(name);
    folder.dir.open_with(name, cap_std::fs::OpenOptions::new().write(true).create_new(true))?.write_all(text.as_bytes())
}
