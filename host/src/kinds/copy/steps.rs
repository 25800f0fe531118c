//! What a copy to a host does at each step.

use super::claims::Claims;
use super::common::{self, check_allowed, from_home, identity, on_host, recorded_manifest};
use super::exclusions::Exclusions;
use super::files::{self, look_up_owner};
use super::gather::{check_asset, gather, gather_local, is_missing};
use super::inputs::{AssetSource, CopyOutputs, FileSource, Placement, SyncOptions};
use super::manifest::{self, Manifest, Ownership};
use super::sync::landing::Landing;
use super::sync::transfer::{self, Transfer};
use super::sync::work_list::Modes;
use super::tree::Item;
use crate::decide::Verdict;
use crate::exec::ssh::Remote;
use crate::model::digest::sha256;
use crate::model::{Asset, Content, Declared, Mistake, Result, Value, bail, error, value};
use crate::provider::identify::machine;
use crate::provider::scope::attempt::retrying;
use crate::provider::{Abilities, DeleteTarget, Kind, Pass, Record, Scope, async_trait};
use crate::support::background::blocking;

/// The mode of secret text, which has none of its own and must not be readable by all.
const PRIVATE_MODE: u32 = 0o600;

#[derive(Clone, Copy, PartialEq)]
pub enum Copies {
    /// `CopyToRemote`: an asset or an archive, by `cp`'s rules.
    Asset,
    /// `CopyFile`: one file, to exactly the path given, and no parent folders made.
    OneFile,
}

#[async_trait]
impl Kind for Copies {
    type Inputs = SyncOptions;

    fn abilities(&self, record: &Record) -> Abilities {
        // The outputs hold only paths and digests, without which the copy could delete nothing.
        let has_public_outputs = !record.inputs[Placement::REMOTE_PATH].is_secret();
        Abilities { has_public_outputs, reads_local_files: true, ..common::abilities(record) }
    }

    async fn check(&self, scope: &Scope<'_>, inputs: &mut Value) -> Result<(), Mistake> {
        check_allowed(scope)?;
        let key = if *self == Copies::OneFile { FileSource::LOCAL_PATH } else { AssetSource::SOURCE };
        let Some(asset) = self.source(inputs) else { return Ok(()) };
        check_asset(scope, &asset).map_err(|error| error.at(key))?;
        if scope.schema.declares(AssetSource::LAYOUT_HASH) {
            inputs.set(AssetSource::LAYOUT_HASH, layout_hash(scope, &asset, inputs).await);
        }
        let excluded = Exclusions::of(inputs);
        // An engine's hash of a folder counts what is left out too.
        let is_overcounted = asset.is_archive && matches!(asset.content, Content::Path(_)) && !excluded.is_empty();
        match self {
            // A failure is no mistake: the file may be made by a resource that hasn't run yet.
            Copies::OneFile if scope.schema.declares(FileSource::LOCAL_HASH) => {
                inputs.set(
                    FileSource::LOCAL_HASH,
                    digest(scope, &asset, excluded).await.map(Value::from).unwrap_or_default(),
                );
            }
            Copies::Asset if scope.files_may_come && is_missing(scope, &asset) => inputs.set(key, Value::Unknown),
            Copies::Asset if asset.hash.is_empty() || is_overcounted => {
                let hash = digest(scope, &asset, excluded).await.map_err(|error| error.at(key))?;
                let is_secret = inputs[key].is_secret();
                inputs.set(key, Value::from(Asset { hash, ..asset }).secret_if(is_secret));
            }
            _ => {}
        }
        Ok(())
    }

    async fn create(&self, scope: &Scope<'_>, _: SyncOptions, record: &mut Record, pass: Pass) -> Result<()> {
        self.copy(scope, record, None, pass).await
    }

    async fn update(
        &self,
        scope: &Scope<'_>,
        options: SyncOptions,
        (old, _): (&Record, &Verdict),
        record: &mut Record,
        pass: Pass,
    ) -> Result<()> {
        let [was, is] = [old, &*record].map(|side| machine(scope, &side.inputs));
        // A path that isn't whole starts at its user's home.
        let is_same_home = was.has_user_of(&is) || destination(old).starts_with('/');
        self.copy(scope, record, (was.has_address_of(&is) && is_same_home).then_some(old), pass).await?;
        if pass == Pass::Real
            && was.has_address_of(&is)
            && !is_same_home
            && (options.prune || options.delete_on_destroy)
        {
            // The new copy is complete, and failing now would lose the record of it.
            if let Err(cause) = undo(scope, old, Some(recorded_manifest(old)), true).await {
                scope.log.warn(format!("the files that the earlier user copied are left in that user's home: {cause}"));
            }
        }
        Ok(())
    }

