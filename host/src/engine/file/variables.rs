//! `variables` and `stacks`, and `{ $var: NAME }`, with which the file takes one of their values.
//!
//! A value is put into the parsed file, where it reads as if it had been typed there. It is never parsed itself.

use std::collections::BTreeMap;

use super::places::{Place, misfit};
use super::{DEFAULTS, RESOURCES};
use crate::config::yaml::{Document, Node};
use crate::engine::options::RunOptions;
use crate::engine::state::{DEFAULT_STACK, check_stack_name};
use crate::engine::types::PACKAGES;
use crate::inputs::Piece;
use crate::model::value::{Path, Secret, Segment, Value};
use crate::model::{Error, Result, bail, suggest};

pub const VARIABLES: &str = "variables";
pub const STACKS: &str = "stacks";
const VAR_KEY: &str = "$var";

/// Fills the variables into `document`. If they `may_be_unset`, one without a value is unknown.
pub fn fill(document: &mut Document, options: &RunOptions, may_be_unset: bool) -> Result<()> {
    let values = values(document, options, may_be_unset)?;
    let mut filler = Filler { document, values, path: Vec::new(), room: document.max_expanded };
    let takes_values =
        |key: &Segment| [DEFAULTS, PACKAGES, RESOURCES].iter().any(|own| *key == Segment::Key(own.to_string()));
    let filled =
        document.root.edited(|key, node| if takes_values(&key) { filler.at(key, node, None) } else { Ok(None) })?;
    if let Some(root) = filled {
        document.root = root;
    }
    Ok(())
}

/// The entries of the map at `path`, which may be missing.
fn entries<'a>(document: &Document, path: &Path, node: Option<&'a Node>) -> Result<Vec<(&'a str, &'a Node)>> {
    let Some(node) = node else { return Ok(Vec::new()) };
    Ok(node.entries().ok_or_else(|| document.error(path, "expected a map, with a name for each key"))?.collect())
}

/// Each variable's value: that of `--var`, now or at the last apply, or else the stack's, or else its default.
fn values(document: &Document, options: &RunOptions, may_be_unset: bool) -> Result<BTreeMap<String, Node>> {
    let declared = entries(document, &Path::of(VARIABLES), document.root.get(VARIABLES))?;
    let mut values: BTreeMap<String, Node> =
        declared.iter().map(|(name, node)| (name.to_string(), (*node).clone())).collect();
    let stacks = entries(document, &Path::of(STACKS), document.root.get(STACKS))?;
    for (stack, node) in &stacks {
        let at = Path::of(STACKS).key(stack);
        check_stack_name(stack).map_err(|reason| document.error(&at, reason))?;
        for (name, value) in entries(document, &at, Some(node))? {
            if !values.contains_key(name) {
                return Err(document.error(&at.key(name), undeclared(name, &values)));
            } else if *stack == options.stack() {
                values.insert(name.into(), value.clone());
            }
        }
    }
    // A stack that has left the file can still be destroyed, but not by the values of another.
    if !may_be_unset {
        check_stack(document, options)?;
    } else if (options.stack() != DEFAULT_STACK || !stacks.is_empty())
        && !stacks.iter().any(|(name, _)| *name == options.stack())
    {
        values.values_mut().for_each(|value| *value = Node::UNKNOWN);
    }
    for (name, text) in &options.applied_variables {
        values.entry(name.clone()).and_modify(|value| *value = Node::word(text));
    }
    for (name, text) in &options.variables {
        if !values.contains_key(name) {
            bail!("--var: {}", undeclared(name, &values));
        }
        // An empty value is how CI passes one that it doesn't have.
        if !(text.is_empty() && values[name].is_blank()) {
            values.insert(name.clone(), Node::word(text));
        }
    }
    for (name, value) in values.iter_mut().filter(|(_, value)| value.is_blank()) {
        if !may_be_unset {
            let reason = format!("this has no value. Add --var {name}=VALUE, or give it one in the stack");
            return Err(document.error(&Path::of(VARIABLES).key(name), reason));
        }
        *value = Node::UNKNOWN;
    }
    Ok(values)
}

/// Fails if the file has stacks, and the chosen one isn't among them. A run on that would make everything anew.
pub fn check_stack(document: &Document, options: &RunOptions) -> Result<()> {
    let stacks = entries(document, &Path::of(STACKS), document.root.get(STACKS))?;
    let names: Vec<&str> = stacks.iter().map(|(name, _)| *name).collect();
    let reason = match options.stack() {
        chosen if names.is_empty() || names.contains(&chosen) => return Ok(()),
        DEFAULT_STACK => format!("choose one with --stack: {}", names.join(", ")),
        other => format!("there is no `{other}`, which --stack names. {}", suggest(other, names)),
    };
    Err(document.error(&Path::of(STACKS), reason))
}

