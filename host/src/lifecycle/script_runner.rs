//! Runs a decider's script where the resource's commands run, with their grants less `write`.

use std::path::Path;

use futures_util::future::BoxFuture;
use wasmcmd_sandbox::grants::Confinement;

use super::Resource;
use super::step::Step;
use crate::decide::Scripts;
use crate::error::Result;
use crate::exec::Place;
use crate::value::Value;

/// In seconds, for a resource with no `timeout`: a diff that hangs stalls the whole stack.
const SCRIPT_TIMEOUT: f64 = 60.0;

pub struct ScriptRunner<'a> {
    pub resource: &'a Resource<'a>,
    pub inputs: &'a Value,
}

impl Scripts for ScriptRunner<'_> {
    fn run<'a>(
        &'a self,
        script: &'a str,
        folder: Option<&'a Path>,
        stdin: String,
    ) -> BoxFuture<'a, Result<Option<String>>> {
        Box::pin(self.ask(script, folder, stdin))
    }
}

impl ScriptRunner<'_> {
    async fn ask(&self, script: &str, policy_folder: Option<&Path>, stdin: String) -> Result<Option<String>> {
        let resource = self.resource;
        // A policy's script must not run under the interpreter or the environment of what it judges.
        let mut inputs = if policy_folder.is_some() { Value::empty_map() } else { self.inputs.clone() };
        if ["connection", "dir", "interpreter", "sandbox", "sudo"].iter().any(|key| inputs[key].has_unknown()) {
            return Ok(None);
        }
        inputs.take("pty");
        if inputs["timeout"].as_number().is_none() {
            inputs.set("timeout", SCRIPT_TIMEOUT);
        }
        let step = Step {
            operation: "diff",
            label: "script",
            script: &script.into(),
            inputs: &inputs,
            old: &Value::Null,
            verdict: None,
        };
        let (place, confinement) = match policy_folder {
            Some(folder) => (
                Place::Local(folder.into()),
                Some(Confinement { project: Some(folder.into()), ..Confinement::default() }),
            ),
            None => (resource.place(&inputs)?, resource.confinement(&inputs)?),
        };
        let mut request =
            resource.request(step, confinement.map(|confinement| Confinement { read_only: true, ..confinement }));
        if policy_folder.is_some() {
            request.argv = ["/bin/sh", "-c", script].map(String::from).into();
        }
        let ran =
            Box::pin(resource.attempt(step, &place, request, Some(stdin))).await.map_err(|failed| failed.error)?;
        Ok(ran.stdout.to_text())
    }
}
