//! The steps of one resource, as a front end calls them.

use std::time::Duration;

use tokio::time::Instant;
use wasmcmd_sandbox::protocol::Outcome;

use super::apply::stable_outputs;
use super::identify::{Arrival, identity, machine, note_live};
use super::kind::{Kind, Pass};
use super::live::Tense;
use super::plan::decision::Decision;
use super::plan::{diff, guards};
use super::record::Record;
use super::record::interrupted::Interrupted;
use super::recovery::{self, Existence};
use super::registry::{Registered, Registry};
use super::scope::Scope;
use super::scope::host_keys::HOST_KEYS;
use super::scope::naming::{NameSource, generated_name};
use super::scope::options::Setup;
use super::scope::services::Services;
use super::scope::{credentials, defaults, grants, secrets};
use super::{check, script};
use crate::decide::{self, Action, Plan, Subject, Verdict};
use crate::exec::{Sink, Stdin};
use crate::inputs::Observations;
use crate::model::error::{Cause, Error, Mistake, Result, bail};
use crate::model::schema::{Object, Role, Schema};
use crate::model::value::{Path, Value};
use crate::output::Log;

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
            address: subject.name.clone(),
            key: subject.name.clone(),
            subject,
            log,
            host_keys: Default::default(),
            held_output: Default::default(),
            stop,
            deadline: None,
            files_may_come: false,
            must_replace: false,
        };
        Resource { scope, kind: &*entry.kind }
    }

    /// Gives it its [address and key](Scope::address), for a front end in which a name alone is neither.
    pub fn with_address(mut self, address: String, key: String) -> Self {
        (self.scope.address, self.scope.key) = (address, key);
        self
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
        if decision.verdict.action.replaces() && self.scope.setup.terms.sees_part_of_deployment {
            // Pulumi may make the replacement before it asks for the delete.
            self.check_deletable(record).map_err(|error| self.mask(error))?;
        }
        self.note_decision(record, inputs, &decision).map(|()| decision)
    }

    /// Notes what a decision leaves live. A replace for values that are yet to come may not happen.
    fn note_decision(&self, old: &Record, inputs: &Value, decision: &Decision) -> Result<()> {
        let (scope, action) = (&self.scope, decision.verdict.action);
        scope.services.live.forget(&scope.address)?;
        if scope.is_remote() {
            scope.services.host_keys.note_decision(
                &scope.address,
                &old.outputs,
                action.replaces().then(|| machine(scope, inputs)),
            );
        }
        if action.replaces() && !inputs.has_unknown() {
            return Ok(());
        }
        note_live(scope, self.kind, old, Tense::Recorded, Arrival::Kept)?;
        if matches!(action, Action::Save | Action::Update) {
            note_live(scope, self.kind, &self.carry_over(old, inputs, decision), Tense::Planned, Arrival::Kept)?;
        }
        Ok(())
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

    /// The same for a delete. `unapplied` is the deciders that the program gives it now, if they are known. What a
    /// failed create left never was the resource, and is no guard's business.
    pub async fn refusal_of_delete(&self, record: &Record, unapplied: &[Value]) -> Result<Option<Verdict>> {
        if record.unsettled.as_ref().is_some_and(Interrupted::is_surely_ours) {
            return Ok(None);
        }
        let asking = Box::pin(guards::of_delete(&self.scope, record, unapplied));
        refusal(self.step("guard", &[&record.inputs, &record.outputs], asking).await?)
    }

    /// The id that Pulumi is to show for it, if its kind has one.
    pub fn id_of(&self, record: &Record) -> Option<String> {
        self.kind.id_of(record).filter(|id| !id.is_empty() && !self.log().secrets().would_mask(id))
    }

    /// Makes the thing, or calls the function.
    pub async fn create(&self, inputs: &Value, pass: Pass) -> Result<Record> {
        self.step("create", &[inputs], self.make(inputs, pass)).await
    }

    async fn make(&self, inputs: &Value, pass: Pass) -> Result<Record> {
        let (scope, mut record) = (&self.scope, self.new_record(inputs));
        let is_thing = pass == Pass::Real && self.schema().role == Role::Resource;
        let existed = if is_thing { Box::pin(self.begin_create(&record)).await? } else { None };
        let created = self.kind.create(scope, &mut record, pass).await;
        scope.services.live.set(&scope.address, Tense::Planned, None)?;
        created?;
        record.existed = existed == Some(true);
        scope.record_host_keys(&mut record.outputs);
        secrets::mark_derived(scope, &mut record);
        if is_thing {
            self.note_finished(&record, Arrival::Created(existed));
        }
        Ok(record)
    }

    /// Keeps deletes off the thing that is about to be made. Returns whether it exists already, if that is asked.
    ///
    /// Under Pulumi, a resource whose type or key has changed comes as a new one, and the old one is deleted later.
    /// Only this look can then tell that delete whether the two are one thing.
    async fn begin_create(&self, record: &Record) -> Result<Option<bool>> {
        let scope = &self.scope;
        if !scope.setup.terms.sees_part_of_deployment {
            return Ok(None);
        }
        note_live(scope, self.kind, record, Tense::Planned, Arrival::Created(None))?;
        let own = identity(scope, self.kind, record);
        scope.services.live.await_deletes_of(&own).await;
        if scope.frame.is_none() {
            return Ok(None);
        } else if own.goes_by_name {
            return Ok(Some(false));
        }
        Ok(match recovery::look(&scope.with_quiet_log(), self.kind, record).await {
            Ok(Existence::Present(_)) => Some(true),
            Ok(Existence::Absent) => Some(false),
            Ok(Existence::Unknown(_)) | Err(_) => None,
        })
    }

    /// Notes a record as live once its step has run. The record must not be lost then, so a failure only warns.
    fn note_finished(&self, record: &Record, arrival: Arrival) {
        let noted = note_live(&self.scope, self.kind, record, Tense::Recorded, arrival);
        if let Err(error) = noted.and_then(|()| self.scope.services.live.set(&self.scope.address, Tense::Planned, None))
        {
            self.log().warn(error.to_string());
        }
    }

    /// Makes the thing that an interrupted create was `attempt`ing, or updates it if `read` finds it.
    pub async fn resume_create(&self, attempt: &Record, inputs: &Value) -> Result<Record> {
        let decision = diff::resumption(inputs)?;
        self.update(attempt, inputs, &decision, Pass::Real).await
    }

    /// The record that a create starts from.
    pub(super) fn new_record(&self, inputs: &Value) -> Record {
        let inherited_credentials = credentials::inherited(inputs);
        Record { inherited_credentials, ..Record::new(grants::in_force(&self.scope, inputs)) }
    }

    /// The record to keep if a create with `inputs` isn't seen to its end.
    pub fn doubt_of_create(&self, inputs: &Value) -> Record {
        let mut record = Record { outputs: self.kind.import().outputs, ..self.new_record(inputs) };
        let is_generated = generated_name(inputs).is_some() && identity(&self.scope, self.kind, &record).goes_by_name;
        record.unsettled = Some(if is_generated { Interrupted::GeneratedCreate } else { Interrupted::Create });
        secrets::hide(&self.scope, inputs);
        secrets::mark_computed(&self.scope, &mut record.inputs);
        record
    }

    /// The record of what a create with `inputs` may have left when it ended in `error`, if it may have left anything.
    pub fn left_by_create(&self, inputs: &Value, error: &Error) -> Option<Record> {
        let mut attempt = self.doubt_of_create(inputs);
        self.scope.record_host_keys(&mut attempt.outputs);
        if let Cause::CommandFailed { written: Some(written), .. } = error.cause()
            && let Some(identified) = self.with_written_id(&attempt, written)
        {
            return Some(identified);
        }
        let unsettled = attempt.unsettled.clone()?.after(error)?;
        Some(Record { unsettled: Some(unsettled), ..attempt })
    }

    /// The record of an unfinished create that had `written` its thing's id. `None` if that holds no id.
    pub fn with_written_id(&self, attempt: &Record, written: &Value) -> Option<Record> {
        let mut record = Record { unsettled: Some(Interrupted::FailedCreate), ..attempt.clone() };
        self.kind.take_written(&self.scope, written, &mut record);
        secrets::mark_derived(&self.scope, &mut record);
        identity(&self.scope, self.kind, &record).has_output_id().then_some(record)
    }

    /// What is in doubt about `old` if this update isn't seen to its end. `None` if it runs nothing.
    pub fn doubt_of_update(&self, old: &Record, inputs: &Value, decision: &Decision) -> Option<Interrupted> {
        let would_update = decision.if_unharmed.as_ref().is_some_and(|verdict| verdict.action == Action::Update);
        match &old.unsettled {
            _ if decision.verdict.action != Action::Update => None,
            None => Some(Interrupted::update_to(&grants::in_force(&self.scope, inputs))),
            // Finding it without drift would no longer show that it is as recorded.
            Some(Interrupted::Delete) if would_update => Some(Interrupted::Create),
            // Two updates are in doubt now, so repeating either isn't enough.
            Some(Interrupted::Update(_)) if decision.if_unharmed.is_some() => Some(Interrupted::Update(String::new())),
            Some(earlier) => Some(earlier.clone()),
        }
    }

    /// What is in doubt about `record` if its delete isn't seen to its end. `None` if that runs nothing.
    pub fn doubt_of_delete(&self, record: &Record) -> Option<Interrupted> {
        let never_made = record.unsettled.clone().filter(Interrupted::is_create);
        self.kind.has_delete(record).then(|| never_made.unwrap_or(Interrupted::Delete))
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
            if let (Ok(record), Pass::Real, false) = (&updated, pass, decision.may_create) {
                self.note_finished(record, Arrival::Kept);
            }
            updated.map_err(|error| match &old.unsettled {
                Some(unsettled) if decision.may_create => error.advise(format!(
                    "An earlier {} was interrupted or failed, and it can't be known how much of it was done. Remove what is \
                     left of the thing by hand, or give it a `read` and an `update` that can finish the job, and run again. \
                     If the thing is whole, import it again after: {}",
                    unsettled.operation(),
                    self.scope.forget_command()
                )),
                _ => error,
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
            Some(Interrupted::Create) if !self.kind.can_tell_existence(old) => self.doubt_of_create(inputs),
            _ if !self.kind.can_tell_existence(old) => self.carry_over(old, inputs, decision),
            _ => self.with_newest_credentials(old, inputs, &Value::Null),
        };
        let found = match recovery::look(&self.scope, self.kind, &sought).await? {
            Existence::Present(found) => found,
            Existence::Unknown(_) if identity(&self.scope, self.kind, old).has_output_id() => bail!(
                "`create` was not run: the thing may still be there, and a second one would take the place of its id. \
                 To make it anew all the same, replace it"
            ),
            Existence::Absent | Existence::Unknown(_) => return self.make(inputs, pass).await,
        };
        let found = Record { unsettled: None, ..*found };
        let mut verdict = &decision.verdict;
        // Half a delete may not show in what `read` prints, so an update runs if there is one. A create is not known
        // to be safe to repeat, so that runs only for damage that does show.
        if old.unsettled == Some(Interrupted::Delete) && !self.kind.has_update(inputs) {
            if found.has_drifted() || !self.drifted_inputs(&sought, &found).is_empty() {
                return self.make(inputs, pass).await;
            }
            verdict = decision.if_unharmed.as_ref().unwrap_or(verdict);
        }
        let record = self.apply(&found, inputs, decision, verdict, pass).await?;
        self.note_finished(&record, Arrival::Created(None));
        Ok(record)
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
        record.outputs.set(HOST_KEYS, old.outputs[HOST_KEYS].clone());
        self.scope.record_host_keys(&mut record.outputs);
        secrets::mark_derived(&self.scope, &mut record);
        Ok(record)
    }

    /// The record that an update starts from: the inputs that the decision applies, and the old outputs.
    fn carry_over(&self, old: &Record, inputs: &Value, decision: &Decision) -> Record {
        let (scope, schema) = (&self.scope, self.schema());
        let (before, after) = (grants::in_force(scope, &old.inputs), grants::in_force(scope, inputs));
        let mut record = Record::new(decision.recorded_inputs(&before, &after));
        (record.outputs, record.inherited_credentials) = (old.declared_outputs(schema), credentials::inherited(inputs));
        (record.existed, record.replaced) = (old.existed, old.replaced.clone());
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

    /// Runs a program as a command with the checked `inputs` would run, and passes its streams through.
    pub async fn run_program(
        &self,
        inputs: &Value,
        argv: Vec<String>,
        stdin: Stdin,
        sink: &mut impl Sink,
    ) -> Result<Outcome> {
        let inputs = grants::in_force(&self.scope, inputs);
        self.step("run", &[&inputs], script::run_program(&self.scope, &inputs, argv, stdin, sink)).await
    }

    /// Runs `work` with the secrets of `values` masked in its log and in its error, and their host keys binding.
    pub(super) async fn step<T>(
        &self,
        name: &str,
        values: &[&Value],
        work: impl Future<Output = Result<T>>,
    ) -> Result<T> {
        for values in values {
            secrets::hide(&self.scope, values);
            self.scope.host_keys.adopt(values);
        }
        tracing::debug!(resource = self.scope.subject.name, "{name}");
        work.await.map_err(|error| self.mask(error))
    }

    /// `error`, with its secrets masked.
    pub(super) fn mask(&self, error: Error) -> Error {
        error.reword(|words| self.log().mask(words))
    }
}

fn refusal(plans: Vec<Plan>) -> Result<Option<Verdict>> {
    (!plans.is_empty()).then(|| decide::merge(&[], plans)).transpose()
}
