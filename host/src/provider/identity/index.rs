//! Finds the identities that may be the same as one, without comparing it with all of them.

use std::collections::{BTreeSet, HashMap};
use std::hash::{BuildHasher, RandomState};

use super::{Identity, Sameness};

/// Identities, each with an item. Two that aren't different share a bucket.
pub struct IdentityIndex<Item> {
    /// By the number that [`IdentityIndex::insert`] gave.
    entries: HashMap<usize, Box<(Identity, Item)>>,
    /// Each bucket, with each number in it. Most buckets have one, and a set for each would take far more memory.
    buckets: BTreeSet<(u64, usize)>,
    hasher: RandomState,
    next: usize,
}

impl<Item> Default for IdentityIndex<Item> {
    fn default() -> Self {
        IdentityIndex { entries: HashMap::new(), buckets: BTreeSet::new(), hasher: RandomState::new(), next: 0 }
    }
}

impl<Item> IdentityIndex<Item> {
    /// Adds one, and returns the number by which to remove it.
    pub fn insert(&mut self, identity: Identity, item: Item) -> usize {
        self.next += 1;
        for bucket in self.buckets_of(&identity) {
            self.buckets.insert((bucket, self.next));
        }
        self.entries.insert(self.next, Box::new((identity, item)));
        self.next
    }

    pub fn remove(&mut self, number: usize) -> Option<Item> {
        let (identity, item) = *self.entries.remove(&number)?;
        for bucket in self.buckets_of(&identity) {
            self.buckets.remove(&(bucket, number));
        }
        Some(item)
    }

    /// Takes out those that are the same as `identity`. This looks at none that only may be.
    pub fn take_same(&mut self, identity: &Identity) -> Vec<Item> {
        let candidates = self.numbers_in(self.exact_bucket(identity));
        let same = candidates.filter(|number| identity.compare(&self.entries[number].0) == Sameness::Same);
        same.collect::<Vec<_>>().into_iter().filter_map(|number| self.remove(number)).collect()
    }

    pub fn is_empty(&self) -> bool {
        self.entries.is_empty()
    }

    /// Those that are, or may be, the same as `identity`, oldest first, each with its number. Under another key, one
    /// whose inputs or outputs are yet to come is found only once they have.
    pub fn matches(&self, identity: &Identity) -> Vec<(Sameness, usize, &Item)> {
        let buckets = self.buckets_of(identity).into_iter();
        let candidates: BTreeSet<usize> = buckets.flat_map(|bucket| self.numbers_in(bucket)).collect();
        let compared = candidates.into_iter().map(|number| {
            let (other, item) = &*self.entries[&number];
            (identity.compare(other), number, item)
        });
        compared.filter(|(sameness, ..)| *sameness != Sameness::Different).collect()
    }

    fn numbers_in(&self, bucket: u64) -> impl Iterator<Item = usize> {
        self.buckets.range((bucket, 0)..=(bucket, usize::MAX)).map(|(_, number)| *number)
    }

    fn exact_bucket(&self, Identity { machine, sort, place, names, outputs, printed, details, .. }: &Identity) -> u64 {
        self.hasher.hash_one((&machine.address, sort, place, names, outputs, printed, details))
    }

    fn buckets_of(&self, identity: &Identity) -> Vec<u64> {
        let Identity { key, machine, sort, names, marks, outputs, .. } = identity;
        let mut buckets = vec![self.hasher.hash_one(key)];
        buckets.extend(sort.is_known().then(|| self.exact_bucket(identity)));
        for machine in [Some(&machine.address), machine.host_key.as_ref()].into_iter().flatten() {
            if sort.is_known() {
                buckets.push(self.hasher.hash_one((machine, sort, names, outputs)));
            }
            if !marks.is_empty() {
                buckets.push(self.hasher.hash_one((machine, marks)));
            }
        }
        buckets.extend(identity.as_written.iter().flat_map(|written| self.buckets_of(&written.1)));
        buckets
    }
}
