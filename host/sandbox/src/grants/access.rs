//! Turns path grants into real paths, and refuses those that would open more than they seem to.

use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use super::git::Repository;
use super::{Ceiling, Confinement};
use crate::paths::{self, Resolved};

/// The real paths that a command may use, beyond the system's: absolute, and with no link in them.
#[derive(Clone, Debug, Default)]
pub struct Access {
    pub read: Vec<PathBuf>,
    /// Files and folders that it may also change.
    pub write: Vec<PathBuf>,
    /// Unix sockets, or folders of them, that it may connect to.
    pub sockets: Vec<PathBuf>,
    /// Paths that are held back from all of those, and from the system's. They need not exist.
    pub denied: Vec<PathBuf>,
}

/// A grant that can't be given, and why.
#[derive(Debug)]
pub struct Refusal {
    /// The input that asked for it, such as `sandbox.write` or `dir`.
    pub field: &'static str,
    /// What is wrong and how to mend it, for the user.
    pub reason: String,
}

impl std::fmt::Display for Refusal {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{}: {}", self.field, self.reason)
    }
}

#[derive(Clone, Copy, PartialEq)]
enum Use {
    Read,
    Write,
    Socket,
}

/// One path that a command asks for, resolved but not yet checked.
struct PathRequest {
    field: &'static str,
    usage: Use,
    path: Resolved,
}

impl PathRequest {
    fn refuse(&self, reason: String) -> Refusal {
        Refusal { field: self.field, reason }
    }
}

impl Access {
    /// Resolves and checks every path that `confinement` grants. `dir` is the command's working directory, as
    /// the user wrote it.
    ///
    /// Refuses a link that an earlier command could have planted, a path above a policy's ceiling, and a write
    /// that would reach a protected path.
    pub fn resolve(confinement: &Confinement, dir: Option<&Path>) -> Result<Access, Refusal> {
        let project = confinement.project.as_deref().map(paths::real);
        let base = project.clone().or_else(paths::home).unwrap_or_else(|| "/".into());
        let project = project.filter(|project| !paths::holds_home(project));
        let wanted = wanted_paths(confinement, &base, dir)?;

        let writable = wanted.iter().filter(|one| one.usage == Use::Write).map(|one| one.path.real.clone());
        let writable: Vec<PathBuf> = writable.chain(project.clone()).collect();
        let mut access = Access {
            read: Vec::from_iter(confinement.package.as_deref().map(paths::real).or(project.clone())),
            denied: denied_paths(confinement, &base, dir)?,
            ..Access::default()
        };
        for one in wanted {
            refuse_planted_link(&one, &writable)?;
            for ceiling in &confinement.ceilings {
                refuse_above(ceiling, &one, project.as_deref())?;
            }
            let granted = match one.usage {
                Use::Write if !confinement.writes_nothing => {
                    refuse_protected(confinement, &one)?;
                    &mut access.write
                }
                Use::Read | Use::Write => &mut access.read,
                Use::Socket => &mut access.sockets,
            };
            if !granted.contains(&one.path.real) {
                granted.push(one.path.real);
            }
        }
        // Without its folder git finds no repository, which many a script takes for an answer.
        let is_own = confinement.package.is_none() && confinement.ceilings.is_empty();
        let repository = if is_own { project.and_then(|project| Repository::around(&project).next()) } else { None };
        let git_folder = repository.as_ref().and_then(Repository::data_folder);
        let unread = git_folder.filter(|folder| !paths::is_within(folder, &access.read));
        access.read.extend(unread.map(PathBuf::from));
        Ok(access)
    }

    pub fn can_read(&self, real: &Path) -> bool {
        self.can_write(real) || (paths::is_within(real, &self.read) && !self.denies(real))
    }

    pub fn can_write(&self, real: &Path) -> bool {
        paths::is_within(real, &self.write) && !self.denies(real)
    }

    pub fn denies(&self, real: &Path) -> bool {
        paths::is_within(real, &self.denied)
    }
}

