//! The flags that narrow a run, or force a step.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

use super::state::DEFAULT_STACK;
use crate::model::{Result, bail, suggest};

/// What one run is to look at, and how. A saved plan holds them too, so that it is applied as it was made.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct RunOptions {
    /// The resources to work on. Empty is all.
    pub targets: BTreeSet<String>,
    pub replace: BTreeSet<String>,
    pub refresh: bool,
    pub stack: Option<String>,
    /// The values that `--var` gives.
    #[serde(default)]
    pub variables: BTreeMap<String, String>,
    /// Those that it gave at the last apply, for a run that goes by the state.
    #[serde(skip)]
    pub applied_variables: BTreeMap<String, String>,
    /// Whether the steps after a failed one run, as far as they can without it.
    #[serde(skip)]
    pub keeps_going: bool,
    /// Whether the user has agreed beforehand to every `delete` of the plan.
    #[serde(skip)]
    pub is_confirmed: bool,
}

impl RunOptions {
    pub fn stack(&self) -> &str {
        self.stack.as_deref().unwrap_or(DEFAULT_STACK)
    }

    pub fn covers(&self, name: &str) -> bool {
        self.targets.is_empty() || self.targets.contains(name) || self.replace.contains(name)
    }

    /// Refuses a name that is neither in the `file` nor in the `state`. Only what is in the file can be replaced.
    pub fn check<'a>(&self, file: &[&'a str], state: impl Iterator<Item = &'a str>) -> Result<()> {
        let known: BTreeSet<&str> = file.iter().copied().chain(state).collect();
        if let Some(name) = self.targets.iter().find(|name| !known.contains(name.as_str())) {
            bail!("--target: there is no `{name}`. {}", suggest(name, known));
        }
        if let Some(name) = self.replace.iter().find(|name| !file.contains(&name.as_str())) {
            bail!("--replace: the file has no `{name}`. {}", suggest(name, file.iter().copied()));
        }
        Ok(())
    }
}
