//! Checks a value against its declaration, and puts it into the declared form.
//!
//! A reason names the kind of value found, never the value, which may be secret.

use super::resources::Kind;
use super::{DEFAULTS_KEY, Field, Object, Type, units};
use crate::error::{Failure, suggest};
use crate::value::{Path, Value};

#[derive(Clone, Copy, PartialEq)]
pub enum Strictness {
    /// A whole resource.
    Complete,
    /// A whole resource under the name `command`: pulumi-command's keys alone, and no lists of defaults.
    Upstream,
    /// Defaults, which a resource completes.
    Partial,
}

pub fn conform(object: &'static Object, value: &mut Value, strictness: Strictness) -> Vec<Failure> {
    let mut checker = Checker { strictness, failures: Vec::new() };
    checker.check(Type::Object(object), value, &Path::default(), false);
    checker.failures
}

/// Lists `key` among those that Check filled into `object`.
pub fn note_default(object: &mut Value, key: &str) {
    let mut keys: Vec<&str> = object[DEFAULTS_KEY].texts().chain([key]).collect();
    keys.sort_unstable();
    keys.dedup();
    let keys: Value = keys.into_iter().map(Value::from).collect();
    object.set(DEFAULTS_KEY, keys);
}

struct Checker {
    strictness: Strictness,
    failures: Vec<Failure>,
}

impl Checker {
    fn fail(&mut self, path: &Path, reason: String) {
        self.failures.push(Failure { path: path.clone(), reason });
    }

    fn check(&mut self, ty: Type, value: &mut Value, path: &Path, under_secret: bool) {
        let secret = under_secret || value.is_secret();
        // The state keeps only a hash of the variable's text, so it can't stand for another type.
        if matches!(value, Value::Secret(given) if given.origin.is_some())
            && matches!(ty.unchecked(), Type::Bool | Type::Integer(..) | Type::Seconds)
        {
            return self.fail(path, "`$secretEnv` gives text, and this isn't text. Write the value itself".into());
        }
        let value = value.plain_mut();
        match (ty, &mut *value) {
            (_, Value::Unknown) | (Type::Any | Type::Trigger, _) => {}
            (Type::Checked(inner, validate), _) => {
                let known = self.failures.len();
                self.check(*inner, value, path, secret);
                if self.failures.len() == known
                    && let Err(reason) = validate(value)
                {
                    let shown = value.as_str().filter(|text| secret && !text.is_empty());
                    self.fail(path, shown.map_or(reason.clone(), |text| reason.replace(text, "[secret]")));
                }
            }
            (Type::List(item), Value::List(items)) => {
                items.iter_mut().enumerate().for_each(|(at, each)| self.check(*item, each, &path.index(at), secret));
            }
            (Type::Map(_) | Type::Variables, Value::Map(map)) => {
                map.retain(|_, each| !each.is_null());
                for (key, each) in map.iter_mut().filter(|(key, _)| *key != DEFAULTS_KEY) {
                    if matches!(ty, Type::Variables) && (key.is_empty() || key.contains(['=', '\0'])) {
                        self.fail(&path.key(key), "a variable's name can't be empty, or hold `=` or NUL".into());
                    }
                    self.check(ty.inside(&crate::value::Step::Any), each, &path.key(key), secret);
                }
            }
            (Type::Object(object), Value::Map(_)) => self.check_object(object, value, path, secret),
            _ => match coerce(ty, value, secret) {
                Ok(Some(coerced)) => *value = coerced,
                Ok(None) => {}
                Err(reason) => self.fail(path, reason),
            },
        }
    }

    fn check_object(&mut self, object: &'static Object, value: &mut Value, path: &Path, secret: bool) {
        let strictness = self.strictness;
        let fields = object.fields().filter(move |field| field.upstream || strictness != Strictness::Upstream);
        let Value::Map(map) = value else { return };
        map.retain(|_, each| !each.is_null());
        for (key, each) in map.iter_mut().filter(|(key, _)| *key != DEFAULTS_KEY) {
            match (fields.clone().find(|field| field.name == key), object.field(key)) {
                (Some(field), _) => self.check(field.ty, each, &path.key(key), secret),
                (None, Some(_)) => {
                    self.fail(&path.key(key), "the `command` package has no such key. Use the `wasmcmd` package".into())
                }
                (None, None) => {
                    let known = fields.clone().filter(|field| !field.computed).map(|field| field.name);
                    let fix = suggest_type(object, key).unwrap_or_else(|| suggest(key, known));
                    self.fail(&path.key(key), format!("unknown key. {fix}"));
                }
            }
        }
        if strictness != Strictness::Partial {
            fields.for_each(|field| self.complete(field, value, path));
        }
    }

