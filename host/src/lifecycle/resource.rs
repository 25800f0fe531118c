//! The steps of one resource, as a front end calls them.

use std::time::Duration;

use tokio::time::Instant;
use tokio_util::sync::CancellationToken;
use wasmcmd_sandbox::protocol::Outcome;

use super::attempt::within_limits;
use super::decision::Decision;
use super::kind::{Footprint, Kind, Pass};
use super::naming::{NameSource, generated_name};
use super::record::Record;
use super::registry::{Registered, Registry};
use super::scope::Scope;
use super::services::Services;
use super::settle::{self, Deleted, Existence};
use super::setup::Setup;
use super::unsettled::Unsettled;
use super::{check, credentials, defaults, diff, grants, guards, run, secrets, stable_outputs};
use crate::decide::{self, Action, Plan, Subject, Verdict};
use crate::error::{Cause, Error, Mistake, Result, bail};
use crate::exec::{Sink, Stdin};
use crate::inputs::{Naming, Observations, RemoteAccess, Running};
use crate::report::Log;
use crate::schema::{Object, Role, Schema};
use crate::value::{Path, Value};

/// One resource, for the length of one call. Every error that it returns is masked.
pub struct Resource<'a> {
    pub(super) scope: Scope<'a>,
    pub(super) kind: &'a dyn Kind,
}

impl<'a> Resource<'a> {
    /// The resource `subject`, whose messages go to `log`.
    pub fn new(services: &'a Services, setup: &'a Setup, entry: &'a Registered, subject: Subject, log: Log) -> Self {
        let (schema, frame, stop) = (&entry.schema, entry.kind.frame(), services.stop_token());
        frame.inspect(|frame| log.hide(|secrets| secrets.learn(frame.config())));
        let scope = Scope {
            services,
            setup,
            schema,
            frame,
            subject,
            log,
            stop,
            deadline: None,
            files_may_come: false,
            must_replace: false,
        };
        Resource { scope, kind: &*entry.kind }
    }

    /// Bounds the whole call, retries included.
    pub fn with_timeout(mut self, timeout: Option<Duration>) -> Self {
        self.scope.deadline = timeout.map(|timeout| (Instant::now() + timeout, timeout));
        self
    }

    /// Says whether a step that has yet to run may write this resource's local files.
    pub fn with_files_to_come(mut self, files_may_come: bool) -> Self {
        self.scope.files_may_come = files_may_come;
        self
    }

    /// Says whether its diff must end in a replace, unless a decider refuses.
    pub fn with_replace_demanded(mut self, must_replace: bool) -> Self {
        self.scope.must_replace = must_replace;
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
        let resources = registry
            .with_role(Role::Resource)
            .filter(|_| self.schema().role == Role::Resource && self.scope.frame.is_none());
        let siblings: Vec<&Object> = resources.map(|entry| &*entry.schema.inputs).collect();
        let mask = |Mistake { path, error }| Mistake { path, error: self.mask(error) };
        let checked = check::check(&self.scope, self.kind, &siblings, given, name).await;
        checked.map_err(|mistakes| mistakes.into_iter().map(mask).collect())
    }

    /// Decides what the checked `inputs` mean for the recorded thing. Changes at the `ignored`
    /// paths aren't seen. The decision's reasons and changes are masked, so they can be shown.
    pub async fn diff(&self, record: &Record, inputs: &Value, ignored: &[Path]) -> Result<Decision> {
        let reconciled = self.kind.reconcile(record, inputs);
        let (record, inputs) = reconciled.as_ref().map_or((record, inputs), |(record, inputs)| (record, inputs));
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
        let reconciled = self.kind.reconcile(record, inputs);
        let (record, inputs) = reconciled.as_ref().map_or((record, inputs), |(record, inputs)| (record, inputs));
        diff::diff_by_defaults(&self.scope, self.kind, record, inputs, ignored)
    }

