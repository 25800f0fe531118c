//! The Pulumi package schema, from which SDKs are generated.

use heck::ToUpperCamelCase;
use serde_json::{Value as Json, json};

use crate::kinds::package::Package;
use crate::model::schema::declaration::{Field, Object, Role, Schema, Type};
use crate::model::{Result, Secrecy, Value};

pub struct PulumiPackage<'a> {
    /// The first part of each of its tokens.
    pub name: &'a str,
    pub kinds: &'a [&'a Schema],
    pub provider: &'a Object,
}

pub const OWN_PACKAGE: &str = "wasmcmd";
/// The package whose resources move to ours without being replaced.
pub const UPSTREAM_PACKAGE: &str = "command";
/// The keys that it has in each of its resources, its function and its objects, by their tokens.
const UPSTREAM_KEYS: [(&str, &[&str]); 7] = [
    ("local:Command", &[COMMAND_KEYS, "create update delete triggers dir interpreter", ARTIFACT_KEYS]),
    ("remote:Command", &[COMMAND_KEYS, "create update delete triggers connection"]),
    ("remote:CopyToRemote", &["source remotePath triggers connection"]),
    ("remote:CopyFile", &["localPath remotePath triggers connection"]),
    ("local:run", &[COMMAND_KEYS, "command dir interpreter", ARTIFACT_KEYS]),
    ("remote:Connection", &[LOGIN_KEYS, "proxy"]),
    ("remote:ProxyConnection", &[LOGIN_KEYS]),
];
const COMMAND_KEYS: &str = "environment stdin addPreviousOutputInEnv logging stdout stderr";
const ARTIFACT_KEYS: &str = "assetPaths archivePaths assets archive";
const LOGIN_KEYS: &str =
    "host port user password privateKey privateKeyPassword agentSocketPath hostKey dialErrorLimit perDialTimeout";

/// Whether pulumi-command has the resource or the function `token`.
pub fn has_upstream(token: &str) -> bool {
    UPSTREAM_KEYS.iter().any(|(own, _)| *own == token)
}

/// Whether it has `key` there, or in the object `token`.
pub fn is_upstream(token: &str, key: &str) -> bool {
    let lists = UPSTREAM_KEYS.iter().filter(|(own, _)| *own == token).flat_map(|(_, lists)| *lists);
    lists.flat_map(|list| list.split(' ')).any(|own| own == key)
}

/// The schema from which Pulumi generates a package's SDKs. It holds the definition, which the engine then stores.
pub fn of_package(package: &Package) -> Result<Json> {
    let kinds: Vec<&Schema> = package.types.iter().map(|ty| &ty.schema).collect();
    let mut schema = PulumiPackage { name: &package.name, kinds: &kinds, provider: &package.config }.to_json();
    let parameter = base64::Engine::encode(&base64::prelude::BASE64_STANDARD, serde_json::to_vec(&package.definition)?);
    (schema["version"], schema["description"]) = (package.version.as_str().into(), package.description.as_str().into());
    schema["parameterization"] =
        serde_json::json!({"baseProvider": {"name": OWN_PACKAGE, "version": crate::VERSION}, "parameter": parameter});
    schema.as_object_mut().map(|keys| keys.remove("license"));
    Ok(schema)
}

impl PulumiPackage<'_> {
    /// The schema, as `GetSchema` returns it.
    pub fn to_json(&self) -> Json {
        let mut writer = PackageWriter { name: self.name, types: serde_json::Map::new() };
        let mut resources = serde_json::Map::new();
        let mut functions = serde_json::Map::new();
        for kind in self.kinds {
            match kind.role {
                Role::Resource => resources.insert(writer.token(kind.token()), writer.resource(kind)),
                Role::Function => functions.insert(writer.token(kind.token()), writer.function(kind)),
            };
        }
        let config = writer.properties(&self.provider.fields);
        // The C# SDK can't give an enum of the configuration its default.
        let as_text = |field: &Field| match field.ty {
            Type::Choice(..) if field.is.package_defined && field.default.is_some() => field.clone().ty(Type::Word),
            _ => field.clone(),
        };
        let variables = writer.checked_properties(&self.provider.fields.iter().map(as_text).collect::<Vec<_>>());
        let mut package = json!({
            "name": self.name,
            "version": crate::VERSION,
            "description": env!("CARGO_PKG_DESCRIPTION"),
            "license": env!("CARGO_PKG_LICENSE"),
            "config": {"variables": variables},
            "provider": {"description": self.provider.doc, "inputProperties": config},
            "resources": resources,
            "functions": functions,
            "types": writer.types,
            "language": {
                "nodejs": {"respectSchemaVersion": true},
                "python": {"respectSchemaVersion": true, "pyproject": {"enabled": true}},
            },
        });
        if self.provider.fields.iter().any(|field| field.is.required) {
            package["provider"]["requiredInputs"] = required(&self.provider.fields);
        }
        if self.name != UPSTREAM_PACKAGE {
            package["language"]["nodejs"]["disableUnionOutputTypes"] = true.into();
        }
        package
    }
}

