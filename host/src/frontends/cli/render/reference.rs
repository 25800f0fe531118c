//! The reference page: a table for each declaration.

use std::collections::HashMap;

use crate::frontends::pulumi::schema::is_upstream;
use crate::model::Secrecy;
use crate::model::schema::declaration::{Field, Object, Role, Schema, Type};

const INTRODUCTION: &str = "\
# Reference

`wasmcmd schema reference` writes this page from the declarations that check your inputs.

Every input is also an output. A change to a key marked *saved* is recorded and runs nothing. Keys marked † are
pulumi-command's too. The type *seconds* is a number or has a unit (`500ms`, `90s`, `5m`, `2h`); a *size* is bytes or
has a unit (`64MiB`, `1GB`).
";

/// The page for `kinds` and `settings`, followed by each object that they refer to.
pub fn markdown<'a>(kinds: &[&'a Schema], settings: &[&'a Object]) -> String {
    let mut page = String::from(INTRODUCTION);
    let mut objects: Vec<&Object> = settings.to_vec();
    let mut rows = Rows::new();
    for kind in kinds {
        page += &format!("\n## {}\n\n{}\n", kind.token(), kind.inputs.doc);
        let heading = if kind.role == Role::Function { "Argument" } else { "Input" };
        page += &table(heading, kind.token(), &kind.inputs.fields, &mut objects, &mut rows);
        page += &table("Output", kind.token(), &kind.outputs, &mut objects, &mut rows);
    }
    let mut next = 0;
    while let Some(&object) = objects.get(next) {
        page += &format!(
            "\n## {}\n\n{}\n{}",
            object.name(),
            object.doc,
            table("Key", &object.token, &object.fields, &mut objects, &mut rows)
        );
        next += 1;
    }
    page
}

/// Each row that the page has so far, with the name of its section.
type Rows = HashMap<String, String>;

/// Adds to `objects` those that the table links to. Rows that the page has already are only named.
fn table<'a>(
    heading: &str,
    token: &str,
    fields: &'a [Field],
    objects: &mut Vec<&'a Object>,
    known: &mut Rows,
) -> String {
    let section = if heading == "Key" { token.rsplit(':').next().unwrap_or(token) } else { token };
    let mut rows = String::new();
    let mut repeated: Vec<(String, Vec<String>)> = Vec::new();
    for field in fields.iter().filter(|field| !field.is_hidden()) {
        let default = field.default.as_ref().map(|default| format!(" Default `{}`.", default.to_json(Secrecy::Hide)));
        let notes = [
            (field.is.required && heading != "Output", " Required."),
            (field.is.computed, " Computed."),
            (field.is.bookkeeping, " *Saved.*"),
        ];
        let notes: String = notes.into_iter().filter_map(|(applies, note)| applies.then_some(note)).collect();
        let name = format!("`{}`{}", field.name, if is_upstream(token, &field.name) { " †" } else { "" });
        let rest = format!("{} | {}{}{notes}", type_name(&field.ty, objects), field.doc, default.unwrap_or_default());
        let first = known.entry(format!("{} {rest}", field.name)).or_insert_with(|| section.into());
        if first == section {
            rows += &format!("| {name} | {rest} |\n");
        } else if let Some((_, names)) = repeated.iter_mut().find(|(other, _)| other == first) {
            names.push(name);
        } else {
            repeated.push((first.clone(), vec![name]));
        }
    }
    let head =
        if rows.is_empty() { String::new() } else { format!("\n| {heading} | Type | Meaning |\n|---|---|---|\n") };
    let pointer = |(other, names): &(String, Vec<String>)| {
        format!("\n{heading}s as in [{other}](#{}): {}.\n", other.to_lowercase().replace(':', ""), names.join(", "))
    };
    head + &rows + &repeated.iter().map(pointer).collect::<String>()
}

fn type_name<'a>(ty: &'a Type, objects: &mut Vec<&'a Object>) -> String {
    match ty {
        Type::Text | Type::Word | Type::Matching(..) => "text".into(),
        Type::Bool => "boolean".into(),
        Type::Integer(..) | Type::WholeNumber => "integer".into(),
        Type::Number => "number".into(),
        Type::Seconds => "seconds".into(),
        Type::Size => "size".into(),
        Type::Any | Type::Trigger => "any".into(),
        Type::Choice(_, choices) => format!("`{}`", choices.join("`, `")),
        Type::List(item) => format!("list of {}", type_name(item, objects)),
        Type::Map(item) => format!("map of {}", type_name(item, objects)),
        Type::Variables => "map of text".into(),
        Type::Asset => "asset".into(),
        Type::Archive => "archive".into(),
        Type::AssetOrArchive => "asset or archive".into(),
        Type::Checked(inner, _) | Type::Among(inner, _) => type_name(inner, objects),
        Type::Object(object) => {
            if !objects.iter().any(|known| known.token == object.token) {
                objects.push(object);
            }
            format!("[{}](#{})", object.name(), object.name().to_lowercase())
        }
    }
}
