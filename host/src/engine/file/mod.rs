//! Reads `wasmcmd.yaml`.

pub mod joins;
pub mod packages;
pub mod places;
pub mod references;
pub mod safeguards;
pub mod secret_env;
mod variables;

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;

use wasmcmd_sandbox::paths;

use self::references::Reference;
use self::secret_env::SecretReader;
use super::options::RunOptions;
use super::types::{PACKAGES, Types};
use crate::config::policy::Policy;
use crate::config::yaml::{Document, Node};
use crate::inputs::defaults_object;
use crate::kinds;
use crate::model::{Asset, Completeness, Content, Declared, Field, Path, Result, Type, Value, bail, conform, suggest};
use crate::provider::ResourceType;

const DEFAULTS: &str = "defaults";
pub const RESOURCES: &str = "resources";
const TOP_KEYS: [&str; 5] = [variables::VARIABLES, variables::STACKS, DEFAULTS, PACKAGES, RESOURCES];
const TYPE: &str = "type";
const PROPERTIES: &str = "properties";

/// What a resource in `wasmcmd.yaml` takes beside its inputs.
#[derive(Clone, Declared)]
#[declared(token = "index:Options")]
pub struct ResourceOptions {
    /// The keys that it had before. It takes over the resource that the state has under one, and nothing runs.
    pub aliases: Vec<String>,
    /// Refuse to delete or replace it. To delete it after all, first apply it without this.
    #[field(default = false)]
    pub protect: bool,
}

impl ResourceOptions {
    pub fn read(document: &Document, name: &str, node: &Node) -> Result<ResourceOptions> {
        let option = |field: &Field| {
            (field.name.clone(), node.get(&field.name).map(|node| node.to_value(&field.ty)).unwrap_or_default())
        };
        let mut options: Value = ResourceOptions::object().fields.iter().map(option).collect();
        document
            .report(&resource_path(name), &conform(ResourceOptions::object(), &mut options, Completeness::Whole))?;
        Ok(ResourceOptions::from_value(&options))
    }
}

#[derive(Clone)]
pub struct FileResource {
    pub name: String,
    pub ty: Arc<ResourceType>,
    /// Where it is in the file, and where its inputs are.
    pub at: Path,
    pub inputs_at: Path,
    /// With secrets read, and not yet checked.
    pub inputs: Value,
    /// The places among them, unknown so far, that take another resource's output.
    pub references: Vec<Reference>,
    pub options: ResourceOptions,
}

/// The file, as far as it can be read before its packages are known.
pub struct FileHead {
    /// Kept so that a later mistake can be given its line.
    pub document: Document,
    pub defaults: Value,
    pub secret_names: BTreeSet<String>,
    /// Whether those may be unset.
    pub secrets_may_be_unset: bool,
}

pub struct ResourceFile {
    /// Kept so that a later mistake can be given its line.
    pub document: Arc<Document>,
    /// In the file's order, which is the order in which they run.
    pub resources: Vec<FileResource>,
    /// The variables that `$secretEnv` names.
    pub secret_names: BTreeSet<String>,
}

/// Where a resource is in the file.
pub fn resource_path(name: &str) -> Path {
    Path::of(RESOURCES).key(name)
}

/// What a run can do without, and takes as unknown if it is unset.
#[derive(Clone, Copy)]
pub struct MayBeUnset {
    pub secrets: bool,
    pub variables: bool,
}

impl FileHead {
    pub fn read(
        path: &std::path::Path,
        policies: &[Policy],
        options: &RunOptions,
        unset: MayBeUnset,
    ) -> Result<FileHead> {
        let may_be_unset = unset.secrets;
        if !policies.is_empty() {
            refuse_link_out(path)?;
        }
        let document = Document::read(path)?;
        let root = Path::default();
        let keys =
            document.root.entries().ok_or_else(|| document.error(&root, "expected a map with the key `resources`"))?;
        // Keys that start with `x-` are a place for anchors.
        if let Some((key, _)) =
            { keys }.find(|(key, _)| !TOP_KEYS.contains(key) && *key != "$schema" && !key.starts_with("x-"))
        {
            return Err(document.error(&root.key(key), format!("unknown key. {}", suggest(key, TOP_KEYS))));
        }
        // A file that was cut short must not read as "delete everything".
        match document.root.get(RESOURCES) {
            None => return Err(document.error(&root, "`resources` is missing. For none, write `resources: {}`")),
            Some(resources) if resources.is_blank() => {
                let reason =
                    "there is nothing here, as in a file that was cut short. For no resources, write `resources: {}`";
                return Err(document.error(&root.key(RESOURCES), reason));
            }
            Some(_) => {}
        }
        let mut document = document;
        variables::fill(&mut document, options, unset.variables)?;
        let listed = [PACKAGES, RESOURCES].into_iter().flat_map(|key| {
            let entries = document.root.get(key).and_then(Node::entries).into_iter().flatten();
            entries.map(move |(name, node)| (Path::of(key).key(name), node))
        });
        for (at, node) in listed.chain(document.root.get(DEFAULTS).map(|node| (Path::of(DEFAULTS), node))) {
            node.check_count().map_err(|reason| document.error(&at, reason))?;
        }
        let mut secret_names = BTreeSet::new();
        let at = root.key(DEFAULTS);
        let typed = document.root.get(DEFAULTS).map(|node| node.to_value(&Type::Object(defaults_object().clone())));
        let mut defaults = typed.unwrap_or_default();
        if !defaults.is_null() {
            SecretReader { document: &document, policies, names: &mut secret_names, may_be_unset }
                .read(&mut defaults, &at)?;
            document.report(&at, &conform(defaults_object(), &mut defaults, Completeness::Partial))?;
        }
        Ok(FileHead { document, defaults, secret_names, secrets_may_be_unset: may_be_unset })
    }

