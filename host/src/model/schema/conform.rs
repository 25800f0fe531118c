//! Checks a value against its declaration, and puts it into the declared form.
//!
//! A reason names the kind of value found, never the value, which may be secret.

use super::declaration::{Field, Object, Type};
use super::filled::{DEFAULTS_KEY, note_filled};
use super::units::{self, MAX_WORD_LEN, fits_in_variable};
use crate::model::error::{Error, Mistake, suggest};
use crate::model::value::{Number, Path, Secrecy, Segment, Value};

const TOO_LONG: &str = "this is over 128 KiB, which no command can be started with. Pass it through `stdin` or a file";

/// For a number that has come as a double, without its digits.
const LOSES_SPELLING: &str = "a fraction or a very large number loses its spelling on the way (1.10 arrives as 1.1). \
    Quote it, or turn an output into text first";

#[derive(Clone, Copy, PartialEq)]
pub enum Completeness {
    /// A whole resource: required fields must be there, and defaults are filled in.
    Whole,
    /// Settings that something else completes, such as the provider's defaults.
    Partial,
}

/// Converts `value` to the types that `object` declares, and returns every mistake in it.
pub fn conform(object: &Object, value: &mut Value, completeness: Completeness) -> Vec<Mistake> {
    conform_among(object, &[], value, completeness)
}

/// Like [`conform`], for one of several types of resource. A key that belongs to one of the
/// `siblings` is reported as that, since the likely mistake is the resource's `type`.
pub fn conform_among(
    object: &Object,
    siblings: &[&Object],
    value: &mut Value,
    completeness: Completeness,
) -> Vec<Mistake> {
    let mut checker = Checker { completeness, siblings, mistakes: Vec::new() };
    let secret = value.is_secret();
    checker.check_object(object, value.plain_mut(), &Path::default(), secret);
    checker.mistakes
}

struct Checker<'a> {
    completeness: Completeness,
    siblings: &'a [&'a Object],
    mistakes: Vec<Mistake>,
}

impl Checker<'_> {
    fn fail(&mut self, path: &Path, reason: impl Into<String>) {
        self.mistakes.push(Mistake { path: path.clone(), error: Error::other(reason) });
    }

    fn check(&mut self, ty: &Type, value: &mut Value, path: &Path, under_secret: bool) {
        let secret = under_secret || value.is_secret();
        // The state keeps only a hash of the variable's text, so it can't stand for another type.
        if matches!(value, Value::Secret(given) if given.variable.is_some() && !given.is_from_output())
            && matches!(
                ty.unchecked(),
                Type::Bool | Type::Integer(..) | Type::WholeNumber | Type::Number | Type::Seconds
            )
        {
            return self.fail(path, "`$secretEnv` gives text, and this isn't text. Write the value itself");
        }
        let value = value.plain_mut();
        match (ty, &mut *value) {
            (_, Value::Unknown) | (Type::Any | Type::Trigger, _) => {}
            (Type::Checked(inner, validate), _) => {
                let known = self.mistakes.len();
                self.check(inner, value, path, secret);
                if self.mistakes.len() == known
                    && let Err(reason) = validate(value)
                {
                    let shown = value.as_str().filter(|text| secret && !text.is_empty());
                    self.fail(path, shown.map_or(reason.clone(), |text| reason.replace(text, "[secret]")));
                }
            }
            (Type::Matching(expression, written), _) => {
                self.check(&Type::Word, value, path, secret);
                if value.as_str().is_some_and(|text| !expression.is_match(text)) {
                    self.fail(path, format!("expected text that matches {written}"));
                }
            }
            (Type::Among(inner, choices), _) => {
                self.check(inner, value, path, secret);
                if value.as_number().is_some() && !choices.contains(value) {
                    let choices: Vec<String> =
                        choices.iter().map(|each| each.to_json(Secrecy::Hide).to_string()).collect();
                    self.fail(path, format!("expected one of: {}", choices.join(", ")));
                }
            }
            (Type::List(item), Value::List(items)) => {
                items.iter_mut().enumerate().for_each(|(at, each)| self.check(item, each, &path.index(at), secret));
            }
            (Type::Map(_) | Type::Variables, Value::Map(map)) => {
                map.retain(|_, each| !each.is_null());
                for (key, each) in map.iter_mut().filter(|(key, _)| *key != DEFAULTS_KEY) {
                    if matches!(ty, Type::Variables) && (key.is_empty() || key.contains(['=', '\0'])) {
                        self.fail(&path.key(key), "a variable's name can't be empty, or hold `=` or NUL");
                    }
                    // What is wrong with the text alone is reported below.
                    let text = each.as_str().filter(|text| fits_in_variable("", text));
                    if matches!(ty, Type::Variables) && text.is_some_and(|text| !fits_in_variable(key, text)) {
                        self.fail(&path.key(key), TOO_LONG);
                    }
                    self.check(ty.inside(&Segment::Any), each, &path.key(key), secret);
                }
            }
            (Type::Object(object), _) => self.check_object(object, value, path, secret),
            _ => match coerce(ty, value, secret) {
                Ok(Some(coerced)) => *value = coerced,
                Ok(None) => {}
                Err(reason) => self.fail(path, reason),
            },
        }
    }

    fn check_object(&mut self, object: &Object, value: &mut Value, path: &Path, secret: bool) {
        let map = match value {
            Value::Map(map) => map,
            Value::Unknown => return,
            // `sandbox: false` is what people try first.
            Value::Bool(flag) if object.field("enabled").is_some() => {
                return self.fail(path, format!("expected a map, as in {{enabled: {flag}}}, found a boolean"));
            }
            other => return self.fail(path, format!("expected a map of keys to values, found {}", other.kind_name())),
        };
        map.retain(|_, each| !each.is_null());
        for (key, each) in map.iter_mut().filter(|(key, _)| *key != DEFAULTS_KEY) {
            match object.field(key) {
                Some(field) => self.check(&field.ty, each, &path.key(key), secret),
                None => self.fail(&path.key(key), self.explain_unknown_key(object, key, path)),
            }
        }
        if self.completeness == Completeness::Whole {
            let fills = !object.fields.iter().any(|field| field.is.stops_filling && value[&field.name].is_true());
            object.fields.iter().for_each(|field| self.complete(field, value, path, fills));
        }
    }

    fn explain_unknown_key(&self, object: &Object, key: &str, path: &Path) -> String {
        if let Some((_, reason)) = object.withheld.iter().find(|(withheld, _)| withheld == key) {
            return reason.to_string();
        }
        let fix = match self
            .siblings
            .iter()
            .find(|sibling| path.is_root() && sibling.field(key).is_some_and(|field| !field.is.package_defined))
        {
            Some(owner) => format!("It belongs to `{}`, and this resource's `type` is `{}`", owner.token, object.token),
            None => suggest(key, object.fields.iter().filter(|field| !field.is.computed).map(|field| &*field.name)),
        };
        format!("unknown key. {fix}")
    }

    /// Marks a secret field, demands a required one, and fills in a default.
    fn complete(&mut self, field: &Field, object: &mut Value, path: &Path, fills: bool) {
        if !object[&field.name].is_null() {
            let given = object.take(&field.name);
            // A plain empty text is how users say that they mean to empty a secret.
            let is_meant_empty = field.is.package_defined && given.as_str() == Some("");
            return object.set(&field.name, given.secret_if(field.is.secret && !is_meant_empty));
        }
        if field.is.required {
            self.fail(&path.key(&field.name), format!("this is required. {}", field.doc).trim_end());
        }
        if let Some(default) = field.default.as_ref()
            && field.is.filled
            && fills
        {
            object.set(&field.name, default.clone());
            note_filled(object, &field.name);
        }
    }
}

