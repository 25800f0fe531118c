//! Reads the fields that a manifest declares.

use std::collections::{HashMap, HashSet};

use heck::{ToShoutySnakeCase, ToUpperCamelCase};

use regex::Regex;

use super::FieldManifest;
use super::template::server_of_url;
use crate::config::yaml::{Document, Node};
use crate::inputs::Action;
use crate::model::value::{Path, Segment, Value};
use crate::model::{Completeness, Declared, Field, Input, Object, Result, Type, conform};

#[derive(Clone)]
pub struct TypedField {
    /// Its key, type, default and flags.
    pub field: Field,
    pub on_change: Option<Action>,
    pub is_stable: bool,
    /// Its `type`, as it was written.
    pub type_name: String,
    /// Its `compare`, as it was written.
    pub compare: Value,
    /// An object's fields, or the one that each item of a list or a map is.
    pub inner: Vec<TypedField>,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Purpose {
    Config,
    Inputs,
    Outputs,
}

pub fn find<'a>(fields: &'a [TypedField], key: &str) -> Option<&'a TypedField> {
    fields.iter().find(|each| each.field.name == key)
}

pub fn on_change_at(fields: &[TypedField], path: &Path) -> Option<Action> {
    let step = |at: &mut Option<&TypedField>, segment: &Segment| {
        let outer = (*at)?;
        *at = match segment {
            Segment::Key(key) if outer.is_object() => find(&outer.inner, key),
            _ => outer.inner.first(),
        };
        at.map(|field| field.on_change)
    };
    let top = find(fields, path.top());
    path.segments().iter().skip(1).scan(top, step).flatten().last().or(top?.on_change)
}

/// Gives each of `fields` that the map `values` lacks its default, at any depth. Returns the keys of the top level.
pub fn fill_defaults(fields: &[TypedField], values: &mut Value) -> Vec<String> {
    let mut filled = Vec::new();
    for each @ TypedField { field, .. } in fields {
        let mut value = values.take(&field.name);
        if let Some(default) = field.default.as_ref()
            && value.is_null()
        {
            value = default.clone().secret_if(field.is.secret);
            filled.push(field.name.clone());
        }
        each.fill_inside(&mut value);
        values.set(&field.name, value);
    }
    filled
}

impl TypedField {
    pub fn is_json(&self) -> bool {
        self.type_name == "json"
    }

    pub fn is_object(&self) -> bool {
        self.field.ty.as_object().is_some()
    }

    /// Whether `test` holds for it, or for a field at any depth inside it.
    pub fn any(&self, test: &impl Fn(&TypedField) -> bool) -> bool {
        test(self) || self.inner.iter().any(|inner| inner.any(test))
    }

    /// Adds to `patterns` its own `compare`, and those of the fields inside it. `path` is where it stands.
    pub fn note_compare(&self, path: &Path, patterns: &mut Value) {
        patterns.set(&path.to_string(), self.compare.clone());
        for inner in &self.inner {
            let step = if self.is_object() { Segment::Key(inner.field.name.clone()) } else { Segment::Any };
            inner.note_compare(&path.join(&Path::from_iter([step])), patterns);
        }
    }

    fn fill_inside(&self, value: &mut Value) {
        match (value.plain_mut(), self.inner.first()) {
            (map @ Value::Map(_), _) if self.is_object() => _ = fill_defaults(&self.inner, map),
            (Value::Map(map), Some(item)) => map.values_mut().for_each(|each| item.fill_inside(each)),
            (Value::List(items), Some(item)) => items.iter_mut().for_each(|each| item.fill_inside(each)),
            _ => {}
        }
    }

    /// `value` in the form that this field declares, or what is wrong with it.
    pub fn fit(&self, value: Value, completeness: Completeness) -> Result<Value> {
        let name = &self.field.name;
        let mut wrapped = Value::from_iter([(name, value)]);
        match conform(&Object::new("", "", vec![self.field.clone()]), &mut wrapped, completeness).into_iter().next() {
            Some(mistake) => Err(mistake.into()),
            None => Ok(wrapped.take(name)),
        }
    }
}

pub struct FieldReader<'a> {
    pub document: &'a Document,
    pub package: &'a str,
    /// The names that its resources, objects and enums have so far, in lower case. Each is a type in an SDK.
    pub taken: HashSet<String>,
}

