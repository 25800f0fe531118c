//! What differs inside two files of JSON or YAML documents.

use std::collections::{BTreeSet, HashMap, VecDeque};

use crate::config::yaml::Datum;
use crate::model::value::{Change, Path};

pub struct Difference {
    /// In a file of several documents, its path starts with the document's index.
    pub change: Change,
    /// Its path without that index, or with it if there is one document. So a rule still matches after a file has
    /// gained or lost a document.
    pub alias: Option<Path>,
}

pub fn changes(old: &[Datum], new: &[Datum]) -> Vec<Difference> {
    let has_several = old.len() > 1 || new.len() > 1;
    let mut all = Vec::new();
    for (index, old, new) in paired(old, new) {
        let mut inside = Vec::new();
        walk(&Path::default(), old, new, &mut inside);
        let is_map = [old, new].iter().flatten().all(|document| matches!(document, Datum::Map(_)));
        all.extend(inside.into_iter().map(|change| {
            let indexed = Path::default().index(index).join(&change.path);
            let (path, alias) = if has_several { (indexed, change.path) } else { (change.path, indexed) };
            Difference { change: Change { path, ..change }, alias: is_map.then_some(alias) }
        }));
    }
    all
}

/// Each document with its counterpart and its index. By position alone, one that is added at the top would make all the
/// others seem to have changed. So equal ones pair first, then those of one kind and name, and the rest in order.
fn paired<'d>(old: &'d [Datum], new: &'d [Datum]) -> Vec<(usize, Option<&'d Datum>, Option<&'d Datum>)> {
    let by_name = |document: &Datum| {
        Some(document.get("kind")?.canonical() + &document.get("metadata")?.get("name")?.canonical())
    };
    let keys: [fn(&Datum) -> Option<String>; 3] =
        [|document| Some(document.canonical()), by_name, |_| Some(String::new())];
    let mut unpaired: BTreeSet<usize> = (0..old.len()).collect();
    let mut counterparts = vec![None; new.len()];
    for key in if old.len() > 1 || new.len() > 1 { &keys[..] } else { &keys[2..] } {
        let mut waiting: HashMap<String, VecDeque<usize>> = HashMap::new();
        for (index, key) in unpaired.iter().filter_map(|index| Some((*index, key(&old[*index])?))) {
            waiting.entry(key).or_default().push_back(index);
        }
        for (document, counterpart) in new.iter().zip(&mut counterparts).filter(|(_, found)| found.is_none()) {
            *counterpart = key(document).and_then(|key| waiting.get_mut(&key)?.pop_front());
            counterpart.inspect(|index| _ = unpaired.remove(index));
        }
    }
    let kept = (0..).zip(new).zip(counterparts).map(|((index, new), at)| (index, at.map(|at| &old[at]), Some(new)));
    kept.chain(unpaired.into_iter().map(|index| (index, Some(&old[index]), None))).collect()
}

/// Adds each leaf that differs.
fn walk(path: &Path, old: Option<&Datum>, new: Option<&Datum>, changes: &mut Vec<Change>) {
    if old == new {
        return;
    }
    let found = changes.len();
    // A null has nothing inside it, so what takes its place is new in each of its parts.
    let sides = || [old, new].into_iter().flatten().filter(|side| **side != Datum::Null);
    match (old, new) {
        (Some(Datum::Tagged(old_tag, old)), Some(Datum::Tagged(new_tag, new))) if old_tag == new_tag => {
            walk(path, Some(old), Some(new), changes);
        }
        _ if sides().all(|side| matches!(side, Datum::Map(_))) => {
            let [old, new] = [old, new].map(|side| if let Some(Datum::Map(map)) = side { Some(map) } else { None });
            for key in old.iter().chain(&new).flat_map(|map| map.keys()).collect::<BTreeSet<_>>() {
                walk(&path.key(&key.name), old.and_then(|map| map.get(key)), new.and_then(|map| map.get(key)), changes);
            }
        }
        _ if sides().all(|side| matches!(side, Datum::List(_))) => {
            let [old, new] = [old, new].map(|side| if let Some(Datum::List(items)) = side { &items[..] } else { &[] });
            (0..old.len().max(new.len()))
                .for_each(|index| walk(&path.index(index), old.get(index), new.get(index), changes));
        }
        _ => {}
    }
    if changes.len() == found {
        changes.push(Change { path: path.clone(), before: old.map(Datum::to_value), after: new.map(Datum::to_value) });
    }
}
