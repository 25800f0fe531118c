//! What `wasmcmd.package.yaml` may hold.

pub mod fields;
pub mod permissions;
pub mod template;
pub mod types;
pub mod variables;

use std::sync::{Arc, LazyLock};

use serde_json::{Value as Json, json};

use crate::inputs::{Action, Attempts, Binding, CompareMode, Comparing, DeciderInput, Globs, NamedUpdates, Sandbox};
use crate::model::Value;
use crate::model::schema::{Declared, Field, Input, Marked, Object, Type, json_schema};

const TYPE_NAMES: [&str; 9] = ["string", "integer", "number", "boolean", "list", "map", "object", "json", "url"];

/// A package: its name, its configuration, what it may touch, and its resources and functions.
#[derive(Declared)]
#[declared(token = "index:Manifest")]
pub struct Manifest {
    /// Lowercase letters, digits and `-`. Its types are `NAME:Type`.
    #[field(required)]
    pub name: String,
    /// A semantic version, such as 1.0.0.
    #[field(required)]
    pub version: String,
    /// What it is for.
    #[field(ty = Type::Text)]
    pub description: String,
    /// Where its commands run. `remote` gives its resources `connection` and `sudo`.
    #[field(ty = place_type(), default = "local")]
    pub runs_on: String,
    /// Globs of the files that belong to it. By default all, but hidden ones and the folders of build tools.
    pub files: Marked<Globs>,
    /// Its configuration, which is read at each run and not recorded with the resources.
    #[field(ty = fields_type())]
    pub config: Value,
    /// What all its commands may touch, beyond the system, its own files and `TMPDIR`.
    #[field(ty = grants_type())]
    pub sandbox: Value,
    /// Its resources, by names such as `Role`.
    #[field(ty = ResourceManifest::ty().map())]
    pub resources: Value,
    /// Its functions, by names such as `getVersion`.
    #[field(ty = FunctionManifest::ty().map())]
    pub functions: Value,
}

/// What resources and functions both declare.
#[derive(Declared)]
pub struct CommonManifest {
    /// What it is, for the SDKs.
    #[field(ty = Type::Text)]
    pub description: String,
    /// Its inputs, which scripts get as `INPUT_*`.
    #[field(ty = fields_type())]
    pub inputs: Value,
    /// Its outputs.
    #[field(ty = fields_type())]
    pub outputs: Value,
    /// Where its commands run, if not where the package's do.
    #[field(ty = place_type())]
    pub runs_on: Option<String>,
    /// Its time limit and its retries.
    #[field(flatten)]
    pub attempts: Attempts,
    /// The program and arguments that run each script. By default `/bin/sh -c`, or a remote user's shell.
    pub interpreter: Vec<String>,
    /// The working directory, which it may read. By default the project, which it may not, or a remote user's home.
    pub dir: Option<String>,
    /// What its commands may touch, besides what the package's may.
    #[field(ty = grants_type())]
    pub sandbox: Value,
}

/// One type of resource in a package.
#[derive(Declared)]
#[declared(token = "index:PackageResource")]
pub struct ResourceManifest {
    /// What a function has too.
    #[field(flatten)]
    pub common: CommonManifest,
    /// The input or output that names the thing, or a list of several. Without it an id is generated.
    pub id: Value,
    /// The script that makes the thing.
    #[field(required)]
    pub create: Marked<String>,
    /// The script that prints the thing as one JSON object, or exits with `$WASMCMD_GONE`.
    pub read: Marked<String>,
    /// The script that changes it in place.
    pub update: Marked<String>,
    /// The script that deletes it.
    pub delete: Marked<String>,
    /// The updates that a plan can pick by name.
    #[field(flatten)]
    pub named: NamedUpdates,
    /// Deciders, which go before `onChange`. A plugin's path starts at the package.
    #[field(ty = DeciderInput::ty().list())]
    pub diff: Value,
    /// Globs of the project's files, each of which becomes a change at `files["path"]`.
    pub watch: Marked<Globs>,
    /// Like `watch`, but each file's text is stored, so that a change at `texts["path"]` has both texts.
    pub watch_text: Marked<Globs>,
    /// How those texts are compared. An input has its own `compare`.
    #[field(flatten)]
    pub comparing: Comparing,
}

