//! What a resource's commands, and this process on their behalf, may touch, within the policies.
//!
//! The policies are asked at each use and not only in Check, so that stored state can't exceed them.

use std::path::{Path, PathBuf};
use std::time::Duration;

use wasmcmd_sandbox::grants::access::Access;
use wasmcmd_sandbox::grants::read_only::ReadOnlyPaths;
use wasmcmd_sandbox::grants::{Ceiling, Confinement, Grants, Protected};
use wasmcmd_sandbox::paths;

use super::Scope;
use super::services::Services;
use crate::config::policy::Policy;
use crate::exec::Place;
use crate::exec::ssh::Connection;
use crate::fetch::{cache_folder, default_cache_folder};
use crate::inputs::{RemoteAccess, Running, Sandbox, Shell};
use crate::model::{Declared, Error, Marked, Mistake, Result, Value};

/// How long a check waits for `ssh -G`. The engine checks one resource at a time, so all others wait too. A slower
/// config is left to the step, which applies it and asks the policies before it connects.
const CONFIG_PATIENCE: Duration = Duration::from_secs(2);

/// Checks the connection and the grants, as far as they are known.
pub async fn check(scope: &Scope<'_>, inputs: &Value) -> Result<(), Mistake> {
    if scope.is_remote() {
        let remote: RemoteAccess = scope.read(inputs);
        if !remote.connection.has_unknown() {
            tokio::time::timeout(CONFIG_PATIENCE, connection(scope, &remote)).await.ok().transpose()?;
        }
    }
    let Running { sandbox, .. } = scope.read(inputs);
    let Shell { dir, .. } = scope.read(inputs);
    let has_known_paths = sandbox.is_given() && !sandbox.has_unknown() && !dir.is_unknown();
    match confinement(scope, &sandbox)? {
        // A remote command's paths can be resolved only on its host.
        Some(confinement) if has_known_paths && !scope.is_remote() => {
            let access = Access::resolve(&confinement, dir.known().map(Path::new))?;
            if confinement.grants.write.is_some() {
                ReadOnlyPaths::of(&confinement, &access, &scope.services.project)?;
            }
            Ok(())
        }
        _ => Ok(()),
    }
}

/// The sandbox for a command of this resource, or `None` if it runs unconfined.
pub fn confinement(scope: &Scope<'_>, given: &Marked<Sandbox>) -> Result<Option<Confinement>, Mistake> {
    let is_remote = scope.is_remote();
    let sandbox = given.expose();
    let binding: Vec<&Policy> = scope.policies().iter().filter(|policy| policy.confines(is_remote)).collect();
    if let Some(policy) = binding.first()
        && !sandbox.enabled
    {
        return Err(policy.deny_unconfined());
    }
    let mut grants = sandbox.grants(|path| path.into());
    // An unconfined remote command still takes variables from this machine.
    for policy in scope.policies().iter().filter(|policy| is_remote || policy.confines(false)) {
        policy.bound_grants(&mut grants, &sandbox.env)?;
    }
    // A local kind with no `sandbox` input still runs its deciders' scripts, which get the default one.
    let is_optional = binding.is_empty() && (is_remote || scope.schema.declares(Running::SANDBOX));
    if !sandbox.enabled || (!given.is_given() && is_optional) {
        return Ok(None);
    }
    let services = (!is_remote).then_some(scope.services);
    grants.deny.extend(services.iter().flat_map(|services| store_keys_within(services, &grants)).collect::<Vec<_>>());
    Ok(Some(Confinement {
        project: services.map(|services| services.project.clone()),
        package: None,
        grants,
        own_files: services.map(|services| services.own_files.clone()).unwrap_or_default(),
        control_files: services.map(|services| services.control_files.all(&services.project)).unwrap_or_default(),
        writes_nothing: false,
        is_learning: false,
        broker: None,
        ceilings: binding.iter().map(|policy| policy.ceiling.clone()).collect(),
        protected: if is_remote { Vec::new() } else { protected(scope) },
        max_abi: std::env::var("WASMCMD_MAX_LANDLOCK_ABI").ok().and_then(|abi| abi.parse().ok()),
    }))
}

/// The files that hold the credentials of the state's store, as far as the project or `grants` would open them. Denying
/// the others too would only slow the command down.
fn store_keys_within(services: &Services, grants: &Grants) -> Vec<PathBuf> {
    let is_open = |file: &&PathBuf| {
        let named = grants.read.iter().chain(grants.write.iter().flatten()).chain([&services.project]);
        named.map(|path| paths::real(&paths::absolute(&services.project, path))).any(|root| file.starts_with(root))
    };
    services.store_keys.iter().filter(is_open).cloned().collect()
}

