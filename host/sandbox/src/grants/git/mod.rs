//! Finds the repositories around a folder, and the files by which git decides what to run there.

pub mod config;

use std::io::ErrorKind;
use std::path::{Path, PathBuf};

use self::config::{GitConfig, text_of};
use crate::paths;

/// What a git folder holds that names a program, or another git folder.
const CONTROL_FILES: [&str; 5] = ["hooks", "config", "config.worktree", "commondir", "gitdir"];
/// How deep in `modules` a submodule's git folder is looked for.
const MAX_DEPTH: usize = 32;

/// A work tree, and where git keeps its data. All paths are real.
pub struct Repository {
    top: PathBuf,
    /// `.git`, or the folder that it names, as in a worktree or a submodule.
    git_folder: PathBuf,
    /// The git folder that all worktrees share.
    common: PathBuf,
}

impl Repository {
    /// The repositories in which the real path `folder` lies, innermost first.
    pub fn around(folder: &Path) -> impl Iterator<Item = Repository> {
        folder.ancestors().filter(|top| top.join(".git").symlink_metadata().is_ok()).map(|top| {
            let git_folder = paths::real(&named_in(&top.join(".git"), "gitdir:").unwrap_or_else(|| top.join(".git")));
            let common = named_in(&git_folder.join("commondir"), "").map(|common| paths::real(&common));
            Repository { top: top.into(), common: common.unwrap_or_else(|| git_folder.clone()), git_folder }
        })
    }

    /// The folder that git must read to work here, if it can be trusted to be this repository's.
    ///
    /// A command could have written a `.git` that points anywhere, so the other end has to point back. A repository
    /// in the home holds the user's settings, and no project.
    pub fn data_folder(&self) -> Option<&Path> {
        let Repository { top, git_folder, common } = self;
        let points_back = if git_folder != common {
            git_folder.parent() == Some(&common.join("worktrees"))
                && named_in(&git_folder.join("gitdir"), "").is_some_and(|back| paths::real(&back) == top.join(".git"))
        } else {
            let work_trees = || GitConfig::read([git_folder.join("config")]).work_trees;
            *git_folder == top.join(".git") || work_trees().iter().any(|back| paths::real(&common.join(back)) == *top)
        };
        let is_narrow = !paths::holds_home(top) && !paths::holds_home(common);
        (points_back && is_narrow && common.join("objects").is_dir()).then_some(common)
    }

    /// The folder that holds `.git`.
    pub fn top(&self) -> &Path {
        &self.top
    }

    /// The hooks and the configuration of this repository, and then those of its other worktrees and of its submodules,
    /// each with the folder that stands for all of them. They need not exist.
    pub fn control_files(&self) -> [(Option<PathBuf>, Vec<PathBuf>); 3] {
        let shared = GitConfig::read(shared_config_files());
        let mut own = shared.files.clone();
        // With an end to follow, a link in the place of `.git` is found on the way.
        own.push(self.top.join(".git/config"));
        add_git_folder(&mut own, &self.common, Some(&self.top), &shared);
        if self.git_folder != self.common {
            add_git_folder(&mut own, &self.git_folder, Some(&self.top), &shared);
        }
        let [worktrees, mut submodules] =
            [self.common.join("worktrees"), self.git_folder.join("modules")].map(|folder| {
                let mut found = Vec::new();
                add_git_folders_in(&mut found, &folder, &shared, 0);
                (Some(folder), found)
            });
        // git takes what it finds in the place of a submodule that hasn't been cloned yet.
        let list = self.top.join(".gitmodules");
        if let Some(text) = text_of(&list) {
            for (name, path) in config::submodules(&text) {
                let folder = self.git_folder.join("modules").join(name);
                submodules.1.extend(Some(folder).filter(|folder| !folder.join("config").is_file()));
                submodules.1.extend(Some(self.top.join(&path).join(".git")).filter(|entry| !entry.is_dir()));
                if self.top.join(&path).join(".git").is_dir() {
                    add_git_folder(&mut submodules.1, &self.top.join(&path).join(".git"), None, &shared);
                }
            }
            submodules.1.push(list);
        }
        [(None, own), worktrees, submodules]
    }
}

