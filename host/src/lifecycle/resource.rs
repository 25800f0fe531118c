//! The steps of one resource, as a front end calls them.

use std::time::Duration;

use tokio::time::Instant;
use wasmcmd_sandbox::protocol::Outcome;

use super::decision::Decision;
use super::kind::{Kind, Pass};
use super::naming::{NameSource, set_generated_name, share_a_name};
use super::record::Record;
use super::registry::{Registered, Registry};
use super::scope::Scope;
use super::services::Services;
use super::setup::Setup;
use super::{check, diff, grants, run, secrets};
use crate::decide::{Action, Subject};
use crate::error::{Cause, Error, Mistake, Result, bail};
use crate::exec::{Sink, Stdin};
use crate::inputs::{Logging, Naming, Observations, RemoteAccess, Shell};
use crate::report::Log;
use crate::schema::{Object, Role, Schema};
use crate::value::{Path, Value};

/// How much of what a refresh found is logged.
const MAX_DRIFT_SHOWN: usize = 2000;

/// One resource, for the length of one call. Every error that it returns is masked.
pub struct Resource<'a> {
    scope: Scope<'a>,
    kind: &'a dyn Kind,
}

impl<'a> Resource<'a> {
    /// The resource `subject`, whose messages go to `log`.
    pub fn new(services: &'a Services, setup: &'a Setup, entry: &'a Registered, subject: Subject, log: Log) -> Self {
        let (schema, stop) = (&entry.schema, services.stop_token());
        Resource { scope: Scope { services, setup, schema, subject, log, stop, deadline: None }, kind: &*entry.kind }
    }

    /// Bounds the whole call, retries included.
    pub fn with_timeout(mut self, timeout: Option<Duration>) -> Self {
        self.scope.deadline = timeout.map(|timeout| (Instant::now() + timeout, timeout));
        self
    }

