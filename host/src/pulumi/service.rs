//! The provider's RPCs.

use std::collections::HashMap;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use tonic::{Request, Response, Status};

use super::engine::{self, Engine};
use super::proto::check_request::autonaming_options::Mode;
use super::proto::resource_provider_server::ResourceProvider;
use super::proto::*;
use super::{config, detailed_diff, package, wire};
use crate::decide::Action;
use crate::digest::{random_hex, sha256};
use crate::error::{Error, Failure, Result, bail, error};
use crate::lifecycle::{Decision, Dialect, Host, NameMode, Naming, Resource, Setup, Subject, complete_record};
use crate::report::{Log, lock};
use crate::schema::resources::Kind;
use crate::value::{Path, Secrecy, Value};

/// The engine kills a provider five seconds after it asks it to end.
const SHUTDOWN_GRACE: Duration = Duration::from_millis(4500);

/// What was last asked about a resource. Nothing else tells the engine's three kinds of Diff apart.
enum Last {
    Check,
    Read,
    /// With the fingerprint of the two sides, since Update is not told what Diff decided.
    Diff(String, Box<Decision>),
}

pub struct Provider {
    host: Host,
    dialect: Dialect,
    engine: Mutex<Option<Engine>>,
    setup: Mutex<Option<Arc<Setup>>>,
    accepts_secrets: AtomicBool,
    last: Mutex<HashMap<String, Last>>,
    /// Each call in progress holds it for reading.
    working: tokio::sync::RwLock<()>,
}

type Reply<T> = std::result::Result<Response<T>, Status>;

impl From<Error> for Status {
    fn from(error: Error) -> Status {
        // The message travels in a header, whose size the engine limits.
        Status::unknown(&error.0[..error.0.floor_char_boundary(64 << 10)])
    }
}

fn subject(urn: &str) -> Result<Subject> {
    let parts: Vec<&str> = urn.trim_start_matches("urn:pulumi:").splitn(4, "::").collect();
    let [stack, project, types, name] = parts[..] else { bail!("`{urn}` is not a URN") };
    let token = types.rsplit('$').next().unwrap_or(types);
    let kind = Kind::from_token(token).ok_or_else(|| error!("wasmcmd has no `{token}`"))?;
    Ok(Subject { kind, name: name.into(), project: project.into(), stack: stack.into() })
}

/// The engine prints the value of a failure's property, so the path goes into the reason instead.
fn failures(failures: Vec<Failure>) -> Vec<CheckFailure> {
    failures.iter().map(|failure| CheckFailure { property: String::new(), reason: failure.to_string() }).collect()
}

fn ignored(paths: &[String]) -> Result<Vec<Path>> {
    paths.iter().map(|path| path.parse().map_err(|cause| error!("ignoreChanges: {cause}"))).collect()
}

/// The record, and the new inputs.
fn sides(olds: Option<Struct>, old_inputs: Option<Struct>, news: Option<Struct>) -> Result<(Value, Value)> {
    let mut record = wire::decode(olds)?;
    complete_record(&mut record, &wire::decode(old_inputs)?);
    Ok((record, wire::decode(news)?))
}

fn fingerprint(old: &Value, new: &Value) -> String {
    sha256(format!("{}{}", old.to_json(Secrecy::Reveal), new.to_json(Secrecy::Reveal)))
}

impl Provider {
    pub fn new(host: Host, dialect: Dialect, engine: Option<String>) -> Provider {
        let engine = Mutex::new(engine.as_deref().and_then(Engine::at));
        let accepts_secrets = AtomicBool::new(false);
        Provider {
            host,
            dialect,
            engine,
            setup: Mutex::default(),
            accepts_secrets,
            last: Mutex::default(),
            working: Default::default(),
        }
    }

    pub async fn shut_down(&self) {
        self.host.cancel();
        _ = tokio::time::timeout(SHUTDOWN_GRACE, self.working.write()).await;
    }

    /// An attached provider outlives many deployments, each of which ends with a Cancel.
    fn begin_deployment(&self, engine: &str) {
        if !engine.is_empty() {
            *lock(&self.engine) = Engine::at(engine);
        }
        self.host.resume();
        lock(&self.last).clear();
    }

    fn encode(&self, properties: Value) -> Option<Struct> {
        Some(wire::encode(properties, self.accepts_secrets.load(Ordering::Relaxed)))
    }

