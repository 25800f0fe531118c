//! What a kind may use while it works on one resource.

pub mod attempt;
pub mod audit;
pub mod control_files;
pub mod credentials;
pub mod defaults;
pub mod frame;
pub mod grants;
pub mod host_keys;
pub mod naming;
pub mod options;
pub mod secret_outputs;
pub mod secrets;
pub mod services;

use std::borrow::Cow;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use tokio::time::Instant;
use tokio_util::sync::CancellationToken;

use self::frame::Framing;
use self::host_keys::OwnKeys;
use self::options::Setup;
use self::services::Services;
use crate::config::policy::Policy;
use crate::decide::Subject;
use crate::inputs::RemoteAccess;
use crate::model::error::Result;
use crate::model::schema::{Declared, Schema};
use crate::model::value::Value;
use crate::output::Log;
use crate::support::background::lock;

/// One call about one resource: who it is, where its messages go, and when it must stop.
#[derive(Clone)]
pub struct Scope<'a> {
    /// What the whole process shares.
    pub services: &'a Services,
    /// The defaults and the policies.
    pub setup: &'a Setup,
    /// The inputs and outputs that this resource can have.
    pub schema: &'a Schema,
    /// What surrounds its inputs, if they are a package's.
    pub frame: Option<&'a dyn Framing>,
    /// Which resource it is.
    pub subject: Subject,
    /// What tells it from every other resource of the deployment.
    pub address: String,
    /// The same, less its type, so that it stays when that changes.
    pub key: String,
    /// Its messages, which are masked on the way in.
    pub log: Log,
    /// The keys by which its hosts are recognised.
    pub(super) host_keys: Arc<OwnKeys>,
    /// What a package's scripts have printed, while its `read` may still bring a secret that is in there.
    pub(super) held_output: Arc<Mutex<Vec<String>>>,
    /// Fires when the deployment is cancelled.
    pub(super) stop: CancellationToken,
    /// The engine's `customTimeouts`: when it ends, and how long it was.
    pub(super) deadline: Option<(Instant, Duration)>,
    /// Whether a step that has yet to run may write this resource's local files, so that a missing
    /// one is only unknown.
    pub files_may_come: bool,
    /// Whether the user has asked for it to be replaced, whatever has changed.
    pub(super) must_replace: bool,
}

impl Scope<'_> {
    /// The same call, for a `read` that is expected to find nothing, and whose complaints would only confuse.
    pub(super) fn with_quiet_log(&self) -> Self {
        Scope { log: self.log.quiet(), ..self.clone() }
    }

    /// Records among `outputs` the keys that its hosts have shown.
    pub(super) fn record_host_keys(&self, outputs: &mut Value) {
        self.host_keys.record(outputs, &self.services.executor.ssh);
    }

    /// Logs what its scripts have printed, now that its secret outputs are known.
    pub fn show_held_output(&self) {
        std::mem::take(&mut *lock(&self.held_output)).into_iter().for_each(|text| self.log.info(text));
    }

    /// Reads a group of inputs from the [settings](Scope::settings).
    pub fn read<Group: Declared>(&self, inputs: &Value) -> Group {
        Group::from_value(&self.settings(inputs))
    }

    /// `inputs` with those that the schema implies, or what the frame makes of them.
    pub fn settings<'v>(&self, inputs: &'v Value) -> Cow<'v, Value> {
        match self.frame {
            Some(frame) => Cow::Owned(frame.settings(inputs)),
            None if self.schema.implied.is_null() => Cow::Borrowed(inputs),
            None => {
                let mut all = inputs.clone();
                overlay(&mut all, &self.schema.implied);
                Cow::Owned(all)
            }
        }
    }

    /// What is merged into its inputs.
    pub fn defaults(&self) -> &Value {
        self.frame.map_or(&self.setup.defaults, Framing::defaults)
    }

    /// Whether the resource is on another machine.
    pub fn is_remote(&self) -> bool {
        self.schema.declares(RemoteAccess::CONNECTION)
    }

    /// The command that takes this resource out of the state, for advice.
    pub fn forget_command(&self) -> String {
        self.setup.terms.forget_command.replace("NAME", &self.subject.name)
    }

    /// The policies, all of which apply.
    pub fn policies(&self) -> &[Policy] {
        &self.setup.policies
    }

    /// Appends an `event` about this resource to the audit log, if there is one. `details` gives a JSON object.
    pub fn audit(&self, event: &str, details: impl FnOnce() -> serde_json::Value) -> Result<()> {
        let Some(audit) = &self.services.audit else { return Ok(()) };
        let Subject { kind, name, project, stack } = &self.subject;
        let mut entry = details();
        entry["event"] = event.into();
        for (key, value) in [("resource", name), ("type", kind), ("project", project), ("stack", stack)] {
            entry[key] = value.as_str().into();
        }
        audit.record(entry, &self.log)
    }
}

/// Sets each of `implied` in `values`, key by key where both hold a map.
fn overlay(values: &mut Value, implied: &Value) {
    for (key, value) in implied.entries() {
        let mut own = values.take(key);
        match (own.plain(), value.plain()) {
            (Value::Map(_), Value::Map(_)) => overlay(&mut own, value),
            (Value::Unknown, _) => {}
            _ => own = value.clone(),
        }
        values.set(key, own);
    }
}
