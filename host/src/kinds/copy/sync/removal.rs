//! Removes what a copy put somewhere, and nothing else.

use std::collections::BTreeSet;

use crate::exec::ssh::FileInfo;
use crate::kinds::copy::files::Files;
use crate::kinds::copy::manifest::{EntryContent, Manifest, Ownership};
use crate::kinds::copy::survey;
use crate::kinds::copy::tree::{folders_above, is_beneath};
use crate::model::Result;
use crate::output::Log;

/// Removes those of `entries` that were put there and are unchanged since. An edited file is someone's work, and stays,
/// and so does a folder that holds anything else.
///
/// Nothing is removed through a link that has taken the place of one of their folders, or of any in `destination`.
pub async fn remove(files: &dyn Files, mut entries: Manifest, destination: &str, log: &Log) -> Result<()> {
    let is_watched = |folder: &&str| entries.contains_key(*folder) || is_beneath(folder, destination);
    let watched: BTreeSet<String> =
        entries.keys().flat_map(|path| folders_above(path)).filter(is_watched).map(String::from).collect();
    entries.retain(|_, (ownership, _)| *ownership != Ownership::Found);
    let paths: BTreeSet<&String> = entries.keys().chain(&watched).collect();
    let mut listing = files.look(&paths.into_iter().cloned().collect::<Vec<_>>(), false).await?;
    let is_displaced =
        |folder: &&String| listing.get(*folder).is_some_and(|found| !found.is_folder() && *found != FileInfo::HIDDEN);
    let displaced: BTreeSet<&str> = watched.iter().filter(is_displaced).map(String::as_str).collect();
    listing.retain(|path, _| entries.contains_key(path) && !folders_above(path).any(|above| displaced.contains(above)));

    let now = survey::contents(files, &listing).await?;
    let mut unchanged = Vec::new();
    let mut folders = Vec::new();
    for (path, (_, held)) in entries.into_iter().rev().filter(|(path, _)| listing.contains_key(path)) {
        match now.get(&path).filter(|now| now.has_content_of(&held)) {
            Some(EntryContent::Folder(_)) => folders.push(path),
            Some(_) => unchanged.push(path),
            None => log.warn(format!("{path} was changed since it was copied, so it is left there")),
        }
    }
    files.remove(&unchanged, &folders).await
}
