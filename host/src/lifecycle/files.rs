//! Finds and hashes the local files of `watch`, `assetPaths` and `archivePaths`, without leaving
//! the folder that each starts from.

use std::collections::BTreeMap;
use std::io;
use std::path::{Path, PathBuf};

use globset::{GlobBuilder, GlobSet, GlobSetBuilder};

use super::root::{MAX_FOLDER_DEPTH, Root};
use super::{Resource, archive_hash};
use crate::background::blocking;
use crate::digest::sha256_of;
use crate::error::{Context, Error, Result};
use crate::report::Log;
use crate::value::{Asset, Content, Value};

/// Globs of which the last to match decides, and `!` excludes.
struct Rules(Vec<(bool, GlobSet)>);

impl Rules {
    fn new(patterns: &Value, spell: fn(&str) -> Vec<String>) -> Result<Rules> {
        let rule = |pattern: &str| {
            let mut set = GlobSetBuilder::new();
            for glob in spell(pattern.strip_prefix('!').unwrap_or(pattern).trim_start_matches("./")) {
                set.add(GlobBuilder::new(&glob).literal_separator(true).build()?);
            }
            Ok((!pattern.starts_with('!'), set.build()?))
        };
        patterns.texts().map(rule).collect::<Result<_>>().map(Rules)
    }

    fn include(&self, path: &Path) -> bool {
        self.0.iter().rev().find(|(_, set)| set.is_match(path)).is_some_and(|(includes, _)| *includes)
    }
}

/// In pulumi-command's globs `**` crosses folders wherever it stands, as in `**.js`.
fn crossing_anywhere(pattern: &str) -> Vec<String> {
    let Some((before, after)) = pattern.split_once("**") else { return vec![pattern.into()] };
    let tails = crossing_anywhere(after.trim_start_matches('*'));
    tails.iter().flat_map(|tail| [format!("{before}*{tail}"), format!("{before}*/**/*{tail}")]).take(256).collect()
}

impl Root {
    /// The hash of each file that `rules` include, by its path under `prefix`.
    fn hash_matching(&self, prefix: &Path, depth: usize, rules: &Rules, log: &Log) -> Result<BTreeMap<String, String>> {
        let mut hashes = BTreeMap::new();
        let walked = self.walk(Path::new(""), depth, &mut |path, metadata| {
            let key = prefix.join(path);
            if !metadata.is_dir() && rules.include(&key) {
                match self.file(path) {
                    Ok(file) => _ = hashes.insert(key.to_string_lossy().into_owned(), sha256_of(file)?),
                    Err(cause) if metadata.is_file() => {
                        return Err(io::Error::other(format!("{}: {cause}", key.display())));
                    }
                    Err(_) => log.warn(format!(
                        "{} is left out: it is not a file inside {}",
                        key.display(),
                        self.path.display()
                    )),
                }
            }
            Ok(())
        });
        walked.map(|()| hashes).context(|| format!("can't read {}", self.path.display()))
    }
}

impl Resource<'_> {
    pub(super) async fn hash_watched(&self, inputs: &Value) -> Result<Value> {
        // A remote command's `dir` is on the other machine.
        let dir = if self.kind().is_local() { &inputs["dir"] } else { &Value::Null };
        if inputs["watch"].has_unknown() || dir.is_unknown() {
            return Ok(Value::Unknown);
        }
        let mut starts = BTreeMap::new();
        for pattern in inputs["watch"]
            .texts()
            .filter(|pattern| !pattern.starts_with('!'))
            .map(|pattern| pattern.trim_start_matches("./"))
        {
            let literal = &pattern[..pattern.find(['*', '?', '[', '{', '\\']).unwrap_or(pattern.len())];
            let (prefix, rest) = pattern.split_at(literal.rfind('/').map_or(0, |at| at + 1));
            let depth = if rest.contains("**") { MAX_FOLDER_DEPTH } else { rest.matches('/').count() + 1 };
            let folder = self.readable(&Path::new(dir.as_str().unwrap_or("")).join(prefix)).map_err(Error)?;
            starts.insert((PathBuf::from(prefix), depth), folder);
        }
        let (rules, log) = (Rules::new(&inputs["watch"], |glob| vec![glob.into()])?, self.log.clone());
        blocking(move || {
            let mut files = BTreeMap::new();
            for ((prefix, depth), folder) in starts.into_iter().filter(|(_, folder)| folder.exists()) {
                files.extend(Root::open(folder)?.hash_matching(&prefix, depth, &rules, &log)?);
            }
            if files.is_empty() {
                log.warn("`watch` matches no file. Its globs start at `dir`; for a whole folder, write `folder/**`");
            }
            Ok(files.into_iter().map(|(path, hash)| (path, hash.into())).collect())
        })
        .await
    }

    pub(super) async fn collect_artifacts(&self, record: &mut Value) -> Result<()> {
        for (input, output) in [("assetPaths", "assets"), ("archivePaths", "archive")] {
            if record[input].is_null() {
                continue;
            }
            let dir =
                wasmcmd_sandbox::paths::absolute(&self.host.project, record["dir"].as_str().unwrap_or("").as_ref());
            let follows_any_link = self.confinement(record)?.is_none();
            let dir = if follows_any_link { dir } else { self.readable(&dir).map_err(Error)? };
            let (rules, log) = (Rules::new(&record[input], crossing_anywhere)?, self.log.clone());
            let collected = blocking(move || -> Result<Value> {
                let root = Root { follows_any_link, ..Root::open(dir)? };
                let hashes = root.hash_matching(Path::new(""), MAX_FOLDER_DEPTH, &rules, &log)?;
                let asset = |(key, hash): (String, String)| {
                    (key.clone(), Asset::file(root.path.join(key).to_string_lossy().into(), hash))
                };
                let members: BTreeMap<String, Asset> = hashes.into_iter().map(asset).collect();
                if output == "assets" {
                    return Ok(members.into_iter().map(|(key, asset)| (key, asset.into())).collect());
                }
                let hash =
                    archive_hash::of_files(members.keys().map(|key| Ok((key.as_str(), root.file(key.as_ref())?))))?;
                Ok(Asset { is_archive: true, hash, content: Content::Members(members) }.into())
            });
            record.set(output, collected.await?);
        }
        Ok(())
    }
}
