//! What a copy does at each step.

use std::time::Duration;

use tokio_util::sync::CancellationToken;

use super::gather::{check_asset, gather, is_missing};
use super::inputs::{AssetSource, CopyOutputs, FileSource, Placement, asset_schema, file_schema};
use super::manifest::{self, Manifest, Standing};
use super::transfer::{Transfer, look_up_owner};
use super::tree::Item;
use crate::background::blocking;
use crate::decide::Verdict;
use crate::digest::sha256;
use crate::error::{Context, Error, Mistake, Result, bail, error};
use crate::exec::ssh::Remote;
use crate::inputs::{Attempts, RemoteAccess};
use crate::lifecycle::attempt::{retrying, within_limits};
use crate::lifecycle::{Kind, Pass, Record, Scope, async_trait, grants};
use crate::policy::Policy;
use crate::schema::{Declared, Schema};
use crate::value::{Asset, Content, Value};

/// How many drifted paths a refresh lists.
const MAX_DRIFTED_NAMED: usize = 20;
/// How long a copy that was told to stop gets to remove its temporary files.
const STOP_GRACE: Duration = Duration::from_secs(3);
/// The mode of secret text, which has none of its own and must not be readable by all.
const PRIVATE_MODE: u32 = 0o600;

/// The two kinds of copy.
#[derive(Clone, Copy, PartialEq)]
pub enum Copies {
    /// `CopyToRemote`: an asset or an archive, by `cp`'s rules.
    Asset,
    /// `CopyFile`: one file, to exactly the path given, and no parent folders made.
    OneFile,
}

#[async_trait]
impl Kind for Copies {
    fn schema(&self) -> Schema {
        match self {
            Copies::Asset => asset_schema(),
            Copies::OneFile => file_schema(),
        }
    }

    async fn check(&self, scope: &Scope<'_>, inputs: &mut Value) -> Result<(), Mistake> {
        check_allowed(scope)?;
        let key = if *self == Copies::OneFile { FileSource::LOCAL_PATH } else { AssetSource::SOURCE };
        let Some(asset) = self.source(inputs) else { return Ok(()) };
        check_asset(scope, &asset).map_err(|error| error.at(key))?;
        match self {
            // A failure is no mistake: the file may be made by a resource that hasn't run yet.
            Copies::OneFile if scope.schema.declares(FileSource::LOCAL_HASH) => {
                inputs.set(FileSource::LOCAL_HASH, digest(scope, &asset).await.map(Value::from).unwrap_or_default());
            }
            Copies::Asset if scope.files_may_come && is_missing(scope, &asset) => inputs.set(key, Value::Unknown),
            Copies::Asset if asset.hash.is_empty() => {
                let hash = digest(scope, &asset).await.map_err(|error| error.at(key))?;
                let is_secret = inputs[key].is_secret();
                inputs.set(key, Value::from(Asset { hash, ..asset }).secret_if(is_secret));
            }
            _ => {}
        }
        Ok(())
    }

    async fn create(&self, scope: &Scope<'_>, record: &mut Record, pass: Pass) -> Result<()> {
        self.copy(scope, record, Manifest::new(), pass).await
    }

    async fn update(
        &self,
        scope: &Scope<'_>,
        old: &Record,
        record: &mut Record,
        _: &Verdict,
        pass: Pass,
    ) -> Result<()> {
        let previous = if machine(old) == machine(record) { recorded_manifest(old) } else { Manifest::new() };
        self.copy(scope, record, previous, pass).await
    }

