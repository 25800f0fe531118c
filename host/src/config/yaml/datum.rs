//! The value of a JSON or YAML text that is meant for another tool.

use std::collections::BTreeMap;
use std::sync::LazyLock;

use regex::Regex;
use serde_json::Value as Json;

use super::{Node, Shape, is_null, reader};
use crate::model::value::{Number, Value};

/// Unquoted words that one version of YAML reads as text or as one number, and the other version as something else.
static AMBIGUOUS: LazyLock<Regex> = LazyLock::new(|| {
    let boolean = "(?i:y|n|yes|no|on|off)";
    let number = r"[-+]?(0[0-9]+|0[box][0-9a-fA-F_]+|[0-9][0-9]*[_:][0-9_:]*(\.[0-9_]*)?|\.(?i:inf|nan))";
    Regex::new(&format!("^({boolean}|{number}|[0-9]{{4}}-[0-9]{{1,2}}-[0-9]{{1,2}}([Tt ].*)?)$"))
        .expect("it is a constant")
});

/// Two are equal only if every reader takes them for one value. Unlike in a [`Value`], a null is not a missing key.
#[derive(Clone, Debug, PartialEq)]
pub enum Datum {
    Null,
    Bool(bool),
    Number(Number),
    Text(String),
    /// An [`AMBIGUOUS`] word, such as `no` or `010`. It equals only itself.
    Ambiguous(String),
    /// A value under a tag such as `!Ref`.
    Tagged(String, Box<Datum>),
    List(Vec<Datum>),
    Map(BTreeMap<Key, Datum>),
}

/// A map's key. In YAML, `1` and `"1"` are two keys.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Key {
    pub name: String,
    is_text: bool,
}

impl Datum {
    pub fn parse_json(text: &str) -> Option<Datum> {
        Datum::of_json(serde_json::from_str(text).ok()?)
    }

    /// Each document of `text` that isn't empty.
    pub fn parse_yaml(text: &str) -> Option<Vec<Datum>> {
        let documents = reader::read_foreign(&super::join_surrogate_escapes(text)).ok()?;
        Some(documents.iter().map(Datum::of_node).filter(|document| *document != Datum::Null).collect())
    }

    fn of_json(json: Json) -> Option<Datum> {
        Some(match json {
            Json::Null => Datum::Null,
            Json::Bool(flag) => Datum::Bool(flag),
            Json::Number(number) => Datum::Number(Number::parse(number.as_str())?),
            Json::String(text) => Datum::Text(text),
            Json::Array(items) => Datum::List(items.into_iter().map(Datum::of_json).collect::<Option<_>>()?),
            Json::Object(map) => {
                let entry = |(name, item)| Some((Key { name, is_text: true }, Datum::of_json(item)?));
                Datum::Map(map.into_iter().map(entry).collect::<Option<_>>()?)
            }
        })
    }

    fn of_node(node: &Node) -> Datum {
        match &node.shape {
            Shape::Unknown => Datum::Null,
            Shape::Quoted(text) => Datum::Text(text.to_string()),
            Shape::Plain(text) => Datum::of_plain(text),
            Shape::Tagged(tagged) => Datum::Tagged(tagged.0.clone(), Datum::of_node(&tagged.1).into()),
            Shape::UnderPlainKey(node) => Datum::of_node(node),
            Shape::List(items) => Datum::List(items.iter().map(Datum::of_node).collect()),
            Shape::Map(entries) => {
                let key = |name: &str, node: &Node| {
                    let is_quoted = !matches!(node.shape, Shape::UnderPlainKey(_));
                    let is_word =
                        matches!(Datum::of_plain(name), Datum::Text(_)) || name.len() == 1 && "ynYN".contains(name);
                    Key { name: name.into(), is_text: is_quoted || is_word }
                };
                Datum::Map(entries.iter().map(|(name, node)| (key(name, node), Datum::of_node(node))).collect())
            }
        }
    }

    fn of_plain(text: &str) -> Datum {
        let hexadecimal = || u128::from_str_radix(text.strip_prefix("0x")?, 16).ok();
        match text {
            _ if is_null(text) => Datum::Null,
            "true" | "True" | "TRUE" => Datum::Bool(true),
            "false" | "False" | "FALSE" => Datum::Bool(false),
            _ if let Some(number) = hexadecimal() => Datum::of_plain(&number.to_string()),
            _ if AMBIGUOUS.is_match(text) => Datum::Ambiguous(text.into()),
            _ => Number::parse(text).map_or_else(|| Datum::Text(text.into()), Datum::Number),
        }
    }

    /// The value under the key `name`, if this is a map that has it.
    pub fn get(&self, name: &str) -> Option<&Datum> {
        if let Datum::Map(map) = self { map.get(&Key { name: name.into(), is_text: true }) } else { None }
    }

    /// As deciders and people are shown it. A tag becomes the one key of a map.
    pub fn to_value(&self) -> Value {
        match self {
            Datum::Null => Value::Null,
            Datum::Bool(flag) => Value::Bool(*flag),
            Datum::Number(number) => Value::Number(number.clone()),
            Datum::Text(text) | Datum::Ambiguous(text) => text.as_str().into(),
            Datum::Tagged(tag, inner) => Value::from_iter([(tag, inner.to_value())]),
            Datum::List(items) => items.iter().map(Datum::to_value).collect(),
            Datum::Map(map) => map.iter().map(|(key, item)| (&key.name, item.to_value())).collect(),
        }
    }

    /// One text for all that are equal, and for no other.
    pub fn canonical(&self) -> String {
        match self {
            Datum::Number(number) => number.canonical(),
            Datum::Tagged(tag, inner) => format!("{tag:?}({})", inner.canonical()),
            Datum::List(items) => format!("[{}]", items.iter().map(|item| item.canonical() + ",").collect::<String>()),
            Datum::Map(map) => {
                let entries: Vec<String> =
                    map.iter().map(|(key, item)| format!("{key:?}{}", item.canonical())).collect();
                format!("{{{}}}", entries.join(","))
            }
            single => format!("{single:?}"),
        }
    }
}
