//! Which file and stack a state belongs to. To any other file, all of its resources would seem to have left.

use std::collections::BTreeMap;
use std::fmt;
use std::path::Path;

use super::State;
use crate::model::{Result, bail};

/// The stack of a run that names none.
pub const DEFAULT_STACK: &str = "default";

/// A stack's name is part of a file's name, and commands get it.
pub fn check_stack_name(name: &str) -> Result<String, String> {
    let is_word = name.chars().all(|each| each.is_ascii_alphanumeric() || "-_".contains(each));
    let fits = is_word && name.starts_with(|first: char| first.is_ascii_alphanumeric()) && name.len() <= 100;
    if fits { Ok(name.into()) } else { Err("a stack's name is up to 100 letters, digits, `-` and `_`".into()) }
}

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
    pub fn of(project: &Path, name: &str, stack: &str) -> StateOwner {
        let root = project.ancestors().find(|folder| folder.join(".git").exists());
        let inside = root.and_then(|root| project.strip_prefix(root).ok());
        let path = inside.map(|folder| folder.join(name).to_string_lossy().into_owned());
        StateOwner { file: name.into(), path, stack: Some(stack.into()) }
    }

    pub fn stack(&self) -> &str {
        self.stack.as_deref().unwrap_or(DEFAULT_STACK)
    }

    fn may_be(&self, other: &StateOwner) -> bool {
        let agree = |own: &Option<String>, its: &Option<String>| own.is_none() || its.is_none() || own == its;
        (self.file.is_empty() || self.file == other.file)
            && agree(&self.path, &other.path)
            && self.stack() == other.stack()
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
    pub fn owner(&self) -> &StateOwner {
        &self.owner
    }

    pub fn variables(&self) -> &BTreeMap<String, String> {
        &self.variables
    }

    /// Notes the values of `--var`. They are stored with the next step, or when the state is closed.
    pub fn set_variables(&mut self, variables: &BTreeMap<String, String>) {
        if self.variables != *variables {
            self.variables = variables.clone();
            self.edit(Vec::new());
        }
    }

    /// Makes this the state of `owner`. One that holds another's resources is refused, unless the file `has_moved`.
    pub fn claim(&mut self, mut owner: StateOwner, has_moved: bool) -> Result<()> {
        let is_own = self.owner.may_be(&owner);
        if !(is_own || has_moved || self.entries.is_empty()) {
            let state = &self.location;
            let other = &self.owner;
            if other.stack() != owner.stack() {
                bail!(
                    "{state} is of the stack {0}, not of {1}, so nothing was run. Add --stack {0}, or give {1} its own \
                     state with --state. If the stack was renamed, add --adopt-state",
                    other.stack(),
                    owner.stack()
                );
            }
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
