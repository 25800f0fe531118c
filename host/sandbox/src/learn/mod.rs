//! Turns all that a command used, in a run with nothing refused, into the fewest grants that allow it.

pub mod variables;

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use crate::grants::defaults::{self, DefaultPaths};
use crate::grants::denials::Denials;
use crate::grants::network::{Destination, Host};
use crate::grants::read_only::{ReadOnlyPaths, ReadOnlyReason};
use crate::paths;
use crate::protocol::{Denial, LearnedGrant};

/// A folder is granted whole when more than this many of its entries would be.
const MOST_ENTRIES: usize = 8;

#[derive(Clone, Copy)]
pub enum FileUse {
    /// It was read, or listed.
    Read,
    Run,
    Write,
    /// It was made, removed or renamed, which changes its folder.
    Entry,
}

const RUN: &str = "run";
const ENTRY: &str = "make or remove";

/// Notes that a command used the file at the real path `path`.
pub fn note_file(needs: &Denials, usage: FileUse, path: &Path) {
    let (action, grant) = match usage {
        FileUse::Read => ("read", "read"),
        FileUse::Run => (RUN, "read"),
        FileUse::Write => ("write", "write"),
        FileUse::Entry => (ENTRY, "write"),
    };
    needs.record(action.into(), grant, path.display().to_string());
}

/// What a command used, by kind. Paths are real.
#[derive(Default)]
pub struct Usage {
    /// The files that it read or ran, and the folders that it listed.
    pub read: BTreeSet<PathBuf>,
    pub programs: BTreeSet<PathBuf>,
    pub written: BTreeSet<PathBuf>,
    /// Each path that it wrote, made, removed or renamed.
    pub changed: BTreeSet<PathBuf>,
    /// What it made or removed directly in the home or a [tool's](is_tools_home), which can't be granted whole.
    pub made_in_home: BTreeSet<PathBuf>,
    pub sockets: BTreeSet<PathBuf>,
    pub network: Vec<Destination>,
}

impl Usage {
    /// Sorts out what was recorded for a command.
    pub fn of(recorded: Vec<Denial>) -> Usage {
        let mut usage = Usage::default();
        for Denial { action, grant, value, .. } in recorded {
            // A terminal has another number at the next run.
            let path = PathBuf::from(if value.starts_with("/dev/pts/") { "/dev/pts" } else { &value });
            usage.changed.extend((grant == "write").then(|| path.clone()));
            usage.programs.extend((action == RUN).then(|| path.clone()));
            match (grant.as_str(), path.parent()) {
                ("network", _) => usage.network.extend(value.parse().map(as_localhost)),
                ("sockets", _) => _ = usage.sockets.insert(path),
                // Python's installers list it to find the system's name, and do without. A grant would open `shadow`.
                ("read", _) if value == "/etc" => {}
                ("read", _) => _ = usage.read.insert(store_around(&path).unwrap_or(path)),
                _ if let Some(whole) = store_around(&path).filter(|whole| *whole != path) => {
                    _ = usage.written.insert(whole)
                }
                (_, Some(folder)) if action == ENTRY && !paths::holds_home(folder) && !is_tools_home(folder) => {
                    usage.written.insert(folder.into());
                }
                _ if action == ENTRY => usage.made_in_home.extend(Some(path).filter(|path| path.exists())),
                _ => _ = usage.written.insert(path),
            }
        }
        usage
    }