    /// The verdict of the guards that refuse to make a thing with the checked `inputs`, if any do.
    pub async fn refusal_of_create(&self, inputs: &Value) -> Result<Option<Verdict>> {
        refusal(self.step("guard", &[inputs], Box::pin(guards::of_create(&self.scope, inputs))).await?)
    }

    /// The same for a delete. What a failed create left never was the resource, and is no guard's business.
    pub async fn refusal_of_delete(&self, record: &Record) -> Result<Option<Verdict>> {
        if record.unsettled.as_ref().is_some_and(Unsettled::is_surely_ours) {
            return Ok(None);
        }
        let asking = Box::pin(guards::of_delete(&self.scope, record));
        refusal(self.step("guard", &[&record.inputs, &record.outputs], asking).await?)
    }

    /// The id that Pulumi is to show for it, if its kind has one.
    pub fn id_of(&self, record: &Record) -> Option<String> {
        self.kind.id_of(record).filter(|id| !id.is_empty() && !self.log().secrets().would_mask(id))
    }

    /// What a delete with these inputs would act on, if the inputs say.
    pub fn footprint(&self, inputs: &Value) -> Option<Footprint> {
        self.kind.footprint(inputs)
    }

    /// Fails if the thing, which its package's configuration moves, may be in its new place already.
    pub async fn check_new_place(&self, inputs: &Value, pass: Pass) -> Result<()> {
        let wanted = self.doubt_of_create(inputs);
        self.step("read", &[inputs], Box::pin(settle::check_new_place(&self.scope, self.kind, &wanted, pass))).await
    }

    /// Makes the thing, or calls the function.
    pub async fn create(&self, inputs: &Value, pass: Pass) -> Result<Record> {
        self.step("create", &[inputs], self.make(inputs, pass)).await
    }

    async fn make(&self, inputs: &Value, pass: Pass) -> Result<Record> {
        let mut record = self.new_record(inputs);
        self.kind.create(&self.scope, &mut record, pass).await?;
        secrets::mark_derived(&self.scope, &mut record);
        Ok(record)
    }

    /// Makes the thing that an interrupted create was `attempt`ing, or updates it if `read` finds it.
    pub async fn resume_create(&self, attempt: &Record, inputs: &Value) -> Result<Record> {
        let decision = diff::resumption(inputs)?;
        self.update(attempt, inputs, &decision, Pass::Real).await
    }

    fn new_record(&self, inputs: &Value) -> Record {
        let inherited_credentials = credentials::inherited(inputs);
        Record { inherited_credentials, ..Record::new(grants::in_force(&self.scope, inputs)) }
    }

    /// The record to keep if a create with `inputs` isn't seen to its end.
    pub fn doubt_of_create(&self, inputs: &Value) -> Record {
        let unsettled = if generated_name(inputs).is_some() { Unsettled::GeneratedCreate } else { Unsettled::Create };
        let mut record =
            Record { outputs: self.kind.import().outputs, unsettled: Some(unsettled), ..self.new_record(inputs) };
        secrets::hide(&self.scope, inputs);
        secrets::mark_computed(&self.scope, &mut record.inputs);
        record
    }

    /// What is in doubt about `old` if this update isn't seen to its end. `None` if it runs nothing.
    pub fn doubt_of_update(&self, old: &Record, inputs: &Value, decision: &Decision) -> Option<Unsettled> {
        let would_update = decision.if_unharmed.as_ref().is_some_and(|verdict| verdict.action == Action::Update);
        match &old.unsettled {
            _ if decision.verdict.action != Action::Update => None,
            None => Some(Unsettled::update_to(&grants::in_force(&self.scope, inputs))),
            // Finding it without drift would no longer show that it is as recorded.
            Some(Unsettled::Delete) if would_update => Some(Unsettled::Create),
            // Two updates are in doubt now, so repeating either isn't enough.
            Some(Unsettled::Update(_)) if decision.if_unharmed.is_some() => Some(Unsettled::Update(String::new())),
            Some(earlier) => Some(earlier.clone()),
        }
    }

