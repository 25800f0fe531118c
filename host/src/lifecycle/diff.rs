//! Diff: what changed against the record, and what the deciders make of it.

use super::check::is_generated;
use super::script_runner::ScriptRunner;
use super::{IMPORTED_KEY, Resource};
use crate::decide::{self, Action, Considered, Plan, Situation, Verdict, Weight};
use crate::error::{Result, bail};
use crate::schema::comparable;
use crate::schema::resources::Kind;
use crate::value::{self, Change, Path, Value};

#[derive(Clone, Debug)]
pub struct Decision {
    pub verdict: Verdict,
    pub changes: Vec<Considered>,
    /// The paths of the request's `ignoreChanges`.
    ignored: Vec<Path>,
}

impl Decision {
    /// The changes that will be recorded, each with the action asked for it.
    pub fn applied(&self) -> impl Iterator<Item = (&Change, Action)> {
        let held: std::collections::HashSet<&Path> = self.verdict.held.iter().collect();
        let all = self.changes.iter().map(|each| &each.change).zip(self.verdict.actions.iter().copied());
        all.filter(move |(change, _)| self.verdict.action != Action::Keep && !held.contains(&change.path))
    }

    /// False when nothing changed and nothing happens, which is most resources on most runs.
    pub fn is_noteworthy(&self) -> bool {
        self.verdict.action != Action::Keep || !self.changes.is_empty()
    }

    /// `new`, less what is held back or ignored.
    pub(super) fn recorded(&self, old: &Value, new: &Value) -> Value {
        value::restore(old, new, &[&self.verdict.held[..], &self.ignored].concat())
    }

    pub(super) fn holds_drift(&self) -> bool {
        self.verdict.held.iter().chain(&self.ignored).any(|path| path.covers(&Path::of("observed")))
    }
}

/// A copy that pulumi-command recorded has no hash. The engine stores ours with the inputs, even
/// when nothing changes, and a later edit is measured against that.
pub fn complete_record(record: &mut Value, stored_inputs: &Value) {
    if record["localHash"].is_null() && !stored_inputs["localHash"].is_null() {
        record.set("localHash", stored_inputs["localHash"].clone());
    }
}

/// Two things can't have one name, whatever their types, so the old one must be deleted first.
pub fn shares_name(old: &Value, new: &Value) -> bool {
    new["name"].as_str().is_some_and(|name| old["name"].as_str() == Some(name))
}

