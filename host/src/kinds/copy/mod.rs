//! `remote:CopyToRemote`, `remote:CopyFile` and `remote:CopyFromRemote`: files, kept the same here and on a host.
//!
//! A source becomes a `Tree`. A `Transfer` places it (`landing`), compares it with what is there (`work_list`), notes
//! what it will write (`journal`), and writes that through one of the `files`.

mod claims;
mod common;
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
use self::steps::Copies;
use crate::provider::{ResourceType, Traits};

pub fn types() -> [ResourceType; 3] {
    [
        ResourceType::new(inputs::asset_schema(), Traits::default(), Copies::Asset),
        ResourceType::new(inputs::file_schema(), Traits::default(), Copies::OneFile),
        ResourceType::new(inputs::fetch_schema(), Traits { deletes_locally: true, ..Traits::default() }, Fetches),
    ]
}
