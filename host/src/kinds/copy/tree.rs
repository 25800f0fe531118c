//! What a copy sends: the files, links and folders of an asset or an archive.

use std::collections::BTreeMap;
use std::io::{self, Read};
use std::path::PathBuf;
use std::sync::Arc;

use crate::digest::{sha256, sha256_of};
use crate::error::Result;
use crate::folder::Folder;

/// Where a file's bytes are.
#[derive(Clone)]
pub enum FileData {
    /// In memory.
    Text(Arc<[u8]>),
    /// At this path in an open folder.
    Local(Arc<Folder>, PathBuf),
    /// In a temporary file.
    Downloaded(Arc<tempfile::NamedTempFile>),
}

/// One thing to put on the host.
#[derive(Clone)]
pub enum Item {
    /// A file, with its length and its permission bits.
    File { data: FileData, len: u64, mode: u32 },
    /// A symbolic link to this target.
    Link(String),
    /// A folder, with its permission bits if it has any of its own.
    Folder(Option<u32>),
}

impl FileData {
    /// Starts to read the bytes.
    pub fn open(&self) -> io::Result<Box<dyn Read + Send>> {
        Ok(match self {
            FileData::Text(bytes) => Box::new(io::Cursor::new(bytes.clone())),
            FileData::Local(folder, path) => Box::new(folder.file(path)?),
            FileData::Downloaded(file) => Box::new(file.reopen()?),
        })
    }

    /// Their hash.
    pub fn sha256(&self) -> io::Result<String> {
        sha256_of(self.open()?)
    }
}

/// Everything that one copy sends.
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

    /// Whether the source is a folder or an archive.
    pub fn is_folder(&self) -> bool {
        matches!(self.top(), Some(Item::Folder(_)))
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
