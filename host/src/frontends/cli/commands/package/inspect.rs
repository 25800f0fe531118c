//! `package inspect`: checks a package, and prints what it offers and what it asks for.

use serde_json::{Value as Json, json};

use crate::frontends::cli::console::{BOLD, DIM, say};
use crate::kinds::package::{Definition, Origin, Package, PackageType, TypedField};
use crate::model::{Context, Result, Role, Secrecy, Type, bail};
use crate::output::print;
use crate::plugin;

pub fn run(source: &str, as_json: bool) -> Result<()> {
    let origin = Origin::new(source, None);
    let (bundle, digest) = origin.inspect(&std::env::current_dir()?)?;
    let package = Package::load(Definition::of(&bundle, origin))?;
    check_for_pulumi(&package)?;
    for (name, file) in &bundle.plugins {
        plugin::describe(&file.bytes).and_then(|found| found.loads).context(|| format!("the plugin {name}"))?;
    }
    if as_json {
        let of_role =
            |role| package.types.iter().filter(|ty| ty.schema.role == role).map(|ty| type_json(ty)).collect::<Json>();
        print::print_json(&json!({
            "name": package.name,
            "version": package.version,
            "description": package.description,
            "sha256": digest,
            "config": fields_json(&package.own_config),
            "resources": of_role(Role::Resource),
            "functions": of_role(Role::Function),
            "asks": package.requested_permissions(),
            "files": bundle.files.keys().collect::<Vec<_>>(),
            "plugins": package.definition.plugins,
        }));
        return Ok(());
    }
    say!("{BOLD}{} {}{BOLD:#}  {}\nsha256: {digest}", package.name, package.version, package.description);
    if !package.own_config.is_empty() {
        say!("\n{BOLD}configuration{BOLD:#}{}", list("", &package.own_config, &[]));
    }
    for ty in &package.types {
        let inputs = list("", &ty.inputs, &ty.id_keys());
        let outputs = list("output ", &ty.outputs, &ty.id_keys());
        say!("\n{BOLD}{}{BOLD:#}  {}{inputs}{outputs}", ty.schema.token(), ty.schema.inputs.doc);
    }
    package.definition.plugins.iter().for_each(|(name, digest)| say!("\nplugin {name}, with the digest {digest}"));
    say!("\n{}", package.describe_permissions(None).unwrap_or_default());
    Ok(())
}

/// Refuses the names that only Pulumi's SDKs can't have.
fn check_for_pulumi(package: &Package) -> Result<()> {
    if package.name == "input" {
        bail!("name: Pulumi can't generate an SDK for a package called `input`. Rename it");
    }
    let fields = package.types.iter().flat_map(|ty| ty.inputs.iter().chain(&ty.outputs)).chain(&package.own_config);
    match fields.into_iter().find(|each| each.any(&|inner| inner.field.name == "pulumi")) {
        Some(each) => bail!("{}: Pulumi reserves the name `pulumi`, at any depth. Rename that field", each.field.name),
        None => Ok(()),
    }
}

fn type_name(ty: &Type) -> String {
    match ty.unchecked() {
        Type::WholeNumber => "integer".into(),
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
        Type::Any => "json".into(),
        _ if matches!(ty, Type::Checked(..)) => "url".into(),
        _ => "string".into(),
    }
}

/// A line for each field. `id` are those that name the thing.
fn list(prefix: &str, fields: &[TypedField], id: &[&str]) -> String {
    let line = |TypedField { field, on_change, is_stable, .. }: &TypedField| {
        let notes = [
            Some(type_name(&field.ty)),
            field.is.required.then(|| "required".into()),
            field.is.secret.then(|| "secret".into()),
            field.default.as_ref().map(|default| format!("by default {}", default.to_json(Secrecy::Hide))),
            id.contains(&&*field.name)
                .then(|| if id.len() == 1 { "the id".into() } else { format!("in the id {}", id.join("/")) }),
            is_stable.then(|| "stable".into()),
            on_change.map(|action| format!("on a change: {action}")),
        ];
        let notes: Vec<String> = notes.into_iter().flatten().collect();
        format!("\n  {prefix}{}: {}  {DIM}{}{DIM:#}", field.name, notes.join(", "), field.doc)
    };
    fields.iter().map(line).collect()
}

fn fields_json(fields: &[TypedField]) -> Json {
    let describe = |TypedField { field, on_change, is_stable, .. }: &TypedField| {
        json!({
            "type": type_name(&field.ty),
            "required": field.is.required,
            "secret": field.is.secret,
            "default": field.default.as_ref().map(|default| default.to_json(Secrecy::Hide)),
            "onChange": on_change.map(|action| action.name()),
            "stable": is_stable,
        })
    };
    fields.iter().map(|each| (&each.field.name, describe(each))).collect()
}

fn type_json(ty: &PackageType) -> (&str, Json) {
    (
        ty.name(),
        json!({"inputs": fields_json(&ty.inputs), "outputs": fields_json(&ty.outputs), "id": ty.declared["id"].to_json(Secrecy::Hide)}),
    )
}
