//! Which file and stack a state belongs to. To any other file, all of its resources would seem to have left.

use std::fmt;
use std::path::Path;

use super::State;
use crate::model::{Result, bail};

/// The stack of every run.
pub const DEFAULT_STACK: &str = "default";

/// A file of resources, and a stack of it.
#[derive(Clone, Default, PartialEq)]
pub struct StateOwner {
    /// The file's name. Empty if the state doesn't say.
    pub file: String,
    /// Its path from the root of its repository, if it is in one.
    pub path: Option<String>,
    pub stack: Option<String>,
}

impl StateOwner {
    pub fn of(project: &Path, name: &str) -> StateOwner {
        let root = project.ancestors().find(|folder| folder.join(".git").exists());
        let inside = root.and_then(|root| project.strip_prefix(root).ok());
        let path = inside.map(|folder| folder.join(name).to_string_lossy().into_owned());
        StateOwner { file: name.into(), path, stack: Some(DEFAULT_STACK.into()) }
    }

    fn may_be(&self, other: &StateOwner) -> bool {
        let agree = |own: &Option<String>, its: &Option<String>| own.is_none() || its.is_none() || own == its;
        (self.file.is_empty() || self.file == other.file)
            && agree(&self.path, &other.path)
            && agree(&self.stack, &other.stack)
    }
}

impl fmt::Display for StateOwner {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.path.as_ref().unwrap_or(&self.file))?;
        self.stack
            .iter()
            .filter(|stack| *stack != DEFAULT_STACK)
            .try_for_each(|stack| write!(f, " in the stack {stack}"))
    }
}

impl State {
    /// Makes this the state of `owner`. One that holds another's resources is refused, unless the file `has_moved`.
    pub fn claim(&mut self, mut owner: StateOwner, has_moved: bool) -> Result<()> {
        let is_own = self.owner.may_be(&owner);
        if !(is_own || has_moved || self.entries.is_empty()) {
            let state = &self.location;
            let other = &self.owner;
            bail!(
                "{state} holds the resources of {other}, not of {owner}, so nothing was run. Name that file with --file, \
                 or give this one its own state with --state. If the file was renamed or moved, add --adopt-state"
            );
        }
        // A copy of the project without its repository must not make the state forget the path.
        if is_own && owner.path.is_none() {
            owner.path = self.owner.path.clone();
        }
        if self.exists && owner != self.owner {
            self.edit(Vec::new());
        }
        self.owner = owner;
        Ok(())
    }
}
