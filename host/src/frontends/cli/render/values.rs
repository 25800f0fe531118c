//! Values in a plan: whole, and in words where there is nothing to show.

use serde_json::{Value as Json, json};

use crate::frontends::cli::console::{DIM, GREEN, RED, YELLOW};
use crate::model::value::{self, Change, Content, Secrecy, Value};
use crate::output::difference::{self, Difference, Extent};
use crate::output::{inert_name, print};

/// `value` as JSON with its secrets hidden. An asset also has its text, its path or its URL.
pub fn to_json(value: &Value) -> Json {
    match value {
        Value::Map(map) => map.iter().map(|(key, item)| (key.clone(), to_json(item))).collect(),
        Value::Asset(asset) => match &asset.content {
            Content::Text(text) => json!({"$asset": asset.hash, "text": text}),
            Content::Path(path) => json!({"$asset": asset.hash, "path": path}),
            Content::Uri(uri) => json!({"$asset": asset.hash, "uri": uri}),
            Content::Omitted | Content::Members(_) => value.to_json(Secrecy::Hide),
        },
        other => other.to_json(Secrecy::Hide),
    }
}

pub fn change_json(Change { path, before, after }: &Change) -> Json {
    let [before, after] = [before, after].map(|side| side.as_ref().map(to_json));
    print::fields(json!({"path": path.to_string(), "before": before, "after": after}))
}

/// `value` with its secrets masked, and an inline file as its text. It is masked now, since half a secret couldn't be.
fn masked(value: &Value) -> Value {
    match value {
        Value::Text(text) => print::data(text.as_str().into()).into(),
        Value::Asset(asset) if let Content::Text(text) = &asset.content => print::data(text.as_str().into()).into(),
        other => other.clone(),
    }
}

/// The text after `label:`, on lines of its own if it has several.
pub fn after_label(text: &str) -> String {
    let lines: Vec<String> = text.trim_end().split('\n').map(inert_name).collect();
    let separator = if lines.len() > 1 { "\n      | " } else { " " };
    format!("{separator}{}", lines.join(separator))
}

fn whole(value: &Value) -> String {
    match masked(value) {
        Value::Text(text) if text.trim_end().contains('\n') => after_label(&text),
        other => format!(" {}", inert_name(&difference::spell(&other))),
    }
}

/// A line for each single value in the map `values`, after `sign`.
pub fn leaves(values: &Value, sign: &str) -> Vec<String> {
    let line = |Change { path, after, .. }: Change| {
        Some(format!("    {sign}{}:{}", inert_name(&path.to_string()), whole(&after?)))
    };
    value::changes(&Value::empty_map(), values).into_iter().filter_map(line).collect()
}

pub fn change(change: &Change, is_applied: bool) -> String {
    let path = inert_name(&change.path.to_string());
    let note = if is_applied { "" } else { " (kept back)" };
    match (&change.before, &change.after) {
        (None, after) => {
            format!("    {GREEN}+ {path}:{}{GREEN:#}{note}", after.as_ref().map(whole).unwrap_or_default())
        }
        (Some(before), None) => format!("    {RED}- {path}: {}{RED:#}{note}", difference::show(&masked(before))),
        (Some(before), Some(after)) => {
            let sides = match difference::between(&masked(before), &masked(after), Extent::FOR_REVIEW) {
                Difference::Inline(before, after) => format!(" {RED}{before}{RED:#} -> {GREEN}{after}{GREEN:#}{note}"),
                Difference::Lines(lines) => {
                    [note.to_string()].into_iter().chain(lines.iter().map(|line| diff_line(line))).collect()
                }
            };
            format!("    {YELLOW}~{YELLOW:#} {path}:{sides}")
        }
    }
}

fn diff_line(line: &str) -> String {
    let style = match line.chars().next() {
        Some('-') => RED,
        Some('+') => GREEN,
        Some('~') => YELLOW,
        _ => DIM,
    };
    format!("\n        {style}{}{style:#}", inert_name(line))
}
