//! What the steps of a copy share, in either direction.

use std::collections::HashMap;
use std::time::Duration;

use tokio_util::sync::CancellationToken;

use super::files::Files;
use super::inputs::{CopyOutputs, FetchPaths, Placement, SyncOptions};
use super::manifest::{self, EntryContent, Manifest, Ownership};
use super::survey;
use super::tree::{folders_up_from, split};
use crate::config::policy::Policy;
use crate::decide::Subject;
use crate::exec::ssh::Remote;
use crate::inputs::{Attempts, RemoteAccess};
use crate::model::{Context, Declared, Error, Mistake, Result, Value, error};
use crate::provider::scope::attempt::within_limits;
use crate::provider::scope::grants;
use crate::provider::{Abilities, Interrupted, Record, Scope};

/// How many drifted paths a refresh lists.
const MAX_DRIFTED_NAMED: usize = 20;
/// How long a copy that was told to stop gets to remove its temporary files.
const STOP_GRACE: Duration = Duration::from_secs(3);

pub fn check_allowed(scope: &Scope<'_>) -> Result<(), Mistake> {
    scope
        .policies()
        .iter()
        .try_for_each(Policy::check_file_transfer)
        .map_err(|error: Error| error.at(Placement::REMOTE_PATH))
}

/// Tells the resource from every other, for its journal.
pub fn identity(scope: &Scope<'_>) -> String {
    let Subject { project, stack, name, .. } = scope.subject;
    format!("{project:?} {stack:?} {name:?}")
}

/// Whether a delete is to remove the copied files. A record that another tool wrote doesn't say which those are.
pub fn removes_files(record: &Record) -> bool {
    SyncOptions::from_value(&record.inputs).delete_on_destroy
        && (!record.outputs[CopyOutputs::COPIED].is_null() || was_cut(record))
}

/// What a copy can do in either direction.
pub fn abilities(record: &Record) -> Abilities {
    Abilities {
        creates: true,
        updates: true,
        // What a cut create left is told by its journal, so there is nothing to guess.
        tells_existence: was_cut(record),
        deletes: removes_files(record) || was_cut(record),
        ..Abilities::default()
    }
}

/// Whether the record's last copy was cut off, and may have left temporary files.
fn was_cut(record: &Record) -> bool {
    record.private.interrupted.as_ref().is_some_and(|step| *step != Interrupted::Delete)
}

/// What the source had at the last copy, by its paths at the destination.
pub fn expected(record: &Record) -> HashMap<String, EntryContent> {
    let current = recorded_manifest(record).into_iter().filter(|(_, (ownership, _))| *ownership != Ownership::Left);
    current.map(|(path, (_, held))| (path, held)).collect()
}

/// A line for each of the [`expected`] paths that is otherwise among `files`. A mode counts only if `mode` gives it.
pub async fn differences(files: &dyn Files, record: &Record) -> Result<Vec<String>> {
    let expected = expected(record);
    let has_mode = SyncOptions::from_value(&record.inputs).mode.is_some();
    let paths: Vec<String> = expected.keys().cloned().collect();
    let listing = files.look(&paths, false).await?;
    let now = survey::contents(files, &listing).await?;
    let is_same = |now: &EntryContent, held: &EntryContent| {
        if has_mode && !held.is_folder() { now == held } else { now.has_content_of(held) }
    };
    let drifted = expected.iter().filter(|(path, held)| !now.get(*path).is_some_and(|now| is_same(now, held)));
    let line =
        |path: &String| format!("{path} {}", if listing.contains_key(path) { "was changed" } else { "is missing" });
    Ok(drifted.map(|(path, _)| line(path)).collect())
}

/// Sets the output `drift` to the first of these lines, or clears it.
pub fn set_drift(record: &mut Record, mut lines: Vec<String>, is_secret: bool) {
    lines.sort();
    lines.truncate(MAX_DRIFTED_NAMED);
    let drift = Value::from(lines.join("\n")).secret_if(is_secret);
    record.outputs.set(CopyOutputs::DRIFT, if lines.is_empty() { Value::Null } else { drift });
}

/// A remote path as SFTP takes it: that knows no `~`, and starts relative paths at the home.
pub fn from_home(path: &str) -> &str {
    match path {
        "~" | "~/" => ".",
        _ => path.strip_prefix("~/").unwrap_or(path),
    }
}

pub fn recorded_manifest(record: &Record) -> Manifest {
    manifest::parse(CopyOutputs::from_value(&record.outputs).copied.expose())
}

/// Masks the parts of a secret path that messages name on their own: each of its folders, and the last name of a
/// `localPath`.
pub fn hide_parts_of_paths(scope: &Scope<'_>, record: &Record) {
    /// These tell nothing, and masking one would blot it out of every other path.
    const ON_EVERY_HOST: [&str; 11] =
        ["/", "/etc", "/home", "/mnt", "/opt", "/root", "/run", "/srv", "/tmp", "/usr", "/var"];
    for key in [FetchPaths::REMOTE_PATH, FetchPaths::LOCAL_PATH] {
        let Some(path) =
            Some(&record.inputs[key]).filter(|path| path.is_secret()).and_then(|path| path.plain().as_str())
        else {
            continue;
        };
        let folders = folders_up_from(from_home(path)).filter(|folder| !ON_EVERY_HOST.contains(folder));
        let last = (key == FetchPaths::LOCAL_PATH).then(|| split(path.trim_end_matches('/')).1);
        for part in folders.chain(last) {
            scope.log.hide(|secrets| secrets.learn_maskable(&Value::from(part).into_secret()));
        }
    }
}

/// Runs `work` on the record's host, within its `timeout`, after noting it in the audit log.
pub async fn on_host<T>(
    scope: &Scope<'_>,
    record: &Record,
    operation: &str,
    work: impl AsyncFnOnce(Remote<'_>) -> Result<T>,
) -> Result<T> {
    check_allowed(scope)?;
    hide_parts_of_paths(scope, record);
    let access: RemoteAccess = scope.read(&record.inputs);
    let attempts: Attempts = scope.read(&record.inputs);
    let connection = grants::connection(scope, &access).await?;
    let stop = CancellationToken::new();
    scope.audit("copy", || {
        let path = Placement::from_value(&record.inputs).remote_path;
        serde_json::json!({"operation": operation, "host": connection.to_string(), "remotePath": path.known()})
    })?;
    let pool = scope.ssh();
    let sudo = *access.sudo.expose();
    let remote = Remote { pool, connection: &connection, sudo, stop: &stop, log: &scope.log };
    // A stalled download or server heeds no stop, so the wait for it has an end of its own.
    let abandoned = async {
        stop.cancelled().await;
        tokio::time::sleep(STOP_GRACE).await;
        Err(error!("it was still waiting for its source or for the host").partway())
    };
    let bounded = async {
        tokio::select! { done = work(remote) => done, given_up = abandoned => given_up }
    };
    match within_limits(scope, &attempts, &stop, bounded).await {
        (done, Some(why)) => done.context(|| format!("the copy {why}")),
        (done, None) => done,
    }
}
