//! Shows a person how two values differ, however long they are. Mask them first: a secret that has
//! been cut in two can't be recognised.

use std::time::Duration;

use similar::{ChangeTag, TextDiff};

use crate::model::{Content, Secrecy, Value, value};

/// How many characters before the first difference are shown with it.
const LEAD_CHARS: usize = 30;
/// How long to look for the shortest diff. After that a longer one is shown.
const DIFF_TIME: Duration = Duration::from_millis(200);

/// How much is shown.
#[derive(Clone, Copy)]
pub struct Extent {
    /// Of one value, or of one line.
    chars: usize,
    lines: usize,
}

impl Extent {
    /// For a line of a log.
    pub const BRIEF: Extent = Extent { chars: 100, lines: 40 };
    /// For someone who must approve the change. It is bounded only against generated files.
    pub const FOR_REVIEW: Extent = Extent { chars: 10_000, lines: 2_000 };
}

/// Two values, side by side.
pub enum Difference {
    /// The old and the new, each short enough to share a line.
    Inline(String, String),
    /// Lines that start with `-`, `+`, `~` or a space.
    Lines(Vec<String>),
}

pub fn show(value: &Value) -> String {
    window(&spell(value), 0, Extent::BRIEF)
}

/// What differs: the fields of two JSON documents, the lines of two texts, or the part of one line.
pub fn between(before: &Value, after: &Value, extent: Extent) -> Difference {
    let (Value::Text(old), Value::Text(new)) = (before, after) else { return inline(before, after, extent) };
    let lines = match json_fields(old, new, extent) {
        Some(fields) => fields,
        None if old.trim_end().contains('\n') || new.trim_end().contains('\n') => line_diff(old, new, extent),
        None => return inline(before, after, extent),
    };
    let more = lines.len().saturating_sub(extent.lines);
    let note = (more > 0).then(|| format!("  … and {more} more lines"));
    Difference::Lines(lines.into_iter().take(extent.lines).chain(note).collect())
}

/// A value on one line, however long.
pub fn spell(value: &Value) -> String {
    match value {
        _ if value.is_unknown() => "(not known yet)".into(),
        Value::Secret(_) => "[secret]".into(),
        Value::Asset(asset) => {
            let hash = format!("(hash {})", asset.hash.chars().take(12).collect::<String>());
            match &asset.content {
                Content::Path(place) | Content::Uri(place) => format!("{} {hash}", serde_json::json!(place)),
                _ => hash,
            }
        }
        _ => value.to_json(Secrecy::Hide).to_string(),
    }
}

/// As much of `text` as fits, from the character `start`.
fn window(text: &str, start: usize, extent: Extent) -> String {
    let mut rest = text.chars().skip(start);
    let shown: String = rest.by_ref().take(extent.chars).collect();
    format!("{}{shown}{}", if start > 0 { "…" } else { "" }, if rest.next().is_some() { "…" } else { "" })
}

/// Where to start showing two texts, so that their first difference is in view.
fn start_of_difference(old: &str, new: &str) -> usize {
    let same = old.chars().zip(new.chars()).take_while(|(old, new)| old == new).count();
    let both_fit = [old, new].iter().all(|text| text.chars().nth(Extent::BRIEF.chars).is_none());
    if both_fit || same <= 2 * LEAD_CHARS { 0 } else { same - LEAD_CHARS }
}

fn excerpts(before: &Value, after: &Value, extent: Extent) -> (String, String) {
    let old = spell(before);
    let new = spell(after);
    let start = start_of_difference(&old, &new);
    (window(&old, start, extent), window(&new, start, extent))
}

fn inline(before: &Value, after: &Value, extent: Extent) -> Difference {
    let (old, new) = excerpts(before, after, extent);
    Difference::Inline(old, new)
}

