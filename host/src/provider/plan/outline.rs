//! What a reviewer needs to know of a step before it runs: its commands, its host, and the grants that it gains.

use std::collections::BTreeSet;

use crate::decide::{Action, Verdict};
use crate::inputs::{Login, RemoteAccess, Running, Sandbox, Shell};
use crate::model::schema::Marked;
use crate::model::value::Value;
use crate::output::difference::show;
use crate::provider::kind::LifeStage;
use crate::provider::record::Record;
use crate::provider::recovery;
use crate::provider::resource::Resource;
use crate::provider::scope::grants;
use crate::provider::scope::secrets;

/// The gain of a resource whose commands run with all that their user may do.
const UNCONFINED: &str = "no sandbox";

/// One step, in words. Secrets are masked.
#[derive(Clone, Default)]
pub struct Outline {
    /// The scripts that will run, in order, each after its label.
    pub commands: Vec<(String, String)>,
    /// The host, unless it is this machine.
    pub host: Option<String>,
    /// What its commands may do that they couldn't before.
    pub gains: Vec<String>,
}

impl Resource<'_> {
    /// The outline of making a thing with these `inputs`.
    pub fn outline_of_create(&self, inputs: &Value) -> Outline {
        self.outline(None, inputs, &[(LifeStage::Create, inputs)])
    }

    /// The outline of deleting a thing.
    pub fn outline_of_delete(&self, record: &Record) -> Outline {
        self.outline(Some(&record.inputs), &record.inputs, self.delete_stage(record).as_slice())
    }

    /// The outline of carrying out a `verdict`.
    pub fn outline_of_change(&self, old: &Record, inputs: &Value, verdict: &Verdict) -> Outline {
        let (create, delete) = ((LifeStage::Create, inputs), self.delete_stage(old));
        let stages = match verdict.action {
            Action::Abstain | Action::Keep => return Outline::default(),
            Action::Save | Action::Refuse => vec![],
            Action::Update => vec![(LifeStage::Update { old, verdict }, inputs)],
            Action::Replace => [create].into_iter().chain(delete).collect(),
            Action::DeleteThenCreate => delete.into_iter().chain([create]).collect(),
        };
        self.outline(Some(&old.inputs), inputs, &stages)
    }

    /// The delete of `record`, unless that won't run because nothing shows that the thing exists.
    fn delete_stage<'r>(&self, record: &'r Record) -> Option<(LifeStage<'r>, &'r Value)> {
        (!recovery::is_beyond_reach(self.kind, record)).then_some((LifeStage::Delete, &record.inputs))
    }

    fn outline(&self, old: Option<&Value>, new: &Value, stages: &[(LifeStage<'_>, &Value)]) -> Outline {
        let scope = &self.scope;
        old.into_iter().chain([new]).for_each(|inputs| secrets::hide(scope, inputs));
        let mut commands = Vec::new();
        for (stage, inputs) in stages {
            let interpreter = &scope.settings(inputs)[Shell::INTERPRETER];
            let words: Vec<String> = interpreter.items().iter().map(word).collect();
            for (label, script) in self.kind.scripts(inputs, *stage).iter().filter(|(_, script)| script.is_given()) {
                let label = if words.is_empty() { label.clone() } else { format!("{label}, with {}", words.join(" ")) };
                commands.push((scope.log.mask(&label), scope.log.mask(&script_text(script))));
            }
        }
        let host = scope.is_remote().then(|| scope.log.mask(&word(&new[RemoteAccess::CONNECTION][Login::HOST])));
        Outline { commands, host, gains: self.gains(old, new).iter().map(|gain| scope.log.mask(gain)).collect() }
    }

    fn gains(&self, old: Option<&Value>, new: &Value) -> Vec<String> {
        let ((had, were_denied), (has, denied)) =
            (old.map(|old| self.powers(old)).unwrap_or_default(), self.powers(new));
        let is_new =
            |power: &&String| !had.contains(*power) && (!had.contains(UNCONFINED) || *power == RemoteAccess::SUDO);
        let opened = were_denied.difference(&denied).cloned();
        has.iter().filter(is_new).cloned().chain(opened).collect()
    }

    /// All that commands with these `inputs` are granted, and each path that is held back from them, worded as its opening.
    fn powers(&self, inputs: &Value) -> (BTreeSet<String>, BTreeSet<String>) {
        let (scope, inputs) = (&self.scope, grants::in_force(&self.scope, inputs));
        let (settings, Running { sandbox, .. }) = (scope.settings(&inputs), scope.read(&inputs));
        let (given, mut powers) = (&settings[Running::SANDBOX], BTreeSet::new());
        if settings[RemoteAccess::SUDO].is_true() {
            powers.insert(RemoteAccess::SUDO.into());
        }
        if scope.frame.is_none() && !scope.schema.declares(Running::SANDBOX) {
            return (powers, BTreeSet::new());
        }
        if matches!(grants::confinement(scope, &sandbox), Ok(None)) {
            powers.insert(UNCONFINED.into());
        } else {
            let writes = grants::write_grants(&settings, scope.is_remote());
            powers.extend(writes.iter().map(|path| format!("{} {}", Sandbox::WRITE, word(path))));
        }
        for key in [Sandbox::READ, Sandbox::NETWORK, Sandbox::SOCKETS, Sandbox::ENV] {
            let unknown = given[key].is_unknown() || given.is_unknown();
            let items = given[key].items().iter().chain(unknown.then_some(&Value::Unknown));
            powers.extend(items.map(|item| format!("{key} {}", word(item))));
        }
        let held = [(Sandbox::DENY, "denied"), (Sandbox::READ_ONLY, "read-only")].into_iter();
        let lifted = held.flat_map(|(key, how)| {
            given[key].items().iter().map(move |path| format!("{}, no longer {how}", word(path)))
        });
        (powers, lifted.collect())
    }
}

/// Text as it is, and anything else as a plan shows it.
fn word(value: &Value) -> String {
    if let Value::Text(text) = value { text.clone() } else { show(value) }
}

fn script_text(script: &Marked<String>) -> String {
    match script.known() {
        _ if script.is_secret() => show(&Value::from("").into_secret()),
        Some(text) => text.clone(),
        None => show(&Value::Unknown),
    }
}
