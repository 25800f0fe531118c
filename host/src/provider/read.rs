//! The steps of a [`Resource`] that only look at the thing: a refresh, and an import.

use super::record::Record;
use super::record::interrupted::Interrupted;
use super::recovery::{self, Existence};
use super::resource::Resource;
use super::scope::naming::set_generated_name;
use super::scope::{defaults, secrets};
use crate::inputs::{Logging, Naming, Observations, RemoteAccess, Shell};
use crate::model::error::{Cause, Result, bail};
use crate::model::schema::{Completeness, comparable, conform, inputs_of};
use crate::model::value::{self, Change, Value};
use crate::output::difference::{self, Difference};

impl Resource<'_> {
    /// The record with any drift in it, or `None` if the thing is gone.
    pub async fn read(&self, record: &Record) -> Result<Option<Record>> {
        let reading = async {
            if let Some(unsettled) = record.unsettled.as_ref().filter(|step| !matches!(step, Interrupted::Update(_))) {
                return Ok(match Box::pin(recovery::look(&self.scope, self.kind, record)).await? {
                    Existence::Present(found) => {
                        Some(Record { unsettled: recovery::doubt_once_found(unsettled), ..*found })
                    }
                    // Half a thing may not answer `read`, and its `delete` is safe to run.
                    Existence::Absent if !unsettled.is_surely_ours() => None,
                    Existence::Absent | Existence::Unknown(_) => Some(record.clone()),
                });
            }
            let mut fresh = record.clone();
            match self.kind.read(&self.scope, &mut fresh).await {
                Err(error) if matches!(error.cause(), Cause::Gone) => Ok(None),
                read => read.map(|()| Some(fresh)),
            }
        };
        let Some(mut fresh) = self.step("read", &[&record.inputs, &record.outputs], reading).await? else {
            return Ok(None);
        };
        self.scope.record_host_keys(&mut fresh.outputs);
        if self.scope.frame.is_some() {
            secrets::mark_derived(&self.scope, &mut fresh);
        }
        if fresh.has_drifted() {
            self.log().info(self.describe_drift(&fresh));
        }
        self.drifted_inputs(record, &fresh)
            .iter()
            .for_each(|change| self.log().info(self.describe_drifted_input(change)));
        Ok(Some(fresh))
    }

    /// The inputs that a refresh has found to be other than they were recorded.
    pub fn drifted_inputs(&self, recorded: &Record, fresh: &Record) -> Vec<Change> {
        if recorded.inputs == fresh.inputs {
            return Vec::new();
        }
        let [before, after] = [recorded, fresh].map(|record| comparable(&self.schema().inputs, &record.inputs));
        value::changes(&before, &after).into_iter().filter(|change| !change.path.top().starts_with("__")).collect()
    }

    fn describe_drifted_input(&self, Change { path, before, after }: &Change) -> String {
        // A long value is cut, and half a secret could no longer be masked.
        let [before, after] = [before, after].map(|side| match side {
            Some(Value::Text(text)) => self.log().mask(text).into(),
            other => other.clone().unwrap_or_default(),
        });
        match difference::between(&before, &after) {
            Difference::Inline(before, after) => format!("{path} has drifted: {before} -> {after}"),
            Difference::Lines(lines) => format!("{path} has drifted:\n{}", lines.join("\n")),
        }
    }

    /// What a refresh found, beside what was there before.
    fn describe_drift(&self, record: &Record) -> String {
        let (Observations { observed, drift }, Shell { logging, .. }) =
            (record.observations(), self.scope.read(&record.inputs));
        if drift.is_secret() || observed.is_secret() || logging == Logging::None {
            return "it has drifted".into();
        }
        let [before, now] = [&observed, &drift].map(|side| self.log().mask(side.expose()));
        match difference::between(&before.into(), &now.as_str().into()) {
            _ if !observed.is_given() => format!("it has drifted: {now}"),
            Difference::Inline(before, now) => {
                format!("it has drifted: {}, and was {}", now.trim_matches('"'), before.trim_matches('"'))
            }
            Difference::Lines(lines) => format!("it has drifted:\n{}", lines.join("\n")),
        }
    }

    /// Whether an import finds the inputs out from the thing, and doesn't take them from the program.
    pub fn reads_its_inputs(&self) -> bool {
        self.scope.frame.is_some()
    }

    /// The inputs and the record of a thing that exists already, under the name `id`. `None` if there is no
    /// such thing. Of the inputs that are `given`, if any are, only the way to its host is used.
    pub async fn import(&self, id: &str, given: &Value) -> Result<Option<(Value, Record)>> {
        if id.trim().is_empty() {
            bail!("an id can't be empty. Give the id of the thing to import");
        }
        let (mut record, object) = (self.kind.import(), &self.schema().inputs);
        if !self.reads_its_inputs() {
            let mut inputs = Value::empty_map();
            if self.schema().declares(Naming::NAME) {
                // With `autoName`, the thing keeps the name that it was adopted under.
                set_generated_name(&mut inputs, id.into());
            }
            return Ok(Some((inputs, record)));
        }
        let access =
            [RemoteAccess::CONNECTION, RemoteAccess::SUDO].into_iter().filter(|key| self.schema().declares(key));
        access.clone().for_each(|key| record.inputs.set(key, given[key].clone()));
        defaults::merge(object, &mut record.inputs, self.scope.defaults());
        // This completes the connection. The inputs that it misses are those that `read` is to find.
        let mistakes = conform(object, &mut record.inputs, Completeness::Whole);
        if let Some(mistake) = mistakes.into_iter().find(|mistake| access.clone().any(|key| key == mistake.path.top()))
        {
            return Err(mistake.into());
        }
        record.inputs = inputs_of(object, &record.inputs);
        secrets::hide(&self.scope, &record.inputs);
        match self.step("import", &[], self.kind.find(&self.scope, id, &mut record)).await {
            Err(error) if matches!(error.cause(), Cause::Gone) => return Ok(None),
            found => found?,
        }
        self.scope.record_host_keys(&mut record.outputs);
        secrets::mark_derived(&self.scope, &mut record);
        let own = record.inputs.entries().filter(|(key, _)| access.clone().all(|access| access != *key));
        Ok(Some((own.map(|(key, value)| (key, value.clone())).collect(), record)))
    }
}
