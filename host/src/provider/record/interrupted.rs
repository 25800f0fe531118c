//! A step that was begun, and whose effect isn't known.

use std::fmt;

use crate::model::digest::sha256;
use crate::model::error::{Cause, Error};
use crate::model::value::{Secrecy, Value};

/// What is in doubt about a resource. It stays in the record, whatever the inputs then become, until
/// a step has succeeded or a `read` has shown what is there.
#[derive(Clone, Debug, PartialEq)]
pub enum Unsettled {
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

impl Unsettled {
    /// The doubt about an update to `inputs`. Secrets stay out of the digest, which is stored.
    pub fn update_to(inputs: &Value) -> Unsettled {
        Unsettled::Update(sha256(inputs.to_json(Secrecy::Hide).to_string()))
    }

    /// Reads what `Display` wrote.
    pub fn parse(text: &str) -> Unsettled {
        let plain = [Unsettled::Create, Unsettled::GeneratedCreate, Unsettled::FailedCreate, Unsettled::Delete];
        let update = || Unsettled::Update(text.trim_start_matches("update").trim().into());
        plain.into_iter().find(|each| each.to_string() == text).unwrap_or_else(update)
    }

    /// `create`, `update` or `delete`.
    pub fn operation(&self) -> &'static str {
        match self {
            Unsettled::Update(_) => "update",
            Unsettled::Delete => "delete",
            _ => "create",
        }
    }

    /// Whether the thing was never seen to exist.
    pub fn is_create(&self) -> bool {
        *self == Unsettled::Create || self.is_surely_ours()
    }

    /// Whether it is what a create left under a name that nobody else can have used, or under the id that it wrote.
    pub fn is_surely_ours(&self) -> bool {
        matches!(self, Unsettled::GeneratedCreate | Unsettled::FailedCreate)
    }

    /// The doubt that is left when the step that raised this one ends in `error`. A command that has run may have
    /// changed anything. But a create that fails under a given name may have found someone else's thing there.
    pub fn after(self, error: &Error) -> Option<Unsettled> {
        match (error.cause(), self) {
            (Cause::OutcomeUnknown(_) | Cause::CommandFailed { exit_code: None, .. }, step) => Some(step),
            (Cause::CommandFailed { .. }, Unsettled::Create) => None,
            (Cause::CommandFailed { .. }, Unsettled::GeneratedCreate) => Some(Unsettled::FailedCreate),
            (Cause::CommandFailed { .. }, step) => Some(step),
            _ => None,
        }
    }
}

impl fmt::Display for Unsettled {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Unsettled::Create => f.write_str("create"),
            Unsettled::GeneratedCreate => f.write_str("generated create"),
            Unsettled::FailedCreate => f.write_str("failed create"),
            Unsettled::Update(digest) => write!(f, "update {digest}"),
            Unsettled::Delete => f.write_str("delete"),
        }
    }
}
