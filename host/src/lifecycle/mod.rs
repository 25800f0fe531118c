//! Check, diff, create, update, read and delete, for every kind of resource and both front ends.
//!
//! A resource's outputs, its *record*, hold the inputs that are in force. Diff, read and delete
//! take their settings from there.

mod archive_hash;
mod attempt;
mod audited;
mod check;
mod command;
mod copy;
mod deciders;
mod defaults;
mod diff;
mod failure;
mod files;
mod grants;
mod root;
mod saved_case;
mod script_runner;
mod step;

use std::path::PathBuf;
use std::sync::Mutex;
use std::time::Duration;

use tokio::time::Instant;
use tokio_util::sync::CancellationToken;

pub use self::check::{NameMode, Naming, is_generated};
pub use self::diff::{Decision, complete_record, shares_name};
pub use self::failure::{describe_denial, describe_status, suggested_grant};
pub use self::grants::{add_grants, write_grants};
pub use crate::decide::Subject;
use crate::error::{Error, Result};
use crate::exec::Executor;
use crate::plugin::Plugins;
use crate::policy::Policy;
use crate::report::audit::Audit;
use crate::report::{Log, lock};
use crate::schema::resources::Kind;
use crate::value::Value;

/// Marks a record that was adopted, and has no inputs yet.
const IMPORTED_KEY: &str = "__imported";

/// What all resources of one process share.
#[derive(Default)]
pub struct Host {
    pub project: PathBuf,
    pub plugins: Plugins,
    pub executor: Executor,
    pub audit: Option<Audit>,
    /// Where to save a diff that fails, as a case for `plugin test`.
    pub case_folder: Option<PathBuf>,
    pub delete_unreachable: bool,
    stop: Mutex<CancellationToken>,
    /// The remote paths that copies wrote in this run, which a later delete must leave alone.
    copied: Mutex<std::collections::HashSet<(String, String)>>,
}

impl Host {
    /// With the settings that the environment gives.
    pub fn new(project: PathBuf, audit: Option<PathBuf>) -> Result<Host> {
        let path = |name: &str| std::env::var_os(name).filter(|path| !path.is_empty()).map(PathBuf::from);
        Ok(Host {
            project,
            audit: audit.or_else(|| path("WASMCMD_AUDIT")).map(|path| Audit::open(&path)).transpose()?,
            case_folder: path("WASMCMD_SAVE_CASES"),
            delete_unreachable: std::env::var("WASMCMD_DELETE_UNREACHABLE")
                .is_ok_and(|value| value == "true" || value == "1"),
            ..Host::default()
        })
    }

    /// Ends every command, and starts no more until [`Host::resume`].
    pub fn cancel(&self) {
        lock(&self.stop).cancel();
    }

    pub fn is_cancelled(&self) -> bool {
        lock(&self.stop).is_cancelled()
    }

    /// Begins another deployment in the same process.
    pub fn resume(&self) {
        if self.is_cancelled() {
            *lock(&self.stop) = CancellationToken::new();
            lock(&self.copied).clear();
        }
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Dialect {
    #[default]
    Native,
    /// Under the name `command`: pulumi-command's keys and defaults.
    Upstream,
}

/// The provider's configuration, or the `defaults` of `wasmcmd.yaml`, and the policies.
#[derive(Default)]
pub struct Setup {
    pub dialect: Dialect,
    pub defaults: Value,
    pub policies: Vec<Policy>,
    /// Assets arrive with Pulumi's hashes, which for a file is its SHA-256.
    pub assets_are_hashed: bool,
}

/// One resource, for the length of one call.
pub struct Resource<'a> {
    host: &'a Host,
    setup: &'a Setup,
    subject: Subject,
    log: Log,
    stop: CancellationToken,
    /// The engine's `customTimeouts`: when it ends, and how long it was.
    deadline: Option<(Instant, Duration)>,
}

impl<'a> Resource<'a> {
    pub fn new(host: &'a Host, setup: &'a Setup, subject: Subject, log: Log) -> Self {
        Resource { host, setup, subject, log, stop: lock(&host.stop).clone(), deadline: None }
    }

