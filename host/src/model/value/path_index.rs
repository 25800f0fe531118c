//! Many patterns, arranged so that a path meets only those that match it.

use std::collections::HashMap;

use super::path::{Path, Segment};

/// Patterns, each with a label, as a tree of their segments. A look-up costs as much as the path is long, however
/// many patterns there are.
///
/// The tree is flat, so that no pattern is too long to be dropped without overflowing the stack.
pub struct PathIndex<Label> {
    /// The first is the empty prefix.
    prefixes: Vec<Prefix<Label>>,
    longer: HashMap<(usize, Segment), usize>,
}

/// The leading segments that some patterns share.
struct Prefix<Label> {
    literals: usize,
    /// The labels of the patterns that end here, each once.
    labels: Vec<Label>,
    /// The greatest label of the patterns that go on.
    greatest_beneath: Option<Label>,
}

/// The patterns that match a path as far as it has been followed.
pub struct Matches<'a, Label> {
    index: &'a PathIndex<Label>,
    prefixes: Vec<usize>,
}

impl<Label: Copy + Ord> PathIndex<Label> {
    pub fn empty() -> Self {
        PathIndex { prefixes: vec![Prefix::with_literals(0)], longer: HashMap::new() }
    }

    pub fn insert(&mut self, pattern: &Path, label: Label) {
        let mut at = 0;
        for segment in pattern.segments() {
            let prefix = &mut self.prefixes[at];
            prefix.greatest_beneath = prefix.greatest_beneath.max(Some(label));
            let literals = prefix.literals + usize::from(*segment != Segment::Any);
            at = *self.longer.entry((at, segment.clone())).or_insert_with(|| {
                self.prefixes.push(Prefix::with_literals(literals));
                self.prefixes.len() - 1
            });
        }
        if !self.prefixes[at].labels.contains(&label) {
            self.prefixes[at].labels.push(label);
        }
    }

    /// Every pattern, before any segment has been followed.
    pub fn at_root(&self) -> Matches<'_, Label> {
        Matches { index: self, prefixes: vec![0] }
    }
}

impl<Label> Prefix<Label> {
    fn with_literals(literals: usize) -> Self {
        Prefix { literals, labels: Vec::new(), greatest_beneath: None }
    }
}

impl<Label: Copy + Ord> Matches<'_, Label> {
    /// Those that go on with `segment`, or with `*`.
    pub fn follow(&self, segment: &Segment) -> Self {
        self.follow_any_of(&[segment, &Segment::Any])
    }

    pub fn follow_literally(&self, segment: &Segment) -> Self {
        self.follow_any_of(&[segment])
    }

    fn follow_any_of(&self, segments: &[&Segment]) -> Self {
        let steps = self.prefixes.iter().flat_map(|at| segments.iter().map(|segment| (*at, Segment::clone(segment))));
        Matches {
            index: self.index,
            prefixes: steps.filter_map(|step| self.index.longer.get(&step).copied()).collect(),
        }
    }

    /// The patterns that end here: how many of their segments are not `*`, and their label.
    pub fn ending_here(&self) -> impl Iterator<Item = (usize, Label)> {
        let prefixes = self.prefixes.iter().map(|at| &self.index.prefixes[*at]);
        prefixes.flat_map(|prefix| prefix.labels.iter().map(|label| (prefix.literals, *label)))
    }

    /// The greatest label of the patterns that are longer than the path so far.
    pub fn greatest_beneath(&self) -> Option<Label> {
        self.prefixes.iter().filter_map(|at| self.index.prefixes[*at].greatest_beneath).max()
    }
}
