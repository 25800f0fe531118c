//! What a reviewer needs to know of a step before it runs: its commands, its inputs, where it works, and its grants.

use std::collections::BTreeSet;
use std::fmt;

use super::decision::Decision;
use crate::decide::{Action, Verdict};
use crate::inputs::{Binding, Login, RemoteAccess, Running, Sandbox, Scripts, Shell};
use crate::model::{Change, Declared, Marked, Value};
use crate::output::difference::show;
use crate::provider::record::Record;
use crate::provider::scope::{Scope, grants};
use crate::provider::script::chosen_updates;

/// The gain of a resource whose commands run with all that their user may do.
const UNCONFINED: &str = "no sandbox";

/// One step, in words. Secrets are masked.
#[derive(Clone, Default)]
pub struct Outline {
    /// The scripts that will run, in order, each after its label.
    pub commands: Vec<(String, String)>,
    /// The host, unless it is this machine.
    pub host: Option<Host>,
    /// Where a copy goes.
    pub destination: Option<String>,
    /// Whether its commands have no sandbox.
    pub is_unconfined: bool,
    /// What its commands may do that they couldn't before.
    pub gains: Vec<String>,
    /// The inputs of a create. Null for any other step.
    pub inputs: Value,
    /// The changes of its decision, in their order.
    pub changes: Vec<Change>,
}

#[derive(Clone)]
pub struct Host {
    pub name: String,
    /// Null if it comes from `~/.ssh/config`, as a missing user does.
    pub port: Value,
    pub user: Option<String>,
}

impl fmt::Display for Host {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let user = self.user.as_ref().map(|user| format!("{user}@")).unwrap_or_default();
        let port = if self.port.is_null() { String::new() } else { format!(":{}", word(&self.port)) };
        if self.name.contains(':') {
            write!(f, "{user}[{}]{port}", self.name.trim_matches(['[', ']']))
        } else {
            write!(f, "{user}{}{port}", self.name)
        }
    }
}

/// A part of a thing's life that runs scripts.
#[derive(Clone, Copy)]
enum Stage<'a> {
    Create,
    Update(&'a Verdict),
    Delete,
}

pub fn of_create(scope: &Scope<'_>, inputs: &Value) -> Outline {
    let mut outline = outline(scope, None, inputs, &[(Stage::Create, inputs)]);
    if scope.options.shows_outlines {
        outline.inputs = scope.log.mask_value(&scope.schema.inputs.for_review(inputs));
    }
    outline
}

pub fn of_delete(scope: &Scope<'_>, record: &Record) -> Outline {
    outline(scope, Some(&record.inputs), &record.inputs, delete_stage(scope, record).as_slice())
}

pub fn of_update(scope: &Scope<'_>, old: &Record, inputs: &Value, decision: &Decision) -> Outline {
    if !scope.options.shows_outlines {
        return Outline::default();
    }
    let shown = |change: &Change| {
        let mut change = change.clone();
        if scope.schema.inputs.is_secret_by_place(&change.path) {
            for (side, inputs) in [(&mut change.before, &old.inputs), (&mut change.after, inputs)] {
                let own = inputs.at(&change.path);
                side.iter_mut().filter(|_| !own.is_null()).for_each(|side| *side = scope.log.mask_value(own));
            }
        }
        change
    };
    let changes = decision.changes.iter().map(|each| shown(&each.change)).collect();
    let verdict = &decision.verdict;
    let create = (Stage::Create, inputs);
    let stages = match verdict.action {
        Action::Abstain | Action::Keep => return Outline { changes, ..Outline::default() },
        Action::Save | Action::Refuse => vec![],
        Action::Update => vec![(Stage::Update(verdict), inputs)],
        Action::Replace => [create].into_iter().chain(delete_stage(scope, old)).collect(),
        Action::DeleteThenCreate => delete_stage(scope, old).into_iter().chain([create]).collect(),
    };
    Outline { changes, ..outline(scope, Some(&old.inputs), inputs, &stages) }
}