fn shared_config_files() -> impl Iterator<Item = PathBuf> {
    let settings = paths::from_variable("XDG_CONFIG_HOME").or_else(|| Some(paths::home()?.join(".config")));
    let users = [paths::home().map(|home| home.join(".gitconfig")), settings.map(|folder| folder.join("git/config"))];
    users.into_iter().chain([paths::from_variable("GIT_CONFIG_GLOBAL"), Some("/etc/gitconfig".into())]).flatten()
}

/// The path that the one-line `file` holds after `prefix`. A relative one starts beside the file.
fn named_in(file: &Path, prefix: &str) -> Option<PathBuf> {
    Some(file.parent()?.join(text_of(file)?.strip_prefix(prefix)?.trim()))
}

/// Adds to `found` what the git folder `folder` makes git run. `top` is its work tree, where that is known.
fn add_git_folder(found: &mut Vec<PathBuf>, folder: &Path, top: Option<&Path>, shared: &GitConfig) {
    found.extend(CONTROL_FILES.map(|name| folder.join(name)));
    let config = GitConfig::read(["config", "config.worktree"].map(|name| folder.join(name)));
    let linked_top = named_in(&folder.join("gitdir"), "").and_then(|entry| Some(entry.parent()?.to_path_buf()));
    let named_tops = config.work_trees.iter().map(|tree| folder.join(tree));
    let mut hook_folders = vec![folder.join("hooks")];
    for top in named_tops.chain(linked_top).chain(top.map(PathBuf::from)) {
        found.extend(Some(top.join(".git")).filter(|entry| entry.is_file()));
        for hooks in config.hook_folders.iter().chain(&shared.hook_folders).map(|hooks| paths::absolute(&top, hooks)) {
            // Husky's hooks only hand over to the scripts in the folder above them.
            hook_folders.push(hooks.parent().filter(|above| above.ends_with(".husky")).unwrap_or(&hooks).into());
        }
    }
    for hooks in hook_folders {
        let linked = entries(found, &hooks).filter(|hook| hook.file_type().is_ok_and(|kind| kind.is_symlink()));
        let linked: Vec<PathBuf> = linked.map(|hook| hook.path()).collect();
        found.extend(linked.into_iter().chain([hooks]));
    }
    found.extend(config.files);
}

/// The same for each git folder beneath `folder`. A submodule's name may have slashes.
fn add_git_folders_in(found: &mut Vec<PathBuf>, folder: &Path, shared: &GitConfig, depth: usize) {
    if depth > MAX_DEPTH {
        return;
    }
    for inner in entries(found, folder).filter(|entry| entry.file_type().is_ok_and(|kind| kind.is_dir())) {
        // A command can remove `HEAD`, and can neither remove nor make these.
        let inner = inner.path();
        let marks = ["config", "commondir"];
        if marks.iter().any(|name| inner.join(name).is_file()) {
            add_git_folder(found, &inner, None, shared);
            ["worktrees", "modules"]
                .iter()
                .for_each(|name| add_git_folders_in(found, &inner.join(name), shared, depth + 1));
        } else {
            found.extend(marks.map(|name| inner.join(name)).into_iter().filter(|mark| !mark.is_dir()));
            add_git_folders_in(found, &inner, shared, depth + 1);
        }
    }
}

/// What `folder` holds. One that can't be listed, as a command can arrange, is added to `found` whole.
fn entries(found: &mut Vec<PathBuf>, folder: &Path) -> impl Iterator<Item = std::fs::DirEntry> + use<> {
    let listing = folder.read_dir();
    found.extend(
        listing.as_ref().is_err_and(|error| error.kind() == ErrorKind::PermissionDenied).then(|| folder.into()),
    );
    listing.into_iter().flatten().flatten()
}
