//! Import: makes a record for a thing that exists already.

use super::kind::Lookup;
use super::record::{Import, Record};
use super::scope::naming::set_generated_name;
use super::scope::{Scope, defaults};
use super::{Provider, Resource, recovery};
use crate::inputs::{Naming, RemoteAccess};
use crate::model::schema::{Completeness, conform, inputs_of};
use crate::model::{Cause, Result, Value, bail};

pub enum ImportRequest<'a> {
    /// The thing with this `id`. Of the inputs that are `given`, if any are, only the way to its host is used.
    Id { id: &'a str, given: &'a Value },
    /// The thing whose id a killed create had `written`. `attempt` is that create's record.
    Written { attempt: &'a Record, written: &'a Value },
}

pub struct Imported {
    /// The inputs that a program would give for the thing, as far as they are known.
    pub inputs: Value,
    pub record: Record,
}

impl Provider {
    /// `None` if there is no such thing.
    pub async fn import(&self, resource: &Resource, request: ImportRequest<'_>) -> Result<Option<Imported>> {
        tracing::debug!(resource = resource.subject.name, "import");
        let scope = &Scope::new(self, resource);
        match request {
            ImportRequest::Id { id, .. } if id.trim().is_empty() => {
                bail!("an id can't be empty. Give the id of the thing to import")
            }
            ImportRequest::Id { id, given } if scope.ty.traits.has_ids => {
                find(scope, id, given).await.map_err(|error| scope.mask(error))
            }
            ImportRequest::Id { id, .. } => Ok(Some(take_on_trust(scope, id))),
            ImportRequest::Written { attempt, written } => {
                let record = recovery::with_written_id(scope, attempt, written).await;
                Ok(record.map(|record| Imported { inputs: Value::Null, record }))
            }
        }
    }
}

/// The import of a thing that can't tell its inputs. The next plan takes them from the program.
fn take_on_trust(scope: &Scope<'_>, id: &str) -> Imported {
    let mut inputs = Value::empty_map();
    if scope.schema.declares(Naming::NAME) {
        // With `autoName`, the thing keeps the name that it was adopted under.
        set_generated_name(&mut inputs, id.into());
    }
    let mut record = scope.ty.with_blank_outputs(Record::new(Value::empty_map()));
    record.private.import = Some(Import::Blind);
    Imported { inputs, record }
}

async fn find(scope: &Scope<'_>, id: &str, given: &Value) -> Result<Option<Imported>> {
    let object = &scope.schema.inputs;
    let is_access =
        |key: &str| [RemoteAccess::CONNECTION, RemoteAccess::SUDO].contains(&key) && scope.schema.declares(key);
    let mut inputs: Value =
        given.entries().filter(|(key, _)| is_access(key)).map(|(key, value)| (key, value.clone())).collect();
    defaults::merge(object, &mut inputs, scope.defaults());
    // This completes the connection. The inputs that it misses are those that `read` is to find.
    let mistakes = conform(object, &mut inputs, Completeness::Whole);
    if let Some(mistake) = mistakes.into_iter().find(|mistake| is_access(mistake.path.top())) {
        return Err(mistake.into());
    }
    let mut record = Record::new(inputs_of(object, &inputs));
    scope.take_in(&record);
    match scope.kind.import(scope, Lookup::Id(id), &mut record).await {
        Err(error) if matches!(error.cause(), Cause::Gone) => return Ok(None),
        found => found?,
    }
    record.private.import = Some(Import::Read);
    scope.complete(&mut record);
    let own = record.inputs.entries().filter(|(key, _)| !is_access(key));
    Ok(Some(Imported { inputs: own.map(|(key, value)| (key, value.clone())).collect(), record }))
}
