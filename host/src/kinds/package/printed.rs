//! Reads the JSON object that a package's script prints, or writes to `WASMCMD_OUTPUT`.

use std::cmp::Reverse;

use super::manifest::fields::{self, TypedField};
use crate::model::{Completeness, Error, Object, Path, Result, Secret, Type, Value, bail, comparable, error, value};
use crate::provider::record::missing::MissingValue;
use crate::provider::script::check_portable;
use crate::provider::{Comparison, Record, Scope};

/// Stands for the variable of a secret that only the thing itself has told us.
const NO_VARIABLE: &str = "the secret that a refresh found";

/// The object in what the script `label` printed. The error quotes none of it, since it may hold a secret.
pub fn parse(scope: &Scope<'_>, label: &str, stdout: &Value) -> Result<Value> {
    let advice = "Print everything else to stderr";
    let json: serde_json::Value = serde_json::from_str(stdout.as_str().unwrap_or_default())
        .map_err(|cause| error!("`{label}` must print one JSON object: {cause}. {advice}"))?;
    let printed = Value::from(json);
    if printed.as_map().is_none() {
        bail!("`{label}` must print one JSON object, and printed {}", printed.kind_name());
    }
    check_portable(scope, &printed)
        .map(|()| printed)
        .map_err(|reason| error!("what `{label}` printed can't be used: {reason}"))
}

/// A printed value in the form that `field` declares, less the keys that it doesn't.
fn fit(field: &TypedField, printed: &Value) -> Result<Value> {
    let mut value = printed.clone();
    drop_undeclared(field, &mut value);
    Ok(field.field.with_secrets_marked(field.fit(value, Completeness::Partial)?))
}

fn drop_undeclared(field: &TypedField, value: &mut Value) {
    match (value.plain_mut(), field.inner.first()) {
        (Value::Map(map), _) if field.is_object() => {
            map.retain(|key, each| fields::find(&field.inner, key).map(|inner| drop_undeclared(inner, each)).is_some());
        }
        (Value::Map(map), Some(item)) => map.values_mut().for_each(|each| drop_undeclared(item, each)),
        (Value::List(items), Some(item)) => items.iter_mut().for_each(|each| drop_undeclared(item, each)),
        _ => {}
    }
}

/// Sets each of the `outputs` that `printed` has. Returns what is wrong with those that don't fit, which are left out.
pub fn take_outputs(outputs: &[TypedField], printed: &Value, record: &mut Record) -> Vec<Error> {
    let mut misfits = Vec::new();
    for field in outputs {
        let (name, Some(value)) = (&field.field.name, printed.as_map().and_then(|map| map.get(&field.field.name)))
        else {
            continue;
        };
        let fitted = if value.is_null() { Ok(Value::Null) } else { fit(field, value) };
        record.mark_missing(name, fitted.is_err().then_some(MissingValue::NeverGiven));
        record.outputs.set(name, fitted.map_err(|misfit| misfits.push(misfit)).unwrap_or_default());
    }
    misfits
}

/// Puts into `recorded` what the thing really has, for each of the `inputs` that `printed` has. One that isn't
/// recorded is taken only for an import: the user has left it to the thing. `at` is where the inputs stand.
pub fn take_inputs(
    scope: &Scope<'_>,
    at: &Path,
    inputs: &[TypedField],
    printed: &Value,
    recorded: &mut Value,
    is_import: bool,
) {
    let comparison = &scope.ty.traits.comparison;
    for field in inputs {
        let name = &field.field.name;
        let (Some(real), true) = (told(field, printed), is_import || !recorded[name].is_null()) else { continue };
        let path = at.key(name);
        let mut own = recorded.take(name);
        // A script may print a document as it is, where the input is its text.
        let is_document = matches!(real, Value::Map(_) | Value::List(_)) && comparison.mode_at(&path).format.is_some();
        let as_text =
            (is_document && matches!(field.field.ty.unchecked(), Type::Word)).then(|| Value::spelled(real).into());
        match if real.is_null() { Ok(Value::Null) } else { fit(field, as_text.as_ref().unwrap_or(real)) } {
            Ok(real) if field.is_object() && own.as_map().is_some() && !own.is_secret() && !real.is_null() => {
                take_inputs(scope, &path, &field.inner, &real, &mut own, is_import);
            }
            Ok(real) if is_same(field, &own, &real) || agrees(comparison, &path, field, &own, &real) => {}
            Ok(real) => own = as_secret_as(scope, &own, real),
            Err(misfit) => scope.log.warn(format!("an input that `read` printed is not compared: {misfit}")),
        }
        recorded.set(name, own);
    }
}

/// What `printed` says of `field`, if anything. A null says nothing of a field that always has a value.
fn told<'p>(field: &TypedField, printed: &'p Value) -> Option<&'p Value> {
    let real = printed.as_map()?.get(&field.field.name)?;
    (!real.is_null() || (field.field.default.is_none() && !field.field.is.required)).then_some(real)
}

fn is_same(field: &TypedField, own: &Value, real: &Value) -> bool {
    let object = Object::new("", "", vec![field.field.clone()]);
    let [own, real] =
        [own, real].map(|side| comparable(&object, &Value::from_iter([(&field.field.name, side.clone())])));
    value::changes(&own, &real).is_empty()
}

/// Whether `real` is as `own` wants it, given `compare`. A field that an object leaves out is left to the thing.
fn agrees(comparison: &Comparison, path: &Path, field: &TypedField, own: &Value, real: &Value) -> bool {
    match (own.plain(), real.plain(), field.inner.first()) {
        (Value::Map(_), Value::Map(_), _) if field.is_object() => field.inner.iter().all(|inner| {
            let own = &own[&inner.field.name];
            let path = path.key(&inner.field.name);
            let is_as_wanted = |real| is_same(inner, own, real) || agrees(comparison, &path, inner, own, real);
            own.is_null() || told(inner, real).is_none_or(is_as_wanted)
        }),
        (Value::Map(map), Value::Map(all), Some(item)) => {
            (map.len() == all.len() || comparison.mode_at(path).is_subset)
                && map.iter().all(|(key, own)| agrees(comparison, &path.key(key), item, own, &real[key]))
        }
        (Value::List(own), Value::List(real), Some(item)) if own.len() == real.len() => {
            let mut unmatched: Vec<&Value> = real.iter().collect();
            // An item that says much has the fewest to choose from, so it chooses first.
            let mut own: Vec<_> = own.iter().enumerate().collect();
            own.sort_by_key(
                |(_, item)| if field.field.is.unordered { Reverse(item.entries().count()) } else { Reverse(0) },
            );
            own.into_iter().all(|(index, own)| {
                let choices = if field.field.is.unordered { &unmatched[..] } else { &unmatched[..1] };
                let found = choices.iter().position(|real| agrees(comparison, &path.index(index), item, own, real));
                found.map(|at| unmatched.remove(at)).is_some()
            })
        }
        _ => comparison.has_no_drift(path, own, real),
    }
}

/// `real`, as a secret if it takes the place of one or holds one. It gets a variable, so that the command line
/// stores only its hash.
fn as_secret_as(scope: &Scope<'_>, own: &Value, real: Value) -> Value {
    let holds_secret = real.any(&|each| matches!(each, Value::Text(text) if scope.log.secrets().would_mask(text)));
    if real.is_null() || !(own.has_secret() || real.has_secret() || holds_secret) {
        return real;
    }
    let secret = Value::from(Secret::from_source(real.plain().clone(), NO_VARIABLE));
    scope.log.hide(|secrets| secrets.learn(&secret));
    secret
}
