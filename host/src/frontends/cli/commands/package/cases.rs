//! Reads a package's `cases.yaml`.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use crate::config::yaml::{Document, Node};
use crate::engine::file::secret_env::SecretReader;
use crate::engine::types::Types;
use crate::inputs::Action;
use crate::kinds::package::{Package, is_config_text};
use crate::model::{Completeness, Declared, Input, Object, Path, Result, Role, Type, Value, conform, error, suggest};
use crate::provider::ResourceType;

/// A package's examples.
#[derive(Declared)]
#[declared(token = "index:Examples")]
struct ExampleFile {
    /// The package's configuration.
    #[field(ty = Type::Any.map())]
    config: Value,
    /// List the examples under it.
    #[field(required)]
    cases: Vec<Example>,
}

/// One resource, or one call of a function.
#[derive(Declared)]
#[declared(token = "index:Example")]
struct Example {
    /// What it shows.
    #[field(ty = Type::Text)]
    name: Option<String>,
    /// Name one of the package's resources or functions.
    #[field(required)]
    r#type: String,
    /// What it starts with.
    #[field(flatten)]
    start: ExampleStage,
    /// Edits to it, in order.
    changes: Vec<ExampleStage>,
}

/// What is given at one stage of an example, and what should come of it.
#[derive(Declared)]
#[declared(token = "index:ExampleStage")]
struct ExampleStage {
    /// Inputs. In a change they are added to those before, and a null removes one.
    properties: Value,
    /// Files to write into the project first, by path.
    #[field(ty = Type::Text.map())]
    files: BTreeMap<String, String>,
    /// The outputs that it should then have, among others.
    outputs: Value,
    /// What a change should be decided as.
    expect: Option<Action>,
}

/// One stage of a [`Script`], with its values read as their types.
pub struct CaseStage {
    /// Where it is in the file.
    pub at: Path,
    /// The inputs to set, and with null to remove.
    pub properties: Value,
    pub files: BTreeMap<String, String>,
    pub outputs: Value,
    pub expect: Option<Action>,
}

pub struct Script {
    /// How the report names it.
    pub name: String,
    pub key: String,
    pub ty: Arc<ResourceType>,
    /// How it is created, and then each change.
    pub stages: Vec<CaseStage>,
}

fn typed(document: &Document, node: Option<&Node>, object: Object, at: &Path) -> Result<Value> {
    let mut value = node
        .filter(|node| !node.is_blank())
        .map_or_else(Value::empty_map, |node| node.to_value(&Type::Object(object.into())));
    SecretReader { document, policies: &[], names: &mut BTreeSet::new(), may_be_unset: false }.read(&mut value, at)?;
    Ok(value)
}

/// The checked configuration: the file's, with each `KEY=VALUE` of `overrides` over it.
pub fn config(document: &Document, package: &Package, overrides: &[String]) -> Result<Value> {
    let at = Path::of(ExampleFile::CONFIG);
    let mut given = document
        .root
        .get(ExampleFile::CONFIG)
        .filter(|node| !node.is_blank())
        .map_or_else(Value::empty_map, |node| node.to_value(&Type::Object(package.config.clone())));
    for setting in overrides {
        let (key, text) = setting.split_once('=').ok_or_else(|| error!("--config: write KEY=VALUE"))?;
        let is_text = package.config.field(key).is_none_or(|field| is_config_text(&field.ty));
        let parsed = if is_text { None } else { serde_json::from_str::<serde_json::Value>(text).ok() };
        given.set(key, parsed.map_or_else(|| text.into(), Value::from));
    }
    SecretReader { document, policies: &[], names: &mut BTreeSet::new(), may_be_unset: false }.read(&mut given, &at)?;
    package.check_config(given).map_err(|mistakes| document.blame_all(&at, &mistakes))
}

pub fn scripts(document: &Document, package: &Package, types: &Types) -> Result<Vec<Script>> {
    let mut given = document.root.to_value(&ExampleFile::ty());
    document.report(&Path::default(), &conform(ExampleFile::object(), &mut given, Completeness::Whole))?;
    let nodes = document.root.get(ExampleFile::CASES).and_then(Node::items).unwrap_or_default();
    let mut uses: BTreeMap<String, usize> = BTreeMap::new();
    let read = |(index, (example, node)): (usize, (Example, &Node))| {
        let at = Path::of(ExampleFile::CASES).index(index);
        let name = example.r#type.rsplit(':').next().unwrap_or_default();
        let kind =
            [Role::Resource, Role::Function].into_iter().find_map(|role| types.in_package(&package.name, role, name));
        let known = || suggest(name, package.types.iter().map(|ty| ty.name()));
        let kind = kind.ok_or_else(|| {
            document.error(&at.key(Example::TYPE), format!("the package has no such type. {}", known()))
        })?;

        let changes =
            example.changes.into_iter().zip(node.get(Example::CHANGES).and_then(Node::items).unwrap_or_default());
        let changes =
            changes.enumerate().map(|(index, (stage, node))| (stage, node, at.key(Example::CHANGES).index(index)));
        let stage = |(ExampleStage { files, expect, .. }, node, at): (ExampleStage, &Node, Path)| {
            let read = |key, object| typed(document, node.get(key), object, &at.key(key));
            let inputs = (*kind.schema.inputs).clone();
            let outputs = Object::new("", "", kind.schema.outputs.clone());
            Ok(CaseStage {
                properties: read(ExampleStage::PROPERTIES, inputs)?,
                outputs: read(ExampleStage::OUTPUTS, outputs)?,
                files,
                expect,
                at,
            })
        };
        let stages =
            [(example.start, node, at.clone())].into_iter().chain(changes).map(stage).collect::<Result<_>>()?;
        let number = *uses.entry(name.into()).and_modify(|count| *count += 1).or_insert(1);
        let key = if number == 1 { name.to_lowercase() } else { format!("{}-{number}", name.to_lowercase()) };
        Ok(Script { name: example.name.unwrap_or_else(|| name.into()), key, ty: kind.clone(), stages })
    };
    ExampleFile::from_value(&given).cases.into_iter().zip(nodes).enumerate().map(read).collect()
}