impl FieldReader<'_> {
    /// The fields in the map `node`, which is at `at`. The names of their types start with `owner`.
    pub fn read_all(
        &mut self,
        node: Option<&Node>,
        at: &Path,
        owner: &str,
        purpose: Purpose,
    ) -> Result<Vec<TypedField>> {
        let mut fields = Vec::new();
        let mut variables = HashMap::new();
        for (name, node) in node.and_then(Node::entries).into_iter().flatten() {
            let at = at.key(name);
            let is_word = name.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'_');
            if !is_word || !name.starts_with(|first: char| first.is_ascii_alphabetic()) {
                return Err(self.document.error(
                    &at,
                    "a field's name is letters, digits and `_`, and starts with a letter, as in connectionLimit",
                ));
            }
            if let Some(other) = variables.insert(name.to_shouty_snake_case(), name) {
                return Err(self.document.error(&at, format!("this and `{other}` would be one variable. Rename one")));
            }
            fields.push(self.read(name, node, &at, &format!("{owner}{}", name.to_upper_camel_case()), purpose)?);
        }
        Ok(fields)
    }

    fn read(&mut self, name: &str, node: &Node, at: &Path, type_name: &str, purpose: Purpose) -> Result<TypedField> {
        let mut given = node.to_value(&FieldManifest::ty());
        if given.as_str().is_some() {
            given = Value::from_iter([(FieldManifest::TYPE, given)]);
        }
        self.document.report(at, &conform(FieldManifest::object(), &mut given, Completeness::Whole))?;
        let declared = FieldManifest::from_value(&given);
        if let Some((key, reason)) = misplaced_key(&declared, purpose) {
            return Err(self.document.error(&at.key(key), reason));
        }
        let (ty, inner) = self.read_type(&declared, node, at, type_name, purpose)?;
        let mut field = Field::new(name, ty, &declared.description);
        (field.is.required, field.is.secret, field.is.unordered) =
            (declared.required, declared.secret, declared.unordered);
        // Configuration that replaces nothing may change freely, as a credential does.
        field.is.bookkeeping = purpose == Purpose::Config && !declared.on_change.is_some_and(Action::replaces);
        (field.is.package_defined, field.is.keeps_empty) =
            (true, !declared.default.is_null() || declared.r#type == "json");
        let mut typed = TypedField {
            field,
            on_change: declared.on_change,
            is_stable: declared.stable,
            type_name: declared.r#type.clone(),
            compare: declared.compare.clone(),
            inner,
        };

        if let Some(choices) = node.get(FieldManifest::ENUM)
            && !declared.r#enum.is_null()
        {
            let at = at.key(FieldManifest::ENUM);
            let choices = choices.items().unwrap_or_default().iter().map(|choice| self.value_for(&typed, choice, &at));
            let choices = choices.collect::<Result<Vec<_>>>()?;
            typed.field.ty = match typed.field.ty {
                Type::Word => Type::choice(&self.token(type_name), choices.iter().filter_map(Value::as_str)),
                number => Type::Among(Box::new(number), choices),
            };
        }
        if let Some(default) = node.get(FieldManifest::DEFAULT)
            && !declared.default.is_null()
        {
            let mut default = self.value_for(&typed, default, &at.key(FieldManifest::DEFAULT))?;
            typed.fill_inside(&mut default);
            typed.field.default = Some(default);
        }
        Ok(typed)
    }

    /// A value that the manifest gives for `field`, such as its default.
    fn value_for(&self, field: &TypedField, node: &Node, at: &Path) -> Result<Value> {
        let fitted = field.fit(node.to_value(&field.field.ty), Completeness::Whole);
        fitted.map(|value| value.plain().clone()).map_err(|error| self.document.blame(at, error))
    }

    fn read_type(
        &mut self,
        declared: &FieldManifest,
        node: &Node,
        at: &Path,
        type_name: &str,
        purpose: Purpose,
    ) -> Result<(Type, Vec<TypedField>)> {
        let ty = match declared.r#type.as_str() {
            "string" if let Some(pattern) = &declared.pattern => {
                let unusable = |cause| {
                    self.document
                        .error(&at.key(FieldManifest::PATTERN), format!("this is no regular expression: {cause}"))
                };
                let whole =
                    Regex::new(pattern).and_then(|_| Regex::new(&format!("^(?:{pattern})$"))).map_err(unusable)?;
                Type::Matching(whole.into(), pattern.clone())
            }
            "string" => Type::Word,
            "url" => Type::Word.checked(|value| server_of_url(value.as_str().unwrap_or_default()).map(drop)),
            "json" => Type::Any,
            "integer" => Type::WholeNumber,
            "number" => Type::Number,
            "boolean" => Type::Bool,
            "object" => {
                let token = self.token(type_name);
                let inner =
                    self.read_all(node.get(FieldManifest::FIELDS), &at.key(FieldManifest::FIELDS), type_name, purpose)?;
                let object =
                    Object::new(&token, &declared.description, inner.iter().map(|each| each.field.clone()).collect());
                return Ok((Type::Object(object.into()), inner));
            }
            container => {
                let at = at.key(FieldManifest::ITEMS);
                let item =
                    self.read("item", node.get(FieldManifest::ITEMS).unwrap_or(node), &at, type_name, purpose)?;
                if item.field.is.secret || item.field.default.is_some() {
                    return Err(self
                        .document
                        .error(&at, format!("give `secret` and `default` to the whole {container}")));
                }
                let ty = item.field.ty.clone();
                return Ok((if container == "list" { ty.list() } else { ty.map() }, vec![item]));
            }
        };
        Ok((ty, Vec::new()))
    }

    /// A token for an object or an enum that nothing else in the package has.
    fn token(&mut self, wanted: &str) -> String {
        let mut name = wanted.to_string();
        while !self.taken.insert(name.to_lowercase()) {
            name += "Value";
        }
        format!("{}:{name}", self.package)
    }
}

