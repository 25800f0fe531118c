//! Works out which of the caller's variables a command needs. Reading one is no system call, so this goes by signs.

use std::collections::BTreeSet;
use std::io::Read;
use std::path::Path;

use super::Usage;
use crate::paths;
use crate::protocol::LearnedGrant;

/// Programs, and the starts of the names of the variables that each reads.
const READERS: &[(&[&str], &[&str])] = &[
    (&["aws", "terraform", "tofu", "eksctl"], &["AWS_"]),
    (&["az", "terraform", "tofu"], &["AZURE_", "ARM_"]),
    (&["gcloud", "gsutil", "terraform", "tofu"], &["CLOUDSDK_", "GOOGLE_"]),
    (&["terraform", "tofu"], &["TF_"]),
    (&["gh"], &["GH_", "GITHUB_TOKEN"]),
    (&["git"], &["GIT_"]),
    (&["kubectl", "helm"], &["KUBE", "HELM_"]),
    (&["mysql", "mariadb"], &["MYSQL_"]),
    (&["psql", "pg_dump", "pg_restore"], &["PG"]),
    (&["vault"], &["VAULT_"]),
];
/// What a shell sets for itself.
const SET_BY_SHELLS: &[&str] = &["PWD", "OLDPWD", "SHLVL", "SHELL", "_"];
/// How many of the project's files are searched for names, and how much of each.
const MAX_FILES: usize = 256;
const MAX_FILE_LEN: u64 = 256 << 10;

/// Those of the `withheld` variables, which a confined command wouldn't get, that this one seems to use: its arguments
/// or a file that it read in `project` names them, a program that it ran is known to read them, or they hold a path
/// that it used.
pub fn used(withheld: &[(String, String)], argv: &[String], usage: &Usage, project: &Path) -> Vec<LearnedGrant> {
    let own_files = usage.read.iter().filter(|path| path.starts_with(project) && path.is_file());
    let texts: Vec<String> = own_files.take(MAX_FILES).filter_map(|path| text_of(path)).chain(argv.to_vec()).collect();
    let words: BTreeSet<&str> =
        texts.iter().flat_map(|text| text.split(|each: char| !each.is_ascii_alphanumeric() && each != '_')).collect();

    let has_run = |name: &&str| usage.programs.iter().any(|program| program.ends_with(name));
    let starts = READERS.iter().filter(|(programs, _)| programs.iter().any(has_run)).flat_map(|(_, starts)| *starts);
    let starts: Vec<&&str> = starts.collect();

    let is_used_path = |value: &str| {
        let path = Some(Path::new(value)).filter(|path| path.is_absolute()).map(paths::real);
        // A variable that names the project, or a folder above it, says nothing of what was read there.
        path.filter(|path| !paths::holds_home(path) && !project.starts_with(path) && !path.starts_with("/usr"))
            .is_some_and(|path| {
                [&usage.read, &usage.written, &usage.sockets].into_iter().flatten().any(|used| used.starts_with(&path))
            })
    };
    let is_used = |(name, value): &&(String, String)| {
        !SET_BY_SHELLS.contains(&name.as_str())
            && (words.contains(name.as_str())
                || starts.iter().any(|start| name.starts_with(**start))
                || is_used_path(value))
    };
    let grant = |(name, _): &(String, String)| LearnedGrant {
        key: "env".into(),
        value: name.clone(),
        is_default: false,
        remark: None,
    };
    withheld.iter().filter(is_used).map(grant).collect()
}

/// The start of a file, if it is text.
fn text_of(path: &Path) -> Option<String> {
    let mut bytes = Vec::new();
    std::fs::File::open(path).ok()?.take(MAX_FILE_LEN).read_to_end(&mut bytes).ok()?;
    (!bytes.contains(&0)).then(|| String::from_utf8_lossy(&bytes).into_owned())
}