fn undeclared(name: &str, values: &BTreeMap<String, Node>) -> String {
    let fix =
        if values.is_empty() { "Declare it there".into() } else { suggest(name, values.keys().map(String::as_str)) };
    format!("`{VARIABLES}` has no `{name}`. {fix}")
}

/// Whether `node` stands for a secret or an output, whose value comes later.
fn is_deferred(node: &Node) -> bool {
    node.get(Secret::ENV_KEY).or(node.get(Secret::OUTPUT)).is_some()
}

struct Filler<'a> {
    document: &'a Document,
    values: BTreeMap<String, Node>,
    /// Where it is in the file.
    path: Vec<Segment>,
    /// How many more bytes the variables may stand for.
    room: usize,
}

impl Filler<'_> {
    fn error(&self, reason: impl Into<String>) -> Error {
        self.document.error(&self.path.iter().cloned().collect(), reason)
    }

    /// What takes the place of `node`, which is under `key`, if anything does. `variable` is the one that it is part of.
    fn at(&mut self, key: Segment, node: &Node, variable: Option<&str>) -> Result<Option<Node>> {
        self.path.push(key);
        let filled = self.node(node, variable)?;
        self.path.pop();
        Ok(filled)
    }

    fn node(&mut self, node: &Node, variable: Option<&str>) -> Result<Option<Node>> {
        if let Some((name, value)) = self.look_up(node, variable)? {
            return Ok(Some(self.node(&value, Some(&name))?.unwrap_or(value)));
        } else if node.get(Value::JOIN_KEY).is_some() {
            return self.join(node, variable).map(Some);
        }
        let (Some(name), true) = (variable, node.text().is_some() || is_deferred(node)) else {
            return node.edited(|key, inner| self.at(key, inner, variable));
        };
        let piece = node.text().map_or(Piece::Unknown, |text| Piece::Value(text.into()));
        self.check(&[piece], &[name.into()]).map(|_| None)
    }

    /// The name and the value of the variable that `node` stands for, if it does.
    fn look_up(&mut self, node: &Node, inside: Option<&str>) -> Result<Option<(String, Node)>> {
        let Some(name) = node.get(VAR_KEY) else { return Ok(None) };
        let is_alone = node.entries().is_some_and(|entries| entries.count() == 1);
        let name = name.text().filter(|_| is_alone).ok_or_else(|| self.error("write a variable as { $var: NAME }"))?;
        if let Some(outer) = inside {
            return Err(self.error(format!("the variable `{outer}` takes another. Use `$join` where they are needed")));
        }
        let value = self.values.get(name).ok_or_else(|| self.error(undeclared(name, &self.values)))?.clone();
        let most = self.document.max_expanded >> 20;
        let too_much = || self.error(format!("variables expand to over {most} MiB. Split the file"));
        self.room = self.room.checked_sub(value.size()).ok_or_else(too_much)?;
        Ok(Some((name.into(), value)))
    }

    /// A `$join` as one text, or, if it has a secret or an output, with its variables filled in.
    fn join(&mut self, node: &Node, variable: Option<&str>) -> Result<Node> {
        let usage =
            "write a join as { $join: [\"text\", { $var: NAME }] }. Its parts are text, variables, secrets and outputs";
        let is_alone = node.entries().is_some_and(|entries| entries.count() == 1);
        let list = node.get(Value::JOIN_KEY).filter(|list| is_alone && list.items().is_some());
        let list = list.ok_or_else(|| self.error(usage))?;
        let mut pieces = Vec::new();
        let mut names = Vec::new();
        let parts = list.edited(|_, part| {
            let (name, part) = match self.look_up(part, variable)? {
                Some((name, value)) => (Some(name), value),
                None => (variable.map(String::from), part.clone()),
            };
            pieces.push(match part.text() {
                Some(text) if name.is_some() => Piece::Value(text.into()),
                Some(text) => Piece::Written(text.into()),
                None if part.is_unknown() || is_deferred(&part) => Piece::Unknown,
                None => return Err(self.error(usage)),
            });
            names.push(name.unwrap_or_default());
            Ok(Some(part.text().map_or(part.clone(), Node::quoted)))
        })?;
        match self.check(&pieces, &names)? {
            Some(text) => Ok(Node::quoted(&text)),
            None => Ok(node.edited(|_, _| Result::<_>::Ok(parts.clone()))?.unwrap_or(Node::UNKNOWN)),
        }
    }

    /// The `pieces` as one text, if all are known. Fails if this place can't take them. `names` has each one's variable.
    fn check(&self, pieces: &[Piece], names: &[String]) -> Result<Option<String>> {
        match Place::of(&self.path) {
            Place::Fixed(reason) => Err(self.error(reason)),
            Place::Grant(slot) => {
                slot.fill(pieces).map_err(|(at, why)| self.error(misfit(&format!("the variable `{}`", names[at]), why)))
            }
            Place::Free => Ok(pieces.iter().map(Piece::text).collect()),
        }
    }
}
