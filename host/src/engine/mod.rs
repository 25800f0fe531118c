//! What the command line has in the place of an outside engine. It prints nothing: an [`Observer`] is told what
//! happens.
//!
//! A run reads a [file](file) and opens a [state](state). The [planner](planner) compares the two, and the
//! [applier](applier) carries out the steps. Each asks the [`Provider`] about one resource at a time.

pub mod applier;
pub mod events;
pub mod failures;
pub mod file;
pub mod import;
pub mod options;
pub mod planner;
pub mod recovery;
pub mod refresh;
pub mod state;
pub mod step;
#[cfg(test)]
mod tests;
pub mod types;
pub mod withheld;

use std::collections::HashMap;
use std::sync::Arc;

use self::events::Observer;
use self::file::safeguards::Safeguards;
use self::options::RunOptions;
use self::state::codec::RecordCodec;
use self::state::{Entry, Labels};
use self::types::Types;
use crate::model::{Result, Value};
use crate::output::Log;
use crate::provider::{FrontendOptions, Identity, Provider, Record, Resource, ResourceType};

/// What the planner and the applier share in one run. None of it changes.
pub struct Engine<'a> {
    pub provider: &'a Provider,
    pub types: &'a Types,
    pub codec: RecordCodec<'a>,
    pub options: RunOptions,
    /// The names of the project and the stack, as commands and deciders are told them.
    pub project: &'a str,
    pub stack: &'a str,
    /// The credentials that the file gives each resource now, by its name.
    pub credentials: HashMap<String, Value>,
    /// For a destroy, what the file has to say against it.
    pub safeguards: Safeguards,
    pub observer: &'a dyn Observer,
}

pub fn frontend_options() -> FrontendOptions {
    FrontendOptions {
        shows_outlines: true,
        forget_command: "wasmcmd forget NAME",
        learn_advice: "run `wasmcmd apply --learn`",
        ..FrontendOptions::default()
    }
}

impl Engine<'_> {
    pub fn quiet(&self, name: &str, ty: &Arc<ResourceType>) -> Resource {
        let credentials = self.credentials.get(name).cloned().unwrap_or_default();
        Resource { credentials, ..Resource::new(ty, name, self.project, self.stack, Log::open().0) }
    }

    /// Runs `work` on the resource `name`, while the observer follows its log.
    pub async fn on<T>(&self, name: &str, ty: &Arc<ResourceType>, work: impl AsyncFnOnce(&Resource) -> T) -> T {
        let (log, messages) = Log::open();
        let resource = Resource { log, ..self.quiet(name, ty) };
        tokio::join!(async move { work(&resource).await }, self.observer.follow(name, messages)).0
    }

    pub fn record(&self, entry: &Entry) -> Result<(&Arc<ResourceType>, Record)> {
        let ty = self.types.of(entry)?;
        let record = self.codec.decode(&ty.schema, &serde_json::from_str(entry.outputs.get())?);
        Ok((ty, record.with_interrupted(entry.interrupted.clone())))
    }

    pub fn entry(&self, labels: Labels<'_>, ty: &ResourceType, record: &Record) -> Result<Entry> {
        let encoded = self.codec.encode(ty, record);
        Ok(Entry {
            name: labels.name.into(),
            kind: ty.schema.token().into(),
            package: ty.traits.package.clone(),
            replaced: false,
            generated_name: labels.generated_name,
            protect: labels.protect,
            interrupted: record.private.interrupted.clone(),
            written: None,
            imported: labels.imported,
            sealed: encoded.is_sealed,
            outputs: serde_json::value::to_raw_value(&encoded.json)?,
        })
    }

    pub fn identity(&self, entry: &Entry) -> Result<Identity> {
        let (ty, record) = self.record(entry)?;
        Ok(self.provider.identify(&self.quiet(&entry.name, ty), &record))
    }

    pub fn identity_of_new(&self, name: &str, ty: &Arc<ResourceType>, inputs: &Value) -> Identity {
        self.provider.identify(&self.quiet(name, ty), &ty.new_record(inputs))
    }
}
