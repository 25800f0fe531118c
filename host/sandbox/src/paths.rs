//! Where a path really leads, and through which links.

use std::path::{Component, Path, PathBuf};

/// The kernel's own bound on links in one lookup.
const MAX_LINKS: usize = 40;

#[derive(Clone, Debug)]
pub struct Resolved {
    /// Absolute, with no link and no `..`. It need not exist.
    pub real: PathBuf,
    /// Where each symbolic link on the way lies.
    pub links: Vec<PathBuf>,
}

pub fn home() -> Option<PathBuf> {
    std::env::home_dir().filter(|home| home.is_absolute())
}

/// Expands a leading `~`, and joins a relative path to `base`.
pub fn absolute(base: &Path, path: &Path) -> PathBuf {
    match (path.strip_prefix("~"), home()) {
        (Ok(rest), Some(home)) => home.join(rest),
        _ => base.join(path),
    }
}

pub fn real(path: &Path) -> PathBuf {
    resolve(path).real
}

/// Like `canonicalize` for an absolute path, but it keeps a missing tail and reports the links.
pub fn resolve(path: &Path) -> Resolved {
    let mut resolved = Resolved { real: PathBuf::from("/"), links: Vec::new() };
    follow(path, &mut resolved);
    resolved
}

fn follow(path: &Path, resolved: &mut Resolved) {
    for component in path.components() {
        match component {
            Component::RootDir => resolved.real = PathBuf::from("/"),
            Component::ParentDir => _ = resolved.real.pop(),
            Component::Normal(name) => {
                resolved.real.push(name);
                if resolved.links.len() < MAX_LINKS
                    && let Ok(target) = std::fs::read_link(&resolved.real)
                {
                    resolved.links.push(resolved.real.clone());
                    resolved.real.pop();
                    follow(&target, resolved);
                }
            }
            Component::CurDir | Component::Prefix(_) => {}
        }
    }
}

pub fn is_within(path: &Path, roots: &[PathBuf]) -> bool {
    roots.iter().any(|root| path.starts_with(root))
}

/// Whether granting this real path would hand over the user's whole home.
pub fn holds_home(path: &Path) -> bool {
    static REAL_HOME: std::sync::LazyLock<Option<PathBuf>> =
        std::sync::LazyLock::new(|| home().map(|home| real(&home)));
    path.parent().is_none() || REAL_HOME.as_ref().is_some_and(|home| home.starts_with(path))
}
