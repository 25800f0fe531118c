//! What the provider remembers between the engine's calls, and each call about a resource.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use tonic::Status;

use super::dialect::Dialect;
use super::engine::{self, Engine};
use super::memory::{LastCall, Memory};
use super::proto::check_request::autonaming_options::Mode;
use super::proto::*;
use super::{detailed_diff, failure, wire};
use crate::decide::{Action, Verdict};
use crate::kinds::package::Package;
use crate::model::digest::{random_hex, sha256};
use crate::model::error::{Error, Mistake, Result, bail, error};
use crate::model::schema::Role;
use crate::model::value::{Path, Secrecy, Value};
use crate::output::{Log, print};
use crate::provider::{Deleted, Interrupted, NameSource, Pass, Record, Registry, Resource, Services, Setup, Subject};
use crate::support::background::lock;

/// How long running steps get at shutdown. The engine kills a provider five seconds after it asks it to end.
const SHUTDOWN_GRACE: Duration = Duration::from_millis(4500);

/// One provider process.
pub struct Provider {
    /// Which package it serves.
    pub dialect: Dialect,
    /// What its resources share.
    pub services: Services,
    /// Where its log goes.
    pub engine: Mutex<Option<Engine>>,
    /// The package that it serves in place of its dialect's, once the engine has named one.
    pub package: Mutex<Option<Arc<Package>>>,
    /// `None` until the engine has called Configure.
    pub configured: Mutex<Option<Arc<(Registry, Setup)>>>,
    /// Whether the engine takes values that are marked secret.
    pub(super) accepts_secrets: AtomicBool,
    /// What earlier calls have shown.
    pub memory: Mutex<Memory>,
    /// Each call in progress holds it for reading, so that shutting down can wait for them.
    working: tokio::sync::RwLock<()>,
}

/// What a call is about.
struct RequestTarget<'a> {
    role: Role,
    /// With the kind's token as the engine spells it.
    subject: Subject,
    /// Where its log lines appear. Empty for a function.
    urn: &'a str,
    /// The URN less the resource's own type.
    key: String,
    /// The engine's `customTimeouts`, in seconds. 0 is none.
    timeout: f64,
}

impl<'a> RequestTarget<'a> {
    fn resource(urn: &'a str, timeout: f64) -> Result<Self> {
        let parts: Vec<&str> = urn.trim_start_matches("urn:pulumi:").splitn(4, "::").collect();
        let [stack, project, types, name] = parts[..] else { bail!("`{urn}` is not a URN") };
        // The types of its parents come first.
        let (parents, kind) = types.rsplit_once('$').unwrap_or(("", types));
        let subject = Subject { kind: kind.into(), name: name.into(), project: project.into(), stack: stack.into() };
        Ok(RequestTarget { role: Role::Resource, subject, urn, key: format!("{parents}::{name}"), timeout })
    }

    fn function(token: String) -> Self {
        let [project, stack] = ["PULUMI_PROJECT", "PULUMI_STACK"].map(|name| std::env::var(name).unwrap_or_default());
        let name = token.rsplit(':').next().unwrap_or_default().into();
        RequestTarget {
            role: Role::Function,
            subject: Subject { kind: token, name, project, stack },
            urn: "",
            key: String::new(),
            timeout: 0.0,
        }
    }
}

impl Provider {
    /// A provider that logs to the `engine` at this address, or to whichever attaches later.
    pub fn new(services: Services, dialect: Dialect, engine: Option<String>) -> Provider {
        services.live.restart(engine.as_deref().map(deployment_of).as_deref());
        Provider {
            dialect,
            services,
            engine: Mutex::new(engine.as_deref().and_then(Engine::at)),
            package: Mutex::default(),
            configured: Mutex::default(),
            accepts_secrets: AtomicBool::new(false),
            memory: Mutex::default(),
            working: Default::default(),
        }
    }

    /// Ends every command that is running.
    pub fn stop_commands(&self) {
        self.services.cancel();
    }

    /// Ends every command, and waits a little for the calls in progress to answer.
    pub async fn shut_down(&self) {
        self.stop_commands();
        _ = tokio::time::timeout(SHUTDOWN_GRACE, self.working.write()).await;
        self.services.executor.unpacked.clear();
        self.services.live.restart(None);
    }

    /// Starts afresh. An attached provider outlives many deployments, each of which ends with a Cancel.
    pub fn begin_deployment(&self, engine: &str) {
        if !engine.is_empty() {
            *lock(&self.engine) = Engine::at(engine);
        }
        self.services.resume();
        self.services.live.restart(Some(engine).filter(|address| !address.is_empty()).map(deployment_of).as_deref());
        *lock(&self.memory) = Memory::default();
    }

