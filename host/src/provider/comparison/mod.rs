//! `compare`: which spellings of a text are one value. The diff, drift and identity all ask here.

mod documents;
#[cfg(test)]
mod tests;

use std::borrow::Cow;

use crate::config::yaml::Datum;
use crate::decide::{ClassifiedChange, InText};
use crate::inputs::{CompareMode, Comparing, Format};
use crate::model::value::{self, Change, Path, Value};
use crate::model::{Declared, Secrecy};

/// Path patterns, each with how the texts at it, and beneath it, are compared.
#[derive(Clone, Default)]
pub struct Comparison {
    /// The shortest first.
    modes: Vec<(Path, CompareMode)>,
    /// What it was made from.
    pub given: Value,
}

/// What counts of a text.
#[derive(PartialEq)]
enum Meaning<'t> {
    Text(Cow<'t, str>),
    Documents(Vec<Datum>),
}

impl Comparison {
    /// `given` is a value of the input `compare`.
    pub fn new(given: &Value) -> Comparison {
        let Comparing { compare } = Comparing::from_value(&Value::from_iter([(Comparing::COMPARE, given.clone())]));
        let parsed = compare.into_iter().filter_map(|(pattern, mode)| Some((pattern.parse::<Path>().ok()?, mode)));
        let mut modes: Vec<_> = parsed.collect();
        modes.sort_by_key(|(pattern, _)| pattern.segments().len());
        Comparison { modes, given: given.clone() }
    }

    pub fn is_empty(&self) -> bool {
        self.modes.is_empty()
    }

    pub fn mode_at(&self, path: &Path) -> CompareMode {
        let covering = self.modes.iter().filter(|(pattern, _)| pattern.covers(path));
        covering.fold(CompareMode::default(), |outer, (_, mode)| outer.and(*mode))
    }

