//! Text from which the secrets of variables have been cut, so that it can be stored without a key.
//!
//! In each one's place stands `NAME=HASH`, between two [`GAP`]s.

/// Stands on both sides of a gap. No variable, and no file's name, can hold one.
pub const GAP: char = '\0';

/// Cuts each `secret` out of `text`, but not out of its gaps.
pub fn cut(text: &str, secret: &str, variable: &str, hash: &str) -> String {
    let gap = format!("{GAP}{variable}={hash}{GAP}");
    let parts = text
        .split(GAP)
        .enumerate()
        .map(|(at, part)| if at % 2 == 0 { part.replace(secret, &gap) } else { part.into() });
    parts.collect::<Vec<_>>().join(&GAP.to_string())
}

pub fn outside(text: &str) -> impl Iterator<Item = &str> {
    text.split(GAP).step_by(2)
}

/// `text`, with what `secret` gives for each gap's variable and hash. The error is a variable for which it has nothing.
pub fn fill(text: &str, secret: impl Fn(&str, &str) -> Option<String>) -> Result<String, String> {
    let fill = |(at, part): (usize, &str)| match part.split_once('=') {
        Some((variable, hash)) if at % 2 == 1 => secret(variable, hash).ok_or_else(|| variable.to_string()),
        _ => Ok(part.into()),
    };
    text.split(GAP).enumerate().map(fill).collect()
}
