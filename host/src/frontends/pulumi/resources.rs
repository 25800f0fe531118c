//! The engine's calls about a resource or a function, each turned into calls on the provider.

use tonic::Status;

use super::dialect::Dialect;
use super::memory::LastCall;
use super::process::{Process, RequestTarget};
use super::proto::check_request::autonaming_options::Mode as NamingMode;
use super::proto::*;
use super::{detailed_diff, failure, wire};
use crate::decide::Action;
use crate::model::digest::{random_hex, sha256};
use crate::model::{Mistake, Path, Result, Secrecy, Value, bail, error};
use crate::output::print;
use crate::provider::{
    self, Applied, ApplyRequest, Deleted, Failure, ImportRequest, Mode, NameSource, Plan, PlanRequest, Provider,
    Record, Replaces, Resource,
};
use crate::support::background::lock;

impl Process {
    /// Checks a function's arguments, and calls it.
    pub async fn call_function(&self, InvokeRequest { tok, args }: InvokeRequest) -> Result<InvokeResponse> {
        let work = async |provider: &Provider, function: Resource| {
            let request = provider::CheckRequest { inputs: wire::decode(args)?, ..Default::default() };
            let arguments = match provider.check(&function, request).await {
                Ok(arguments) => arguments,
                Err(mistakes) => return Ok(InvokeResponse { r#return: None, failures: check_failures(&mistakes) }),
            };
            let answer =
                provider.call(&function, &arguments).await.map_err(|error| self.dialect.reword(&function, error))?;
            let answer = self.dialect.store_record(&function.ty.schema, answer, None);
            Ok(InvokeResponse { r#return: self.encode(answer), failures: Vec::new() })
        };
        self.with(RequestTarget::function(tok), work).await
    }

    /// Answers Check. The engine checks a second time, with no old inputs, once it has settled on a replace. That is
    /// the last moment before it may delete the old thing, so the replacement is planned then.
    pub async fn check_resource(&self, request: CheckRequest) -> Result<CheckResponse> {
        let CheckRequest { urn, olds, news, random_seed, autonaming } = request;
        let wanted = match autonaming {
            Some(options) if options.mode() == NamingMode::Disable => NameSource::Disabled,
            Some(options) if !options.proposed_name.is_empty() => NameSource::Exactly(options.proposed_name.into()),
            _ => NameSource::Random(random_seed),
        };
        let olds = wire::decode(olds)?;
        let has_olds = olds.entries().next().is_some();
        lock(&self.memory).note_check(&urn, has_olds);
        let name = wanted.unless_generated_in(&olds);
        let work = async |provider: &Provider, resource: Resource| {
            let request = provider::CheckRequest { inputs: wire::decode(news)?, name, files_may_come: false };
            let checked = provider.check(&resource, request).await;
            let is_replacement =
                !has_olds && self.dialect == Dialect::Native && lock(&self.memory).still_standing.contains(&urn);
            match checked {
                Ok(inputs) if is_replacement => {
                    let plan = self.plan_create(provider, &resource, inputs).await?;
                    let checked = provider.apply(&resource, ApplyRequest::new(&plan, None, Mode::EarlyPrecheck)).await;
                    checked.map(|_| Ok(plan.inputs)).map_err(|failure| failure.error)
                }
                checked => Ok(checked),
            }
        };
        Ok(match self.with(RequestTarget::resource(&urn, 0.0)?, work).await? {
            Ok(inputs) => {
                lock(&self.memory).note_checked(&urn, &inputs);
                CheckResponse { inputs: self.encode(self.dialect.store_inputs(inputs)), failures: Vec::new() }
            }
            Err(mistakes) => CheckResponse { inputs: None, failures: check_failures(&mistakes) },
        })
    }

    async fn plan_create(&self, provider: &Provider, resource: &Resource, inputs: Value) -> Result<Plan> {
        let (old, is_standing) = lock(&self.memory).replaced_by(&resource.address);
        let replaces = match self.dialect {
            Dialect::Native => Replaces::Hidden { predecessor: old.as_ref(), is_standing },
            Dialect::Upstream => Replaces::Nothing,
        };
        provider.plan(resource, PlanRequest::Create(inputs, replaces)).await
    }

    /// Answers Diff, in whichever of its three senses the last call implies.
    pub async fn diff_resource(&self, request: DiffRequest) -> Result<DiffResponse> {
        let DiffRequest { urn, olds, old_inputs, news, ignore_changes, .. } = request;
        let work = async |provider: &Provider, resource: Resource| {
            let old = old_record(&resource, olds, old_inputs)?;
            let new = wire::decode(news)?;
            let last = lock(&self.memory).last_calls.remove(&urn);
            let is_speculative = match last {
                Some(LastCall::Read(drifted)) => return Ok(detailed_diff::drift(&old, &new, drifted)),
                None | Some(LastCall::Diff(..)) => new.has_unknown(),
                Some(LastCall::Check) => false,
            };
            let ignored = &ignored_paths(&ignore_changes)?;
            let request =
                provider::UpdateRequest { ignored, is_speculative, ..provider::UpdateRequest::new(&old, new) };
            let mut plan = provider.plan(&resource, PlanRequest::Update(request)).await?;
            let predecessor = plan.predecessor.take();
            let decision = plan.decision().ok_or_else(|| error!("there is no decision"))?;
            let response = detailed_diff::of(&plan, decision, &old);
            if is_speculative {
                return Ok(response);
            }
            plan.unless_refused()?;
            // Only a change is followed by another call, which keeps the deployment going until the line has arrived.
            match decision.verdict.action {
                _ if !decision.is_noteworthy() => {}
                Action::Abstain | Action::Keep => resource.log.info(decision.verdict.explain()),
                _ => self.say_later(&urn, resource.log.mask(&decision.verdict.explain())),
            }
            let mut memory = lock(&self.memory);
            memory.predecessors.extend(predecessor.map(|old| (urn.clone(), old)));
            if matches!(decision.verdict.action, Action::Save | Action::Update) {
                let sides = fingerprint(&old, &std::mem::take(&mut plan.inputs));
                memory.last_calls.insert(urn.clone(), LastCall::Diff(sides, plan.into()));
            }
            Ok(response)
        };
        self.with(RequestTarget::resource(&urn, 0.0)?, work).await
    }

    pub async fn create_resource(&self, request: CreateRequest) -> Result<CreateResponse, Status> {
        let CreateRequest { urn, properties, timeout, preview } = request;
        lock(&self.memory).last_calls.remove(&urn);
        let work = async |provider: &Provider, resource: Resource| {
            let plan = self.plan_create(provider, &resource, wire::decode(properties)?).await?;
            let id = |record: &Record| {
                let own = resource.ty.abilities(record).id.filter(|id| !resource.log.secrets().would_mask(id));
                // With an id, a program would take the thing to exist, and run the functions that depend on it.
                if preview {
                    String::new()
                } else {
                    own.unwrap_or_else(|| resource.subject.name.clone() + &random_hex(4))
                }
            };
            let record = match provider.apply(&resource, ApplyRequest::new(&plan, None, mode(preview))).await {
                Ok(applied) => applied.into_record()?,
                Err(failure) => return Ok(Err(self.failed(&resource, failure, id))),
            };
            let id = id(&record);
            Ok(Ok(CreateResponse {
                id,
                properties: self.encode(self.dialect.store_record(&resource.ty.schema, record, None)),
            }))
        };
        self.with(RequestTarget::resource(&urn, timeout)?, work).await?
    }

    /// The error of a create or an update, with the record of what it may have left.
    fn failed(
        &self,
        resource: &Resource,
        Failure { error, left }: Failure,
        id: impl FnOnce(&Record) -> String,
    ) -> Status {
        match left {
            Some(left) if self.dialect == Dialect::Native => {
                failure::partial(error, id(&left), self.encode(left.into_stored()))
            }
            _ => self.dialect.reword(resource, error).into(),
        }
    }

    /// Answers Update, with the plan of the Diff before it if that saw the same two sides.
    pub async fn update_resource(&self, request: UpdateRequest) -> Result<UpdateResponse, Status> {
        let UpdateRequest { urn, id, olds, old_inputs, news, ignore_changes, timeout, preview } = request;
        let work = async |provider: &Provider, resource: Resource| {
            let old = old_record(&resource, olds, old_inputs)?;
            let new = wire::decode(news)?;
            let last = lock(&self.memory).last_calls.remove(&urn);
            let plan = match last {
                Some(LastCall::Diff(sides, mut plan)) if sides == fingerprint(&old, &new) => {
                    plan.inputs = new;
                    *plan
                }
                _ => {
                    let ignored = &ignored_paths(&ignore_changes)?;
                    let request = provider::UpdateRequest { ignored, ..provider::UpdateRequest::new(&old, new) };
                    provider.plan(&resource, PlanRequest::Update(request)).await?
                }
            };
            let record = match provider.apply(&resource, ApplyRequest::new(&plan, Some(&old), mode(preview))).await {
                Ok(applied) => applied.into_record()?,
                Err(failure) => return Ok(Err(self.failed(&resource, failure, |_| id))),
            };
            let has_run = plan.verdict().is_some_and(|verdict| verdict.action == Action::Update);
            let stored = self.dialect.store_record(&resource.ty.schema, record, (!has_run).then_some(&old));
            Ok(Ok(UpdateResponse { properties: self.encode(stored) }))
        };
        self.with(RequestTarget::resource(&urn, timeout)?, work).await?
    }

    /// Answers Read: a refresh or a `.get`, or an import when the engine has nothing stored.
    pub async fn read_resource(&self, request: ReadRequest) -> Result<ReadResponse> {
        let ReadRequest { urn, id, properties, inputs, timeout, .. } = request;
        let work = async |provider: &Provider, resource: Resource| {
            let stored = wire::decode(properties)?;
            let mut inputs = wire::decode(inputs)?;
            // A `.get` sends what the program gave as both, and an import sends nothing.
            let is_reference = stored == inputs;
            if is_reference && (resource.ty.traits.has_ids || inputs.entries().next().is_none()) {
                let imported = provider.import(&resource, ImportRequest::Id { id: &id, given: &inputs }).await?;
                return Ok(imported.map(|found| (found.inputs, found.record, Vec::new())));
            }
            let mut record = Record::from_stored(&resource.ty.schema, stored);
            record.note_inherited_login(&inputs);
            let request = match is_reference {
                true => provider::ReadRequest::Referenced(&record),
                false => provider::ReadRequest::Recorded(&record),
            };
            let provider::ReadResponse { record, drifted, .. } = provider.read(&resource, request).await?;
            let Some(fresh) = record else { return Ok(None) };
            drifted.iter().map(|change| change.path.top()).for_each(|key| inputs.set(key, fresh.inputs[key].clone()));
            Ok(Some((inputs, fresh, drifted)))
        };
        // An empty response is how the engine is told that the thing is gone.
        let Some((inputs, record, drifted)) = self.with(RequestTarget::resource(&urn, timeout)?, work).await? else {
            return Ok(ReadResponse::default());
        };
        lock(&self.memory).last_calls.insert(urn, LastCall::Read(drifted));
        let properties = self.encode(self.dialect.storable(record).into_stored());
        Ok(ReadResponse { id, properties, inputs: self.encode(inputs) })
    }

    /// Answers Delete. The engine doesn't say whether the resource goes, or only a thing that it has replaced.
    pub async fn delete_resource(&self, request: DeleteRequest) -> Result<()> {
        let DeleteRequest { urn, properties, old_inputs, timeout, .. } = request;
        let work = async |provider: &Provider, resource: Resource| {
            let mut prior = Record::from_stored(&resource.ty.schema, wire::decode(properties)?);
            prior.note_inherited_login(&wire::decode(old_inputs)?);
            let request = provider::DeleteRequest { prior: &prior, unapplied: &[], is_current: false };
            let plan = provider.plan(&resource, PlanRequest::Delete(request)).await?;
            match provider.apply(&resource, ApplyRequest::new(&plan, Some(&prior), Mode::Real)).await {
                Ok(Applied::Deleted(Deleted::WithOthers(names))) => {
                    bail!("{}. To make that again, run: pulumi up --refresh", Deleted::describe_loss(&names))
                }
                Ok(Applied::Deleted(Deleted::Unknown)) => resource.log.warn(Deleted::UNKNOWN_ADVICE),
                Ok(_) => {}
                Err(Failure { error, left: None }) => return Err(self.dialect.reword(&resource, error)),
                // The engine stores nothing from a failed Delete.
                Err(Failure { error, .. }) => {
                    return Err(self.dialect.reword(&resource, error).advise(
                        "The thing may be gone, and the stack can't note that. If you mean to keep it after all, \
                         run `pulumi refresh` or replace it",
                    ));
                }
            }
            Ok(())
        };
        self.with(RequestTarget::resource(&urn, timeout)?, work).await?;
        lock(&self.memory).still_standing.remove(&urn);
        Ok(())
    }
}

/// Mistakes as the engine takes them. It prints the value of a failure's property, so the path
/// goes into the reason instead.
pub fn check_failures(mistakes: &[Mistake]) -> Vec<CheckFailure> {
    mistakes
        .iter()
        .map(|mistake| CheckFailure { property: String::new(), reason: print::text(&mistake.to_string()) })
        .collect()
}

pub fn ignored_paths(paths: &[String]) -> Result<Vec<Path>> {
    paths.iter().map(|path| path.parse().map_err(|cause| error!("ignoreChanges: {cause}"))).collect()
}

fn mode(preview: bool) -> Mode {
    if preview { Mode::Preview } else { Mode::Real }
}

fn old_record(resource: &Resource, outputs: Option<Struct>, inputs: Option<Struct>) -> Result<Record> {
    let schema = &resource.ty.schema;
    Ok(Record::from_stored(schema, wire::decode(outputs)?).completed(schema, &wire::decode(inputs)?))
}

/// Tells whether Update has the same two sides as a Diff, without keeping them.
fn fingerprint(old: &Record, new: &Value) -> String {
    let [inputs, outputs, new] = [&old.inputs, &old.outputs, new].map(|side| side.to_json(Secrecy::Reveal));
    sha256(format!("{:?}{:?}{inputs}{outputs}{new}", old.private.import, old.private.interrupted))
}
