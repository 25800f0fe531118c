//! The input `exclude`: the parts of a source that a copy leaves out. Its patterns read as those of `.gitignore` do.

use globset::{GlobBuilder, GlobMatcher};

use super::tree::folders_above;
use crate::inputs::Globs;
use crate::model::{Declared, Value};

/// The input of a copy whose source may be a folder.
#[derive(Declared)]
pub struct Excluding {
    /// Patterns of what to leave out, as in `.gitignore`: `node_modules`, `*.log`, `/build`, `!keep.log`. What they
    /// match is never pruned either.
    pub exclude: Globs,
}

#[derive(Clone, Default)]
pub struct Exclusions(Vec<Exclusion>);

#[derive(Clone)]
struct Exclusion {
    paths: GlobMatcher,
    is_for_folders: bool,
    /// Whether it starts with `!`, and so takes back an earlier one.
    is_exception: bool,
}

impl Exclusions {
    /// Those of checked `inputs`.
    pub fn of(inputs: &Value) -> Exclusions {
        let read = |written: &str| {
            let pattern = written.strip_prefix('!').unwrap_or(written);
            let path = pattern.trim_end_matches('/');
            let whole = match path.strip_prefix("./").or(path.strip_prefix('/')) {
                Some(from_top) => from_top.into(),
                None if path.contains('/') => path.into(),
                None => format!("**/{path}"),
            };
            let paths = GlobBuilder::new(&whole).literal_separator(true).build().ok()?.compile_matcher();
            Some(Exclusion { paths, is_for_folders: pattern.ends_with('/'), is_exception: written.starts_with('!') })
        };
        Exclusions(Excluding::from_value(inputs).exclude.iter().filter_map(read).collect())
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Whether the entry at `path` beneath the source is left out, given that the folder which holds it isn't.
    pub fn names(&self, path: &str, is_folder: bool) -> bool {
        let matches = |each: &&Exclusion| (is_folder || !each.is_for_folders) && each.paths.is_match(path);
        !path.is_empty() && self.0.iter().rev().find(matches).is_some_and(|each| !each.is_exception)
    }

    /// Whether it, or a folder above it, is left out.
    pub fn covers(&self, path: &str, is_folder: bool) -> bool {
        !self.is_empty() && (self.names(path, is_folder) || folders_above(path).any(|folder| self.names(folder, true)))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::value;

    #[test]
    fn patterns_read_as_in_gitignore() {
        let all =
            Exclusions::of(&value!({"exclude": ["node_modules", "*.log", "!keep.log", "/build", "cache/", "a/*.tmp"]}));
        for path in
            ["node_modules/x", "a/node_modules/x/y", "a/b.log", "build/out", "a/cache/x", "a/x.tmp", "build/keep.log"]
        {
            assert!(all.covers(path, false), "{path}");
        }
        for path in ["", "a/keep.log", "a/build/out", "cache", "a/b/x.tmp", "node_modules.txt"] {
            assert!(!all.covers(path, false), "{path}");
        }
    }
}