/// The first key of a field that is missing or makes no sense there, and why.
fn misplaced_key(field: &FieldManifest, purpose: Purpose) -> Option<(&'static str, &'static str)> {
    let ty = field.r#type.as_str();
    let has_items = matches!(ty, "list" | "map");
    let is_object = ty == "object";
    let has_default = !field.default.is_null();
    let has_choices = !field.r#enum.is_null();
    let decides_config =
        field.on_change.is_some_and(|action| !matches!(action, Action::Update | Action::Save | Action::Replace));
    let mistakes = [
        (has_items && field.items.is_null(), FieldManifest::ITEMS, "a list or a map needs this, as in `items: string`"),
        (!has_items && !field.items.is_null(), FieldManifest::ITEMS, "only a list or a map has this. Correct `type`"),
        (
            is_object && field.fields.entries().next().is_none(),
            FieldManifest::FIELDS,
            "an object needs this. For any keys, use `type: map`",
        ),
        (!is_object && !field.fields.is_null(), FieldManifest::FIELDS, "only an object has this. Correct `type`"),
        (
            field.pattern.is_some() && (ty != "string" || has_choices),
            FieldManifest::PATTERN,
            "only a string with no `enum` has this",
        ),
        (field.unordered && ty != "list", FieldManifest::UNORDERED, "only a list has this. Remove it"),
        (
            has_choices && !matches!(ty, "string" | "integer" | "number"),
            FieldManifest::ENUM,
            "only a string or a number has this. For a list, put it under `items`",
        ),
        (has_choices && field.r#enum.items().is_empty(), FieldManifest::ENUM, "list at least one value"),
        (
            has_default && field.required,
            FieldManifest::DEFAULT,
            "a required field has no use for this. Remove one of the two",
        ),
        (
            has_default && purpose == Purpose::Outputs,
            FieldManifest::DEFAULT,
            "an output has none. Have `read` print the value",
        ),
        (
            !field.compare.is_null() && purpose != Purpose::Inputs,
            FieldManifest::COMPARE,
            "only an input has this. Remove it",
        ),
        (field.stable && purpose != Purpose::Outputs, FieldManifest::STABLE, "only an output has this. Remove it"),
        (
            field.on_change.is_some() && purpose == Purpose::Outputs,
            FieldManifest::ON_CHANGE,
            "only an input has this. Remove it",
        ),
        (
            decides_config && purpose == Purpose::Config,
            FieldManifest::ON_CHANGE,
            "configuration either replaces or runs nothing. Write `replace`, or remove this",
        ),
    ];
    mistakes.into_iter().find(|(applies, ..)| *applies).map(|(_, key, reason)| (key, reason))
}
