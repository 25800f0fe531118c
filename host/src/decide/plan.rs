//! One decider's answer.

use std::fmt;
use std::str::FromStr;

use super::Situation;
use crate::error::{Error, Result, bail, suggest};
use crate::value::Path;

/// A reason is one line of a preview.
const MAX_REASON_LEN: usize = 2000;
/// Linux refuses to start a process with a variable of 128 KiB.
const MAX_VARIABLE_LEN: usize = 100 << 10;
const MAX_COMMANDS: usize = 1000;

/// Mildest first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Action {
    Abstain,
    Keep,
    Save,
    Update,
    Replace,
    DeleteThenCreate,
    Refuse,
}

impl Action {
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

#[derive(Clone, Debug, PartialEq)]
pub struct Plan {
    pub decider: String,
    pub action: Action,
    pub reason: String,
    /// The changes that it speaks for. Empty means all but bookkeeping.
    pub paths: Vec<Path>,
    pub commands: Vec<String>,
    pub variables: Vec<(String, String)>,
}

impl Plan {
    pub fn new(action: Action, reason: impl Into<String>) -> Plan {
        Plan {
            decider: String::new(),
            action,
            reason: reason.into(),
            paths: Vec::new(),
            commands: Vec::new(),
            variables: Vec::new(),
        }
    }

    /// A path that a decider was given comes back as it is, even one that the syntax can't parse.
    pub(super) fn parse_paths(texts: &[String], situation: &Situation<'_>) -> Result<Vec<Path>> {
        let unspellable = || situation.offered().map(|change| &change.path).filter(|path| path.spellable() != **path);
        let parse = |text: &String| {
            unspellable().find(|path| path.to_string() == *text).cloned().map_or_else(|| text.parse(), Ok)
        };
        texts.iter().map(parse).collect::<Result<_, _>>().map_err(Error)
    }

    /// Signs the plan, and refuses one that can't be carried out.
    pub(super) fn checked(mut self, decider: &str, situation: &Situation<'_>) -> Result<Plan> {
        let updates = &situation.new_inputs["updates"];
        if let Some(name) = self.commands.iter().find(|name| updates[name].is_null() && !updates.is_unknown()) {
            let known = updates.entries().map(|(name, _)| name.as_str());
            bail!(
                "its plan names the update `{name}`, which is not in the resource's `updates`. {}",
                suggest(name, known)
            );
        }
        if self.commands.len() > MAX_COMMANDS {
            bail!("its plan names over {MAX_COMMANDS} updates");
        }
        for (name, value) in &mut self.variables {
            if name.is_empty() || !name.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'_') {
                bail!("its plan has the variable `{name}`. A name takes only letters, digits and `_`");
            }
            if value.contains('\0') || name.len() + value.len() > MAX_VARIABLE_LEN {
                bail!("its plan's variable `{name}` holds a NUL byte or is over {} KiB", MAX_VARIABLE_LEN >> 10);
            }
            name.make_ascii_uppercase();
        }
        // A plugin must not be able to redraw the terminal that shows its verdict.
        self.reason =
            self.reason.chars().take(MAX_REASON_LEN).map(|each| if each.is_control() { ' ' } else { each }).collect();
        self.decider = decider.into();
        Ok(self)
    }
}
