//! What the steps of one run share: the state, its records, and the report.

use serde_json::Value as Json;

use super::console::Console;
use super::record_codec::RecordCodec;
use super::state::{Entry, State};
use crate::error::{Result, error};
use crate::lifecycle::{Record, Registered, Registry, Resource, Services, Setup, Subject};
use crate::schema::Role;

/// One run of `plan`, `apply`, `refresh` or `destroy`.
pub struct Session<'a> {
    /// What the lifecycle shares among resources.
    pub services: &'a Services,
    /// The file's defaults, and the policies.
    pub setup: &'a Setup,
    /// The kinds of resource.
    pub registry: &'a Registry,
    /// The open state.
    pub state: State,
    /// Turns its entries into records and back.
    pub codec: RecordCodec<'a>,
    /// Where text for a person goes.
    pub console: Console,
    /// What `--json` prints.
    pub report: Option<&'a mut Json>,
}

impl<'a> Session<'a> {
    /// Adds an item to one of the lists of the JSON report, if there is a report.
    pub fn note(&mut self, list: &str, item: impl FnOnce() -> Json) {
        if let Some(items) = self.report.as_mut().and_then(|report| report[list].as_array_mut()) {
            items.push(item());
        }
    }

    /// Runs `work` on a resource, and shows its log meanwhile.
    pub async fn on<T>(&self, name: &str, kind: &Registered, work: impl AsyncFnOnce(Resource<'_>) -> T) -> T {
        let project = self.services.project.file_name().unwrap_or_default().to_string_lossy().into_owned();
        let subject = Subject { kind: kind.schema.token().into(), name: name.into(), project, stack: "default".into() };
        let resource = |log| Resource::new(self.services, self.setup, kind, subject, log);
        self.console.follow(name, async |log| work(resource(log)).await).await
    }

    /// The kind and the record of the state's entry `id`.
    pub fn record(&self, id: usize) -> Result<(&'a Registered, Record)> {
        let entry = &self.state.entries[&id];
        let kind = self.registry.find(Role::Resource, &entry.kind).ok_or_else(|| {
            error!("the state gives {} the unknown type `{}`. Upgrade wasmcmd", entry.name, entry.kind)
        })?;
        Ok((kind, self.codec.decode(&kind.schema, &serde_json::from_str(entry.outputs.get())?)))
    }

    /// The entry that stores `record`.
    pub fn entry(&self, name: &str, kind: &Registered, record: &Record, generated_name: bool) -> Result<Entry> {
        let outputs = serde_json::value::to_raw_value(&self.codec.encode(kind, record))?;
        Ok(Entry { name: name.into(), kind: kind.schema.token().into(), replaced: false, generated_name, outputs })
    }
}
