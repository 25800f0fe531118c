//! What a change can mean.

use std::fmt;
use std::str::FromStr;

use crate::model::schema::{Given, Input, Type};
use crate::model::suggest;

/// What to do about a change, mildest first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Action {
    /// No opinion: the other deciders, or the default, decide.
    Abstain,
    /// Run nothing and record nothing, so that the change is offered again.
    Keep,
    /// Record the change, and run nothing.
    Save,
    Update,
    /// Make a new thing, then delete the old one.
    Replace,
    /// Delete the old thing, then make a new one.
    DeleteThenCreate,
    Refuse,
}

impl Action {
    /// Every action, mildest first.
    pub const ALL: [Action; 7] = [
        Action::Abstain,
        Action::Keep,
        Action::Save,
        Action::Update,
        Action::Replace,
        Action::DeleteThenCreate,
        Action::Refuse,
    ];

    pub fn name(self) -> &'static str {
        ["abstain", "keep", "save", "update", "replace", "delete-then-create", "refuse"][self as usize]
    }

    /// Whether a new thing takes the old one's place.
    pub fn replaces(self) -> bool {
        matches!(self, Action::Replace | Action::DeleteThenCreate)
    }
}

impl fmt::Display for Action {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name())
    }
}

impl FromStr for Action {
    type Err = String;

    fn from_str(text: &str) -> Result<Action, String> {
        let found = Action::ALL.into_iter().find(|action| action.name() == text);
        found.ok_or_else(|| format!("`{text}` is not an action. {}", suggest(text, Action::ALL.map(Action::name))))
    }
}

impl Input for Action {
    /// A rule abstains by not being there, so that is not among the choices.
    fn ty() -> Type {
        Type::choice("index:Action", Action::ALL[1..].iter().map(|action| action.name()))
    }

    fn read(given: Given<'_>) -> Option<Self> {
        given.value.as_str()?.parse().ok()
    }
}
