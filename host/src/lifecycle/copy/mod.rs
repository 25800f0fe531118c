//! The steps of `CopyToRemote` and `CopyFile`.

mod manifest;
mod source;
mod transfer;

use tokio_util::sync::CancellationToken;

use self::manifest::{Held, Manifest, Standing};
use self::transfer::Transfer;
use super::Resource;
use super::attempt::Failed;
use crate::background::blocking;
use crate::error::{Error, Failure, Result, bail, error};
use crate::exec::ssh::{Connection, Remote, quote};
use crate::report::lock;
use crate::schema::resources::{Kind, parse_mode};
use crate::value::{Asset, Content, Value};

const MAX_DRIFTED_NAMED: usize = 20;

fn source_of(inputs: &Value) -> Option<Asset> {
    inputs["localPath"]
        .to_text()
        .map(|path| Asset::file(path, String::new()))
        .or_else(|| inputs["source"].as_asset().cloned())
}

/// Which machine's files these are.
fn machine(record: &Value) -> String {
    let (connection, spell) =
        (&record["connection"], |value: &Value| value.to_json(crate::value::Secrecy::Reveal).to_string());
    [&connection["host"], &connection["port"], &connection["proxy"]["host"]].map(spell).join(" ")
}

impl Resource<'_> {
    pub(super) async fn check_copy(&self, inputs: &mut Value) -> Result<(), Failure> {
        let key = if self.kind() == Kind::CopyFile { "localPath" } else { "source" };
        let Some(mut asset) = source_of(inputs) else { return Ok(()) };
        let fail = |cause: Error| Failure::at(key, cause);
        self.check_source(&asset).map_err(fail)?;
        if !asset.hash.is_empty() || !self.is_native() {
            return Ok(());
        }
        let digest = match (&asset.content, self.kind()) {
            (Content::Uri(uri), _) if !uri.starts_with("file://") => Ok(crate::digest::sha256(uri)),
            _ => async { self.gather(&asset).await.map(|source| blocking(move || source.digest()))?.await }.await,
        };
        match self.kind() {
            // The file may be made by a resource that hasn't run yet.
            Kind::CopyFile => inputs.set("localHash", digest.map(Value::from).unwrap_or_default()),
            _ => {
                asset.hash = digest.map_err(fail)?;
                inputs.set("source", Value::from(asset).secret_if(inputs["source"].is_secret()));
            }
        }
        Ok(())
    }

    /// Runs `work` on the record's host, within its `timeout`.
    async fn on_host<T>(
        &self,
        record: &Value,
        operation: &str,
        work: impl AsyncFnOnce(Remote<'_>) -> Result<T>,
    ) -> Result<T> {
        let (connection, stop): (Connection, _) = (self.connection(record)?, CancellationToken::new());
        self.audit("copy", || {
            serde_json::json!({
                "operation": operation,
                "host": connection.to_string(),
                "remotePath": record["remotePath"].as_str(),
            })
        })?;
        let remote = Remote {
            pool: &self.host.executor.ssh,
            connection: &connection,
            sudo: record["sudo"].is_true(),
            stop: &stop,
            log: &self.log,
        };
        match self.within_limits(record, &stop, work(remote)).await {
            (Err(cause), Some(why)) => bail!("the copy {why}: {cause}"),
            (done, _) => done,
        }
    }

    pub(super) async fn copy(&self, mut record: Value, old: &Value, preview: bool) -> Result<Value> {
        record.take("drift");
        if preview {
            record.set("copied", if self.is_native() { Value::Unknown } else { Value::Null });
            return Ok(record);
        }
        let previous =
            if machine(old) == machine(&record) { manifest::from_value(&old["copied"]) } else { Manifest::new() };
        // Sending a file again is harmless, so any failure may be retried.
        let attempt = || async {
            let copied =
                self.on_host(&record, "copy", async |remote| self.transfer(remote, &record, &previous).await).await;
            copied.map_err(|error| Failed { error, may_retry: true, exit_code: None })
        };
        let manifest = self.retrying(&record, attempt).await?;
        lock(&self.host.copied).extend(manifest.keys().map(|path| (machine(&record), path.clone())));
        if self.is_native() {
            record.set(
                "copied",
                manifest::to_value(&manifest)
                    .secret_if(record["source"].is_secret() || record["remotePath"].is_secret()),
            );
        }
        Ok(record)
    }

    async fn transfer(&self, remote: Remote<'_>, record: &Value, previous: &Manifest) -> Result<Manifest> {
        let asset = source_of(record).ok_or_else(|| error!("there is no source to copy"))?;
        let (source, sftp, owner) =
            tokio::try_join!(self.gather(&asset), remote.sftp(), look_up_owner(remote, record["owner"].as_str()))?;
        let exact = self.kind() == Kind::CopyFile;
        if exact && source.items.len() + usize::from(matches!(source.items.get(""), Some(source::Item::Folder(_)))) > 1
        {
            bail!("localPath: this is a folder. Use CopyToRemote");
        }
        let destination = record["remotePath"].as_str().unwrap_or_default();
        let destination = destination
            .strip_prefix("~/")
            .filter(|rest| !rest.is_empty())
            .unwrap_or(if ["~", "~/"].contains(&destination) { "." } else { destination });
        // Text that is secret has no mode of its own, and must not be readable by all.
        let mode = parse_mode(&record["mode"])
            .or((self.is_native() && record["source"].is_secret() && matches!(asset.content, Content::Text(_)))
                .then_some(0o600));
        let is_hashed_file = self.setup.assets_are_hashed
            && !asset.is_archive
            && matches!(source.items.get(""), Some(source::Item::File { .. }))
            && !matches!(asset.content, Content::Uri(_));
        let known_hash = Some(asset.hash.as_str()).filter(|hash| is_hashed_file && !hash.is_empty());
        let mut manifest =
            Transfer { remote, sftp: &sftp, mode, owner, previous, known_hash }.run(source, destination, exact).await?;

        let beneath_link = |path: &str| {
            path.match_indices('/').any(|(at, _)| matches!(manifest.get(&path[..at]), Some((_, Held::Link(_)))))
        };
        let gone = previous.iter().filter(|(path, (standing, _))| {
            !manifest.contains_key(*path) && *standing != Standing::Found && !beneath_link(path)
        });
        let mut gone: Manifest = gone.map(|(path, (_, held))| (path.clone(), (Standing::Left, held.clone()))).collect();
        if record["prune"].is_true() {
            let in_use = |folder: &String| {
                manifest
                    .range(format!("{folder}/")..)
                    .next()
                    .is_some_and(|(path, _)| path.starts_with(&format!("{folder}/")))
            };
            manifest::remove(remote, &sftp, gone.extract_if(.., |path, _| !in_use(path)).collect()).await?;
        }
        manifest.extend(gone);
        Ok(manifest)
    }

    pub(super) async fn read_copy(&self, record: &Value) -> Result<Value> {
        let mut expected = manifest::from_value(&record["copied"]);
        expected.retain(|_, (standing, _)| *standing != Standing::Left);
        if expected.is_empty() {
            return Ok(record.clone());
        }
        let now = self.on_host(record, "read", async |remote| {
            let sftp = remote.sftp().await?;
            manifest::look_at(remote, &sftp, &manifest::stat_all(&sftp, expected.keys().cloned().collect()).await?)
                .await
        });
        let now = now.await?;
        let drifted = expected.iter().filter(|(path, (_, held))| now.get(*path) != Some(held)).take(MAX_DRIFTED_NAMED);
        let lines: Vec<String> = drifted
            .map(|(path, _)| format!("{path} {}", if now.contains_key(path) { "was changed" } else { "is missing" }))
            .collect();
        let mut record = record.clone();
        record.set(
            "drift",
            if lines.is_empty() {
                Value::Null
            } else {
                Value::from(lines.join("\n")).secret_if(record["copied"].is_secret())
            },
        );
        Ok(record)
    }

    pub(super) async fn delete_copy(&self, record: &Value) -> Result<()> {
        let mut ours = manifest::from_value(&record["copied"]);
        // On a replace, the new copy has just written the same paths.
        ours.retain(|path, _| !lock(&self.host.copied).contains(&(machine(record), path.clone())));
        self.on_host(record, "delete", async |remote| manifest::remove(remote, &remote.sftp().await?, ours).await).await
    }
}

async fn look_up_owner(remote: Remote<'_>, owner: Option<&str>) -> Result<Option<(u32, u32)>> {
    let Some(owner) = owner else { return Ok(None) };
    let (user, group) = owner.split_once(':').map_or((owner, None), |(user, group)| (user, Some(group)));
    let or_number =
        |name: &str, query: String| if name.parse::<u32>().is_ok() { format!("echo {name}") } else { query };
    let group_query = group.map_or(format!("id -g -- {}", quote(user)), |group| {
        or_number(group, format!("getent group {} | cut -d: -f3", quote(group)))
    });
    let printed =
        remote.ask(&format!("{}; {group_query}", or_number(user, format!("id -u -- {}", quote(user))))).await?;
    match printed.lines().filter_map(|id| id.parse().ok()).collect::<Vec<u32>>()[..] {
        [user, group] => Ok(Some((user, group))),
        _ => bail!("owner: the host has no `{owner}`. Create it first, or give numbers as in 1000:1000"),
    }
}
