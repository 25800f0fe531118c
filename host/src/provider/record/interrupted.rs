//! A step that was begun, and whose effect isn't known.

use std::fmt;

use serde::{Deserialize, Serialize};

use crate::model::digest::sha256;
use crate::model::{Cause, Error, Secrecy, Value};

/// A step that failed or was cut off, so that the record may not match the thing. The mark stays in the record,
/// whatever the inputs then become, until a step has succeeded or a `read` has shown what is there.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(from = "String", into = "String")]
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
    /// An interrupted update to `inputs`. Secrets stay out of the digest, which is stored.
    pub fn update_to(inputs: &Value) -> Interrupted {
        Interrupted::Update(sha256(inputs.to_json(Secrecy::Hide).to_string()))
    }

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

    /// The mark that stays once `read` has found the thing. Damage from half a delete shows as drift, but nothing shows
    /// whether a create or an update got to its end.
    pub fn once_found(&self) -> Option<Interrupted> {
        match self {
            Interrupted::Delete => None,
            Interrupted::Create => Some(Interrupted::Update(String::new())),
            other => Some(other.clone()),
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

    /// The mark that stays when this step ends in `error`. A command that has run may have changed anything, so the
    /// mark stays. The exception is a create under a given name: it may have failed because someone else's thing is
    /// there, and a mark would let a later run delete that.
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

impl From<String> for Interrupted {
    fn from(text: String) -> Interrupted {
        Interrupted::parse(&text)
    }
}

impl From<Interrupted> for String {
    fn from(step: Interrupted) -> String {
        step.to_string()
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
