//! Whether two records stand for one thing. Every rule about deletes asks [`Identity::compare`].
//!
//! A kind describes what its `delete` acts on, as a [`DeleteTarget`]. With the resource's key and its [`Machine`],
//! that makes an [`Identity`], which holds only digests.

mod index;
mod machine;
#[cfg(test)]
mod tests;

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

pub use self::index::IdentityIndex;
pub use self::machine::Machine;
use crate::model::digest::sha256;
use crate::model::value::{Map, Secrecy, Value};

/// How two records stand to each other.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Sameness {
    /// Deleting either deletes both.
    Same,
    /// Deleting one leaves the other.
    Different,
    /// One has yet to be created, and its outputs will tell.
    UntilOutputs,
    /// Nothing tells.
    Unknown,
}

/// What a resource's `delete` acts on. The default is comparable with nothing.
#[derive(Default)]
pub struct DeleteTarget {
    /// What two records must share to be compared value by value: a package's type, or a `delete` and its `dir`.
    pub sort: Value,
    /// A package's configuration. Two values may name one place, so a difference proves nothing.
    pub place: Value,
    /// The values that name the thing. Records that differ in one are different.
    pub names: Map,
    /// The values that only a script of its `delete` names. With the `names` and the `outputs`, they show when a
    /// record of another sort may stand for the same thing.
    pub hints: Vec<Value>,
    /// The outputs that name the thing: null if none do, and unknown until it has been created.
    pub outputs: Value,
    /// The outputs that a `delete` which couldn't be read may go by, once there are any. A difference proves nothing.
    pub printed: Value,
    /// All else that `delete` may go by. A difference proves nothing.
    pub details: Value,
    /// Whether the thing's own name, given or generated, is among the `names`.
    pub goes_by_name: bool,
    /// For a copy, the paths at its destination. Its delete compares each on its own, and spares those of live copies.
    pub paths: Option<Vec<String>>,
    /// Whether the thing is on this machine though the resource has a `connection`, as for a fetch.
    pub is_local: bool,
    /// What makes a replacement different, for a user who wants it created first.
    pub how_to_differ: &'static str,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
enum Part {
    Absent,
    /// Not known until an earlier step, or this one, has run.
    Pending,
    Digest(String),
}

impl Part {
    fn of(value: &Value) -> Part {
        if value.has_unknown() {
            return Part::Pending;
        }
        // A forgotten secret is compared by its stored hash, which `to_json` would hide.
        let mut plain = value.clone();
        plain.edit_all(&mut |each| {
            if each.is_secret() {
                *each = each.plain().clone();
            }
        });
        match plain {
            Value::Null => Part::Absent,
            // A script gets the number 7 and the text "7" alike.
            Value::Text(text) => Part::Digest(sha256(text)),
            other => Part::Digest(sha256(other.to_json(Secrecy::Reveal).to_string())),
        }
    }

    fn is_known(&self) -> bool {
        matches!(self, Part::Digest(_))
    }

    fn differs_from(&self, other: &Part) -> bool {
        self.is_known() && other.is_known() && self != other
    }

    fn is_surely(&self, other: &Part) -> bool {
        *self != Part::Pending && self == other
    }
}

/// Which thing a record stands for, as far as that can be told without looking.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Identity {
    /// The resource's key in the file, or its URN less its own type.
    key: String,
    /// The token of its kind.
    pub token: String,
    pub machine: Machine,
    sort: Part,
    place: Part,
    names: BTreeMap<String, Part>,
    /// Each value that its `delete` goes by, whatever that is called.
    marks: BTreeSet<Part>,
    outputs: Part,
    printed: Part,
    details: Part,
    /// Whether it is a copy, whose delete spares each path of a live copy by itself.
    pub is_copy: bool,
    /// Whether its `delete` goes by its own name, given or generated.
    pub goes_by_name: bool,
    /// If the above comes from values that `compare` has respelled: those modes, and the identity without them.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    as_written: Option<Box<(Part, Identity)>>,
}

impl Identity {
    pub fn new(key: &str, token: &str, machine: Machine, target: &DeleteTarget) -> Identity {
        let mut marks: BTreeSet<Part> = target.names.values().chain(&target.hints).map(Part::of).collect();
        target.outputs.clone().edit_all(&mut |each| {
            marks.extend(matches!(each, Value::Text(_) | Value::Number(_) | Value::Unknown).then(|| Part::of(each)));
        });
        Identity {
            marks,
            key: key.into(),
            token: token.into(),
            machine,
            sort: Part::of(&target.sort),
            place: Part::of(&target.place),
            names: target.names.iter().map(|(name, value)| (name.clone(), Part::of(value))).collect(),
            outputs: Part::of(&target.outputs),
            printed: Part::of(&target.printed),
            details: Part::of(&target.details),
            is_copy: target.paths.is_some(),
            goes_by_name: target.goes_by_name,
            as_written: None,
        }
    }

