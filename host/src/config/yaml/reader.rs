//! Builds nodes from the parser's events, within bounds, with aliases and `<<` resolved.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use saphyr_parser::{Event, Parser, ScalarStyle};

use super::{Node, Shape, is_null};
use crate::model::value::MAX_DEPTH;

/// How many bytes the aliases of the smallest file may expand to. Nested aliases grow exponentially, so without a
/// bound a few lines could fill the memory.
const BASE_EXPANDED_LEN: usize = 16 << 20;
/// How many more they may expand to for each byte of the file, since a long file has more places that use an anchor.
const EXPANDED_LEN_PER_BYTE: usize = 1024;
/// How many they may expand to in any file.
const MAX_EXPANDED_LEN: usize = 512 << 20;
/// How many bytes a value counts as, besides its text.
const VALUE_LEN: usize = 32;
/// How many more a map counts as. That is what the smallest one takes in memory, once it is read as a value.
const MAP_LEN: usize = 640;
/// Texts up to this long are kept once, however often they stand in a file. A dense one has little else.
const MAX_SHARED_LEN: usize = 3;

/// How many values a list may have, or one resource in all. A resource is copied a few times while it is planned.
const MAX_VALUES: usize = 100_000;

/// The tags that say no more than a value's own shape does.
const IMPLIED_TAGS: [&str; 3] = ["str", "seq", "map"];

/// The error is a line, and what is wrong there.
type Syntax<T> = Result<T, (usize, String)>;

pub fn read(text: &str) -> Syntax<Node> {
    // The parser holds every token of a JSON text until it knows that it is no key. After `---` it can't be one.
    let marked = text.starts_with(['{', '[']).then(|| format!("--- {text}"));
    NodeReader::new(marked.as_deref().unwrap_or(text), max_expanded(text), false).document()
}

/// How many bytes the aliases of `text` may stand for.
pub fn max_expanded(text: &str) -> usize {
    BASE_EXPANDED_LEN.saturating_add(text.len().saturating_mul(EXPANDED_LEN_PER_BYTE)).min(MAX_EXPANDED_LEN)
}

/// Each document of a file that is meant for another tool, with its tags.
pub fn read_foreign(text: &str) -> Syntax<Vec<Node>> {
    let mut reader = NodeReader::new(text, BASE_EXPANDED_LEN, true);
    let mut documents = Vec::new();
    loop {
        match reader.next()? {
            (Event::StreamEnd, _) => return Ok(documents),
            (Event::StreamStart | Event::DocumentStart(_) | Event::DocumentEnd, _) => {}
            (event, line) => documents.push(reader.node(event, line, 0)?),
        }
    }
}

fn too_many_values() -> String {
    format!("there are over {MAX_VALUES} values here. Put such data in a file, and name that under `watch`")
}

struct NodeReader<'a> {
    parser: Parser<'a, saphyr_parser::StrInput<'a>>,
    anchors: HashMap<usize, Node>,
    short_texts: HashSet<Arc<str>>,
    /// The bytes that the aliases so far stand for.
    expanded: usize,
    max_expanded: usize,
    is_foreign: bool,
}

impl<'a> NodeReader<'a> {
    fn new(text: &'a str, max_expanded: usize, is_foreign: bool) -> Self {
        NodeReader {
            parser: Parser::new_from_str(text),
            anchors: HashMap::new(),
            short_texts: HashSet::new(),
            expanded: 0,
            max_expanded,
            is_foreign,
        }
    }

    fn next(&mut self) -> Syntax<(Event<'a>, usize)> {
        match self.parser.next_event() {
            Some(Ok((event, span))) => Ok((event, span.start.line())),
            Some(Err(error)) => {
                let hint = "Check the indentation (spaces, not tabs), and quote a value that holds `: ` or starts \
                    with a symbol";
                Err((error.marker().line(), format!("not valid YAML: {}. {hint}", error.info())))
            }
            None => Ok((Event::StreamEnd, 1)),
        }
    }

    fn document(&mut self) -> Syntax<Node> {
        let mut root: Option<Node> = None;
        loop {
            match self.next()? {
                (Event::StreamEnd, _) => return Ok(root.unwrap_or(Node { line: 1, shape: Shape::Plain("".into()) })),
                (Event::StreamStart | Event::DocumentStart(_) | Event::DocumentEnd, _) => {}
                (Event::Scalar(text, ScalarStyle::Plain, ..), _) if is_null(&text) => {}
                (_, line) if root.is_some() => {
                    return Err((line, "a second document starts here. Keep one in each file".into()));
                }
                (event, line) => root = Some(self.node(event, line, 0)?),
            }
        }
    }

