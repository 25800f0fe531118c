//! One command of a resource, and all that bears on how it is run.

use super::text::ScriptText;
use crate::decide::Verdict;
use crate::inputs::{Naming, RemoteAccess, Running, Shell, Terminal};
use crate::model::{Declared, Marked, Result, Value, bail};
use crate::provider::record::Record;

/// The inputs that say how a resource's commands are run. A kind that lacks a group gets its defaults.
#[derive(Declared)]
pub struct CommandInputs {
    /// What a command is given, and what bounds it.
    #[field(flatten)]
    pub running: Running,
    /// Where and by what it is run.
    #[field(flatten)]
    pub shell: Shell,
    /// The thing's name.
    #[field(flatten)]
    pub naming: Naming,
    /// The host, for a remote kind.
    #[field(flatten)]
    pub remote: RemoteAccess,
    /// Whether it has a terminal.
    #[field(flatten)]
    pub terminal: Terminal,
}

/// What a command is run for. It learns that from `WASMCMD_OPERATION`.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Operation {
    Create,
    Update,
    Read,
    Delete,
    /// As a function, or from `wasmcmd run`.
    Run,
    Diff,
}

impl Operation {
    /// How commands and the audit log spell it.
    pub fn name(self) -> &'static str {
        ["create", "update", "read", "delete", "run", "diff"][self as usize]
    }
}

#[derive(Clone, Copy)]
pub struct Invocation<'a> {
    pub operation: Operation,
    /// How errors name it: `create`, or `updates.resize`.
    pub label: &'a str,
    pub script: &'a Marked<String>,
    pub inputs: &'a Value,
    pub old: Option<&'a Record>,
    pub verdict: Option<&'a Verdict>,
    /// For a create, where in `WASMCMD_OUTPUT` it writes what `delete` goes by.
    pub id: WrittenId<'a>,
}

/// Where in `WASMCMD_OUTPUT` a create says which thing it has made.
#[derive(Clone, Copy)]
pub enum WrittenId<'a> {
    None,
    /// Under this key, which holds no secret.
    At(&'a str),
    /// Under a key that this `delete` names.
    NamedBy(&'a ScriptText),
}

impl WrittenId<'_> {
    pub(super) fn is_in(self, written: &Value) -> bool {
        match self {
            WrittenId::None => false,
            WrittenId::At(key) => !written[key].is_null(),
            WrittenId::NamedBy(delete) => written.entries().any(|(key, value)| delete.names(key) && !value.is_null()),
        }
    }
}

impl<'a> Invocation<'a> {
    /// A script that is named after its operation, and is told of no old record.
    pub fn new(operation: Operation, script: &'a Marked<String>, inputs: &'a Value) -> Self {
        Invocation { operation, label: operation.name(), script, inputs, old: None, verdict: None, id: WrittenId::None }
    }

    /// A script that works on a recorded thing, with the inputs in force.
    pub fn on(record: &'a Record, operation: Operation, script: &'a Marked<String>) -> Self {
        Invocation { old: Some(record), ..Invocation::new(operation, script, &record.inputs) }
    }

    /// Refuses to run without a recorded secret whose variable has changed since. The old value
    /// can't be had back, and the new one could name another thing.
    pub(super) fn refuse_forgotten(&self, given: &CommandInputs) -> Result<()> {
        let used = [
            given.running.environment.forgotten_variable(),
            given.running.credentials.forgotten_variable(),
            given.running.stdin.forgotten_variable(),
            given.shell.dir.forgotten_variable(),
            given.shell.interpreter.forgotten_variable(),
            given.naming.name.forgotten_variable(),
            self.script.forgotten_variable(),
        ];
        if let Some(name) = used.into_iter().flatten().next() {
            let label = self.label;
            bail!(
                "`{label}` was not run: it needs the value that {name} had when it was recorded. Set that value again"
            );
        }
        Ok(())
    }
}
