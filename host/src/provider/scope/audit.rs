//! The entries that deciding and running put in the audit log.

use serde_json::json;
use wasmcmd_sandbox::grants::Confinement;
use wasmcmd_sandbox::protocol::{Outcome, Request};

use super::Scope;
use crate::decide::{ClassifiedChange, Decider, Method, Verdict};
use crate::exec::Place;
use crate::model::Result;

/// Records a verdict, with the digest of each plugin that had a part in it.
pub fn verdict(scope: &Scope<'_>, verdict: &Verdict, changes: &[ClassifiedChange], deciders: &[Decider]) -> Result<()> {
    let digest = |decider: &Decider| match &decider.method {
        Method::Plugin(each) => Some(json!({"decider": decider.label, "sha256": each.plugin.digest})),
        _ => None,
    };
    scope.audit("verdict", || {
        let plans = (verdict.plans.iter())
            .map(|plan| json!({"decider": plan.decider, "action": plan.action.name(), "reason": plan.reason}));
        json!({
            "action": verdict.action.name(),
            "changes": changes.iter().map(|each| each.change.path.to_string()).collect::<Vec<_>>(),
            "plans": plans.collect::<Vec<_>>(),
            "plugins": deciders.iter().filter_map(digest).collect::<Vec<_>>(),
        })
    })
}

/// Records a command. This comes before it runs, so that one which can't be recorded doesn't.
pub fn command(scope: &Scope<'_>, operation: &str, label: &str, place: &Place, request: &Request) -> Result<()> {
    scope.audit("command", || {
        let host = if let Place::Remote { connection, .. } = place { Some(connection.to_string()) } else { None };
        let confinement = request.confinement.as_ref().filter(|confinement| !confinement.is_learning);
        let grants = confinement.map(|Confinement { grants, .. }| {
            let network: Vec<String> = grants.network.iter().map(ToString::to_string).collect();
            json!({
                "read": grants.read,
                "write": grants.write,
                "network": network,
                "sockets": grants.sockets,
                "deny": grants.deny,
                "readOnly": grants.read_only,
                "limits": grants.limits,
            })
        });
        let variables: Vec<&String> = request.env.iter().map(|(name, _)| name).collect();
        json!({
            "operation": operation,
            "command": label,
            "argv": request.argv,
            "dir": request.dir,
            "host": host,
            "variables": variables,
            "grants": grants,
        })
    })
}

/// Records a request that the broker is about to send, with the names of the credentials in it. A query may be secret.
pub fn request(scope: &Scope<'_>, server: &str, method: &str, path: &str, credentials: &[&str]) -> Result<()> {
    scope.audit("request", || json!({"server": server, "method": method, "path": path, "credentials": credentials}))
}

/// Records what a command was refused, and its `status`. It has run, so a failure here only warns.
pub fn outcome(scope: &Scope<'_>, label: &str, outcome: &Outcome, status: &str) {
    let denials = outcome.denials.iter().try_for_each(|denial| scope.audit("denial", || json!(denial)));
    if let Err(error) = denials.and_then(|()| scope.audit("exit", || json!({"command": label, "status": status}))) {
        scope.log.warn(error.to_string());
    }
}
