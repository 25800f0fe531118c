//! Reads `wasmcmd.yaml`.

use std::collections::{BTreeSet, HashMap};

use wasmcmd_sandbox::paths;

use crate::error::{Result, bail, error, suggest};
use crate::inputs::defaults_object;
use crate::kinds;
use crate::lifecycle::{Registered, Registry};
use crate::policy::Policy;
use crate::report::door;
use crate::schema::{Completeness, Declared, Input, Role, Type, conform};
use crate::value::{Asset, Content, Path, Secret, Value};
use crate::yaml::{Document, Node};

/// The key of a map that stands for the secret in a variable.
pub const SECRET_KEY: &str = "$secretEnv";

/// What a resource in `wasmcmd.yaml` takes beside its inputs. Pulumi has options of the same names.
#[derive(Clone, Declared)]
#[declared(token = "index:Options")]
pub struct ResourceOptions {
    /// The keys that it had before. It takes over the resource that the state has under one, and nothing runs.
    pub aliases: Vec<String>,
    /// Refuse to delete or replace it. To delete it after all, first apply it without this.
    #[field(default = false)]
    pub protect: bool,
}

/// One resource of the file.
pub struct FileResource<'a> {
    /// Its key under `resources`.
    pub name: String,
    /// What its `type` names.
    pub kind: &'a Registered,
    /// With secrets read, and not yet checked.
    pub inputs: Value,
    /// Its `aliases` and `protect`.
    pub options: ResourceOptions,
}

/// The whole file.
pub struct ResourceFile<'a> {
    /// Kept so that a later mistake can be given its line.
    pub document: Document,
    /// Its checked `defaults`.
    pub defaults: Value,
    /// In the file's order, which is the order in which they run.
    pub resources: Vec<FileResource<'a>>,
    /// The variables that `$secretEnv` names.
    pub secret_names: BTreeSet<String>,
}

/// Where a resource is in the file.
pub fn resource_path(name: &str) -> Path {
    Path::of("resources").key(name)
}

impl<'a> ResourceFile<'a> {
    /// Reads the file, and the variables that its `$secretEnv` name, as far as the policies allow.
    pub fn read(path: &std::path::Path, registry: &'a Registry, policies: &[Policy]) -> Result<Self> {
        if !policies.is_empty() {
            refuse_link_out(path)?;
        }
        let document = Document::read(path)?;
        let root = Path::default();
        let keys =
            document.root.entries().ok_or_else(|| document.error(&root, "expected a map with the key `resources`"))?;
        // Keys that start with `x-` are a place for anchors.
        if let Some((key, _)) =
            { keys }.find(|(key, _)| !["defaults", "resources", "$schema"].contains(key) && !key.starts_with("x-"))
        {
            return Err(
                document.error(&root.key(key), format!("unknown key. {}", suggest(key, ["defaults", "resources"])))
            );
        }
        // A file that was cut short must not read as "delete everything".
        let resources = document
            .root
            .get("resources")
            .ok_or_else(|| document.error(&root, "`resources` is missing. For none, write `resources: {}`"))?;
        if resources.is_blank() {
            let reason =
                "there is nothing here, as in a file that was cut short. For no resources, write `resources: {}`";
            return Err(document.error(&root.key("resources"), reason));
        }
        let resources = resources
            .entries()
            .ok_or_else(|| document.error(&root.key("resources"), "expected a map from names to resources"))?;

        let mut reader = FileReader { document: &document, policies, secret_names: BTreeSet::new() };
        let at = root.key("defaults");
        let mut defaults = document
            .root
            .get("defaults")
            .map(|node| node.to_value(&Type::Object(defaults_object().clone())))
            .unwrap_or_default();
        if !defaults.is_null() {
            reader.read_secrets(&mut defaults, &at)?;
            document.report(&at, &conform(defaults_object(), &mut defaults, Completeness::Partial))?;
        }
        let resources =
            resources.map(|(name, node)| reader.resource(name, node, registry)).collect::<Result<Vec<_>>>()?;
        check_aliases(&document, &resources)?;
        Ok(ResourceFile { secret_names: reader.secret_names, defaults, resources, document })
    }
}

/// Refuses a file that is reached through a link out of its folder, or out of the working directory. An earlier
/// command could have left one, to have us read, and quote in errors, a file that it may not.
fn refuse_link_out(path: &std::path::Path) -> Result<()> {
    let path = std::path::absolute(path)?;
    let (file, working_dir) = (paths::resolve(&path), std::env::current_dir()?);
    let leaves = |folder: &std::path::Path| {
        !file.real.starts_with(folder) && file.links.iter().any(|link| link.starts_with(folder))
    };
    if leaves(&paths::real(path.parent().unwrap_or(&path))) || leaves(&working_dir) {
        bail!(
            "{} is a link that leaves the project, which a policy doesn't allow. Name its target with --file",
            path.display()
        );
    }
    Ok(())
}

