//! The files of a project that say what to run, as far as only this process can know them: the file in use, and the
//! plugins and packages that it names. The sandbox keeps them read-only, beside those that it finds itself.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::sync::{Mutex, OnceLock};

use wasmcmd_sandbox::paths;

use crate::config::yaml::{Document, Node};
use crate::inputs::DeciderInput;
use crate::model::Type;
use crate::support::background::lock;

pub const MANIFEST: &str = "wasmcmd.package.yaml";
/// The files in which a project can name a plugin or a package, beside the `Pulumi.*` files.
const PROGRAMS: [&str; 2] = ["wasmcmd.yaml", "Main.yaml"];
/// The most values of one file that are looked at. Aliases can make a small file hold far more.
const MAX_NODES: usize = 5_000_000;

#[derive(Default)]
pub struct ControlFiles {
    /// The command line's file, which may have any name.
    pub in_use: Option<PathBuf>,
    /// Those that the project's YAML files name. They are looked for once, before the first confined command.
    named: OnceLock<Vec<PathBuf>>,
    /// The plugins that have been loaded. A program in another language names them only as it runs.
    loaded: Mutex<BTreeSet<PathBuf>>,
}

impl ControlFiles {
    pub fn add_plugin(&self, path: &Path) {
        lock(&self.loaded).insert(path.into());
    }

    pub fn all(&self, project: &Path) -> Vec<PathBuf> {
        let named = self.named.get_or_init(|| self.find_named(project));
        named.iter().chain(lock(&self.loaded).iter()).cloned().collect()
    }

    fn find_named(&self, project: &Path) -> Vec<PathBuf> {
        let is_program = |path: &PathBuf| {
            let name = path.file_name().unwrap_or_default().to_string_lossy();
            PROGRAMS.contains(&&*name)
                || (name.starts_with("Pulumi.") && (name.ends_with(".yaml") || name.ends_with(".yml")))
        };
        let entries = project.read_dir().into_iter().flatten().flatten().map(|entry| entry.path());
        let programs: BTreeSet<PathBuf> = entries.filter(is_program).chain(self.in_use.clone()).collect();
        let mut found = programs.clone();
        // A file that can't be read names nothing that will be run.
        for document in programs.iter().filter(|file| file.is_file()).filter_map(|file| Document::read(file).ok()) {
            found.extend(plugins_in(&document.root).iter().filter_map(|source| local(project, source)));
            found.extend(packages_in(&document.root, project));
        }
        found.into_iter().collect()
    }
}

/// The path of `source`, unless it is a download or has an interpolation.
fn local(project: &Path, source: &str) -> Option<PathBuf> {
    (!source.is_empty() && !source.contains("://") && !source.contains("${"))
        .then(|| paths::absolute(project, source.as_ref()))
}

fn text_of(node: &Node) -> Option<String> {
    (node.items().is_none() && node.entries().is_none()).then(|| node.to_value(&Type::Word).to_text())?
}

/// The `plugin` of each item of a `diff`, at any depth.
fn plugins_in(root: &Node) -> BTreeSet<String> {
    let mut found = BTreeSet::new();
    let mut waiting = vec![root];
    for _ in 0..MAX_NODES {
        let Some(node) = waiting.pop() else { break };
        let deciders = node.get("diff").and_then(Node::items).unwrap_or_default();
        found.extend(deciders.iter().filter_map(|decider| text_of(decider.get(DeciderInput::PLUGIN)?)));
        waiting.extend(
            node.entries().into_iter().flatten().map(|(_, inner)| inner).chain(node.items().unwrap_or_default()),
        );
    }
    found
}

/// The local packages under `packages`, as either front end writes them, and the SDKs that were made of them.
fn packages_in(root: &Node, project: &Path) -> Vec<PathBuf> {
    let mut found = Vec::new();
    for (name, package) in root.get("packages").and_then(Node::entries).into_iter().flatten() {
        let parameter = package.get("parameters").and_then(Node::items).and_then(<[Node]>::first);
        found.extend(parameter.map(|_| project.join("sdks").join(name)));
        let source = text_of(parameter.or(package.get("source")).unwrap_or(package)).unwrap_or_default();
        let bare = source.split(['#']).next().unwrap_or_default().split("@sha256:").next().unwrap_or_default();
        let Some(path) = local(project, bare).filter(|path| path.exists()) else { continue };
        // A package that holds the project must leave that writable.
        found.push(if paths::real(project).starts_with(paths::real(&path)) { path.join(MANIFEST) } else { path });
    }
    found
}
