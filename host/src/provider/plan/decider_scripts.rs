//! Runs a decider's script where the resource's commands run, with their grants less `write`.

use std::path::Path;
use std::time::Duration;

use async_trait::async_trait;
use wasmcmd_sandbox::grants::Confinement;

use crate::decide::ScriptRunner;
use crate::exec::Place;
use crate::inputs::DeciderInput;
use crate::model::{Result, Value};
use crate::provider::scope::Scope;
use crate::provider::script::{self, CommandInputs, Invocation, Operation, Target};

/// The time limit for a resource with no `timeout`: a diff that hangs stalls the whole stack.
const SCRIPT_TIMEOUT: Duration = Duration::from_secs(60);

/// Runs the scripts among one resource's deciders.
pub struct DeciderScripts<'a> {
    pub scope: &'a Scope<'a>,
    pub inputs: &'a Value,
}

#[async_trait]
impl ScriptRunner for DeciderScripts<'_> {
    async fn run(&self, script: &str, policy_folder: Option<&Path>, stdin: String) -> Result<Option<String>> {
        // A secret of which only a hash is known can't be passed on.
        let mut inputs = self.inputs.clone();
        inputs.edit_all(&mut |value| {
            if matches!(value, Value::Secret(secret) if secret.forgotten_hash().is_some()) {
                *value = Value::Unknown;
            }
        });
        let (mut given, mut target) = match policy_folder {
            // A policy's script must not run under the interpreter or the environment of what it judges.
            Some(folder) => (CommandInputs::default(), in_folder(folder)),
            None => {
                let given = self.scope.read(&inputs);
                if place_is_unknown(&given) {
                    return Ok(None);
                }
                let target = Target::of(self.scope, &given).await?;
                (given, target)
            }
        };
        given.terminal.pty = false;
        given.running.attempts.timeout.get_or_insert(SCRIPT_TIMEOUT);
        if let Some(confinement) = &mut target.confinement {
            confinement.writes_nothing = true;
        }
        let script = script.to_string().into();
        let invocation =
            Invocation { label: DeciderInput::SCRIPT, ..Invocation::new(Operation::Diff, &script, &inputs) };
        Ok(script::attempt(self.scope, invocation, &given, &target, Some(stdin)).await?.stdout.to_text())
    }
}

/// A sandbox on this machine with the default grants, and `folder` as its project.
fn in_folder(folder: &Path) -> Target {
    let confinement = Confinement { project: Some(folder.into()), ..Confinement::default() };
    Target { place: Place::Local(folder.into()), confinement: Some(confinement), package: None }
}

fn place_is_unknown(given: &CommandInputs) -> bool {
    given.remote.connection.has_unknown()
        || given.remote.sudo.has_unknown()
        || given.shell.dir.has_unknown()
        || given.shell.interpreter.has_unknown()
        || given.running.sandbox.has_unknown()
}