    pub fn check_stack(&self, options: &RunOptions) -> Result<()> {
        variables::check_stack(&self.document, options)
    }

    /// Reads its resources, and the variables that their `$secretEnv` name, as far as the policies allow.
    pub fn with_resources(self, types: &Types, policies: &[Policy]) -> Result<ResourceFile> {
        let FileHead { document, mut secret_names, secrets_may_be_unset: may_be_unset, .. } = self;
        let nodes = document.root.get(RESOURCES).and_then(Node::entries);
        let nodes =
            nodes.ok_or_else(|| document.error(&Path::of(RESOURCES), "expected a map from names to resources"))?;
        let mut secrets = SecretReader { document: &document, policies, names: &mut secret_names, may_be_unset };
        let resources =
            nodes.map(|(name, node)| read_resource(&mut secrets, name, node, types)).collect::<Result<Vec<_>>>()?;
        check_aliases(&document, &resources)?;
        Ok(ResourceFile { secret_names, resources, document: document.into() })
    }
}

/// Refuses a file that is reached through a link out of its folder, or out of the working directory. An earlier
/// command could have left one, to have us read, and quote in errors, a file that it may not.
fn refuse_link_out(path: &std::path::Path) -> Result<()> {
    let path = std::path::absolute(path)?;
    let file = paths::resolve(&path);
    let working_dir = std::env::current_dir()?;
    if file.leaves(&paths::real(path.parent().unwrap_or(&path))) || file.leaves(&working_dir) {
        bail!(
            "{} is a link that leaves the project, which a policy doesn't allow. Name its target with --file",
            path.display()
        );
    }
    Ok(())
}

/// Each alias must be no other resource's name or alias, or two would own one thing.
fn check_aliases(document: &Document, resources: &[FileResource]) -> Result<()> {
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

fn read_resource(secrets: &mut SecretReader<'_>, name: &str, node: &Node, types: &Types) -> Result<FileResource> {
    let at = resource_path(name);
    let document = secrets.document;
    let token = node.get(TYPE).and_then(|node| node.to_value(&Type::Word).to_text());
    let kind = types
        .named(token.as_deref().unwrap_or(kinds::DEFAULT))
        .map_err(|error| document.blame(&at.key(TYPE), error))?;
    let (Some(keys), true) = (node.entries(), !node.is_blank()) else {
        return Err(document.error(&at, "expected its inputs, such as `create`, indented beneath it"));
    };
    let options = ResourceOptions::read(document, name, node)?;

    let own_keys = || ResourceOptions::object().keys().chain([TYPE]);
    // A package's inputs may have any name, such as `type`.
    let inputs_at = if kind.traits.package.is_some() { at.key(PROPERTIES) } else { at.clone() };
    let inputs = if inputs_at != at {
        if let Some((key, _)) = { keys }.find(|(key, _)| *key != PROPERTIES && !own_keys().any(|own| own == *key)) {
            return Err(document.error(&at.key(key), "unknown key. A package's inputs go under `properties`"));
        }
        let given = node.get(PROPERTIES).filter(|node| !node.is_blank());
        given.map_or_else(Value::empty_map, |node| node.to_value(&kind.schema.input_type()))
    } else {
        let mut inputs = node.to_value(&kind.schema.input_type());
        own_keys().for_each(|key| _ = inputs.take(key));
        inputs
    };
    let mut resource =
        FileResource { name: name.into(), ty: kind.clone(), at, inputs_at, inputs, references: Vec::new(), options };
    let at = resource.inputs_at.clone();
    if resource.inputs.as_map().is_none() {
        return Err(document.error(&at, "expected a map of its inputs"));
    }
    secrets.read(&mut resource.inputs, &at)?;
    resource.references =
        references::take(&mut resource.inputs).map_err(|mistake| document.blame_all(&at, &[mistake]))?;
    Ok(resource)
}

/// Makes an asset of each of these `inputs` that spells one.
pub fn read_assets(ty: &ResourceType, inputs: &mut Value) {
    for field in ty.schema.inputs.fields.iter().filter(|field| matches!(field.ty, Type::AssetOrArchive)) {
        let given = &inputs[&field.name];
        if let Some(asset) = if given.has_unknown() { Some(Value::Unknown) } else { read_asset(given) } {
            inputs.set(&field.name, asset);
        }
    }
}

/// An asset as the file spells it: a path, or a map with one of `path`, `text` and `uri`. Check works out its hash.
fn read_asset(source: &Value) -> Option<Value> {
    let only = |key: &str| if source.entries().count() == 1 { source[key].to_text() } else { None };
    let content = (source.to_text().or_else(|| only("path")).map(Content::Path))
        .or_else(|| only("text").map(Content::Text))
        .or_else(|| only("uri").map(Content::Uri))?;
    Some(Value::from(Asset { is_archive: false, hash: String::new(), content }).secret_if(source.has_secret()))
}
