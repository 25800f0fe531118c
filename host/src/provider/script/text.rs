//! Finds the variables that a script names, in its own text and in the scripts that it runs.
//!
//! This reads words, and parses no language. A program that takes a variable without naming it can't be seen.

use std::collections::HashSet;
use std::fs::Metadata;
use std::io::Read;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use wasmcmd_sandbox::paths;

use crate::inputs::Shell;
use crate::model::{Marked, Value};
use crate::provider::scope::Scope;
use crate::provider::scope::grants;
use crate::provider::scope::services::ScriptFile;
use crate::support::background::lock;

/// Words after which the next one is a script to run.
const RUNNERS: [&str; 11] = ["sh", "bash", "dash", "python", "python3", "node", "ruby", "perl", ".", "source", "exec"];
/// Words that may stand before a command.
const PREFIXES: [&str; 9] = ["!", "if", "then", "else", "do", "env", "sudo", "time", "exec"];
const PACKAGE_VARIABLE: &str = "WASMCMD_PACKAGE";
/// A larger file is a program, and no script.
const MAX_SCRIPT_LEN: u64 = 1 << 20;
const MAX_SCRIPTS: usize = 32;
/// How the names of scripts end, which may lack the right to be run.
const SCRIPT_ENDINGS: [&str; 7] = [".sh", ".bash", ".py", ".js", ".mjs", ".rb", ".pl"];

/// A script's text, with the words of the scripts that it runs.
pub struct ScriptText {
    own: Arc<ScriptFile>,
    files: Vec<Arc<ScriptFile>>,
    /// Whether every script that it plainly runs could be read.
    pub is_complete: bool,
}

impl ScriptText {
    /// Reads `script`, as it would run with these `inputs`.
    pub fn of(scope: &Scope<'_>, inputs: &Value, script: &Marked<String>) -> ScriptText {
        let mut text = ScriptText { own: scan(script.expose()), files: Vec::new(), is_complete: true };
        if text.own.words.contains(PACKAGE_VARIABLE) {
            text.files.extend(package_files(scope));
        }
        if text.own.scripts.is_empty() {
            return text;
        }
        let Shell { dir, .. } = scope.read(inputs);
        let mut folders = vec![paths::absolute(&scope.services.project, dir.expose().as_ref())];
        let mut due = vec![text.own.clone()];
        let mut seen = HashSet::new();
        while let Some(file) = due.pop() {
            folders.extend(file.folders.iter().map(|folder| folders[0].join(folder)).collect::<Vec<_>>());
            for (path, is_plainly_run) in &file.scripts {
                let is_others =
                    path.starts_with("/bin/") || path.starts_with("/usr/bin/") || path.contains(PACKAGE_VARIABLE);
                if is_others || !seen.insert(path.clone()) {
                    continue;
                }
                // A variable at its start most often holds one of those folders.
                let relative =
                    path.strip_prefix('$').and_then(|rest| rest.split_once('/')).map_or(&**path, |(_, rest)| rest);
                let can_follow = !scope.is_remote() && !dir.is_unknown() && text.files.len() < MAX_SCRIPTS;
                let mut places =
                    (if can_follow { &folders[..] } else { &[] }).iter().map(|folder| folder.join(relative));
                match places.find_map(|place| Some((project_script(scope, &place, *is_plainly_run)?, place))) {
                    Some((found, place)) => {
                        folders.extend(place.parent().map(PathBuf::from));
                        due.push(found.clone());
                        text.files.push(found);
                    }
                    None => text.is_complete &= !is_plainly_run,
                }
            }
        }
        text
    }

    /// Whether `word` stands in it, or in a script that it runs.
    pub fn names(&self, word: &str) -> bool {
        self.files.iter().chain([&self.own]).any(|file| file.words.contains(word))
    }

    /// Whether its own text takes the value of `variable`, as `$D`, `${D}`, `environ["D"]` and `env.D` do.
    pub fn expands(&self, variable: &str) -> bool {
        self.own.expanded.contains(variable)
    }

    /// Whether it, or a script that it runs, puts `variable` after a slash. If that is empty, the path is the parent's.
    pub fn has_in_a_path(&self, variable: &str) -> bool {
        self.files.iter().chain([&self.own]).any(|file| file.in_paths.contains(variable))
    }
}

fn is_word_character(character: char) -> bool {
    character.is_alphanumeric() || character == '_'
}

/// The lines of a script, less their comments. A `#` before what may be more code is taken for part of a text.
fn code_lines(script: &str) -> impl Iterator<Item = &str> {
    let lines = script.lines().filter(|line| !line.trim_start().starts_with('#'));
    lines.map(|line| {
        line.split_once(" #").filter(|(_, rest)| !rest.contains(['"', '\'', ';'])).map_or(line, |(code, _)| code)
    })
}