    fn node(&mut self, event: Event<'a>, line: usize, depth: usize) -> Syntax<Node> {
        let too_deep = || Err((line, format!("values are nested more than {MAX_DEPTH} deep")));
        let tag = match &event {
            Event::Scalar(.., Some(tag)) | Event::SequenceStart(_, Some(tag)) | Event::MappingStart(_, Some(tag)) => {
                let is_implied =
                    tag.is_yaml_core_schema() && (!self.is_foreign || IMPLIED_TAGS.contains(&&*tag.suffix));
                (!is_implied).then(|| format!("{}{}", tag.handle, tag.suffix))
            }
            _ => None,
        };
        let (shape, anchor) = match event {
            _ if depth >= MAX_DEPTH => return too_deep(),
            Event::Alias(anchor) => {
                let node =
                    self.anchors.get(&anchor).ok_or((line, "an alias can't stand inside its own anchor".into()))?;
                self.expanded += node.size();
                if self.expanded > self.max_expanded {
                    let most = self.max_expanded >> 20;
                    let fix = "Use fewer of them inside anchors, or split the file";
                    return Err((line, format!("aliases expand to over {most} MiB. {fix}")));
                }
                return if depth + node.depth() > MAX_DEPTH { too_deep() } else { Ok(node.clone()) };
            }
            _ if tag.is_some() && !self.is_foreign => {
                return Err((line, "YAML reads a value that starts with `!` as a tag. Quote it".into()));
            }
            Event::Scalar(text, ScalarStyle::Plain, anchor, own)
                if own.as_ref().is_none_or(|own| own.suffix != "str") =>
            {
                (Shape::Plain(self.share(&text)), anchor)
            }
            Event::Scalar(text, _, anchor, _) => (Shape::Quoted(self.share(&text)), anchor),
            Event::SequenceStart(anchor, _) => (self.list(depth + 1)?, anchor),
            Event::MappingStart(anchor, _) => (self.map(depth + 1)?, anchor),
            _ => return Err((line, "a value is missing here".into())),
        };
        let mut node = Node { line, shape };
        if let Some(tag) = tag {
            node = Node { line, shape: Shape::Tagged((tag, node).into()) };
        }
        if anchor != 0 {
            self.anchors.insert(anchor, node.clone());
        }
        Ok(node)
    }

    fn share(&mut self, text: &str) -> Arc<str> {
        if text.len() > MAX_SHARED_LEN {
            return text.into();
        } else if let Some(shared) = self.short_texts.get(text) {
            return shared.clone();
        }
        let shared = Arc::<str>::from(text);
        self.short_texts.insert(shared.clone());
        shared
    }

    fn list(&mut self, depth: usize) -> Syntax<Shape> {
        let mut items = Vec::new();
        loop {
            match self.next()? {
                (Event::SequenceEnd, _) => return Ok(Shape::List(items.into())),
                (_, line) if items.len() >= MAX_VALUES && !self.is_foreign => return Err((line, too_many_values())),
                (event, line) => items.push(self.node(event, line, depth)?),
            }
        }
    }

    fn map(&mut self, depth: usize) -> Syntax<Shape> {
        let mut entries = Vec::new();
        let mut merged = Vec::new();
        let mut keys = HashSet::new();
        loop {
            let (key, is_plain, line) = match self.next()? {
                (Event::MappingEnd, _) => break,
                (Event::Scalar(key, style, _, tag), line) if tag.is_none() || !self.is_foreign => {
                    (self.share(&key), style == ScalarStyle::Plain, line)
                }
                (_, line) => {
                    return Err((line, "a key must be text. Quote a value that starts with `{` or `[`".into()));
                }
            };
            let (event, value_line) = self.next()?;
            let node = Node { line, ..self.node(event, value_line, depth)? };
            if &*key == "<<" && (is_plain || !self.is_foreign) {
                for source in node.items().unwrap_or(std::slice::from_ref(&node)) {
                    let Shape::Map(inherited) = &source.shape else {
                        return Err((line, "`<<` takes a map, or a list of maps".into()));
                    };
                    merged.extend(inherited.iter().cloned());
                }
            } else if keys.insert(key.clone()) {
                let is_marked = self.is_foreign && is_plain;
                entries.push((
                    key,
                    if is_marked { Node { line, shape: Shape::UnderPlainKey(node.into()) } } else { node },
                ));
            } else {
                return Err((line, format!("`{key}` is given twice. Remove one")));
            }
        }
        entries.extend(merged.into_iter().filter(|(key, _)| keys.insert(key.clone())));
        Ok(Shape::Map(entries.into()))
    }
}

impl Node {
    /// The bytes that it counts as, with its aliases expanded.
    pub fn size(&self) -> usize {
        VALUE_LEN
            + match &self.shape {
                Shape::Unknown => 0,
                Shape::Plain(text) | Shape::Quoted(text) => text.len(),
                Shape::Tagged(tagged) => tagged.0.len() + tagged.1.size(),
                Shape::UnderPlainKey(node) => node.size() - VALUE_LEN,
                Shape::List(items) => items.iter().map(Node::size).sum(),
                Shape::Map(entries) => {
                    MAP_LEN + entries.iter().map(|(key, node)| key.len() + node.size()).sum::<usize>()
                }
            }
    }

    /// Fails if it stands for more values than one resource may have.
    pub fn check_count(&self) -> Result<(), String> {
        fn count(node: &Node) -> usize {
            1 + match &node.shape {
                Shape::List(items) => items.iter().map(count).sum(),
                Shape::Map(entries) => entries.iter().map(|(_, node)| count(node)).sum(),
                _ => 0,
            }
        }
        if count(self) > MAX_VALUES { Err(too_many_values()) } else { Ok(()) }
    }

    fn depth(&self) -> usize {
        1 + match &self.shape {
            Shape::Plain(_) | Shape::Quoted(_) | Shape::Unknown => 0,
            Shape::Tagged(tagged) => tagged.1.depth() - 1,
            Shape::UnderPlainKey(node) => node.depth() - 1,
            Shape::List(items) => items.iter().map(Node::depth).max().unwrap_or(0),
            Shape::Map(entries) => entries.iter().map(|(_, node)| node.depth()).max().unwrap_or(0),
        }
    }
}