/// A line for each field that differs, if both are JSON objects or arrays and some field does.
fn json_fields(old: &str, new: &str, extent: Extent) -> Option<Vec<String>> {
    let parse = |text: &str| {
        let json: serde_json::Value = serde_json::from_str(text).ok()?;
        (json.is_object() || json.is_array()).then(|| Value::from(json))
    };
    let line = |change: value::Change| match (&change.before, &change.after) {
        (Some(before), Some(after)) => {
            let (old, new) = excerpts(before, after, extent);
            format!("~ {}: {old} -> {new}", change.path)
        }
        (Some(before), None) => format!("- {}: {}", change.path, show(before)),
        (None, after) => format!(
            "+ {}: {}",
            change.path,
            after.as_ref().map(|after| window(&spell(after), 0, extent)).unwrap_or_default()
        ),
    };
    let lines: Vec<String> = value::changes(&parse(old)?, &parse(new)?).into_iter().map(line).collect();
    (!lines.is_empty()).then_some(lines)
}

/// The lines that differ, each run of them with one line of context.
fn line_diff(old: &str, new: &str, extent: Extent) -> Vec<String> {
    let diff = TextDiff::configure().timeout(DIFF_TIME).diff_lines(old, new);
    let mut lines = Vec::new();
    for (number, run) in diff.grouped_ops(1).iter().enumerate() {
        lines.extend((number > 0).then(|| "  …".to_string()));
        for edit in run {
            let changes: Vec<_> = diff.iter_changes(edit).collect();
            let side = |tag| changes.iter().filter(move |change| change.tag() == tag).map(|change| change.value());
            // A line that was edited is shown from where it differs from its counterpart.
            let pairs = side(ChangeTag::Delete).zip(side(ChangeTag::Insert));
            let starts: Vec<usize> = pairs.map(|(old, new)| start_of_difference(old, new)).collect();
            for (sign, tag) in [(' ', ChangeTag::Equal), ('-', ChangeTag::Delete), ('+', ChangeTag::Insert)] {
                for (at, line) in side(tag).enumerate() {
                    let line = line.trim_end_matches('\n').replace('\r', "\\r");
                    lines.push(format!("{sign} {}", window(&line, starts.get(at).copied().unwrap_or(0), extent)));
                }
            }
        }
    }
    lines
}

#[cfg(test)]
mod tests {
    use super::*;

    fn shown(before: &str, after: &str) -> Vec<String> {
        match between(&before.into(), &after.into(), Extent::BRIEF) {
            Difference::Inline(old, new) => vec![old, new],
            Difference::Lines(lines) => lines,
        }
    }

    #[test]
    fn a_long_line_is_shown_from_where_it_differs() {
        let same = "x".repeat(500);
        let lead = "x".repeat(LEAD_CHARS);
        assert_eq!(
            shown(&format!("{same}old"), &format!("{same}new")),
            [format!("…{lead}old\""), format!("…{lead}new\"")]
        );
        assert_eq!(
            shown(&format!("a\n{same}1"), &format!("a\n{same}2")),
            ["  a".into(), format!("- …{lead}1"), format!("+ …{lead}2")]
        );
        assert_eq!(shown("a", "b"), ["\"a\"", "\"b\""]);
    }

    #[test]
    fn many_lines_are_a_diff_of_bounded_length() {
        assert_eq!(shown("1\n2\n3\n4\n5\n", "1\n2\n3\nfour\n5\n"), ["  3", "- 4", "+ four", "  5"]);
        let lines = shown("", &"new\n".repeat(1000));
        assert_eq!((lines.len(), lines[40].as_str()), (41, "  … and 960 more lines"));
    }

    #[test]
    fn json_is_compared_by_field() {
        let old = r#"{"same": 1, "disk": {"gb": 2}, "gone": 1}"#;
        let new = r#"{"disk": {"gb": 3}, "new": [1], "same": 1}"#;
        assert_eq!(shown(old, new), ["~ disk.gb: 2 -> 3", "- gone: 1", "+ new[0]: 1"]);
    }
}
