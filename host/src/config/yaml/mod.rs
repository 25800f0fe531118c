//! Reads the YAML or JSON files that users type, keeping each value's spelling and line.

mod datum;
mod edit;
mod reader;

use std::io::Read;
use std::path::PathBuf;
use std::sync::Arc;

pub use self::datum::{Datum, Key};
use crate::model::value::{Number, Path, Segment, Value};
use crate::model::{Context, Error, Mistake, Result, Type, bail, error, list_mistakes};

const MAX_FILE_LEN: u64 = 64 << 20;
/// How many mistakes one error lists. More would bury the first.
const MAX_MISTAKES_SHOWN: usize = 10;

/// A value of a file, as it was typed.
#[derive(Clone, Debug)]
pub struct Node {
    /// For a map's value, the line of its key.
    line: usize,
    shape: Shape,
}

/// What a node holds. Its clones share that, so an alias takes no memory until it is read as a [`Value`].
#[derive(Clone, Debug)]
enum Shape {
    /// Unquoted, so its type depends on where it stands.
    Plain(Arc<str>),
    Quoted(Arc<str>),
    List(Arc<[Node]>),
    Map(Arc<[(Arc<str>, Node)]>),
    /// A value under a tag such as `!Ref`. This and the next are only in another tool's file.
    Tagged(Arc<(String, Node)>),
    /// A map's value whose key is unquoted, so that the key may be a number or a boolean.
    UnderPlainKey(Arc<Node>),
    /// In the place of a variable that has no value.
    Unknown,
}

/// A file that has been parsed, and can point at its own lines.
pub struct Document {
    file: PathBuf,
    pub root: Node,
    /// The SHA-256 of its bytes.
    pub digest: String,
    /// How many bytes its aliases may stand for, and so its variables too.
    pub max_expanded: usize,
    /// Added to each error: its cause may be a character that can't be seen.
    hint: String,
}

impl Document {
    pub fn read(file: &std::path::Path) -> Result<Document> {
        let mut bytes = Vec::new();
        let read = std::fs::File::open(file).and_then(|opened| opened.take(MAX_FILE_LEN + 1).read_to_end(&mut bytes));
        if read.context(|| format!("can't read {}", file.display()))? as u64 > MAX_FILE_LEN {
            bail!("{} is over {} MiB. Split it", file.display(), MAX_FILE_LEN >> 20);
        }
        Document::parse(file, &bytes)
    }

    /// Parses `bytes`. Errors name them as `file`.
    pub fn parse(file: &std::path::Path, bytes: &[u8]) -> Result<Document> {
        let (text, _, malformed) = encoding_rs::UTF_8.decode(bytes);
        if malformed || text.contains('\0') {
            let line = text.split(['\u{fffd}', '\0']).next().unwrap_or_default().matches('\n').count() + 1;
            bail!("{}:{line}: this is not UTF-8 text. Save the file as UTF-8", file.display());
        }
        let text = join_surrogate_escapes(&text);
        let hint = no_break_hint(&text).unwrap_or_default();
        let root = reader::read(&text).map_err(|(line, reason)| error!("{}:{line}: {reason}{hint}", file.display()))?;
        let max_expanded = reader::max_expanded(&text);
        Ok(Document { file: file.into(), root, max_expanded, digest: crate::model::digest::sha256(bytes), hint })
    }

    pub fn error(&self, path: &Path, reason: impl Into<String>) -> Error {
        self.blame(path, Error::other(reason))
    }

    /// Points `error` at the line of `path`, or of the nearest value above it.
    pub fn blame(&self, path: &Path, error: Error) -> Error {
        let mut nearest = &self.root;
        for segment in path.segments() {
            let Some(inner) = nearest.inside(segment) else { break };
            nearest = inner;
        }
        let named = Error::from(Mistake { path: path.clone(), error });
        named.reword(|words| format!("{}:{}: {words}{}", self.file.display(), nearest.line, self.hint))
    }

    /// One error for the `mistakes` that were found in the value at `base`.
    pub fn blame_all(&self, base: &Path, mistakes: &[Mistake]) -> Error {
        let line = |mistake: &Mistake| self.blame(&base.join(&mistake.path), mistake.error.clone()).to_string();
        list_mistakes(&mistakes[..mistakes.len().min(MAX_MISTAKES_SHOWN)], line)
    }

    /// Fails with the `mistakes` that were found in the value at `base`, if there are any.
    pub fn report(&self, base: &Path, mistakes: &[Mistake]) -> Result<()> {
        if mistakes.is_empty() { Ok(()) } else { Err(self.blame_all(base, mistakes)) }
    }
}

