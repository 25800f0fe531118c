//! Property paths: `environment.PORT`, `files["a.sql"]`, `triggers[0]`, `files[*]`.

use std::fmt;
use std::str::FromStr;

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Segment {
    Key(String),
    /// A position in a list.
    Index(usize),
    /// `*`, in a pattern.
    Any,
}

/// The way from the top of a value to something in it. With `*` in it, it is a pattern.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Path(Vec<Segment>);

impl Path {
    pub fn of(key: &str) -> Path {
        Path::default().key(key)
    }

    pub fn key(&self, key: &str) -> Path {
        self.with(Segment::Key(key.into()))
    }

    pub fn index(&self, index: usize) -> Path {
        self.with(Segment::Index(index))
    }

    fn with(&self, segment: Segment) -> Path {
        self.0.iter().cloned().chain([segment]).collect()
    }

    pub fn join(&self, rest: &Path) -> Path {
        self.0.iter().chain(&rest.0).cloned().collect()
    }

    pub fn segments(&self) -> &[Segment] {
        &self.0
    }

    pub fn is_root(&self) -> bool {
        self.0.is_empty()
    }

    /// The top-level property's name, or `""`.
    pub fn top(&self) -> &str {
        if let Some(Segment::Key(key)) = self.0.first() { key } else { "" }
    }

    /// Whether `other` is this path or lies beneath it. Only `self` may be a pattern.
    pub fn covers(&self, other: &Path) -> bool {
        self.0.len() <= other.0.len()
            && self.0.iter().zip(&other.0).all(|(own, theirs)| *own == Segment::Any || own == theirs)
    }

    /// Whether this path, or pattern, goes to `other` or through it.
    pub fn leads_through(&self, other: &Path) -> bool {
        self.0.get(..other.0.len()).is_some_and(|start| Path(start.to_vec()).covers(other))
    }

    /// The longest leading part that the syntax can spell: it has no escape for a final backslash.
    pub fn spellable(&self) -> Path {
        self.0
            .iter()
            .take_while(|segment| !matches!(segment, Segment::Key(key) if key.ends_with('\\')))
            .cloned()
            .collect()
    }
}

impl FromIterator<Segment> for Path {
    fn from_iter<I: IntoIterator<Item = Segment>>(segments: I) -> Path {
        Path(segments.into_iter().collect())
    }
}

impl fmt::Display for Path {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let is_bare =
            |key: &str| !key.is_empty() && key.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'_');
        self.0.iter().enumerate().try_for_each(|(position, segment)| match segment {
            Segment::Key(key) if is_bare(key) => write!(f, "{}{key}", if position == 0 { "" } else { "." }),
            Segment::Key(key) => write!(f, "[\"{}\"]", key.replace('"', "\\\"")),
            Segment::Index(index) => write!(f, "[{index}]"),
            Segment::Any => f.write_str("[*]"),
        })
    }
}

impl FromStr for Path {
    type Err = String;

    fn from_str(text: &str) -> Result<Path, String> {
        let mut segments = Vec::new();
        let mut rest = text;
        while !rest.is_empty() || segments.is_empty() {
            let (segment, after) = next_segment(rest, segments.is_empty()).ok_or_else(|| {
                format!(
                    "`{text}` is not a property path. Write one like environment.PORT, files[\"a.sql\"] or triggers[*]"
                )
            })?;
            segments.push(segment);
            rest = after;
        }
        Ok(Path(segments))
    }
}

fn next_segment(text: &str, is_first: bool) -> Option<(Segment, &str)> {
    if let Some(quoted) = text.strip_prefix("[\"") {
        let end = quoted.match_indices('"').map(|(at, _)| at).find(|&at| !quoted[..at].ends_with('\\'))?;
        return Some((Segment::Key(quoted[..end].replace("\\\"", "\"")), quoted[end + 1..].strip_prefix(']')?));
    }
    if let Some(bracketed) = text.strip_prefix('[') {
        let (inside, rest) = bracketed.split_once(']')?;
        return Some((if inside == "*" { Segment::Any } else { Segment::Index(inside.parse().ok()?) }, rest));
    }
    let bare = if is_first { text } else { text.strip_prefix('.')? };
    match bare.split_at(bare.find(['.', '[']).unwrap_or(bare.len())) {
        ("", _) => None,
        ("*", rest) => Some((Segment::Any, rest)),
        (key, rest) => Some((Segment::Key(key.into()), rest)),
    }
}
