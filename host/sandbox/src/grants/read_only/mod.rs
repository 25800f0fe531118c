//! The paths inside a command's write grants that it may read and run, but not change: the state, the files that say
//! what to run, and those of `sandbox.readOnly`.
//!
//! A Landlock rule covers all that is beneath it. So a write grant that holds such a path gets a rule only for reading,
//! and the supervisor makes each change there for the command. Whatever it leaves to the kernel is refused.

mod find;

use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use crate::grants::denials::Denial;
use crate::paths;

/// How the names of Pulumi's project and stack files end, after `Pulumi.`.
const PULUMI_ENDINGS: [&str; 3] = [".yaml", ".yml", ".json"];
/// How the name of a state ends, by custom. A project may have one for each stack.
pub const STATE_ENDING: &str = ".state.json";
/// What follows a state's name in those of its files: its snapshot, its journal, its lock, its next snapshot and its
/// backup.
pub const STATE_SUFFIXES: [&str; 5] = ["", ".journal", ".lock", ".new", ".backup"];
/// How deep in a read-only folder a file with a second name is looked for.
const MAX_DEPTH: usize = 8;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum ReadOnlyReason {
    /// It belongs to the state. Nothing opens it.
    Own,
    /// `sandbox.readOnly` lists it.
    Listed,
    /// wasmcmd, Pulumi, git or a CI service goes by it. Naming it in `write` opens it.
    SaysWhatToRun,
}

#[derive(Clone, Debug, PartialEq)]
pub struct ReadOnlyPath {
    /// Its real path. It need not exist.
    pub path: PathBuf,
    pub reason: ReadOnlyReason,
    /// A folder whose name in `write` opens it too, with others of its sort, as `.git/modules` does for submodules.
    pub group: Option<PathBuf>,
}

impl ReadOnlyPath {
    /// What to name in `write`, to open it.
    pub fn grant(&self) -> &Path {
        self.group.as_deref().unwrap_or(&self.path)
    }
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct ReadOnlyPaths {
    /// Each path, after its [`folded`] spelling.
    held: Vec<(Vec<u8>, ReadOnlyPath)>,
    /// The folders in which states, and Pulumi's project and stack files, are read-only by their names.
    project_folders: Vec<PathBuf>,
    opened: Vec<PathBuf>,
    project: Option<PathBuf>,
}

impl ReadOnlyPaths {
    fn add(&mut self, held: ReadOnlyPath) {
        if !self.held.iter().any(|(_, other)| other.path.as_os_str() == held.path.as_os_str()) {
            self.held.push((folded(&held.path), held));
        }
    }

    pub fn is_empty(&self) -> bool {
        self.held.is_empty() && self.project_folders.is_empty()
    }

    /// The read-only path that the real path `location` is, or lies beneath.
    pub fn holding(&self, location: &Path) -> Option<ReadOnlyPath> {
        let spelled = folded(location);
        let holds =
            |(start, held): &&(Vec<u8>, ReadOnlyPath)| begins_with(&spelled, start) && agree(location, &held.path);
        let mut held = self.held.iter().filter(holds).map(|(_, held)| held.clone()).chain(self.by_name(location));
        let is_named = |held: &ReadOnlyPath| {
            paths::is_within(location, &self.opened)
                || held.group.as_ref().is_some_and(|group| self.opened.contains(group))
        };
        held.find(|held| held.reason != ReadOnlyReason::SaysWhatToRun || !is_named(held))
    }

    fn is_group(&self, folder: &Path) -> bool {
        self.held.iter().any(|(_, held)| held.group.as_deref() == Some(folder))
    }

    /// `location`, if its name in a project's folder says that it is one of Pulumi's files, or a state.
    fn by_name(&self, location: &Path) -> Option<ReadOnlyPath> {
        let folder = location.parent()?;
        let spelled = location.file_name()?;
        let name = String::from_utf8(folded(spelled.as_ref())).ok()?;
        let is_state = STATE_SUFFIXES
            .iter()
            .any(|suffix| name.strip_suffix(suffix).is_some_and(|name| name.ends_with(STATE_ENDING)));
        let is_pulumis = name.starts_with("pulumi.")
            && PULUMI_ENDINGS.iter().any(|ending| name.ends_with(ending))
            && (spelled.as_bytes().starts_with(b"Pulumi") || folds_case(folder));
        if !is_state && !is_pulumis {
            return None;
        }
        self.project_folders.iter().find(|project| folded(project) == folded(folder) && agree(project, folder))?;
        Some(ReadOnlyPath { path: location.into(), reason: ReadOnlyReason::SaysWhatToRun, group: None })
    }

