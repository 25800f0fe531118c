//! A note, on the machine that is written to, of what a copy is about to write there.
//!
//! A copy that is cut off records nothing in the state. From its journal the next one learns which temporary files to
//! clear away, and which files are its own to prune. The journal goes when a copy has ended well.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::exec::ssh::{FileInfo, FileKind};
use crate::kinds::copy::files::{Files, Listing};
use crate::kinds::copy::manifest::{EntryContent, Manifest, Ownership};
use crate::kinds::copy::survey;
use crate::kinds::copy::tree::{folders_up_from, is_beneath, join};
use crate::model::Result;
use crate::model::digest::{random_hex, sha256};

const MAX_LEN: usize = 256 << 20;

#[derive(Deserialize, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum PlannedContent {
    /// A file of this length. The hash is there if the file that it replaces has that length too.
    File(u64, Option<String>),
    Link(String),
    Folder,
}

#[derive(Deserialize, Serialize)]
struct JournalEntry {
    /// Is in the names of its temporary files.
    tag: String,
    intents: BTreeMap<String, PlannedContent>,
}

pub struct Journal<'a> {
    files: &'a dyn Files,
    destination: &'a str,
    name: String,
    /// The folders that it may lie in, the best first.
    homes: Vec<String>,
    found: Vec<(String, FileInfo)>,
    /// What is at the destination, at each folder above it and at the working folder. Links are followed.
    pub surroundings: Listing,
    /// Is to be in the names of this attempt's temporary files.
    pub tag: String,
}

impl<'a> Journal<'a> {
    /// Looks at the destination, and for the journal of the resource `identity`. `name` is the source's.
    pub async fn find(files: &'a dyn Files, identity: &str, destination: &'a str, name: Option<&str>) -> Result<Self> {
        let mut homes: Vec<String> = folders_up_from(destination).map(String::from).collect();
        homes.extend((!destination.starts_with('/')).then(|| ".".into()));
        homes.extend(name.map(|name| join(destination, name)));
        homes.dedup();
        let name = format!(".wasmcmd-{}", &sha256(format!("{identity}\n{destination}"))[..20]);
        let places = Vec::from_iter(homes.iter().map(|home| join(home, &name)));
        let folders = [&homes[..], &[".".into()]].concat();
        let (surroundings, there) = tokio::try_join!(files.look(&folders, true), files.look(&places, false))?;

        // In a shared folder, anyone could leave one to have files removed.
        let user_of = |found: Option<&FileInfo>| Some(found?.owner?.user);
        let is_ours = |home: &String, found: &FileInfo| {
            let trusted = [Some(0), files.own_user(), user_of(surroundings.get(".")), user_of(surroundings.get(home))];
            found.kind == FileKind::File && found.mode & 0o022 == 0 && trusted.contains(&user_of(Some(found)))
        };
        let found = homes.iter().zip(places).filter_map(|(home, place)| {
            there.get(&place).filter(|found| is_ours(home, found)).map(|found| (place, *found))
        });
        let found = found.collect();
        Ok(Journal { files, destination, name, homes, found, surroundings, tag: random_hex(6) })
    }

    /// Clears away the temporary files of earlier attempts, and adds to `known` what they got as far as writing.
    pub async fn recover(&self, known: &mut Manifest) -> Result<()> {
        for (path, found) in &self.found {
            let text = survey::read_whole(self.files, path, found, MAX_LEN).await?.unwrap_or_default();
            // Nothing was done for a line that was cut short.
            let lines = text.split(|byte| *byte == b'\n').filter_map(|line| serde_json::from_slice(line).ok());
            for JournalEntry { tag, mut intents } in lines.collect::<Vec<_>>() {
                intents.retain(|path, intent| self.could_have_made(path, intent));
                let paths: Vec<String> = intents.keys().cloned().collect();
                if tag.bytes().all(|byte| byte.is_ascii_hexdigit()) {
                    self.files.sweep(&tag, &[&paths[..], std::slice::from_ref(path)].concat()).await?;
                }
                let mut listing = self.files.look(&paths, false).await?;
                listing.retain(|_, found| found.kind != FileKind::Hidden);
                for (path, held) in survey::contents(self.files, &listing).await? {
                    if intents[&path].is_met(&held, listing[&path].len) {
                        known.insert(path, (Ownership::Put, held));
                    }
                }
            }
        }
        Ok(())
    }

    fn could_have_made(&self, path: &str, intent: &PlannedContent) -> bool {
        let is_above =
            matches!(intent, PlannedContent::Folder) && folders_up_from(self.destination).any(|above| above == path);
        is_above || path == self.destination || is_beneath(path, self.destination)
    }

    /// Adds what is about to be written. Returns the journal's path, or `None` if no folder takes it: a copy to a
    /// folder that it can't write may still have folders inside that it can.
    pub async fn note(&mut self, intents: BTreeMap<String, PlannedContent>) -> Result<Option<String>> {
        let line = format!("\n{}\n", serde_json::to_string(&JournalEntry { tag: self.tag.clone(), intents })?);
        if let Some((path, found)) = self.found.first() {
            self.files.append(path, Some(found.len.unwrap_or(0)), &line).await?;
            return Ok(Some(path.clone()));
        }
        let existing =
            || self.homes.iter().filter(|home| self.surroundings.get(*home).is_some_and(FileInfo::is_folder));
        let inside = existing().find(|home| is_beneath(home, self.destination));
        for path in
            [existing().next(), inside].into_iter().flatten().map(|home| join(home, &self.name)).collect::<Vec<_>>()
        {
            if self.files.append(&path, None, &line).await.is_ok() {
                self.found.push((path.clone(), FileInfo::HIDDEN));
                return Ok(Some(path));
            }
        }
        Ok(None)
    }

    pub fn lies_in(&self, folder: &str) -> bool {
        self.found.iter().any(|(path, _)| is_beneath(path, folder))
    }

    /// Removes the journal.
    pub async fn discard(self) -> Result<()> {
        self.files.remove(&self.found.into_iter().map(|(path, _)| path).collect::<Vec<_>>(), &[]).await
    }
}

impl PlannedContent {
    /// Whether a path that holds `held`, which is `len` long, holds what was meant.
    fn is_met(&self, held: &EntryContent, len: Option<u64>) -> bool {
        match (self, held) {
            (PlannedContent::File(meant, hash), EntryContent::File { sha256, .. }) => {
                len == Some(*meant) && hash.as_ref().is_none_or(|hash| hash == sha256)
            }
            (PlannedContent::Link(meant), EntryContent::Link(target)) => meant == target,
            (PlannedContent::Folder, EntryContent::Folder(_)) => true,
            _ => false,
        }
    }
}
