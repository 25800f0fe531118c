//! Fills values into a grant. Whoever writes the grant says what may be touched, and a value only which host, port or
//! path that is. So a value that would make it cover more than one such thing is refused.

use wasmcmd_sandbox::grants::network::Destination;

use super::binding::RequestRule;

#[derive(Clone, Copy, PartialEq)]
pub enum Slot {
    /// A host and a port.
    Network,
    /// A file or a folder.
    Path,
    /// A pattern of files.
    Glob,
    /// A rule of `requests`.
    Request,
}

pub enum Piece {
    /// Text that the grant's author wrote.
    Written(String),
    Value(String),
    /// A value that isn't known yet.
    Unknown,
}

impl Piece {
    pub fn text(&self) -> Option<&str> {
        if let Piece::Written(text) | Piece::Value(text) = self { Some(text) } else { None }
    }
}

impl Slot {
    /// The `pieces`, joined, or `None` if one is unknown. The error is the position of a value, and why it doesn't fit.
    pub fn fill(self, pieces: &[Piece]) -> Result<Option<String>, (usize, &'static str)> {
        let is_empty = |piece: &&Piece| matches!(piece, Piece::Written(text) if text.is_empty());
        let is_whole = pieces.len() - pieces.iter().filter(is_empty).count() == 1;
        let mut filled = String::new();
        let mut written = String::new();
        for (position, piece) in pieces.iter().enumerate() {
            match piece {
                Piece::Written(text) => filled += text,
                Piece::Unknown => filled += "x",
                Piece::Value(text) => match objection(self, text, is_whole) {
                    Some(why) => return Err((position, why)),
                    None if self == Slot::Network && text.parse::<std::net::Ipv6Addr>().is_ok() => {
                        filled += &format!("[{text}]");
                    }
                    None => filled += text,
                },
            }
            written += if let Piece::Written(text) = piece { text } else { "x" };
        }
        let is_known = !pieces.iter().any(|piece| matches!(piece, Piece::Unknown));
        let climbs = |path: &str| path.split('/').filter(|part| *part == "..").count();
        let why = match self {
            // Two harmless pieces can make a `..` between them.
            Slot::Path | Slot::Glob if climbs(&filled) > climbs(&written) => "it can't make a `..` there",
            _ if !is_known => return Ok(None),
            Slot::Network if filled.parse::<Destination>().is_err() => "that must come out as one host and port",
            Slot::Request if RequestRule::parse(&filled).is_err() => "that must come out as a method and a path",
            _ => return Ok(Some(filled)),
        };
        let first = pieces.iter().position(|piece| matches!(piece, Piece::Value(_)));
        first.map_or(Ok(Some(filled)), |position| Err((position, why)))
    }
}

/// Why `value` could widen a grant. `is_whole` is whether it is all of the grant.
fn objection(slot: Slot, value: &str, is_whole: bool) -> Option<&'static str> {
    let names_nothing = value.split('/').all(|part| part.is_empty() || part == ".");
    let is_root_or_home = (value.starts_with('/') && names_nothing) || value.trim_end_matches(['/', '.']) == "~";
    match slot {
        _ if value.is_empty() => Some("it can't be empty"),
        _ if value.contains('*') => Some("it can't hold a wildcard"),
        Slot::Network if !value.chars().all(|each| each.is_ascii_alphanumeric() || "._-:[]".contains(each)) => {
            Some("it must be a host or a port")
        }
        Slot::Network => None,
        Slot::Request => value.contains('/').then_some("it can't hold a `/`"),
        _ if value.split('/').any(|part| part == "..") => Some("it can't hold `..`"),
        Slot::Glob if value.contains(['?', '[', ']', '{', '}', '\\']) || value.starts_with('!') => {
            Some("it can't hold a wildcard")
        }
        _ if is_root_or_home || (names_nothing && !is_whole && slot == Slot::Path) => {
            Some("it must name a file or a folder of its own")
        }
        _ => None,
    }
}
