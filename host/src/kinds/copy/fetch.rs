//! What `remote:CopyFromRemote` does at each step.

use std::path::{Path, PathBuf};

use wasmcmd_sandbox::paths;

use super::claims::Claims;
use super::common::{self, check_allowed, from_home, identity, on_host, recorded_manifest};
use super::exclusions::Exclusions;
use super::files::{self, LocalFiles};
use super::inputs::{CopyOutputs, FetchOutputs, FetchPaths, SyncOptions};
use super::manifest::{self, Manifest};
use super::remote_tree::RemoteTree;
use super::sync::landing::Landing;
use super::sync::transfer::{self, Transfer};
use super::sync::work_list::Modes;
use super::tree::join;
use crate::decide::{Action, ClassifiedChange, Verdict, Visibility};
use crate::exec::ssh::Remote;
use crate::inputs::Observations;
use crate::model::{Change, Context, Declared, Mistake, Result, Value, bail, error, value};
use crate::provider::scope::attempt::retrying;
use crate::provider::scope::grants;
use crate::provider::{Abilities, DeleteTarget, Kind, Machine, Pass, Record, Scope, async_trait};

pub struct Fetches;

struct LocalTarget {
    /// The real path, which the policies allow.
    path: PathBuf,
    /// Whether the user ended it with a slash, to say that it is a folder.
    is_folder: bool,
}

#[async_trait]
impl Kind for Fetches {
    type Inputs = SyncOptions;

    fn abilities(&self, record: &Record) -> Abilities {
        // With a `localPath` the outputs hold only paths and digests, without which it could delete nothing.
        let has_public_outputs = record.outputs[FetchOutputs::CONTENT].is_null() && !has_secret_path(record);
        Abilities { has_public_outputs, ..common::abilities(record) }
    }

    async fn check(&self, scope: &Scope<'_>, inputs: &mut Value) -> Result<(), Mistake> {
        check_allowed(scope)?;
        LocalTarget::of(scope, inputs).map(drop)
    }

    async fn create(&self, scope: &Scope<'_>, _: SyncOptions, record: &mut Record, pass: Pass) -> Result<()> {
        fetch(scope, record, Manifest::new(), pass).await
    }

    async fn update(
        &self,
        scope: &Scope<'_>,
        _: SyncOptions,
        (old, _): (&Record, &Verdict),
        record: &mut Record,
        pass: Pass,
    ) -> Result<()> {
        let is_same_place = old.inputs[FetchPaths::LOCAL_PATH].plain() == record.inputs[FetchPaths::LOCAL_PATH].plain();
        fetch(scope, record, if is_same_place { recorded_manifest(old) } else { Manifest::new() }, pass).await
    }

    async fn read(&self, scope: &Scope<'_>, _: SyncOptions, record: &mut Record) -> Result<()> {
        if record.outputs[CopyOutputs::COPIED].is_null() && record.outputs[FetchOutputs::CONTENT].is_null() {
            return Ok(());
        }
        let lines = on_host(scope, record, "read", async |remote| differences(scope, remote, record).await).await?;
        let is_secret = has_secret_path(record);
        common::set_drift(record, lines, is_secret);
        Ok(())
    }

    async fn delete(&self, scope: &Scope<'_>, _: SyncOptions, record: &Record, pass: Pass) -> Result<()> {
        if pass == Pass::Preview {
            return Ok(());
        }
        let Some(target) = LocalTarget::of(scope, &record.inputs)? else { return Ok(()) };
        let Some(local) = target.open_if_there()? else { return Ok(()) };
        let ours = common::removes_files(record).then(|| recorded_manifest(record));
        common::hide_parts_of_paths(scope, record);
        transfer::undo(
            &scope.log,
            &local,
            (&identity(scope), &target.destination(&local)),
            ours,
            &target.claims(scope, record, false),
        )
        .await
    }

    /// Another `localPath` is another thing. A missing file is fetched again without a refresh, since a new checkout
    /// has the state and not the file.
    fn diff(&self, scope: &Scope<'_>, old: &Record, _inputs: &Value, changes: &mut Vec<ClassifiedChange>) {
        for moved in changes.iter_mut().filter(|each| each.change.path.top() == FetchPaths::LOCAL_PATH) {
            if moved.visibility == Visibility::Ordinary && !moved.change.after.as_ref().is_some_and(Value::has_unknown)
            {
                moved.default = Action::Replace;
            }
        }
        let Ok(Some(target)) = LocalTarget::of(scope, &old.inputs) else { return };
        let missing = common::expected(old).into_keys().filter(|path| target.whole(path).symlink_metadata().is_err());
        if let Some(path) = missing.min()
            && !old.has_drifted()
        {
            let after = Some(Value::from(format!("{path} is missing")).secret_if(has_secret_path(old)));
            let change = Change { path: value::Path::of(Observations::OBSERVED), before: None, after };
            changes.push(ClassifiedChange::update(change));
        }
    }