    async fn read(&self, scope: &Scope<'_>, record: &mut Record) -> Result<()> {
        let mut expected = recorded_manifest(record);
        expected.retain(|_, (standing, _)| *standing != Standing::Left);
        if expected.is_empty() {
            return Ok(());
        }
        let look = async |remote: Remote<'_>| {
            let sftp = remote.sftp().await?;
            let present = manifest::stat_all(&sftp, expected.keys().cloned().collect()).await?;
            manifest::look_at(remote, &sftp, &present).await
        };
        let now = on_host(scope, record, "read", look).await?;
        let drifted = expected.iter().filter(|(path, (_, held))| now.get(*path) != Some(held)).take(MAX_DRIFTED_NAMED);
        let lines: Vec<String> = drifted
            .map(|(path, _)| format!("{path} {}", if now.contains_key(path) { "was changed" } else { "is missing" }))
            .collect();
        let drift = Value::from(lines.join("\n")).secret_if(record.outputs[CopyOutputs::COPIED].is_secret());
        record.outputs.set(CopyOutputs::DRIFT, if lines.is_empty() { Value::Null } else { drift });
        Ok(())
    }

    fn has_delete(&self, record: &Record) -> bool {
        Placement::from_value(&record.inputs).delete_on_destroy && !record.outputs[CopyOutputs::COPIED].is_null()
    }

    fn reads_local_files(&self, _: &Value) -> bool {
        true
    }

    async fn delete(&self, scope: &Scope<'_>, record: &Record) -> Result<()> {
        let (mut ours, machine) = (recorded_manifest(record), machine(record));
        // On a replace, the new copy has just written the same paths.
        ours.retain(|path, _| !scope.services.has_written(&machine, path));
        on_host(scope, record, "delete", async |remote| manifest::remove(remote, &remote.sftp().await?, ours).await)
            .await
    }

    /// Two copies can't own one path.
    fn is_exclusive(&self, record: &Record) -> bool {
        self.has_delete(record)
    }

    /// They hold only paths and digests, without which the copy could delete nothing.
    fn outputs_are_public(&self, record: &Record) -> bool {
        !Placement::from_value(&record.inputs).remote_path.is_secret()
    }
}

impl Copies {
    /// What is to be sent, once that is known.
    fn source(self, inputs: &Value) -> Option<Asset> {
        match self {
            Copies::Asset => AssetSource::from_value(inputs).source.expose().clone(),
            Copies::OneFile => FileSource::from_value(inputs).local_path.map(|path| Asset::file(path, String::new())),
        }
    }

    fn lacks_hash(self, scope: &Scope<'_>, inputs: &Value) -> bool {
        scope.schema.declares(FileSource::LOCAL_HASH) && inputs[FileSource::LOCAL_HASH].is_null()
    }

    /// Makes the host match the source. `previous` is what this resource knew of that host.
    async fn copy(self, scope: &Scope<'_>, record: &mut Record, previous: Manifest, pass: Pass) -> Result<()> {
        record.outputs.take(CopyOutputs::DRIFT);
        if pass == Pass::Preview {
            record.outputs.set(CopyOutputs::COPIED, Value::Unknown);
            return Ok(());
        }
        let once =
            || on_host(scope, record, "copy", async |remote| self.transfer(scope, remote, record, &previous).await);
        // Sending a file again is harmless, so any failure may be retried.
        let manifest = retrying(scope, &scope.read(&record.inputs), |_| true, once).await?;
        // A file that was missing at Check has been made since, and later edits are measured from this.
        if let Some(file) = self.source(&record.inputs).filter(|_| self.lacks_hash(scope, &record.inputs)) {
            record.inputs.set(FileSource::LOCAL_HASH, digest(scope, &file).await.map(Value::from).unwrap_or_default());
        }
        scope.services.note_written(&machine(record), manifest.keys().cloned());
        let is_secret = [AssetSource::SOURCE, Placement::REMOTE_PATH].iter().any(|key| record.inputs[key].is_secret());
        record.outputs.set(CopyOutputs::COPIED, manifest::to_value(&manifest).secret_if(is_secret));
        Ok(())
    }

