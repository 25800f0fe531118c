//! `remote:CopyToRemote`, `remote:CopyFile` and `remote:CopyFromRemote`: files, kept the same here and on a host.
//!
//! A source becomes a `Tree`. A `Transfer` places it (`landing`), compares it with what is there (`work_list`), notes
//! what it will write (`journal`), and writes that through one of the `files`.

mod claims;
mod common;
mod exclusions;
mod fetch;
mod files;
mod gather;
mod inputs;
mod manifest;
mod progress;
mod remote_tree;
mod spool;
mod steps;
mod survey;
mod sync;
mod tree;

use self::fetch::Fetches;
use self::inputs::{FetchPaths, Placement};
use self::steps::Copies;
use crate::provider::{ResourceType, Traits};

pub fn types() -> [ResourceType; 3] {
    let sends = || Traits { destination: Some(Placement::REMOTE_PATH), ..Traits::default() };
    let fetches = Traits { destination: Some(FetchPaths::LOCAL_PATH), deletes_locally: true, ..Traits::default() };
    [
        ResourceType::new(inputs::asset_schema(), sends(), Copies::Asset),
        ResourceType::new(inputs::file_schema(), sends(), Copies::OneFile),
        ResourceType::new(inputs::fetch_schema(), fetches, Fetches),
    ]
}