/// Resolves what the command and each policy deny. The links on the way to such a path are held back with it, or a
/// command could point them elsewhere.
///
/// A remote command has no project, so there a relative path is held back both in the home and in `dir`.
fn denied_paths(confinement: &Confinement, base: &Path, dir: Option<&Path>) -> Result<Vec<PathBuf>, Refusal> {
    let imposed = confinement.ceilings.iter().flat_map(|ceiling| &ceiling.grants.deny);
    let mut denied = Vec::new();
    let dir = if confinement.project.is_none() { dir.map(|dir| paths::absolute(base, dir)) } else { None };
    let in_each_base =
        |path| [Some(base), dir.as_deref()].into_iter().flatten().map(move |base| paths::absolute(base, path));
    for path in confinement.grants.deny.iter().chain(imposed).map(PathBuf::as_path).flat_map(in_each_base) {
        let Resolved { real, links } = paths::resolve_surely(&path).map_err(|folder| Refusal {
            field: "sandbox.deny",
            reason: format!(
                "{0} can't be searched, so it can't be told where {1} leads. Run: chmod u+x {0}",
                folder.display(),
                path.display()
            ),
        })?;
        if real.metadata().is_ok_and(|file| file.is_file() && file.nlink() > 1) {
            let reason = format!(
                "{0} has a hard link elsewhere, by which it could be read. Remove that link, which `find . -samefile {0}` \
                 shows, or replace the file with a copy",
                real.display()
            );
            return Err(Refusal { field: "sandbox.deny", reason });
        }
        denied.extend(links.into_iter().chain([real]));
    }
    Ok(denied)
}

/// Lists the paths in the grants, and then the working directory, which is writable unless `sandbox.write` is
/// given. Relative paths start at `base`.
fn wanted_paths(confinement: &Confinement, base: &Path, dir: Option<&Path>) -> Result<Vec<PathRequest>, Refusal> {
    let grants = &confinement.grants;
    let want =
        |field, usage, path: &Path| PathRequest { field, usage, path: paths::resolve(&paths::absolute(base, path)) };
    let mut wanted: Vec<PathRequest> = (grants.read.iter().map(|path| want("sandbox.read", Use::Read, path)))
        .chain(grants.write.iter().flatten().map(|path| want("sandbox.write", Use::Write, path)))
        .chain(grants.sockets.iter().map(|path| want("sandbox.sockets", Use::Socket, path)))
        .collect();
    if let Some(dir) = dir.or(confinement.project.as_deref())
        && confinement.package.is_none()
    {
        let dir = want("dir", if grants.write.is_none() { Use::Write } else { Use::Read }, dir);
        if !paths::holds_home(&dir.path.real) {
            wanted.push(dir);
        } else if dir.usage == Use::Write {
            return Err(dir.refuse(format!(
                "the command would run in {}, and neither `/` nor your home is granted by default. \
                 Set `dir` to a folder of its own, or list what it may write in `sandbox.write`",
                dir.path.real.display()
            )));
        }
    }
    Ok(wanted)
}

/// Refuses a path that goes through a link out of one of the `writable` folders. An earlier command could have
/// put that link there, to have this one granted its target.
fn refuse_planted_link(wanted: &PathRequest, writable: &[PathBuf]) -> Result<(), Refusal> {
    let Resolved { real, links } = &wanted.path;
    let leaves = |link: &&PathBuf| writable.iter().any(|area| link.starts_with(area) && !real.starts_with(area));
    match links.iter().find(leaves) {
        None => Ok(()),
        Some(link) => Err(wanted.refuse(format!(
            "{} is a link that leaves a folder which commands can write, so it is not followed. \
             If you mean its target, name {}",
            link.display(),
            real.display()
        ))),
    }
}

/// Refuses a path that the policy's `ceiling` doesn't allow for this use.
fn refuse_above(ceiling: &Ceiling, wanted: &PathRequest, project: Option<&Path>) -> Result<(), Refusal> {
    let real = &wanted.path.real;
    let in_project = project.is_some_and(|project| real.starts_with(project));
    let limit = &ceiling.grants;
    let may_write = || limit.write.as_ref().map_or(in_project, |write| ceiling.holds(real, write, project));
    let (allowed, key) = match wanted.usage {
        Use::Socket => (ceiling.holds(real, &limit.sockets, project), "sockets"),
        Use::Write => (may_write(), "write"),
        Use::Read if wanted.field == "dir" => (in_project || may_write(), "write"),
        Use::Read => (in_project || ceiling.holds(real, &limit.read, project) || may_write(), "read"),
    };
    if allowed {
        return Ok(());
    }
    Err(wanted.refuse(format!(
        "{} is outside `sandbox.{key}` of the policy {}. Ask for less, or have the operator add it there",
        real.display(),
        ceiling.policy.display()
    )))
}

impl Ceiling {
    /// Whether the real path `real` lies under one of `roots`, which are paths of this policy.
    ///
    /// A root counts for nothing if it goes through a link in the project or in a folder that the policy lets
    /// commands write, since that link could have been made to widen the policy.
    pub fn holds(&self, real: &Path, roots: &[PathBuf], project: Option<&Path>) -> bool {
        let writable = self.grants.write.iter().flatten().map(|path| paths::real(path));
        let untrusted: Vec<PathBuf> = writable.chain(project.map(Path::to_path_buf)).collect();
        let mut roots = roots.iter().map(|root| paths::resolve(root));
        roots.any(|root| {
            real.starts_with(&root.real) && !root.links.iter().any(|link| paths::is_within(link, &untrusted))
        })
    }
}

