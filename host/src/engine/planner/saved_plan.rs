//! A saved plan: `plan --out` writes it, and `apply --plan` does nothing that goes beyond it.
//!
//! It holds digests, the names of actions and the values of `--var`, and so no secret. The steps are worked out again
//! when it is applied, and compared.

use std::collections::{BTreeMap, BTreeSet};
use std::io::Write;
use std::path::Path;

use serde::{Deserialize, Serialize};

use crate::decide::Action;
use crate::engine::options::RunOptions;
use crate::engine::step::{Step, file_inputs};
use crate::model::digest::sha256;
use crate::model::{Context, Result, Secrecy, Value, bail, error};

const VERSION: u32 = 1;
/// What to do about a plan that no longer holds.
const ADVICE: &str = "Plan again, and review that";

/// A digest of each thing that a plan was made from, by what to call it.
pub type Basis = BTreeMap<String, String>;

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct SavedPlan {
    version: u32,
    basis: Basis,
    plugins: BTreeSet<String>,
    #[serde(rename = "choices")]
    pub options: RunOptions,
    /// By the resource's name. A delete is under `deletes`, since one name can have both.
    steps: BTreeMap<String, ReviewedStep>,
    deletes: BTreeSet<String>,
}

#[derive(PartialEq, Serialize, Deserialize)]
struct ReviewedStep {
    action: String,
    /// The named updates that it runs, and an empty name for the general one.
    updates: BTreeSet<String>,
    /// Whether one of its values wasn't known, or might still change.
    open: bool,
    /// A digest of the local files that it reads, if they were known.
    files: Option<String>,
}

impl ReviewedStep {
    fn of(step: &Step) -> Option<ReviewedStep> {
        let inputs = step.inputs()?;
        let verdict = step.decision().map(|decision| &decision.verdict);
        let named = verdict.iter().flat_map(|verdict| verdict.named_updates.iter().cloned());
        let general = verdict.filter(|verdict| verdict.general_update).map(|_| String::new());
        let files: Value = file_inputs(&step.ty).map(|key| inputs[key].clone()).collect();
        Some(ReviewedStep {
            action: step.action().into(),
            updates: named.chain(general).collect(),
            open: step.provisional.is_some() || inputs.has_unknown(),
            files: (!files.has_unknown()).then(|| sha256(files.to_json(Secrecy::Hide).to_string())),
        })
    }

    /// Whether a reviewer of this step has accepted what `now` does.
    fn allows(&self, now: &ReviewedStep) -> bool {
        let (Ok(reviewed), Ok(action)) = (self.action.parse::<Action>(), now.action.parse::<Action>()) else {
            return self.action == now.action;
        };
        match action {
            // These run nothing, as when a credential has been rotated since.
            Action::Abstain | Action::Keep | Action::Save => true,
            Action::Update => self.open || (reviewed == action && self.updates == now.updates),
            Action::Replace if self.open => reviewed.replaces(),
            _ => reviewed == action,
        }
    }
}

fn deletes_among(steps: &[Step]) -> BTreeSet<String> {
    steps.iter().filter(|step| step.inputs().is_none()).map(|step| step.name.clone()).collect()
}

impl SavedPlan {
    pub fn of(basis: Basis, plugins: Vec<String>, options: RunOptions, steps: &[Step]) -> SavedPlan {
        let reviewed = steps.iter().filter_map(|step| Some((step.name.clone(), ReviewedStep::of(step)?))).collect();
        SavedPlan {
            version: VERSION,
            basis,
            plugins: plugins.into_iter().collect(),
            options,
            steps: reviewed,
            deletes: deletes_among(steps),
        }
    }

    /// Writes it. A link in the file's place, as a pull request may bring, is replaced and not followed.
    pub fn write(&self, path: &Path) -> Result<()> {
        let write = || -> Result<()> {
            let path = std::path::absolute(path)?;
            let mut file = tempfile::NamedTempFile::new_in(path.parent().unwrap_or(&path))?;
            file.write_all((serde_json::to_string_pretty(self)? + "\n").as_bytes())?;
            file.persist(path).map(drop).map_err(|failed| failed.error.into())
        };
        write().context(|| format!("can't write {}", path.display()))
    }

    pub fn read(path: &Path) -> Result<SavedPlan> {
        let bytes = std::fs::read(path).context(|| format!("can't read {}", path.display()))?;
        let review = serde_json::from_slice(&bytes).ok().filter(|review: &SavedPlan| review.version == VERSION);
        review.ok_or_else(|| {
            error!("{} is not a plan as this wasmcmd's `plan --out` writes it. {ADVICE}", path.display())
        })
    }

    /// Fails unless the plan was made from the same things.
    pub fn check_basis(&self, now: &Basis) -> Result<()> {
        match now.keys().chain(self.basis.keys()).find(|what| now.get(*what) != self.basis.get(*what)) {
            Some(what) => bail!("{what} has changed since the plan was made, so nothing was run. {ADVICE}"),
            None => Ok(()),
        }
    }

    /// Fails if one of the `loaded` plugins had no part in the plan.
    pub fn check_plugins(&self, loaded: &[String]) -> Result<()> {
        match loaded.iter().find(|digest| !self.plugins.contains(*digest)) {
            Some(digest) => bail!("a plugin has changed since the plan was made: it is now {digest}. {ADVICE}"),
            None => Ok(()),
        }
    }

    /// Fails unless all `steps` were reviewed, before any runs.
    pub fn check_steps(&self, steps: &[Step]) -> Result<()> {
        if let Some(name) = deletes_among(steps).difference(&self.deletes).next() {
            bail!("{name} would be deleted, and that is not in the plan. {ADVICE}");
        }
        for step in steps {
            self.check_step(step)?;
            let files = [self.steps.get(&step.name), ReviewedStep::of(step).as_ref()].map(|each| each?.files.clone());
            if matches!(&files, [Some(reviewed), Some(now)] if reviewed != now) {
                bail!("the files of {} have changed since the plan was made. {ADVICE}", step.name);
            }
        }
        Ok(())
    }

    /// Fails if `step` does more than was reviewed.
    pub fn check_step(&self, step: &Step) -> Result<()> {
        let (reviewed, Some(now)) = (self.steps.get(&step.name), ReviewedStep::of(step)) else { return Ok(()) };
        if !reviewed.is_some_and(|reviewed| reviewed.allows(&now)) {
            let was = reviewed.map_or("nothing", |reviewed| &reviewed.action);
            let other = if was == now.action { " with other commands" } else { "" };
            bail!(
                "the plan for {} was `{was}`, and it is now `{}`{other}, so it was not run. \
                 A secret or an output may have a new value. {ADVICE}",
                step.name,
                now.action
            );
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_step_becomes_a_replace_unless_it_was_reviewed_as_one() {
        let step =
            |action: &str, open| ReviewedStep { action: action.into(), updates: BTreeSet::new(), open, files: None };
        let all = ["create", "keep", "save", "update", "replace", "delete-then-create"];
        let allowed = |reviewed, open| {
            all.into_iter().filter(|now| step(reviewed, open).allows(&step(now, false))).collect::<Vec<_>>()
        };
        assert_eq!(allowed("create", true), ["create"]);
        assert_eq!(allowed("keep", false), ["keep", "save"]);
        for (reviewed, open) in [("keep", true), ("update", false), ("update", true)] {
            assert_eq!(allowed(reviewed, open), ["keep", "save", "update"]);
        }
        assert_eq!(allowed("replace", false), ["keep", "save", "replace"]);
        assert_eq!(allowed("replace", true), ["keep", "save", "update", "replace"]);
    }
}
