//! What a copy asks of a machine's files. Each method takes many paths, so that it costs few round trips.

use std::collections::HashMap;

use async_trait::async_trait;
use bytes::Bytes;
use tokio::sync::mpsc;

use crate::exec::ssh::{FileInfo, FileOwner};
use crate::kinds::copy::progress::Progress;
use crate::kinds::copy::tree::{Item, join, split};
use crate::model::Result;
use crate::model::digest::sha256;

/// What is at each of some paths. One that is missing is left out.
pub type Listing = HashMap<String, FileInfo>;
/// Takes files piece by piece: a file's place in the request, and its next bytes.
pub type Pieces = mpsc::Sender<(usize, Bytes)>;

/// The most entries that are taken from a machine's listings. A server could send them for ever.
pub const MAX_ENTRIES: usize = 1_000_000;

pub struct Batch<'a> {
    /// Is in the name of everything temporary, so that [`Files::sweep`] can find it.
    pub tag: &'a str,
    /// Each with its path, in the paths' order. Their folders exist.
    pub items: Vec<(String, Item)>,
    /// Whose the files are to be.
    pub owner: Option<FileOwner>,
    /// The owner to give some of them, as far as this user may.
    pub kept_owners: HashMap<String, FileOwner>,
    /// Whether a file is written right at its path, where SFTP allows that, and gets no mode.
    pub is_in_place: bool,
    /// Whether a file whose mode can't be set is an error.
    pub needs_modes: bool,
    /// Is told of each chunk, and its error ends the transfer.
    pub progress: &'a Progress<'a>,
}

/// The files of a host, or of this machine.
#[async_trait]
pub trait Files: Send + Sync {
    /// Looks at each path, or with `follow`, at what it leads to.
    async fn look(&self, paths: &[String], follow: bool) -> Result<Listing>;

    /// The entries of these folders, each as its folder, its name and what it is. A name may be anything at all.
    async fn list(&self, folders: &[String]) -> Result<Vec<(String, String, FileInfo)>>;

    async fn link_targets(&self, links: &[String]) -> Result<HashMap<String, String>>;

    /// Where `path` leads, as an absolute path without links, if that can be told.
    async fn real_path(&self, _path: &str) -> Result<Option<String>> {
        Ok(None)
    }

    /// The SHA-256 of each file, if that can be had without fetching it.
    async fn quick_hashes(&self, files: &[String]) -> Result<HashMap<String, String>>;

    /// Reads files, each given with the length that it is expected to have.
    async fn get(&self, files: &[(String, u64)], to: Pieces) -> Result<()>;

    /// Makes folders, each after the one that holds it. One may be there already. The umask applies to each mode.
    async fn make_folders(&self, folders: &[(String, Option<u32>)]) -> Result<()>;

    /// Gives each path the owner, and its mode, as far as those are given.
    async fn set_access(&self, paths: &[(String, Option<u32>)], owner: Option<FileOwner>) -> Result<()>;

    /// `false` if a trial beside `path` shows that files have no modes there, as on a gateway to an object store.
    async fn keeps_modes(&self, _tag: &str, _path: &str) -> bool {
        true
    }

    /// Finds out whether links can be made, by trying beside `path`.
    async fn try_links(&self, _tag: &str, _path: &str) -> Result<()> {
        Ok(())
    }

    /// Writes each item where nobody else can read it, and renames it into place once it is whole.
    async fn put(&self, batch: Batch<'_>) -> Result<()>;

    /// Clears away what a [`Files::put`] of these paths left when it was cut off.
    async fn sweep(&self, tag: &str, paths: &[String]) -> Result<()>;

    /// Removes files and links, and then in turn each of the folders that is empty.
    async fn remove(&self, files: &[String], folders: &[String]) -> Result<()>;

    /// Adds to a file of length `len`, or else makes a private one. It is written before any later request is served.
    async fn append(&self, path: &str, len: Option<u64>, text: &str) -> Result<()>;

    /// The id of the user who is doing all this, where that is known without asking.
    fn own_user(&self) -> Option<u32> {
        None
    }
}

/// The name under which `path` is written before it is renamed. It is short, however long the file's own is.
pub fn temporary(tag: &str, path: &str) -> String {
    join(split(path).0, &format!(".wasmcmd-{tag}-{}", &sha256(path)[..16]))
}
