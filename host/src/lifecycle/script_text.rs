//! Finds the variables that a script names, in its own text and in the scripts that it runs.
//!
//! This reads words, and parses no language. A program that takes a variable without naming it can't be seen.

use std::collections::HashSet;
use std::io::Read;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use wasmcmd_sandbox::paths;

use super::grants;
use super::scope::Scope;
use super::services::ScriptFile;
use crate::inputs::Shell;
use crate::report::lock;
use crate::schema::Marked;
use crate::value::Value;

/// Words after which the next one is a script to run.
const RUNNERS: [&str; 11] = ["sh", "bash", "dash", "python", "python3", "node", "ruby", "perl", ".", "source", "exec"];
/// Words that may stand before a command.
const PREFIXES: [&str; 9] = ["!", "if", "then", "else", "do", "env", "sudo", "time", "exec"];
/// The variable that holds the folder of a package's files.
const PACKAGE_VARIABLE: &str = "WASMCMD_PACKAGE";
/// A larger file is a program, and no script.
const MAX_SCRIPT_LEN: u64 = 1 << 20;
/// The most files that are followed from one script.
const MAX_SCRIPTS: usize = 32;

/// A script's text, with the words of the scripts that it runs.
pub struct ScriptText<'a> {
    own: &'a str,
    own_words: HashSet<&'a str>,
    files: Vec<Arc<ScriptFile>>,
    /// Whether every script that it plainly runs could be read.
    pub is_complete: bool,
}

impl<'a> ScriptText<'a> {
    /// Reads `script`, as it would run with these `inputs`.
    pub fn of(scope: &Scope<'_>, inputs: &Value, script: &'a Marked<String>) -> ScriptText<'a> {
        let own = script.expose();
        let mut text = ScriptText { own, own_words: words(own).collect(), files: Vec::new(), is_complete: true };
        let mut due: Vec<String> = scripts_run_by(own).map(String::from).collect();
        if text.own_words.contains(PACKAGE_VARIABLE) {
            due.retain(|path| !path.contains(PACKAGE_VARIABLE));
            text.files.extend(package_files(scope));
        }
        if due.is_empty() {
            return text;
        }
        let Shell { dir, .. } = scope.read(inputs);
        let (folder, mut seen) = (paths::absolute(&scope.services.project, dir.expose().as_ref()), HashSet::new());
        while let Some(path) = due.pop() {
            let is_system_program = path.starts_with("/bin/") || path.starts_with("/usr/bin/");
            if is_system_program || !seen.insert(path.clone()) {
                continue;
            }
            let can_follow = !scope.is_remote() && !dir.is_unknown() && seen.len() <= MAX_SCRIPTS;
            match can_follow.then(|| project_file(scope, folder.join(path))).flatten() {
                Some(file) => {
                    due.extend(file.runs.iter().cloned());
                    text.files.push(file);
                }
                None => text.is_complete = false,
            }
        }
        text
    }

    /// Whether `word` stands in it, or in a script that it runs.
    pub fn names(&self, word: &str) -> bool {
        self.own_words.contains(word) || self.files.iter().any(|file| file.words.contains(word))
    }

    /// Whether its own text takes the value of `variable`, as `$D`, `${D}`, `environ["D"]` and `env.D` do.
    pub fn expands(&self, variable: &str) -> bool {
        let is_use = |(at, _): (usize, &str)| {
            let (before, after) = (&self.own[..at], &self.own[at + variable.len()..]);
            let leads = ["$", "${", "env.", "[\"", "['", "(\"", "('"];
            leads.iter().any(|lead| before.ends_with(lead)) && !after.starts_with(is_word_character)
        };
        self.own_words.contains(variable) && self.own.match_indices(variable).any(is_use)
    }
}

fn is_word_character(character: char) -> bool {
    character.is_alphanumeric() || character == '_'
}

fn words(text: &str) -> impl Iterator<Item = &str> {
    text.split(|character| !is_word_character(character)).filter(|word| !word.is_empty())
}

/// The files that a shell script plainly runs: a path at the start of a command, or after an interpreter. One may
/// hold a variable.
pub fn scripts_run_by(script: &str) -> impl Iterator<Item = &str> {
    let lines = script.lines().filter(|line| !line.trim_start().starts_with('#'));
    lines.flat_map(|line| line.split([';', '|', '&'])).filter_map(|command| {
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

fn scan(text: &str) -> Arc<ScriptFile> {
    Arc::new(ScriptFile {
        words: words(text).map(String::from).collect(),
        runs: scripts_run_by(text).map(String::from).collect(),
    })
}

/// A script of the project, if it can be read.
fn project_file(scope: &Scope<'_>, path: PathBuf) -> Option<Arc<ScriptFile>> {
    if let Some(file) = lock(&scope.services.scripts).get(&path) {
        return Some(file.clone());
    }
    let real = grants::readable(scope, &path).ok()?;
    if !real.starts_with(&scope.services.project) || !real.is_file() {
        return None;
    }
    let mut text = String::new();
    let len = std::fs::File::open(real).ok()?.take(MAX_SCRIPT_LEN + 1).read_to_string(&mut text).ok()?;
    (len as u64 <= MAX_SCRIPT_LEN).then(|| lock(&scope.services.scripts).entry(path).or_insert(scan(&text)).clone())
}

/// All of a package's files but its manifest, as one. Which of them a script runs is too often worked out as it runs.
fn package_files(scope: &Scope<'_>) -> Option<Arc<ScriptFile>> {
    let luggage = scope.frame?.luggage();
    let read = || {
        let scripts =
            luggage.files.iter().filter(|(name, _)| !name.ends_with(".package.yaml") && !name.ends_with(".md"));
        scan(&scripts.map(|(_, file)| String::from_utf8_lossy(&file.bytes)).collect::<Vec<_>>().join("\n"))
    };
    Some(lock(&scope.services.scripts).entry(Path::new(&luggage.digest).into()).or_insert_with(read).clone())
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
        let own = "rm data/$A ${B}x $CC; echo D; python -c 'os.environ[\"E\"]'";
        let text = ScriptText { own, own_words: words(own).collect(), files: Vec::new(), is_complete: true };
        assert_eq!(["A", "B", "C", "D", "E"].map(|name| text.expands(name)), [true, true, false, false, true]);
        assert!(text.names("D") && !text.names("C"));
    }
}
