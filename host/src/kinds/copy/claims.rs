//! The paths that live copies have, so that one copy doesn't remove what another needs.
//!
//! On a replace the old copy is deleted after the new one is made. And a file may move from one copy's source to
//! another's, where it is found in place and not written again.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use super::common::on_host;
use super::files::{self, Files};
use super::manifest::Manifest;
use super::tree::{folders_above, join, split};
use crate::exec::ssh::Remote;
use crate::model::Result;
use crate::provider::identify::note_writing;
use crate::provider::{LiveResource, Machine, Record, Sameness, Scope};

/// How one copy's step stands to the others.
pub struct Claims<'a> {
    pub scope: &'a Scope<'a>,
    pub record: &'a Record,
    /// The machine that is written to.
    pub machine: Machine,
    /// For a fetch, the real folder that its paths start from. Otherwise empty.
    pub base: String,
    /// Whether the step is an update, so that what the resource itself had before claims nothing.
    pub is_update: bool,
}

impl Claims<'_> {
    pub fn add<'p>(&self, paths: impl Iterator<Item = &'p String>) -> Result<()> {
        note_writing(self.scope, self.record, self.machine.clone(), paths.map(|path| join(&self.base, path)).collect())
    }

    /// Takes out of `entries` the paths that a live copy has, in any spelling.
    pub async fn spare(&self, files: &dyn Files, entries: &mut Manifest) -> Result<()> {
        if entries.is_empty() {
            return Ok(());
        }
        let live = self.scope.live();
        let own = if self.is_update { live.at(self.scope.address) } else { None };
        let mut others = live.copies();
        others.retain(|other| self.machine.compare(&other.identity.machine) != Sameness::Different);
        others.retain(|other| !own.as_ref().is_some_and(|own| Arc::ptr_eq(own, other)));

        let mut real_own = None;
        for other in others {
            let is_same_home = self.machine.has_user_of(&other.identity.machine);
            let spelt = other.paths.iter().filter(|path| is_same_home || path.starts_with('/'));
            let spelt: HashSet<&String> = spelt.collect();
            entries.retain(|path, _| !spelt.contains(&join(&self.base, path)));

            let names: HashSet<&str> = other.paths.iter().map(|path| split(path).1).collect();
            if self.machine.is_remote() && entries.keys().any(|path| names.contains(split(path).1)) {
                let own = match &mut real_own {
                    Some(known) => known,
                    unknown => unknown.insert(real_paths(files, &Vec::from_iter(entries.keys().cloned())).await?),
                };
                let theirs: HashSet<String> = self.real_paths_of(&other, files).await?.into_values().collect();
                entries.retain(|path, _| !own.get(path).is_some_and(|real| theirs.contains(real)));
            }
        }
        Ok(())
    }

    /// The real paths of another copy. If they start at another user's home, that user's login finds them.
    async fn real_paths_of(&self, other: &LiveResource, files: &dyn Files) -> Result<HashMap<String, String>> {
        let is_relative = other.paths.iter().any(|path| !path.starts_with('/'));
        match &other.record {
            Some((_, record)) if is_relative && !self.machine.has_user_of(&other.identity.machine) => {
                let find = async |remote: Remote<'_>| real_paths(&*files::of_host(remote).await?, &other.paths).await;
                on_host(self.scope, record, "read", find).await
            }
            _ => real_paths(files, &other.paths).await,
        }
    }
}

/// Where each of a copy's `paths` leads, as far as the host can tell. A copy follows no link inside its own folders,
/// so only the topmost are looked up.
async fn real_paths(files: &dyn Files, paths: &[String]) -> Result<HashMap<String, String>> {
    let all: HashSet<&str> = paths.iter().map(String::as_str).collect();
    let mut folders = HashMap::new();
    let mut found = HashMap::new();
    for path in paths {
        let folder = folders_above(path).find(|above| all.contains(above)).unwrap_or(split(path).0);
        if !folders.contains_key(folder) {
            folders.insert(folder, files.real_path(if folder.is_empty() { "." } else { folder }).await?);
        }
        let real = folders[folder].as_ref().map(|real| join(real, path[folder.len()..].trim_start_matches('/')));
        found.extend(real.map(|real| (path.clone(), real)));
    }
    Ok(found)
}