    async fn transfer(
        self,
        scope: &Scope<'_>,
        remote: Remote<'_>,
        record: &Record,
        previous: &Manifest,
    ) -> Result<Manifest> {
        let placement: Placement = scope.read(&record.inputs);
        let asset = self.source(&record.inputs).ok_or_else(|| error!("there is no source to copy"))?;
        let gathering = async {
            let gathered = remote.stop.run_until_cancelled(gather(scope, &asset)).await;
            gathered.ok_or_else(|| error!("its source was still being fetched"))?
        };
        let (tree, sftp, owner) =
            tokio::try_join!(gathering, remote.sftp(), look_up_owner(remote, placement.owner.as_deref()))?;
        if self == Copies::OneFile && tree.is_folder() {
            bail!("localPath: this is a folder. Use CopyToRemote");
        }
        // Text is made private only where `mode` could open it again.
        let is_secret_text =
            record.inputs[AssetSource::SOURCE].is_secret() && matches!(asset.content, Content::Text(_));
        let private = (is_secret_text && scope.schema.declares(Placement::MODE)).then_some(PRIVATE_MODE);
        let is_hashed_file = scope.setup.terms.assets_are_hashed
            && !asset.is_archive
            && matches!(tree.top(), Some(Item::File { .. }))
            && !matches!(asset.content, Content::Uri(_));
        let transfer = Transfer {
            remote,
            sftp: &sftp,
            mode: placement.mode.map(|mode| mode.0).or(private),
            owner,
            previous,
            known_hash: Some(asset.hash.as_str()).filter(|hash| is_hashed_file && !hash.is_empty()),
        };
        let destination = from_home(placement.remote_path.expose());
        let mut manifest = transfer.run(tree, destination, self == Copies::OneFile).await.map_err(Error::partway)?;

        let mut left = manifest::left_behind(previous, &manifest);
        if placement.prune {
            let unused = left.extract_if(.., |path, _| !manifest::has_anything_in(&manifest, path));
            manifest::remove(remote, &sftp, unused.collect()).await.map_err(Error::partway)?;
        }
        manifest.extend(left);
        Ok(manifest)
    }
}

fn check_allowed(scope: &Scope<'_>) -> Result<(), Mistake> {
    scope
        .policies()
        .iter()
        .try_for_each(Policy::check_file_transfer)
        .map_err(|error: Error| error.at(Placement::REMOTE_PATH))
}

/// A hash that changes when the source does. A URL isn't fetched for it.
async fn digest(scope: &Scope<'_>, asset: &Asset) -> Result<String> {
    match &asset.content {
        Content::Uri(uri) if !uri.starts_with("file://") => Ok(sha256(uri)),
        _ => {
            let tree = gather(scope, asset).await?;
            blocking(move || tree.digest()).await
        }
    }
}

/// A remote path as SFTP takes it: that knows no `~`, and starts relative paths at the home.
fn from_home(path: &str) -> &str {
    match path {
        "~" | "~/" => ".",
        _ => path.strip_prefix("~/").unwrap_or(path),
    }
}

fn recorded_manifest(record: &Record) -> Manifest {
    manifest::parse(CopyOutputs::from_value(&record.outputs).copied.expose())
}

/// Names the machine that a record's files are on.
fn machine(record: &Record) -> String {
    let RemoteAccess { connection, .. } = RemoteAccess::from_value(&record.inputs);
    let (host, bastion) = (&connection.expose().login, &connection.expose().proxy.expose().login);
    format!("{:?} {:?} {:?}", host.host, host.port.known(), bastion.host)
}

/// Runs `work` on the record's host, within its `timeout`, after noting it in the audit log.
async fn on_host<T>(
    scope: &Scope<'_>,
    record: &Record,
    operation: &str,
    work: impl AsyncFnOnce(Remote<'_>) -> Result<T>,
) -> Result<T> {
    check_allowed(scope)?;
    let (access, attempts): (RemoteAccess, Attempts) = (scope.read(&record.inputs), scope.read(&record.inputs));
    let (connection, stop) = (grants::connection(scope, &access)?, CancellationToken::new());
    scope.audit("copy", || {
        let path = Placement::from_value(&record.inputs).remote_path;
        serde_json::json!({"operation": operation, "host": connection.to_string(), "remotePath": path.known()})
    })?;
    let (pool, sudo) = (&scope.services.executor.ssh, *access.sudo.expose());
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