    /// What counts of `text`, which is at `path`. One that doesn't parse counts as it is.
    fn meaning<'t>(&self, path: &Path, text: &'t str) -> Meaning<'t> {
        let mode = self.mode_at(path);
        let unmarked = text.trim_start_matches('\u{feff}');
        let parsed = match mode.format {
            Some(Format::Json) => Datum::parse_json(unmarked).map(|document| vec![document]),
            Some(Format::Yaml) => Datum::parse_yaml(unmarked),
            None => None,
        };
        let Some(mut documents) = parsed else { return Meaning::Text(fold(mode, text)) };
        if self.modes.iter().any(|(_, mode)| mode.is_caseless || mode.is_trimmed) {
            documents.iter_mut().for_each(|document| self.fold_inside(path, document));
        }
        Meaning::Documents(documents)
    }

    fn fold_inside(&self, path: &Path, datum: &mut Datum) {
        match datum {
            Datum::Text(text) => *text = fold(self.mode_at(path), text).into(),
            Datum::Tagged(_, inner) => self.fold_inside(path, inner),
            Datum::List(items) => (0..).zip(items).for_each(|(index, item)| self.fold_inside(&path.index(index), item)),
            Datum::Map(map) => map.iter_mut().for_each(|(key, item)| self.fold_inside(&path.key(&key.name), item)),
            _ => {}
        }
    }

    /// `value`, which is at `path`, with one spelling for all texts that mean the same. It is only for comparing.
    pub fn canonical(&self, path: &Path, value: &Value) -> Value {
        if !self.modes.iter().any(|(pattern, _)| pattern.covers(path) || pattern.leads_through(path)) {
            return value.clone();
        }
        match value.plain() {
            _ if value.forgotten_variable().is_some() && value.is_secret() => value.clone(),
            Value::Text(text) => match self.meaning(path, text) {
                Meaning::Text(text) => text.as_ref().into(),
                // No text that is compared as it is can start so.
                Meaning::Documents(documents) => format!("\0{}", Datum::List(documents).canonical()).into(),
            },
            Value::List(items) => {
                (0..).zip(items).map(|(index, item)| self.canonical(&path.index(index), item)).collect()
            }
            Value::Map(map) => map.iter().map(|(key, item)| (key, self.canonical(&path.key(key), item))).collect(),
            other => other.clone(),
        }
    }

    /// What is left of a change: nothing for a new spelling, and for a document each change inside it.
    pub fn refine(&self, whole: ClassifiedChange) -> Vec<ClassifiedChange> {
        self.refine_with(whole, false)
    }

    /// The same for drift, whose new side is the real thing.
    pub fn refine_drift(&self, whole: ClassifiedChange) -> Vec<ClassifiedChange> {
        self.refine_with(whole, true)
    }

    fn refine_with(&self, whole: ClassifiedChange, is_drift: bool) -> Vec<ClassifiedChange> {
        let Change { path, before, after } = &whole.change;
        if self.mode_at(path) == CompareMode::default() {
            return vec![whole];
        }
        // A side that is absent has no documents.
        let [old, new] = [before, after].map(|side| match side {
            None => Some(Meaning::Documents(Vec::new())),
            Some(value) => value.as_str().map(|text| self.meaning(path, text)),
        });
        let (Some(old), Some(mut new)) = (old, new) else { return vec![whole] };
        if let (Meaning::Documents(own), Meaning::Documents(real), true) = (&old, &mut new, is_drift) {
            own.iter().zip(real).for_each(|(own, real)| self.drop_additions(path, own, real));
        }
        let inside = match (&old, &new) {
            _ if old == new && before.is_some() == after.is_some() => return Vec::new(),
            (Meaning::Documents(old), Meaning::Documents(new)) => documents::changes(old, new),
            _ => Vec::new(),
        };
        let is_secret = [before, after].map(|side| side.as_ref().is_some_and(Value::is_secret));
        let place = |documents::Difference { change, alias }| {
            let change = Change {
                path: path.join(&change.path),
                before: change.before.map(|side| side.secret_if(is_secret[0])),
                after: change.after.map(|side| side.secret_if(is_secret[1])),
            };
            let in_text = InText { text: path.clone(), alias: alias.map(|alias| path.join(&alias)) };
            ClassifiedChange { change, in_text: Some(in_text.into()), ..whole }
        };
        let inside: Vec<_> = inside.into_iter().map(place).collect();
        if inside.is_empty() { vec![whole] } else { inside }
    }

    /// Takes out of `real` the keys that `own` lacks, wherever `subset` applies.
    fn drop_additions(&self, path: &Path, own: &Datum, real: &mut Datum) {
        match (own, real) {
            (Datum::Map(own), Datum::Map(real)) => {
                let is_subset = self.mode_at(path).is_subset;
                real.retain(|key, item| {
                    own.get(key).map(|own| self.drop_additions(&path.key(&key.name), own, item)).is_some() || !is_subset
                });
            }
            (Datum::List(own), Datum::List(real)) => {
                (0..)
                    .zip(own)
                    .zip(real)
                    .for_each(|((index, own), real)| self.drop_additions(&path.index(index), own, real));
            }
            (Datum::Tagged(_, own), Datum::Tagged(_, real)) => self.drop_additions(path, own, real),
            _ => {}
        }
    }

    /// Whether the thing, which has the value `real` at `path`, is as `own` wants it.
    pub fn has_no_drift(&self, path: &Path, own: &Value, real: &Value) -> bool {
        let mode = self.mode_at(path);
        match (own.plain(), real.plain()) {
            (Value::Map(_), Value::Map(map)) => {
                let additions = map.keys().filter(|key| own[key].is_null() && !mode.is_subset);
                let mut keys = own.entries().map(|(key, _)| key).chain(additions);
                keys.all(|key| self.has_no_drift(&path.key(key), &own[key], &real[key]))
            }
            (Value::List(own), Value::List(real)) => {
                let agrees = |(index, (own, real))| self.has_no_drift(&path.index(index), own, real);
                own.len() == real.len() && own.iter().zip(real).enumerate().all(agrees)
            }
            // A script may print a document as it is, where the input is its text.
            (Value::Text(_), Value::Map(_) | Value::List(_)) if mode.format.is_some() => {
                self.has_no_drift(path, own, &real.to_json(Secrecy::Reveal).to_string().into())
            }
            _ => value::changes(own, real).into_iter().all(|change| {
                self.refine_drift(ClassifiedChange::update(Change { path: path.join(&change.path), ..change }))
                    .is_empty()
            }),
        }
    }
}

fn fold(mode: CompareMode, text: &str) -> Cow<'_, str> {
    let text = if mode.is_trimmed { text.trim() } else { text };
    if mode.is_caseless { text.to_lowercase().into() } else { text.into() }
}