    /// The path and network grants that allow it, less what a command in `cwd` may read by default. `scratch` is its
    /// private folder. What it changed of the `read_only` paths is granted by name.
    pub fn grants(
        &self,
        project: Option<&Path>,
        cwd: Option<&Path>,
        scratch: &Path,
        read_only: &ReadOnlyPaths,
    ) -> Vec<LearnedGrant> {
        let devices = |devices: &[&str]| devices.iter().map(PathBuf::from).collect::<Vec<_>>();
        let private = [devices(defaults::WRITE_DEVICES), devices(&["/proc"]), vec![scratch.into()]].concat();
        let own: Vec<PathBuf> = cwd.filter(|cwd| !paths::holds_home(cwd)).map(PathBuf::from).into_iter().collect();

        let mut write = fewest(self.written.iter().chain(&self.made_in_home), &private);
        // Where exactly a command writes in its own folder is apt to differ at the next run.
        if write.iter().any(|path| paths::is_within(path, &own)) {
            write = fewest(write.iter().chain(&own), &[]);
        }
        let held = self.changed.iter().filter_map(|path| read_only.holding(path));
        let opened: BTreeSet<PathBuf> =
            held.filter(|held| held.reason == ReadOnlyReason::SaysWhatToRun).map(|held| held.grant().into()).collect();
        write.retain(|path| !opened.contains(path));
        write.extend(opened.iter().cloned());
        let project_folder = project.filter(|project| !paths::holds_home(project)).map(PathBuf::from);
        let untrusted: Vec<PathBuf> = write.iter().chain(&own).cloned().chain(project_folder).collect();
        let by_default = DefaultPaths::look_up().readable(&untrusted);
        let read = fewest(&self.read, &[private, devices(defaults::READ_DEVICES), by_default, untrusted].concat());

        let grant = |key: &str, value| LearnedGrant { key: key.into(), value, is_default: false, remark: None };
        let of_path = |key, path: &PathBuf| {
            let remark = if paths::holds_home(path) {
                Some("this opens your whole home")
            } else if opened.contains(path) {
                Some("this says what to run, with no sandbox")
            } else if path == Path::new("/dev/pts") {
                Some("this opens your other terminals")
            } else {
                self.made_in_home.contains(path).then_some("it must exist before the command starts")
            };
            let is_default = key == "write" && own.contains(path);
            LearnedGrant { is_default, remark: remark.map(Into::into), ..grant(key, spelled(path, project)) }
        };
        let is_widest = |one: &&Destination| !self.network.iter().any(|other| other != *one && other.covers(one));
        let network: BTreeSet<String> = self.network.iter().filter(is_widest).map(ToString::to_string).collect();
        (gathered(read).iter().map(|path| of_path("read", path)))
            .chain(write.iter().map(|path| of_path("write", path)))
            .chain(network.into_iter().map(|value| grant("network", value)))
            .chain(self.sockets.iter().map(|path| of_path("sockets", path)))
            .collect()
    }
}

/// Whether `folder` lies in the home and has programs of `PATH` in it, as `~/.cargo` has. A grant to write it would let
/// a command replace those, and read the credentials beside them.
fn is_tools_home(folder: &Path) -> bool {
    static ALL: LazyLock<Vec<PathBuf>> = LazyLock::new(|| {
        let searched = std::env::split_paths(&std::env::var_os("PATH").unwrap_or_default()).collect::<Vec<_>>();
        let above = searched.iter().filter_map(|folder| Some(paths::real(folder.parent()?)));
        let home = paths::home().map(|home| paths::real(&home));
        // `~/.local` is shared by all tools.
        above
            .filter(|folder| home.is_some() && folder.parent() == home.as_deref() && !folder.ends_with(".local"))
            .collect()
    });
    ALL.iter().any(|each| each == folder)
}

/// The folder around `path` in which a tool uses other files at each run: a repository's `.git`, or a part of a tool's
/// home, such as `~/.cargo/registry`.
fn store_around(path: &Path) -> Option<PathBuf> {
    let is_store = |folder: &&Path| folder.ends_with(".git") || folder.parent().is_some_and(is_tools_home);
    path.ancestors().find(is_store).map(PathBuf::from)
}

/// `localhost` in place of its addresses, of which a client tries one or both.
fn as_localhost(destination: Destination) -> Destination {
    match destination {
        Destination::Endpoint { host, port } if Host::Localhost.covers(&host) => {
            Destination::Endpoint { host: Host::Localhost, port }
        }
        other => other,
    }
}

/// Those of `wanted` that lie neither within `covered` nor beneath one another.
fn fewest<'a>(wanted: impl IntoIterator<Item = &'a PathBuf>, covered: &[PathBuf]) -> Vec<PathBuf> {
    let sorted: BTreeSet<&PathBuf> = wanted.into_iter().filter(|path| !paths::is_within(path, covered)).collect();
    let mut kept: Vec<PathBuf> = sorted.into_iter().cloned().collect();
    kept.dedup_by(|later, earlier| later.starts_with(earlier));
    kept
}

