//! What must be done to make a destination match its source. All of it is worked out before anything is changed.

use std::collections::{BTreeMap, HashMap};

use super::journal::PlannedContent;
use crate::exec::ssh::{FileInfo, FileKind, FileOwner};
use crate::kinds::copy::files::{Files, Listing};
use crate::kinds::copy::manifest::{EntryContent, Manifest, Ownership, is_own, is_own_file};
use crate::kinds::copy::survey;
use crate::kinds::copy::tree::{FileData, Item, SHARED_WRITING, folders_above, folders_up_from, join};
use crate::model::{Result, bail};
use crate::support::background::blocking;

/// The bit by which a folder hands its group down. New folders inherit it, whatever their source has.
const SET_GROUP: u32 = 0o2000;

#[derive(Clone, Copy, PartialEq)]
pub enum Modes {
    /// The input `mode`, at every copy.
    Given,
    /// The source, when a file is made and when its own mode changes. Otherwise the destination.
    Inherited,
    /// The destination alone. A file is written where it is, through any link, and so keeps all but its content.
    InPlace,
}

/// What a destination is to hold, and what the copy may do to get there.
pub struct Wanted<'a> {
    /// By path at the destination.
    pub items: &'a BTreeMap<String, Item>,
    /// What is at the destination and above it.
    pub surroundings: &'a Listing,
    /// What this resource has there.
    pub previous: &'a Manifest,
    /// Whose all that is written is to be.
    pub owner: Option<FileOwner>,
    /// Whether files that have left the source may be removed.
    pub prune: bool,
    /// Who says what mode a file has.
    pub modes: Modes,
}

impl Wanted<'_> {
    /// The mode for the file that is `found` at `path`, if that is not to stay. `mode` is its source's.
    fn new_mode(&self, path: &str, mode: u32, found: &FileInfo) -> Option<u32> {
        match (self.modes, self.previous.get(path)) {
            (Modes::InPlace, _) => None,
            (Modes::Given, _) => Some(mode),
            (_, Some((_, EntryContent::File { mode: last, .. }))) => (last & !SHARED_WRITING != mode).then_some(mode),
            // What is closed to group or others must not open to them by taking another file's place.
            _ => {
                let closed: u32 = [0o070, 0o007].into_iter().filter(|class| mode & class == 0).sum();
                Some(found.mode & !closed & (mode | 0o777))
            }
        }
    }
}

/// The steps, in the order in which they are taken.
#[derive(Default)]
pub struct WorkList {
    /// Our own files and links that are in the way of something of another kind.
    pub files_to_remove: Vec<String>,
    /// The same for folders, each before the one that holds it.
    pub folders_to_remove: Vec<String>,
    /// Each with its mode.
    pub folders_to_make: Vec<(String, Option<u32>)>,
    /// What needs only the owner, and a mode if one is given.
    pub access_to_set: Vec<(String, Option<u32>)>,
    pub to_put: Vec<(String, Item)>,
    /// The owner of each of those that takes a file's place, and is to keep that owner.
    pub kept_owners: HashMap<String, FileOwner>,
    /// The SHA-256 of each source file that had to be compared.
    pub hashes: HashMap<String, String>,
}

impl WorkList {
    pub async fn of(files: &dyn Files, goal: &Wanted<'_>, is_all_new: bool) -> Result<WorkList> {
        let paths: Vec<String> = if is_all_new { Vec::new() } else { goal.items.keys().cloned().collect() };
        let seen = files.look(&paths, goal.modes == Modes::InPlace).await?;
        // What is seen through a link isn't in the destination.
        let is_detour = |above: &str| seen.get(above).is_some_and(|found| !found.is_folder());
        let present = seen.iter().filter(|(path, _)| !folders_above(path).any(is_detour));
        let present: Listing = present.map(|(path, found)| (path.clone(), *found)).collect();

        // Only a file of the right length can have the right content.
        let mut alike = present.clone();
        alike.retain(|path, found| match &goal.items[path] {
            Item::File { len, .. } => found.kind == FileKind::File && found.len == Some(*len),
            Item::Link(_) => found.kind == FileKind::Link,
            // A file of our own may be in the way, and goes only if nobody has edited it.
            Item::Folder(_) => !found.is_folder() && is_own_file(goal.previous, path),
        });
        let hashing = hash_files(goal.items.iter().filter(|(path, _)| alike.contains_key(*path)));
        let (hashes, now) = tokio::try_join!(hashing, survey::contents(files, &alike))?;

        let mut work = WorkList { hashes, ..WorkList::default() };
        for (path, item) in goal.items {
            match (item, present.get(path)) {
                (_, Some(&FileInfo::HIDDEN)) => return Err(survey::hidden(path)),
                (Item::Folder(mode), _) => work.add_folder(goal, path, *mode, &present, now.get(path))?,
                (_, Some(found)) if found.is_folder() => {
                    Box::pin(work.clear_folder(files, goal, path)).await?;
                    work.to_put.push((path.clone(), item.clone()));
                }
                (_, found) => work.add_file(goal, path, item, found, now.get(path)),
            }
        }
        Ok(work)
    }

