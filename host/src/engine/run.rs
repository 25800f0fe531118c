//! What the steps of one run share: the state, its records, and the report.

use std::collections::{HashMap, HashSet};

use serde_json::Value as Json;

use super::file::safeguards::Safeguards;
use super::options::RunOptions;
use super::planner::saved_plan::SavedPlan;
use super::state::codec::RecordCodec;
use super::state::{DEFAULT_STACK, Entry, State};
use super::types::{Types, label_of};
use super::withheld::STATE_KEY;
use crate::frontends::cli::console::Console;
use crate::model::error::{Result, bail};
use crate::model::value::Value;
use crate::output::Log;
use crate::provider::{Identity, Record, Registered, Resource, Services, Setup, Subject};

/// One run of `plan`, `apply`, `refresh` or `destroy`.
pub struct Session<'a> {
    /// What the lifecycle shares among resources.
    pub services: &'a Services,
    /// The file's defaults, and the policies.
    pub setup: &'a Setup,
    /// The kinds of resource.
    pub kinds: &'a Types,
    /// The open state.
    pub state: State,
    /// Turns its entries into records and back.
    pub codec: RecordCodec<'a>,
    /// The credentials that the file gives each resource now, by its name.
    pub credentials: HashMap<String, Value>,
    /// For a destroy, what the file has to say against it.
    pub safeguards: Safeguards,
    /// What the flags narrow or force.
    pub choices: RunOptions,
    /// The reviewed plan that it may not go beyond, if there is one.
    pub review: Option<SavedPlan>,
    /// Which step is running, and of how many.
    pub progress: Option<(usize, usize)>,
    /// The names of the things in doubt that this run has warned of.
    pub warned_of: HashSet<String>,
    /// Where text for a person goes.
    pub console: Console,
    /// What `--json` prints.
    pub report: Option<&'a mut Json>,
}

/// What the state keeps of a resource beside its record.
#[derive(Clone, Copy)]
pub struct Labels<'a> {
    /// Its key in the file.
    pub name: &'a str,
    /// Whether its `name` input was generated.
    pub generated_name: bool,
    /// Whether it may not be deleted.
    pub protect: bool,
    /// Whether it was imported, and no apply has yet found it in the file as it is.
    pub imported: bool,
}

impl<'a> Labels<'a> {
    /// The labels that `entry` has.
    pub fn of(entry: &'a Entry) -> Self {
        Labels {
            name: &entry.name,
            generated_name: entry.generated_name,
            protect: entry.protect,
            imported: entry.imported,
        }
    }
}

/// Fails unless the key opens every secret in the state. With another, they would all seem to have changed.
pub fn check_key(state: &State, codec: &RecordCodec<'_>) -> Result<()> {
    for entry in state.entries.values().filter(|entry| entry.sealed) {
        if !codec.opens(&serde_json::from_str(entry.outputs.get())?) {
            let cause = if codec.key.is_some() { "is not the key that they were stored with" } else { "is not set" };
            bail!(
                "the state holds encrypted secrets of {0}, and {STATE_KEY} {cause}, so nothing was run or changed. \
                 Set that key. If it is lost, run: wasmcmd forget {0}",
                entry.name
            );
        }
    }
    Ok(())
}

impl<'a> Session<'a> {
    /// Adds an item to one of the lists of the JSON report, if there is a report.
    pub fn note(&mut self, list: &str, item: impl FnOnce() -> Json) {
        if let Some(items) = self.report.as_mut().and_then(|report| report[list].as_array_mut()) {
            items.push(item());
        }
    }

    /// The resource `name`, whose messages go to `log`.
    pub fn resource<'r>(&self, name: &str, kind: &'r Registered, log: Log) -> Resource<'r>
    where
        'a: 'r,
    {
        let project = self.services.project.file_name().unwrap_or_default().to_string_lossy().into_owned();
        let subject =
            Subject { kind: kind.schema.token().into(), name: name.into(), project, stack: DEFAULT_STACK.into() };
        Resource::new(self.services, self.setup, kind, subject, log)
    }

    /// The identity of the state's entry `id`.
    pub fn identity(&self, id: usize) -> Result<Identity> {
        let (kind, record) = self.record(id)?;
        Ok(self.quiet(&self.state.entries[&id].name, kind).identity(&record))
    }

    /// The resource `name`, for a question that runs nothing and so has nothing to show.
    pub fn quiet<'r>(&self, name: &str, kind: &'r Registered) -> Resource<'r>
    where
        'a: 'r,
    {
        self.resource(name, kind, Log::open().0)
    }

    /// Runs `work` on a resource, and shows its log meanwhile.
    pub async fn on<T>(&self, name: &str, kind: &Registered, work: impl AsyncFnOnce(Resource<'_>) -> T) -> T {
        self.console.follow(name, async |log| work(self.resource(name, kind, log)).await).await
    }

    /// The kind and the record of the state's entry `id`.
    pub fn record(&self, id: usize) -> Result<(&'a Registered, Record)> {
        let entry = &self.state.entries[&id];
        let kind = self.kinds.of(entry)?;
        let record = self.codec.decode(&kind.schema, &serde_json::from_str(entry.outputs.get())?);
        Ok((kind, Record { unsettled: entry.doubt(), ..record }))
    }

    /// The same, with the newest credentials, for a `read` or a `delete`.
    pub fn record_to_use(&self, id: usize) -> Result<(&'a Registered, Record)> {
        let ((kind, record), name) = (self.record(id)?, &self.state.entries[&id].name);
        let current = self.credentials.get(name).unwrap_or(&Value::Null);
        Ok((kind, self.quiet(name, kind).with_newest_credentials(&record, current, &Value::Null)))
    }

    /// Has the state keep the packages of these kinds, before any entry that belongs to one.
    pub fn keep_packages<'k>(&mut self, kinds: impl Iterator<Item = &'k Registered>) -> Result<()> {
        for label in kinds.filter_map(label_of).collect::<std::collections::BTreeSet<_>>() {
            self.state.keep_package(&label, self.kinds.encode(&label, &self.codec)?);
        }
        Ok(())
    }

    /// The entry that stores `record`.
    pub fn entry(&self, labels: Labels<'_>, kind: &Registered, record: &Record) -> Result<Entry> {
        let encoded = self.codec.encode(kind, record);
        Ok(Entry {
            name: labels.name.into(),
            kind: kind.schema.token().into(),
            package: label_of(kind),
            replaced: false,
            generated_name: labels.generated_name,
            protect: labels.protect,
            unsettled: record.unsettled.as_ref().map(ToString::to_string),
            written: None,
            imported: labels.imported,
            sealed: encoded.is_sealed,
            outputs: serde_json::value::to_raw_value(&encoded.json)?,
        })
    }
}
