//! What a resource's steps put in the audit log.

use serde_json::json;
use wasmcmd_sandbox::grants::Confinement;
use wasmcmd_sandbox::protocol::{Outcome, Request};

use super::{Resource, Subject, describe_status};
use crate::decide::{Considered, Decider, Seat, Verdict};
use crate::error::Result;
use crate::exec::Place;

impl Resource<'_> {
    pub(super) fn audit(&self, event: &str, details: impl FnOnce() -> serde_json::Value) -> Result<()> {
        let Some(audit) = &self.host.audit else { return Ok(()) };
        let mut entry = details();
        let Subject { kind, name, project, stack } = &self.subject;
        for (key, value) in
            [("event", event), ("resource", name), ("type", kind.token()), ("project", project), ("stack", stack)]
        {
            entry[key] = value.into();
        }
        audit.record(entry, &self.log)
    }

    pub(super) fn audit_verdict(&self, verdict: &Verdict, changes: &[Considered], seats: &[Seat]) -> Result<()> {
        let digest = |seat: &Seat| match &seat.decider {
            Decider::Plugin(each) => Some(json!({"decider": seat.label, "sha256": each.plugin.digest})),
            _ => None,
        };
        self.audit("verdict", || {
            let plans = (verdict.plans.iter())
                .map(|plan| json!({"decider": plan.decider, "action": plan.action.name(), "reason": plan.reason}));
            json!({
                "action": verdict.action.name(),
                "changes": changes.iter().map(|each| each.change.path.to_string()).collect::<Vec<_>>(),
                "plans": plans.collect::<Vec<_>>(),
                "plugins": seats.iter().filter_map(digest).collect::<Vec<_>>(),
            })
        })
    }

    /// Before the command, so that one which can't be recorded doesn't run.
    pub fn audit_command(&self, operation: &str, label: &str, place: &Place, request: &Request) -> Result<()> {
        self.audit("command", || {
            let host = if let Place::Remote { connection, .. } = place { Some(connection.to_string()) } else { None };
            let grants = request.confinement.as_ref().map(|Confinement { grants, .. }| {
                let network: Vec<String> = grants.network.iter().map(ToString::to_string).collect();
                json!({
                    "read": grants.read,
                    "write": grants.write,
                    "network": network,
                    "sockets": grants.sockets,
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

    pub fn audit_outcome(&self, label: &str, outcome: &Outcome) {
        let denials = outcome.denials.iter().try_for_each(|denial| self.audit("denial", || json!(denial)));
        let recorded = denials.and_then(|()| {
            self.audit("exit", || json!({"command": label, "status": describe_status(&outcome.status)}))
        });
        if let Err(cause) = recorded {
            self.log.warn(cause.0);
        }
    }
}
