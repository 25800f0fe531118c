//! `stableOutputs`: what stays known while an update is previewed, so that the resources which use it show no change.

use crate::inputs::Stability;
use crate::model::{Path, Value, value};
use crate::provider::kind::Pass;
use crate::provider::record::Record;
use crate::provider::scope::Scope;

fn paths(scope: &Scope<'_>, inputs: &Value) -> Vec<Path> {
    scope.read::<Stability>(inputs).stable_outputs.iter().filter_map(|path| path.parse().ok()).collect()
}

/// After the preview of an update, makes the stable outputs known again. After a real one, warns of
/// any that changed after all.
pub fn apply(scope: &Scope<'_>, old: &Record, record: &mut Record, pass: Pass) {
    let stable = paths(scope, &record.inputs);
    for field in scope.schema.outputs.iter().filter(|field| stable.iter().any(|path| path.top() == field.name)) {
        let key = &field.name;
        let before = &old.outputs[&field.name];
        if pass == Pass::Preview && record.outputs[key].is_unknown() {
            record.outputs.set(key, only_stable(before, &Path::of(key), &stable).unwrap_or(Value::Unknown));
        } else if pass == Pass::Real {
            let [before, after] = [before, &record.outputs[key]].map(|side| Value::from_iter([(key, side.clone())]));
            let is_broken =
                |change: &value::Change| change.before.is_some() && stable.iter().any(|path| path.covers(&change.path));
            if let Some(change) = value::changes(&before, &after).into_iter().find(is_broken) {
                scope.log.warn(format!("`{}` is declared stable, and this update changed it", change.path));
            }
        }
    }
}

/// The stable part of `value`, which is at `at`. The rest is left out and not marked unknown, since an
/// SDK takes a value with any unknown in it for wholly unknown.
fn only_stable(value: &Value, at: &Path, stable: &[Path]) -> Option<Value> {
    let known: Value = match value.plain() {
        Value::Null => return None,
        _ if stable.iter().any(|path| path.covers(at)) => return Some(value.clone()),
        _ if !stable.iter().any(|path| path.leads_through(at)) => return None,
        Value::Map(map) => {
            map.iter().filter_map(|(key, item)| Some((key, only_stable(item, &at.key(key), stable)?))).collect()
        }
        Value::List(items) => items
            .iter()
            .zip(0..)
            .map(|(item, index)| only_stable(item, &at.index(index), stable).unwrap_or_default())
            .collect(),
        _ => return None,
    };
    let has_stable_part = known.any(&|each| !matches!(each, Value::Null | Value::Map(_) | Value::List(_)));
    has_stable_part.then(|| known.secret_if(value.is_secret()))
}