    /// A read-only path to which the real path `location` is on the way.
    pub fn behind(&self, location: &Path) -> Option<ReadOnlyPath> {
        let spelled = folded(location);
        let passes =
            |(path, held): &&(Vec<u8>, ReadOnlyPath)| begins_with(path, &spelled) && agree(location, &held.path);
        let mut passed = self.held.iter().filter(passes).map(|(_, held)| held);
        passed.find(|held| self.holding(&held.path).is_some()).cloned()
    }

    /// Whether the kernel must not be told to let a command write all of `root`.
    pub fn splits(&self, root: &Path) -> bool {
        self.holding(root).is_some()
            || self.behind(root).is_some()
            || self.project_folders.iter().any(|folder| folder.starts_with(root))
    }

    /// The read-only path under which the file with this device and inode has a name, as a hard link gives it.
    pub fn sharing(&self, device: u64, inode: u64) -> Option<ReadOnlyPath> {
        fn name_in(path: &Path, file: (u64, u64), depth: usize) -> Option<PathBuf> {
            let found = path.symlink_metadata().ok()?;
            if !found.is_dir() || depth == MAX_DEPTH {
                return ((found.dev(), found.ino()) == file).then(|| path.into());
            }
            path.read_dir().ok()?.flatten().find_map(|entry| name_in(&entry.path(), file, depth + 1))
        }
        let mut names = self.held.iter().filter_map(|(_, held)| name_in(&held.path, (device, inode), 0));
        names.find_map(|name| self.holding(&name))
    }

    /// What to tell of a command that tried to change `location`, and was refused because of `held`.
    pub fn denial(&self, location: &Path, held: &ReadOnlyPath) -> Denial {
        let (grant, why) = match held.reason {
            ReadOnlyReason::Own => (Denial::OWN_FILE, ""),
            ReadOnlyReason::Listed => (Denial::READ_ONLY, ""),
            ReadOnlyReason::SaysWhatToRun => ("write", ", which is read-only since it says what to run"),
        };
        let in_project = self.project.as_ref().and_then(|project| held.grant().strip_prefix(project).ok());
        let value =
            in_project.filter(|rest| !rest.as_os_str().is_empty()).unwrap_or(held.grant()).display().to_string();
        Denial { action: format!("change {}{why}", location.display()), grant: grant.into(), value, guessed: false }
    }
}

/// `path` as a file system that ignores case sees it.
fn folded(path: &Path) -> Vec<u8> {
    match path.to_str().filter(|text| !text.is_ascii()) {
        Some(text) => text.to_uppercase().to_lowercase().into_bytes(),
        None => path.as_os_str().as_bytes().to_ascii_lowercase(),
    }
}

/// [`Path::starts_with`], for paths that are real. It is asked for each path at each change, and is much quicker.
fn begins_with(path: &[u8], start: &[u8]) -> bool {
    path.strip_prefix(start).is_some_and(|rest| rest.is_empty() || rest[0] == b'/' || start == b"/")
}

/// Whether two paths that differ only in case, as far as both go, lead the same way.
fn agree(one: &Path, other: &Path) -> bool {
    let differing = one.iter().zip(other).enumerate().filter(|(_, (own, theirs))| own != theirs);
    differing.map(|(depth, _)| one.iter().take(depth).collect::<PathBuf>()).all(|folder| folds_case(&folder))
}

/// Whether `folder` ignores the case of names, as one that is shared from macOS or Windows does. With nothing in it to
/// try that on, it is taken to.
fn folds_case(folder: &Path) -> bool {
    let names = folder.read_dir().into_iter().flatten().flatten().map(|entry| entry.file_name());
    let mut names = names.filter(|name| *name != name.to_ascii_uppercase());
    names.all(|name| folder.join(name.to_ascii_uppercase()).symlink_metadata().is_ok())
}
