//! `import`: adopts a thing that exists already, without running `create`.

use std::sync::Arc;

use super::Engine;
use super::file::{FileResource, ResourceFile};
use super::planner::outputs;
use super::state::{Labels, State};
use crate::config::yaml::Document;
use crate::inputs::Naming;
use crate::model::{Context, Result, Value, bail, error, suggest};
use crate::provider::{
    ApplyRequest, CheckRequest, ImportRequest, Imported, Mode, NameSource, PlanRequest, Provider, Record, Resource,
    ResourceType, Sameness, UpdateRequest, generated_name,
};

#[derive(Clone, Copy)]
pub struct Target<'a> {
    /// A key that the state doesn't have yet.
    pub name: &'a str,
    pub id: Option<&'a str>,
    /// Its `type`, if the file doesn't have it yet.
    pub token: Option<&'a str>,
}

/// Records the thing. Returns its type, and what was found.
pub async fn import(
    engine: &Engine<'_>,
    state: &mut State,
    file: &ResourceFile,
    Target { name, id, token }: Target<'_>,
) -> Result<(Arc<ResourceType>, Imported)> {
    if state.current().any(|(_, entry)| entry.name == name) {
        bail!("the state has {name} already. To adopt another thing in its place, first run: wasmcmd forget {name}");
    }
    let wanted = file.resources.iter().find(|each| each.name == name);
    let ty = match (wanted, token) {
        (Some(wanted), _) => &wanted.ty,
        (None, Some(token)) => engine.types.named(token).context(|| "--type")?,
        (None, None) => {
            let known = suggest(name, file.resources.iter().map(|each| each.name.as_str()));
            bail!("the file has no `{name}`. Add it, or name a package's type with --type. {known}")
        }
    };
    let given = wanted.map(|wanted| outputs::inputs_now(engine, state, &file.document, wanted)).transpose()?;
    let given = given.unwrap_or_default();
    let adopt = async |resource: &Resource| match wanted {
        _ if ty.traits.has_ids => read_in(engine.provider, resource, id, given).await,
        Some(wanted) => take_on_trust(engine.provider, resource, id, given, wanted, &file.document).await,
        None => bail!("only a package's resource can be read from the thing. Add this one to the file first"),
    };
    let found = engine.on(name, ty, adopt).await.context(|| name)?;
    refuse_second_owner(engine, state, &engine.quiet(name, ty), &found.record)?;

    let protect = wanted.is_some_and(|wanted| wanted.options.protect);
    let generated_name = generated_name(&found.inputs).is_some();
    let entry =
        engine.entry(Labels { name, generated_name, protect, imported: ty.traits.has_ids }, ty, &found.record)?;
    engine.types.store([ty].into_iter(), state, &engine.codec)?;
    state.finish(vec![(state.next_id(), Some(entry))])?;
    Ok((ty.clone(), found))
}

/// Has `read` find the thing. The inputs that are `given` in the file may hold its id.
async fn read_in(provider: &Provider, resource: &Resource, id: Option<&str>, given: Value) -> Result<Imported> {
    let id = id.map(String::from).or_else(|| resource.ty.abilities(&Record::new(given.clone())).id);
    let id = id.ok_or_else(|| error!("give the thing's id after its name"))?;
    let found = provider.import(resource, ImportRequest::Id { id: &id, given: &given }).await?;
    found.ok_or_else(|| error!("`read` says that there is no thing with the id {id}"))
}

/// Records the file's inputs for a thing that can't tell its own.
async fn take_on_trust(
    provider: &Provider,
    resource: &Resource,
    id: Option<&str>,
    given: Value,
    wanted: &FileResource,
    document: &Document,
) -> Result<Imported> {
    let request = ImportRequest::Id { id: id.unwrap_or(&wanted.name), given: &Value::Null };
    let blank = provider.import(resource, request).await?.ok_or_else(|| error!("there is no such thing"))?;
    let name = NameSource::default().unless_generated_in(&blank.inputs);
    let checked = provider.check(resource, CheckRequest { inputs: given, name, files_may_come: false }).await;
    let inputs = checked.map_err(|mistakes| document.blame_all(&wanted.inputs_at, &mistakes))?;
    if id.is_none() && generated_name(&inputs).is_some() {
        bail!("it has `autoName`, so give the thing's present name as its id");
    }
    if id.is_some_and(|id| inputs[Naming::NAME].as_str().is_some_and(|name| name != id)) {
        bail!(
            "the id is not the `name` that the file gives it, so its commands would act on another thing. Make them agree"
        );
    }
    let plan = provider.plan(resource, PlanRequest::Update(UpdateRequest::new(&blank.record, inputs))).await?;
    let applied = provider.apply(resource, ApplyRequest::new(&plan, Some(&blank.record), Mode::Real)).await;
    Ok(Imported { record: applied.map_err(|failure| failure.error)?.into_record()?, inputs: plan.inputs })
}

/// Two resources for one thing would each delete the other's.
fn refuse_second_owner(engine: &Engine<'_>, state: &State, resource: &Resource, record: &Record) -> Result<()> {
    let own = engine.provider.identify(resource, record);
    for entry in state.entries.values().filter(|entry| entry.kind == resource.ty.schema.token()) {
        let other = engine.identity(entry)?;
        let sameness = own.compare(&other);
        // An import may not find out every input, so one id in one place is enough.
        let has_same_id = sameness == Sameness::Unknown && resource.ty.traits.has_ids && own.has_location_of(&other);
        if sameness == Sameness::Same || has_same_id {
            bail!("the state has this thing already, as {0}. To rename that, use `aliases: [{0}]`", entry.name);
        }
    }
    Ok(())
}