    async fn read(&self, scope: &Scope<'_>, _: SyncOptions, record: &mut Record) -> Result<()> {
        let expected = common::expected(record);
        if expected.is_empty() {
            return Ok(());
        }
        let look = async |remote: Remote<'_>| common::differences(&*files::of_host(remote).await?, record).await;
        let lines = on_host(scope, record, "read", look).await?;
        let is_secret = record.outputs[CopyOutputs::COPIED].is_secret();
        common::set_drift(record, lines, is_secret);
        Ok(())
    }

    async fn delete(&self, scope: &Scope<'_>, _: SyncOptions, record: &Record, pass: Pass) -> Result<()> {
        if pass == Pass::Preview {
            return Ok(());
        }
        let ours = common::removes_files(record).then(|| recorded_manifest(record));
        let is_only_tidying = ours.is_none();
        match undo(scope, record, ours, false).await {
            Err(cause) if is_only_tidying => {
                scope.log.warn(format!("its last copy was cut off, and `.wasmcmd-*` files may be left: {cause}"));
                Ok(())
            }
            done => done,
        }
    }

    fn delete_target(&self, _: &Scope<'_>, record: &Record) -> DeleteTarget {
        DeleteTarget { paths: Some(common::expected(record).into_keys().collect()), ..DeleteTarget::default() }
    }
}

impl Copies {
    fn source(self, inputs: &Value) -> Option<Asset> {
        match self {
            Copies::Asset => AssetSource::from_value(inputs).source.expose().clone(),
            Copies::OneFile => FileSource::from_value(inputs).local_path.map(|path| Asset::file(path, String::new())),
        }
    }

    fn lacks_hash(self, scope: &Scope<'_>, inputs: &Value) -> bool {
        scope.schema.declares(FileSource::LOCAL_HASH) && inputs[FileSource::LOCAL_HASH].is_null()
    }

    /// Makes the host match the source. `old` is its last record, if that was for the same host.
    async fn copy(self, scope: &Scope<'_>, record: &mut Record, old: Option<&Record>, pass: Pass) -> Result<()> {
        record.outputs.take(CopyOutputs::DRIFT);
        if pass == Pass::Preview {
            // A repair of drift puts back just what is recorded, so what depends on that doesn't change.
            let is_local = self.source(&record.inputs).is_some_and(|asset| !matches!(asset.content, Content::Uri(_)));
            let is_repair = |old: &&Record| {
                let is_all_put = recorded_manifest(old).values().all(|(ownership, _)| *ownership != Ownership::Found);
                let is_unedited = value::changes(&old.inputs, &record.inputs).is_empty();
                is_local && is_all_put && is_unedited && old.has_drifted() && old.private.interrupted.is_none()
            };
            let copied = old.filter(is_repair).map_or(Value::Unknown, |old| old.outputs[CopyOutputs::COPIED].clone());
            record.outputs.set(CopyOutputs::COPIED, copied);
            return Ok(());
        }
        let once = || on_host(scope, record, "copy", async |remote| self.transfer(scope, remote, record, old).await);
        // Sending a file again is harmless, so any failure may be retried.
        let manifest = retrying(scope, &scope.read(&record.inputs), |_| true, once).await?;
        // A file that was missing at Check has been made since, and later edits are measured from this.
        if self.lacks_hash(scope, &record.inputs)
            && let Some(file) = self.source(&record.inputs)
        {
            record.inputs.set(
                FileSource::LOCAL_HASH,
                digest(scope, &file, Exclusions::default()).await.map(Value::from).unwrap_or_default(),
            );
        }
        let is_secret = [AssetSource::SOURCE, Placement::REMOTE_PATH].iter().any(|key| record.inputs[key].is_secret());
        record.outputs.set(CopyOutputs::COPIED, manifest::to_value(&manifest).secret_if(is_secret));
        Ok(())
    }