/// Each alias must be no other resource's name or alias, or two would own one thing.
fn check_aliases(document: &Document, resources: &[FileResource<'_>]) -> Result<()> {
    let mut owners: HashMap<&str, &str> = resources.iter().map(|each| (&*each.name, &*each.name)).collect();
    for FileResource { name, options, .. } in resources {
        for alias in &options.aliases {
            if let Some(other) = owners.insert(alias, name).filter(|other| other != name) {
                let reason = format!("`{alias}` is also the name or an alias of {other}. Only one can take it over");
                return Err(document.error(&resource_path(name).key(ResourceOptions::ALIASES), reason));
            }
        }
    }
    Ok(())
}

struct FileReader<'a> {
    document: &'a Document,
    policies: &'a [Policy],
    secret_names: BTreeSet<String>,
}

impl FileReader<'_> {
    fn resource<'a>(&mut self, name: &str, node: &Node, registry: &'a Registry) -> Result<FileResource<'a>> {
        let at = resource_path(name);
        let token = node.get("type").and_then(|node| node.to_value(&Type::Word).to_text());
        let token = token.as_deref().unwrap_or(kinds::DEFAULT);
        let kind = registry.find(Role::Resource, token).ok_or_else(|| {
            let known = registry.with_role(Role::Resource).map(|kind| kind.schema.token());
            self.document.error(&at.key("type"), format!("unknown type. {}", suggest(token, known)))
        })?;
        let mut inputs = node.to_value(&kind.schema.input_type());
        if inputs.as_map().is_none() {
            return Err(self.document.error(&at, "expected its inputs, such as `create`, indented beneath it"));
        }
        inputs.take("type");
        let typed = node.to_value(&ResourceOptions::ty());
        let mut options: Value = ResourceOptions::object().keys().map(|key| (key, typed[key].clone())).collect();
        self.document.report(&at, &conform(ResourceOptions::object(), &mut options, Completeness::Whole))?;
        ResourceOptions::object().keys().for_each(|key| _ = inputs.take(key));
        self.read_secrets(&mut inputs, &at)?;
        for field in kind.schema.inputs.fields.iter().filter(|field| matches!(field.ty, Type::AssetOrArchive)) {
            if let Some(asset) = read_asset(&inputs[&field.name]) {
                inputs.set(&field.name, asset);
            }
        }
        Ok(FileResource { name: name.into(), kind, inputs, options: ResourceOptions::from_value(&options) })
    }

    /// Replaces each `$secretEnv` in `value`, which is at `at`, by its secret.
    fn read_secrets(&mut self, value: &mut Value, at: &Path) -> Result<()> {
        if value.as_map().is_some_and(|map| map.contains_key(SECRET_KEY)) {
            *value = self.secret(value).map_err(|error| self.document.blame(at, error))?;
        }
        match value {
            Value::Map(map) => map.iter_mut().try_for_each(|(key, inner)| self.read_secrets(inner, &at.key(key))),
            Value::List(items) => {
                items.iter_mut().enumerate().try_for_each(|(index, inner)| self.read_secrets(inner, &at.index(index)))
            }
            _ => Ok(()),
        }
    }

    fn secret(&mut self, reference: &Value) -> Result<Value> {
        let name = reference[SECRET_KEY]
            .as_str()
            .filter(|name| reference.entries().count() == 1 && !name.is_empty() && !name.contains(['=', '\0']));
        let name = name.ok_or_else(|| error!("write a secret as {{ $secretEnv: NAME }}"))?;
        self.policies.iter().try_for_each(|policy| policy.check_secret_env(name))?;
        let text = std::env::var(name)
            .map_err(|_| error!("the variable {name} is not set. Export it before you run wasmcmd"))?;
        self.secret_names.insert(name.into());
        let secret = Value::Secret(Box::new(Secret { value: text.into(), variable: Some(name.into()) }));
        door::hide(&secret);
        Ok(secret)
    }
}

/// An asset as the file spells it: a path, or a map with one of `path`, `text` and `uri`. Check works out its hash.
fn read_asset(source: &Value) -> Option<Value> {
    let only = |key: &str| source[key].to_text().filter(|_| source.entries().count() == 1);
    let content = (source.to_text().or_else(|| only("path")).map(Content::Path))
        .or_else(|| only("text").map(Content::Text))
        .or_else(|| only("uri").map(Content::Uri))?;
    Some(Value::from(Asset { is_archive: false, hash: String::new(), content }).secret_if(source.has_secret()))
}
