//! Where a path really leads, and through which links.

pub mod any_path;

use std::cell::RefCell;
use std::collections::HashMap;
use std::ffi::OsString;
use std::io::ErrorKind;
use std::os::unix::fs::MetadataExt;
use std::path::{Component, Path, PathBuf};
use std::sync::LazyLock;

/// The kernel's own bound on links in one lookup.
const MAX_LINKS: usize = 40;

static REAL_HOME: LazyLock<Option<PathBuf>> = LazyLock::new(|| home().map(|home| real(&home)));

/// Where a path leads, and the symbolic links that it goes through.
#[derive(Clone, Debug)]
pub struct Resolved {
    /// The path that it leads to: absolute, with no link and no `..`. It need not exist.
    pub real: PathBuf,
    /// Where each symbolic link on the way lies.
    pub links: Vec<PathBuf>,
}

impl Resolved {
    /// Whether a link inside `folder` has led out of it. A command that may write there could have planted that link.
    pub fn leaves(&self, folder: &Path) -> bool {
        !self.real.starts_with(folder) && self.links.iter().any(|link| link.starts_with(folder))
    }
}

/// The user's home folder, if it is known and absolute.
pub fn home() -> Option<PathBuf> {
    std::env::home_dir().filter(|home| home.is_absolute())
}

/// The path in an environment variable. An empty one counts as unset: CI passes a missing setting that way, and as
/// a path it would mean the project.
pub fn from_variable(name: &str) -> Option<PathBuf> {
    std::env::var_os(name).filter(|path| !path.is_empty()).map(PathBuf::from)
}

/// The folder for temporary files: `TMPDIR`, or the system's if that is unset or empty.
pub fn temporary_folder() -> PathBuf {
    std::path::absolute(std::env::temp_dir()).unwrap_or_else(|_| "/tmp".into())
}

/// Expands a leading `~`, and joins a relative path to `base`.
pub fn absolute(base: &Path, path: &Path) -> PathBuf {
    match (path.strip_prefix("~"), home()) {
        (Ok(rest), Some(home)) => home.join(rest),
        _ => base.join(path),
    }
}

/// Where an absolute path leads: [`resolve`], without the links.
pub fn real(path: &Path) -> PathBuf {
    resolve(path).real
}

/// Follows the links in an absolute path. Unlike `canonicalize`, it keeps a tail that doesn't exist, and
/// reports the links.
pub fn resolve(path: &Path) -> Resolved {
    resolve_from("/".into(), path, &|link| std::fs::read_link(link).ok())
}

/// Like [`resolve`], unless a folder on the way is this user's own and can't be searched, as a command can arrange.
/// The error is that folder.
pub fn resolve_surely(path: &Path) -> Result<Resolved, PathBuf> {
    LinkCache::default().resolve_surely(path)
}

/// Where `name` in the user's home leads.
pub fn real_in_home(name: &str) -> Option<PathBuf> {
    Some(resolve_from(REAL_HOME.clone()?, name.as_ref(), &|link| std::fs::read_link(link).ok()).real)
}

/// Resolves many paths that share their folders, and asks the kernel about each name only once.
#[derive(Default)]
pub struct LinkCache(RefCell<HashMap<OsString, Result<PathBuf, ErrorKind>>>);

impl LinkCache {
    fn read_link(&self, link: &Path) -> Result<PathBuf, ErrorKind> {
        let mut known = self.0.borrow_mut();
        if let Some(target) = known.get(link.as_os_str()) {
            return target.clone();
        }
        known.entry(link.into()).or_insert(std::fs::read_link(link).map_err(|cause| cause.kind())).clone()
    }

    /// Like [`resolve`], by the links as they were when each was first met.
    pub fn resolve(&self, path: &Path) -> Resolved {
        resolve_from("/".into(), path, &|link| self.read_link(link).ok())
    }

    /// Like [`resolve_surely`], in the same way.
    pub fn resolve_surely(&self, path: &Path) -> Result<Resolved, PathBuf> {
        let closed = std::cell::OnceCell::new();
        let is_own =
            |folder: &&Path| folder.metadata().is_ok_and(|found| found.uid() == rustix::process::geteuid().as_raw());
        let resolved = resolve_from("/".into(), path, &|link| {
            let target = self.read_link(link);
            if target == Err(ErrorKind::PermissionDenied) {
                link.parent().filter(is_own).into_iter().for_each(|folder| _ = closed.set(folder.to_path_buf()));
            }
            target.ok()
        });
        closed.into_inner().map_or(Ok(resolved), Err)
    }

