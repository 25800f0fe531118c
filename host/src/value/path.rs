//! Property paths in Pulumi's syntax: `environment.PORT`, `files["a.sql"]`, `triggers[0]`, `files[*]`.

use std::fmt;
use std::str::FromStr;

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Step {
    Key(String),
    Index(usize),
    /// `*`, in a pattern.
    Any,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Path(Vec<Step>);

impl Path {
    pub fn of(key: &str) -> Path {
        Path::default().key(key)
    }

    pub fn key(&self, key: &str) -> Path {
        self.with(Step::Key(key.into()))
    }

    pub fn index(&self, index: usize) -> Path {
        self.with(Step::Index(index))
    }

    fn with(&self, step: Step) -> Path {
        self.0.iter().cloned().chain([step]).collect()
    }

    pub fn join(&self, rest: &Path) -> Path {
        self.0.iter().chain(&rest.0).cloned().collect()
    }

    pub fn steps(&self) -> &[Step] {
        &self.0
    }

    pub fn is_root(&self) -> bool {
        self.0.is_empty()
    }

    /// The top-level property's name, or `""`.
    pub fn top(&self) -> &str {
        if let Some(Step::Key(key)) = self.0.first() { key } else { "" }
    }

    /// Whether `other` is this path or lies beneath it.
    pub fn covers(&self, other: &Path) -> bool {
        self.0.len() <= other.0.len() && self.overlaps(other)
    }

    /// Whether one of the two covers the other. Only `self` may be a pattern.
    pub fn overlaps(&self, other: &Path) -> bool {
        self.0.iter().zip(&other.0).all(|(own, theirs)| *own == Step::Any || own == theirs)
    }

    /// The longest leading part that the syntax can spell: it has no escape for a final backslash.
    pub fn spellable(&self) -> Path {
        self.0.iter().take_while(|step| !matches!(step, Step::Key(key) if key.ends_with('\\'))).cloned().collect()
    }
}

impl FromIterator<Step> for Path {
    fn from_iter<I: IntoIterator<Item = Step>>(steps: I) -> Path {
        Path(steps.into_iter().collect())
    }
}

impl fmt::Display for Path {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let is_bare =
            |key: &str| !key.is_empty() && key.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'_');
        self.0.iter().enumerate().try_for_each(|(position, step)| match step {
            Step::Key(key) if is_bare(key) => write!(f, "{}{key}", if position == 0 { "" } else { "." }),
            Step::Key(key) => write!(f, "[\"{}\"]", key.replace('"', "\\\"")),
            Step::Index(index) => write!(f, "[{index}]"),
            Step::Any => f.write_str("[*]"),
        })
    }
}

impl FromStr for Path {
    type Err = String;

    fn from_str(text: &str) -> Result<Path, String> {
        let mut steps = Vec::new();
        let mut rest = text;
        while !rest.is_empty() || steps.is_empty() {
            let (step, after) = next_step(rest, steps.is_empty()).ok_or_else(|| {
                format!(
                    "`{text}` is not a property path. Write one like environment.PORT, files[\"a.sql\"] or triggers[*]"
                )
            })?;
            steps.push(step);
            rest = after;
        }
        Ok(Path(steps))
    }
}

fn next_step(text: &str, is_first: bool) -> Option<(Step, &str)> {
    if let Some(quoted) = text.strip_prefix("[\"") {
        let end = quoted.match_indices('"').map(|(at, _)| at).find(|&at| !quoted[..at].ends_with('\\'))?;
        return Some((Step::Key(quoted[..end].replace("\\\"", "\"")), quoted[end + 1..].strip_prefix(']')?));
    }
    if let Some(bracketed) = text.strip_prefix('[') {
        let (inside, rest) = bracketed.split_once(']')?;
        return Some((if inside == "*" { Step::Any } else { Step::Index(inside.parse().ok()?) }, rest));
    }
    let bare = if is_first { text } else { text.strip_prefix('.')? };
    match bare.split_at(bare.find(['.', '[']).unwrap_or(bare.len())) {
        ("", _) => None,
        ("*", rest) => Some((Step::Any, rest)),
        (key, rest) => Some((Step::Key(key.into()), rest)),
    }
}
