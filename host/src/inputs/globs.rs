//! Lists of glob patterns, for files and for the names of variables.

use crate::model::Value;
use crate::model::schema::{Given, Input, Type};

const WILDCARDS: [char; 4] = ['*', '?', '[', '{'];

/// Patterns in the order in which they were written.
#[derive(Clone, Default)]
pub struct Globs(pub Vec<String>);

impl Globs {
    pub fn iter(&self) -> impl Iterator<Item = &str> {
        self.0.iter().map(String::as_str)
    }

    pub fn matches(&self, name: &str) -> bool {
        let matches = |glob: &str| {
            glob.contains(WILDCARDS) && globset::Glob::new(glob).is_ok_and(|glob| glob.compile_matcher().is_match(name))
        };
        self.iter().any(|glob| glob == name || matches(glob))
    }

    /// Whether they match every name that `wanted` does. That is taken as shown only by the same
    /// pattern, or by a `PREFIX*` that it starts with.
    pub fn covers(&self, wanted: &str) -> bool {
        if !wanted.contains(WILDCARDS) && !wanted.contains('\\') {
            return self.matches(wanted);
        }
        let is_plain_prefix = |prefix: &str| wanted.starts_with(prefix) && !prefix.contains(['[', '{', '\\']);
        self.iter().any(|glob| glob == wanted || glob.strip_suffix('*').is_some_and(is_plain_prefix))
    }
}

impl Input for Globs {
    fn ty() -> Type {
        Type::Word.checked(valid_glob).list()
    }

    fn read(given: Given<'_>) -> Option<Self> {
        Vec::read(given).map(Globs)
    }
}

fn valid_glob(value: &Value) -> Result<(), String> {
    globset::Glob::new(value.as_str().unwrap_or_default()).map(drop).map_err(|error| error.to_string())
}
