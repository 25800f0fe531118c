//! One step of a plan.

use std::sync::Arc;

use crate::decide::{Action, Verdict};
use crate::engine::file::FileResource;
use crate::engine::types::ReplaceReason;
use crate::model::{Change, Context, Result, Type, Value};
use crate::provider::{Decision, Outline, Plan, ResourceType};

/// What will be done about one resource. Entries of the state are known by their numbers.
pub struct Step {
    pub name: String,
    pub ty: Arc<ResourceType>,
    pub work: Work,
    pub plan: Plan,
    /// If a change ends in a replace, the plan for the new thing.
    pub replacement: Option<Box<Plan>>,
    pub outline: Outline,
    pub protect: bool,
    /// What changes of its key and its `protect`, which are only saved.
    pub relabelled: Vec<Change>,
    /// The entry of an interrupted create of the very thing that it makes. That create is finished, and not undone.
    pub resumes: Option<usize>,
    /// Set when the step undoes a replace whose old thing still exists. This is the entry of the newer thing, which
    /// will be deleted, and `work` is on the old one.
    pub reverts: Option<usize>,
    /// The resources whose delete runs before it, since nothing shows that theirs is another thing.
    pub waits_for: Vec<String>,
    pub consent: Consent,
    /// The resource as the file gives it, if an earlier step may write a file that it reads, or change an
    /// output that it takes. It is then planned again when its turn comes.
    pub provisional: Option<Box<FileResource>>,
}

/// How far a step needs the user's word.
#[derive(Clone, Copy, PartialEq, PartialOrd)]
pub enum Consent {
    NotNeeded,
    /// The file or the command asks for its `delete`. A user at a terminal is asked all the same.
    Implied,
    /// Its `delete` runs because something has left the file, which a cut file or the wrong state would also explain.
    Required,
}

pub enum Work {
    /// It is new, or displaces what had its name.
    Create { displaced: Option<Displaced> },
    /// It is in the file and in the state. The decision may be to do nothing.
    Change { id: usize },
    /// It has left the file, or has been replaced.
    Delete { id: usize },
}

/// A resource that had this one's place in the file, and that it can't carry on.
pub struct Displaced {
    pub id: usize,
    pub goes_first: bool,
    pub reason: ReplaceReason,
    pub refusal: Option<Verdict>,
}

impl Step {
    pub fn new(name: &str, ty: &Arc<ResourceType>, work: Work, mut plan: Plan) -> Step {
        Step {
            name: name.into(),
            ty: ty.clone(),
            work,
            outline: std::mem::take(&mut plan.outline),
            plan,
            replacement: None,
            protect: false,
            relabelled: Vec::new(),
            resumes: None,
            reverts: None,
            waits_for: Vec::new(),
            consent: Consent::NotNeeded,
            provisional: None,
        }
    }

    pub fn decision(&self) -> Option<&Decision> {
        self.plan.decision()
    }

    /// The inputs that will be in force. A step that changes nothing holds only its `sandbox` and its [`file_inputs`].
    pub fn inputs(&self) -> Option<&Value> {
        self.deletes().is_none().then(|| &self.replacement.as_deref().unwrap_or(&self.plan).inputs)
    }

    /// The entry that it deletes, if that is all that it does.
    pub fn deletes(&self) -> Option<usize> {
        if let Work::Delete { id } = self.work { Some(id) } else { None }
    }

    pub fn displaced(&self) -> Option<&Displaced> {
        if let Work::Create { displaced } = &self.work { displaced.as_ref() } else { None }
    }

    /// The entry of the resource that it carries on or replaces.
    pub fn predecessor(&self) -> Option<usize> {
        if let Work::Change { id } = self.work { Some(id) } else { self.displaced().map(|old| old.id) }
    }

    /// Whether it makes a new thing in the place of its predecessor.
    pub fn replaces(&self) -> bool {
        self.displaced().is_some() || self.replacement.is_some()
    }

    /// The plan for the new thing that it makes, if it makes one.
    pub fn makes(&self) -> Option<&Plan> {
        if let Work::Create { .. } = self.work { Some(&self.plan) } else { self.replacement.as_deref() }
    }

    pub fn action(&self) -> &'static str {
        match self.decision() {
            _ if self.verdict().is_some_and(|verdict| verdict.action == Action::Refuse) => Action::Refuse.name(),
            _ if self.reverts.is_some() => Action::Replace.name(),
            Some(decision) if decision.verdict.action == Action::Keep && !self.relabelled.is_empty() => "save",
            Some(decision) => decision.name(),
            None if self.deletes().is_some() => "delete",
            None => "create",
        }
    }

    /// Whether it may run a command, or change a host.
    pub fn may_run(&self) -> bool {
        self.reverts.is_some() || self.decision().is_none_or(|decision| decision.verdict.action >= Action::Update)
    }

    /// What the deciders have said of it, if they have.
    pub fn verdict(&self) -> Option<&Verdict> {
        self.plan.verdict().or_else(|| self.displaced()?.refusal.as_ref())
    }

    pub fn unless_refused(&self) -> Result<()> {
        self.verdict().map_or(Ok(()), Verdict::unless_refused).context(|| &self.name)
    }
}

/// The names of the inputs that stand for local files: assets, and the digests of what is watched.
pub fn file_inputs(ty: &ResourceType) -> impl Iterator<Item = &str> {
    let fields = ty.schema.inputs.fields.iter().filter(|field| !field.is_hidden());
    fields.filter(|field| field.is.computed || matches!(field.ty, Type::AssetOrArchive)).map(|field| &*field.name)
}