/// The local files that this process trusts, and that no write grant may therefore cover.
fn protected(scope: &Scope<'_>) -> Vec<Protected> {
    let protect = |path, what: &str, fix: &str| Protected { path, what: what.into(), fix: fix.into() };
    let mut caches: Vec<PathBuf> = cache_folder().into_iter().chain(default_cache_folder()).collect();
    caches.dedup();
    let mut protected = Vec::new();
    for cache in caches {
        protected.push(protect(cache, "the compile cache, which holds native code", "keep WASMCMD_CACHE outside it"));
    }
    if let Some(audit) = scope.services.audit.as_ref()
        && !scope.policies().is_empty()
    {
        protected.push(protect(audit.path.clone(), "the audit log", "keep the log outside it"));
    }
    protected.extend(scope.policies().iter().flat_map(Policy::protected));
    protected
}

/// `sandbox.write` as it stands in `inputs`, or the default that giving it would replace.
pub fn write_grants(inputs: &Value, is_remote: bool) -> Vec<Value> {
    let given = &inputs[Running::SANDBOX][Sandbox::WRITE];
    match Shell::from_value(inputs).working_dir() {
        _ if !given.is_null() => given.items().to_vec(),
        Some(_) => vec![inputs[Shell::DIR].clone()],
        None if is_remote => Vec::new(),
        None => vec![".".into()],
    }
}

/// Adds the grants of `successor`, the inputs of a replacement, to the `recorded` ones of what it
/// replaces. A grant that the old `delete` turns out to need can then still be given.
pub fn add_grants(recorded: &mut Value, successor: &Value, is_remote: bool) {
    let writes = write_grants(recorded, is_remote);
    let mut widened = recorded.take(Running::SANDBOX);
    if widened.is_null() {
        return;
    }
    let mut added = successor[Running::SANDBOX].clone();
    added.take(Sandbox::LIMITS);
    // The old thing is where its own bindings say.
    let mut bindings = added.take(Sandbox::INJECT);
    widened[Sandbox::INJECT].entries().for_each(|(name, _)| _ = bindings.take(name));
    added.set(Sandbox::INJECT, bindings);
    // What the successor holds back comes with its grants, and not without them.
    let lists = [Sandbox::READ, Sandbox::WRITE, Sandbox::NETWORK, Sandbox::SOCKETS, Sandbox::ENV];
    if lists.iter().all(|key| added[key].is_null()) {
        added.take(Sandbox::DENY);
        added.take(Sandbox::READ_ONLY);
    }
    if !added[Sandbox::WRITE].is_null() {
        widened.set(Sandbox::WRITE, Value::List(writes));
    }
    Sandbox::merge(&mut widened, &added);
    recorded.set(Running::SANDBOX, widened);
}

/// The real path of something that this process is asked to read. It is refused where a command
/// with that read grant would be.
pub fn readable(scope: &Scope<'_>, path: &Path) -> Result<PathBuf> {
    if scope.options.follows_any_link && scope.policies().is_empty() {
        return Ok(paths::real(&paths::absolute(&scope.services.project, path)));
    }
    readable_in(&scope.services.project, scope.policies(), path)
}

/// The same, for a path that no one resource names.
fn readable_in(project: &Path, policies: &[Policy], path: &Path) -> Result<PathBuf> {
    let path = paths::absolute(project, path);
    let ceilings = ceilings(policies);
    let grants = Grants { read: vec![path.clone()], write: Some(Vec::new()), ..Grants::default() };
    let reading = Confinement { project: Some(project.into()), grants, ceilings, ..Confinement::default() };
    let access = Access::resolve(&reading, None).map_err(|refusal| Error::other(refusal.reason))?;
    if access.denies(&paths::real(&path)) {
        return Err(Error::other(format!("{} is held back by a policy's `sandbox.deny`", path.display())));
    }
    Ok(paths::real(&path))
}

/// The same, for a folder of which nothing can be left out, such as a package's.
pub fn wholly_readable(project: &Path, policies: &[Policy], path: &Path) -> Result<PathBuf> {
    let real = readable_in(project, policies, path)?;
    match denied(project, policies, &[]).iter().find(|denied| denied.starts_with(&real)) {
        Some(denied) => Err(Error::other(format!(
            "{} holds {}, which is held back by a policy's `sandbox.deny`. Give it a folder of its own",
            real.display(),
            denied.display()
        ))),
        None => Ok(real),
    }
}

/// The real path of something that this process is asked to write. It is refused where a command with that write
/// grant would be, and so are our own files.
pub fn writable(scope: &Scope<'_>, path: &Path) -> Result<PathBuf> {
    let project = &scope.services.project;
    let policies = scope.policies();
    let path = paths::absolute(project, path);
    let writing = Confinement {
        project: Some(project.clone()),
        grants: Grants { write: Some(vec![path.clone()]), ..Grants::default() },
        ceilings: ceilings(policies),
        protected: protected(scope),
        ..Confinement::default()
    };
    Access::resolve(&writing, None).map_err(|refusal| Error::other(refusal.reason))?;
    match paths::real(&path) {
        real if paths::is_within(&real, &never_read(scope, &[])) => Err(Error::other(format!(
            "{} is wasmcmd's own, or held back by a policy's `sandbox.deny`. Choose another path",
            path.display()
        ))),
        real => Ok(real),
    }
}