    /// Runs `work` on a resource, and returns once the engine has had all of its log.
    async fn with<T>(
        &self,
        subject: Subject,
        urn: &str,
        timeout: f64,
        work: impl AsyncFnOnce(Resource<'_>) -> Result<T>,
    ) -> Result<T> {
        let setup = lock(&self.setup).clone().ok_or_else(|| error!("the provider has not been configured"))?;
        let _working = self.working.read().await;
        let ((log, messages), engine) = (Log::open(), lock(&self.engine).clone());
        let timeout = Duration::try_from_secs_f64(timeout.min(1e9)).ok().filter(|timeout| !timeout.is_zero());
        let resource = Resource::new(&self.host, &setup, subject, log).with_timeout(timeout);
        tokio::join!(work(resource), engine::forward(engine, urn, messages)).0
    }

    async fn diff_resource(&self, resource: Resource<'_>, request: DiffRequest) -> Result<DiffResponse> {
        let (old, new) = sides(request.olds, request.old_inputs, request.news)?;
        let (last, ignored) = (lock(&self.last).remove(&request.urn), ignored(&request.ignore_changes)?);
        let is_speculative = !matches!(last, Some(Last::Check)) && new.has_unknown();
        let decision = match last {
            Some(Last::Read) => return Ok(detailed_diff::drift(!old["drift"].is_null())),
            _ if is_speculative => resource.diff_speculatively(&old, &new, &ignored)?,
            _ => resource.diff(&old, &new, &ignored).await?,
        };
        let verdict = &decision.verdict;
        if verdict.action == Action::Refuse {
            bail!("{}", resource.log().mask(&verdict.explain()));
        }
        if !is_speculative && decision.is_noteworthy() {
            resource.log().info(verdict.explain());
        }
        let response = detailed_diff::response(verdict.action, decision.applied(), &old, &new);
        if !is_speculative && matches!(verdict.action, Action::Save | Action::Update) {
            lock(&self.last).insert(request.urn, Last::Diff(fingerprint(&old, &new), Box::new(decision)));
        }
        Ok(response)
    }

    async fn update_resource(&self, resource: Resource<'_>, request: UpdateRequest) -> Result<Value> {
        let (old, new) = sides(request.olds, request.old_inputs, request.news)?;
        let last = lock(&self.last).remove(&request.urn);
        let decision = match last {
            Some(Last::Diff(decided, decision)) if decided == fingerprint(&old, &new) => *decision,
            _ => resource.diff(&old, &new, &ignored(&request.ignore_changes)?).await?,
        };
        resource.update(&old, &new, &decision, request.preview).await
    }

    async fn read_resource(&self, resource: Resource<'_>, request: ReadRequest) -> Result<ReadResponse> {
        let (record, inputs) = (wire::decode(request.properties)?, wire::decode(request.inputs)?);
        let (inputs, record) = if record.entries().next().is_none() && inputs.entries().next().is_none() {
            resource.import(&request.id)
        } else {
            // An empty response is how both a refresh and a `.get` are told that it's gone.
            let Some(record) = resource.read(&record).await? else { return Ok(ReadResponse::default()) };
            (inputs, record)
        };
        lock(&self.last).insert(request.urn, Last::Read);
        Ok(ReadResponse { id: request.id, properties: self.encode(record), inputs: self.encode(inputs) })
    }
}

#[tonic::async_trait]
impl ResourceProvider for Provider {
    async fn handshake(&self, request: Request<ProviderHandshakeRequest>) -> Reply<ProviderHandshakeResponse> {
        self.begin_deployment(&request.get_ref().engine_address);
        Ok(ProviderHandshakeResponse { accept_secrets: true, supports_autonaming_configuration: true }.into())
    }

    async fn attach(&self, request: Request<PluginAttach>) -> Reply<Empty> {
        self.begin_deployment(&request.get_ref().address);
        Ok(Empty {}.into())
    }

    async fn get_plugin_info(&self, _: Request<Empty>) -> Reply<PluginInfo> {
        // The engine warns about a version below the one that the official SDK asks for.
        Ok(PluginInfo { version: if self.dialect == Dialect::Native { crate::VERSION } else { "" }.into() }.into())
    }

    async fn get_schema(&self, _: Request<GetSchemaRequest>) -> Reply<GetSchemaResponse> {
        Ok(GetSchemaResponse { schema: package::schema(self.dialect).to_string() }.into())
    }

    /// The inputs go back as they came, so that the engine can mark their secrets again by key.
    async fn check_config(&self, request: Request<CheckRequest>) -> Reply<CheckResponse> {
        let inputs = request.into_inner().news.unwrap_or_default();
        let (_, found) = config::check(&wire::decode(Some(inputs.clone()))?, self.dialect);
        Ok(CheckResponse { inputs: Some(inputs), failures: failures(found) }.into())
    }

    async fn diff_config(&self, request: Request<DiffRequest>) -> Reply<DiffResponse> {
        let request = request.into_inner();
        let (old, new) = (wire::decode(request.old_inputs.or(request.olds))?, wire::decode(request.news)?);
        Ok(config::diff(&old, &new, &ignored(&request.ignore_changes)?, self.dialect).into())
    }

