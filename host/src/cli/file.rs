//! Reads `wasmcmd.yaml`.

use std::collections::BTreeSet;

use crate::error::{Failure, Result, suggest};
use crate::policy::Policy;
use crate::schema::resources::Kind;
use crate::schema::settings::DEFAULTS;
use crate::schema::{Strictness, Type, conform};
use crate::value::{Asset, Content, Path, Secret, Value};
use crate::yaml::{Document, Node};

pub const SECRET_KEY: &str = "$secretEnv";

pub struct Declared {
    pub name: String,
    pub kind: Kind,
    pub inputs: Value,
}

pub struct File {
    pub document: Document,
    pub defaults: Value,
    pub resources: Vec<Declared>,
    /// The variables that `$secretEnv` names.
    pub secret_names: BTreeSet<String>,
}

pub fn resource_path(name: &str) -> Path {
    Path::of("resources").key(name)
}

impl File {
    pub fn read(path: &std::path::Path, policies: &[Policy]) -> Result<File> {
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
        let resources = resources
            .entries()
            .ok_or_else(|| document.error(&root.key("resources"), "expected a map from names to resources"))?;

        let mut reader = Reader { document: &document, policies, secret_names: BTreeSet::new() };
        let at = root.key("defaults");
        let mut defaults =
            document.root.get("defaults").map(|node| node.to_value(Type::Object(&DEFAULTS))).unwrap_or_default();
        if !defaults.is_null() {
            reader.read_secrets(&mut defaults, &at)?;
            document.report(&at, &conform(&DEFAULTS, &mut defaults, Strictness::Partial))?;
        }
        let resources = resources.map(|(name, node)| reader.resource(name, node)).collect::<Result<_>>()?;
        Ok(File { secret_names: reader.secret_names, defaults, resources, document })
    }
}

struct Reader<'a> {
    document: &'a Document,
    policies: &'a [Policy],
    secret_names: BTreeSet<String>,
}

impl Reader<'_> {
    fn resource(&mut self, name: &str, node: &Node) -> Result<Declared> {
        let at = resource_path(name);
        let token = node.get("type").and_then(|node| node.to_value(Type::Word).to_text());
        let kind = token.map_or(Ok(Kind::LocalCommand), |token| {
            let known = Kind::from_token(&token).filter(|kind| *kind != Kind::Run);
            known.ok_or_else(|| {
                self.document.error(
                    &at.key("type"),
                    format!("unknown type. {}", suggest(&token, Kind::RESOURCES.map(Kind::token))),
                )
            })
        })?;
        let mut inputs = node.to_value(Type::Object(kind.inputs()));
        if inputs.as_map().is_none() {
            return Err(self.document.error(&at, "expected its inputs, such as `create`, indented beneath it"));
        }
        inputs.take("type");
        self.read_secrets(&mut inputs, &at)?;
        if let Some(source) = source_asset(&inputs["source"]).filter(|_| kind == Kind::CopyToRemote) {
            inputs.set("source", source);
        }
        Ok(Declared { name: name.into(), kind, inputs })
    }

    fn read_secrets(&mut self, value: &mut Value, at: &Path) -> Result<()> {
        if value.as_map().is_some_and(|map| map.contains_key(SECRET_KEY)) {
            *value = self.secret(value).map_err(|failure| self.document.error(at, failure))?;
        }
        match value {
            Value::Map(map) => map.iter_mut().try_for_each(|(key, inner)| self.read_secrets(inner, &at.key(key))),
            Value::List(items) => {
                items.iter_mut().enumerate().try_for_each(|(index, inner)| self.read_secrets(inner, &at.index(index)))
            }
            _ => Ok(()),
        }
    }

    fn secret(&mut self, reference: &Value) -> Result<Value, Failure> {
        let name = reference[SECRET_KEY]
            .as_str()
            .filter(|name| reference.entries().count() == 1 && !name.is_empty() && !name.contains(['=', '\0']));
        let name = name.ok_or_else(|| Failure::at("", "write a secret as { $secretEnv: NAME }"))?;
        self.policies.iter().try_for_each(|policy| policy.check_secret_env(name))?;
        let text = std::env::var(name).map_err(|_| {
            Failure::at("", format!("the variable {name} is not set. Export it before you run wasmcmd"))
        })?;
        self.secret_names.insert(name.into());
        Ok(Value::Secret(Box::new(Secret { value: text.into(), origin: Some(name.into()) })))
    }
}

/// A copy's source: a path, or a map with one of `path`, `text` and `uri`. Check works out its hash.
fn source_asset(source: &Value) -> Option<Value> {
    let only = |key: &str| source[key].to_text().filter(|_| source.entries().count() == 1);
    let content = (source.to_text().or_else(|| only("path")).map(Content::Path))
        .or_else(|| only("text").map(Content::Text))
        .or_else(|| only("uri").map(Content::Uri))?;
    Some(Value::from(Asset { is_archive: false, hash: String::new(), content }).secret_if(source.has_secret()))
}
