//! What the steps of one run share: the state, its records, and the report.

use serde_json::Value as Json;

use super::console::Console;
use super::state::{Entry, State};
use super::vault::Vault;
use crate::error::{Result, error};
use crate::lifecycle::{Host, Resource, Setup, Subject};
use crate::schema::resources::Kind;
use crate::value::Value;

pub struct Session<'a> {
    pub host: &'a Host,
    pub setup: &'a Setup,
    pub state: State,
    pub vault: Vault<'a>,
    pub console: Console,
    /// What `--json` prints.
    pub report: Option<&'a mut Json>,
}

impl Session<'_> {
    pub fn note(&mut self, list: &str, item: impl FnOnce() -> Json) {
        if let Some(items) = self.report.as_mut().and_then(|report| report[list].as_array_mut()) {
            items.push(item());
        }
    }

    pub async fn on<T>(&self, name: &str, kind: Kind, work: impl AsyncFnOnce(Resource<'_>) -> T) -> T {
        let project = self.host.project.file_name().unwrap_or_default().to_string_lossy().into_owned();
        let subject = Subject { kind, name: name.into(), project, stack: "default".into() };
        self.console.follow(name, async |log| work(Resource::new(self.host, self.setup, subject, log)).await).await
    }

    pub fn record(&self, id: usize) -> Result<(Kind, Value)> {
        let entry = &self.state.entries[&id];
        let kind = Kind::from_token(&entry.kind).ok_or_else(|| {
            error!("the state gives {} the unknown type `{}`. Upgrade wasmcmd", entry.name, entry.kind)
        })?;
        Ok((kind, self.vault.open(&serde_json::from_str(entry.outputs.get())?)))
    }

    pub fn entry(&self, name: &str, kind: Kind, record: &Value, generated_name: bool) -> Result<Option<Entry>> {
        let outputs = serde_json::value::to_raw_value(&self.vault.seal(kind, record))?;
        Ok(Some(Entry { name: name.into(), kind: kind.token().into(), replaced: false, generated_name, outputs }))
    }
}
