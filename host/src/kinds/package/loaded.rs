//! A package whose manifest has been checked.

use std::path::Path as FilePath;
use std::sync::Arc;

use super::config::{self, Settings};
use super::context::{PackageContext, Shared};
use super::function::PackageFunction;
use super::manifest::fields::{FieldReader, Purpose, TypedField};
use super::manifest::permissions::requested_permissions;
use super::manifest::types::{PackageType, TypeReader, check_templates};
use super::manifest::{Manifest, ResourceManifest};
use super::resource::PackageResource;
use super::source::bundle::{MANIFEST, read_manifest};
use super::source::definition::Definition;
use crate::config::yaml::{Document, Node};
use crate::exec::PackageFiles;
use crate::model::{Declared, Mistake, Object, Path, Result, Role, Value, error};
use crate::provider::{Registry, ResourceType};

/// The words that start other types than a package's.
const RESERVED_NAMES: [&str; 7] = ["wasmcmd", "command", "pulumi", "local", "remote", "index", "settings"];

pub struct Package {
    /// The first part of its types.
    pub name: String,
    pub version: String,
    pub description: String,
    pub definition: Definition,
    pub config: Arc<Object>,
    pub own_config: Vec<TypedField>,
    pub types: Vec<Arc<PackageType>>,
    sandbox: Value,
    package_files: Arc<PackageFiles>,
}

impl Package {
    /// Checks a definition's manifest. A mistake gets its file, its line and a fix.
    pub fn load(definition: Definition) -> Result<Package> {
        let package_files = definition.package_files()?;
        let text = package_files.files.get(MANIFEST).ok_or_else(|| error!("the stored package has no {MANIFEST}"))?;
        let (document, mut declared) = read_manifest(&definition.origin.source, &text.bytes)?;
        let mut resources = declared.take(Manifest::RESOURCES);
        let mut functions = declared.take(Manifest::FUNCTIONS);
        let Manifest { name, version, description, runs_on, sandbox, .. } = Manifest::from_value(&declared);
        check_identity(&document, &name, &version)?;

        let listed = listed_types(&document)?;
        let taken = listed.iter().map(|(_, _, name, _)| name.to_lowercase()).collect();
        let mut fields = FieldReader { document: &document, package: &name, taken };
        let own_config = fields.read_all(
            document.root.get(Manifest::CONFIG),
            &Path::of(Manifest::CONFIG),
            "Config",
            Purpose::Config,
        )?;
        let mut reader = TypeReader { fields, config: &own_config, runs_on: &runs_on };
        let read = |(role, key, name, node)| {
            let declared = if role == Role::Resource { resources.take(name) } else { functions.take(name) };
            reader.read(role, name, node, declared, &Path::of(key).key(name)).map(Arc::new)
        };
        let types = listed.into_iter().map(read).collect::<Result<Vec<_>>>()?;
        check_templates(
            &document,
            &Path::default(),
            &declared,
            &own_config,
            &types.iter().map(|ty| &**ty).collect::<Vec<_>>(),
        )?;

        let config = config::declare(&document, &own_config, types.iter().any(|ty| ty.is_remote))?.into();
        Ok(Package {
            name,
            version,
            description,
            definition,
            config,
            own_config,
            sandbox,
            types,
            package_files: package_files.into(),
        })
    }

    pub fn digest(&self) -> &str {
        &self.package_files.digest
    }

    /// A line for each thing that it asks to touch.
    pub fn requested_permissions(&self) -> Vec<String> {
        requested_permissions(&self.sandbox, &self.own_config, &self.types)
    }

    /// Says what it asks for, of which `granted` was known before. `None` if there is nothing new.
    pub fn describe_permissions(&self, granted: Option<&[String]>) -> Option<String> {
        let new: Vec<String> =
            self.requested_permissions().into_iter().filter(|ask| !granted.unwrap_or_default().contains(ask)).collect();
        let name = &self.name;
        let version = &self.version;
        let lines = new.join("\n  ");
        match granted {
            None if new.is_empty() => Some(format!("the package {name} {version} asks for nothing but its own files")),
            None => Some(format!("the package {name} {version} asks to\n  {lines}")),
            Some(_) if new.is_empty() => None,
            Some(_) => Some(format!(
                "the package {name} {version} asks for more than the one before. It now asks to\n  {lines}"
            )),
        }
    }

