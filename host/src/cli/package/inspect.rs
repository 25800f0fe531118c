//! `package inspect`: checks a package, and prints what it offers and what it asks for.

use serde_json::{Value as Json, json};

use crate::cli::console::{BOLD, DIM, say};
use crate::error::{Context, Result};
use crate::package::{Definition, Origin, Package};
use crate::plugin;
use crate::report::door;
use crate::schema::{Field, Role, Schema, Type};
use crate::value::Secrecy;

/// Prints the report on the package at `source`.
pub fn run(source: &str, as_json: bool) -> Result<()> {
    let origin = Origin::new(source, None);
    let (bundle, digest) = origin.inspect(&std::env::current_dir()?)?;
    let package = Package::load(Definition::of(&bundle, origin))?;
    for (name, file) in &bundle.plugins {
        plugin::describe(&file.bytes).and_then(|found| found.loads).context(|| format!("the plugin {name}"))?;
    }
    if as_json {
        let of_role =
            |role| package.schemas().into_iter().filter(|schema| schema.role == role).map(type_json).collect::<Json>();
        door::print_json(&json!({
            "name": package.name,
            "version": package.version,
            "description": package.description,
            "sha256": digest,
            "config": fields_json(&package.config.fields),
            "resources": of_role(Role::Resource),
            "functions": of_role(Role::Function),
            "asks": package.asks(),
            "files": bundle.files.keys().collect::<Vec<_>>(),
            "plugins": package.definition.plugins,
        }));
        return Ok(());
    }
    say!("{BOLD}{} {}{BOLD:#}  {}\nsha256: {digest}", package.name, package.version, package.description);
    if own(&package.config.fields).next().is_some() {
        say!("\n{BOLD}configuration{BOLD:#}{}", list("", &package.config.fields));
    }
    for schema in package.schemas() {
        say!(
            "\n{BOLD}{}{BOLD:#}  {}{}{}",
            schema.token(),
            schema.inputs.doc,
            list("", &schema.inputs.fields),
            list("output ", &schema.outputs)
        );
    }
    package.definition.plugins.iter().for_each(|(name, digest)| say!("\nplugin {name}, with the digest {digest}"));
    say!("\n{}", package.describe_asks(None).unwrap_or_default());
    Ok(())
}

fn own(fields: &[Field]) -> impl Iterator<Item = &Field> {
    fields.iter().filter(|field| field.is.foreign)
}

/// A type in the manifest's own words.
fn type_name(ty: &Type) -> String {
    match ty.unchecked() {
        Type::Integer(..) => "integer".into(),
        Type::Number => "number".into(),
        Type::Bool => "boolean".into(),
        Type::Choice(_, choices) => choices.join(" | "),
        Type::List(item) => format!("list of {}", type_name(item)),
        Type::Map(item) => format!("map of {}", type_name(item)),
        Type::Object(object) => format!(
            "{{{}}}",
            object
                .fields
                .iter()
                .map(|field| format!("{}: {}", field.name, type_name(&field.ty)))
                .collect::<Vec<_>>()
                .join(", ")
        ),
        _ => "string".into(),
    }
}

fn list(prefix: &str, fields: &[Field]) -> String {
    let line = |field: &Field| {
        let default = field.default.as_ref().map(|default| format!(", by default {}", default.to_json(Secrecy::Hide)));
        let notes = [(field.is.required, ", required"), (field.is.secret, ", secret")]
            .map(|(applies, note)| if applies { note } else { "" });
        format!(
            "\n  {prefix}{}: {}{}{}  {DIM}{}{DIM:#}",
            field.name,
            type_name(&field.ty),
            notes.concat(),
            default.unwrap_or_default(),
            field.doc
        )
    };
    own(fields).map(line).collect()
}

fn fields_json(fields: &[Field]) -> Json {
    let describe = |field: &Field| {
        let default = field.default.as_ref().map(|default| default.to_json(Secrecy::Hide));
        json!({"type": type_name(&field.ty), "required": field.is.required, "secret": field.is.secret, "default": default})
    };
    own(fields).map(|field| (&field.name, describe(field))).collect()
}

fn type_json(schema: &Schema) -> (&str, Json) {
    (
        schema.inputs.name(),
        json!({"inputs": fields_json(&schema.inputs.fields), "outputs": fields_json(&schema.outputs)}),
    )
}