    fn delete_target(&self, scope: &Scope<'_>, record: &Record) -> DeleteTarget {
        let target = LocalTarget::of(scope, &record.inputs).ok().flatten();
        let whole = |path: String| Some(target.as_ref()?.whole(&path).to_string_lossy().into_owned());
        let paths = common::expected(record).into_keys().filter_map(whole).collect();
        DeleteTarget { paths: Some(paths), is_local: true, ..DeleteTarget::default() }
    }
}

impl LocalTarget {
    /// The `localPath` of these inputs, if they have one.
    fn of(scope: &Scope<'_>, inputs: &Value) -> Result<Option<LocalTarget>, Mistake> {
        let Some(given) = FetchPaths::from_value(inputs).local_path.expose().clone() else { return Ok(None) };
        if given.is_empty() {
            return Err(Mistake::at(
                FetchPaths::LOCAL_PATH,
                "this is empty. Give a path, or leave it out to get `content`",
            ));
        }
        let path = grants::writable(scope, given.as_ref()).map_err(|error| error.at(FetchPaths::LOCAL_PATH))?;
        // An earlier fetch may have brought such a link, and its host then chose where this one writes.
        let project = scope.project();
        let typed = paths::absolute(scope.project(), given.as_ref());
        let inside = paths::resolve(&typed).links.into_iter().find(|link| link.starts_with(project));
        if let Some(link) = inside.or(Some(typed.components().collect()).filter(|typed: &PathBuf| typed.is_symlink())) {
            let fix =
                format!("{} is a link, which a fetch doesn't follow. Remove it, or name its target", link.display());
            return Err(Mistake::at(FetchPaths::LOCAL_PATH, fix));
        }
        Ok(Some(LocalTarget { path, is_folder: given.ends_with('/') }))
    }

    /// The folder that holds it, from which the paths in `copied` start.
    fn parent(&self) -> &Path {
        self.path.parent().unwrap_or(&self.path)
    }

    fn whole(&self, path: &str) -> PathBuf {
        self.parent().join(path)
    }

    fn claims<'a>(&self, scope: &'a Scope<'a>, record: &'a Record, is_update: bool) -> Claims<'a> {
        Claims { scope, record, machine: Machine::default(), base: self.parent().to_string_lossy().into(), is_update }
    }

    fn open_if_there(&self) -> Result<Option<LocalFiles>> {
        self.parent().is_dir().then(|| LocalFiles::at(&self.path)).transpose()
    }

    fn destination(&self, local: &LocalFiles) -> String {
        format!("{}{}", local.top(), if self.is_folder { "/" } else { "" })
    }

    /// Where `source` itself lands, as a path of `copied`.
    fn top(&self, source: &RemoteTree<'_>) -> String {
        let own = self.path.file_name().unwrap_or_default().to_string_lossy();
        let goes_inside = !source.is_folder() && (self.is_folder || self.path.is_dir());
        join(&own, if goes_inside { source.name().unwrap_or_default() } else { "" })
    }
}

fn has_secret_path(record: &Record) -> bool {
    [FetchPaths::REMOTE_PATH, FetchPaths::LOCAL_PATH].iter().any(|key| record.inputs[key].is_secret())
}

fn source_path(record: &Record) -> String {
    from_home(FetchPaths::from_value(&record.inputs).remote_path.expose()).into()
}

/// Fetches, and sets the outputs. `previous` is what this resource has at `localPath`.
async fn fetch(scope: &Scope<'_>, record: &mut Record, previous: Manifest, pass: Pass) -> Result<()> {
    record.outputs = Value::empty_map();
    let has_path = !record.inputs[FetchPaths::LOCAL_PATH].is_null();
    let output = if has_path { CopyOutputs::COPIED } else { FetchOutputs::CONTENT };
    if pass == Pass::Preview {
        record.outputs.set(output, Value::Unknown);
        return Ok(());
    }
    let once = || on_host(scope, record, "fetch", async |remote| fetch_once(scope, remote, record, &previous).await);
    // Fetching a file again is harmless, so any failure may be retried.
    let fetched = retrying(scope, &scope.read(&record.inputs), |_| true, once).await?;
    // What is fetched is often a key, and the hash of a short one gives it away.
    record.outputs.set(output, fetched.into_secret());
    Ok(())
}