/// The files that a shell script plainly runs: a path at the start of a command, or after an interpreter. One may
/// hold a variable.
pub fn scripts_run_by(script: &str) -> impl Iterator<Item = &str> {
    code_lines(script).flat_map(|line| line.split([';', '|', '&'])).filter_map(|command| {
        let words = command.split_whitespace().map(|word| word.trim_matches(['"', '\'', '(', '{']));
        let mut words = words.skip_while(|word| word.is_empty() || word.contains('=') || PREFIXES.contains(word));
        let first = words.next()?;
        if RUNNERS.contains(&first.rsplit('/').next()?) {
            words.find(|word| !word.starts_with('-')).filter(|file| file.contains(['/', '.', '$']))
        } else {
            (first.contains('/') && !first.contains(['<', '>'])).then_some(first)
        }
    })
}

fn scan(script: &str) -> Arc<ScriptFile> {
    let mut file = ScriptFile::default();
    for line in code_lines(script) {
        let mut at = 0;
        for piece in line.split_inclusive(|character| !is_word_character(character)) {
            let before = &line[..at];
            let word = piece.trim_end_matches(|character| !is_word_character(character));
            let follows = |leads: &[&str]| leads.iter().any(|lead| before.ends_with(lead)).then(|| word.to_string());
            file.expanded.extend(follows(&["$", "${", "env.", "[\"", "['", "(\"", "('"]));
            file.in_paths.extend(follows(&["/$", "/${", "/\"$", "/\"${"]));
            file.words.insert(word.into());
            at += piece.len();
        }
        let tokens = line
            .split(|each: char| each.is_whitespace() || "\"'`;|&<>()=".contains(each))
            .filter(|token| !token.is_empty());
        let tokens: Vec<&str> = tokens.collect();
        file.folders.extend(tokens.windows(2).filter(|pair| pair[0] == "cd").map(|pair| pair[1].into()));
        let may_be_script = |token: &&&str| token.starts_with("./") || has_script_ending(token);
        // What follows `$(dirname "$0")` starts with a slash.
        file.scripts
            .extend(tokens.iter().filter(may_be_script).map(|token| (token.trim_start_matches('/').into(), false)));
    }
    file.scripts.extend(scripts_run_by(script).map(|path| (path.into(), true)));
    Arc::new(file)
}

fn has_script_ending(name: &str) -> bool {
    SCRIPT_ENDINGS.iter().any(|ending| name.ends_with(ending))
}

/// A script of the project, if it can be read. A file that isn't `plainly_run` must look like a script.
fn project_script(scope: &Scope<'_>, path: &Path, is_plainly_run: bool) -> Option<Arc<ScriptFile>> {
    if let Some(file) = lock(&scope.services.scripts).get(path) {
        return Some(file.clone());
    }
    let found = path.metadata().ok().filter(Metadata::is_file)?;
    let is_script = is_plainly_run || found.mode() & 0o111 != 0 || has_script_ending(&path.to_string_lossy());
    let real =
        grants::readable(scope, path).ok().filter(|real| is_script && real.starts_with(&scope.services.project))?;
    let text = std::io::read_to_string(std::fs::File::open(real).ok()?.take(MAX_SCRIPT_LEN + 1)).ok()?;
    (text.len() as u64 <= MAX_SCRIPT_LEN)
        .then(|| lock(&scope.services.scripts).entry(path.into()).or_insert(scan(&text)).clone())
}

/// All of a package's files but its manifest, as one. Which of them a script runs is too often worked out as it runs.
fn package_files(scope: &Scope<'_>) -> Option<Arc<ScriptFile>> {
    let package_files = scope.ty.traits.files.as_ref()?;
    let read = || {
        let scripts =
            package_files.files.iter().filter(|(name, _)| !name.ends_with(".package.yaml") && !name.ends_with(".md"));
        scan(&scripts.map(|(_, file)| String::from_utf8_lossy(&file.bytes)).collect::<Vec<_>>().join("\n"))
    };
    Some(lock(&scope.services.scripts).entry(Path::new(&package_files.digest).into()).or_insert_with(read).clone())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_script_is_found_at_the_start_of_a_command_or_after_an_interpreter() {
        for (script, expected) in [
            ("./db.sh delete; rm -r data/a", &["./db.sh"][..]),
            ("cd x && MODE=a sudo /bin/bash -e db.sh", &["db.sh"]),
            ("if tools/check; then python3 drop.py; fi", &["tools/check", "drop.py"]),
            ("#!/bin/sh\n. \"$HERE/lib.sh\"", &["$HERE/lib.sh"]),
            ("sh -c true; cat a/b.txt 2>/dev/null", &[]),
        ] {
            assert_eq!(scripts_run_by(script).collect::<Vec<_>>(), expected, "{script}");
        }
    }

    #[test]
    fn a_bare_word_names_a_variable_and_does_not_expand_it() {
        let own = "rm data/$A ${B}x $CC; echo D; python -c 'os.environ[\"E\"]'\n# $C\ntrue # $D";
        let text = ScriptText { own: scan(own), files: Vec::new(), is_complete: true };
        assert_eq!(["A", "B", "C", "D", "E"].map(|name| text.expands(name)), [true, true, false, false, true]);
        assert!(text.names("D") && !text.names("C"));
    }
}
