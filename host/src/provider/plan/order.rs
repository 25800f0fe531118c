//! In which order an old thing is deleted and a new one created, and what is checked before either.

use super::predecessor::Predecessor;
use crate::provider::identify::{identity, learn_host_key};
use crate::provider::identity::{Identity, Sameness};
use crate::provider::record::Record;
use crate::provider::scope::Scope;

/// The old thing, or the new one, whose record has no outputs yet.
#[derive(Clone, Copy)]
pub struct Thing<'a> {
    pub scope: &'a Scope<'a>,
    pub record: &'a Record,
}

/// Whether `read` looks where the new thing is to be, before anything is created or deleted.
#[derive(Clone, Copy, Debug, Default, PartialEq, PartialOrd)]
pub enum Precheck {
    #[default]
    None,
    StopIfFound,
    /// The run stops unless `read` says that it isn't there, since nothing else tells the two apart.
    RequireAbsent,
}

/// How an old thing makes way for a new one.
#[derive(Clone, Debug, Default)]
pub struct Order {
    /// Why the old thing is deleted first, if it is.
    pub deletes_first: Option<String>,
    pub precheck: Precheck,
    /// The resource that makes way.
    pub old_name: String,
}

impl Thing<'_> {
    fn identity(self) -> Identity {
        identity(self.scope, self.record)
    }

    fn deletes(self) -> bool {
        self.scope.abilities(self.record).deletes
    }
}

/// The order for a replace that is going to happen. If the host is another, both hosts are first asked for their keys.
pub async fn of_replace(old: Thing<'_>, new: Thing<'_>) -> Order {
    let order = of(old, new);
    let machines = [old, new].map(|thing| thing.identity().machine);
    let is_move = machines.iter().all(|each| each.is_remote()) && !machines[0].has_address_of(&machines[1]);
    if !is_move || order.deletes_first.is_some() || order.precheck != Precheck::None || !old.deletes() {
        return order;
    }
    for (thing, machine) in [new, old].into_iter().zip(machines.iter().rev()) {
        if machine.lacks_host_key() && !thing.scope.options.deletes_blindly {
            learn_host_key(thing.scope, thing.record).await;
        }
    }
    of(old, new)
}

pub fn of(old: Thing<'_>, new: Thing<'_>) -> Order {
    let options = new.scope.options;
    if options.deletes_blindly {
        return Order::default();
    }
    let was = old.identity();
    let will_be = new.identity();
    let precheck = precheck(Some(&was), new);
    let why = match was.compare(&will_be) {
        _ if precheck != Precheck::None || !old.deletes() => None,
        Sameness::Different | Sameness::UntilOutputs => None,
        Sameness::Same => Some("old and new are the same thing"),
        Sameness::Unknown if will_be.awaits_inputs() => Some("it isn't known yet whether old and new are two things"),
        Sameness::Unknown => Some("nothing shows that old and new are two things"),
    };
    let explain = |why| {
        let mut reason = format!("{why}, so the old `delete` runs first");
        if options.sees_part_of_deployment {
            reason += ", and what depends on it may be deleted too";
        }
        match new.scope.kind.delete_target(new.scope, new.record).how_to_differ {
            how if how.is_empty() || was.token != will_be.token => reason,
            how => format!("{reason}. To create first, {how}"),
        }
    };
    Order { deletes_first: why.map(explain), precheck, old_name: old.scope.subject.name.clone() }
}

/// The order for a replace that an outside engine has put create first. `old` is `None` if no diff has shown it.
pub fn after_hidden(old: Option<&Predecessor>, new: Thing<'_>) -> Order {
    let precheck = precheck(old.map(|old| &old.identity), new);
    Order { deletes_first: None, precheck, old_name: new.scope.subject.name.clone() }
}

/// What to check before `new` takes the place of the thing `old`, which is `None` if it isn't known.
///
/// The `read` of a type with ids is bound to say whether a thing exists. Any other is asked only when the type has
/// changed.
fn precheck(old: Option<&Identity>, new: Thing<'_>) -> Precheck {
    let will_be = new.identity();
    let has_ids = new.scope.ty.traits.has_ids;
    // An id that is the thing's name has just been generated, so nothing can be there.
    let is_fresh = has_ids && will_be.goes_by_name;
    if !new.scope.abilities(new.record).tells_existence || is_fresh || new.scope.options.deletes_blindly {
        return Precheck::None;
    }
    let Some(old) = old else { return if has_ids { Precheck::RequireAbsent } else { Precheck::None } };
    let is_other_type = old.token != will_be.token;
    match old.compare(&will_be) {
        // All that `read` could find there is the old thing.
        _ if old.has_location_of(&will_be) => Precheck::None,
        Sameness::Different if has_ids => Precheck::StopIfFound,
        Sameness::Unknown if has_ids || is_other_type => Precheck::RequireAbsent,
        _ => Precheck::None,
    }
}
