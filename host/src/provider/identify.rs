//! Works out the [`Identity`] of a record, and notes a resource as live.

use std::time::Duration;

use tokio_util::sync::CancellationToken;

use super::identity::{DeleteTarget, Identity, Machine};
use super::live::{LiveResource, Tense};
use super::record::Record;
use super::scope::Scope;
use super::scope::grants;
use super::script::text::ScriptText;
use super::{Provider, Resource};
use crate::model::Result;
use crate::model::value::{Map, Path, Value};

/// How long a host gets to show its key. It may be gone, or not be there yet.
const KEY_PATIENCE: Duration = Duration::from_secs(5);

impl Provider {
    /// The identity of the thing that `record` stands for. Nothing is run.
    pub fn identify(&self, resource: &Resource, record: &Record) -> Identity {
        identity(&Scope::new(self, resource), record)
    }
}

pub(super) fn identity(scope: &Scope<'_>, record: &Record) -> Identity {
    identity_of_target(scope, record, &scope.kind.delete_target(scope, record))
}

fn identity_of_target(scope: &Scope<'_>, record: &Record, target: &DeleteTarget) -> Identity {
    let machine = if target.is_local { Machine::default() } else { machine(scope, &record.inputs) };
    let of = |target: &DeleteTarget| Identity::new(&scope.resource.key, scope.schema.token(), machine.clone(), target);
    let comparison = scope.ty.comparison(&record.inputs);
    if comparison.is_empty() {
        return of(target);
    }
    let respelled = Record { inputs: comparison.canonical(&Path::default(), &record.inputs), ..record.clone() };
    of(&scope.kind.delete_target(scope, &respelled)).respelled(&comparison.given, of(target))
}

pub fn machine(scope: &Scope<'_>, inputs: &Value) -> Machine {
    if scope.is_remote() { Machine::of(inputs, &scope.services.executor.ssh) } else { Machine::default() }
}

/// Logs in to the host of `record` once, so that its identity has the host's key. A failure leaves the key unknown.
pub async fn learn_host_key(scope: &Scope<'_>, record: &Record) {
    scope.host_keys.adopt(record);
    let probing = async {
        let mut connection = grants::connection(scope, &scope.read(&record.inputs)).await?;
        connection.hops.iter_mut().for_each(|hop| (hop.retries, hop.total_timeout) = (0, None));
        scope.services.executor.ssh.probe(&connection, &CancellationToken::new(), &scope.log).await
    };
    if !record.inputs.has_unknown() {
        scope.stop.run_until_cancelled(tokio::time::timeout(KEY_PATIENCE, Box::pin(probing))).await;
    }
}

/// The target of a `delete` that goes by its variables. `name` is the variable and the value of the thing's own name.
///
/// A variable that its own text expands names the thing. One that only a script of it names may be there for another
/// step, so it is a detail. A `delete` that names none may hand them all to a program.
pub fn target_of_script(text: &ScriptText, variables: &Value, name: (&str, &Value), outputs: Value) -> DeleteTarget {
    let given = || variables.entries().filter(|(_, value)| value.as_str() != Some(""));
    let owned = |(variable, value): (&String, &Value)| (variable.clone(), value.clone());
    let mut names: Map = given().filter(|(variable, _)| text.expands(variable)).map(owned).collect();
    let mut details: Map = given().filter(|(variable, _)| text.names(variable)).map(owned).collect();
    let hints = details.values().cloned().collect();
    let (name_variable, name) = name;
    let is_by_name = text.names(name_variable) && !name.is_null();
    if is_by_name {
        names.insert(name_variable.into(), name.clone());
    }
    if !text.is_complete || (details.is_empty() && !is_by_name && outputs.is_null()) {
        details = given().map(owned).chain([(name_variable.into(), name.clone())]).collect();
    }
    let details = if variables.is_unknown() { Value::Unknown } else { Value::Map(details) };
    DeleteTarget { names, hints, details, outputs, goes_by_name: is_by_name, ..DeleteTarget::default() }
}

#[derive(Clone, Copy, PartialEq)]
pub enum Arrival {
    /// An earlier deployment made it.
    Kept,
    /// The same, and the thing that it replaced has yet to be deleted.
    KeptReplacement,
    /// This deployment makes it. With whether `read` found the thing beforehand.
    Created(Option<bool>),
}

/// Notes that the resource of `scope` stays in the state, as `record`.
pub(super) fn note_live(scope: &Scope<'_>, record: &Record, tense: Tense, arrival: Arrival) -> Result<()> {
    if scope.options.deletes_blindly {
        return Ok(());
    }
    let target = scope.kind.delete_target(scope, record);
    let abilities = scope.abilities(record);
    // Without a `delete` it can be the same as nothing but its own predecessor.
    if arrival == Arrival::Kept && !abilities.deletes && target.paths.is_none() {
        return scope.services.live.set(scope.address, tense, None);
    }
    let may_be_read = tense == Tense::Recorded
        && abilities.tells_existence
        && (arrival != Arrival::Kept || scope.options.sees_part_of_deployment);
    let resource = LiveResource {
        name: scope.subject.name.clone(),
        identity: identity_of_target(scope, record, &target),
        is_new: matches!(arrival, Arrival::Created(_)),
        existed: if let Arrival::Created(existed) = arrival { existed } else { record.private.existed.then_some(true) },
        record: (may_be_read || target.paths.is_some()).then(|| (scope.ty.clone(), Box::new(record.clone()))),
        paths: target.paths.unwrap_or_default(),
    };
    scope.services.live.set(scope.address, tense, Some(resource))
}

/// Notes the `paths` that a copy is about to write, so that no other step removes them meanwhile.
pub fn note_writing(scope: &Scope<'_>, record: &Record, machine: Machine, paths: Vec<String>) -> Result<()> {
    if scope.options.deletes_blindly {
        return Ok(());
    }
    let of_copy = DeleteTarget { paths: Some(Vec::new()), ..DeleteTarget::default() };
    let identity = Identity::new(&scope.resource.key, scope.schema.token(), machine, &of_copy);
    let record = Some((scope.ty.clone(), Box::new(Record::new(record.inputs.clone()))));
    let resource = LiveResource { record, paths, ..LiveResource::new(&scope.subject.name, identity) };
    scope.services.live.set(scope.address, Tense::Planned, Some(resource))
}
