//! Makes a destination match a source, writing only what differs.

use std::collections::BTreeSet;
use std::path::Path;

use super::journal::Journal;
use super::landing::{self, Landing};
use super::removal;
use super::work_list::{Modes, Wanted, WorkList, hash_files};
use crate::exec::ssh::{FileOwner, Remote};
use crate::kinds::copy::claims::Claims;
use crate::kinds::copy::exclusions::Exclusions;
use crate::kinds::copy::files::{Batch, Files};
use crate::kinds::copy::manifest::{self, EntryContent, Manifest, Ownership, USUAL_FOLDER, is_own};
use crate::kinds::copy::progress::Progress;
use crate::kinds::copy::tree::{Item, Tree, folders_up_from, is_beneath, join};
use crate::model::schema::units::show_size;
use crate::model::{Error, Result, bail};
use crate::output::Log;

/// One attempt to bring a destination up to date.
pub struct Transfer<'a> {
    /// The host at either end of it, with the log and the stop.
    pub remote: Remote<'a>,
    pub files: &'a dyn Files,
    /// What the deployment's copies need there.
    pub claims: Claims<'a>,
    /// Tells this resource from others.
    pub identity: &'a str,
    pub destination: &'a str,
    pub last_destination: &'a str,
    /// What the destination means.
    pub landing: Landing,
    pub owner: Option<FileOwner>,
    pub prune: bool,
    /// What is left out of the source, and so is not pruned.
    pub excluded: Exclusions,
    pub modes: Modes,
    /// The SHA-256 of a source that is one file. It is recorded, but never a reason to send nothing.
    pub known_hash: Option<&'a str>,
}