/// `read`, with a folder in place of its entries where there are many. That is never a folder directly in `/` or the
/// home, such as `/etc` or `~/.config`, which hold the secrets of other programs too.
fn gathered(mut read: Vec<PathBuf>) -> Vec<PathBuf> {
    loop {
        let mut entries: BTreeMap<&Path, usize> = BTreeMap::new();
        read.iter().filter_map(|path| path.parent()).for_each(|folder| *entries.entry(folder).or_default() += 1);
        let is_narrow = |folder: &Path| folder.parent().is_some_and(|above| !paths::holds_home(above));
        entries.retain(|folder, count| *count > MOST_ENTRIES && is_narrow(folder));
        if entries.is_empty() {
            return read;
        }
        let folders: Vec<PathBuf> = entries.into_keys().map(PathBuf::from).collect();
        read = fewest(read.iter().chain(&folders), &[]);
    }
}

/// `path` in a form that suits another checkout, and another user.
fn spelled(path: &Path, project: Option<&Path>) -> String {
    let from = |base: Option<&Path>| path.strip_prefix(base?).ok();
    let home = paths::home().map(|home| paths::real(&home)).filter(|home| home.parent().is_some());
    match (from(project.filter(|project| !paths::holds_home(project))), from(home.as_deref())) {
        (Some(rest), _) if rest.as_os_str().is_empty() => ".".into(),
        (Some(rest), _) => format!("./{}", rest.display()),
        (None, Some(rest)) => format!("~/{}", rest.display()),
        (None, None) => path.display().to_string(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn learned(uses: &[(FileUse, String)], network: &[&str]) -> Vec<String> {
        let needs = Denials::learning();
        uses.iter().for_each(|(usage, path)| note_file(&needs, *usage, path.as_ref()));
        network.iter().for_each(|wanted| needs.record(String::new(), "network", wanted.to_string()));
        let project = Some(Path::new("/srv/project"));
        let grants =
            Usage::of(needs.take()).grants(project, project, "/srv/scratch".as_ref(), &ReadOnlyPaths::default());
        grants.into_iter().map(|grant| format!("{} {}", grant.key, grant.value)).collect()
    }

    #[test]
    fn only_what_lies_beyond_the_defaults_and_the_working_directory_is_learnt() {
        let mut uses = vec![
            (FileUse::Run, "/usr/bin/env".into()),
            (FileUse::Read, "/srv/project/in".into()),
            (FileUse::Entry, "/srv/project/out".into()),
            (FileUse::Entry, "/srv/scratch/temporary".into()),
            (FileUse::Write, "/dev/null".into()),
        ];
        assert_eq!(learned(&uses, &[]), ["write ."]);
        uses.extend([(FileUse::Entry, "/srv/site/a".into()), (FileUse::Read, "/srv/site/a/b".into())]);
        assert_eq!(learned(&uses, &[]), ["write .", "write /srv/site"]);
    }

    #[test]
    fn many_files_become_their_folder_unless_that_is_shared() {
        let files =
            |folder: &str, count| (0..count).map(|n| (FileUse::Read, format!("{folder}/{n}"))).collect::<Vec<_>>();
        assert_eq!(learned(&files("/srv/data", 2), &[]), ["read /srv/data/0", "read /srv/data/1"]);
        assert_eq!(learned(&files("/srv/data", 9), &[]), ["read /srv/data"]);
        assert_eq!(learned(&[files("/etc", 9), vec![(FileUse::Read, "/etc".into())]].concat(), &[]).len(), 9);
    }

    #[test]
    fn a_destination_that_another_covers_is_left_out() {
        assert_eq!(
            learned(&[], &["127.0.0.1:80", "[::1]:80", "a.test:80"]),
            ["network a.test:80", "network localhost:80"]
        );
        assert_eq!(learned(&[], &["a.test:80", "*"]), ["network *"]);
    }
}