    async fn transfer(
        self,
        scope: &Scope<'_>,
        remote: Remote<'_>,
        record: &Record,
        old: Option<&Record>,
    ) -> Result<Manifest> {
        let placement: Placement = scope.read(&record.inputs);
        let sync_options: SyncOptions = scope.read(&record.inputs);
        let asset = self.source(&record.inputs).ok_or_else(|| error!("there is no source to copy"))?;
        let gathering = async {
            let gathered = remote.stop.run_until_cancelled(gather(scope, &asset, Exclusions::of(&record.inputs))).await;
            gathered.ok_or_else(|| error!("its source was still being fetched"))?
        };
        let (mut tree, files, owner) =
            tokio::try_join!(gathering, files::of_host(remote), look_up_owner(remote, placement.owner.as_deref()))?;
        if self == Copies::OneFile && tree.is_folder() {
            bail!("localPath: this is a folder. Use CopyToRemote");
        }
        // Text is made private only where `mode` could open it again.
        let is_secret_text =
            record.inputs[AssetSource::SOURCE].is_secret() && matches!(asset.content, Content::Text(_));
        let private = (is_secret_text && scope.schema.declares(SyncOptions::MODE)).then_some(PRIVATE_MODE);
        tree.prepare_modes(sync_options.mode.map(|mode| mode.0).or(private));
        let is_hashed_file = scope.options.assets_are_hashed
            && !asset.is_archive
            && matches!(tree.top(), Some(Item::File { .. }))
            && !matches!(asset.content, Content::Uri(_));
        let transfer = Transfer {
            remote,
            files: &*files,
            claims: claims(scope, record, true),
            identity: &identity(scope),
            destination: &destination(record),
            last_destination: &destination(old.unwrap_or(record)),
            landing: if self == Copies::OneFile { Landing::Exact } else { Landing::LikeCp },
            owner,
            prune: sync_options.prune,
            excluded: Exclusions::of(&record.inputs),
            modes: match sync_options.mode {
                _ if scope.options.copies_in_place => Modes::InPlace,
                Some(_) => Modes::Given,
                None => Modes::Inherited,
            },
            known_hash: Some(asset.hash.as_str()).filter(|hash| is_hashed_file && !hash.is_empty()),
        };
        transfer.run(tree, old.map(recorded_manifest).unwrap_or_default()).await
    }
}

/// Removes what a cut copy of `record` left on its host, and with `ours` the copy too.
async fn undo(scope: &Scope<'_>, record: &Record, ours: Option<Manifest>, is_update: bool) -> Result<()> {
    let place = (&identity(scope)[..], &destination(record)[..]);
    let work = async |remote: Remote<'_>| {
        let files = files::of_host(remote).await?;
        transfer::undo(&scope.log, &*files, place, ours, &claims(scope, record, is_update)).await
    };
    on_host(scope, record, "delete", work).await
}

/// To be called once logged in, so that the host's key is known.
fn claims<'a>(scope: &'a Scope<'a>, record: &'a Record, is_update: bool) -> Claims<'a> {
    Claims { scope, record, machine: machine(scope, &record.inputs), base: String::new(), is_update }
}

fn destination(record: &Record) -> String {
    from_home(Placement::from_value(&record.inputs).remote_path.expose()).into()
}

/// The input `layoutHash`, or null if the source has no local part that can be read.
async fn layout_hash(scope: &Scope<'_>, asset: &Asset, inputs: &Value) -> Value {
    let Ok(Some(mut tree)) = gather_local(scope, asset, Exclusions::of(inputs)).await else { return Value::Null };
    // With `mode`, the files' own don't reach the host.
    tree.set_modes(SyncOptions::from_value(inputs).mode.map(|_| 0));
    tree.layout_digest().into()
}

/// A hash that changes when the source does. A URL isn't fetched for it.
async fn digest(scope: &Scope<'_>, asset: &Asset, excluded: Exclusions) -> Result<String> {
    match &asset.content {
        Content::Uri(uri) if !uri.starts_with("file://") => Ok(sha256(uri)),
        _ => {
            let tree = gather(scope, asset, excluded).await?;
            blocking(move || tree.digest()).await
        }
    }
}
