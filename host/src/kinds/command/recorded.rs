//! What a command's scripts take from its record: what `delete` goes by, and the values that can't be given to them.

use std::path::{Component, Path, PathBuf};

use crate::inputs::{Naming, Running, Scripts, Shell, Streams};
use crate::model::{Marked, Result, Value, bail};
use crate::provider::identify::target_of_script;
use crate::provider::record::missing::MissingValue;
use crate::provider::script::missing::{self, MissingInput, names_in_state_file};
use crate::provider::script::{CommandInputs, NAME_VARIABLE, PREVIOUS_STREAMS};
use crate::provider::{DeleteTarget, Record, Scope, ScriptText};

const OUTPUTS: [&str; 3] = [Streams::STDOUT, Streams::STDERR, Streams::RESULT];

pub fn delete_target(scope: &Scope<'_>, record: &Record) -> DeleteTarget {
    let Scripts { delete, .. } = scope.read(&record.inputs);
    let inputs = &record.inputs;
    if !delete.is_given() {
        return DeleteTarget::default();
    }
    let text = ScriptText::of(scope, inputs, &delete);
    let name = (NAME_VARIABLE, &inputs[Naming::NAME]);
    let target = target_of_script(&text, &inputs[Running::ENVIRONMENT], name, named_outputs(&text, record));
    let from_file = inputs.entries().filter(|(key, _)| text.names(key) && names_in_state_file(&text, "inputs"));
    let from_file =
        from_file.filter(|(key, _)| !scope.schema.inputs.field(key).is_some_and(|field| field.is.bookkeeping));
    let details = [
        target.details.clone(),
        inputs[Shell::INTERPRETER].clone(),
        inputs[Running::STDIN].clone(),
        from_file.map(|(key, value)| (key, value.clone())).collect(),
    ];
    DeleteTarget {
        sort: Value::List(vec![inputs[Scripts::DELETE].clone(), plain_dir(scope, &inputs[Shell::DIR])]),
        details: Value::List(details.into()),
        printed: if text.is_complete || record.private.interrupted.is_some() {
            Value::Null
        } else {
            record.outputs[Streams::STDOUT].clone()
        },
        how_to_differ: "have `delete` name a variable that tells the two apart, such as $WASMCMD_NAME with `autoName`",
        ..target
    }
}

/// One spelling for `dir`, `./dir` and `dir/`, and on this machine for its whole path too.
fn plain_dir(scope: &Scope<'_>, dir: &Value) -> Value {
    let given = Path::new(dir.as_str().unwrap_or_default());
    let given = if scope.is_remote() { given } else { given.strip_prefix(scope.project()).unwrap_or(given) };
    let path: PathBuf = given.components().filter(|part| *part != Component::CurDir).collect();
    if dir.is_unknown() { Value::Unknown } else { path.to_string_lossy().as_ref().into() }
}

/// Whether a script takes the output `key`, from its variable or from the file `WASMCMD_STATE`.
fn names_output(text: &ScriptText, key: &str) -> bool {
    PREVIOUS_STREAMS.iter().any(|(stream, variable)| *stream == key && text.names(variable))
        || names_in_state_file(text, key)
}

pub fn delete_names(scope: &Scope<'_>, inputs: &Value, key: &str) -> bool {
    let Scripts { delete, .. } = scope.read(inputs);
    !scope.options.deletes_blindly && names_output(&ScriptText::of(scope, inputs, &delete), key)
}

/// The outputs that a script takes. Of `result`, that is the keys which it names, or else all of it.
fn named_outputs(text: &ScriptText, record: &Record) -> Value {
    let is_to_come = record.awaits_outputs();
    let named = |key: &'static str| {
        let whole = &record.outputs[key];
        let is_unwritten = record.why_missing(key) == Some(MissingValue::NeverGiven);
        let keys = whole.entries().filter(|(inner, _)| text.names(inner));
        let part: Value = keys.map(|(inner, value)| (inner, value.clone())).collect();
        match whole {
            _ if is_to_come || (is_unwritten && record.private.interrupted.is_some()) => Some((key, Value::Unknown)),
            _ if part.entries().next().is_some() => Some((key, part)),
            // What a create wrote before it failed may as well be a server's complaint.
            _ if record.is_unfinished_create() => Some((key, Value::Unknown)),
            whole => (!whole.is_null() && whole.as_str() != Some("")).then(|| (key, whole.clone())),
        }
    };
    let all: Value = OUTPUTS.into_iter().filter(|key| names_output(text, key)).filter_map(named).collect();
    if all.entries().next().is_some() { all } else { Value::Null }
}

/// After an update, puts back each output that `delete` goes by and that the update hasn't given anew.
pub fn keep_named_outputs(scope: &Scope<'_>, old: &Record, record: &mut Record) {
    if is_blank(&record.outputs[Streams::STDOUT]) && delete_names(scope, &record.inputs, Streams::STDOUT) {
        record.outputs.set(Streams::STDOUT, old.outputs[Streams::STDOUT].clone());
        record.mark_missing(Streams::STDOUT, old.private.missing.get(Streams::STDOUT).cloned());
    }
    if record.outputs[Streams::RESULT].as_map().is_some() && delete_names(scope, &record.inputs, Streams::RESULT) {
        let Scripts { delete, .. } = scope.read(&record.inputs);
        let text = ScriptText::of(scope, &record.inputs, &delete);
        let mut result = record.outputs.take(Streams::RESULT);
        for (key, _) in old.outputs[Streams::RESULT].entries().filter(|(key, _)| text.names(key)) {
            if result[key].is_null() || is_blank(&result[key]) {
                result.set(key, old.outputs[Streams::RESULT].child(key));
            }
        }
        record.outputs.set(Streams::RESULT, result);
    }
}

fn is_blank(value: &Value) -> bool {
    value.as_str().is_some_and(|text| text.trim().is_empty())
}

/// Fails if the `script` called `label`, run with `inputs`, names a value of the `old` record that can't be given to
/// it.
pub fn refuse_missing(
    scope: &Scope<'_>,
    label: &str,
    script: &Marked<String>,
    inputs: &Value,
    old: &Record,
) -> Result<()> {
    let given: CommandInputs = scope.read(inputs);
    let text = || ScriptText::of(scope, inputs, script);
    if label == Scripts::DELETE
        && given.naming.name.known().is_some_and(|name| name.trim().is_empty())
        && text().names(NAME_VARIABLE)
    {
        bail!(
            "`delete` was not run: the recorded `name` is empty. Delete the thing by hand, and run: {}",
            scope.forget_command()
        );
    }
    let is_delete = label == Scripts::DELETE;
    let if_absent = (is_delete && text().names(Streams::RESULT)).then_some(MissingValue::NeverGiven);
    let mut all = MissingInput::of(old, Streams::RESULT, None, if_absent);
    for (key, variable) in PREVIOUS_STREAMS {
        if is_delete && is_blank(&old.outputs[key]) && text().has_in_a_path(variable) {
            all.push(MissingInput {
                variable: Some(variable.into()),
                key: key.into(),
                reason: MissingValue::NeverGiven,
            });
        }
        let variable = given.running.add_previous_output_in_env.then(|| variable.into());
        all.extend(MissingInput::of(old, key, variable, Some(MissingValue::NotStored)));
    }
    for (name, value) in old.inputs[Running::ENVIRONMENT].entries() {
        if let Some(variable) = value.forgotten_variable()
            && text().names(name)
        {
            all.push(MissingInput {
                variable: None,
                key: "inputs".into(),
                reason: MissingValue::Rotated(variable.into()),
            });
        }
    }
    missing::refuse(scope, label, all, text)
}