    /// This identity, from values that the input `compare` has respelled, with the one `as_written`.
    pub fn respelled(self, compare: &Value, as_written: Identity) -> Identity {
        Identity { as_written: Some((Part::of(compare), as_written).into()), ..self }
    }

    fn modes_and_written(&self) -> (&Part, &Identity) {
        self.as_written.as_ref().map_or((&Part::Absent, self), |written| (&written.0, &written.1))
    }

    pub fn compare(&self, other: &Identity) -> Sameness {
        let [(own_modes, own), (its_modes, its)] = [self, other].map(Identity::modes_and_written);
        if own_modes == its_modes {
            return self.compare_values(other);
        }
        // Only what was written can be compared. One resource may have respelled a name as it changed its `compare`.
        match own.compare_values(its) {
            Sameness::Different
                if self.has_key_of(other) && self.machine.compare(&other.machine) != Sameness::Different =>
            {
                Sameness::Unknown
            }
            sameness => sameness,
        }
    }

    fn compare_values(&self, other: &Identity) -> Sameness {
        let machines = self.machine.compare(&other.machine);
        // This machine may well be the host of a resource that was remote, as `localhost` is.
        let has_moved_here = self.machine.is_remote() != other.machine.is_remote();
        // A new copy can't own the files that it finds in place, so the old one of its key goes first.
        let are_copies = self.is_copy && other.is_copy;
        if has_moved_here || are_copies {
            let is_apart = !self.has_key_of(other) || (are_copies && machines == Sameness::Different);
            return if is_apart { Sameness::Different } else { Sameness::Unknown };
        } else if machines == Sameness::Different {
            return Sameness::Different;
        }
        let has_other_outputs =
            self.outputs != other.outputs && ![&self.outputs, &other.outputs].contains(&&Part::Pending);
        let is_one_sort = self.sort.is_known() && self.sort == other.sort;
        let has_other_name =
            |(name, part): (&String, &Part)| other.names.get(name).is_some_and(|its| part.differs_from(its));
        if is_one_sort && (self.names.iter().any(has_other_name) || has_other_outputs) {
            return Sameness::Different;
        }
        if !is_one_sort || !self.names.keys().eq(other.names.keys()) {
            // A resource that keeps its key, or the values that name it, may well keep its thing.
            return if self.has_key_of(other) || self.has_names_of(other) {
                Sameness::Unknown
            } else {
                Sameness::Different
            };
        }
        if machines == Sameness::Unknown || !self.has_location_of(other) {
            return Sameness::Unknown;
        }
        match (&self.outputs, &other.outputs) {
            (Part::Pending, Part::Pending | Part::Digest(_)) | (Part::Digest(_), Part::Pending) => {
                Sameness::UntilOutputs
            }
            _ if self.details.is_surely(&other.details) && !self.printed.differs_from(&other.printed) => Sameness::Same,
            _ => Sameness::Unknown,
        }
    }

    /// Whether they are one resource of the program, at two moments.
    pub fn has_key_of(&self, other: &Identity) -> bool {
        self.key == other.key
    }

    /// Whether some values name the thing, and both have the same ones.
    pub fn has_names_of(&self, other: &Identity) -> bool {
        !self.marks.is_empty() && self.marks.iter().all(Part::is_known) && self.marks == other.marks
    }

    pub fn is_nameless_like(&self, other: &Identity) -> bool {
        self.marks.is_empty() && other.marks.is_empty()
    }

    /// Whether it goes by one of the values of `other`, and didn't when it was `earlier`.
    pub fn takes_a_value_of(&self, other: &Identity, earlier: Option<&Identity>) -> bool {
        self.marks.intersection(&other.marks).any(|mark| !earlier.is_some_and(|earlier| earlier.marks.contains(mark)))
    }

    /// Whether a `read` of either would look in the same spot: the same address, place and names.
    pub fn has_location_of(&self, other: &Identity) -> bool {
        self.machine.has_address_of(&other.machine)
            && self.sort == other.sort
            && self.place.is_surely(&other.place)
            && self.names == other.names
            && !self.names.values().any(|part| *part == Part::Pending)
    }

    /// Whether both creates gave one id in one spot, as two PUTs to one URL do.
    pub fn has_output_id_of(&self, other: &Identity) -> bool {
        self.has_location_of(other) && self.outputs.is_known() && self.outputs == other.outputs
    }

    /// Whether its outputs name the thing, and are known.
    pub fn has_output_id(&self) -> bool {
        self.outputs.is_known()
    }

    /// Whether an input that bears on it isn't known yet.
    pub fn awaits_inputs(&self) -> bool {
        let mut parts = [&self.sort, &self.place, &self.details].into_iter().chain(self.names.values());
        self.machine.is_unknown() || parts.any(|part| *part == Part::Pending)
    }
}
