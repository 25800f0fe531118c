//! `remote:CopyToRemote` and `remote:CopyFile`: local files, kept the same on a host over SFTP.

mod gather;
mod inputs;
mod manifest;
mod steps;
mod transfer;
mod tree;

use self::steps::Copies;
use crate::lifecycle::Kind;

/// This folder's kinds.
pub fn kinds() -> Vec<Box<dyn Kind>> {
    vec![Box::new(Copies::Asset), Box::new(Copies::OneFile)]
}