    /// `own_file` is what a file of ours at `path` holds now.
    fn add_folder(
        &mut self,
        goal: &Wanted<'_>,
        path: &str,
        own_mode: Option<u32>,
        present: &Listing,
        own_file: Option<&EntryContent>,
    ) -> Result<()> {
        // It must stay open to its owner, or nothing could be put in it.
        let mode = if goal.modes == Modes::InPlace { None } else { own_mode.map(|mode| mode | 0o700) };
        match present.get(path) {
            Some(found) if found.is_folder() => {
                let has_changed =
                    |mode: &u32| goal.previous.get(path).is_some_and(|(_, last)| *last != EntryContent::Folder(*mode));
                let changed = own_mode.filter(|mode| is_own(goal.previous, path) && has_changed(mode));
                self.add_access(goal, path, changed.and(mode).map(|mode| mode | (found.mode & SET_GROUP)), found);
                return Ok(());
            }
            Some(_) if own_file.is_some_and(|now| now.has_content_of(&goal.previous[path].1)) => {
                self.files_to_remove.push(path.into())
            }
            // Following a link here would put files outside the destination.
            Some(_) => bail!(
                "{path} is a file or a link on the host, and the source has a folder there. Remove it, or copy elsewhere"
            ),
            None => {}
        }
        self.folders_to_make.push((path.into(), mode));
        let nearest = folders_up_from(path).find_map(|above| present.get(above).or(goal.surroundings.get(above)));
        let hands_group_down = nearest.is_some_and(|found| found.mode & SET_GROUP != 0);
        // The umask may have taken bits away. But setting the mode loses an inherited `SET_GROUP`, so where there is
        // one that is done only for the bits that every umask takes.
        let mode = mode.filter(|mode| !hands_group_down || mode & 0o7022 != 0);
        self.access_to_set.extend((mode.is_some() || goal.owner.is_some()).then(|| (path.into(), mode)));
        Ok(())
    }

    /// `found` is what is there, and `now` what that holds, if it may be the same.
    fn add_file(
        &mut self,
        goal: &Wanted<'_>,
        path: &str,
        item: &Item,
        found: Option<&FileInfo>,
        now: Option<&EntryContent>,
    ) {
        let mut item = item.clone();
        match (&mut item, found.filter(|found| found.kind == FileKind::File), now) {
            (Item::Link(target), _, Some(EntryContent::Link(now))) if now == target => return,
            (Item::File { mode, .. }, Some(found), Some(EntryContent::File { sha256, .. }))
                if self.hashes.get(path) == Some(sha256) =>
            {
                return self.add_access(goal, path, goal.new_mode(path, *mode, found), found);
            }
            (Item::File { mode, .. }, Some(found), _) => {
                // As under a plain write, new content loses a set-id bit, unless its source has that too.
                *mode = goal.new_mode(path, *mode, found).unwrap_or(found.mode & (*mode | 0o777));
                self.kept_owners.extend(found.owner.filter(|_| goal.owner.is_none()).map(|owner| (path.into(), owner)));
            }
            _ => {}
        }
        self.to_put.push((path.into(), item));
    }

    /// Adds a change of mode or owner, if one is needed. A folder that was there before keeps its owner.
    fn add_access(&mut self, goal: &Wanted<'_>, path: &str, mode: Option<u32>, found: &FileInfo) {
        let may_give = !found.is_folder() || is_own(goal.previous, path);
        let is_misowned = may_give && goal.owner.is_some_and(|owner| found.owner != Some(owner));
        if is_misowned || mode.is_some_and(|mode| mode != found.mode) {
            self.access_to_set.push((path.into(), mode));
        }
    }

    /// Adds the removal of a folder that a file takes the place of, if it and all in it are ours and unchanged.
    async fn clear_folder(&mut self, files: &dyn Files, goal: &Wanted<'_>, folder: &str) -> Result<()> {
        let refusal = format!("{folder} is a folder at the destination, and the source has a file there");
        if !is_own(goal.previous, folder) {
            bail!("{refusal}. Remove it, or copy elsewhere");
        }
        let inside = survey::walk(files, folder, &Default::default()).await?;
        let inside: Listing = inside.into_iter().map(|(path, found)| (join(folder, &path), found)).collect();
        if !inside.is_empty() && !goal.prune {
            bail!("{refusal}. Set `prune: true`, or remove it");
        }
        let now = survey::contents(files, &inside).await?;
        let mut paths: Vec<&String> = inside.keys().collect();
        paths.sort();
        for path in paths.into_iter().rev() {
            let put = goal.previous.get(path).filter(|(ownership, _)| *ownership != Ownership::Found);
            match now.get(path).filter(|now| put.is_some_and(|(_, held)| now.has_content_of(held))) {
                Some(EntryContent::Folder(_)) => self.folders_to_remove.push(path.clone()),
                Some(_) => self.files_to_remove.push(path.clone()),
                None => {
                    bail!("{refusal}. It holds {path}, which this copy didn't put there or which was edited. Move that")
                }
            }
        }
        self.folders_to_remove.push(folder.into());
        Ok(())
    }

    pub fn intents(&self) -> BTreeMap<String, PlannedContent> {
        let intent = |(path, item): &(String, Item)| match item {
            Item::File { len, .. } => (path.clone(), PlannedContent::File(*len, self.hashes.get(path).cloned())),
            Item::Link(target) => (path.clone(), PlannedContent::Link(target.clone())),
            Item::Folder(_) => (path.clone(), PlannedContent::Folder),
        };
        let folders = self.folders_to_make.iter().map(|(path, _)| (path.clone(), PlannedContent::Folder));
        folders.chain(self.to_put.iter().map(intent)).collect()
    }
}

/// Hashes the files among `items`. It starts at once, on a thread of its own: hashing a file can take as long as
/// sending it.
pub fn hash_files<'i, I: Iterator<Item = (&'i String, &'i Item)>>(
    items: I,
) -> impl Future<Output = Result<HashMap<String, String>>> + use<I> {
    let file = |(path, item): (&String, &Item)| match item {
        Item::File { data, .. } => Some((path.clone(), data.clone())),
        _ => None,
    };
    let files: Vec<(String, FileData)> = items.filter_map(file).collect();
    blocking(move || files.into_iter().map(|(path, data)| Ok((path, data.sha256()?))).collect())
}
