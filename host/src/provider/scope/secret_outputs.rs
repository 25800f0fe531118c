//! The outputs that are secret by declaration: those that `secretOutputs` names, and those that a schema marks.
//!
//! A new secret can be masked only once its command has handed it back. So what such a command prints waits until it
//! has ended.

use super::Scope;
use crate::inputs::{SecretOutputs, Streams};
use crate::model::{Field, Path, Value};
use crate::output::mask::Secrets;

/// The variable that shows what a command printed even though its secret outputs aren't known.
pub const SHOW_VARIABLE: &str = "WASMCMD_SHOW_HELD_OUTPUT";

pub fn paths(scope: &Scope<'_>, inputs: &Value) -> Vec<Path> {
    if !scope.schema.declares(SecretOutputs::SECRET_OUTPUTS) {
        return Vec::new();
    }
    inputs[SecretOutputs::SECRET_OUTPUTS].texts().filter_map(|path| path.parse().ok()).collect()
}

/// Marks what is at `paths` in `outputs`. Returns the paths at which there is nothing.
pub fn mark<'p>(paths: &'p [Path], outputs: &mut Value) -> Vec<&'p Path> {
    let mut make_secret = |value: &mut Value| *value = std::mem::take(value).into_secret();
    paths.iter().filter(|path| !outputs.edit_at(path.segments(), &mut make_secret)).collect()
}

pub fn learn_streams(secrets: &mut Secrets, paths: &[Path], outputs: &Value) {
    let streams = paths.iter().map(Path::top).filter(|key| *key != Streams::RESULT);
    streams.filter_map(|key| outputs[key].as_str()).for_each(|text| secrets.learn_lines(text));
}

pub struct ExpectedSecrets<'s> {
    scope: &'s Scope<'s>,
    paths: Vec<Path>,
    /// Whether the thing's secrets are in no record yet.
    is_first: bool,
    /// Whether the command makes or updates the thing.
    changes: bool,
}

impl<'s> ExpectedSecrets<'s> {
    /// Those of a command with these `inputs`, if there are any. `changes` is whether it makes or updates the thing.
    pub fn of(scope: &'s Scope<'s>, inputs: &Value, changes: bool, is_first: bool) -> Option<Self> {
        let paths = if changes { paths(scope, inputs) } else { Vec::new() };
        let is_expected = !paths.is_empty() || scope.schema.secret_outputs().next().is_some();
        is_expected.then_some(ExpectedSecrets { scope, paths, is_first, changes })
    }

    /// Whether `secretOutputs` names the output `key`, or something in it.
    pub fn names(&self, key: &str) -> bool {
        self.paths.iter().any(|path| path.top() == key)
    }

    /// Whether a `read` that follows the command may still bring some.
    pub fn awaits_read(&self) -> bool {
        self.changes && self.scope.ty.traits.has_ids
    }

    /// Marks them among `outputs`, which are the command's streams and its result, and masks them from now on. Returns
    /// the mask for those streams, or `None` if the command has failed, and may have printed a secret that it didn't
    /// hand back.
    pub fn take_from(&self, outputs: &mut Value, has_succeeded: bool) -> Option<Secrets> {
        let scope = self.scope;
        let has_result = !outputs[Streams::RESULT].is_null();
        let missed = mark(&self.paths, outputs);
        let is_printed = |path: &Path| path.top() == Streams::RESULT || outputs[path.top()].as_str() != Some("");
        let mut is_known = missed.is_empty() && self.paths.iter().all(is_printed);
        if has_succeeded && has_result {
            for path in missed {
                scope
                    .log
                    .warn(format!("`secretOutputs` names `{path}`, and there is nothing there. Check its spelling"));
            }
        }
        if scope.schema.secret_outputs().next().is_some() {
            let printed =
                outputs[Streams::STDOUT].as_str().and_then(|text| serde_json::from_str::<serde_json::Value>(text).ok());
            let given = [outputs[Streams::RESULT].plain().clone(), printed.map(Value::from).unwrap_or_default()];
            let marked = given.map(|mut object| {
                let take = |field: &Field| (field.name.clone(), field.with_secrets_marked(object.take(&field.name)));
                scope.schema.secret_outputs().map(take).collect::<Value>()
            });
            is_known = marked.iter().any(Value::has_secret) || !(self.is_first || self.changes);
            marked.iter().for_each(|object| scope.log.hide(|secrets| secrets.learn(object)));
        }
        for (key, output) in outputs.entries().filter(|(key, _)| self.names(key)) {
            scope.log.hide(|secrets| {
                if key == Streams::RESULT { secrets.learn(output) } else { secrets.learn_credential(output) }
            });
        }
        let mut secrets = scope.log.secrets().clone();
        learn_streams(&mut secrets, &self.paths, outputs);
        (has_succeeded || is_known || std::env::var_os(SHOW_VARIABLE).is_some_and(|value| value == "1"))
            .then_some(secrets)
    }
}
