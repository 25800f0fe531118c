//! Collects what a command was refused, so that its error can name the grant to add.

use std::collections::BTreeSet;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};

use serde::{Deserialize, Serialize};

use super::access::Access;
use super::defaults::{self, DefaultPaths};
use crate::lock::lock;
use crate::paths;

/// A command that is refused in a loop must not fill the supervisor's memory.
const MAX_DENIALS: usize = 32;
/// The most that is noted of a command whose grants are being learnt, for which each file counts.
const MAX_NEEDS: usize = 500_000;
/// What tools print, in lower case, when they are refused something.
const WORDS_FOR_REFUSAL: &[&str] = &["permission denied", "not permitted", "eacces", "eperm", "accessdenied"];
/// How a shell exits when a file lacks its `x` bit, which no write grant would mend.
const NOT_EXECUTABLE: i32 = 126;

/// Something that the sandbox refused, and the grant that would allow it.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Denial {
    /// What the command tried, such as `connect to example.com:443`.
    pub action: String,
    /// The key under `sandbox` that would allow it.
    pub grant: String,
    /// What to list under that key.
    pub value: String,
    /// Whether it was inferred from the command's stderr, since the kernel doesn't report file denials.
    pub guessed: bool,
}

impl Denial {
    /// The `grant` of a denial that no grant would allow, because `value` is listed under this key.
    pub const HELD_BACK: &str = "deny";
    /// The same, for a change to a path that is listed as read-only.
    pub const READ_ONLY: &str = "readOnly";
    pub const OWN_FILE: &str = "state";

    /// The `grant` of a request that the broker didn't send. `value` says why, and what to do.
    pub const NOT_SENT: &str = "inject";

    pub fn can_be_granted(&self) -> bool {
        ![Denial::NOT_SENT, Denial::HELD_BACK, Denial::READ_ONLY, Denial::OWN_FILE].contains(&self.grant.as_str())
    }
}

/// Parts of words by which a tool's complaint shows that it tried to write.
const WORDS_FOR_WRITING: &[&str] =
    &["creat", "touch", "mkdir", "writ", "remove", "move", "unlink", "rename", "tee", "truncate"];

/// What one command has been refused so far. Clones share the list, so any thread can add to it.
#[derive(Clone, Default)]
pub struct Denials {
    noted: Arc<Mutex<BTreeSet<Denial>>>,
    is_learning: bool,
}

impl Denials {
    /// A list for a command that is refused nothing. It holds what a command with no grant would have been refused.
    pub fn learning() -> Denials {
        Denials { is_learning: true, ..Denials::default() }
    }

    /// Whether what is noted here is allowed all the same.
    pub fn is_learning(&self) -> bool {
        self.is_learning
    }

    /// Notes a denial as [`Denials::record`] does, and returns the command's error for it, unless it is allowed all the
    /// same.
    pub fn refuse(&self, action: String, grant: &str, value: String) -> io::Result<()> {
        self.record(action, grant, value);
        if self.is_learning { Ok(()) } else { Err(rustix::io::Errno::ACCESS.into()) }
    }

    /// Notes that `action` was refused, and that listing `value` under `sandbox.<grant>` would allow it.
    pub fn record(&self, action: String, grant: &str, value: String) {
        self.insert(Denial { action, grant: grant.into(), value, guessed: false });
    }

    pub fn insert(&self, denial: Denial) {
        let mut denials = lock(&self.noted);
        if denials.len() < if self.is_learning { MAX_NEEDS } else { MAX_DENIALS } {
            denials.insert(denial);
        }
    }

    /// Returns the denials, sorted and without repeats, and empties the list.
    pub fn take(&self) -> Vec<Denial> {
        std::mem::take(&mut *lock(&self.noted)).into_iter().collect()
    }

    /// Adds the file denials that the command's `stderr` suggests. The kernel tells only the command that it
    /// refused a file, so the paths in its "permission denied" lines are compared with its grants.
    pub(crate) fn guess_from(&self, stderr: &str, access: &Access, cwd: &Path, exit_code: Option<i32>) {
        let complaints = stderr.lines().filter(|line| line.to_lowercase().contains("permission denied"));
        let by_default = std::cell::LazyCell::new(|| DefaultPaths::look_up().readable(&[]));
        for line in complaints {
            let Some(path) = named_path(line, cwd).filter(|path| can_be_granted(path, access)) else { continue };
            let is_readable = access.can_read(&path) || paths::is_within(&path, &by_default);
            let (grant, granted) = missing_grant(&line.to_lowercase(), &path, is_readable);
            let granted = if grant == "read" { defaults::installation_of(granted) } else { granted };
            let is_misread = grant == "write" && exit_code == Some(NOT_EXECUTABLE);
            if is_misread || paths::is_within(granted, &access.write) {
                continue;
            }
            let (granted, note) = match paths::holds_home(granted) {
                true => (path.as_path(), ", which must exist before it can be granted"),
                false => (granted, ""),
            };
            let action = format!("{grant} {}{note}", path.display());
            self.insert(Denial { action, grant: grant.into(), value: granted.display().to_string(), guessed: true });
        }
    }
}

/// Whether a command's `stderr` reads as if it had been refused something.
pub(crate) fn complains_of_refusal(stderr: &str) -> bool {
    let stderr = stderr.to_lowercase();
    WORDS_FOR_REFUSAL.iter().any(|word| stderr.contains(word))
}

/// Whether a grant could be the answer to a complaint about `path`. What is missing from `/dev` is no file, but a
/// name such as bash's `/dev/tcp/HOST/PORT`.
fn can_be_granted(path: &Path, access: &Access) -> bool {
    let is_imaginary = path.starts_with("/dev") && !path.starts_with("/dev/shm") && !path.exists();
    !path.starts_with("/proc") && !is_imaginary && !access.denies(path)
}

/// The key under `sandbox`, and the path to list there, that would answer a lower-case `complaint` about `path`.
fn missing_grant<'a>(complaint: &str, path: &'a Path, is_readable: bool) -> (&'static str, &'a Path) {
    let before_path = complaint.split('/').next().unwrap_or_default();
    let writes = WORDS_FOR_WRITING.iter().any(|word| before_path.contains(word));
    match path.exists() {
        true if !is_readable && !writes => ("read", path),
        true if path.is_dir() || !complaint.contains("remove") => ("write", path),
        // A grant can only name what exists, and removing a file writes to its folder.
        _ => ("write", path.ancestors().skip(1).find(|folder| folder.exists()).unwrap_or(path)),
    }
}

/// The last path in a message such as `sh: 1: cannot create out.txt: Permission denied`.
fn named_path(line: &str, cwd: &Path) -> Option<PathBuf> {
    let quoted = line.split(['\'', '"', '‘', '’', '`']).skip(1).step_by(2).last();
    let before_cause = || line.rsplit_once(": ")?.0.rsplit(' ').next();
    let path = quoted.or_else(before_cause)?;
    let looks_like_path = path.contains(['/', '.']) || line.contains("cannot ");
    looks_like_path.then(|| paths::real(&cwd.join(path))).or_else(|| linked_tool(path))
}

/// Where the tool `name` really is, if it is a link on `PATH`. Some shells name a program as it was typed.
fn linked_tool(name: &str) -> Option<PathBuf> {
    let folders = std::env::split_paths(&std::env::var_os("PATH")?).collect::<Vec<_>>();
    let found = folders.iter().map(|folder| folder.join(name)).find(|tool| tool.is_absolute() && tool.is_file())?;
    Some(paths::real(&found)).filter(|real| found.is_symlink() && !real.starts_with("/usr"))
}
