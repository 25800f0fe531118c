//! What differs between two values, and how to hold some of it back.

use std::collections::BTreeSet;

use super::{Matches, Path, PathIndex, Segment, Value};

/// A leaf that differs. A side that lies under a secret mark carries the mark.
#[derive(Clone, Debug, PartialEq)]
pub struct Change {
    /// Where the leaf is.
    pub path: Path,
    pub before: Option<Value>,
    pub after: Option<Value>,
}

/// One side at one path. `value` is `None` where it is absent, as a null in a map is.
#[derive(Clone, Copy)]
struct Side<'a> {
    value: Option<&'a Value>,
    under_secret: bool,
}

impl<'a> Side<'a> {
    fn root(value: &'a Value) -> Self {
        Side { value: Some(value), under_secret: false }
    }

    fn plain(self) -> Option<&'a Value> {
        self.value.map(Value::plain)
    }

    fn is_secret(self) -> bool {
        self.under_secret || self.value.is_some_and(Value::is_secret)
    }

    fn is_unknown(self) -> bool {
        self.value.is_some_and(Value::is_unknown)
    }

    /// Everything beneath an unknown is unknown.
    fn inside(self, pick: impl FnOnce(&'a Value) -> Option<&'a Value>) -> Self {
        Side {
            value: if self.is_unknown() { self.value } else { self.value.and_then(pick) },
            under_secret: self.is_secret(),
        }
    }

    fn to_value(self) -> Option<Value> {
        self.value.map(|value| value.clone().secret_if(self.under_secret))
    }
}

/// What two sides at one path hold, paired up.
enum Children<'a> {
    Keys(Vec<(&'a str, Side<'a>, Side<'a>)>),
    Items(Vec<(Side<'a>, Side<'a>)>),
    /// A leaf, or two sides of different shapes.
    None,
}

fn children<'a>(old: Side<'a>, new: Side<'a>) -> Children<'a> {
    let both = [old.plain(), new.plain()].into_iter().flatten().filter(|value| !value.is_unknown());
    if both.clone().next().is_none() {
        Children::None
    } else if both.clone().all(|value| matches!(value, Value::Map(_))) {
        let keys: BTreeSet<&String> = both.flat_map(Value::entries).map(|(key, _)| key).collect();
        let at = |side: Side<'a>, key: &String| side.inside(|map| Some(&map[key]).filter(|value| !value.is_null()));
        Children::Keys(keys.into_iter().map(|key| (key.as_str(), at(old, key), at(new, key))).collect())
    } else if both.clone().all(|value| matches!(value, Value::List(_))) {
        let len = both.map(|list| list.items().len()).max().unwrap_or(0);
        let at = |side: Side<'a>, index: usize| side.inside(|list| list.items().get(index));
        Children::Items((0..len).map(|index| (at(old, index), at(new, index))).collect())
    } else {
        Children::None
    }
}

/// Calls `visit` for each pair of leaves, in path order, and for each unknown or empty container.
fn walk<'a>(path: &Path, old: Side<'a>, new: Side<'a>, visit: &mut impl FnMut(&Path, Side<'a>, Side<'a>)) {
    let pairs: Vec<_> = match children(old, new) {
        Children::Keys(keys) => keys.into_iter().map(|(key, old, new)| (path.key(key), old, new)).collect(),
        Children::Items(items) => {
            items.into_iter().enumerate().map(|(at, (old, new))| (path.index(at), old, new)).collect()
        }
        Children::None => Vec::new(),
    };
    let pairs: Vec<_> = pairs.into_iter().filter(|(_, old, new)| old.value.is_some() || new.value.is_some()).collect();
    // An unknown container may also hold keys that the old one lacks.
    if pairs.is_empty() || new.is_unknown() {
        visit(path, old, new);
    }
    for (path, old, new) in pairs {
        walk(&path, old, new, visit);
    }
}

fn is_same_leaf(old: Option<&Value>, new: Option<&Value>) -> bool {
    match (old, new) {
        (_, Some(Value::Unknown)) => false,
        (Some(Value::Asset(old)), Some(Value::Asset(new))) => old.hash == new.hash,
        // A number that no double holds may have been stored as text.
        (Some(Value::Number(number)), Some(Value::Text(text)))
        | (Some(Value::Text(text)), Some(Value::Number(number))) => {
            !number.fits_a_double() && number.to_string() == *text
        }
        // Containers of one shape get here only when both are empty.
        (Some(Value::Map(_)), Some(Value::Map(_))) => true,
        _ => old == new,
    }
}

