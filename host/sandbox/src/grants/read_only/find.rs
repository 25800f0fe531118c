//! Lists the paths that one command may read and must not change.

use std::path::{Path, PathBuf};

use super::{ReadOnlyPath, ReadOnlyPaths, ReadOnlyReason};
use crate::grants::Confinement;
use crate::grants::access::{Access, Refusal};
use crate::grants::git::Repository;
use crate::paths::{self, LinkCache};

/// What tells wasmcmd and Pulumi what to run in a project, beside Pulumi's own `Pulumi.*` files.
const PROJECT_FILES: [&str; 2] = ["wasmcmd.yaml", "Main.yaml"];
/// What tells a CI service what to run in a repository.
const PIPELINES: [&str; 2] = [".github/workflows", ".gitlab-ci.yml"];

impl ReadOnlyPaths {
    /// The read-only paths within the write grants of `access`. `cwd` is the command's working directory.
    ///
    /// Refuses a `write` that names the state, or that would open a path which a policy doesn't.
    pub fn of(confinement: &Confinement, access: &Access, cwd: &Path) -> Result<ReadOnlyPaths, Refusal> {
        if access.write.is_empty() {
            return Ok(ReadOnlyPaths::default());
        }
        let mut all = ReadOnlyPaths::find(confinement, cwd, &access.write);
        let base = all.project.clone().or_else(paths::home).unwrap_or_else(|| "/".into());
        for named in confinement.grants.write.iter().flatten().map(|path| paths::real(&paths::absolute(&base, path))) {
            let refuse = |reason| Err(Refusal { field: "sandbox.write", reason });
            let as_group = || all.is_group(&named).then(|| (named.clone(), ReadOnlyReason::SaysWhatToRun));
            let Some((held, reason)) = all.holding(&named).map(|held| (held.path, held.reason)).or_else(as_group)
            else {
                continue;
            };
            let opens = |root: &PathBuf| named.starts_with(root) && root.starts_with(&held);
            let closed = confinement
                .ceilings
                .iter()
                .find(|ceiling| !ceiling.grants.write.iter().flatten().any(|root| opens(&paths::real(root))));
            match (reason, closed) {
                (ReadOnlyReason::Listed, _) => {}
                (ReadOnlyReason::Own, _) => {
                    return refuse(format!(
                        "{} belongs to the state, which no grant opens. Remove it",
                        named.display()
                    ));
                }
                (ReadOnlyReason::SaysWhatToRun, Some(ceiling)) => {
                    return refuse(format!(
                        "{} says what to run, so only the policy {} can open it. Have the operator name it in \
                         `sandbox.write` there",
                        named.display(),
                        ceiling.policy.display()
                    ));
                }
                (ReadOnlyReason::SaysWhatToRun, None) => all.opened.push(named),
            }
        }
        Ok(all)
    }

    /// The paths that would be read-only for a command that may write `roots`, before `write` opens any.
    pub fn find(confinement: &Confinement, cwd: &Path, roots: &[PathBuf]) -> ReadOnlyPaths {
        let links = LinkCache::default();
        let project = confinement.project.as_deref().map(|project| links.real(project));
        let cwd = links.real(cwd);
        // Pulumi looks for its project in the folders above too.
        let above = project.iter().flat_map(|project| project.ancestors());
        let project_folders: Vec<PathBuf> =
            above.filter(|folder| paths::is_within(folder, roots)).map(PathBuf::from).collect();

        let mut control_files = confinement.control_files.clone();
        control_files.extend(project_folders.iter().flat_map(|folder| PROJECT_FILES.map(|name| folder.join(name))));
        control_files.extend(project.iter().flat_map(|project| PIPELINES.map(|name| project.join(name))));
        let mut seen = Vec::new();
        let mut of_git = Vec::new();
        for folder in project.iter().chain(Some(&cwd).filter(|cwd| project.as_ref() != Some(cwd))) {
            for repository in Repository::around(folder) {
                let top = repository.top().to_path_buf();
                if !seen.contains(&top) {
                    of_git.extend(repository.control_files());
                    control_files.extend(PIPELINES.map(|name| top.join(name)));
                    control_files.extend(project.iter().flat_map(|project| decoys(project, &top)));
                    seen.push(top);
                }
            }
        }

        // A remote command has no project, so there a relative path counts both in the home and in `dir`.
        let bases = project.clone().map_or_else(|| paths::home().into_iter().chain([cwd]).collect(), |one| vec![one]);
        let imposed = confinement.ceilings.iter().flat_map(|ceiling| &ceiling.grants.read_only);
        let listed = confinement.grants.read_only.iter().chain(imposed);
        let listed = listed.flat_map(|path| bases.iter().map(|base| paths::absolute(base, path))).collect();

        let mut found = ReadOnlyPaths { project, project_folders, ..ReadOnlyPaths::default() };
        let overlaps = |path: &PathBuf| roots.iter().any(|root| path.starts_with(root) || root.starts_with(path));
        // The first reason that fits a path counts, so those that no grant opens come first.
        let ungrouped = [
            (ReadOnlyReason::Own, None, confinement.own_files.clone()),
            (ReadOnlyReason::Listed, None, listed),
            (ReadOnlyReason::SaysWhatToRun, None, control_files),
        ];
        let of_git = of_git.into_iter().map(|(group, wanted)| (ReadOnlyReason::SaysWhatToRun, group, wanted));
        for (reason, group, wanted) in ungrouped.into_iter().chain(of_git) {
            let real = wanted.iter().flat_map(|path| with_links(path, &links));
            real.filter(overlaps).for_each(|path| found.add(ReadOnlyPath { path, reason, group: group.clone() }));
        }
        found
    }
}

/// What would make git, when it is run in `project`, take another repository for the one at `top`: a nearer `.git`,
/// or the `HEAD` of a bare one.
fn decoys(project: &Path, top: &Path) -> Vec<PathBuf> {
    let folders = project.ancestors().take_while(|folder| folder.starts_with(top) && !paths::holds_home(top));
    let decoys = folders.flat_map(|folder| [".git", "HEAD"].map(|name| folder.join(name)));
    decoys.filter(|decoy| decoy.symlink_metadata().is_err()).collect()
}

/// Where `path` leads, and the links on the way, which a command could otherwise point elsewhere. If a folder on the
/// way can't be searched, as a command can arrange, it is that whole folder.
fn with_links(path: &Path, links: &LinkCache) -> Vec<PathBuf> {
    match links.resolve_surely(path) {
        Ok(resolved) => resolved.links.into_iter().chain([resolved.real]).collect(),
        Err(closed) => vec![closed],
    }
}
