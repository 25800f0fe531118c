//! Finds and hashes the local files of `watch`, `assetPaths` and `archivePaths`, without leaving
//! the folder that each starts from.

use std::collections::BTreeMap;
use std::io;
use std::path::{Path, PathBuf};

use globset::{GlobBuilder, GlobSet, GlobSetBuilder};

use super::archive_hash;
use super::inputs::{ArtifactPaths, Artifacts};
use crate::background::blocking;
use crate::digest::sha256_of;
use crate::error::{Context, Result};
use crate::folder::{Folder, MAX_FOLDER_DEPTH};
use crate::inputs::{Globs, Running, Shell};
use crate::lifecycle::{Scope, grants};
use crate::report::Log;
use crate::schema::Marked;
use crate::value::{Asset, Content, Value};

/// Globs of which the last to match decides, and `!` excludes.
struct FileFilter(Vec<(bool, GlobSet)>);

impl FileFilter {
    /// `spell` turns one pattern into the globs that together mean it.
    fn new(patterns: &Globs, spell: fn(&str) -> Vec<String>) -> Result<FileFilter> {
        let rule = |pattern: &str| {
            let mut set = GlobSetBuilder::new();
            for glob in spell(pattern.strip_prefix('!').unwrap_or(pattern).trim_start_matches("./")) {
                set.add(GlobBuilder::new(&glob).literal_separator(true).build()?);
            }
            Ok((!pattern.starts_with('!'), set.build()?))
        };
        patterns.iter().map(rule).collect::<Result<_>>().map(FileFilter)
    }

    fn includes(&self, path: &Path) -> bool {
        self.0.iter().rev().find(|(_, set)| set.is_match(path)).is_some_and(|(includes, _)| *includes)
    }
}

/// The globs that together mean one of pulumi-command's, where `**` crosses folders wherever it stands, as in
/// `**.js`.
fn crossing_anywhere(pattern: &str) -> Vec<String> {
    let Some((before, after)) = pattern.split_once("**") else { return vec![pattern.into()] };
    let tails = crossing_anywhere(after.trim_start_matches('*'));
    tails.iter().flat_map(|tail| [format!("{before}*{tail}"), format!("{before}*/**/*{tail}")]).take(256).collect()
}

/// The hash of each file that `filter` includes, by its path. `prefix` is the folder's own part of that path.
fn hash_matching(
    folder: &Folder,
    prefix: &Path,
    depth: usize,
    filter: &FileFilter,
    log: &Log,
) -> Result<BTreeMap<String, String>> {
    let mut hashes = BTreeMap::new();
    let walked = folder.walk(Path::new(""), depth, &mut |path, metadata| {
        let key = prefix.join(path);
        if metadata.is_dir() || !filter.includes(&key) {
            return Ok(());
        }
        match folder.file(path) {
            Ok(file) => _ = hashes.insert(key.to_string_lossy().into_owned(), sha256_of(file)?),
            Err(cause) if metadata.is_file() => return Err(io::Error::other(format!("{}: {cause}", key.display()))),
            Err(_) => {
                log.warn(format!("{} is left out: it is not a file inside {}", key.display(), folder.path.display()))
            }
        }
        Ok(())
    });
    walked.map(|()| hashes).context(|| format!("can't read {}", folder.path.display()))
}

/// The folder where a pattern's wildcards begin, and how many levels beneath it they can match.
fn start_of(pattern: &str) -> (PathBuf, usize) {
    let pattern = pattern.trim_start_matches("./");
    let literal = &pattern[..pattern.find(['*', '?', '[', '{', '\\']).unwrap_or(pattern.len())];
    let (prefix, rest) = pattern.split_at(literal.rfind('/').map_or(0, |at| at + 1));
    (prefix.into(), if rest.contains("**") { MAX_FOLDER_DEPTH } else { rest.matches('/').count() + 1 })
}

/// The input `files`: the hash of each file that `watch` matches.
pub async fn hash_watched(scope: &Scope<'_>, watch: &Marked<Globs>, shell: &Shell) -> Result<Value> {
    // A remote command's `dir` is on the other machine.
    let dir = if scope.is_remote() { &Marked::default() } else { &shell.dir };
    if watch.has_unknown() || dir.is_unknown() {
        return Ok(Value::Unknown);
    }
    let mut starts = BTreeMap::new();
    for (prefix, depth) in watch.expose().iter().filter(|pattern| !pattern.starts_with('!')).map(start_of) {
        let folder = grants::readable(scope, &Path::new(dir.expose()).join(&prefix))?;
        starts.insert((prefix, depth), folder);
    }
    let (filter, log) = (FileFilter::new(watch.expose(), |glob| vec![glob.into()])?, scope.log.clone());
    blocking(move || {
        let mut files = BTreeMap::new();
        for ((prefix, depth), folder) in starts.into_iter().filter(|(_, folder)| folder.exists()) {
            files.extend(hash_matching(&Folder::open(folder)?, &prefix, depth, &filter, &log)?);
        }
        if files.is_empty() {
            log.warn("`watch` matches no file. Its globs start at `dir`; for a whole folder, write `folder/**`");
        }
        Ok(files.into_iter().map(|(path, hash)| (path, hash.into())).collect())
    })
    .await
}

/// Sets the outputs `assets` and `archive` from the files that a command has left in its `dir`.
pub async fn collect_artifacts(scope: &Scope<'_>, inputs: &Value, outputs: &mut Value) -> Result<()> {
    let ArtifactPaths { asset_paths, archive_paths } = scope.read(inputs);
    if let Some(globs) = asset_paths.known() {
        let (_, files) = find_artifacts(scope, inputs, globs).await?;
        outputs.set(Artifacts::ASSETS, files.into_iter().map(|(path, file)| (path, file.into())).collect::<Value>());
    }
    if let Some(globs) = archive_paths.known() {
        let (folder, files) = find_artifacts(scope, inputs, globs).await?;
        let archive = blocking(move || {
            let hash =
                archive_hash::of_files(files.keys().map(|path| Ok((path.as_str(), folder.file(path.as_ref())?))))?;
            Ok(Asset { is_archive: true, hash, content: Content::Members(files) })
        });
        outputs.set(Artifacts::ARCHIVE, archive.await?);
    }
    Ok(())
}

/// The command's `dir`, and the files in it that `globs` match.
async fn find_artifacts(scope: &Scope<'_>, inputs: &Value, globs: &Globs) -> Result<(Folder, BTreeMap<String, Asset>)> {
    let (Shell { dir, .. }, Running { sandbox, .. }) = (scope.read(inputs), scope.read(inputs));
    let dir = wasmcmd_sandbox::paths::absolute(&scope.services.project, dir.expose().as_ref());
    let follows_any_link = grants::confinement(scope, &sandbox)?.is_none();
    let dir = if follows_any_link { dir } else { grants::readable(scope, &dir)? };
    let (filter, log) = (FileFilter::new(globs, crossing_anywhere)?, scope.log.clone());
    blocking(move || {
        let folder = Folder { follows_any_link, ..Folder::open(dir)? };
        let mut files = BTreeMap::new();
        for (path, hash) in hash_matching(&folder, Path::new(""), MAX_FOLDER_DEPTH, &filter, &log)? {
            files.insert(path.clone(), Asset::file(folder.path.join(path).to_string_lossy().into(), hash));
        }
        Ok((folder, files))
    })
    .await
}
