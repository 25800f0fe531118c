//! `import`: adopts a thing that exists already, without running `create`.

use heck::ToShoutySnakeCase;
use serde_json::json;

use super::file::{FileResource, ResourceFile};
use super::planner::outputs::Handovers;
use super::run::{Labels, Session};
use crate::frontends::cli::arguments::ImportArgs;
use crate::frontends::cli::render;
use crate::inputs::Naming;
use crate::model::error::{Context, Result, bail, error, suggest};
use crate::model::value::{Secrecy, Value};
use crate::provider::{NameSource, Pass, Record, Registered, Resource, Sameness, generated_name};

impl Session<'_> {
    /// Records the thing under a name that the state doesn't have yet.
    pub async fn import(
        &mut self,
        ImportArgs { name, id, kind: token }: &ImportArgs,
        file: &ResourceFile<'_>,
    ) -> Result<()> {
        if self.state.entries.values().any(|entry| entry.name == *name && !entry.replaced) {
            bail!(
                "the state has {name} already. To adopt another thing in its place, first run: wasmcmd forget {name}"
            );
        }
        let wanted = file.resources.iter().find(|each| each.name == *name);
        let kind = match (wanted, token) {
            (Some(wanted), _) => wanted.kind,
            (None, Some(token)) => self.kinds.named(token).context(|| "--type")?,
            (None, None) => {
                let known = suggest(name, file.resources.iter().map(|each| each.name.as_str()));
                bail!("the file has no `{name}`. Add it, or name a package's type with --type. {known}")
            }
        };
        let mut handed = Handovers::new();
        for (id, entry) in self.state.entries.iter().filter(|(_, entry)| !entry.replaced) {
            if wanted.iter().flat_map(|wanted| &wanted.references).any(|each| each.output.resource == entry.name) {
                handed.insert(entry.name.clone(), self.handed_now(*id)?);
            }
        }
        let given =
            wanted.map(|wanted| self.wired_inputs(&file.document, wanted, &handed)).transpose()?.unwrap_or_default();
        let adopt = async |resource: Resource<'_>| match wanted {
            _ if resource.reads_its_inputs() => read_in(&resource, id.as_deref(), &given).await,
            Some(wanted) => self.take_on_trust(&resource, id.as_deref(), wanted, &given, file).await,
            None => bail!("only a package's resource can be read from the thing. Add this one to the file first"),
        };
        let (inputs, record) = self.on(name, kind, adopt).await.context(|| name)?;
        self.refuse_second_owner(name, kind, &record)?;

        let protect = wanted.is_some_and(|wanted| wanted.options.protect);
        let (generated_name, imported) = (generated_name(&inputs).is_some(), kind.kind.frame().is_some());
        let entry = self.entry(Labels { name, generated_name, protect, imported }, kind, &record)?;
        self.keep_packages([kind].into_iter())?;
        self.state.finish(vec![(self.state.next_id(), Some(entry))])?;
        let (token, outputs) = (token.as_deref().unwrap_or(kind.schema.token()), render::outputs_json(kind, &record));
        let code = as_yaml(name, token, kind, &inputs);
        self.console.line(match (kind.kind.frame(), wanted) {
            (None, _) => format!("Imported {name}. Its inputs were not compared with the thing."),
            (_, None) => format!("Imported {name}. Put this under `resources` before the next apply:\n{code}"),
            _ => format!("Imported {name}. With this under `resources`, nothing changes:\n{code}"),
        });
        self.note("resources", || json!({"name": name, "type": kind.schema.token(), "action": "import", "status": "done", "outputs": outputs}));
        self.state.close(|_| 0)
    }

    /// Records the file's inputs for a thing that can't tell its own.
    async fn take_on_trust(
        &self,
        resource: &Resource<'_>,
        id: Option<&str>,
        wanted: &FileResource<'_>,
        given: &Value,
        file: &ResourceFile<'_>,
    ) -> Result<(Value, Record)> {
        let (named, blank) = resource
            .import(id.unwrap_or(&wanted.name), &Value::Null)
            .await?
            .ok_or_else(|| error!("there is no such thing"))?;
        let checked = resource
            .check(&self.kinds.built_in, given.clone(), &NameSource::default().unless_generated_in(&named))
            .await;
        let inputs = checked.map_err(|mistakes| file.document.blame_all(&wanted.inputs_path(), &mistakes))?;
        if id.is_none() && generated_name(&inputs).is_some() {
            bail!("it has `autoName`, so give the thing's present name as its id");
        }
        if id.is_some_and(|id| inputs[Naming::NAME].as_str().is_some_and(|name| name != id)) {
            bail!(
                "the id is not the `name` that the file gives it, so its commands would act on another thing. Make them agree"
            );
        }
        let decision = resource.diff(&blank, &inputs, &[]).await?;
        resource.update(&blank, &inputs, &decision, Pass::Real).await.map(|record| (inputs, record))
    }

    /// Two resources for one thing would each delete the other's.
    fn refuse_second_owner(&self, name: &str, kind: &Registered, record: &Record) -> Result<()> {
        let own = self.quiet(name, kind).identity(record);
        for (id, entry) in self.state.entries.iter().filter(|(_, entry)| entry.kind == kind.schema.token()) {
            let other = self.identity(*id)?;
            let sameness = own.compare(&other);
            // An import may not find out every input, so one id in one place is enough.
            let has_same_id =
                sameness == Sameness::Unknown && kind.kind.frame().is_some() && own.has_location_of(&other);
            if sameness == Sameness::Same || has_same_id {
                bail!("the state has this thing already, as {0}. To rename that, use `aliases: [{0}]`", entry.name);
            }
        }
        Ok(())
    }
}

/// Has a package's `read` find the thing. The inputs that the file `gives` may hold its id.
async fn read_in(resource: &Resource<'_>, id: Option<&str>, gives: &Value) -> Result<(Value, Record)> {
    let id = id
        .map(String::from)
        .or_else(|| resource.id_of(&Record::new(gives.clone())))
        .ok_or_else(|| error!("give the thing's id after its name"))?;
    resource.import(&id, gives).await?.ok_or_else(|| error!("`read` says that there is no thing with the id {id}"))
}

/// The resource as the file would have it. JSON is YAML too, and keeps any text as it is.
fn as_yaml(name: &str, token: &str, kind: &Registered, inputs: &Value) -> String {
    let fields = kind.schema.inputs.fields.iter().filter(|field| field.is.package_defined);
    let lines = fields.filter_map(|field| match &inputs[&field.name] {
        Value::Null if field.is.required => {
            Some(format!("      # Add `{}`. It is required, and `read` doesn't tell it", field.name))
        }
        value if value.is_null() || Some(value.plain()) == field.default.as_ref() => None,
        value if value.has_secret() => {
            Some(format!("      {}: {{ $secretEnv: {} }}", field.name, field.name.to_shouty_snake_case()))
        }
        value => Some(format!("      {}: {}", field.name, value.to_json(Secrecy::Hide))),
    });
    let head = format!("  {}:\n    type: {token}\n    properties:", json!(name));
    [head].into_iter().chain(lines).collect::<Vec<_>>().join("\n")
}