/// One attempt at a fetch. Returns `copied`, or `content` where there is no `localPath`.
async fn fetch_once(scope: &Scope<'_>, remote: Remote<'_>, record: &Record, previous: &Manifest) -> Result<Value> {
    let target = LocalTarget::of(scope, &record.inputs)?;
    let path = source_path(record);
    let host = files::of_host(remote).await?;
    let source = RemoteTree::find(&*host, &path).await?;
    let source = source.ok_or_else(|| error!("remotePath: {path} doesn't exist on {}", remote.connection))?;
    let Some(target) = &target else { return source.content().await.map(Value::from) };
    let manifest = write(scope, remote, source, target, record, previous.clone()).await?;
    Ok(manifest::to_value(&manifest))
}

/// Makes `target` match `source`. Nothing is written until all has been fetched.
async fn write(
    scope: &Scope<'_>,
    remote: Remote<'_>,
    mut source: RemoteTree<'_>,
    target: &LocalTarget,
    record: &Record,
    previous: Manifest,
) -> Result<Manifest> {
    let sync_options: SyncOptions = scope.read(&record.inputs);
    for path in source.list(&Exclusions::of(&record.inputs)).await? {
        scope.log.warn(format!("{path} is not a file, a folder or a link, so it is left out"));
    }
    let top = target.top(&source);
    let held_back = grants::never_read(scope, &[]);
    let landed: Vec<PathBuf> = source.paths_from(&top).iter().map(|path| target.whole(path)).collect();
    if let Some(path) = landed.iter().find(|path| paths::is_within(path, &held_back)) {
        bail!(
            "localPath: the host has a file that would become {}, which is wasmcmd's own or held back by a policy's \
             `sandbox.deny`. Fetch to a folder of its own",
            path.display()
        );
    }
    let control_files = grants::control_files(scope);
    let is_unasked =
        |path: &&PathBuf| control_files.holding(path).is_some_and(|held| !target.path.starts_with(held.path));
    if let Some(path) = landed.iter().find(is_unasked) {
        bail!(
            "localPath: the host has a file that would become {}, which says what to run. Fetch to a folder of its own, \
             or name that very path",
            path.display()
        );
    }
    std::fs::create_dir_all(target.parent()).context(|| format!("can't make {}", target.parent().display()))?;
    let local = LocalFiles::at(&target.path)?;
    let mut tree = source.fetch(remote, &local, &top).await?;
    tree.prepare_modes(sync_options.mode.map(|mode| mode.0));
    let destination = &target.destination(&local);
    let transfer = Transfer {
        remote,
        files: &local,
        claims: target.claims(scope, record, true),
        identity: &identity(scope),
        destination,
        last_destination: destination,
        landing: Landing::Mirror,
        owner: None,
        prune: sync_options.prune,
        excluded: Exclusions::of(&record.inputs),
        modes: if sync_options.mode.is_some() { Modes::Given } else { Modes::Inherited },
        known_hash: None,
    };
    transfer.run(tree, previous).await
}

/// A line for each thing that has changed since the fetch, on the host or here.
async fn differences(scope: &Scope<'_>, remote: Remote<'_>, record: &Record) -> Result<Vec<String>> {
    let host = files::of_host(remote).await?;
    let path = source_path(record);
    let Some(mut source) = RemoteTree::find(&*host, &path).await? else {
        return Ok(vec![format!("{path} is missing on the host")]);
    };
    let Some(target) = LocalTarget::of(scope, &record.inputs)? else {
        let now = source.content().await?;
        let then = FetchOutputs::from_value(&record.outputs).content;
        let is_changed = record.outputs.forgotten_variable().is_none() && *then.expose() != now;
        return Ok(Vec::from_iter(is_changed.then(|| format!("{path} was changed on the host"))));
    };
    source.list(&Exclusions::of(&record.inputs)).await?;
    let mode = SyncOptions::from_value(&record.inputs).mode.map(|mode| mode.0);
    let now = source.contents_at(&target.top(&source), mode).await?;
    let then = common::expected(record);
    let top = target.top(&source);
    let changed = now.iter().filter(|(path, held)| !then.get(*path).is_some_and(|then| then.has_source_of(held))).map(
        |(path, _)| format!("{path} {} on the host", if then.contains_key(path) { "was changed" } else { "is new" }),
    );
    let gone = then.keys().filter(|path| path.starts_with(&top) && !now.contains_key(*path));
    let mut lines: Vec<String> = changed.chain(gone.map(|path| format!("{path} is missing on the host"))).collect();
    match target.open_if_there()? {
        Some(local) => lines.extend(common::differences(&local, record).await?),
        None => lines.push(format!("{top} is missing")),
    }
    Ok(lines)
}