/// What no command of the project may change by default, and what the policies keep read-only.
pub fn control_files(scope: &Scope<'_>) -> ReadOnlyPaths {
    let project = &scope.services.project;
    let confinement = Confinement {
        project: Some(project.clone()),
        control_files: scope.services.control_files.all(project),
        ceilings: ceilings(scope.policies()),
        ..Confinement::default()
    };
    ReadOnlyPaths::find(&confinement, project, &["/".into()])
}

fn ceilings(policies: &[Policy]) -> Vec<Ceiling> {
    policies.iter().filter(|policy| policy.confines(false)).map(|policy| policy.ceiling.clone()).collect()
}

/// The real paths that no search for a resource's files may return: our own, what the policies deny, and `own`, which
/// the resource itself denies.
pub fn never_read(scope: &Scope<'_>, own: &[PathBuf]) -> Vec<PathBuf> {
    [denied(&scope.services.project, scope.policies(), own), scope.services.never_inputs()].concat()
}

/// The real paths that the policies deny, and those of `own`.
fn denied(project: &Path, policies: &[Policy], own: &[PathBuf]) -> Vec<PathBuf> {
    let binding = policies.iter().filter(|policy| policy.confines(false));
    let all = binding.flat_map(|policy| &policy.ceiling.grants.deny).chain(own);
    all.map(|path| paths::real(&paths::absolute(project, path))).collect()
}

/// The way to the resource's host, with the files that it names read, and within the policies.
pub async fn connection(scope: &Scope<'_>, remote: &RemoteAccess) -> Result<Connection, Mistake> {
    if remote.connection.expose().ssh_config {
        scope.policies().iter().try_for_each(Policy::check_ssh_config)?;
    }
    let locate = |path: &str| match scope.policies() {
        [] => Ok(paths::absolute(&scope.services.project, path.as_ref())),
        _ => readable(scope, path.as_ref()),
    };
    let mut connection = Connection::resolve(&remote.connection, &locate)?;
    if remote.connection.expose().ssh_config {
        let applying = Box::pin(connection.apply_ssh_config(&remote.connection.expose().login));
        let applied = scope.stop.run_until_cancelled(applying).await.unwrap_or_else(|| Err("it was cancelled".into()));
        applied.map_err(|reason| Mistake::at("connection.sshConfig", reason))?;
    }
    for hop in &mut connection.hops {
        hop.hides_user = scope.options.hides_ssh_users;
        hop.repeats_password |= scope.options.repeats_passwords;
    }
    let others = Some(&scope.services.host_keys).filter(|known| !known.is_replaced(scope.address));
    scope.host_keys.bind(&mut connection, others);
    scope.policies().iter().try_for_each(|policy| policy.bound_connection(&mut connection))?;
    Ok(connection)
}

pub async fn place(scope: &Scope<'_>, remote: &RemoteAccess) -> Result<Place> {
    if !scope.is_remote() {
        return Ok(Place::Local(scope.services.project.clone()));
    }
    Ok(Place::Remote { connection: Box::new(connection(scope, remote).await?), sudo: *remote.sudo.expose() })
}

#[cfg(test)]
mod tests {
    use serde_json::{Value as Json, json};

    use super::*;

    fn widened(recorded: Json, successor: Json) -> Value {
        let mut recorded = recorded.into();
        add_grants(&mut recorded, &successor.into(), false);
        recorded
    }

    #[test]
    fn a_replaced_resource_keeps_its_own_grants_and_gains_its_successors() {
        let successor = json!({"sandbox": {"read": ["b"], "write": ["out"]}});
        let expected = json!({"dir": "app", "sandbox": {"read": ["a", "b"], "write": ["app", "out"]}});
        assert_eq!(widened(json!({"dir": "app", "sandbox": {"read": ["a"]}}), successor), expected.into());
    }

    #[test]
    fn a_successors_grant_comes_with_what_it_holds_back() {
        let sandbox = json!({"sandbox": {"read": ["x"], "deny": ["x/key"], "readOnly": ["y"]}});
        assert_eq!(widened(json!({"sandbox": {}}), sandbox.clone()), sandbox.into());
    }

    #[test]
    fn an_unconfined_record_stays_so_and_only_a_successor_that_says_so_unconfines() {
        assert_eq!(widened(json!({}), json!({"sandbox": {"read": ["a"]}})), json!({}).into());
        let confined = json!({"sandbox": {"enabled": true}});
        assert_eq!(widened(confined.clone(), json!({})), confined.clone().into());
        let off = json!({"sandbox": {"enabled": false}});
        assert_eq!(widened(confined, off.clone()), off.into());
    }
}