    fn encode(&self, properties: Value) -> Option<Struct> {
        Some(wire::encode(properties, self.accepts_secrets.load(Ordering::Relaxed)))
    }

    /// Runs `work` on a resource, and returns once the engine has had all of its log.
    async fn with<T>(
        &self,
        RequestTarget { role, mut subject, urn, key, timeout }: RequestTarget<'_>,
        work: impl AsyncFnOnce(Resource<'_>, &Registry) -> Result<T>,
    ) -> Result<T> {
        let configured =
            lock(&self.configured).clone().ok_or_else(|| error!("the provider has not been configured"))?;
        let (registry, setup) = &*configured;
        // A package's types have no module of their own.
        let Some(entry) = registry.find(role, &subject.kind.replacen(":index:", ":", 1)) else {
            let Some(package) = lock(&self.package).clone() else {
                bail!("wasmcmd has no {}`{}`", if role == Role::Function { "function " } else { "" }, subject.kind)
            };
            bail!(
                "{} {} has no `{}`, so nothing was run for it. If the stack still has one, \
                 go back to a version with that type, and delete it with that",
                package.name,
                package.version,
                subject.kind
            )
        };
        subject.kind = entry.schema.token().into();

        let _working = self.working.read().await;
        let ((log, messages), engine) = (Log::open(), lock(&self.engine).clone());
        let timeout = Duration::try_from_secs_f64(timeout.min(1e9)).ok().filter(|timeout| !timeout.is_zero());
        let resource = Resource::new(&self.services, setup, entry, subject, log)
            .with_timeout(timeout)
            .with_address(urn.into(), key);
        tokio::join!(work(resource, registry), engine::forward(engine, urn, messages)).0
    }

    /// Checks a function's arguments, and calls it.
    pub async fn call_function(&self, InvokeRequest { tok, args }: InvokeRequest) -> Result<InvokeResponse> {
        let work = async |function: Resource<'_>, registry: &Registry| {
            let arguments = match function.check(registry, wire::decode(args)?, &NameSource::default()).await {
                Ok(arguments) => arguments,
                Err(mistakes) => return Ok(InvokeResponse { r#return: None, failures: check_failures(&mistakes) }),
            };
            let answer = function.create(&arguments, Pass::Real).await?;
            let answer = self.dialect.store_record(function.schema(), answer, None);
            Ok(InvokeResponse { r#return: self.encode(answer), failures: Vec::new() })
        };
        self.with(RequestTarget::function(tok), work).await
    }

    /// Answers Check.
    pub async fn check_resource(&self, request: CheckRequest) -> Result<CheckResponse> {
        let CheckRequest { urn, olds, news, random_seed, autonaming } = request;
        let wanted = match autonaming {
            Some(options) if options.mode() == Mode::Disable => NameSource::Disabled,
            Some(options) if !options.proposed_name.is_empty() => NameSource::Exactly(options.proposed_name.into()),
            _ => NameSource::Random(random_seed),
        };
        let olds = wire::decode(olds)?;
        let has_olds = olds.entries().next().is_some();
        lock(&self.memory).note_check(&urn, has_olds);
        let name = wanted.unless_generated_in(&olds);
        let work = async |resource: Resource<'_>, registry: &Registry| {
            let mut checked = resource.check(registry, wire::decode(news)?, &name).await;
            if let (Ok(inputs), false) = (&mut checked, has_olds) {
                self.services.live.forget(&urn)?;
                let (old, is_standing) = lock(&self.memory).replaced_by(&urn);
                if is_standing {
                    Box::pin(resource.prepare_replacement(old.as_deref(), inputs)).await?;
                }
            }
            Ok(checked)
        };
        let checked = self.with(RequestTarget::resource(&urn, 0.0)?, work).await?;
        Ok(match checked {
            Ok(inputs) => {
                lock(&self.memory).note_checked(&urn, &inputs);
                CheckResponse { inputs: self.encode(self.dialect.store_inputs(inputs)), failures: Vec::new() }
            }
            Err(mistakes) => CheckResponse { inputs: None, failures: check_failures(&mistakes) },
        })
    }

    /// Answers Diff, in whichever of its three senses the last call implies.
    pub async fn diff_resource(&self, request: DiffRequest) -> Result<DiffResponse> {
        let DiffRequest { urn, olds, old_inputs, news, ignore_changes, .. } = request;
        let work = async |resource: Resource<'_>, _: &Registry| {
            let (old, new) = (old_record(&resource, olds, old_inputs)?, wire::decode(news)?);
            let (last, ignored) = (lock(&self.memory).last_calls.remove(&urn), ignored_paths(&ignore_changes)?);
            let decision = match last {
                Some(LastCall::Read(drifted)) => return Ok(detailed_diff::drift(&old, &new, drifted)),
                None | Some(LastCall::Diff(..)) if new.has_unknown() => {
                    return Ok(detailed_diff::of(&resource.diff_speculatively(&old, &new, &ignored)?, &old, &new));
                }
                _ => resource.diff(&old, &new, &ignored).await?,
            };
            decision.verdict.unless_refused()?;
            if decision.is_noteworthy() {
                resource.log().info(decision.verdict.explain());
            }
            if self.dialect.records_doubt() {
                let predecessor = Arc::new(resource.predecessor(&old, &new, &decision.verdict));
                lock(&self.memory).predecessors.insert(urn.clone(), predecessor);
            }
            let response = detailed_diff::of(&decision, &old, &new);
            if matches!(decision.verdict.action, Action::Save | Action::Update) {
                let call = LastCall::Diff(fingerprint(&old, &new), Box::new(decision));
                lock(&self.memory).last_calls.insert(urn.clone(), call);
            }
            Ok(response)
        };
        self.with(RequestTarget::resource(&urn, 0.0)?, work).await
    }

    /// Answers Create.
    pub async fn create_resource(&self, request: CreateRequest) -> Result<CreateResponse, Status> {
        let CreateRequest { urn, properties, timeout, preview } = request;
        lock(&self.memory).last_calls.remove(&urn);
        let target = RequestTarget::resource(&urn, timeout)?;
        let id = if preview { String::new() } else { format!("{}{}", target.subject.name, random_hex(4)) };
        let work = async |resource: Resource<'_>, _: &Registry| {
            let inputs = wire::decode(properties)?;
            resource.refusal_of_create(&inputs).await?.iter().try_for_each(Verdict::unless_refused)?;
            let (old, is_standing) = lock(&self.memory).replaced_by(&urn);
            let record = match resource.create_replacement(old.as_deref(), is_standing, &inputs, pass(preview)).await {
                Ok(record) => record,
                Err(error) => return Ok(Err(Box::pin(self.failed_create(&resource, &urn, &id, &inputs, error)).await)),
            };
            let id = resource.id_of(&record).unwrap_or_else(|| id.clone());
            Ok(Ok((id, self.dialect.store_record(resource.schema(), record, None))))
        };
        let (id, properties) = self.with(target, work).await??;
        Ok(CreateResponse { id, properties: self.encode(properties) })
    }

    /// The error of a create, with a record of what it may have left.
    async fn failed_create(
        &self,
        resource: &Resource<'_>,
        urn: &str,
        id: &str,
        inputs: &Value,
        error: Error,
    ) -> Status {
        let Some(left) = resource.left_by_create(inputs, &error).filter(|_| self.dialect.records_doubt()) else {
            return error.into();
        };
        let (old, is_standing) = lock(&self.memory).replaced_by(urn);
        if !is_standing {
            return failure::partial(
                error,
                resource.id_of(&left).unwrap_or(id.into()),
                self.encode(left.into_stored()),
            );
        }
        // The engine would take a recorded replacement for the resource, and doom the old thing.
        resource.clear_away(old.as_deref(), &left, error).await.into()
    }

    /// Answers Update, with the decision of the Diff before it if that saw the same two sides.
    pub async fn update_resource(&self, request: UpdateRequest) -> Result<UpdateResponse, Status> {
        let UpdateRequest { urn, id, olds, old_inputs, news, ignore_changes, timeout, preview } = request;
        let work = async |resource: Resource<'_>, _: &Registry| {
            let (old, new) = (old_record(&resource, olds, old_inputs)?, wire::decode(news)?);
            let last = lock(&self.memory).last_calls.remove(&urn);
            let decision = match last {
                Some(LastCall::Diff(decided, decision)) if decided == fingerprint(&old, &new) => *decision,
                _ => resource.diff(&old, &new, &ignored_paths(&ignore_changes)?).await?,
            };
            let kept = (decision.verdict.action != Action::Update).then_some(&old);
            let error = match resource.update(&old, &new, &decision, pass(preview)).await {
                Ok(record) => return Ok(Ok(self.dialect.store_record(resource.schema(), record, kept))),
                Err(error) => error,
            };
            let doubt = resource.doubt_of_update(&old, &new, &decision).filter(|_| self.dialect.records_doubt());
            match doubt.and_then(|doubt| doubt.after(&error)) {
                None => Err(error),
                unsettled => {
                    Ok(Err(failure::partial(error, id, self.encode(Record { unsettled, ..old }.into_stored()))))
                }
            }
        };
        Ok(UpdateResponse { properties: self.encode(self.with(RequestTarget::resource(&urn, timeout)?, work).await??) })
    }

