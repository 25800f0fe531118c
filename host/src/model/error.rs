//! Why something failed: a [`Cause`] for code to branch on, and words for a person that name the
//! field, the cause and the fix.

use std::fmt::{self, Display};
use std::path::PathBuf;
use std::sync::Arc;

use super::value::{Path, Value};

/// A failure. Adding context or masking a secret changes its words, and never its [`Cause`].
#[derive(Clone)]
pub struct Error {
    cause: Box<Cause>,
    wording: Option<String>,
    source: Option<Arc<dyn std::error::Error + Send + Sync>>,
}

pub type Result<T, E = Error> = std::result::Result<T, E>;

#[derive(Clone)]
pub enum Cause {
    /// A host doesn't answer. One that answers and refuses the login is not unreachable.
    Unreachable {
        /// How often it was tried, and what happened.
        account: String,
    },
    /// A host shows another key than the one that the resource has pinned or recorded. It was sent no credential.
    HostChanged {
        /// Which host, and its new key.
        account: String,
        /// The fingerprint of that key.
        shown: Option<String>,
    },
    Refused {
        explanation: String,
    },
    /// A command was sent and its end was not seen, so it may have done all, some or none of its work.
    OutcomeUnknown(Loss),
    /// The thing that a record stands for doesn't exist.
    Gone,
    /// Another run holds the state's lock.
    Locked {
        /// Which state, which run, and what to do.
        account: String,
    },
    /// A policy doesn't allow what was asked for.
    Denied {
        policy: PathBuf,
        what: String,
        /// The key of the policy that would allow it.
        key: String,
    },
    /// A command ran, and failed or was ended.
    CommandFailed {
        /// `None` when a signal or a time limit ended it.
        exit_code: Option<i32>,
        /// The script, unless it is secret.
        script: Option<String>,
        /// How it ended, its last lines, and what the sandbox refused it.
        report: String,
        written: Option<Value>,
    },
    /// A script was not run, since it names a recorded value that can't be given to it.
    ValueMissing {
        /// Which value, why, and what to do.
        explanation: String,
    },
    /// A decider gave no plan, or one that can't be carried out.
    DeciderFailed {
        /// Its place among the deciders that were asked.
        position: usize,
        label: String,
        error: Error,
    },
    /// Anything that no caller treats differently.
    Other(String),
}

/// How sight of a running command was lost.
#[derive(Clone, Debug, PartialEq)]
pub enum Loss {
    Connection,
    Supervisor(String),
    /// It was told to stop, and the host never said that it had.
    Unconfirmed,
    /// It failed after part of its work was done.
    Partway,
}

impl Display for Cause {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Cause::Unreachable { account: text }
            | Cause::Locked { account: text }
            | Cause::HostChanged { account: text, .. }
            | Cause::Refused { explanation: text }
            | Cause::ValueMissing { explanation: text }
            | Cause::CommandFailed { report: text, .. }
            | Cause::Other(text) => f.write_str(text),
            Cause::OutcomeUnknown(Loss::Connection) => f.write_str(
                "the connection was lost while it ran, so its outcome is unknown. \
                 It was not sent again: look at the host before you retry",
            ),
            Cause::OutcomeUnknown(Loss::Supervisor(error)) => {
                write!(f, "its supervisor was lost, so its outcome is unknown: {error}")
            }
            Cause::OutcomeUnknown(Loss::Unconfirmed) => {
                f.write_str("the host did not confirm that it ended, so its outcome is unknown")
            }
            Cause::OutcomeUnknown(Loss::Partway) => f.write_str("it failed partway"),
            Cause::Gone => f.write_str("`read` says that the thing is gone"),
            Cause::Denied { policy, what, key } => write!(
                f,
                "the policy {} does not allow {what}. Ask for less, or have the operator change `{key}` there",
                policy.display()
            ),
            Cause::DeciderFailed { label, error, .. } => write!(f, "{label} failed: {error}"),
        }
    }
}

impl Error {
    /// A failure that is only a message.
    pub fn other(message: impl Into<String>) -> Error {
        Cause::Other(message.into()).into()
    }

    /// What kind of failure this is. Its text is not masked, so show the error, not this.
    pub fn cause(&self) -> &Cause {
        &self.cause
    }

    /// The library's error that this one was made from, if there was one. Its text is not masked either.
    pub fn source(&self) -> Option<&(dyn std::error::Error + 'static)> {
        self.source.as_deref().map(|source| source as _)
    }

    /// The same failure in other words, made from its present ones.
    pub fn reword(self, edit: impl FnOnce(&str) -> String) -> Error {
        Error { wording: Some(edit(&self.to_string())), ..self }
    }

