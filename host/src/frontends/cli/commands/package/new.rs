//! `package new`: writes a package that works as it is.

use std::path::Path;

use heck::ToKebabCase;

use crate::exec::ssh::quote;
use crate::frontends::cli::console::say;
use crate::kinds::package::{MANIFEST, is_valid_name};
use crate::model::{Context, Result, bail};

/// What stands for the package's name in the templates.
const NAME_MARK: &str = "PACKAGE-NAME";
const FILES: [(&str, &str); 3] = [
    (MANIFEST, include_str!("../../../../../templates/package/wasmcmd.package.yaml")),
    ("note.sh", include_str!("../../../../../templates/package/note.sh")),
    ("cases.yaml", include_str!("../../../../../templates/package/cases.yaml")),
];

/// Writes a new package into `dir`, which must be empty.
pub fn create(dir: &Path) -> Result<()> {
    if dir.read_dir().is_ok_and(|entries| entries.flatten().any(|entry| entry.file_name() != ".git")) {
        bail!("{} is not empty, so nothing was written. Name a new folder", dir.display());
    }
    let folder = std::path::absolute(dir)?.file_name().unwrap_or_default().to_string_lossy().to_kebab_case();
    let name = if is_valid_name(&folder) { &folder } else { "notes" };
    for (file, text) in FILES {
        let written =
            std::fs::create_dir_all(dir).and_then(|()| std::fs::write(dir.join(file), text.replace(NAME_MARK, name)));
        written.context(|| format!("can't write {}", dir.join(file).display()))?;
    }
    let path = Path::new(".").join(dir).components().collect::<std::path::PathBuf>().display().to_string();
    let path =
        if path.chars().all(|each| each.is_alphanumeric() || "./_-".contains(each)) { path } else { quote(&path) };
    say!(
        "Wrote the package {name}, with the type {name}:Note. Next:\n  wasmcmd package test {path}\n  pulumi package add wasmcmd {path}"
    );
    Ok(())
}
