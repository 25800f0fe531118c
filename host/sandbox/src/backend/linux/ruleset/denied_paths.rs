//! The paths that `sandbox.deny` holds back.
//!
//! A Landlock rule covers all that is beneath it. So a grant with a denied path inside is split: the kernel gets a rule
//! for everything beside that path, and none for the folders on the way to it. What is new in those folders has no
//! rule either, and the supervisor opens and changes it for the command. Whatever the supervisor leaves to the kernel
//! is still refused there.

use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

/// One command's denied paths. They are real, and need not exist.
#[derive(Clone, Default, PartialEq)]
pub struct DeniedPaths(pub Vec<PathBuf>);

impl DeniedPaths {
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// The denied path that the real path `location` is, or lies beneath.
    ///
    /// Files are compared as well as names, since a mount or a file system that folds case gives one file two names.
    pub fn holding(&self, location: &Path) -> Option<&PathBuf> {
        if self.is_empty() {
            return None;
        }
        self.0.iter().find(|hole| begins_with(location, hole)).or_else(|| {
            let above: Vec<_> = location.ancestors().filter_map(identity).collect();
            self.0.iter().find(|hole| identity(hole).is_some_and(|hole| above.contains(&hole)))
        })
    }

    /// The denied path to which the real path `location` is on the way.
    pub fn behind(&self, location: &Path) -> Option<&PathBuf> {
        if self.is_empty() {
            return None;
        }
        let own = identity(location);
        let is_passed = |hole: &Path| own.is_some() && hole.ancestors().any(|above| identity(above) == own);
        self.0.iter().find(|hole| begins_with(hole, location) || is_passed(hole))
    }

    /// The paths to give the kernel in place of the grant `root`: itself, or all of it that lies beside the holes.
    pub fn around(&self, root: &Path) -> Vec<PathBuf> {
        if self.is_empty() {
            return vec![root.into()];
        }
        match (self.holding(root), self.behind(root)) {
            (Some(_), _) => Vec::new(),
            (None, None) => vec![root.into()],
            (None, Some(_)) => {
                let entries = root.read_dir().into_iter().flatten().flatten();
                // A link needs no rule: what it leads to is judged.
                let entries = entries.filter(|entry| entry.file_type().is_ok_and(|kind| !kind.is_symlink()));
                entries.flat_map(|entry| self.around(&entry.path())).collect()
            }
        }
    }

    /// Whether the grant `root` has to be split.
    pub fn splits(&self, root: &Path) -> bool {
        !self.is_empty() && self.holding(root).is_none() && self.behind(root).is_some()
    }
}

fn identity(path: &Path) -> Option<(u64, u64)> {
    path.symlink_metadata().ok().map(|file| (file.dev(), file.ino()))
}

/// Like [`Path::starts_with`], but in either case.
fn begins_with(path: &Path, start: &Path) -> bool {
    let mut names = path.iter();
    start.iter().all(|wanted| names.next().is_some_and(|name| name.eq_ignore_ascii_case(wanted)))
}
