//! What a resource's commands, and the host on their behalf, may touch, within the policies.

use std::path::{Path, PathBuf};

use wasmcmd_sandbox::access::Access;
use wasmcmd_sandbox::grants::{Confinement, Grants, Protected};
use wasmcmd_sandbox::paths;

use super::Resource;
use crate::error::{Failure, Result};
use crate::exec::Place;
use crate::exec::ssh::Connection;
use crate::plugin::{cache_folder, default_cache_folder};
use crate::policy::{grants_of, matches_any};
use crate::schema::inputs_of;
use crate::value::Value;

/// `sandbox.write`, or the default that it would replace.
pub fn write_grants(inputs: &Value, is_local: bool) -> Vec<Value> {
    match (&inputs["sandbox"]["write"], &inputs["dir"]) {
        (given, _) if !given.is_null() => given.items().to_vec(),
        (_, dir) if dir.as_str().is_some_and(|dir| !dir.is_empty()) => vec![dir.clone()],
        _ => Vec::from_iter(is_local.then(|| ".".into())),
    }
}

/// Adds a resource's present grants to the record of its predecessor, whose `delete` may need one.
pub fn add_grants(record: &mut Value, sandbox: &Value, is_local: bool) {
    let writes = write_grants(record, is_local);
    let mut widened = record.take("sandbox");
    if !widened.is_null() {
        for key in ["read", "write", "network", "sockets", "env"].into_iter().filter(|key| !sandbox[key].is_null()) {
            let recorded = if key == "write" { &writes } else { widened[key].items() };
            widened.set(key, Value::List([recorded, sandbox[key].items()].concat()));
        }
        if sandbox["enabled"].as_bool() == Some(false) {
            widened.set("enabled", false);
        }
    }
    record.set("sandbox", widened);
}