/// Text pasted from a web page often has these where YAML needs a plain space.
fn no_break_hint(text: &str) -> Option<String> {
    let is_suspect = |line: &str| line.trim_start_matches([' ', '-']).starts_with('\u{a0}') || line.contains(":\u{a0}");
    let line = text.lines().position(is_suspect)? + 1;
    Some(format!(" (line {line} has a no-break space, U+00A0: type a plain space there)"))
}

/// In a JSON text, replaces each surrogate pair of `\u` escapes with the character that it spells.
///
/// JSON writers spell an emoji that way, and saphyr-parser 0.4 refuses it: it decodes each escape alone, and
/// has no setting for pairs. Reading such a file with serde_json would lose the line numbers that errors give,
/// so serde_json only recognises the file and decodes each pair.
fn join_surrogate_escapes(text: &str) -> std::borrow::Cow<'_, str> {
    const PAIR_LEN: usize = r"\ud83e\udd80".len();
    let has_pair = text.contains("\\ud") || text.contains("\\uD");
    if !has_pair || serde_json::from_str::<serde::de::IgnoredAny>(text).is_err() {
        return text.into();
    }
    let mut joined = String::new();
    let mut rest = text;
    while let Some(at) = rest.find('\\') {
        let (before, escape) = rest.split_at(at);
        let pair = escape.get(..PAIR_LEN).and_then(|pair| serde_json::from_str::<char>(&format!("\"{pair}\"")).ok());
        // Any other escape is stepped over with its next character, which may be a backslash.
        let len = if pair.is_some() { PAIR_LEN } else { 2 };
        joined += before;
        joined += &pair.map_or_else(|| escape[..len].to_string(), String::from);
        rest = &escape[len..];
    }
    (joined + rest).into()
}

impl Node {
    fn inside(&self, segment: &Segment) -> Option<&Node> {
        match segment {
            Segment::Key(key) => self.get(key),
            Segment::Index(index) => self.items()?.get(*index),
            Segment::Any => None,
        }
    }

    pub fn get(&self, key: &str) -> Option<&Node> {
        self.entries()?.find_map(|(name, node)| (name == key).then_some(node))
    }

    /// The entries of a map, in the file's order. An empty value counts as an empty map.
    pub fn entries(&self) -> Option<impl Iterator<Item = (&str, &Node)>> {
        let entries = match &self.shape {
            Shape::Map(entries) => &entries[..],
            Shape::Plain(text) if is_null(text) => &[],
            _ => return None,
        };
        Some(entries.iter().map(|(key, node)| (&**key, node)))
    }

    /// Whether nothing was written here, as after a bare `key:`.
    pub fn is_blank(&self) -> bool {
        matches!(&self.shape, Shape::Plain(text) if is_null(text))
    }

    pub fn items(&self) -> Option<&[Node]> {
        if let Shape::List(items) = &self.shape { Some(items) } else { None }
    }

    /// The value, read as `ty`. Where that wants text, an unquoted value stays as it was typed.
    pub fn to_value(&self, ty: &Type) -> Value {
        match &self.shape {
            Shape::Unknown => Value::Unknown,
            Shape::Quoted(text) => Value::from(&**text),
            Shape::Plain(text) => plain_value(text, ty.unchecked()),
            Shape::Tagged(tagged) => tagged.1.to_value(ty),
            Shape::UnderPlainKey(node) => node.to_value(ty),
            Shape::List(items) => items.iter().map(|item| item.to_value(ty.inside(&Segment::Any))).collect(),
            Shape::Map(entries) => entries
                .iter()
                .map(|(key, node)| (&**key, node.to_value(ty.inside(&Segment::Key(key.to_string())))))
                .collect(),
        }
    }
}

fn is_null(text: &str) -> bool {
    matches!(text, "" | "~" | "null" | "Null" | "NULL")
}

fn plain_value(text: &str, ty: &Type) -> Value {
    let number = || Number::parse(text).filter(|number| number.to_f64().is_finite());
    match (ty, text.to_ascii_lowercase().as_str()) {
        _ if is_null(text) => Value::Null,
        (Type::Text | Type::Word | Type::Choice(..) | Type::AssetOrArchive, _) => text.into(),
        (_, "true") | (Type::Bool, "yes" | "on") => true.into(),
        (_, "false") | (Type::Bool, "no" | "off") => false.into(),
        (Type::Trigger, _) => {
            number().filter(|number| number.to_f64().to_string() == text).map_or(text.into(), Value::Number)
        }
        _ => number().map_or(text.into(), Value::Number),
    }
}