impl Resource<'_> {
    /// The decision's reasons and changes are fit to be shown: secrets in them are masked.
    pub async fn diff(&self, record: &Value, inputs: &Value, ignored: &[Path]) -> Result<Decision> {
        let mut decision = self.masking(&[record, inputs], self.decide(record, inputs, ignored)).await?;
        decision.verdict.plans.iter_mut().for_each(|plan| plan.reason = self.log.mask(&plan.reason));
        // A value that is secret now may stand in clear in an old input.
        let sides = decision.changes.iter_mut().flat_map(|each| [&mut each.change.before, &mut each.change.after]);
        for side in sides.flatten() {
            side.edit_all(&mut |value| {
                if let Value::Text(text) = value {
                    *text = self.log.mask(text);
                }
            });
        }
        Ok(decision)
    }

    async fn decide(&self, record: &Value, inputs: &Value, ignored: &[Path]) -> Result<Decision> {
        let (old, new, changes) = self.compare(record, inputs, ignored);
        if record[IMPORTED_KEY].is_true() {
            return adopt(changes, ignored);
        }
        let seats = self.seats(inputs).await?;
        let outputs = self.kind().outputs().map(|field| (field.name, record[field.name].clone()));
        let old_outputs: Value = outputs.filter(|(_, value)| !value.is_null()).collect();
        let situation = Situation {
            subject: &self.subject,
            old_inputs: &old,
            old_outputs: &old_outputs,
            new_inputs: &new,
            changes: &changes,
        };
        let decided =
            decide::decide(&seats, &situation, &ScriptRunner { resource: self, inputs: &new }, &self.log).await;
        let mut verdict = decided.map_err(|cause| self.save_case(cause, &situation, inputs))?;

        // A generated name is new on a replace. Two copies can't own one path.
        let must_go_first = (shares_name(&old, &new) && !is_generated(inputs)) || old["deleteOnDestroy"].is_true();
        if verdict.action == Action::Replace && must_go_first {
            verdict.action = Action::DeleteThenCreate;
        }
        self.audit_verdict(&verdict, &changes, &seats)?;
        Ok(Decision { verdict, changes, ignored: ignored.to_vec() })
    }

    /// The engine asks this before it deletes something that this resource depends on, with
    /// unknowns in place of what depends on it. A worst-case answer would destroy the resource on
    /// the spot, so no decider is asked. The real diff follows.
    pub fn diff_speculatively(&self, record: &Value, inputs: &Value, ignored: &[Path]) -> Result<Decision> {
        let (_, _, changes) = self.compare(record, inputs, ignored);
        Ok(Decision { verdict: decide::merge(&changes, Vec::new())?, changes, ignored: ignored.to_vec() })
    }

    fn compare(&self, record: &Value, inputs: &Value, ignored: &[Path]) -> (Value, Value, Vec<Considered>) {
        let object = self.kind().inputs();
        let (old, mut new) = (self.in_force(record), self.in_force(inputs));
        if !ignored.is_empty() {
            new = value::restore(&old, &new, ignored);
        }
        let (before, mut after) = (comparable(object, &old), comparable(object, &new));
        if before["localHash"].is_null() || after["localHash"].is_null() {
            after.set("localHash", before["localHash"].clone());
        }
        let mut changes: Vec<Considered> =
            value::changes(&before, &after).into_iter().map(|change| self.consider(change)).collect();
        let drift = Path::of("observed");
        if !record["drift"].is_null() && !ignored.iter().any(|path| path.covers(&drift)) {
            let before = Some(record["observed"].clone()).filter(|observed| !observed.is_null());
            changes.push(Considered {
                change: Change { path: drift, before, after: Some(record["drift"].clone()) },
                default: Action::Update,
                weight: Weight::Ordinary,
            });
        }
        let sealed = value::newly_secret(&before, &after).into_iter().filter(|path| !old.at(path).is_null());
        changes.extend(sealed.filter(|_| self.is_native()).map(|path| {
            let hidden = Some(after.at(&path).clone().into_secret());
            Considered {
                change: Change { path, before: hidden.clone(), after: hidden },
                default: Action::Save,
                weight: Weight::Sealing,
            }
        }));
        changes.sort_by(|a, b| a.change.path.cmp(&b.change.path));
        (old, new, changes)
    }

    fn consider(&self, change: Change) -> Considered {
        let object = self.kind().inputs();
        let bookkeeping = object.is_bookkeeping(&change.path);
        let default = match change.path.top() {
            "triggers" | "name" => Action::Replace,
            _ if !self.is_native() && self.kind() == Kind::CopyFile => Action::Replace,
            _ if bookkeeping && self.is_native() => Action::Save,
            _ => Action::Update,
        };
        Considered { change, default, weight: if bookkeeping { Weight::Bookkeeping } else { Weight::Ordinary } }
    }

    pub(super) async fn apply(&self, old: &Value, inputs: &Value, decision: &Decision, preview: bool) -> Result<Value> {
        let action = decision.verdict.action;
        if action == Action::Keep {
            return Ok(old.clone());
        }
        if action > Action::Update {
            bail!(
                "an update was planned, but the deciders now say {action}, so nothing was run. Preview again\n{}",
                decision.verdict.explain()
            );
        }
        let mut record = decision.recorded(&self.in_force(old), &self.in_force(inputs));
        for field in self.kind().outputs() {
            // What is secret now may stand in output that was stored in clear.
            let stored = &old[field.name];
            record.set(field.name, stored.clone().secret_if(self.holds_secret(stored)));
        }
        if !decision.holds_drift() {
            let drift = record.take("drift");
            if action == Action::Save && !drift.is_null() && !self.kind().is_copy() {
                record.set("observed", drift);
            }
        }
        if record["read"].plain() != old["read"].plain() {
            record.take("observed");
            record.take("drift");
        }
        match action {
            Action::Save if old[IMPORTED_KEY].is_true() && !preview => self.confirm_import(record).await,
            Action::Save => Ok(record),
            _ if self.kind().is_copy() => Box::pin(self.copy(record, old, preview)).await,
            _ => self.update_command(old, record, &decision.verdict, preview).await,
        }
    }

    pub(super) fn holds_secret(&self, value: &Value) -> bool {
        self.is_native() && value.any(&|each| matches!(each, Value::Text(text) if self.log.secrets().are_in(text)))
    }
}

/// The first diff after an import records the inputs, and runs nothing.
fn adopt(mut changes: Vec<Considered>, ignored: &[Path]) -> Result<Decision> {
    changes.iter_mut().for_each(|each| each.default = Action::Save);
    let mut verdict = decide::merge(&changes, Vec::new())?;
    verdict.action = Action::Save;
    verdict.plans = vec![Plan {
        decider: "import".into(),
        ..Plan::new(Action::Save, "the thing exists, so its inputs are only recorded")
    }];
    Ok(Decision { verdict, changes, ignored: ignored.to_vec() })
}