/// Collects the named types that a package's resources refer to.
struct PackageWriter<'a> {
    name: &'a str,
    types: serde_json::Map<String, Json>,
}

impl PackageWriter<'_> {
    fn token(&self, token: &str) -> String {
        match token.split_once(':') {
            _ if [OWN_PACKAGE, UPSTREAM_PACKAGE].contains(&self.name) => format!("{}:{token}", self.name),
            // A package of scripts has its own types in one module, and ours in another.
            Some((module, name)) if module == self.name => format!("{module}:index:{name}"),
            _ => format!("{}:settings:{}", self.name, token.rsplit(':').next().unwrap_or(token)),
        }
    }

    /// There is no `replaceOnChanges` here: the engine would apply it over a decider's plan.
    fn resource(&mut self, kind: &Schema) -> Json {
        let inputs = kind.inputs.fields.iter().filter(|field| !field.is.computed);
        let mut resource = self.outputs(kind);
        resource["description"] = kind.inputs.doc.as_str().into();
        resource["inputProperties"] = self.properties(inputs.clone());
        resource["requiredInputs"] = required(inputs);
        rename_for_csharp(kind.inputs.name(), &mut resource["properties"]);
        if self.name != UPSTREAM_PACKAGE && has_upstream(kind.token()) {
            resource["aliases"] = json!([{"type": format!("{UPSTREAM_PACKAGE}:{}", kind.token())}]);
        }
        resource
    }

    fn function(&mut self, kind: &Schema) -> Json {
        let arguments = kind.inputs.fields.iter().filter(|field| !field.is.computed);
        json!({
            "description": kind.inputs.doc,
            "inputs": {"type": "object", "properties": self.properties(arguments.clone()), "required": required(arguments)},
            "outputs": self.outputs(kind),
        })
    }

    fn outputs(&mut self, kind: &Schema) -> Json {
        let echoes_inputs = kind.role == Role::Resource || [OWN_PACKAGE, UPSTREAM_PACKAGE].contains(&self.name);
        let echoed = if echoes_inputs { &kind.inputs.fields[..] } else { &[] };
        let fields = echoed.iter().chain(&kind.outputs).filter(|field| !field.is_hidden());
        let is_always_there =
            |field: &&Field| is_demanded(field) || (field.is.package_defined && field.default.is_some());
        let always: Json = fields.clone().filter(is_always_there).map(|field| &*field.name).collect();
        json!({"type": "object", "properties": self.checked_properties(fields), "required": always})
    }

    /// Properties that a program only reads. Check has left one spelling of each, so none is a union.
    fn checked_properties<'a>(&mut self, fields: impl IntoIterator<Item = &'a Field>) -> Json {
        let mut properties = self.properties(fields);
        for property in properties.as_object_mut().into_iter().flat_map(|properties| properties.values_mut()) {
            property.as_object_mut().map(|property| property.remove("oneOf"));
        }
        properties
    }

    /// Our own defaults are only described: an SDK would send one as the resource's own value, over the provider's.
    fn properties<'a>(&mut self, fields: impl IntoIterator<Item = &'a Field>) -> Json {
        let describe = |field: &'a Field| {
            let mut property = self.of_type(&field.ty);
            let default =
                field.default.as_ref().map(|value| format!(" Defaults to `{}`.", value.to_json(Secrecy::Hide)));
            property["description"] = format!("{}{}", field.doc, default.unwrap_or_default()).trim_start().into();
            // Pulumi's schema has defaults only for single values, and its integers have 32 bits. Check fills in the others.
            if let Some(default @ (Value::Text(_) | Value::Number(_) | Value::Bool(_))) = &field.default
                && field.is.package_defined
                && !matches!(field.ty, Type::Any)
                && default.as_number().is_none_or(|number| {
                    matches!(field.ty.unchecked(), Type::Number) || number.abs() <= i32::MAX.into()
                })
            {
                property["default"] = default.to_json(Secrecy::Hide);
            }
            if field.is.secret {
                property["secret"] = true.into();
            }
            (&field.name, property)
        };
        fields.into_iter().map(describe).collect()
    }

    fn of_type(&mut self, ty: &Type) -> Json {
        match ty {
            Type::Text | Type::Word | Type::Matching(..) => json!({"type": "string"}),
            Type::Bool => json!({"type": "boolean"}),
            Type::Integer(..) | Type::WholeNumber => json!({"type": "integer"}),
            Type::Number => json!({"type": "number"}),
            Type::Seconds => number_or_text("number"),
            Type::Size => number_or_text("string"),
            Type::Any | Type::Trigger => json!({"$ref": "pulumi.json#/Any"}),
            Type::Asset | Type::AssetOrArchive => json!({"$ref": "pulumi.json#/Asset"}),
            Type::Archive => json!({"$ref": "pulumi.json#/Archive"}),
            Type::List(item) => json!({"type": "array", "items": self.of_type(item)}),
            Type::Map(item) => json!({"type": "object", "additionalProperties": self.of_type(item)}),
            Type::Variables => self.of_type(&Type::Word.map()),
            Type::Checked(inner, _) | Type::Among(inner, _) => self.of_type(inner),
            Type::Choice(token, choices) => {
                let cases = case_names(choices)
                    .into_iter()
                    .zip(choices)
                    .map(|(name, choice)| json!({"name": name, "value": choice}));
                self.define(token, json!({"type": "string", "enum": cases.collect::<Json>()}))
            }
            Type::Object(object) => {
                let mut properties = self.properties(&object.fields);
                rename_for_csharp(object.name(), &mut properties);
                self.define(
                    &object.token,
                    json!({
                        "type": "object",
                        "description": object.doc,
                        "properties": properties,
                        "required": required(&object.fields),
                    }),
                )
            }
        }
    }

    fn define(&mut self, token: &str, definition: Json) -> Json {
        self.types.insert(self.token(token), definition);
        json!({"$ref": format!("#/types/{}", self.token(token))})
    }
}

