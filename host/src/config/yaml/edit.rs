//! Makes nodes that stand in the place of others, as a variable's value does.

use super::{Node, Shape, is_null};
use crate::model::value::Segment;

impl Node {
    pub const UNKNOWN: Node = Node { line: 0, shape: Shape::Unknown };

    /// Text, wherever it stands.
    pub fn quoted(text: &str) -> Node {
        Node { line: 0, shape: Shape::Quoted(text.into()) }
    }

    /// A single value, whose type depends on where it stands. It is never null, a list or a map.
    pub fn word(text: &str) -> Node {
        if is_null(text) { Node::quoted(text) } else { Node { line: 0, shape: Shape::Plain(text.into()) } }
    }

    /// The text of a single value, as it was typed.
    pub fn text(&self) -> Option<&str> {
        match &self.shape {
            Shape::Plain(text) | Shape::Quoted(text) if !self.is_blank() => Some(text),
            _ => None,
        }
    }

    pub fn is_unknown(&self) -> bool {
        matches!(self.shape, Shape::Unknown)
    }

    /// This node with each item or entry that `edit` gives another for. `None` if it gives none, so that what an alias
    /// shares stays shared.
    pub fn edited<E>(
        &self,
        mut edit: impl FnMut(Segment, &Node) -> Result<Option<Node>, E>,
    ) -> Result<Option<Node>, E> {
        let mut shape = None;
        match &self.shape {
            Shape::List(items) => {
                let mut copy = None;
                for (index, item) in items.iter().enumerate() {
                    if let Some(new) = edit(Segment::Index(index), item)? {
                        copy.get_or_insert_with(|| items.to_vec())[index] = Node { line: item.line, ..new };
                    }
                }
                shape = copy.map(|items| Shape::List(items.into()));
            }
            Shape::Map(entries) => {
                let mut copy = None;
                for (index, (key, item)) in entries.iter().enumerate() {
                    if let Some(new) = edit(Segment::Key(key.to_string()), item)? {
                        copy.get_or_insert_with(|| entries.to_vec())[index].1 = Node { line: item.line, ..new };
                    }
                }
                shape = copy.map(|entries| Shape::Map(entries.into()));
            }
            _ => {}
        }
        Ok(shape.map(|shape| Node { line: self.line, shape }))
    }
}
