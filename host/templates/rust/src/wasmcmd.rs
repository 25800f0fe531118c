//! The plugin interface. `wasmcmd plugin build` writes this file again if it is missing.
#![allow(dead_code, unused_imports)]

#[allow(clippy::too_many_arguments, reason = "the calling convention flattens records")]
mod generated {
    wit_bindgen::generate!({ world: "plugin", pub_export_macro: true });
}

pub use generated::wasmcmd::plugin::context;
pub use generated::wasmcmd::plugin::types::{Action, Change, Plan, Snapshot, Subject, Value};

impl Plan {
    pub fn new(action: Action, reason: impl Into<String>) -> Plan {
        Plan { action, reason: reason.into(), paths: Vec::new(), commands: Vec::new(), variables: Vec::new() }
    }

    /// Speaks for this path and what lies beneath it. With no path, a plan speaks for every change.
    pub fn path(mut self, path: impl Into<String>) -> Plan {
        self.paths.push(path.into());
        self
    }

    /// Runs this one of the resource's `updates`.
    pub fn command(mut self, name: impl Into<String>) -> Plan {
        self.commands.push(name.into());
        self
    }

    /// Passes `PLAN_<NAME>` to the update.
    pub fn variable(mut self, name: impl Into<String>, value: impl Into<String>) -> Plan {
        self.variables.push((name.into(), value.into()));
        self
    }
}

struct Plugin;

impl generated::Guest for Plugin {
    fn diff(old: Snapshot, new: Snapshot) -> Result<Plan, String> {
        crate::diff(old, new)
    }
}

generated::export!(Plugin with_types_in generated);
