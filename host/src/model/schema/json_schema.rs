//! JSON Schemas of `wasmcmd.yaml` and the policy file, for editors.

use serde_json::{Value as Json, json};

use super::declaration::{Object, Schema, Type};
use crate::model::value::{Secrecy, Value};

const DRAFT: &str = "http://json-schema.org/draft-07/schema#";

type Definitions = serde_json::Map<String, Json>;

/// The schema of `wasmcmd.yaml`. `default_token` is the type of a resource that names none, and
/// `options` are the keys that any resource takes beside its inputs. `package` is an item of `packages`.
pub fn resources_file(
    resources: &[&Schema],
    default_token: &str,
    defaults: &Object,
    options: &Object,
    package: &Object,
) -> Json {
    let mut definitions = Definitions::new();
    let resources = resources.iter().map(|kind| {
        let fields = [&kind.inputs.fields[..], &options.fields].concat();
        let mut resource = object(&Object { fields, ..(*kind.inputs).clone() }, &mut definitions);
        resource["properties"]["type"] = json!({"enum": [kind.token(), format!("wasmcmd:{}", kind.token())]});
        if kind.token() != default_token {
            resource["required"] = json!(["type"]);
        }
        resource
    });
    let mut resources: Vec<Json> = resources.collect();
    let mut packaged = object(options, &mut definitions);
    packaged["description"] = "A resource of one of the `packages`.".into();
    packaged["properties"]["type"] =
        json!({"type": "string", "pattern": "^[^:]+:", "not": {"pattern": "^(wasmcmd|local|remote):"}});
    (packaged["properties"]["properties"], packaged["required"]) = (json!({"type": "object"}), json!(["type"]));
    resources.push(packaged);
    let package = object(package, &mut definitions);
    let defaults = object(defaults, &mut definitions);
    let secret = json!({
        "type": "object",
        "description": "A secret, read from this environment variable.",
        "properties": {"$secretEnv": {"type": "string"}},
        "required": ["$secretEnv"],
        "additionalProperties": false,
    });
    definitions.insert(
        "Text".into(),
        json!({"anyOf": [{"type": ["string", "number", "boolean"]}, secret, {"$ref": "#/definitions/Filled"}]}),
    );
    definitions.insert("Filled".into(), filled_in());
    definitions.values_mut().chain(&mut resources).for_each(admit_filled);
    json!({
        "$schema": DRAFT,
        "title": "wasmcmd.yaml",
        "type": "object",
        "properties": {
            "variables": {"type": "object", "description": "Each variable, with its default. With null, it must be given."},
            "stacks": {
                "type": "object",
                "description": "Each stack, with its values for the variables.",
                "additionalProperties": {"type": ["object", "null"]},
            },
            "defaults": defaults,
            "packages": {"type": "object", "additionalProperties": package},
            "resources": {"type": "object", "additionalProperties": {"anyOf": resources}},
        },
        "patternProperties": {"^x-": {}},
        "required": ["resources"],
        "additionalProperties": false,
        "definitions": definitions,
    })
}

/// What stands for a value that is filled in.
fn filled_in() -> Json {
    let form = |key: &str, ty: &str, description: &str| {
        json!({
            "type": "object",
            "description": description,
            "properties": {key: {"type": ty}},
            "required": [key],
            "additionalProperties": false,
        })
    };
    json!({"anyOf": [
        form("$output", "string", "An output of an earlier resource, such as db.result.port."),
        form("$var", "string", "The value of one of the `variables`."),
        form("$join", "array", "One text, made of these texts, variables, secrets and outputs."),
    ]})
}

/// Lets a value that is filled in stand for each property of an object that isn't text, which admits one already.
fn admit_filled(object: &mut Json) {
    let properties = object.get_mut("properties").and_then(Json::as_object_mut);
    for ty in properties.into_iter().flat_map(|all| all.values_mut()).filter_map(|each| each.pointer_mut("/allOf/0")) {
        if ty["$ref"] != "#/definitions/Text" {
            *ty = json!({"anyOf": [ty.take(), {"$ref": "#/definitions/Filled"}]});
        }
    }
}

/// The schema of a file that holds no secret, such as a policy. It also defines the `others`.
pub fn plain_file(title: &str, root: &Object, others: &[&Object]) -> Json {
    let mut definitions = Definitions::from_iter([("Text".into(), json!({"type": ["string", "number"]}))]);
    let mut schema = object(root, &mut definitions);
    for other in others {
        let definition = object(other, &mut definitions);
        definitions.insert(other.name().into(), definition);
    }
    schema["$schema"] = json!(DRAFT);
    schema["title"] = json!(title);
    schema["definitions"] = definitions.into();
    schema
}

fn object(object: &Object, definitions: &mut Definitions) -> Json {
    let properties = object.fields.iter().filter(|field| !field.is.computed).map(|field| {
        let mut property = json!({"description": field.doc, "allOf": [of_type(&field.ty, definitions)]});
        if let Some(default) = &field.default {
            property["default"] = default.to_json(Secrecy::Hide);
        }
        (&field.name, property)
    });
    json!({
        "type": "object",
        "description": object.doc,
        "properties": properties.collect::<Json>(),
        "additionalProperties": false,
    })
}

fn of_type(ty: &Type, definitions: &mut Definitions) -> Json {
    match ty {
        Type::Text | Type::Word => json!({"$ref": "#/definitions/Text"}),
        Type::Bool => json!({"type": "boolean"}),
        Type::Integer(least, most) => json!({"type": "integer", "minimum": least, "maximum": most}),
        Type::Number => json!({"type": "number"}),
        Type::WholeNumber => json!({"type": "integer"}),
        Type::Matching(expression, _) => json!({"type": "string", "pattern": expression.as_str()}),
        Type::Among(_, choices) => json!({"enum": Value::List(choices.clone()).to_json(Secrecy::Hide)}),
        Type::Seconds | Type::Size => json!({"type": ["number", "string"]}),
        Type::Any | Type::Trigger => json!({}),
        Type::Choice(_, choices) => json!({"enum": choices}),
        Type::List(item) => json!({"type": "array", "items": of_type(item, definitions)}),
        Type::Map(item) => json!({"type": "object", "additionalProperties": of_type(item, definitions)}),
        Type::Variables => of_type(&Type::Word.map(), definitions),
        Type::Asset | Type::Archive | Type::AssetOrArchive => json!({"type": ["string", "object"]}),
        Type::Checked(inner, _) => of_type(inner, definitions),
        Type::Object(inner) => {
            let definition = object(inner, definitions);
            definitions.insert(inner.name().into(), definition);
            json!({"$ref": format!("#/definitions/{}", inner.name())})
        }
    }
}
