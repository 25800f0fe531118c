//! Read: looks at a recorded thing, and reports how it has drifted.

use super::record::Record;
use super::record::interrupted::Interrupted;
use super::recovery::{self, Existence};
use super::scope::{Scope, credentials, defaults, secrets};
use super::{Provider, Resource};
use crate::inputs::{Logging, Observations, Shell};
use crate::model::{Cause, Change, Result, Value};
use crate::output::difference::{self, Difference, Extent};

pub enum ReadRequest<'a> {
    Recorded(&'a Record),
    /// A thing that the program only refers to. Its inputs have had no check, so they get the defaults here.
    Referenced(&'a Record),
}

pub struct ReadResponse {
    /// The record with any drift in it, or `None` if the thing is gone.
    pub record: Option<Record>,
    /// The inputs that were found to be other than recorded.
    pub drifted: Vec<Change>,
    pub is_changed: bool,
}

impl Provider {
    pub async fn read(&self, resource: &Resource, request: ReadRequest<'_>) -> Result<ReadResponse> {
        tracing::debug!(resource = resource.subject.name, "read");
        let scope = &Scope::new(self, resource);
        let record = match request {
            ReadRequest::Recorded(record) => credentials::freshened(scope, record),
            ReadRequest::Referenced(given) => with_defaults(scope, given.clone()),
        };
        scope.take_in(&record);
        let Some(mut fresh) = read(scope, &record).await.map_err(|error| scope.mask(error))? else {
            return Ok(ReadResponse { record: None, drifted: Vec::new(), is_changed: true });
        };
        scope.host_keys.record(&mut fresh, scope.ssh());
        if scope.ty.traits.has_ids {
            // Such a `read` gives outputs too.
            secrets::mark_derived(scope, &mut fresh);
        }
        if fresh.has_drifted() {
            scope.log.info(describe_drift(scope, &fresh));
        }
        let drifted = fresh.drifted_inputs(scope.schema, &record);
        drifted.iter().for_each(|change| scope.log.info(describe_drifted_input(scope, change)));
        Ok(ReadResponse { is_changed: fresh != record, record: Some(fresh), drifted })
    }
}

async fn read(scope: &Scope<'_>, record: &Record) -> Result<Option<Record>> {
    if let Some(step) = record.private.interrupted.as_ref().filter(|step| !matches!(step, Interrupted::Update(_))) {
        return Ok(match Box::pin(recovery::look(scope, record)).await? {
            Existence::Present(found) => Some(found.with_interrupted(step.once_found())),
            // Half a thing may not answer `read`, and its `delete` is safe to run.
            Existence::Absent if !step.is_surely_ours() => None,
            Existence::Absent | Existence::Unknown(_) => Some(record.clone()),
        });
    }
    let mut fresh = record.clone();
    match scope.kind.read(scope, &mut fresh).await {
        Err(error) if matches!(error.cause(), Cause::Gone) => Ok(None),
        read => read.map(|()| Some(fresh)),
    }
}

fn with_defaults(scope: &Scope<'_>, mut given: Record) -> Record {
    defaults::merge(&scope.schema.inputs, &mut given.inputs, scope.defaults());
    for field in scope.schema.inputs.fields.iter().filter(|field| field.is.secret) {
        let value = given.inputs.take(&field.name);
        given.inputs.set(&field.name, value.clone().secret_if(!value.is_null()));
    }
    Record { inputs: scope.ty.recorded_inputs(&given.inputs), ..given }
}

fn describe_drifted_input(scope: &Scope<'_>, Change { path, before, after }: &Change) -> String {
    // A long value is cut, and half a secret could no longer be masked.
    let [before, after] = [before, after].map(|side| match side {
        Some(Value::Text(text)) => scope.log.mask(text).into(),
        other => other.clone().unwrap_or_default(),
    });
    match difference::between(&before, &after, Extent::BRIEF) {
        Difference::Inline(before, after) => format!("{path} has drifted: {before} -> {after}"),
        Difference::Lines(lines) => format!("{path} has drifted:\n{}", lines.join("\n")),
    }
}

/// What a refresh found, beside what was there before.
fn describe_drift(scope: &Scope<'_>, record: &Record) -> String {
    let Observations { observed, drift } = record.observations();
    let Shell { logging, .. } = scope.read(&record.inputs);
    if drift.is_secret() || observed.is_secret() || logging == Logging::None {
        return "it has drifted".into();
    }
    let [before, now] = [&observed, &drift].map(|side| scope.log.mask(side.expose()));
    match difference::between(&before.into(), &now.as_str().into(), Extent::BRIEF) {
        _ if !observed.is_given() => format!("it has drifted: {now}"),
        Difference::Inline(before, now) => {
            format!("it has drifted: {}, and was {}", now.trim_matches('"'), before.trim_matches('"'))
        }
        Difference::Lines(lines) => format!("it has drifted:\n{}", lines.join("\n")),
    }
}
