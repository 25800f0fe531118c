//! Notices that a command has changed what git will run. The next `git` in that folder is not confined.

use std::collections::BTreeMap;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use crate::access::Access;
use crate::paths;

/// The files in `.git` that can name a program, or another folder of settings.
const SETTINGS: &[&str] = &["config", "config.worktree", "commondir"];

/// Some files, each with its inode, its length and when it last changed.
type FileVersions = BTreeMap<PathBuf, (u64, u64, i64, i64)>;

/// The `.git` folders that a command can write, as they were when it started.
#[derive(Default)]
pub struct GitWatch(Vec<(PathBuf, FileVersions)>);

impl GitWatch {
    /// Looks at the `.git` in each of `folders`, if `access` lets the command change it.
    pub fn start<'a>(folders: impl Iterator<Item = &'a Path>, access: &Access) -> GitWatch {
        let mut folders: Vec<&Path> = folders.collect();
        folders.dedup();
        folders.retain(|folder| folder.join(".git").symlink_metadata().is_ok());
        let all = folders.into_iter().map(|folder| paths::real(folder).join(".git"));
        GitWatch(all.filter(|git| access.can_write(git)).map(|git| (git.clone(), versions(&git))).collect())
    }

    /// A warning for each of them in which a hook or the settings have been written since.
    pub fn warnings(&self) -> Vec<String> {
        let changed = self.0.iter().filter_map(|(git, before)| {
            let (path, _) = versions(git).into_iter().find(|(path, version)| before.get(path) != Some(version))?;
            // A hook isn't named: `hooks` could be a link to a folder that the command may not list.
            Some(Some(git.join("hooks")).filter(|hooks| path.starts_with(hooks)).unwrap_or(path))
        });
        let risk = "git runs what that names, with no sandbox. Check it, and if the command has no business there, add";
        changed
            .map(|path| {
                format!("{} changed while the command ran: {risk}\n  sandbox: {{ deny: [.git] }}", path.display())
            })
            .collect()
    }
}

fn versions(git: &Path) -> FileVersions {
    let hooks = git.join("hooks").read_dir().into_iter().flatten().flatten().map(|entry| entry.path());
    let hooks = hooks.filter(|hook| hook.extension().is_none_or(|extension| extension != "sample"));
    // In a worktree, `.git` is a file that names the real folder.
    let files = hooks.chain(SETTINGS.iter().map(|name| git.join(name))).chain([git.into()]);
    let version = |path: PathBuf| {
        let file = path.metadata().ok().filter(|file| !file.is_dir())?;
        Some((path, (file.ino(), file.len(), file.ctime(), file.ctime_nsec())))
    };
    files.filter_map(version).collect()
}
