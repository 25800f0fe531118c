//! Pulumi's assets and archives.

use std::collections::BTreeMap;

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
