//! Durations and sizes, as numbers or with a unit, and the limit on a variable.

use std::time::Duration;

use crate::model::value::Value;

/// The longest argument, or variable with its name, that Linux lets a process start with.
pub const MAX_WORD_LEN: usize = (128 << 10) - 1;
const YEAR: f64 = 365.0 * 86_400.0;

fn scaled(value: &Value, units: &[(&str, f64)]) -> Option<f64> {
    let number = value.as_number().or_else(|| {
        let text = value.as_str()?.trim();
        let (digits, unit) = text.split_at(text.find(char::is_alphabetic).unwrap_or(text.len()));
        let (_, factor) = units.iter().find(|(name, _)| name.eq_ignore_ascii_case(unit))?;
        Some(digits.trim().parse::<f64>().ok()? * factor)
    });
    number.filter(|number| number.is_finite() && *number >= 0.0)
}

/// Whether a process can be started with the variable `name` set to `text`.
pub fn fits_in_variable(name: &str, text: &str) -> bool {
    name.len() + "=".len() + text.len() <= MAX_WORD_LEN && !text.contains('\0')
}

/// Seconds, or text such as `500ms`, `90s`, `5m` or `2h`.
pub fn duration(value: &Value) -> Option<Duration> {
    let seconds = scaled(value, &[("", 1.0), ("ms", 0.001), ("s", 1.0), ("m", 60.0), ("h", 3600.0)])?;
    Some(Duration::from_secs_f64(seconds.min(YEAR)))
}

/// Bytes, or text such as `64MiB` or `1 GB`.
pub fn size(value: &Value) -> Option<u64> {
    let kib = 1024.0;
    let mib = 1024.0 * 1024.0;
    let gib = 1024.0 * 1024.0 * 1024.0;
    let units =
        [("", 1.0), ("B", 1.0), ("KiB", kib), ("MiB", mib), ("GiB", gib), ("KB", 1e3), ("MB", 1e6), ("GB", 1e9)];
    scaled(value, &units).map(|bytes| bytes as u64)
}

/// A size as messages give it, such as `1.5 MiB`.
pub fn show_size(bytes: u64) -> String {
    match [(30, "GiB"), (20, "MiB"), (10, "KiB")].into_iter().find(|(shift, _)| bytes >> shift > 0) {
        Some((shift, unit)) => format!("{} {unit}", (bytes as f64 / (1u64 << shift) as f64 * 10.0).round() / 10.0),
        None => format!("{bytes} bytes"),
    }
}

/// A time as messages give it, such as `0.5 s`.
pub fn show_duration(duration: Duration) -> String {
    format!("{} s", duration.as_secs_f64())
}