/// Refuses a write grant that holds a protected path, lies inside one, or holds a link on the way to one.
fn refuse_protected(confinement: &Confinement, wanted: &PathRequest) -> Result<(), Refusal> {
    let real = &wanted.path.real;
    for protected in &confinement.protected {
        let target = paths::resolve(&paths::absolute(Path::new("/"), &protected.path));
        let overlaps = target.real.starts_with(real) || real.starts_with(&target.real);
        if overlaps || target.links.iter().any(|link| link.starts_with(real)) {
            return Err(wanted.refuse(format!(
                "a write to {} would reach {} ({}). Grant a narrower folder, or {}",
                real.display(),
                protected.what,
                target.real.display(),
                protected.fix
            )));
        }
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use std::os::unix::fs::symlink;

    use super::*;
    use crate::grants::{Grants, Protected};

    /// A temporary folder that holds `project/out`, `shared/data` and `private`.
    struct Folders {
        root: PathBuf,
        _removed_on_drop: tempfile::TempDir,
    }

    impl Folders {
        fn new() -> Folders {
            let temporary = tempfile::tempdir().unwrap();
            let root = temporary.path().canonicalize().unwrap();
            for folder in ["project/out", "shared/data", "private"] {
                std::fs::create_dir_all(root.join(folder)).unwrap();
            }
            Folders { root, _removed_on_drop: temporary }
        }

        fn at(&self, path: &str) -> PathBuf {
            self.root.join(path)
        }

        fn link(&self, from: &str, to: &str) {
            symlink(self.at(to), self.at(from)).unwrap();
        }

        fn reading(&self, path: &str) -> Grants {
            Grants { read: vec![self.at(path)], ..Grants::default() }
        }

        fn writing(&self, path: &str) -> Grants {
            Grants { write: Some(vec![self.at(path)]), ..Grants::default() }
        }

        fn asking(&self, grants: Grants) -> Confinement {
            Confinement { project: Some(self.at("project")), grants, ..Confinement::default() }
        }

        fn under(&self, ceiling: Grants, grants: Grants) -> Confinement {
            Confinement {
                ceilings: vec![Ceiling { policy: "/policy.yaml".into(), grants: ceiling }],
                ..self.asking(grants)
            }
        }

        fn protecting(&self, path: &str, grants: Grants) -> Confinement {
            let protected = Protected { path: self.at(path), what: "the cache".into(), fix: "move it".into() };
            Confinement { protected: vec![protected], ..self.asking(grants) }
        }
    }

    #[track_caller]
    fn allowed(confinement: Confinement) -> Access {
        Access::resolve(&confinement, None).unwrap()
    }

    #[track_caller]
    fn assert_refused(confinement: Confinement, field: &str, reason: &str) {
        let refusal = Access::resolve(&confinement, None).unwrap_err();
        assert_eq!(refusal.field, field, "{refusal}");
        assert!(refusal.reason.contains(reason), "{refusal}");
    }

    #[test]
    fn by_default_the_project_is_read_and_the_working_directory_written() {
        let folders = Folders::new();
        let access = Access::resolve(&folders.asking(Grants::default()), Some("out".as_ref())).unwrap();
        assert_eq!(access.read, [folders.at("project")]);
        assert_eq!(access.write, [folders.at("project/out")]);
        assert!(access.sockets.is_empty());
        assert!(access.can_read(&folders.at("project/file")));
        assert!(!access.can_read(&folders.at("private")));
    }

    #[test]
    fn write_grants_replace_the_default_and_start_at_the_project() {
        let folders = Folders::new();
        let access = allowed(folders.asking(Grants { write: Some(vec!["../shared".into()]), ..Grants::default() }));
        assert_eq!(access.read, [folders.at("project")]);
        assert_eq!(access.write, [folders.at("shared")]);
    }

    #[test]
    fn with_no_project_a_denied_path_also_starts_at_the_working_directory() {
        let folders = Folders::new();
        let grants = Grants { deny: vec![".env".into()], ..Grants::default() };
        let remote = Confinement { grants, ..Confinement::default() };
        let access = Access::resolve(&remote, Some(&folders.at("shared"))).unwrap();
        assert!(!access.can_read(&folders.at("shared/.env")) && access.can_read(&folders.at("shared/data")));
    }

    #[test]
    fn a_command_that_writes_nothing_reads_its_write_grants() {
        let folders = Folders::new();
        let access = allowed(Confinement { writes_nothing: true, ..folders.asking(folders.writing("shared")) });
        assert_eq!(access.read, [folders.at("project"), folders.at("shared")]);
        assert!(access.write.is_empty());
    }

    #[test]
    fn the_root_is_never_granted_as_a_working_directory() {
        let folders = Folders::new();
        let in_root = |grants| Access::resolve(&folders.asking(grants), Some("/".as_ref()));
        assert_eq!(in_root(Grants::default()).unwrap_err().field, "dir");
        assert_eq!(in_root(folders.writing("shared")).unwrap().read, [folders.at("project")]);
    }

    #[test]
    fn a_link_out_of_the_project_is_refused_and_one_within_it_is_followed() {
        let folders = Folders::new();
        folders.link("project/planted", "private");
        folders.link("project/inner", "project/out");
        let name_it = format!("name {}", folders.at("private").display());
        assert_refused(folders.asking(folders.reading("project/planted")), "sandbox.read", &name_it);
        assert_refused(folders.asking(folders.writing("project/planted/new")), "sandbox.write", "is a link");
        assert!(allowed(folders.asking(folders.reading("private"))).can_read(&folders.at("private")));
        assert_eq!(allowed(folders.asking(folders.writing("project/inner"))).write, [folders.at("project/out")]);
    }

    #[test]
    fn a_link_elsewhere_is_followed_unless_the_command_can_write_its_folder() {
        let folders = Folders::new();
        folders.link("shared/link", "private");
        let reading = folders.reading("shared/link");
        assert!(allowed(folders.asking(reading.clone())).can_read(&folders.at("private")));
        let both = Grants { read: reading.read, ..folders.writing("shared") };
        assert_refused(folders.asking(both), "sandbox.read", "is a link");
    }

    #[test]
    fn a_ceiling_bounds_each_use_by_its_own_key() {
        let folders = Folders::new();
        let sockets = |path| Grants { sockets: vec![folders.at(path)], ..Grants::default() };
        let reads_shared = |grants| folders.under(folders.reading("shared"), grants);
        allowed(reads_shared(folders.reading("shared/data")));
        assert_refused(
            reads_shared(folders.reading("private")),
            "sandbox.read",
            "`sandbox.read` of the policy /policy.yaml",
        );
        allowed(reads_shared(folders.writing("project/out")));
        assert_refused(reads_shared(folders.writing("shared")), "sandbox.write", "outside `sandbox.write`");
        assert_refused(reads_shared(sockets("shared/socket")), "sandbox.sockets", "outside `sandbox.sockets`");
        let access = allowed(folders.under(sockets("shared"), sockets("shared/socket")));
        assert_eq!(access.sockets, [folders.at("shared/socket")]);
    }

    #[test]
    fn a_ceiling_that_lists_writes_no_longer_allows_the_project() {
        let folders = Folders::new();
        allowed(folders.under(folders.writing("shared"), folders.writing("shared/data")));
        assert_refused(folders.under(folders.writing("shared"), Grants::default()), "dir", "outside `sandbox.write`");
    }

    #[test]
    fn every_ceiling_must_allow_a_grant() {
        let folders = Folders::new();
        let under_both = |path| {
            let mut confinement = folders.under(folders.reading("shared"), folders.reading(path));
            confinement
                .ceilings
                .push(Ceiling { policy: "/second.yaml".into(), grants: folders.reading("shared/data") });
            confinement
        };
        allowed(under_both("shared/data"));
        assert_refused(under_both("shared"), "sandbox.read", "/second.yaml");
    }

    #[test]
    fn a_link_in_the_project_does_not_widen_a_ceiling() {
        let folders = Folders::new();
        folders.link("project/link", "private");
        folders.link("shared/link", "private");
        let through = |link| folders.under(folders.reading(link), folders.reading("private"));
        assert_refused(through("project/link"), "sandbox.read", "outside `sandbox.read`");
        allowed(through("shared/link"));
    }

    #[test]
    fn no_write_may_overlap_a_protected_path() {
        let folders = Folders::new();
        for path in ["shared", "shared/data", "shared/data/inner"] {
            assert_refused(
                folders.protecting("shared/data", folders.writing(path)),
                "sandbox.write",
                "reach the cache",
            );
            allowed(folders.protecting("shared/data", folders.reading(path)));
        }
        allowed(folders.protecting("shared/data", folders.writing("shared/data-2")));
    }

    #[test]
    fn no_write_may_hold_a_link_on_the_way_to_a_protected_path() {
        let folders = Folders::new();
        folders.link("shared/link", "private");
        assert_refused(folders.protecting("shared/link", folders.writing("shared")), "sandbox.write", "or move it");
        allowed(folders.protecting("private", folders.writing("shared")));
    }
}
