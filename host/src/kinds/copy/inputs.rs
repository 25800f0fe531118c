//! The inputs and outputs that only copies have, and their schemas.

use std::collections::BTreeMap;

use super::exclusions::Excluding;
use crate::inputs::{Attempts, Deciding, RemoteAccess};
use crate::model::schema::{Declared, Field, Given, Input, Marked, Schema, Type};
use crate::model::{Asset, Value};

/// What `CopyToRemote` sends.
#[derive(Declared)]
pub struct AssetSource {
    /// What to copy. In `wasmcmd.yaml`, a path, `{text: ...}` or `{uri: ...}`.
    #[field(required)]
    pub source: Marked<Option<Asset>>,
    /// A hash of the source's modes, links and empty folders, which an asset's own hash leaves out.
    #[field(ty = Type::Text, computed, best_effort, part_of = "source")]
    pub layout_hash: Option<String>,
}

/// What `CopyFile` sends.
#[derive(Declared)]
pub struct FileSource {
    /// The file to copy.
    #[field(required)]
    pub local_path: Option<String>,
    /// The file's SHA-256.
    ///
    /// A record that another tool wrote lacks it, and so does one whose file an earlier resource has yet to make.
    #[field(ty = Type::Text, computed, best_effort)]
    pub local_hash: Option<String>,
}

/// Where a copy goes, and how.
#[derive(Declared)]
pub struct Placement {
    /// Where the copy goes on the host.
    #[field(required)]
    pub remote_path: Marked<String>,
    /// `user` or `user:group`, for the files and the folders that the copy makes.
    pub owner: Option<String>,
}

/// What `CopyFromRemote` fetches, and where to.
#[derive(Declared)]
pub struct FetchPaths {
    /// The file or the folder on the host.
    #[field(required)]
    pub remote_path: Marked<String>,
    /// Where it goes on this machine. Without it, a file of text is the output `content`.
    pub local_path: Marked<Option<String>>,
}

/// What a fetch without a `localPath` gives.
#[derive(Declared)]
pub struct FetchOutputs {
    /// The file's text, if there is no `localPath`. It is always secret, and at most 1 MiB.
    #[field(ty = Type::Text, secret)]
    pub content: Marked<String>,
}

/// How a copy's files are kept, in either direction.
#[derive(Declared)]
pub struct SyncOptions {
    /// The files' mode in octal, as text: `"0640"`. By default a new file gets its source's, less the right of group
    /// and others to write.
    pub mode: Option<FileMode>,
    /// Remove files that this resource copied earlier and that have left the source.
    #[field(default = false)]
    pub prune: bool,
    /// Remove what this resource copied when it is deleted.
    #[field(default = false, bookkeeping)]
    pub delete_on_destroy: bool,
}

/// What a copy knows of its destination.
#[derive(Declared)]
pub struct CopyOutputs {
    /// Each path that this resource put at its destination, and what it holds.
    #[field(ty = Type::Text.map())]
    pub copied: Marked<BTreeMap<String, String>>,
    /// The copied files that the last refresh found changed or missing.
    #[field(ty = Type::Text, printed)]
    pub drift: String,
}

#[derive(Clone, Copy)]
pub struct FileMode(pub u32);

impl FileMode {
    fn parse(text: &str) -> Option<FileMode> {
        u32::from_str_radix(text.strip_prefix("0o").unwrap_or(text), 8)
            .ok()
            .filter(|mode| *mode <= 0o7777)
            .map(FileMode)
    }

    /// YAML reads an unquoted 0644 as 420, which is a valid mode too, so the leading zero is the proof.
    fn check(value: &Value) -> Result<(), String> {
        let spelled_out = value.as_str().filter(|text| text.starts_with('0') || text.len() == 4);
        let fix = || "expected four octal digits in quotes, such as \"0644\"".into();
        spelled_out.and_then(FileMode::parse).map(drop).ok_or_else(fix)
    }
}

impl Input for FileMode {
    fn ty() -> Type {
        Type::Word.checked(FileMode::check)
    }

    fn read(given: Given<'_>) -> Option<Self> {
        FileMode::parse(given.value.as_str()?)
    }
}

fn inputs(own: Vec<Field>) -> Vec<Field> {
    [own, SyncOptions::fields(), Deciding::fields(), Attempts::fields(), RemoteAccess::fields()].concat()
}

fn schema(token: &str, doc: &str, source: Vec<Field>) -> Schema {
    Schema::resource(token, doc, inputs([source, Placement::fields()].concat()), CopyOutputs::fields())
}

pub fn fetch_schema() -> Schema {
    let doc = "Fetches a file or a folder from a host over SSH.";
    let outputs = [FetchOutputs::fields(), CopyOutputs::fields()];
    Schema::resource(
        "remote:CopyFromRemote",
        doc,
        inputs([FetchPaths::fields(), Excluding::fields()].concat()),
        outputs.concat(),
    )
}

pub fn asset_schema() -> Schema {
    schema(
        "remote:CopyToRemote",
        "Copies an asset or an archive to a host over SSH.",
        [AssetSource::fields(), Excluding::fields()].concat(),
    )
}

pub fn file_schema() -> Schema {
    schema("remote:CopyFile", "Copies one file to a host over SSH, to exactly `remotePath`.", FileSource::fields())
}
