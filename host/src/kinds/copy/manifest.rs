//! The output `copied`: what a copy knows of each path at its destination.

use std::collections::BTreeMap;

use super::tree::{SHARED_WRITING, folders_above};
use crate::model::Value;

#[derive(Clone, PartialEq)]
pub enum EntryContent {
    /// A file, with its permission bits and its hash. In a record the bits are those that its source gave it.
    File {
        mode: u32,
        sha256: String,
    },
    Link(String),
    /// A folder, with the permission bits that its source gave it.
    Folder(u32),
}

/// The mode of most folders, which a record leaves unsaid.
pub const USUAL_FOLDER: u32 = 0o755;

impl EntryContent {
    pub fn is_folder(&self) -> bool {
        matches!(self, EntryContent::Folder(_))
    }

    /// Whether the two are the same, but for the bits of a mode that aren't copied.
    pub fn has_source_of(&self, other: &EntryContent) -> bool {
        let copied =
            |held: &EntryContent| if let EntryContent::File { mode, .. } = held { mode & !SHARED_WRITING } else { 0 };
        self.has_content_of(other) && copied(self) == copied(other)
    }

    /// Whether the two are the same, but for their modes.
    pub fn has_content_of(&self, other: &EntryContent) -> bool {
        match (self, other) {
            (EntryContent::File { sha256, .. }, EntryContent::File { sha256: others, .. }) => sha256 == others,
            (EntryContent::Folder(_), EntryContent::Folder(_)) => true,
            _ => self == other,
        }
    }
}

#[derive(Clone, Copy, PartialEq)]
pub enum Ownership {
    /// This resource put it there.
    Put,
    /// It was there already, with the right content, so it is never removed.
    Found,
    /// Put there, and no longer in the source.
    Left,
}

/// Each path at the destination that a copy knows of.
pub type Manifest = BTreeMap<String, (Ownership, EntryContent)>;

const STANDINGS: [(&str, Ownership); 3] =
    [("put", Ownership::Put), ("found", Ownership::Found), ("left", Ownership::Left)];

/// The manifest as it is recorded: a line such as `put file 0644 HASH` for each path.
pub fn to_value(manifest: &Manifest) -> Value {
    let line = |(ownership, held): &(Ownership, EntryContent)| match (STANDINGS[*ownership as usize].0, held) {
        (ownership, EntryContent::File { mode, sha256 }) => format!("{ownership} file {mode:04o} {sha256}"),
        (ownership, EntryContent::Link(target)) => format!("{ownership} link {target}"),
        (ownership, EntryContent::Folder(USUAL_FOLDER)) => format!("{ownership} folder"),
        (ownership, EntryContent::Folder(mode)) => format!("{ownership} folder {mode:04o}"),
    };
    manifest.iter().map(|(path, entry)| (path, line(entry).into())).collect()
}

pub fn parse(copied: &BTreeMap<String, String>) -> Manifest {
    let entry = |line: &str| {
        let (ownership, rest) = line.split_once(' ')?;
        let held = match rest.split_once(' ') {
            None => EntryContent::Folder(USUAL_FOLDER),
            Some(("folder", mode)) => EntryContent::Folder(u32::from_str_radix(mode, 8).ok()?),
            Some(("link", target)) => EntryContent::Link(target.into()),
            Some((_, file)) => file.split_once(' ').and_then(|(mode, sha256)| {
                Some(EntryContent::File { mode: u32::from_str_radix(mode, 8).ok()?, sha256: sha256.into() })
            })?,
        };
        Some((STANDINGS.iter().find(|(name, _)| *name == ownership)?.1, held))
    };
    copied.iter().filter_map(|(path, line)| Some((path.clone(), entry(line)?))).collect()
}

pub fn is_own(manifest: &Manifest, path: &str) -> bool {
    manifest.get(path).is_some_and(|(ownership, _)| *ownership != Ownership::Found)
}

/// Whether it did, and as a file or a link.
pub fn is_own_file(manifest: &Manifest, path: &str) -> bool {
    is_own(manifest, path) && !manifest[path].1.is_folder()
}

/// What `previous` put there and `current` no longer has. A path whose folder has become a file or a link is gone.
pub fn left_behind(previous: &Manifest, current: &Manifest) -> Manifest {
    let is_no_folder = |above: &str| current.get(above).is_some_and(|(_, held)| !held.is_folder());
    let left = previous.iter().filter(|(path, (ownership, _))| {
        *ownership != Ownership::Found && !current.contains_key(*path) && !folders_above(path).any(is_no_folder)
    });
    left.map(|(path, (_, held))| (path.clone(), (Ownership::Left, held.clone()))).collect()
}

pub fn has_anything_in(manifest: &Manifest, folder: &str) -> bool {
    let prefix = format!("{folder}/");
    manifest.range(prefix.clone()..).next().is_some_and(|(path, _)| path.starts_with(&prefix))
}