    pub fn with_timeout(self, timeout: Option<Duration>) -> Self {
        Resource { deadline: timeout.map(|timeout| (Instant::now() + timeout, timeout)), ..self }
    }

    pub fn kind(&self) -> Kind {
        self.subject.kind
    }

    pub fn log(&self) -> &Log {
        &self.log
    }

    fn is_native(&self) -> bool {
        self.setup.dialect == Dialect::Native
    }

    /// Runs `work` with the secrets of `values` masked in its log and its error.
    async fn masking<T>(&self, values: &[&Value], work: impl Future<Output = Result<T>>) -> Result<T> {
        values.iter().for_each(|values| self.log.secrets().learn(values));
        work.await.map_err(|error| Error(self.log.mask(&error.0)))
    }

    /// Returns the record.
    pub async fn create(&self, inputs: &Value, preview: bool) -> Result<Value> {
        let record = self.in_force(inputs);
        if self.kind().is_copy() {
            return self.masking(&[inputs], Box::pin(self.copy(record, &Value::Null, preview))).await;
        }
        self.masking(&[inputs], self.create_command(record, preview)).await
    }

    /// Carries out a decision of `keep`, `save` or `update`, and returns the new record.
    pub async fn update(&self, old: &Value, inputs: &Value, decision: &Decision, preview: bool) -> Result<Value> {
        self.masking(&[old, inputs], self.apply(old, inputs, decision, preview)).await
    }

    /// The record with any drift in it, or `None` if the thing is gone.
    pub async fn read(&self, record: &Value) -> Result<Option<Value>> {
        let work = async {
            if self.kind().is_copy() {
                Box::pin(self.read_copy(record)).await.map(Some)
            } else {
                self.read_command(record).await
            }
        };
        let fresh = self.masking(&[record], work).await?;
        if let Some(drift) = fresh.as_ref().map(|fresh| &fresh["drift"]).filter(|drift| !drift.is_null()) {
            let shown = drift.as_str().filter(|_| !drift.is_secret() && record["logging"].as_str() != Some("none"));
            self.log.info(shown.map_or("it has drifted".into(), |now| {
                format!("it has drifted: {}", &now[..now.floor_char_boundary(2000)])
            }));
        }
        Ok(fresh)
    }

    pub async fn delete(&self, record: &Value) -> Result<()> {
        let has_work =
            if self.kind().is_copy() { record["deleteOnDestroy"].is_true() } else { !record["delete"].is_null() };
        let work = async {
            if !has_work || Box::pin(self.may_skip_delete(record)).await? {
                return Ok(());
            }
            if self.kind().is_copy() {
                Box::pin(self.delete_copy(record)).await
            } else {
                self.delete_command(record).await
            }
        };
        self.masking(&[record], work).await
    }

    async fn may_skip_delete(&self, record: &Value) -> Result<bool> {
        if self.kind().is_local() || !(self.host.delete_unreachable || record["deleteUnreachable"].is_true()) {
            return Ok(false);
        }
        let cause = self.host.executor.ssh.why_unreachable(&self.connection(record)?, &self.stop, &self.log).await?;
        cause.iter().for_each(|cause| {
            self.log.warn(format!("nothing was deleted on the host, and the resource is forgotten: {cause}"))
        });
        Ok(cause.is_some())
    }

    /// The function `local:run`. Returns its arguments with its outputs.
    pub async fn invoke(&self, arguments: &Value) -> Result<Value> {
        self.masking(&[arguments], self.run_function(self.in_force(arguments))).await
    }

    /// The inputs and the record of a thing that exists already. Its next diff saves its real inputs.
    pub fn import(&self, id: &str) -> (Value, Value) {
        let (mut inputs, mut record) = (Value::empty_map(), Value::empty_map());
        if !self.kind().is_copy() {
            record = Value::from_iter([("stdout", "".into()), ("stderr", "".into())]);
        }
        if self.is_native() {
            record.set(IMPORTED_KEY, true);
        }
        if self.is_native() && !self.kind().is_copy() {
            // With `autoName`, the thing keeps the name that it was adopted under.
            inputs.set("name", id);
            crate::schema::note_default(&mut inputs, "name");
        }
        (inputs, record)
    }
}