/// The delete of `record`, unless that won't run because nothing shows that the thing exists.
fn delete_stage<'r>(scope: &Scope<'_>, record: &'r Record) -> Option<(Stage<'r>, &'r Value)> {
    (!scope.ty.needs_manual_cleanup(record)).then_some((Stage::Delete, &record.inputs))
}

fn outline(scope: &Scope<'_>, old: Option<&Value>, new: &Value, stages: &[(Stage<'_>, &Value)]) -> Outline {
    if !scope.options.shows_outlines {
        return Outline::default();
    }
    let mut commands = Vec::new();
    let mut is_unconfined = false;
    for (stage, inputs) in stages {
        let settings = scope.settings(inputs);
        let scripts = Scripts::from_value(&settings);
        let read = (Scripts::READ.into(), &scripts.read);
        let chosen = match stage {
            Stage::Create => vec![(Scripts::CREATE.into(), &scripts.create), read],
            Stage::Update(verdict) => {
                [chosen_updates(scope, &scripts, verdict).unwrap_or_default(), vec![read]].concat()
            }
            Stage::Delete => vec![(Scripts::DELETE.into(), &scripts.delete)],
        };
        let words: Vec<String> = settings[Shell::INTERPRETER].items().iter().map(word).collect();
        for (label, script) in chosen.into_iter().filter(|(_, script)| script.is_given()) {
            is_unconfined |= powers(scope, inputs).0.contains(UNCONFINED);
            let label = if words.is_empty() { label } else { format!("{label}, with {}", words.join(" ")) };
            commands.push((scope.log.mask(&label), scope.log.mask(&script_text(script))));
        }
    }
    let masked = |value: &Value| (!value.is_null()).then(|| scope.log.mask(&word(value)));
    let login = &scope.settings(new)[RemoteAccess::CONNECTION];
    let host = scope.is_remote().then(|| Host {
        name: masked(&login[Login::HOST]).unwrap_or_default(),
        port: login[Login::PORT].clone(),
        user: masked(&login[Login::USER]),
    });
    Outline {
        commands,
        host,
        destination: scope.ty.traits.destination.and_then(|key| masked(&new[key])),
        is_unconfined,
        gains: gains(scope, old, new).iter().map(|gain| scope.log.mask(gain)).collect(),
        ..Outline::default()
    }
}

fn gains(scope: &Scope<'_>, old: Option<&Value>, new: &Value) -> Vec<String> {
    let (had, were_denied) = old.map(|old| powers(scope, old)).unwrap_or_default();
    let (has, denied) = powers(scope, new);
    let is_new = |power: &&String| !had.contains(*power) && (!had.contains(UNCONFINED) || *power == RemoteAccess::SUDO);
    let opened = were_denied.difference(&denied).cloned();
    has.iter().filter(is_new).cloned().chain(opened).collect()
}

/// All that commands with these `inputs` are granted, and each path that is held back from them, worded as its opening.
fn powers(scope: &Scope<'_>, inputs: &Value) -> (BTreeSet<String>, BTreeSet<String>) {
    let inputs = scope.ty.recorded_inputs(inputs);
    let settings = scope.settings(&inputs);
    let Running { sandbox, .. } = scope.read(&inputs);
    let given = &settings[Running::SANDBOX];
    let mut powers = BTreeSet::new();
    if settings[RemoteAccess::SUDO].is_true() {
        powers.insert(RemoteAccess::SUDO.into());
    }
    if given.is_null() && !scope.schema.declares(Running::SANDBOX) {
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
    powers.extend(given[Sandbox::INJECT].entries().map(|(name, binding)| Binding::describe(name, binding, word)));
    let unbound = given[Sandbox::INJECT].entries().map(|(name, _)| format!("{name}, no longer bound"));
    let held = [(Sandbox::DENY, "denied"), (Sandbox::READ_ONLY, "read-only")].into_iter();
    let lifted = held
        .flat_map(|(key, how)| given[key].items().iter().map(move |path| format!("{}, no longer {how}", word(path))));
    (powers, lifted.chain(unbound).collect())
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