impl Transfer<'_> {
    /// Writes `source`, and returns what is there now. `previous` is what this resource knew of that machine.
    pub async fn run(&self, source: Tree, previous: Manifest) -> Result<Manifest> {
        let again = (self.prune && !previous.is_empty()).then(|| source.clone());
        let (manifest, has_pruned) = self.run_once(source, previous).await?;
        let (Some(source), true) = (again, has_pruned) else { return Ok(manifest) };
        // Two paths can name one file, as where case is ignored. What went under its old name is put back.
        let wanted = manifest.iter().filter(|(_, (ownership, _))| *ownership != Ownership::Left);
        let wanted: Vec<String> = wanted.map(|(path, _)| path.clone()).collect();
        if self.files.look(&wanted, false).await.map_err(Error::partway)?.len() == wanted.len() {
            return Ok(manifest);
        }
        Ok(self.run_once(source, manifest).await.map_err(Error::partway)?.0)
    }

    /// Also returns whether anything was pruned.
    async fn run_once(&self, source: Tree, mut previous: Manifest) -> Result<(Manifest, bool)> {
        let find = |destination| Journal::find(self.files, self.identity, destination, source.name.as_deref());
        let mut journals = vec![find(self.destination).await?];
        if self.last_destination != self.destination {
            journals.push(find(self.last_destination).await?);
        }
        for journal in &journals {
            journal.recover(&mut previous).await?;
        }
        self.follow_respelling(&mut previous).await?;
        let surroundings = &journals[0].surroundings.clone();
        let (top, items) = landing::place(source, (self.destination, self.landing), surroundings, &previous)?;
        self.claims.add(items.keys())?;
        let goal = Wanted {
            items: &items,
            surroundings,
            previous: &previous,
            owner: self.owner,
            prune: self.prune,
            modes: self.modes,
        };
        // A link that leads nowhere looks missing here. A file replaces it, and making a folder there fails.
        let is_all_new = folders_up_from(self.destination).next().is_some_and(|own| !surroundings.contains_key(own));
        let work = WorkList::of(self.files, &goal, is_all_new).await?;

        let manifest = self.carry_out(&goal, work, &mut journals[0]).await.map_err(Error::partway)?;
        let done = self.prune_stale(&top, manifest, &previous).await.map_err(Error::partway)?;
        for journal in journals {
            // The copy is complete, and failing now would lose the record of it.
            if let Err(cause) = journal.discard().await {
                self.remote.log.warn(format!("the copy's journal is left for its next update to clear: {cause}"));
            }
        }
        Ok(done)
    }

    /// If the destination is the last one under another name, as `~/site` is `/home/me/site`, gives its files their
    /// new paths in `previous`.
    async fn follow_respelling(&self, previous: &mut Manifest) -> Result<()> {
        let [old, new] =
            [self.last_destination, self.destination].map(|path| folders_up_from(path).next().unwrap_or(path));
        if old == new {
            return Ok(());
        }
        let (was, is) = tokio::try_join!(self.files.real_path(old), self.files.real_path(new))?;
        if was.is_some() && was == is {
            let is_moved = |path: &String, (_, held): &mut (Ownership, EntryContent)| {
                is_beneath(path, old) || (path == old && !held.is_folder())
            };
            let moved: Manifest = previous.extract_if(.., is_moved).collect();
            let renamed = |path: String| join(new, path[old.len()..].trim_start_matches('/'));
            previous.extend(moved.into_iter().map(|(path, entry)| (renamed(path), entry)));
        }
        Ok(())
    }

    /// Takes the steps, and returns the source's part of the manifest.
    async fn carry_out(&self, goal: &Wanted<'_>, work: WorkList, journal: &mut Journal<'_>) -> Result<Manifest> {
        let files = self.files;
        let intents = work.intents();
        let tag = journal.tag.clone();
        let unhashed =
            goal.items.iter().filter(|(path, _)| self.known_hash.is_none() && !work.hashes.contains_key(*path));
        let hashing = hash_files(unhashed.collect::<Vec<_>>().into_iter());
        let made: BTreeSet<String> = intents.keys().cloned().collect();
        if !intents.is_empty()
            && let Some(path) = journal.note(intents).await?
            && work.to_put.iter().any(|(_, item)| matches!(item, Item::Link(_)))
        {
            files.try_links(&tag, &path).await?;
        }
        files.remove(&work.files_to_remove, &work.folders_to_remove).await?;
        files.make_folders(&work.folders_to_make).await?;

        let needs_modes = self.modes == Modes::Given;
        let first_file = work.to_put.iter().find(|(_, item)| matches!(item, Item::File { .. })).map(|(path, _)| path);
        if let Some(path) = first_file.or(work.access_to_set.first().map(|(path, _)| path))
            && needs_modes
            && !files.keeps_modes(&tag, path).await
        {
            bail!("mode: this server doesn't keep the modes of files, so nothing was copied. Leave `mode` out");
        }
        let count = work.to_put.len();
        let len = work.to_put.iter().map(|(_, item)| item.len()).sum();
        let verb = if self.landing == Landing::Mirror { "fetched" } else { "sent" };
        let progress = &Progress::new(self.remote, verb, len);
        let putting = async {
            let batch = Batch {
                tag: &tag,
                items: work.to_put,
                owner: self.owner,
                kept_owners: work.kept_owners,
                is_in_place: self.modes == Modes::InPlace,
                needs_modes,
                progress,
            };
            if count > 0 { files.put(batch).await } else { Ok(()) }
        };
        let setting = async {
            let set = files.set_access(&work.access_to_set, self.owner).await;
            let may_do_without = set.is_err() && !needs_modes && self.owner.is_none();
            if may_do_without && !files.keeps_modes(&tag, &work.access_to_set[0].0).await { Ok(()) } else { set }
        };
        let written = tokio::try_join!(setting, putting);
        if written.is_err() {
            _ = files.sweep(&tag, &Vec::from_iter(made.iter().cloned())).await;
        }
        written?;
        let total = goal.items.values().filter(|item| !matches!(item, Item::Folder(_))).count();
        self.remote.log.info(format!("{verb} {count} of {total} files ({})", show_size(len)));

        let mut hashes = hashing.await?;
        hashes.extend(work.hashes);
        let entry = |(path, item): (&String, &Item)| {
            let held = match item {
                Item::Folder(mode) => EntryContent::Folder(mode.unwrap_or(USUAL_FOLDER)),
                Item::Link(target) => EntryContent::Link(target.clone()),
                Item::File { mode, .. } => {
                    let sha256 = hashes.remove(path).unwrap_or_else(|| self.known_hash.unwrap_or_default().into());
                    EntryContent::File { mode: *mode, sha256 }
                }
            };
            let is_put = made.contains(path) || is_own(goal.previous, path);
            (path.clone(), (if is_put { Ownership::Put } else { Ownership::Found }, held))
        };
        Ok(goal.items.iter().map(entry).collect())
    }

    /// Prunes what has left the source, or adds it to `manifest` for a later prune or delete. Also returns whether
    /// anything was pruned.
    async fn prune_stale(&self, top: &str, mut manifest: Manifest, previous: &Manifest) -> Result<(Manifest, bool)> {
        for folder in folders_up_from(self.destination).filter(|folder| is_own(previous, folder)) {
            manifest.entry(folder.into()).or_insert((Ownership::Put, EntryContent::Folder(USUAL_FOLDER)));
        }
        let mut left = manifest::left_behind(previous, &manifest);
        self.claims.spare(self.files, &mut left).await?;
        let is_excluded = |path: &String, (_, held): &mut (Ownership, EntryContent)| {
            let beneath = if top == "." { Ok(Path::new(path)) } else { Path::new(path).strip_prefix(top) };
            beneath.is_ok_and(|beneath| self.excluded.covers(&beneath.to_string_lossy(), held.is_folder()))
        };
        manifest.extend(left.extract_if(.., is_excluded));
        let is_unused = |path: &String, _: &mut _| self.prune && !manifest::has_anything_in(&manifest, path);
        let unused: Manifest = left.extract_if(.., is_unused).collect();
        let has_pruned = !unused.is_empty();
        if has_pruned {
            removal::remove(self.files, unused, self.destination, self.remote.log).await?;
        }
        manifest.extend(left);
        Ok((manifest, has_pruned))
    }
}

/// Clears away what a cut copy of the resource `identity` left at `destination`. With `ours`, the resource's
/// manifest, it removes the copy too, except for the paths that another copy claims.
pub async fn undo(
    log: &Log,
    files: &dyn Files,
    (identity, destination): (&str, &str),
    ours: Option<Manifest>,
    claims: &Claims<'_>,
) -> Result<()> {
    let mut known = ours.clone().unwrap_or_default();
    let inside = known.keys().find_map(|path| path.strip_prefix(destination)?.split('/').find(|name| !name.is_empty()));
    let journal = Journal::find(files, identity, destination, inside).await?;
    journal.recover(&mut known).await?;
    known.retain(|_, _| ours.is_some());
    claims.spare(files, &mut known).await?;
    // The journal may lie in one of the folders, so it goes after the files and before those.
    let folders =
        known.iter().filter(|(_, (_, held))| held.is_folder()).map(|(path, entry)| (path.clone(), entry.clone()));
    let folders: Manifest = folders.filter(|(path, _)| journal.lies_in(path)).collect();
    removal::remove(files, known, destination, log).await?;
    journal.discard().await?;
    removal::remove(files, folders, destination, log).await
}
