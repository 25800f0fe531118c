//! A step that was begun, and whose effect isn't known.

use std::fmt;

use crate::model::digest::sha256;
use crate::model::error::{Cause, Error};
use crate::model::value::{Secrecy, Value};

/// What is in doubt about a resource. It stays in the record, whatever the inputs then become, until
/// a step has succeeded or a `read` has shown what is there.
#[derive(Clone, Debug, PartialEq)]
pub enum Interrupted {
    /// A create was cut off. The thing may exist, and if it does it may be someone else's.
    Create,
    /// A create under a generated name was cut off. Whatever has that name is ours.
    GeneratedCreate,
    /// A create failed under a generated name, or after it had written its id. It may have made the thing.
    FailedCreate,
    /// An update failed or was cut off. This is a digest of the inputs that it had.
    Update(String),
    /// A delete failed or was cut off. The thing may be whole, damaged or gone.
    Delete,
}

impl Interrupted {
    /// The doubt about an update to `inputs`. Secrets stay out of the digest, which is stored.
    pub fn update_to(inputs: &Value) -> Interrupted {
        Interrupted::Update(sha256(inputs.to_json(Secrecy::Hide).to_string()))
    }

    /// Reads what `Display` wrote.
    pub fn parse(text: &str) -> Interrupted {
        let plain = [Interrupted::Create, Interrupted::GeneratedCreate, Interrupted::FailedCreate, Interrupted::Delete];
        let update = || Interrupted::Update(text.trim_start_matches("update").trim().into());
        plain.into_iter().find(|each| each.to_string() == text).unwrap_or_else(update)
    }

    /// `create`, `update` or `delete`.
    pub fn operation(&self) -> &'static str {
        match self {
            Interrupted::Update(_) => "update",
            Interrupted::Delete => "delete",
            _ => "create",
        }
    }

    /// Whether the thing was never seen to exist.
    pub fn is_create(&self) -> bool {
        *self == Interrupted::Create || self.is_surely_ours()
    }

    /// Whether it is what a create left under a name that nobody else can have used, or under the id that it wrote.
    pub fn is_surely_ours(&self) -> bool {
        matches!(self, Interrupted::GeneratedCreate | Interrupted::FailedCreate)
    }

    /// The doubt that is left when the step that raised this one ends in `error`. A command that has run may have
    /// changed anything. But a create that fails under a given name may have found someone else's thing there.
    pub fn after(self, error: &Error) -> Option<Interrupted> {
        match (error.cause(), self) {
            (Cause::OutcomeUnknown(_) | Cause::CommandFailed { exit_code: None, .. }, step) => Some(step),
            (Cause::CommandFailed { .. }, Interrupted::Create) => None,
            (Cause::CommandFailed { .. }, Interrupted::GeneratedCreate) => Some(Interrupted::FailedCreate),
            (Cause::CommandFailed { .. }, step) => Some(step),
            _ => None,
        }
    }
}

impl fmt::Display for Interrupted {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Interrupted::Create => f.write_str("create"),
            Interrupted::GeneratedCreate => f.write_str("generated create"),
            Interrupted::FailedCreate => f.write_str("failed create"),
            Interrupted::Update(digest) => write!(f, "update {digest}"),
            Interrupted::Delete => f.write_str("delete"),
        }
    }
}
