//! Saves a diff that failed, so that the plugin's author can replay it.

use serde_json::json;

use super::Resource;
use crate::decide::Situation;
use crate::error::Error;
use crate::schema::without_default_lists;
use crate::value::{self, Value};

impl Resource<'_> {
    /// Writes a failed diff as a case for `plugin test`, with each secret replaced by a number.
    pub(super) fn save_case(&self, cause: Error, situation: &Situation<'_>, inputs: &Value) -> Error {
        let Some(folder) = &self.host.case_folder else { return cause };
        let failed = inputs["diff"]
            .items()
            .iter()
            .find(|each| each["plugin"].as_str().is_some_and(|source| cause.0.contains(source)));
        let failed = without_default_lists(failed.cloned().unwrap_or_default());
        let settings = ["settings", "allow", "limits"].map(|key| (key, failed[key].clone()));
        let sides = [("old", situation.old_inputs), ("outputs", situation.old_outputs), ("new", situation.new_inputs)]
            .map(|(key, value)| (key, value.clone()));
        let mut case: Value = sides.into_iter().chain(settings).filter(|(_, value)| !value.is_null()).collect();
        let mut secrets: Vec<Value> = Vec::new();
        case.edit_all(&mut |value| {
            if value.is_secret() && !value.is_unknown() {
                let number = secrets.iter().position(|known| known == value.plain()).unwrap_or(secrets.len());
                secrets.extend((number == secrets.len()).then(|| value.plain().clone()));
                *value = Value::from_iter([("$secret", format!("secret-{}", number + 1).into())]);
            }
        });
        case.set("name", format!("saved from {}", self.subject.name));
        case.set("type", self.kind().token());
        let name: String =
            self.subject.name.chars().map(|each| if each.is_alphanumeric() { each } else { '-' }).collect();
        let file = folder.join(format!("{name}.cases.yaml"));
        let text = self.log.mask(&format!("{:#}\n", json!({"cases": [case.to_json(value::Secrecy::Hide)]})));
        _ = std::fs::remove_file(&file);
        let written = std::fs::create_dir_all(folder)
            .and_then(|()| std::io::Write::write_all(&mut std::fs::File::create_new(&file)?, text.as_bytes()));
        Error(match written {
            Ok(()) => format!("{cause}\nSaved for `wasmcmd plugin test` as {}", file.display()),
            Err(error) => format!("{cause}\nIt could not be saved as {}: {error}", file.display()),
        })
    }
}
