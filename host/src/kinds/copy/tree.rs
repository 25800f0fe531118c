//! What a copy sends: the files, links and folders of an asset or an archive.

use std::collections::BTreeMap;
use std::io::{self, Read};
use std::path::PathBuf;
use std::sync::Arc;

use super::spool::Spooled;
use crate::model::Result;
use crate::model::digest::{sha256, sha256_of};
use crate::support::folder::Folder;

/// The bits of a mode that let group and others write.
pub const SHARED_WRITING: u32 = 0o022;

#[derive(Clone)]
pub enum FileData {
    Text(Arc<[u8]>),
    /// At this path in an open folder.
    Local(Arc<Folder>, PathBuf),
    Downloaded(Arc<tempfile::NamedTempFile>),
    /// From a host. They are left there if the destination has them already.
    Fetched {
        bytes: Option<Spooled>,
        sha256: String,
    },
}

#[derive(Clone)]
pub enum Item {
    File {
        data: FileData,
        len: u64,
        mode: u32,
    },
    Link(String),
    /// A folder, with its permission bits if it has any of its own.
    Folder(Option<u32>),
}

impl Item {
    /// How many bytes it takes to send.
    pub fn len(&self) -> u64 {
        if let Item::File { len, .. } = self { *len } else { 0 }
    }
}

impl FileData {
    pub fn open(&self) -> io::Result<Box<dyn Read + Send>> {
        Ok(match self {
            FileData::Text(bytes) => Box::new(io::Cursor::new(bytes.clone())),
            FileData::Local(folder, path) => Box::new(folder.file(path)?),
            FileData::Downloaded(file) => Box::new(file.reopen()?),
            FileData::Fetched { bytes: Some(bytes), .. } => Box::new(bytes.reader()),
            FileData::Fetched { .. } => return Err(io::Error::other("it was changed during the copy")),
        })
    }

    pub fn sha256(&self) -> io::Result<String> {
        if let FileData::Fetched { sha256, .. } = self { Ok(sha256.clone()) } else { sha256_of(self.open()?) }
    }
}

#[derive(Clone)]
pub struct Tree {
    /// By path beneath the source. The key `""` is the source itself.
    pub items: BTreeMap<String, Item>,
    /// What it is called inside a destination folder. Text, members and `folder/` have no name.
    pub name: Option<String>,
}

impl Tree {
    /// The source itself.
    pub fn top(&self) -> Option<&Item> {
        self.items.get("")
    }

    pub fn is_folder(&self) -> bool {
        matches!(self.top(), Some(Item::Folder(_)))
    }

    pub fn set_modes(&mut self, given: Option<u32>) {
        for item in self.items.values_mut() {
            if let Item::File { mode, .. } = item {
                *mode = given.unwrap_or(*mode);
            }
        }
    }

    /// Takes the right to write from group and others, and then gives every file the `given` mode, if there is one. A
    /// checkout that was made under `umask 0` has that right on everything.
    pub fn prepare_modes(&mut self, given: Option<u32>) {
        for item in self.items.values_mut() {
            if let Item::File { mode, .. } | Item::Folder(Some(mode)) = item {
                *mode &= !SHARED_WRITING;
            }
        }
        self.set_modes(given);
    }

    /// A hash of all but the files' content: the names, kinds, modes and links.
    pub fn layout_digest(&self) -> String {
        let line = |(path, item): (&String, &Item)| match item {
            Item::File { mode, .. } => format!("{path:?} file {mode:o}\n"),
            Item::Link(target) => format!("{path:?} {target:?}\n"),
            Item::Folder(mode) => format!("{path:?} {mode:?}\n"),
        };
        sha256(self.items.iter().map(line).collect::<String>())
    }

    /// A hash that changes when any content, mode, link or name does.
    pub fn digest(&self) -> Result<String> {
        let line = |(path, item): (&String, &Item)| -> io::Result<String> {
            Ok(match item {
                Item::File { data, mode, .. } => format!("{path:?} {mode:o} {}\n", data.sha256()?),
                Item::Link(target) => format!("{path:?} {target:?}\n"),
                Item::Folder(_) => format!("{path:?}\n"),
            })
        };
        Ok(sha256(format!("{:?}\n{}", self.name, self.items.iter().map(line).collect::<io::Result<String>>()?)))
    }
}

/// Joins two remote paths, either of which may be empty.
pub fn join(base: &str, name: &str) -> String {
    match (base, name) {
        ("", only) | (only, "") => only.into(),
        _ => format!("{}/{name}", base.trim_end_matches('/')),
    }
}

/// The folder of `path`, which is empty for the working folder, and its last name.
pub fn split(path: &str) -> (&str, &str) {
    match path.rsplit_once('/') {
        Some(("", name)) => ("/", name),
        parts => parts.unwrap_or(("", path)),
    }
}

/// `path` without a slash at its end, and then each folder above it.
pub fn folders_up_from(path: &str) -> impl Iterator<Item = &str> {
    let all = std::path::Path::new(path).components().as_path().ancestors();
    all.filter_map(|folder| folder.to_str().filter(|folder| !folder.is_empty()))
}

/// Each folder that `path` goes through, but for the root.
pub fn folders_above(path: &str) -> impl Iterator<Item = &str> {
    path.match_indices('/').map(|(at, _)| &path[..at]).filter(|folder| !folder.is_empty())
}

/// Whether `path` lies inside `folder`, going by their text.
pub fn is_beneath(path: &str, folder: &str) -> bool {
    let rest = path.strip_prefix(folder.trim_end_matches('/')).and_then(|rest| rest.strip_prefix('/'));
    rest.is_some_and(|rest| rest.split('/').all(|name| !["", ".", ".."].contains(&name)))
}
