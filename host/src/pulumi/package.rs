//! The Pulumi package schema, from which SDKs are generated.

use serde_json::{Value as Json, json};

use crate::lifecycle::Dialect;
use crate::schema::resources::Kind;
use crate::schema::settings::PROVIDER;
use crate::schema::{Field, Type};
use crate::value::{Secrecy, Value};

pub fn schema(dialect: Dialect) -> Json {
    let name = if dialect == Dialect::Native { "wasmcmd" } else { "command" };
    let mut package = Package { name, dialect, types: serde_json::Map::new() };
    let resources: Json =
        Kind::RESOURCES.into_iter().map(|kind| (package.token(kind.token()), package.resource(kind))).collect();
    let run = json!({
        "description": Kind::Run.inputs().doc,
        "inputs": {
            "type": "object",
            "properties": package.properties(Kind::Run.inputs().fields()),
            "required": ["command"],
        },
        "outputs": package.outputs(Kind::Run),
    });
    let config = package.properties(PROVIDER.fields().filter(|_| dialect == Dialect::Native));
    json!({
        "name": name,
        "version": crate::VERSION,
        "description": env!("CARGO_PKG_DESCRIPTION"),
        "license": env!("CARGO_PKG_LICENSE"),
        "config": {"variables": config},
        "provider": {"description": PROVIDER.doc, "inputProperties": config},
        "resources": resources,
        "functions": {package.token(Kind::Run.token()): run},
        "types": package.types,
        "language": {
            "nodejs": {"respectSchemaVersion": true},
            "python": {"respectSchemaVersion": true, "pyproject": {"enabled": true}},
        },
    })
}

struct Package {
    name: &'static str,
    dialect: Dialect,
    types: serde_json::Map<String, Json>,
}

impl Package {
    fn token(&self, token: &str) -> String {
        format!("{}:{token}", self.name)
    }

    /// There is no `replaceOnChanges` here: the engine would apply it over a decider's plan.
    fn resource(&mut self, kind: Kind) -> Json {
        let inputs = kind.inputs().fields().filter(|field| !field.computed);
        let mut resource = self.outputs(kind);
        resource["description"] = kind.inputs().doc.into();
        resource["inputProperties"] = self.properties(inputs.clone());
        resource["requiredInputs"] = required(inputs);
        if self.dialect == Dialect::Native {
            resource["aliases"] = json!([{"type": format!("command:{}", kind.token())}]);
        }
        resource
    }

    fn outputs(&mut self, kind: Kind) -> Json {
        let fields: Vec<&Field> = kind.inputs().fields().chain(kind.outputs()).collect();
        json!({
            "type": "object",
            "properties": self.properties(fields.iter().copied()),
            "required": required(fields.into_iter()),
        })
    }

    /// Defaults are only described: an SDK would send one as the resource's own value, over the provider's.
    fn properties<'a>(&mut self, fields: impl Iterator<Item = &'a Field>) -> Json {
        let dialect = self.dialect;
        let describe = |field: &Field| {
            let mut property = self.of_type(field.ty);
            let default =
                field.default.map(|default| format!(" Defaults to `{}`.", Value::from(default).to_json(Secrecy::Hide)));
            property["description"] = format!("{}{}", field.doc, default.unwrap_or_default()).into();
            if field.secret {
                property["secret"] = true.into();
            }
            (field.name, property)
        };
        fields.filter(|field| field.upstream || dialect == Dialect::Native).map(describe).collect()
    }

    fn of_type(&mut self, ty: Type) -> Json {
        match ty {
            Type::Text | Type::Word | Type::Size => json!({"type": "string"}),
            Type::Bool => json!({"type": "boolean"}),
            Type::Integer(..) => json!({"type": "integer"}),
            Type::Seconds => json!({"type": "number"}),
            Type::Any | Type::Trigger => json!({"$ref": "pulumi.json#/Any"}),
            Type::Asset | Type::AssetOrArchive => json!({"$ref": "pulumi.json#/Asset"}),
            Type::Archive => json!({"$ref": "pulumi.json#/Archive"}),
            Type::List(item) => json!({"type": "array", "items": self.of_type(*item)}),
            Type::Map(item) => json!({"type": "object", "additionalProperties": self.of_type(*item)}),
            Type::Variables => self.of_type(Type::Map(&Type::Word)),
            Type::Checked(inner, _) => self.of_type(*inner),
            Type::Choice(token, choices) => {
                let cases = choices.iter().map(|choice| json!({"name": choice.replace('-', "_"), "value": choice}));
                self.define(token, json!({"type": "string", "enum": cases.collect::<Json>()}))
            }
            Type::Object(object) => {
                let properties = self.properties(object.fields());
                self.define(
                    object.token,
                    json!({
                        "type": "object",
                        "description": object.doc,
                        "properties": properties,
                        "required": required(object.fields()),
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

/// A connection and its host may come from the provider, so only Check can miss them.
fn required<'a>(fields: impl Iterator<Item = &'a Field>) -> Json {
    fields
        .filter(|field| field.required && !["connection", "host"].contains(&field.name))
        .map(|field| field.name)
        .collect()
}
