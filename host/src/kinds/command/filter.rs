//! Which files a list of globs takes in, and which folders need be opened to find them.

use std::path::Path;

use globset::{GlobBuilder, GlobSet, GlobSetBuilder};

use crate::inputs::Globs;
use crate::model::Result;

/// Globs of which the last to match decides, and `!` excludes.
pub struct FileFilter(Vec<FilterRule>);

struct FilterRule {
    includes: bool,
    files: GlobSet,
    /// For a rule that includes, the folders in which it may match. For one that excludes, those
    /// in which it matches everything.
    folders: GlobSet,
}

impl FileFilter {
    pub fn new(patterns: &Globs) -> Result<FileFilter> {
        FileFilter::spelled(patterns, |pattern| vec![pattern.into()])
    }

    pub fn for_artifacts(patterns: &Globs) -> Result<FileFilter> {
        FileFilter::spelled(patterns, crossing_anywhere)
    }

    fn spelled(patterns: &Globs, spell: fn(&str) -> Vec<String>) -> Result<FileFilter> {
        let rule = |written: &str| {
            let includes = !written.starts_with('!');
            let pattern = written.strip_prefix('!').unwrap_or(written).trim_start_matches("./");
            let folders = if includes {
                folders_on_the_way(pattern)
            } else {
                pattern.strip_suffix("/**").map_or(Vec::new(), spell)
            };
            Ok(FilterRule { includes, files: glob_set(&spell(pattern))?, folders: glob_set(&folders)? })
        };
        patterns.iter().map(rule).collect::<Result<_>>().map(FileFilter)
    }

    pub fn includes(&self, path: &Path) -> bool {
        self.0.iter().rev().find(|rule| rule.files.is_match(path)).is_some_and(|rule| rule.includes)
    }

    /// Whether any file beneath `folder` could be. If not, it isn't opened, and may be unreadable.
    pub fn may_include_beneath(&self, folder: &Path) -> bool {
        let is_whole = |rule: &FilterRule| folder.ancestors().any(|above| rule.folders.is_match(above));
        let decides = |rule: &&FilterRule| if rule.includes { rule.folders.is_match(folder) } else { is_whole(rule) };
        self.0.iter().rev().find(decides).is_some_and(|rule| rule.includes)
    }
}

fn glob_set(globs: &[String]) -> Result<GlobSet> {
    let mut set = GlobSetBuilder::new();
    for glob in globs {
        set.add(GlobBuilder::new(glob).literal_separator(true).build()?);
    }
    Ok(set.build()?)
}

/// Globs for each folder that a match of `pattern` could lie beneath.
fn folders_on_the_way(pattern: &str) -> Vec<String> {
    let mut globs = Vec::new();
    let mut above = String::new();
    let mut parts = pattern.split('/').peekable();
    while let Some(part) = parts.next() {
        // From a part that can span folders, any folder may be on the way.
        let is_whole_part = part.matches('{').count() == part.matches('}').count() && !part.contains(['[', '\\']);
        if part.contains("**") || !is_whole_part {
            return [globs, vec![format!("{above}**")]].concat();
        }
        if parts.peek().is_some() {
            globs.push(format!("{above}{part}"));
            above = format!("{above}{part}/");
        }
    }
    globs
}

/// The globs that together mean a pattern in which `**` crosses folders wherever it stands, as in `**.js`.
fn crossing_anywhere(pattern: &str) -> Vec<String> {
    let Some((before, after)) = pattern.split_once("**") else { return vec![pattern.into()] };
    let tails = crossing_anywhere(after.trim_start_matches('*'));
    tails.iter().flat_map(|tail| [format!("{before}*{tail}"), format!("{before}*/**/*{tail}")]).take(256).collect()
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::testing::seeded;

    #[test]
    fn a_folder_that_is_excluded_or_out_of_every_globs_way_is_not_opened() {
        for (patterns, is_opened) in [
            (&["**", "!private/**"][..], false),
            (&["out/*"], false),
            (&["*.json"], false),
            (&["**", "!private/**", "private/keep"], true),
            (&["**", "!private/*.key"], true),
            (&["{out,private/x}/*"], true),
        ] {
            let filter = FileFilter::new(&Globs(patterns.iter().map(|glob| glob.to_string()).collect())).unwrap();
            assert_eq!(filter.may_include_beneath(Path::new("private")), is_opened, "{patterns:?}");
        }
    }

    proptest! {
        #![proptest_config(ProptestConfig { cases: seeded().cases / 5, ..seeded() })]

        #[test]
        fn every_folder_above_an_included_file_is_opened(
            patterns in prop::collection::vec(r"!?((a|b|\*|\*\*|\{a,b/a\}|\[ab\])/){0,2}(a|\*|\*\*|\*\*a)", 1..4),
            files in prop::collection::vec("([ab]/){1,3}[ab]", 8),
        ) {
            let patterns = Globs(patterns);
            for filter in [FileFilter::new(&patterns).unwrap(), FileFilter::for_artifacts(&patterns).unwrap()] {
                for file in files.iter().map(Path::new).filter(|file| filter.includes(file)) {
                    let mut above = file.ancestors().skip(1).filter(|folder| *folder != Path::new(""));
                    prop_assert!(above.all(|folder| filter.may_include_beneath(folder)), "{file:?}");
                }
            }
        }
    }
}