    /// Its inputs and outputs.
    pub fn schema(&self) -> &'a Schema {
        self.scope.schema
    }

    /// Its messages.
    pub fn log(&self) -> &Log {
        &self.scope.log
    }

    /// Completes the `given` inputs, or returns the mistakes in them. `registry` is where its kind
    /// came from: a key of another kind there suggests that the `type` is wrong.
    pub async fn check(&self, registry: &Registry, given: Value, name: &NameSource) -> Result<Value, Vec<Mistake>> {
        tracing::debug!(resource = self.scope.subject.name, "check");
        let resources = registry.with_role(Role::Resource).filter(|_| self.schema().role == Role::Resource);
        let siblings: Vec<&Object> = resources.map(|entry| &*entry.schema.inputs).collect();
        let mask = |Mistake { path, error }| Mistake { path, error: self.mask(error) };
        let checked = check::check(&self.scope, self.kind, &siblings, given, name).await;
        checked.map_err(|mistakes| mistakes.into_iter().map(mask).collect())
    }

    /// Decides what the checked `inputs` mean for the recorded thing. Changes at the `ignored`
    /// paths aren't seen. The decision's reasons and changes are masked, so they can be shown.
    pub async fn diff(&self, record: &Record, inputs: &Value, ignored: &[Path]) -> Result<Decision> {
        let deciding = diff::diff(&self.scope, self.kind, record, inputs, ignored);
        let mut decision = self.step("diff", &[&record.inputs, &record.outputs, inputs], deciding).await?;
        diff::mask(&mut decision, self.log());
        Ok(decision)
    }

    /// Like [`Resource::diff`], but asks no decider, so that only `triggers` and `name` replace.
    ///
    /// The engine wants this before it deletes something that this resource depends on, with
    /// unknowns in place of what depends on it. A decider's worst case would destroy the resource
    /// on the spot. The real diff follows.
    pub fn diff_speculatively(&self, record: &Record, inputs: &Value, ignored: &[Path]) -> Result<Decision> {
        diff::diff_by_defaults(&self.scope, self.kind, record, inputs, ignored)
    }

    /// Whether `old`, a resource of any kind, must be deleted before this one is created with `inputs`.
    pub fn collides_with(&self, old: &Record, inputs: &Value) -> bool {
        share_a_name(&old.inputs, inputs)
    }

    /// Makes the thing, or calls the function.
    pub async fn create(&self, inputs: &Value, pass: Pass) -> Result<Record> {
        let mut record = Record::new(grants::in_force(&self.scope, inputs));
        self.step("create", &[inputs], self.kind.create(&self.scope, &mut record, pass)).await?;
        Ok(record)
    }

    /// Carries out a decision of `keep`, `save` or `update`, and returns the new record.
    pub async fn update(&self, old: &Record, inputs: &Value, decision: &Decision, pass: Pass) -> Result<Record> {
        let verdict = &decision.verdict;
        let updating = async {
            match verdict.action {
                Action::Abstain | Action::Keep => Ok(old.clone()),
                Action::Save if old.is_imported && pass == Pass::Real => {
                    self.confirm_import(self.carry_over(old, inputs, decision)).await
                }
                Action::Save => Ok(self.carry_over(old, inputs, decision)),
                Action::Update => {
                    let mut record = self.carry_over(old, inputs, decision);
                    self.kind.update(&self.scope, old, &mut record, verdict, pass).await.map(|()| record)
                }
                action => bail!(
                    "an update was planned, but the deciders now say {action}, so nothing was run. Preview again\n{}",
                    verdict.explain()
                ),
            }
        };
        self.step("update", &[&old.inputs, &old.outputs, inputs], updating).await
    }

    /// The record that an update starts from: the inputs that the decision applies, and the old outputs.
    fn carry_over(&self, old: &Record, inputs: &Value, decision: &Decision) -> Record {
        let (scope, schema) = (&self.scope, self.schema());
        let (before, after) = (grants::in_force(scope, &old.inputs), grants::in_force(scope, inputs));
        let mut record = Record::new(decision.recorded_inputs(&before, &after));
        for field in &schema.outputs {
            // What is secret now may stand in output that was stored in clear.
            let stored = &old.outputs[&field.name];
            record.outputs.set(&field.name, stored.clone().secret_if(secrets::are_in(scope, stored)));
        }
        if !decision.holds_drift() {
            // An update undoes drift. A save accepts it, as the new baseline.
            let drift = record.outputs.take(Observations::DRIFT);
            if decision.verdict.action == Action::Save && !drift.is_null() && schema.declares(Observations::OBSERVED) {
                record.outputs.set(Observations::OBSERVED, drift);
            }
        }
        self.kind.drop_stale_outputs(old, &mut record);
        record
    }

    /// Looks at an adopted thing for the first time, now that its inputs say how.
    async fn confirm_import(&self, mut record: Record) -> Result<Record> {
        const ADVICE: &str = "`read` says that the thing to import doesn't exist. Correct its inputs, \
            or remove the resource from the state";
        match self.kind.read(&self.scope, &mut record).await {
            Err(error) if matches!(error.cause(), Cause::Gone) => Err(error.reword(|_| ADVICE.into())),
            read => read.map(|()| record),
        }
    }

    /// The record with any drift in it, or `None` if the thing is gone.
    pub async fn read(&self, record: &Record) -> Result<Option<Record>> {
        let mut fresh = record.clone();
        match self.step("read", &[&record.inputs, &record.outputs], self.kind.read(&self.scope, &mut fresh)).await {
            Err(error) if matches!(error.cause(), Cause::Gone) => return Ok(None),
            read => read?,
        }
        let (drift, Shell { logging, .. }) = (fresh.observations().drift, self.scope.read(&record.inputs));
        match drift.known() {
            Some(_) if drift.is_secret() || logging == Logging::None => self.log().info("it has drifted"),
            Some(now) => {
                self.log().info(format!("it has drifted: {}", &now[..now.floor_char_boundary(MAX_DRIFT_SHOWN)]))
            }
            None => {}
        }
        Ok(Some(fresh))
    }

    /// Removes the thing. `successor` is the checked inputs of what replaces it, if the front end
    /// knows them; the delete then has those grants too.
    pub async fn delete(&self, record: &Record, successor: Option<&Value>) -> Result<()> {
        let mut record = record.clone();
        if let Some(successor) = successor {
            grants::add_grants(&mut record.inputs, successor, self.scope.is_remote());
        }
        let deleting = async {
            if self.kind.has_delete(&record) && !Box::pin(self.gives_up_on_host(&record)).await? {
                self.kind.delete(&self.scope, &record).await?;
            }
            Ok(())
        };
        self.step("delete", &[&record.inputs, &record.outputs], deleting).await
    }

    /// Whether the host is unreachable, and the user has said to forget the resource then. A host
    /// that refuses the login, or shows the wrong key, is there: that is an error.
    async fn gives_up_on_host(&self, record: &Record) -> Result<bool> {
        let scope = &self.scope;
        let remote: RemoteAccess = scope.read(&record.inputs);
        if !scope.is_remote() || !(scope.services.delete_unreachable || remote.delete_unreachable) {
            return Ok(false);
        }
        match scope.services.executor.ssh.probe(&grants::connection(scope, &remote)?, &scope.stop, &scope.log).await {
            Err(error) if matches!(error.cause(), Cause::Unreachable { .. }) => {
                scope.log.warn(format!("nothing was deleted on the host, and the resource is forgotten: {error}"));
                Ok(true)
            }
            reached => reached.map(|()| false),
        }
    }

    /// The checked inputs and the record of a thing that exists already, under the name `id`.
    pub fn import(&self, id: &str) -> (Value, Record) {
        let mut inputs = Value::empty_map();
        if self.schema().declares(Naming::NAME) {
            // With `autoName`, the thing keeps the name that it was adopted under.
            set_generated_name(&mut inputs, id.into());
        }
        (inputs, self.kind.import())
    }

    /// Runs a program as a command with the checked `inputs` would run, and passes its streams through.
    pub async fn run_program(
        &self,
        inputs: &Value,
        argv: Vec<String>,
        stdin: Stdin,
        sink: &mut impl Sink,
    ) -> Result<Outcome> {
        let inputs = grants::in_force(&self.scope, inputs);
        self.step("run", &[&inputs], run::run_program(&self.scope, &inputs, argv, stdin, sink)).await
    }

    /// Runs `work` with the secrets of `values` masked in its log and in its error.
    async fn step<T>(&self, name: &str, values: &[&Value], work: impl Future<Output = Result<T>>) -> Result<T> {
        values.iter().for_each(|values| secrets::hide(&self.scope, values));
        tracing::debug!(resource = self.scope.subject.name, "{name}");
        work.await.map_err(|error| self.mask(error))
    }

    fn mask(&self, error: Error) -> Error {
        error.reword(|words| self.log().mask(words))
    }
}