    /// What is in doubt about `record` if its delete isn't seen to its end. `None` if that runs nothing.
    pub fn doubt_of_delete(&self, record: &Record) -> Option<Unsettled> {
        let never_made = record.unsettled.clone().filter(Unsettled::is_create);
        self.kind.has_delete(record).then(|| never_made.unwrap_or(Unsettled::Delete))
    }

    /// Carries out a decision of `keep`, `save` or `update`, and returns the new record.
    pub async fn update(&self, old: &Record, inputs: &Value, decision: &Decision, pass: Pass) -> Result<Record> {
        let reconciled = self.kind.reconcile(old, inputs);
        let (old, inputs) = reconciled.as_ref().map_or((old, inputs), |(record, inputs)| (record, inputs));
        let updating = async {
            let updated = match decision.may_create {
                true => Box::pin(self.make_unless_found(old, inputs, decision, pass)).await,
                false => self.apply(old, inputs, decision, &decision.verdict, pass).await,
            };
            updated.map_err(|error| match &old.unsettled {
                Some(unsettled) => error.advise(format!(
                    "An earlier {} was interrupted, and it can't be known how much of it was done. Remove what is left \
                     of the thing by hand, or give it a `read` and an `update` that can finish the job, and run again",
                    unsettled.operation()
                )),
                None => error,
            })
        };
        self.step("update", &[&old.inputs, &old.outputs, inputs], updating).await
    }

    /// The update of a thing that may not exist, because its create or its delete was cut off.
    async fn make_unless_found(&self, old: &Record, inputs: &Value, decision: &Decision, pass: Pass) -> Result<Record> {
        if pass == Pass::Preview {
            return self.make(inputs, pass).await;
        }
        // A create that never finished has no outputs to go by, and the newest `read` is as good as its own.
        let sought = match old.unsettled {
            Some(Unsettled::Create) if !self.kind.can_tell_existence(old) => self.doubt_of_create(inputs),
            _ => self.with_newest_credentials(old, inputs, &Value::Null),
        };
        let Existence::Present(found) = settle::look(&self.scope, self.kind, &sought).await? else {
            return self.make(inputs, pass).await;
        };
        let found = Record { unsettled: None, ..*found };
        let is_unharmed = old.unsettled == Some(Unsettled::Delete) && !found.has_drifted();
        let verdict = decision.if_unharmed.as_ref().filter(|_| is_unharmed).unwrap_or(&decision.verdict);
        self.apply(&found, inputs, decision, verdict, pass).await
    }

    async fn apply(
        &self,
        old: &Record,
        inputs: &Value,
        decision: &Decision,
        verdict: &Verdict,
        pass: Pass,
    ) -> Result<Record> {
        let mut record = match verdict.action {
            Action::Abstain | Action::Keep => return Ok(old.clone()),
            Action::Save | Action::Update => self.carry_over(old, inputs, decision),
            action => bail!(
                "an update was planned, but the deciders now say {action}, so nothing was run. Preview again\n{}",
                verdict.explain()
            ),
        };
        if verdict.action == Action::Update {
            self.kind.update(&self.scope, old, &mut record, verdict, pass).await?;
            stable_outputs::apply(&self.scope, old, &mut record, pass);
        } else if old.is_imported && pass == Pass::Real {
            record = self.confirm_import(record).await?;
        }
        secrets::mark_derived(&self.scope, &mut record);
        Ok(record)
    }

