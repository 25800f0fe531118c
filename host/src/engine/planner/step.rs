//! One step of a plan.

use crate::decide::{Action, Verdict};
use crate::engine::file::FileResource;
use crate::engine::types::ReplaceReason;
use crate::model::error::{Context, Result};
use crate::model::schema::Type;
use crate::model::value::{Change, Value};
use crate::provider::{Decision, Outline, Precheck, Registered};

/// What will be done about one resource.
pub struct Step<'a> {
    /// The resource's name.
    pub name: String,
    /// Its kind.
    pub kind: &'a Registered,
    /// What will be done.
    pub work: Work,
    /// Its commands, its host and its new grants.
    pub outline: Outline,
    /// The verdict of the guards that refuse its create or its delete.
    pub refusal: Option<Verdict>,
    /// Whether it will be protected.
    pub protect: bool,
    /// What changes of its key and its `protect`, which are only saved.
    pub relabelled: Vec<Change>,
    /// The entry of an interrupted create of the very thing that it makes.
    pub resumes: Option<usize>,
    /// The entry whose place it takes by going back to the thing that this had replaced. `work` is on that thing.
    pub reverts: Option<usize>,
    /// What `read` checks before it makes a thing, and the resource that makes way for that.
    pub precheck: Option<(Precheck, String)>,
    /// The resources whose delete runs before it, since nothing shows that theirs is another thing.
    pub waits_for: Vec<String>,
    /// What the user must say before its `delete` runs.
    pub consent: Consent,
    /// The resource as the file gives it, if an earlier step may write a file that it reads, or change an
    /// output that it takes. It is then planned again when its turn comes.
    pub provisional: Option<Box<FileResource<'a>>>,
}

/// How far a step needs the user's word.
#[derive(Clone, Copy, PartialEq, PartialOrd)]
pub enum Consent {
    /// It runs no `delete`.
    NotNeeded,
    /// The file or the command asks for its `delete`. A user at a terminal is asked all the same.
    Implied,
    /// Its `delete` runs because something has left the file, which a cut file or the wrong state would also explain.
    Required,
}

/// The work of a [`Step`]. `inputs` are checked, and `id` names the resource's entry in the state.
pub enum Work {
    /// It is new, or displaces what had its name.
    Create { inputs: Value, displaced: Option<Displaced> },
    /// It is in the file and in the state. The decision may be to do nothing.
    Change { id: usize, inputs: Value, decision: Box<Decision> },
    /// It has left the file, or has been replaced.
    Delete { id: usize },
}

/// A resource that had this one's place in the file, and that it can't carry on.
#[derive(Clone, Copy)]
pub struct Displaced {
    /// Its entry in the state.
    pub id: usize,
    /// Whether it is deleted before the new one is created.
    pub goes_first: bool,
    /// Why it can't be carried on.
    pub reason: ReplaceReason,
}

impl<'a> Step<'a> {
    /// A step that is only `work`.
    pub fn new(name: &str, kind: &'a Registered, work: Work) -> Self {
        Step {
            name: name.into(),
            kind,
            work,
            outline: Outline::default(),
            refusal: None,
            protect: false,
            relabelled: Vec::new(),
            resumes: None,
            reverts: None,
            precheck: None,
            waits_for: Vec::new(),
            consent: Consent::NotNeeded,
            provisional: None,
        }
    }

    /// The inputs that will be in force. A step that changes nothing holds only its `sandbox` and its [`file_inputs`].
    pub fn inputs(&self) -> Option<&Value> {
        match &self.work {
            Work::Create { inputs, .. } | Work::Change { inputs, .. } => Some(inputs),
            Work::Delete { .. } => None,
        }
    }

    /// The entry of the resource that it carries on or replaces.
    pub fn predecessor(&self) -> Option<usize> {
        match &self.work {
            Work::Create { displaced, .. } => displaced.map(|old| old.id),
            Work::Change { id, .. } => Some(*id),
            Work::Delete { .. } => None,
        }
    }

    /// Whether it makes a new thing in the place of its predecessor.
    pub fn replaces(&self) -> bool {
        match &self.work {
            Work::Create { displaced, .. } => displaced.is_some(),
            Work::Change { decision, .. } => decision.verdict.action.replaces(),
            Work::Delete { .. } => false,
        }
    }

    /// The checked inputs of the new thing that it makes, if it makes one.
    pub fn makes(&self) -> Option<&Value> {
        self.inputs().filter(|_| self.replaces() || self.predecessor().is_none())
    }

    /// The word for it in a plan.
    pub fn action(&self) -> &'static str {
        match &self.work {
            _ if self.refusal.is_some() => Action::Refuse.name(),
            _ if self.reverts.is_some() => Action::Replace.name(),
            Work::Create { .. } => "create",
            Work::Change { decision, .. } if decision.verdict.action == Action::Keep && !self.relabelled.is_empty() => {
                "save"
            }
            Work::Change { decision, .. } => decision.name(),
            Work::Delete { .. } => "delete",
        }
    }

    /// Whether it may run a command, or change a host.
    pub fn may_run(&self) -> bool {
        self.reverts.is_some()
            || !matches!(&self.work, Work::Change { decision, .. } if decision.verdict.action < Action::Update)
    }

    /// What the deciders have said of it, if they have.
    pub fn verdict(&self) -> Option<&Verdict> {
        if let Work::Change { decision, .. } = &self.work { Some(&decision.verdict) } else { self.refusal.as_ref() }
    }

    /// Fails if a decider refuses it.
    pub fn unless_refused(&self) -> Result<()> {
        self.verdict().map_or(Ok(()), Verdict::unless_refused).context(|| &self.name)
    }
}

/// The names of the inputs that stand for local files: assets, and the digests of what is watched.
pub fn file_inputs(kind: &Registered) -> impl Iterator<Item = &str> {
    let fields = kind.schema.inputs.fields.iter().filter(|field| !field.is_hidden());
    fields.filter(|field| field.is.computed || matches!(field.ty, Type::AssetOrArchive)).map(|field| &*field.name)
}
