//! Turns path grants into real paths, and refuses those that would open more than they seem to.

use std::path::{Path, PathBuf};

use crate::grants::{Ceiling, Confinement};
use crate::paths::{self, Resolved};

/// The real paths that a command may use, beyond the system's.
#[derive(Clone, Debug, Default)]
pub struct Access {
    pub read: Vec<PathBuf>,
    pub write: Vec<PathBuf>,
    pub sockets: Vec<PathBuf>,
}

/// A grant that can't be given.
#[derive(Debug)]
pub struct Refusal {
    pub field: &'static str,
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

struct Wanted {
    field: &'static str,
    usage: Use,
    path: Resolved,
}

impl Wanted {
    fn refuse(&self, reason: String) -> Refusal {
        Refusal { field: self.field, reason }
    }
}

impl Access {
    /// `dir` is the command's working directory, as the user wrote it.
    pub fn resolve(confinement: &Confinement, dir: Option<&Path>) -> Result<Access, Refusal> {
        let project = confinement.project.as_deref().map(paths::real);
        let base = project.clone().or_else(paths::home).unwrap_or_else(|| "/".into());
        let project = project.filter(|project| !paths::holds_home(project));
        let wanted = wanted_paths(confinement, &base, dir)?;

        let writable = wanted.iter().filter(|one| one.usage == Use::Write).map(|one| one.path.real.clone());
        let writable: Vec<PathBuf> = writable.chain(project.clone()).collect();
        let mut access = Access { read: Vec::from_iter(project.clone()), ..Access::default() };
        for one in wanted {
            refuse_planted_link(&one, &writable)?;
            for ceiling in &confinement.ceilings {
                refuse_above(ceiling, &one, project.as_deref())?;
            }
            let granted = match one.usage {
                Use::Write if !confinement.read_only => {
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
        Ok(access)
    }

    pub fn can_read(&self, real: &Path) -> bool {
        paths::is_within(real, &self.read) || paths::is_within(real, &self.write)
    }
}

fn wanted_paths(confinement: &Confinement, base: &Path, dir: Option<&Path>) -> Result<Vec<Wanted>, Refusal> {
    let grants = &confinement.grants;
    let want = |field, usage, path: &Path| Wanted { field, usage, path: paths::resolve(&paths::absolute(base, path)) };
    let mut wanted: Vec<Wanted> = (grants.read.iter().map(|path| want("sandbox.read", Use::Read, path)))
        .chain(grants.write.iter().flatten().map(|path| want("sandbox.write", Use::Write, path)))
        .chain(grants.sockets.iter().map(|path| want("sandbox.sockets", Use::Socket, path)))
        .collect();
    if let Some(dir) = dir.or(confinement.project.as_deref()) {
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

/// An earlier command may have put a link where this one is granted a path.
fn refuse_planted_link(wanted: &Wanted, writable: &[PathBuf]) -> Result<(), Refusal> {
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

fn refuse_above(ceiling: &Ceiling, wanted: &Wanted, project: Option<&Path>) -> Result<(), Refusal> {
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
    /// Whether `real` lies under one of `roots`, which are this policy's. A link that the project
    /// or a command could have made does not widen it.
    pub fn holds(&self, real: &Path, roots: &[PathBuf], project: Option<&Path>) -> bool {
        let writable = self.grants.write.iter().flatten().map(|path| paths::real(path));
        let untrusted: Vec<PathBuf> = writable.chain(project.map(Path::to_path_buf)).collect();
        let mut roots = roots.iter().map(|root| paths::resolve(root));
        roots.any(|root| {
            real.starts_with(&root.real) && !root.links.iter().any(|link| paths::is_within(link, &untrusted))
        })
    }
}

fn refuse_protected(confinement: &Confinement, wanted: &Wanted) -> Result<(), Refusal> {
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
