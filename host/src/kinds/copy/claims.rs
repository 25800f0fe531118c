//! The paths that this deployment's copies have claimed, so that one copy doesn't remove what another needs.
//!
//! On a replace the old copy is deleted after the new one is made. And a file may move from one copy's source to
//! another's, where it is found in place and not written again.

use super::tree::join;
use crate::lifecycle::Services;

/// The claims on one machine.
pub struct Claims<'a> {
    /// Keeps them for all of the deployment's resources.
    pub services: &'a Services,
    /// Names the machine.
    pub machine: String,
    /// The folder that the copy's paths start from, if they aren't whole.
    pub base: String,
}

impl Claims<'_> {
    /// Claims these paths.
    pub fn add<'p>(&self, paths: impl Iterator<Item = &'p String>) {
        self.services.note_written(&self.machine, paths.map(|path| join(&self.base, path)));
    }

    /// Whether a copy has claimed `path`.
    pub fn has(&self, path: &str) -> bool {
        self.services.has_written(&self.machine, &join(&self.base, path))
    }
}