/// The leaves that differ, sorted by path. Secret marks make no difference.
pub fn changes(old: &Value, new: &Value) -> Vec<Change> {
    let mut changes = Vec::new();
    walk(&Path::default(), Side::root(old), Side::root(new), &mut |path, old, new| {
        if !is_same_leaf(old.plain(), new.plain()) {
            changes.push(Change { path: path.clone(), before: old.to_value(), after: new.to_value() });
        }
    });
    changes
}

/// The leaves that are unchanged, but are secret now and were stored in clear.
pub fn newly_secret(old: &Value, new: &Value) -> Vec<Path> {
    let mut paths = Vec::new();
    if new.has_secret() {
        walk(&Path::default(), Side::root(old), Side::root(new), &mut |path, old, new| {
            if new.is_secret() && !old.is_secret() && is_same_leaf(old.plain(), new.plain()) {
                paths.push(path.clone());
            }
        });
    }
    paths
}

/// `new`, with what `old` has at each of the `held` paths.
pub fn restore(old: &Value, new: &Value, held: &[Path]) -> Value {
    let mut index = PathIndex::empty();
    held.iter().for_each(|path| index.insert(path, ()));
    restore_at(&index.at_root(), Side::root(old), Side::root(new)).unwrap_or_else(Value::empty_map)
}

/// `held` are the held paths that lead to these two sides, or through them.
fn restore_at(held: &Matches<'_, ()>, old: Side<'_>, new: Side<'_>) -> Option<Value> {
    if held.ending_here().next().is_some() {
        return old.to_value();
    }
    if held.greatest_beneath().is_none() || new.is_unknown() {
        return new.to_value();
    }
    let restored: Value = match children(old, new) {
        Children::None => return new.to_value(),
        Children::Keys(keys) => keys
            .into_iter()
            .filter_map(|(key, old, new)| Some((key, restore_at(&held.follow(&Segment::Key(key.into())), old, new)?)))
            .collect(),
        Children::Items(items) => {
            let restored = items
                .iter()
                .enumerate()
                .map(|(at, (old, new))| restore_at(&held.follow(&Segment::Index(at)), *old, *new));
            let mut restored: Vec<Option<Value>> = restored.collect();
            // A list has no holes: a removal before a held item waits, as does an addition after a held one.
            let last_old =
                restored.iter().zip(&items).rposition(|(item, (old, _))| item.is_some() && old.value.is_some());
            for (item, (old, _)) in restored.iter_mut().zip(&items).take(last_old.unwrap_or(0)) {
                *item = item.take().or_else(|| old.to_value());
            }
            restored.into_iter().map_while(|item| item).collect()
        }
    };
    let is_empty = restored.entries().next().is_none() && restored.items().is_empty();
    if is_empty && (old.value.is_none() || new.value.is_none()) {
        return None;
    }
    Some(restored.secret_if(new.value.is_some_and(Value::is_secret)))
}

/// Gives each secret in `new` whose value can't be had the one that is `recorded` in the same place, from the
/// same source. It then counts as unchanged.
pub fn keep_unset(new: &mut Value, recorded: &Value) {
    match (&*new, recorded) {
        (Value::Secret(unset), Value::Secret(old)) if unset.value.is_unknown() && !unset.parts.is_empty() => {
            let mut parts = unset.parts.clone();
            parts.iter_mut().zip(&old.parts).for_each(|(part, old)| keep_unset(part, old));
            *new = Value::joined(parts);
        }
        (Value::Secret(unset), Value::Secret(old)) if unset.value.is_unknown() && unset.variable.is_some() => {
            if unset.variable == old.variable {
                *new = recorded.clone();
            }
        }
        _ => match new.plain_mut() {
            Value::Map(map) => map.iter_mut().for_each(|(key, inner)| keep_unset(inner, &recorded[key])),
            Value::List(items) => {
                items.iter_mut().zip(recorded.items()).for_each(|(inner, old)| keep_unset(inner, old))
            }
            _ => {}
        },
    }
}