/// One function in a package.
#[derive(Declared)]
#[declared(token = "index:PackageFunction")]
pub struct FunctionManifest {
    /// What a resource has too.
    #[field(flatten)]
    pub common: CommonManifest,
    /// The script that prints its outputs as one JSON object.
    #[field(required)]
    pub run: Marked<String>,
}

/// An input, an output or a key of a package's configuration. A bare type, such as `string`, stands for
/// `{type: string}`.
#[derive(Declared)]
#[declared(token = "index:PackageField")]
pub struct FieldManifest {
    /// What it holds.
    #[field(ty = Type::choice("index:FieldType", TYPE_NAMES), required)]
    pub r#type: String,
    /// What it means, for the SDKs.
    #[field(ty = Type::Text)]
    pub description: String,
    /// An input must be given. An output is always there.
    pub required: bool,
    /// Its value when it is left out.
    pub default: Value,
    /// It is masked, and stored as a secret.
    pub secret: bool,
    /// The only values that it may have.
    #[field(ty = Type::Any.list())]
    pub r#enum: Value,
    /// For a string, a regular expression that all of it must match.
    pub pattern: Option<String>,
    /// For a list or a map, the field that each item is.
    pub items: Value,
    /// For an object, its fields.
    #[field(ty = fields_type())]
    pub fields: Value,
    /// For a list, that its order makes no difference.
    pub unordered: bool,
    /// For an output, that an update doesn't change it, so it stays known in a preview.
    pub stable: bool,
    /// What a change to it means. By default `update`, or `delete-then-create` for a resource with no `update`.
    pub on_change: Option<Action>,
    /// How an input is compared: `json`, `yaml`, `caseless`, `trimmed`, `subset`, or a list of them.
    #[field(ty = CompareMode::ty())]
    pub compare: Value,
}

fn place_type() -> Type {
    Type::choice("index:Place", ["local", "remote"])
}

/// Fields by name. They nest, which a declaration can't, so each is checked on its own.
fn fields_type() -> Type {
    Type::Any.map()
}

/// A `sandbox` whose hosts are checked only once they have been filled in.
fn grants_type() -> Type {
    static OBJECT: LazyLock<Arc<Object>> = LazyLock::new(|| {
        let loosened = |object: &Object, loosen: &dyn Fn(Field) -> Field| {
            Arc::new(Object { fields: object.fields.iter().cloned().map(loosen).collect(), ..object.clone() })
        };
        let binding = loosened(Binding::object(), &|field| field.ty(Type::Word.list()));
        loosened(Sandbox::object(), &|field| match field.name.as_str() {
            Sandbox::NETWORK => field.ty(Type::Word.list()),
            Sandbox::INJECT => field.ty(Type::Object(binding.clone()).map()),
            _ => field,
        })
    });
    Type::Object(OBJECT.clone())
}

pub fn declarations() -> [&'static Object; 2] {
    [Manifest::object(), FieldManifest::object()]
}

pub fn editor_schema() -> Json {
    let mut schema = json_schema::plain_file("wasmcmd package", Manifest::object(), &[FieldManifest::object()]);
    let field = json!({"anyOf": [{"enum": TYPE_NAMES}, {"$ref": "#/definitions/PackageField"}]});
    let fields = json!([{"type": "object", "additionalProperties": field}]);
    (schema["properties"][Manifest::CONFIG]["allOf"], schema["required"]) =
        (fields.clone(), json!([Manifest::NAME, Manifest::VERSION]));
    for (name, keys, required) in [
        ("PackageResource", &[CommonManifest::INPUTS, CommonManifest::OUTPUTS][..], ResourceManifest::CREATE),
        ("PackageFunction", &[CommonManifest::INPUTS, CommonManifest::OUTPUTS], FunctionManifest::RUN),
        ("PackageField", &[FieldManifest::FIELDS], FieldManifest::TYPE),
    ] {
        keys.iter().for_each(|key| schema["definitions"][name]["properties"][key]["allOf"] = fields.clone());
        schema["definitions"][name]["required"] = json!([required]);
    }
    schema["definitions"]["PackageField"]["properties"][FieldManifest::ITEMS]["allOf"] = json!([field]);
    schema
}