    /// Like [`real`], in the same way.
    pub fn real(&self, path: &Path) -> PathBuf {
        self.resolve(path).real
    }
}

/// Resolves `path` from the real folder `start`. `read_link` gives a link's target, and `None` for anything else.
fn resolve_from(start: PathBuf, path: &Path, read_link: &dyn Fn(&Path) -> Option<PathBuf>) -> Resolved {
    let mut resolved = Resolved { real: start, links: Vec::new() };
    follow(path, &mut resolved, read_link);
    resolved
}

fn follow(path: &Path, resolved: &mut Resolved, read_link: &dyn Fn(&Path) -> Option<PathBuf>) {
    for component in path.components() {
        match component {
            Component::RootDir => resolved.real = PathBuf::from("/"),
            Component::ParentDir => _ = resolved.real.pop(),
            Component::Normal(name) => {
                resolved.real.push(name);
                if resolved.links.len() < MAX_LINKS
                    && let Some(target) = read_link(&resolved.real)
                {
                    resolved.links.push(resolved.real.clone());
                    resolved.real.pop();
                    follow(&target, resolved, read_link);
                }
            }
            Component::CurDir | Component::Prefix(_) => {}
        }
    }
}

/// Whether `path` is one of `roots`, or lies beneath one. It compares components, and follows no link.
pub fn is_within(path: &Path, roots: &[PathBuf]) -> bool {
    roots.iter().any(|root| path.starts_with(root))
}

/// Whether granting this real path would hand over the user's whole home.
pub fn holds_home(path: &Path) -> bool {
    path.parent().is_none() || REAL_HOME.as_ref().is_some_and(|home| home.starts_with(path))
}

#[cfg(test)]
mod tests {
    use std::os::unix::fs::symlink;

    use super::*;

    fn folder() -> (tempfile::TempDir, PathBuf) {
        let temporary = tempfile::tempdir().unwrap();
        let root = temporary.path().canonicalize().unwrap();
        (temporary, root)
    }

    #[test]
    fn links_are_followed_and_reported_and_a_missing_tail_is_kept() {
        let (_kept, root) = folder();
        std::fs::create_dir_all(root.join("a/b")).unwrap();
        symlink("a/b", root.join("relative")).unwrap();
        symlink(root.join("relative"), root.join("absolute")).unwrap();
        let resolved = resolve(&root.join("absolute/./missing/file"));
        assert_eq!(resolved.real, root.join("a/b/missing/file"));
        assert_eq!(resolved.links, [root.join("absolute"), root.join("relative")]);
        // As in the kernel, `..` starts from a link's target.
        assert_eq!(real(&root.join("relative/..")), root.join("a"));
        assert_eq!(real("/../..".as_ref()), Path::new("/"));
    }

    #[test]
    fn a_circle_of_links_ends() {
        let (_kept, root) = folder();
        symlink("circle", root.join("circle")).unwrap();
        assert_eq!(resolve(&root.join("circle")).links.len(), MAX_LINKS);
    }

    #[test]
    fn only_a_whole_leading_tilde_is_the_home() {
        let from_base = |path: &str| absolute("/base".as_ref(), path.as_ref());
        assert_eq!(from_base("a"), Path::new("/base/a"));
        assert_eq!(from_base("/a"), Path::new("/a"));
        assert_eq!(from_base("~a"), Path::new("/base/~a"));
        assert_eq!(from_base("a/~"), Path::new("/base/a/~"));
        assert_eq!(from_base("~/a"), home().unwrap_or("/base/~".into()).join("a"));
    }

    #[test]
    fn being_within_goes_by_whole_components() {
        let roots = ["/srv/app".into()];
        for (path, within) in [("/srv/app", true), ("/srv/app/a", true), ("/srv/apple", false), ("/srv", false)] {
            assert_eq!(is_within(path.as_ref(), &roots), within, "{path}");
        }
    }

    #[test]
    fn the_home_is_held_by_itself_and_what_is_above_it() {
        assert!(holds_home("/".as_ref()));
        let Some(home) = home().map(|home| real(&home)) else { return };
        assert!(home.ancestors().all(holds_home));
        assert!(!holds_home(&home.join("project")));
    }
}