    /// Its configuration in its declared form, with its defaults, or the mistakes in it.
    pub fn check_config(&self, given: Value) -> Result<Value, Vec<Mistake>> {
        config::check(&self.config, &self.own_config, given)
    }

    /// The keys of its checked configuration `new` that replace all its resources, since they differ from `old`.
    /// That may be an earlier version's.
    pub fn replacing_keys(&self, old: &Value, new: &Value) -> Result<Vec<String>> {
        config::replacing_keys(&self.own_config, old, new)
    }

    /// Whether it deletes things, and has no `read` with which to tell if another place holds the very same ones.
    pub fn deletes_without_read(&self) -> bool {
        let has = |ty: &PackageType, script: &str| !ty.declared[script].is_null();
        let mut deleting =
            self.types.iter().filter(|ty| has(ty, ResourceManifest::DELETE) && !ty.id_keys().is_empty()).peekable();
        deleting.peek().is_some() && deleting.all(|ty| !has(ty, ResourceManifest::READ))
    }

    /// Its types, under a checked configuration. `label` is what the front end calls the two together.
    pub fn registry(&self, config: Value, project: &FilePath, label: &str) -> Registry {
        let shared = Arc::new(Shared {
            settings: Settings::from_value(&config),
            place: config::place(&self.own_config, &config),
            config: self.own_config.iter().map(|each| (&each.field.name, config[&each.field.name].clone())).collect(),
            config_fields: self.own_config.clone(),
            sandbox: self.sandbox.clone(),
            version: self.version.clone(),
            origin: self.definition.origin.clone(),
            plugins: self.definition.plugins.clone(),
            package_files: self.package_files.clone(),
            project: project.into(),
            label: label.into(),
        });
        let configure = |ty: &Arc<PackageType>| {
            let context = Arc::new(PackageContext::new(shared.clone(), ty.clone()));
            match ty.schema.role {
                Role::Resource => ResourceType::new(ty.schema.clone(), context.traits(), PackageResource(context)),
                Role::Function => ResourceType::new(ty.schema.clone(), context.traits(), PackageFunction(context)),
            }
        };
        self.types.iter().map(configure).collect()
    }
}

pub fn is_valid_name(name: &str) -> bool {
    let is_word = name.bytes().all(|byte| byte.is_ascii_lowercase() || byte.is_ascii_digit() || byte == b'-');
    is_word && name.starts_with(|first: char| first.is_ascii_lowercase()) && !RESERVED_NAMES.contains(&name)
}

fn check_identity(document: &Document, name: &str, version: &str) -> Result<()> {
    if !is_valid_name(name) {
        let reason = format!(
            "a name is lowercase letters, digits and `-`, starts with a letter, and is none of: {}",
            RESERVED_NAMES.join(", ")
        );
        return Err(document.error(&Path::of(Manifest::NAME), reason));
    }
    let unusable = |_| {
        document.error(&Path::of(Manifest::VERSION), "this is not a semantic version. Write three numbers, as in 1.0.0")
    };
    semver::Version::parse(version).map(drop).map_err(unusable)
}

/// Each resource and function: its role, the key that it is under, its name and its node.
fn listed_types(document: &Document) -> Result<Vec<(Role, &'static str, &str, &Node)>> {
    let mut listed = Vec::new();
    let mut seen = std::collections::HashSet::from(["provider".to_string(), "config".to_string()]);
    for (role, key, example) in
        [(Role::Resource, Manifest::RESOURCES, "Role"), (Role::Function, Manifest::FUNCTIONS, "getVersion")]
    {
        for (name, node) in document.root.get(key).and_then(Node::entries).into_iter().flatten() {
            let starts_well = |first: char| {
                if role == Role::Resource { first.is_ascii_uppercase() } else { first.is_ascii_lowercase() }
            };
            let reason = if !name.starts_with(starts_well) || !name.bytes().all(|byte| byte.is_ascii_alphanumeric()) {
                format!("write this name in letters and digits, and start it as {example} does")
            } else if !seen.insert(name.to_lowercase()) {
                "an SDK has a file of this name already. Choose another".into()
            } else if node.is_blank() {
                "expected its scripts and its inputs, indented beneath it".into()
            } else {
                listed.push((role, key, name, node));
                continue;
            };
            return Err(document.error(&Path::of(key).key(name), reason));
        }
    }
    if listed.is_empty() {
        return Err(document.error(&Path::of(Manifest::RESOURCES), "a package needs a resource or a function. Add one"));
    }
    Ok(listed)
}
