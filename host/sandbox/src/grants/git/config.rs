//! Reads the few settings of git that say where its hooks and its other settings are.
//!
//! git itself isn't asked: it may be missing, and starting it would cost more than the command.

use std::path::{Path, PathBuf};

use crate::paths;

/// git's own bound on files that include one another.
const MAX_DEPTH: usize = 10;
/// How far includes are followed for the user's name. Files that include themselves multiply at each level.
const MAX_INCLUDED_DEPTH: usize = 2;
/// A larger file is no configuration that a person or git wrote.
const MAX_FILE_LEN: u64 = 4 << 20;

/// What some configuration files say. Every value counts, not only the last, and every include whatever its condition.
#[derive(Default)]
pub struct GitConfig {
    /// The files that were read or looked for, the included ones too.
    pub files: Vec<PathBuf>,
    /// Each `core.hooksPath`.
    pub hook_folders: Vec<PathBuf>,
    /// Each `core.worktree`.
    pub work_trees: Vec<PathBuf>,
}

impl GitConfig {
    /// Reads `files`, which need not exist.
    pub fn read(files: impl IntoIterator<Item = PathBuf>) -> GitConfig {
        let mut config = GitConfig::default();
        files.into_iter().for_each(|file| config.add(file, 0));
        config
    }

    fn add(&mut self, file: PathBuf, depth: usize) {
        if depth > MAX_DEPTH || self.files.contains(&file) {
            return;
        }
        self.files.push(file.clone());
        for GitSetting { section, key, value, .. } in settings(&text_of(&file).unwrap_or_default()) {
            match (section.as_str(), key.as_str()) {
                _ if value.is_empty() => {}
                ("core", "hookspath") => self.hook_folders.push(value.into()),
                ("core", "worktree") => self.work_trees.push(value.into()),
                ("include" | "includeif", "path") => {
                    self.add(paths::absolute(file.parent().unwrap_or(&file), value.as_ref()), depth + 1);
                }
                _ => {}
            }
        }
    }
}

/// The text of one of git's small files. Anything else, such as a FIFO, has none.
pub fn text_of(file: &Path) -> Option<String> {
    file.metadata().ok().filter(|found| found.is_file() && found.len() <= MAX_FILE_LEN)?;
    Some(String::from_utf8_lossy(&std::fs::read(file).ok()?).into_owned())
}

/// The settings of `file`, with those of each file that it includes unconditionally in that one's place.
fn with_includes(file: &Path, depth: usize) -> Vec<GitSetting> {
    let expand = |each: GitSetting| match (each.section.as_str(), each.key.as_str()) {
        ("include", "path") if depth < MAX_INCLUDED_DEPTH => {
            with_includes(&paths::absolute(file.parent().unwrap_or(file), each.value.as_ref()), depth + 1)
        }
        _ => vec![each],
    };
    settings(&text_of(file).unwrap_or_default()).into_iter().flat_map(expand).collect()
}

/// The user's global `user.name` and `user.email`, as the text of a configuration.
pub fn identity() -> String {
    let in_home = [".config/git/config", ".gitconfig"].into_iter().filter_map(paths::real_in_home).collect();
    let files: Vec<PathBuf> = paths::from_variable("GIT_CONFIG_GLOBAL").map_or(in_home, |file| vec![file]);
    let all = files.iter().flat_map(|file| with_includes(file, 0));
    let own = all.filter(|each| each.section == "user" && ["name", "email"].contains(&each.key.as_str()));
    let quoted = |value: &str| value.replace('\\', "\\\\").replace('"', "\\\"").replace('\n', " ");
    own.map(|each| format!("[user]\n{} = \"{}\"\n", each.key, quoted(&each.value))).collect()
}

/// The name and the path of each submodule in the text of a `.gitmodules`.
pub fn submodules(text: &str) -> Vec<(String, String)> {
    let paths = settings(text).into_iter().filter(|each| each.section == "submodule" && each.key == "path");
    paths.map(|each| (each.name, each.value)).collect()
}

/// One line such as `path = lib`, under a header such as `[submodule "name"]`. The section and the key are in lower
/// case.
struct GitSetting {
    section: String,
    name: String,
    key: String,
    value: String,
}

fn settings(text: &str) -> Vec<GitSetting> {
    let mut section = String::new();
    let mut name = String::new();
    let mut found = Vec::new();
    let text = text.trim_start_matches('\u{feff}').replace("\r\n", "\n").replace("\\\n", "");
    for mut line in text.lines().map(str::trim) {
        if let Some(header) = line.strip_prefix('[') {
            let (header, rest) = header.split_once("\"]").or(header.split_once(']')).unwrap_or((header, ""));
            let (kind, quoted) = header.split_once([' ', '\t']).unwrap_or((header, ""));
            (section, name, line) = (kind.to_lowercase(), unquoted(quoted), rest);
        }
        if let Some((key, value)) = line.split_once('=') {
            let section = section.clone();
            let name = name.clone();
            found.push(GitSetting { section, name, key: key.trim().to_lowercase(), value: unquoted(value) });
        }
    }
    found
}

/// A value without its quotes, its escapes and the comment after it.
fn unquoted(value: &str) -> String {
    let mut plain = String::new();
    let mut is_quoted = false;
    let mut rest = value.trim().chars();
    while let Some(next) = rest.next() {
        match next {
            '"' => is_quoted = !is_quoted,
            '\\' => plain.extend(rest.next()),
            '#' | ';' if !is_quoted => return plain.trim_end().into(),
            other => plain.push(other),
        }
    }
    plain
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_setting_is_found_however_git_lets_it_be_written() {
        for text in [
            "[core]\n\thooksPath = my hooks\n",
            "\u{feff}[CORE]\r\nhookspath=\"my hooks\" ; shared\r\n",
            "[core] hooksPath = my \\\nhooks # shared",
            "[user]\nhooksPath = other\n[core]\n# hooksPath = old\nhooksPath = \"my\" hooks",
        ] {
            let file = tempfile::NamedTempFile::new().unwrap();
            std::fs::write(&file, text).unwrap();
            assert_eq!(GitConfig::read([file.path().into()]).hook_folders, [Path::new("my hooks")], "{text}");
        }
    }
}
