//! Holds the source to the shape that `docs/architecture.md` describes.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

/// A module may import only those on later lines.
const LAYERS: &[&[&str]] = &[
    &["frontends"],
    &["engine"],
    &["kinds"],
    &["provider"],
    &["decide"],
    &["plugin", "config"],
    &["exec", "fetch"],
    &["inputs", "output"],
    &["support"],
    &["model"],
];

/// The code of each module of a crate, by its path, without comments and tests.
type Modules = BTreeMap<Vec<String>, String>;

fn modules_of(source: &str) -> Modules {
    fn walk(folder: &Path, module: &[String], found: &mut Modules) {
        for path in folder.read_dir().unwrap().map(|entry| entry.unwrap().path()) {
            let name = path.file_stem().unwrap().to_str().unwrap().to_string();
            let inner = [module, std::slice::from_ref(&name)].concat();
            if path.is_dir() && name != "bin" && name != "tests" {
                walk(&path, &inner, found);
            } else if path.is_file() && !name.contains("test") {
                let text = std::fs::read_to_string(&path).unwrap();
                let lines = text.split("mod tests {").next().unwrap().lines();
                let code = lines.filter(|line| !line.trim().starts_with("//")).collect::<Vec<_>>().join("\n");
                found.insert(if name == "mod" || name == "lib" { module.to_vec() } else { inner }, code);
            }
        }
    }
    let mut found = Modules::new();
    walk(&Path::new(env!("CARGO_MANIFEST_DIR")).join(source), &[], &mut found);
    found
}

/// Each path that `code` spells from `crate` or `super`, made absolute. Braces are expanded one deep.
fn imports(module: &[String], code: &str) -> Vec<Vec<String>> {
    let mut paths = Vec::new();
    for (start, base) in [("crate::", &[][..]), ("super::", &module[..module.len().saturating_sub(1)])] {
        for rest in code.split(start).skip(1) {
            let end = rest.find(|each: char| !each.is_alphanumeric() && !"_:".contains(each)).unwrap_or(rest.len());
            let listed = rest[end..].strip_prefix('{').map_or("", |list| list.split('}').next().unwrap());
            for last in listed.split(',') {
                let spelled = format!("{}{}", &rest[..end], last.trim());
                paths.push(base.iter().cloned().chain(spelled.split("::").map(String::from)).collect());
            }
        }
    }
    paths
}

/// For each module, the modules beside it that it, or anything inside it, imports.
fn sibling_imports(modules: &Modules) -> BTreeMap<Vec<String>, BTreeSet<Vec<String>>> {
    let mut graph: BTreeMap<_, BTreeSet<_>> = BTreeMap::new();
    for (module, code) in modules {
        for import in imports(module, code) {
            let shared = module.iter().zip(&import).take_while(|(own, other)| own == other).count();
            if let (Some(from), Some(to)) = (module.get(..=shared), import.get(..=shared))
                && modules.contains_key(to)
            {
                graph.entry(from.to_vec()).or_default().insert(to.to_vec());
            }
        }
    }
    graph
}

#[test]
fn imports_point_down_the_layers() {
    let layer = |name: &String| LAYERS.iter().position(|layer| layer.contains(&name.as_str())).expect(name);
    let graph = sibling_imports(&modules_of("src"));
    assert!(graph[&vec!["engine".to_string()]].contains(&vec!["provider".to_string()]), "the scan sees imports");
    for (from, imported) in graph.iter().filter(|(from, _)| from.len() == 1) {
        for to in imported {
            assert!(layer(&from[0]) < layer(&to[0]), "{} imports {}", from[0], to[0]);
        }
    }
}

#[test]
fn no_modules_import_each_other() {
    for source in ["src", "sandbox/src"] {
        let mut graph = sibling_imports(&modules_of(source));
        // The one ring that is meant: a type holds its kind, whose steps are told of the type in their scope.
        let [kind, scope] = ["kind", "scope"].map(|name| vec!["provider".to_string(), name.into()]);
        graph.entry(kind).or_default().remove(&scope);
        // Take away each module that imports nothing that is left. Only cycles, and what leads to them, remain.
        while let Some(done) = graph.iter().find(|(_, to)| !to.iter().any(|to| graph.contains_key(to))) {
            graph.remove(&done.0.clone());
        }
        assert_eq!(graph.keys().map(|module| module.join("::")).collect::<Vec<_>>(), [""; 0], "{source}");
    }
}