    /// The same words, for a step that had done part of its work when it failed.
    pub fn partway(self) -> Error {
        Error { cause: Cause::OutcomeUnknown(Loss::Partway).into(), ..self.reword(str::to_string) }
    }

    /// The same failure, with `advice` on a line of its own.
    pub fn advise(self, advice: impl Display) -> Error {
        self.reword(|words| format!("{words}\n{advice}"))
    }

    /// The same failure, blamed on the input at `path`, such as `sandbox.network`.
    pub fn at(self, path: &str) -> Mistake {
        Mistake { path: path.parse().unwrap_or_default(), error: self }
    }
}

impl Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.wording {
            Some(wording) => f.write_str(wording),
            None => self.cause.fmt(f),
        }
    }
}

/// Shows only the words, since the cause may still hold a secret that they mask.
impl fmt::Debug for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        Display::fmt(self, f)
    }
}

impl From<Cause> for Error {
    fn from(cause: Cause) -> Self {
        Error { cause: Box::new(cause), wording: None, source: None }
    }
}

impl<E: std::error::Error + Send + Sync + 'static> From<E> for Error {
    fn from(error: E) -> Self {
        let plain = Error::other(error.to_string());
        Error { source: Some(Arc::new(error)), ..plain }
    }
}

macro_rules! error {
    ($($message:tt)*) => { $crate::model::error::Error::other(format!($($message)*)) };
}

macro_rules! bail {
    ($($message:tt)*) => { return Err($crate::model::error::error!($($message)*)) };
}

pub(crate) use {bail, error};

/// Adds to a failed result what was being done.
pub trait Context<T> {
    /// Puts what was being done before the error's words.
    fn context<C: Display>(self, doing: impl FnOnce() -> C) -> Result<T>;
}

impl<T, E: Into<Error>> Context<T> for Result<T, E> {
    fn context<C: Display>(self, doing: impl FnOnce() -> C) -> Result<T> {
        self.map_err(|error| error.into().reword(|words| format!("{}: {words}", doing())))
    }
}

/// An error in one input. A front end points at it: by the file's line, or by the property's path.
#[derive(Clone, Debug)]
pub struct Mistake {
    /// The input, or the root for the resource as a whole.
    pub path: Path,
    pub error: Error,
}

impl Mistake {
    /// A mistake in the input at `path`, such as `connection.host`.
    pub fn at(path: &str, reason: impl Into<String>) -> Mistake {
        Error::other(reason).at(path)
    }
}

impl Display for Mistake {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.path.is_root() { self.error.fmt(f) } else { write!(f, "{}: {}", self.path, self.error) }
    }
}

impl From<Mistake> for Error {
    fn from(mistake: Mistake) -> Self {
        let wording = mistake.to_string();
        mistake.error.reword(|_| wording)
    }
}

impl From<wasmcmd_sandbox::grants::access::Refusal> for Mistake {
    fn from(refusal: wasmcmd_sandbox::grants::access::Refusal) -> Self {
        Mistake::at(refusal.field, refusal.reason)
    }
}

/// One error with a line for each mistake, and the cause of the first.
pub fn list_mistakes(mistakes: &[Mistake], line: impl Fn(&Mistake) -> String) -> Error {
    let first = mistakes.first().map_or_else(|| Error::other(""), |mistake| mistake.error.clone());
    first.reword(|_| mistakes.iter().map(line).collect::<Vec<_>>().join("\n"))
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn context_and_masking_change_the_words_and_keep_the_cause() {
        let failed: Result<()> = Err(Cause::Unreachable { account: "no answer from hunter2".into() }.into());
        let error = failed.context(|| "web").unwrap_err().reword(|words| words.replace("hunter2", "[secret]"));
        let error = Error::from(error.at("connection"));
        assert!(matches!(error.cause(), Cause::Unreachable { .. }));
        assert_eq!(error.to_string(), "connection: web: no answer from [secret]");
        assert_eq!(format!("{error:?}"), error.to_string());
    }

    #[test]
    fn an_error_keeps_its_source() {
        let error = std::fs::read("").context(|| "can't read it").unwrap_err().partway().advise("Name a file");
        let source = error.source().and_then(|source| source.downcast_ref::<std::io::Error>());
        assert_eq!(source.map(std::io::Error::kind), Some(std::io::ErrorKind::NotFound));
    }

    #[test]
    fn a_near_miss_is_named_and_a_far_one_gets_the_list() {
        assert_eq!(suggest("enviroment", ["create", "environment"]), "Did you mean `environment`?");
        assert_eq!(suggest("colour", ["create", "delete"]), "Use one of: create, delete");
    }
}