/// In C#, no member may have the name of its class.
fn rename_for_csharp(class: &str, properties: &mut Json) {
    for (_, property) in
        properties.as_object_mut().into_iter().flatten().filter(|(key, _)| key.to_upper_camel_case() == class)
    {
        property["language"] = json!({"csharp": {"name": format!("{class}Value")}});
    }
}

/// The type of a quantity, which may be given with its unit. `checked` is the type that Check makes of it.
///
/// Inputs and outputs share their object types, and a program that reads one should see the `checked` type alone.
/// Node's SDK does that with `disableUnionOutputTypes`. Python's does it for a union whose members overlap, which is
/// why `integer` stands beside `number`.
fn number_or_text(checked: &str) -> Json {
    json!({"type": checked, "oneOf": [{"type": "integer"}, {"type": "number"}, {"type": "string"}]})
}

fn required<'a>(fields: impl IntoIterator<Item = &'a Field>) -> Json {
    fields.into_iter().filter(|field| is_demanded(field)).map(|field| &*field.name).collect()
}

fn is_demanded(field: &Field) -> bool {
    field.is.required && !field.is.defaultable
}

/// A name for each case of an enum, which is an identifier and stays distinct however an SDK spells it.
fn case_names(choices: &[String]) -> Vec<String> {
    let mut taken = std::collections::HashSet::new();
    let name = |(position, choice): (usize, &String)| {
        let mut name = choice.replace(|each: char| !each.is_ascii_alphanumeric(), "_");
        if !name.starts_with(|first: char| first.is_ascii_alphabetic()) {
            name.insert_str(0, "value_");
        }
        while !taken.insert(name.replace('_', "").to_lowercase()) {
            name += &format!("_{position}");
        }
        name
    };
    choices.iter().enumerate().map(name).collect()
}
