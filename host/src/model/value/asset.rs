//! Assets and archives: one file, or several, as a value.

use std::collections::BTreeMap;

/// A file, or an archive of files, that a program hands to a resource.
#[derive(Clone, Debug, PartialEq)]
pub struct Asset {
    pub is_archive: bool,
    /// Two assets are the same when their hashes are. Empty until computed.
    pub hash: String,
    pub content: Content,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Content {
    /// The engine sent the hash alone, as it does to Diff, Read and Delete.
    Omitted,
    Text(String),
    Path(String),
    Uri(String),
    /// In other assets, each under its path in the archive.
    Members(BTreeMap<String, Asset>),
}

impl Asset {
    pub fn file(path: String, hash: String) -> Asset {
        Asset { is_archive: false, hash, content: Content::Path(path) }
    }

    pub fn hash_only(hash: String) -> Asset {
        Asset { is_archive: false, hash, content: Content::Omitted }
    }
}
