//! A plugin's project in each language: the author's files, and the bindings that wasmcmd keeps.

use std::path::Path;

use crate::frontends::cli::arguments::Language;
use crate::frontends::cli::console::say;
use crate::model::{Context, Result, bail};

type Files = &'static [(&'static str, &'static str)];

macro_rules! files {
    ($folder:literal: $($name:literal),*) => {
        &[$(($name, include_str!(concat!("../../../../../templates/", $folder, "/", $name)))),*]
    };
}

struct Scaffold {
    language: Language,
    /// The first one's presence tells a project's language. `.in` is dropped from a name.
    own: Files,
    bindings: Files,
}

const TEMPLATES: [Scaffold; 5] = [
    Scaffold {
        language: Language::Rust,
        own: files!("rust": "Cargo.toml.in", "src/lib.rs"),
        bindings: files!("rust": "src/wasmcmd.rs"),
    },
    Scaffold {
        language: Language::Typescript,
        own: files!("typescript": "plugin.ts", "package.json"),
        bindings: files!("typescript": "wasmcmd.ts", "context.d.ts", "tsconfig.json"),
    },
    Scaffold {
        language: Language::Python,
        own: files!("python": "plugin.py"),
        bindings: files!("python": "wasmcmd.py", "wasmcmd_entry.py"),
    },
    Scaffold {
        language: Language::Go,
        own: files!("go": "go.mod", "plugin.go"),
        bindings: files!("go": "wasmcmd.go", "wasmcmd_abi.go"),
    },
    Scaffold { language: Language::C, own: files!("c": "plugin.c"), bindings: files!("c": "wasmcmd.h", "wasmcmd.c") },
];

const COMMON: Files = &[
    ("cases.yaml", include_str!("../../../../../templates/cases.yaml")),
    (".gitignore", "/target/\n/node_modules/\n/.venv/\n__pycache__/\n"),
];

fn write_missing(dir: &Path, files: Files) -> Result<()> {
    for (name, text) in files {
        let path = dir.join(name.trim_end_matches(".in"));
        if !path.exists() {
            let written =
                std::fs::create_dir_all(path.parent().unwrap_or(dir)).and_then(|()| std::fs::write(&path, text));
            written.context(|| format!("can't write {}", path.display()))?;
        }
    }
    Ok(())
}

/// Writes a new project into `dir`, which must be empty.
pub fn create(language: Language, dir: &Path) -> Result<()> {
    if dir.read_dir().is_ok_and(|entries| entries.flatten().any(|entry| entry.file_name() != ".git")) {
        bail!("{} is not empty, so nothing was written. Name a new folder", dir.display());
    }
    let own = TEMPLATES.iter().filter(|template| template.language == language).map(|template| template.own);
    own.chain([COMMON]).try_for_each(|files| write_missing(dir, files))?;
    prepare(dir)?;
    say!("Wrote {0}. Next:\n  wasmcmd plugin build {0}\n  wasmcmd plugin test {0}", dir.display());
    Ok(())
}

/// Tells the project's language, and writes any of its bindings that are missing.
pub fn prepare(dir: &Path) -> Result<Language> {
    let marker = |template: &Scaffold| template.own[0].0.trim_end_matches(".in");
    let Some(template) = TEMPLATES.iter().find(|template| dir.join(marker(template)).exists()) else {
        bail!(
            "{} has none of {}. Start with `wasmcmd plugin new`",
            dir.display(),
            TEMPLATES.each_ref().map(marker).join(", ")
        );
    };
    write_missing(dir, template.bindings)?;
    write_missing(dir, &[("wit/plugin.wit", crate::plugin::WIT)])?;
    Ok(template.language)
}