impl Resource<'_> {
    /// The inputs as they are recorded: a local command's always name its sandbox.
    pub(super) fn in_force(&self, inputs: &Value) -> Value {
        let mut inputs = inputs_of(self.kind().inputs(), inputs);
        if self.is_native() && self.kind().is_local() && inputs["sandbox"].is_null() {
            inputs.set("sandbox", Value::from_iter([("enabled", true.into())]));
        }
        inputs
    }

    /// The `sandbox` that applies, and the folder that a policy's paths start from. A record with
    /// none is a remote command's, or was written by pulumi-command.
    fn sandbox_of<'v>(&'v self, inputs: &'v Value) -> (&'v Value, Option<&'v Path>) {
        let given = if self.is_native() { &inputs["sandbox"] } else { &self.setup.defaults["sandbox"] };
        // A program for `command` has no way to ask, so it gets what the policy offers.
        let offering = self.setup.policies.iter().find(|policy| policy.confines(self.kind().is_local()));
        match offering.filter(|_| !self.is_native() && given.is_null()) {
            Some(policy) => (&policy.rules["sandbox"], Some(&policy.folder)),
            None => (given, None),
        }
    }

    /// `None` is unconfined. This is checked at each use, so stored state can't exceed a policy.
    pub fn confinement(&self, inputs: &Value) -> Result<Option<Confinement>, Failure> {
        let is_local = self.kind().is_local();
        let (sandbox, base) = self.sandbox_of(inputs);
        let binding: Vec<_> = self.setup.policies.iter().filter(|policy| policy.confines(is_local)).collect();
        let mut grants =
            grants_of(sandbox, |path| base.map_or_else(|| path.into(), |base| paths::absolute(base, path.as_ref())));
        let is_off = sandbox["enabled"].as_bool() == Some(false);
        if let Some(policy) = binding.first().filter(|_| is_off) {
            return Err(policy.refuse_unconfined());
        }
        // An unconfined remote command still takes variables from this machine.
        for policy in self.setup.policies.iter().filter(|policy| !is_local || policy.confines(true)) {
            policy.bound(&mut grants, &sandbox["env"])?;
        }
        if is_off || (sandbox.is_null() && binding.is_empty()) {
            return Ok(None);
        }
        Ok(Some(Confinement {
            project: is_local.then(|| self.host.project.clone()),
            grants,
            read_only: false,
            ceilings: binding.iter().map(|policy| policy.ceiling.clone()).collect(),
            protected: if is_local { self.protected() } else { Vec::new() },
            max_abi: std::env::var("WASMCMD_MAX_LANDLOCK_ABI").ok().and_then(|abi| abi.parse().ok()),
        }))
    }

    fn protected(&self) -> Vec<Protected> {
        let mut caches: Vec<PathBuf> = cache_folder().into_iter().chain(default_cache_folder()).collect();
        caches.dedup();
        let cache = |path| Protected {
            path,
            what: "the compile cache, which holds native code".into(),
            fix: "keep WASMCMD_CACHE outside it".into(),
        };
        let audit = self.host.audit.as_ref().filter(|_| !self.setup.policies.is_empty());
        let audit = audit.map(|audit| Protected {
            path: audit.path.clone(),
            what: "the audit log".into(),
            fix: "keep the log outside it".into(),
        });
        caches
            .into_iter()
            .map(cache)
            .chain(audit)
            .chain(self.setup.policies.iter().flat_map(|policy| policy.protected()))
            .collect()
    }

    /// The variables that `sandbox.env` passes, as they are now.
    pub fn passed_variables(&self, inputs: &Value) -> Vec<(String, String)> {
        let globs = &self.sandbox_of(inputs).0["env"];
        if globs.items().is_empty() {
            return Vec::new();
        }
        let variables =
            std::env::vars_os().filter_map(|(name, value)| Some((name.into_string().ok()?, value.into_string().ok()?)));
        variables.filter(|(name, _)| matches_any(globs, name)).collect()
    }

    pub(super) fn check_grants(&self, inputs: &Value) -> Result<(), Failure> {
        let inputs = self.in_force(inputs);
        if !self.kind().is_local() && !inputs["connection"].has_unknown() {
            self.connection(&inputs)?;
        }
        if self.kind().is_copy() {
            return Ok(());
        }
        let confinement = self.confinement(&inputs)?;
        if let Some(confinement) = confinement
            .filter(|_| self.kind().is_local() && !inputs["dir"].is_unknown() && !inputs["sandbox"].has_unknown())
        {
            Access::resolve(&confinement, inputs["dir"].as_str().map(Path::new))?;
        }
        Ok(())
    }

    /// The real path of something that the host is asked to read. It is refused where a command
    /// with that read grant would be.
    pub(super) fn readable(&self, path: &Path) -> Result<PathBuf, String> {
        let path = paths::absolute(&self.host.project, path);
        if self.is_native() || !self.setup.policies.is_empty() {
            let confinement = Confinement {
                project: Some(self.host.project.clone()),
                grants: Grants { read: vec![path.clone()], write: Some(Vec::new()), ..Grants::default() },
                ceilings: self
                    .setup
                    .policies
                    .iter()
                    .filter(|policy| policy.confines(true))
                    .map(|policy| policy.ceiling.clone())
                    .collect(),
                ..Confinement::default()
            };
            Access::resolve(&confinement, None).map_err(|refusal| refusal.reason)?;
        }
        Ok(paths::real(&path))
    }

    pub(super) fn connection(&self, inputs: &Value) -> Result<Connection, Failure> {
        let (given, policies) = (&inputs["connection"], &self.setup.policies);
        if let Some(policy) = policies.iter().find(|policy| self.kind().is_copy() && policy.confines(false)) {
            return Err(policy.refuse_copy());
        }
        if given["sshConfig"].is_true() {
            policies.iter().try_for_each(|policy| policy.check_ssh_config())?;
        }
        let locate = |path: &str| {
            if policies.is_empty() {
                Ok(paths::absolute(&self.host.project, path.as_ref()))
            } else {
                self.readable(path.as_ref())
            }
        };
        let mut connection = Connection::parse(given, self.is_native(), &locate)?;
        policies.iter().try_for_each(|policy| policy.bound_connection(&mut connection))?;
        Ok(connection)
    }

    pub(super) fn place(&self, inputs: &Value) -> Result<Place> {
        if self.kind().is_local() {
            return Ok(Place::Local(self.host.project.clone()));
        }
        Ok(Place::Remote { connection: Box::new(self.connection(inputs)?), sudo: inputs["sudo"].is_true() })
    }
}
