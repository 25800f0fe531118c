//! What a kind may use while it works on one resource.

pub mod attempt;
pub mod audit;
pub mod control_files;
pub mod credentials;
pub mod defaults;
pub mod grants;
pub mod host_keys;
pub mod injection;
pub mod naming;
pub mod options;
pub mod secret_outputs;
pub mod secrets;
pub mod services;

use std::borrow::Cow;
use std::path::Path;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use tokio::time::Instant;
use tokio_util::sync::CancellationToken;

use self::host_keys::OwnKeys;
use self::options::FrontendOptions;
use self::services::Services;
use super::kind::{Abilities, AnyKind};
use super::live::LiveSet;
use super::record::Record;
use super::{Provider, Resource, ResourceType};
use crate::config::policy::Policy;
use crate::decide::Subject;
use crate::exec::ssh::Pool;
use crate::inputs::Running;
use crate::model::{Declared, Error, Result, Schema, Value};
use crate::output::Log;
use crate::support::background::lock;

/// One call about one resource: who it is, where its messages go, and when it must stop.
#[derive(Clone)]
pub struct Scope<'a> {
    pub(super) provider: &'a Provider,
    pub(super) resource: &'a Resource,
    pub(super) services: &'a Services,
    pub(super) kind: &'a dyn AnyKind,
    pub options: &'a FrontendOptions,
    pub ty: &'a Arc<ResourceType>,
    pub schema: &'a Schema,
    pub subject: &'a Subject,
    /// What tells the resource from every other of the deployment.
    pub address: &'a str,
    /// Its messages, which are masked on the way in.
    pub log: Log,
    /// Whether a step that has yet to run may write this resource's local files, so that a missing one is only unknown.
    pub files_may_come: bool,
    pub(super) host_keys: Arc<OwnKeys>,
    /// What its scripts have printed, while a `read` may still bring a secret that is in there.
    pub(super) held_output: Arc<Mutex<Vec<String>>>,
    pub(super) stop: CancellationToken,
    /// When the call's time limit ends, and how long it was.
    pub(super) deadline: Option<(Instant, Duration)>,
}

impl<'a> Scope<'a> {
    pub(super) fn new(provider: &'a Provider, resource: &'a Resource) -> Self {
        resource.log.hide(|secrets| secrets.learn(&resource.ty.traits.config));
        Scope {
            provider,
            resource,
            services: &provider.services,
            kind: &*resource.ty.kind,
            options: &provider.config.options,
            ty: &resource.ty,
            schema: &resource.ty.schema,
            subject: &resource.subject,
            address: &resource.address,
            log: resource.log.clone(),
            files_may_come: false,
            host_keys: Arc::default(),
            held_output: Arc::default(),
            stop: provider.services.stop_token(),
            deadline: resource.timeout.map(|timeout| (Instant::now() + timeout, timeout)),
        }
    }

    /// The same call, for a `read` that is expected to find nothing, and whose complaints would only confuse.
    pub fn with_quiet_log(&self) -> Self {
        Scope { log: self.log.quiet(), ..self.clone() }
    }

    /// Masks the secrets of `record` from now on, and binds logins to its host keys.
    pub(super) fn take_in(&self, record: &Record) {
        secrets::hide(self, &record.inputs);
        secrets::hide(self, &record.outputs);
        self.host_keys.adopt(record);
    }

    /// Masks the credentials that the `sandbox` of these inputs takes from our environment.
    pub fn hide_passed_credentials(&self, inputs: &Value) {
        secrets::hide_passed(self, self.read::<Running>(inputs).sandbox.expose());
    }

    pub(super) fn mask(&self, error: Error) -> Error {
        error.reword(|words| self.log.mask(words))
    }

    pub(super) fn abilities(&self, record: &Record) -> Abilities {
        self.kind.abilities(record)
    }

    /// Notes the keys that its hosts have shown, and marks the outputs that hold a secret.
    pub(super) fn complete(&self, record: &mut Record) {
        self.host_keys.record(record, self.ssh());
        secrets::mark_derived(self, record);
    }

    /// Logs what its scripts have printed, now that its secret outputs are known.
    pub fn show_held_output(&self) {
        std::mem::take(&mut *lock(&self.held_output)).into_iter().for_each(|text| self.log.info(text));
    }

    pub fn read<Group: Declared>(&self, inputs: &Value) -> Group {
        Group::from_value(&self.settings(inputs))
    }

    pub fn settings<'v>(&self, inputs: &'v Value) -> Cow<'v, Value> {
        self.ty.settings(inputs)
    }

    pub fn defaults(&self) -> &Value {
        self.ty.traits.defaults.as_ref().unwrap_or(&self.provider.config.defaults)
    }

    pub fn is_remote(&self) -> bool {
        self.ty.is_remote()
    }

    pub fn project(&self) -> &'a Path {
        &self.services.project
    }

    pub fn ssh(&self) -> &'a Pool {
        &self.services.executor.ssh
    }

    pub fn live(&self) -> &'a LiveSet {
        &self.services.live
    }

    /// The command that takes this resource out of the state, for advice.
    pub fn forget_command(&self) -> String {
        self.options.forget_command.replace("NAME", &self.subject.name)
    }

    pub fn policies(&self) -> &[Policy] {
        &self.provider.config.policies
    }

    /// Appends an `event` about this resource to the audit log, if there is one. `details` gives a JSON object.
    pub fn audit(&self, event: &str, details: impl FnOnce() -> serde_json::Value) -> Result<()> {
        let Some(audit) = &self.services.audit else { return Ok(()) };
        let Subject { kind, name, project, stack } = self.subject;
        let mut entry = details();
        entry["event"] = event.into();
        for (key, value) in [("resource", name), ("type", kind), ("project", project), ("stack", stack)] {
            entry[key] = value.as_str().into();
        }
        audit.record(entry, &self.log)
    }
}