    /// Answers Read: a refresh or a `.get`, or an import when the engine has nothing stored.
    pub async fn read_resource(&self, request: ReadRequest) -> Result<ReadResponse> {
        let ReadRequest { urn, id, properties, inputs, timeout, .. } = request;
        let work = async |resource: Resource<'_>, _: &Registry| {
            let (stored, mut inputs) = (wire::decode(properties)?, wire::decode(inputs)?);
            // A `.get` sends what the program gave as both, and an import sends nothing.
            let is_reference = stored == inputs;
            if is_reference && (resource.reads_its_inputs() || inputs.entries().next().is_none()) {
                return Ok(resource.import(&id, &inputs).await?.map(|(inputs, record)| (inputs, record, Vec::new())));
            }
            let (record, current) =
                (Record::from_stored(resource.schema(), stored), lock(&self.memory).credentials(&urn));
            let record = if is_reference {
                resource.referred_to(record)
            } else {
                resource.with_newest_credentials(&record, &current, &inputs)
            };
            let Some(fresh) = resource.read(&record).await? else { return Ok(None) };
            let drifted = resource.drifted_inputs(&record, &fresh);
            drifted.iter().map(|change| change.path.top()).for_each(|key| inputs.set(key, fresh.inputs[key].clone()));
            Ok(Some((inputs, fresh, drifted)))
        };
        // An empty response is how the engine is told that the thing is gone.
        let Some((inputs, record, drifted)) = self.with(RequestTarget::resource(&urn, timeout)?, work).await? else {
            return Ok(ReadResponse::default());
        };
        lock(&self.memory).last_calls.insert(urn, LastCall::Read(drifted));
        Ok(ReadResponse { id, properties: self.encode(record.into_stored()), inputs: self.encode(inputs) })
    }

    /// Answers Delete. The engine doesn't say what replaces the resource.
    pub async fn delete_resource(&self, request: DeleteRequest) -> Result<()> {
        let DeleteRequest { urn, properties, old_inputs, timeout, .. } = request;
        let work = async |resource: Resource<'_>, registry: &Registry| {
            let record = Record::from_stored(resource.schema(), wire::decode(properties)?);
            let current = lock(&self.memory).credentials(&urn);
            let record = resource.with_newest_credentials(&record, &current, &wire::decode(old_inputs)?);
            resource.refusal_of_delete(&record, &[]).await?.iter().try_for_each(Verdict::unless_refused)?;
            match resource.delete(&record, None, &|_, token| registry.find(Role::Resource, token)).await {
                Ok(Deleted::Yes | Deleted::NotNeeded) => Ok(()),
                Ok(Deleted::WithOthers(names)) => {
                    bail!("{}. To make that again, run: pulumi up --refresh", Deleted::describe_loss(&names))
                }
                Ok(Deleted::Unknown) => {
                    resource.log().warn(Deleted::UNKNOWN_ADVICE);
                    Ok(())
                }
                // The engine stores nothing from a failed Delete.
                Err(error) if Interrupted::Delete.after(&error).is_some() => Err(error.advise(
                    "The thing may be gone, and the stack can't note that. If you mean to keep it after all, \
                     run `pulumi refresh` or replace it",
                )),
                Err(error) => Err(error),
            }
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

/// Parses a request's `ignoreChanges`.
pub fn ignored_paths(paths: &[String]) -> Result<Vec<Path>> {
    paths.iter().map(|path| path.parse().map_err(|cause| error!("ignoreChanges: {cause}"))).collect()
}

/// What the providers of one deployment have in common: the engine's process, and its address for that deployment.
fn deployment_of(engine: &str) -> String {
    format!("{} {engine}", std::os::unix::process::parent_id())
}

fn pass(preview: bool) -> Pass {
    if preview { Pass::Preview } else { Pass::Real }
}

fn old_record(resource: &Resource<'_>, outputs: Option<Struct>, inputs: Option<Struct>) -> Result<Record> {
    let schema = resource.schema();
    Ok(Record::from_stored(schema, wire::decode(outputs)?).completed(schema, &wire::decode(inputs)?))
}

/// Tells whether Update has the same two sides as a Diff, without keeping them.
fn fingerprint(old: &Record, new: &Value) -> String {
    let [inputs, outputs, new] = [&old.inputs, &old.outputs, new].map(|side| side.to_json(Secrecy::Reveal));
    sha256(format!("{}{:?}{inputs}{outputs}{new}", old.is_imported, old.unsettled))
}
