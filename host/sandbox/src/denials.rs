//! Collects what a command was refused, so that its error can name the grant to add.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, PoisonError};

use crate::access::Access;
use crate::defaults::Defaults;
use crate::paths;
use crate::protocol::{Denial, Status};

/// A command that is refused in a loop must not fill the supervisor's memory.
const MAX_DENIALS: usize = 32;
/// How a shell exits when a file lacks its `x` bit, which no write grant would mend.
const NOT_EXECUTABLE: Status = Status::Exited(126);

#[derive(Clone, Default)]
pub struct Denials(Arc<Mutex<BTreeSet<Denial>>>);

impl Denials {
    pub fn record(&self, action: String, grant: &str, value: String) {
        self.insert(Denial { action, grant: grant.into(), value, guessed: false });
    }

    fn insert(&self, denial: Denial) {
        let mut denials = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        if denials.len() < MAX_DENIALS {
            denials.insert(denial);
        }
    }

    pub fn take(&self) -> Vec<Denial> {
        std::mem::take(&mut *self.0.lock().unwrap_or_else(PoisonError::into_inner)).into_iter().collect()
    }

    /// A file denial is only `EACCES`, so match the paths in the command's complaints against its grants.
    pub(crate) fn guess_from(&self, stderr: &str, access: &Access, cwd: &Path, status: &Status) {
        let complaints = stderr.lines().filter(|line| line.to_lowercase().contains("permission denied"));
        let by_default = std::cell::LazyCell::new(|| Defaults::look_up().readable(&[]));
        for line in complaints {
            let lower = line.to_lowercase();
            let writes = ["creat", "touch", "mkdir", "writ", "remove", "move", "unlink", "rename", "tee", "truncate"];
            let writes = writes.iter().any(|word| lower.split('/').next().is_some_and(|start| start.contains(word)));
            let Some(path) = named_path(line, cwd).filter(|path| !path.starts_with("/proc")) else { continue };
            let readable = access.can_read(&path) || paths::is_within(&path, &by_default);
            let (grant, granted) = match path.exists() {
                true if !readable && !writes => ("read", path.as_path()),
                true if path.is_dir() || !lower.contains("remove") => ("write", path.as_path()),
                // A grant can only name what exists.
                _ => ("write", path.ancestors().skip(1).find(|folder| folder.exists()).unwrap_or(&path)),
            };
            let is_misread = grant == "write" && *status == NOT_EXECUTABLE;
            if !is_misread && !paths::is_within(granted, &access.write) {
                let (granted, note) = match paths::holds_home(granted) {
                    true => (path.as_path(), ", which must exist before it can be granted"),
                    false => (granted, ""),
                };
                let action = format!("{grant} {}{note}", path.display());
                self.insert(Denial {
                    action,
                    grant: grant.into(),
                    value: granted.display().to_string(),
                    guessed: true,
                });
            }
        }
    }
}

/// The last path in a message such as `sh: 1: cannot create out.txt: Permission denied`.
fn named_path(line: &str, cwd: &Path) -> Option<PathBuf> {
    let quoted = line.split(['\'', '"', '‘', '’', '`']).skip(1).step_by(2).last();
    let before_cause = || line.rsplit_once(": ")?.0.rsplit(' ').next();
    let path = quoted.or_else(before_cause)?;
    let looks_like_path = path.contains(['/', '.']) || line.contains("cannot ");
    looks_like_path.then(|| paths::real(&cwd.join(path)))
}
