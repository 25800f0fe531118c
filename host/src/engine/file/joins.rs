//! `{ $join: [...] }` with a secret or an output among its parts. It becomes one text once those have their values.

use super::places::{Place, misfit};
use crate::config::yaml::Document;
use crate::inputs::Piece;
use crate::model::{Path, Result, Value};

/// Joins `value`, which is at `at` of the file, if it is a `$join`. `is_filled` says of the part at a position whether
/// it is a value, and not what the file's author wrote.
pub fn join(document: &Document, value: &mut Value, at: &Path, is_filled: impl Fn(usize) -> bool) -> Result<()> {
    let Value::List(parts) = value.take(Value::JOIN_KEY) else { return Ok(()) };
    if let Some(part) = parts.iter().find(|part| matches!(part.plain(), Value::List(_) | Value::Map(_))) {
        return Err(document.error(at, format!("a part of this `$join` is {}. Name a single value", part.kind_name())));
    }
    if let Place::Grant(slot) = Place::of(at.segments()) {
        let piece = |(position, part): (usize, &Value)| match part {
            _ if part.is_unknown() => Piece::Unknown,
            _ if part.is_secret() || is_filled(position) => Piece::Value(part.spelled()),
            _ => Piece::Written(part.spelled()),
        };
        let pieces: Vec<Piece> = parts.iter().enumerate().map(piece).collect();
        let refuse = |(at_part, why)| document.error(at, misfit(&format!("part {} of the `$join`", at_part + 1), why));
        if let Some(text) = slot.fill(&pieces).map_err(refuse)?
            && !parts.iter().any(Value::is_secret)
        {
            *value = text.into();
            return Ok(());
        }
    }
    *value = Value::joined(parts);
    Ok(())
}
