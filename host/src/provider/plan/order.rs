//! In which order an old thing is deleted and a new one created, and what is checked before either.

use crate::model::error::{Result, bail};
use crate::provider::identify::{identity, learn_host_key};
use crate::provider::identity::{Identity, Sameness};
use crate::provider::kind::{Kind, Pass};
use crate::provider::record::Record;
use crate::provider::recovery::{self, Existence};
use crate::provider::scope::Scope;

/// One of the two things: a record, with the resource that it belongs to.
#[derive(Clone, Copy)]
pub struct Thing<'a> {
    /// The resource.
    pub scope: &'a Scope<'a>,
    /// Its kind.
    pub kind: &'a dyn Kind,
    /// Its record. That of the new thing has no outputs yet.
    pub record: &'a Record,
}

/// Whether `read` looks where the new thing is to be, before anything is created or deleted.
#[derive(Clone, Copy, Debug, Default, PartialEq, PartialOrd)]
pub enum Precheck {
    /// It doesn't.
    #[default]
    None,
    /// The run stops if the thing is there.
    StopIfFound,
    /// The run stops unless `read` says that it isn't there, since nothing else tells the two apart.
    RequireAbsent,
}

/// How an old thing makes way for a new one.
#[derive(Clone, Debug, Default)]
pub struct Order {
    /// Why the old thing is deleted first, if it is.
    pub deletes_first: Option<String>,
    /// What is checked first.
    pub precheck: Precheck,
}

impl Thing<'_> {
    fn identity(self) -> Identity {
        identity(self.scope, self.kind, self.record)
    }
}

/// The order for a replace that is going to happen. If the host is another, both hosts are first asked for their keys.
pub async fn of_replace(old: Thing<'_>, new: Thing<'_>) -> Order {
    let order = of(old, new);
    let machines = [old, new].map(|thing| thing.identity().machine);
    let is_move = machines.iter().all(|each| each.is_remote()) && !machines[0].has_address_of(&machines[1]);
    if !is_move || order.deletes_first.is_some() || order.precheck != Precheck::None || !old.kind.has_delete(old.record)
    {
        return order;
    }
    for (thing, machine) in [new, old].into_iter().zip(machines.iter().rev()) {
        if machine.lacks_host_key() && !thing.scope.setup.terms.deletes_blindly {
            learn_host_key(thing.scope, thing.record).await;
        }
    }
    of(old, new)
}

/// The order, by what is known without logging in.
pub fn of(old: Thing<'_>, new: Thing<'_>) -> Order {
    let terms = new.scope.setup.terms;
    if terms.deletes_blindly {
        return Order::default();
    }
    let (was, will_be) = (old.identity(), new.identity());
    let precheck = precheck(Some(&was), new);
    let why = match was.compare(&will_be) {
        _ if precheck != Precheck::None || !old.kind.has_delete(old.record) => None,
        Sameness::Different | Sameness::UntilOutputs => None,
        Sameness::Same => Some("old and new are the same thing"),
        Sameness::Unknown if will_be.awaits_inputs() => Some("it isn't known yet whether old and new are two things"),
        Sameness::Unknown => Some("nothing shows that old and new are two things"),
    };
    let explain = |why| {
        let mut reason = format!("{why}, so the old `delete` runs first");
        if terms.sees_part_of_deployment {
            reason += ", and what depends on it may be deleted too";
        }
        match new.kind.delete_target(new.scope, new.record).how_to_differ {
            how if how.is_empty() || was.token != will_be.token => reason,
            how => format!("{reason}. To create first, {how}"),
        }
    };
    Order { deletes_first: why.map(explain), precheck }
}

/// What to check before `new` takes the place of the thing `old`, which is `None` if it isn't known.
///
/// A package's `read` is bound to say whether a thing exists. A command's is asked only when the type has changed.
pub fn precheck(old: Option<&Identity>, new: Thing<'_>) -> Precheck {
    let will_be = new.identity();
    let is_package = new.scope.frame.is_some();
    // A package's own name is a generated one.
    let is_fresh = is_package && will_be.goes_by_name;
    if !new.kind.can_tell_existence(new.record) || is_fresh || new.scope.setup.terms.deletes_blindly {
        return Precheck::None;
    }
    let Some(old) = old else { return if is_package { Precheck::RequireAbsent } else { Precheck::None } };
    let is_other_type = old.token != will_be.token;
    match old.compare(&will_be) {
        // All that `read` could find there is the old thing.
        _ if old.has_location_of(&will_be) => Precheck::None,
        Sameness::Different if is_package => Precheck::StopIfFound,
        Sameness::Unknown if is_package || is_other_type => Precheck::RequireAbsent,
        _ => Precheck::None,
    }
}

/// Carries out a `precheck`. `old_name` is the resource whose thing would be deleted.
pub async fn check_vacant(new: Thing<'_>, precheck: Precheck, old_name: &str, pass: Pass) -> Result<()> {
    if precheck == Precheck::None || new.record.inputs.has_unknown() {
        return Ok(());
    }
    let forget = new.scope.setup.terms.forget_command.replace("NAME", old_name);
    match recovery::look(&new.scope.with_quiet_log(), new.kind, new.record).await {
        Ok(Existence::Present(_)) => bail!(
            "`read` finds it in its new place already, so it was not created, and {old_name} was not deleted. If that is \
             the same thing, undo the edit, or import it again after: {forget}\nIf it is another thing, remove that first"
        ),
        // In a preview, the new place may be one that an earlier step has yet to make.
        _ if pass == Pass::Preview => Ok(()),
        Ok(Existence::Unknown(cause)) if precheck == Precheck::RequireAbsent => bail!(
            "only `read` can tell whether this is the thing of {old_name}, so it was not created. Have `read` exit with \
             $WASMCMD_GONE for a thing that isn't there, or first deploy without the resource{}",
            cause.map(|error| format!("\n{error}")).unwrap_or_default()
        ),
        looked => looked.map(drop),
    }
}