/// The number that `value` is, or spells.
fn number_in(value: &Value) -> Option<Number> {
    match value {
        Value::Number(number) => Some(number.clone()),
        other => Number::parse(other.as_str()?.trim()),
    }
}

/// Converts a value that isn't a container. `Some` is the value to use instead.
fn coerce(ty: &Type, value: &Value, secret: bool) -> Result<Option<Value>, String> {
    let wrong = |wanted: &str| Err(format!("expected {wanted}, found {}", value.kind_name()));
    match (ty, value) {
        (Type::Word, Value::Text(text)) if text.contains('\0') => Err("this can't hold a NUL byte".into()),
        (Type::Word, Value::Text(text)) if text.len() >= MAX_WORD_LEN => Err(TOO_LONG.into()),
        (Type::Text | Type::Word, Value::Text(_)) | (Type::Bool, Value::Bool(_)) => Ok(None),
        (Type::Text | Type::Word, Value::Bool(flag)) => Ok(Some(flag.to_string().into())),
        (Type::Text | Type::Word, Value::Number(number)) => match number.spelling() {
            Some(text) => Ok(Some(text.into())),
            None => Err(LOSES_SPELLING.into()),
        },
        (Type::Text | Type::Word, _) => wrong("text"),
        (Type::Bool, Value::Text(text)) if text == "true" || text == "false" => Ok(Some((text == "true").into())),
        (Type::Bool, _) => wrong("true or false"),
        (Type::Integer(least, most), _) => match number_in(value).map(|number| number.to_f64()) {
            Some(number) if number.fract() == 0.0 && (*least as f64..=*most as f64).contains(&number) => {
                Ok(Some(number.into()))
            }
            Some(_) => Err(format!("expected a whole number from {least} to {most}")),
            None => wrong("a whole number"),
        },
        (Type::WholeNumber, _) => match number_in(value) {
            Some(number) => match number.whole_digits() {
                Some(digits) => Ok(Number::parse(&digits).map(Value::Number)),
                None if number.spelling().is_none() && number.to_f64().fract() == 0.0 => Err(LOSES_SPELLING.into()),
                None => Err("expected a whole number".into()),
            },
            None => wrong("a whole number"),
        },
        (Type::Number, _) => match number_in(value) {
            Some(number) if number.to_f64().is_finite() => Ok(Some(Value::Number(number))),
            _ => wrong("a number"),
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
        (Type::Choice(_, choices), Value::Text(text)) if choices.contains(text) => Ok(None),
        (Type::Choice(_, choices), Value::Text(text)) if !secret => {
            Err(format!("`{text}` is not a choice. {}", suggest(text, choices.iter().map(String::as_str))))
        }
        (Type::Choice(_, choices), _) => Err(format!("expected one of: {}", choices.join(", "))),
        (Type::Asset | Type::Archive | Type::AssetOrArchive, Value::Asset(_)) => Ok(None),
        (Type::Asset | Type::Archive | Type::AssetOrArchive, _) => wrong("an asset or an archive"),
        (Type::List(_), _) => wrong("a list, as in [a, b]"),
        _ => wrong("a map of keys to values"),
    }
}
