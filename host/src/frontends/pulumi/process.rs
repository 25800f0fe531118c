//! One provider process: what it remembers between the engine's calls, and how it finds the resource of each.

use std::collections::HashMap;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use tokio::task::JoinHandle;

use super::dialect::Dialect;
use super::engine::{self, Engine};
use super::memory::Memory;
use super::proto::Struct;
use super::wire;
use crate::kinds::package::Package;
use crate::model::{Result, Role, Value, bail, error};
use crate::output::Log;
use crate::provider::{Provider, Resource, Services, Subject};
use crate::support::background::lock;

/// How long running steps get at shutdown. The engine kills a provider five seconds after it asks it to end.
const SHUTDOWN_GRACE: Duration = Duration::from_millis(4500);

pub struct Process {
    pub dialect: Dialect,
    pub services: Arc<Services>,
    pub engine: Mutex<Option<Engine>>,
    /// The package that it serves in place of its dialect's, once the engine has named one.
    pub package: Mutex<Option<Arc<Package>>>,
    /// `None` until the engine has called Configure.
    pub provider: Mutex<Option<Arc<Provider>>>,
    pub accepts_secrets: AtomicBool,
    pub memory: Mutex<Memory>,
    /// The lines that are still on their way to the engine, by their resource's URN.
    sending: Mutex<HashMap<String, JoinHandle<()>>>,
    /// Each call in progress holds it for reading, so that shutting down can wait for them.
    working: tokio::sync::RwLock<()>,
}

pub struct RequestTarget<'a> {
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
    pub fn resource(urn: &'a str, timeout: f64) -> Result<Self> {
        let parts: Vec<&str> = urn.trim_start_matches("urn:pulumi:").splitn(4, "::").collect();
        let [stack, project, types, name] = parts[..] else { bail!("`{urn}` is not a URN") };
        // The types of its parents come first.
        let (parents, kind) = types.rsplit_once('$').unwrap_or(("", types));
        let subject = Subject { kind: kind.into(), name: name.into(), project: project.into(), stack: stack.into() };
        Ok(RequestTarget { role: Role::Resource, subject, urn, key: format!("{parents}::{name}"), timeout })
    }

    pub fn function(token: String) -> Self {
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

impl Process {
    /// One that logs to the `engine` at this address, or to whichever attaches later.
    pub fn new(services: Services, dialect: Dialect, engine: Option<String>) -> Process {
        services.begin_deployment(engine.as_deref().map(deployment_of).as_deref());
        Process {
            dialect,
            services: services.into(),
            engine: Mutex::new(engine.as_deref().and_then(Engine::at)),
            package: Mutex::default(),
            provider: Mutex::default(),
            accepts_secrets: AtomicBool::new(false),
            memory: Mutex::default(),
            sending: Mutex::default(),
            working: Default::default(),
        }
    }

    /// Ends every command, and waits a little for the calls in progress to answer.
    pub async fn shut_down(&self) {
        self.services.cancel();
        _ = tokio::time::timeout(SHUTDOWN_GRACE, async { (self.working.write().await, self.finish_sending().await) })
            .await;
        self.services.end_deployment();
    }

    /// Sends what the call in progress has to say, without holding up its answer. The resource's next call waits for it.
    pub fn say_later(&self, urn: &str, text: String) {
        let (log, messages) = Log::open();
        log.info(text);
        let engine = lock(&self.engine).clone();
        let own = urn.to_string();
        lock(&self.sending)
            .insert(urn.into(), tokio::spawn(async move { engine::forward(engine, &own, messages).await }));
    }

    pub async fn finish_sending(&self) {
        let all = std::mem::take(&mut *lock(&self.sending));
        futures_util::future::join_all(all.into_values()).await;
    }

    /// Starts afresh. An attached provider outlives many deployments, each of which ends with a Cancel.
    pub fn begin_deployment(&self, engine: &str) {
        if !engine.is_empty() {
            *lock(&self.engine) = Engine::at(engine);
        }
        self.services.resume();
        self.services.begin_deployment((!engine.is_empty()).then(|| deployment_of(engine)).as_deref());
        *lock(&self.memory) = Memory::default();
    }

    pub fn encode(&self, properties: Value) -> Option<Struct> {
        Some(wire::encode(properties, self.accepts_secrets.load(Ordering::Relaxed)))
    }

    /// Runs `work` on a resource, and returns once the engine has had all of its log.
    pub async fn with<T>(
        &self,
        RequestTarget { role, subject, urn, key, timeout }: RequestTarget<'_>,
        work: impl AsyncFnOnce(&Provider, Resource) -> Result<T>,
    ) -> Result<T> {
        let provider = lock(&self.provider).clone().ok_or_else(|| error!("the provider has not been configured"))?;
        // A package's types have no module of their own.
        let Some(ty) = provider.config().types.find(role, &subject.kind.replacen(":index:", ":", 1)) else {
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
        let _working = self.working.read().await;
        let (log, messages) = Log::open();
        let engine = lock(&self.engine).clone();
        let resource = Resource {
            ty: ty.clone(),
            subject: Subject { kind: ty.schema.token().into(), ..subject },
            address: urn.into(),
            key,
            credentials: lock(&self.memory).credentials(urn),
            timeout: Duration::try_from_secs_f64(timeout.min(1e9)).ok().filter(|timeout| !timeout.is_zero()),
            log,
        };
        let earlier = lock(&self.sending).remove(urn);
        if let Some(earlier) = earlier {
            _ = earlier.await;
        }
        tokio::join!(work(&provider, resource), engine::forward(engine, urn, messages)).0
    }
}

/// What the providers of one deployment have in common: the engine's process, and its address for that deployment.
fn deployment_of(engine: &str) -> String {
    format!("{} {engine}", std::os::unix::process::parent_id())
}
