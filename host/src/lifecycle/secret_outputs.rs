//! `secretOutputs`: the outputs that are secret because the user says so.

use super::scope::Scope;
use crate::inputs::SecretOutputs;
use crate::value::{Path, Value};

/// The paths that `inputs` name.
pub fn paths(scope: &Scope<'_>, inputs: &Value) -> Vec<Path> {
    let named = inputs[SecretOutputs::SECRET_OUTPUTS].texts().filter(|_| scope.frame.is_none());
    named.filter_map(|path| path.parse().ok()).collect()
}

/// Marks what is at `paths` in `outputs`. Returns the paths at which there is nothing.
pub fn mark<'p>(paths: &'p [Path], outputs: &mut Value) -> Vec<&'p Path> {
    let mut make_secret = |value: &mut Value| *value = std::mem::take(value).into_secret();
    paths.iter().filter(|path| !outputs.edit_at(path.segments(), &mut make_secret)).collect()
}