    async fn configure(&self, request: Request<ConfigureRequest>) -> Reply<ConfigureResponse> {
        let request = request.into_inner();
        self.accepts_secrets.store(request.accept_secrets, Ordering::Relaxed);
        *lock(&self.setup) =
            Some(Arc::new(config::setup(&wire::decode(request.args)?, self.dialect, &self.host.project)?));
        Ok(ConfigureResponse { accept_secrets: true, supports_preview: true, supports_autonaming_configuration: true }
            .into())
    }

    async fn invoke(&self, request: Request<InvokeRequest>) -> Reply<InvokeResponse> {
        let InvokeRequest { tok, args } = request.into_inner();
        let kind = Kind::from_token(&tok)
            .filter(|kind| *kind == Kind::Run)
            .ok_or_else(|| error!("wasmcmd has no function `{tok}`"))?;
        let project = std::env::var("PULUMI_PROJECT").unwrap_or_default();
        let subject =
            Subject { kind, name: "run".into(), project, stack: std::env::var("PULUMI_STACK").unwrap_or_default() };
        let work = async |resource: Resource<'_>| {
            Ok(match resource.check(&Value::Null, wire::decode(args)?, &Naming::default()).await {
                Ok(arguments) => {
                    InvokeResponse { r#return: self.encode(resource.invoke(&arguments).await?), failures: Vec::new() }
                }
                Err(found) => InvokeResponse { r#return: None, failures: failures(found) },
            })
        };
        Ok(self.with(subject, "", 0.0, work).await?.into())
    }

    async fn check(&self, request: Request<CheckRequest>) -> Reply<CheckResponse> {
        let CheckRequest { urn, olds, news, random_seed, autonaming } = request.into_inner();
        let mode = autonaming.map_or(NameMode::Random, |options| match options.mode() {
            Mode::Disable => NameMode::Disabled,
            _ if options.proposed_name.is_empty() => NameMode::Random,
            Mode::Propose | Mode::Enforce => NameMode::Proposed(options.proposed_name),
        });
        let naming = Naming { seed: random_seed, mode };
        let work =
            async |resource: Resource<'_>| Ok(resource.check(&wire::decode(olds)?, wire::decode(news)?, &naming).await);
        let checked = self.with(subject(&urn)?, &urn, 0.0, work).await?;
        lock(&self.last).insert(urn, Last::Check);
        Ok(Response::new(match checked {
            Ok(inputs) => CheckResponse { inputs: self.encode(inputs), failures: Vec::new() },
            Err(found) => CheckResponse { inputs: None, failures: failures(found) },
        }))
    }

    async fn diff(&self, request: Request<DiffRequest>) -> Reply<DiffResponse> {
        let urn = request.get_ref().urn.clone();
        Ok(self
            .with(subject(&urn)?, &urn, 0.0, async |resource| self.diff_resource(resource, request.into_inner()).await)
            .await?
            .into())
    }

    async fn create(&self, request: Request<CreateRequest>) -> Reply<CreateResponse> {
        let CreateRequest { urn, properties, timeout, preview } = request.into_inner();
        lock(&self.last).remove(&urn);
        let subject = subject(&urn)?;
        let id = if preview { String::new() } else { format!("{}{}", subject.name, random_hex(4)) };
        let record = self
            .with(subject, &urn, timeout, async |resource| resource.create(&wire::decode(properties)?, preview).await)
            .await?;
        Ok(CreateResponse { id, properties: self.encode(record) }.into())
    }

    async fn read(&self, request: Request<ReadRequest>) -> Reply<ReadResponse> {
        let (urn, timeout) = (request.get_ref().urn.clone(), request.get_ref().timeout);
        Ok(self
            .with(subject(&urn)?, &urn, timeout, async |resource| {
                self.read_resource(resource, request.into_inner()).await
            })
            .await?
            .into())
    }

    async fn update(&self, request: Request<UpdateRequest>) -> Reply<UpdateResponse> {
        let (urn, timeout) = (request.get_ref().urn.clone(), request.get_ref().timeout);
        let record = self
            .with(subject(&urn)?, &urn, timeout, async |resource| {
                self.update_resource(resource, request.into_inner()).await
            })
            .await?;
        Ok(UpdateResponse { properties: self.encode(record) }.into())
    }

    async fn delete(&self, request: Request<DeleteRequest>) -> Reply<Empty> {
        let DeleteRequest { urn, properties, timeout, .. } = request.into_inner();
        self.with(subject(&urn)?, &urn, timeout, async |resource| resource.delete(&wire::decode(properties)?).await)
            .await?;
        Ok(Empty {}.into())
    }

    async fn cancel(&self, _: Request<Empty>) -> Reply<Empty> {
        self.host.cancel();
        Ok(Empty {}.into())
    }
}