    fn complete(&mut self, field: &Field, object: &mut Value, path: &Path) {
        if !object[field.name].is_null() {
            let given = object.take(field.name);
            return object.set(field.name, given.secret_if(field.secret));
        }
        if field.required {
            self.fail(&path.key(field.name), format!("this is required. {}", field.doc));
        }
        // A filled-in user or port would hide the one in the user's ssh config.
        if let Some(default) = field.default.filter(|_| field.filled && !object["sshConfig"].is_true()) {
            object.set(field.name, default);
            if self.strictness == Strictness::Complete {
                note_default(object, field.name);
            }
        }
    }
}

/// For a resource that is given the key of another type.
fn suggest_type(object: &Object, key: &str) -> Option<String> {
    let own = Kind::RESOURCES.into_iter().find(|kind| kind.inputs().token == object.token)?;
    let other = Kind::RESOURCES.into_iter().find(|kind| kind.inputs().field(key).is_some())?;
    Some(format!("It belongs to `{}`, and this resource's `type` is `{}`", other.token(), own.token()))
}

/// `Some` is the value to use instead.
fn coerce(ty: Type, value: &Value, secret: bool) -> Result<Option<Value>, String> {
    let wrong = |wanted: &str| Err(format!("expected {wanted}, found {}", value.kind_name()));
    match (ty, value) {
        (Type::Word, Value::Text(text)) if text.contains('\0') => Err("this can't hold a NUL byte".into()),
        (Type::Text | Type::Word, Value::Text(_)) | (Type::Bool, Value::Bool(_)) => Ok(None),
        (Type::Text | Type::Word, Value::Bool(flag)) => Ok(Some(flag.to_string().into())),
        (Type::Text | Type::Word, Value::Number(number)) if number.fract() == 0.0 && number.abs() < 9e15 => {
            Ok(Some(number.to_string().into()))
        }
        (Type::Text | Type::Word, Value::Number(_)) => {
            Err("a fraction or a very large number loses its spelling on the way (1.10 arrives as 1.1). Quote it"
                .into())
        }
        (Type::Text | Type::Word, _) => wrong("text"),
        (Type::Bool, Value::Text(text)) if text == "true" || text == "false" => Ok(Some((text == "true").into())),
        (Type::Bool, _) => wrong("true or false"),
        (Type::Integer(least, most), _) => match value.as_number().or_else(|| value.as_str()?.trim().parse().ok()) {
            Some(number) if number.fract() == 0.0 && (least as f64..=most as f64).contains(&number) => {
                Ok(Some(number.into()))
            }
            Some(_) => Err(format!("expected a whole number from {least} to {most}")),
            None => wrong("a whole number"),
        },
        (Type::Seconds, _) => match units::duration(value) {
            Some(duration) => Ok(Some(duration.as_secs_f64().into())),
            None => Err("expected seconds, such as 30, or a time with its unit, such as 500ms, 5m or 2h".into()),
        },
        (Type::Size, _) => match (units::size(value), value) {
            (Some(_), Value::Text(_)) => Ok(None),
            (Some(bytes), _) => Ok(Some(bytes.to_string().into())),
            (None, _) => Err("expected bytes, or a size with its unit, such as 64MiB".into()),
        },
        (Type::Choice(_, choices), Value::Text(text)) if choices.contains(&text.as_str()) => Ok(None),
        (Type::Choice(_, choices), Value::Text(text)) if !secret => {
            Err(format!("`{text}` is not a choice. {}", suggest(text, choices.iter().copied())))
        }
        (Type::Choice(_, choices), _) => Err(format!("expected one of: {}", choices.join(", "))),
        (Type::Asset | Type::Archive | Type::AssetOrArchive, Value::Asset(_)) => Ok(None),
        (Type::Asset | Type::Archive | Type::AssetOrArchive, _) => wrong("an asset or an archive"),
        (Type::Object(object), Value::Bool(flag)) if object.field("enabled").is_some() => {
            wrong(&format!("a map, as in {{enabled: {flag}}}"))
        }
        (Type::List(_), _) => wrong("a list, as in [a, b]"),
        _ => wrong("a map of keys to values"),
    }
}
