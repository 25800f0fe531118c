//! Errors are messages for a person: the field, the cause and the fix.

use std::fmt::{self, Display};

use crate::value::Path;

#[derive(Clone, Debug, PartialEq)]
pub struct Error(pub String);

pub type Result<T, E = Error> = std::result::Result<T, E>;

impl Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

impl<E: std::error::Error> From<E> for Error {
    fn from(error: E) -> Self {
        Error(error.to_string())
    }
}

macro_rules! error {
    ($($message:tt)*) => { $crate::error::Error(format!($($message)*)) };
}

macro_rules! bail {
    ($($message:tt)*) => { return Err($crate::error::error!($($message)*)) };
}

pub(crate) use {bail, error};

pub trait Context<T> {
    /// Puts what was being done before the cause.
    fn context<C: Display>(self, doing: impl FnOnce() -> C) -> Result<T>;
}

impl<T, E: Display> Context<T> for Result<T, E> {
    fn context<C: Display>(self, doing: impl FnOnce() -> C) -> Result<T> {
        self.map_err(|cause| error!("{}: {cause}", doing()))
    }
}

/// A mistake in one input.
#[derive(Clone, Debug, PartialEq)]
pub struct Failure {
    pub path: Path,
    pub reason: String,
}

impl Failure {
    pub fn at(path: &str, reason: impl Display) -> Failure {
        Failure { path: path.parse().unwrap_or_default(), reason: reason.to_string() }
    }
}

impl Display for Failure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.path.is_root() { f.write_str(&self.reason) } else { write!(f, "{}: {}", self.path, self.reason) }
    }
}

impl std::error::Error for Failure {}

impl From<wasmcmd_sandbox::access::Refusal> for Failure {
    fn from(refusal: wasmcmd_sandbox::access::Refusal) -> Self {
        Failure::at(refusal.field, refusal.reason)
    }
}

/// `Did you mean ...?` when one of `known` is close to `given`, else the whole list.
pub fn suggest<'a>(given: &str, known: impl IntoIterator<Item = &'a str>) -> String {
    let known: Vec<&str> = known.into_iter().collect();
    let given = given.to_lowercase();
    let distance = |name: &&&str| match name.to_lowercase() {
        name if given.len() >= 3 && (name.starts_with(&given) || given.starts_with(&name)) => {
            strsim::damerau_levenshtein(&given, &name).min(2)
        }
        name => strsim::damerau_levenshtein(&given, &name),
    };
    match known.iter().min_by_key(distance).filter(|name| distance(name) <= (given.len() / 3).max(2)) {
        Some(nearest) => format!("Did you mean `{nearest}`?"),
        None if known.is_empty() => "There are none".into(),
        None => format!("Use one of: {}", known.join(", ")),
    }
}