    /// The record that an update starts from: the inputs that the decision applies, and the old outputs.
    fn carry_over(&self, old: &Record, inputs: &Value, decision: &Decision) -> Record {
        let (scope, schema) = (&self.scope, self.schema());
        let (before, after) = (grants::in_force(scope, &old.inputs), grants::in_force(scope, inputs));
        let mut record = Record::new(decision.recorded_inputs(&before, &after));
        (record.outputs, record.inherited_credentials) = (old.declared_outputs(schema), credentials::inherited(inputs));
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

    /// `record`, with the newest credentials to be had: those of the provider's defaults, and of the
    /// resource's `current` inputs. `checked` is the inputs that it was recorded from. Either may be null.
    pub fn with_newest_credentials(&self, record: &Record, current: &Value, checked: &Value) -> Record {
        let mut record = record.clone();
        secrets::hide(&self.scope, &record.inputs);
        credentials::freshen(&self.scope, &mut record, current, checked);
        record
    }

    /// The record to read for a thing that the program only refers to, as with Pulumi's `get`. It
    /// has had no Check, so it gets the defaults here.
    pub fn referred_to(&self, mut given: Record) -> Record {
        defaults::merge(&self.schema().inputs, &mut given.inputs, self.scope.defaults());
        for field in self.schema().inputs.fields.iter().filter(|field| field.is.secret) {
            let value = given.inputs.take(&field.name);
            given.inputs.set(&field.name, value.clone().secret_if(!value.is_null()));
        }
        Record { inputs: grants::in_force(&self.scope, &given.inputs), ..given }
    }

    /// Removes the thing. `successor` is the checked inputs of what replaces it, if the front end
    /// knows them; the delete then has those grants too.
    pub async fn delete(&self, record: &Record, successor: Option<&Value>) -> Result<Deleted> {
        let mut record = record.clone();
        if let Some(successor) = successor.filter(|_| self.schema().declares(Running::SANDBOX)) {
            grants::add_grants(&mut record.inputs, successor, self.scope.is_remote());
        }
        let deleting = async {
            if !self.kind.has_delete(&record) || Box::pin(self.gives_up_on_host(&record)).await? {
                return Ok(Deleted::Yes);
            }
            settle::delete(&self.scope, self.kind, &record).await
        };
        self.step("delete", &[&record.inputs, &record.outputs], deleting).await
    }

    /// Deletes what a create `left` when it ended in `error`, for a front end that can't record that.
    /// Returns the error, with what the user must still do.
    pub async fn clear_away(&self, left: &Record, error: Error) -> Error {
        let is_ours = left.unsettled == Some(Unsettled::FailedCreate);
        if is_ours && matches!(self.delete(left, None).await, Ok(Deleted::Yes)) {
            return error;
        }
        let name =
            generated_name(&left.inputs).unwrap_or(&left.inputs[Naming::NAME]).as_str().unwrap_or("the new thing");
        self.mask(error.advise(format!(
            "It can't be known whether {name} was made. The old thing is kept; look for the new one by hand"
        )))
    }

    /// Whether the host is unreachable, and the user has said to forget the resource then. A host
    /// that refuses the login, or shows the wrong key, is there: that is an error.
    async fn gives_up_on_host(&self, record: &Record) -> Result<bool> {
        let scope = &self.scope;
        let remote: RemoteAccess = scope.read(&record.inputs);
        if !(scope.is_remote() && self.kind.needs_host_to_delete())
            || !(scope.services.delete_unreachable || remote.delete_unreachable)
        {
            return Ok(false);
        }
        let (connection, stop) = (grants::connection(scope, &remote).await?, CancellationToken::new());
        let probing = scope.services.executor.ssh.probe(&connection, &stop, &scope.log);
        match within_limits(scope, &scope.read(&record.inputs), &stop, probing).await.0 {
            Err(error) if matches!(error.cause(), Cause::Unreachable { .. }) => {
                scope.log.warn(format!("nothing was deleted on the host, and the resource is forgotten: {error}"));
                Ok(true)
            }
            reached => reached.map(|()| false),
        }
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
    pub(super) async fn step<T>(
        &self,
        name: &str,
        values: &[&Value],
        work: impl Future<Output = Result<T>>,
    ) -> Result<T> {
        values.iter().for_each(|values| secrets::hide(&self.scope, values));
        tracing::debug!(resource = self.scope.subject.name, "{name}");
        work.await.map_err(|error| self.mask(error))
    }

    fn mask(&self, error: Error) -> Error {
        error.reword(|words| self.log().mask(words))
    }
}

fn refusal(plans: Vec<Plan>) -> Result<Option<Verdict>> {
    (!plans.is_empty()).then(|| decide::merge(&[], plans)).transpose()
}
