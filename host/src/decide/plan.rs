//! One decider's answer.

use std::collections::HashMap;

use super::input::DecisionInput;
use crate::inputs::{Action, NamedUpdates};
use crate::model::schema::units::fits_in_variable;
use crate::model::{Error, Path, Result, bail, suggest};

const MAX_PATHS_NAMED: usize = 5;
/// The longest reason that is kept, since a reason is one line of a preview.
const MAX_REASON_LEN: usize = 2000;
const MAX_COMMANDS: usize = 1000;

/// What one decider wants done about some changes, and why.
#[derive(Clone, Debug, PartialEq)]
pub struct Plan {
    pub decider: String,
    pub action: Action,
    pub reason: String,
    /// The changes that it speaks for. Empty means all but bookkeeping.
    pub paths: Vec<Path>,
    /// The named updates to run. Empty means the general one.
    pub commands: Vec<String>,
    /// Passed to the update, each as `PLAN_NAME`.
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

    pub(super) fn for_changes(action: Action, paths: Vec<Path>) -> Plan {
        let named: Vec<String> = paths.iter().take(MAX_PATHS_NAMED).map(Path::to_string).collect();
        let reason = match paths.len() - named.len() {
            0 => format!("{} changed", named.join(", ")),
            more => format!("{} and {more} more changed", named.join(", ")),
        };
        Plan { paths, ..Plan::new(action, reason) }
    }

    /// Parses the paths of a plan. One that the decider was given is taken back as it is, even if the syntax can't
    /// spell it.
    pub(super) fn parse_paths(texts: &[String], input: &DecisionInput<'_>) -> Result<Vec<Path>> {
        let unspellable = input.offered().map(|change| &change.path).filter(|path| path.spellable() != **path);
        let given: HashMap<String, &Path> = unspellable.map(|path| (path.to_string(), path)).collect();
        let parse = |text: &String| given.get(text).map_or_else(|| text.parse(), |path| Ok(Path::clone(path)));
        texts.iter().map(parse).collect::<Result<_, _>>().map_err(|reason: String| Error::other(reason))
    }

    /// Signs the plan, and refuses one that can't be carried out.
    pub(super) fn checked(mut self, decider: &str, input: &DecisionInput<'_>) -> Result<Plan> {
        self.check_commands(input)?;
        for (name, value) in &mut self.variables {
            if name.is_empty() || !name.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'_') {
                bail!("its plan has the variable `{name}`. A name takes only letters, digits and `_`");
            }
            if !fits_in_variable(&format!("PLAN_{name}"), value) {
                bail!("its plan's variable `{name}` holds a NUL byte or is over 128 KiB");
            }
            name.make_ascii_uppercase();
        }
        // A plugin must not be able to redraw the terminal that shows its verdict.
        self.reason =
            self.reason.chars().take(MAX_REASON_LEN).map(|each| if each.is_control() { ' ' } else { each }).collect();
        self.decider = decider.into();
        Ok(self)
    }

    /// Each update that it names must be one of the resource's.
    fn check_commands(&self, input: &DecisionInput<'_>) -> Result<()> {
        if self.commands.is_empty() {
            return Ok(());
        }
        let NamedUpdates { updates } = input.updates;
        let is_missing = |name: &&String| !updates.is_unknown() && !updates.expose().contains_key(*name);
        if let Some(name) = self.commands.iter().find(is_missing) {
            let fix = suggest(name, updates.expose().keys().map(String::as_str));
            bail!("its plan names the update `{name}`, which is not in the resource's `updates`. {fix}");
        }
        if self.commands.len() > MAX_COMMANDS {
            bail!("its plan names over {MAX_COMMANDS} updates");
        }
        Ok(())
    }
}
