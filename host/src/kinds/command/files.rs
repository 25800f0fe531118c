//! Finds and reads the local files of `watch`, `watchText`, `assetPaths` and `archivePaths`, without leaving
//! the folder that each starts from.

use std::collections::BTreeMap;
use std::fs::File;
use std::io;
use std::path::{Path, PathBuf};

use wasmcmd_sandbox::paths;

use super::archive_hash;
use super::filter::FileFilter;
use crate::inputs::{Globs, Running, Shell};
use crate::model::digest::sha256_of;
use crate::model::{Asset, Content, Context, Result, Value, error};
use crate::model::{Declared, Marked, Type};
use crate::output::Log;
use crate::provider::Scope;
use crate::provider::scope::grants;
use crate::support::background::blocking;
use crate::support::folder::{Folder, MAX_FOLDER_DEPTH};

/// Which of the files that a command leaves are returned.
#[derive(Declared)]
pub struct ArtifactPaths {
    /// Globs of files under `dir` to return as `assets`. `!` excludes, and the last match wins.
    pub asset_paths: Marked<Globs>,
    /// Globs of files under `dir` to return as `archive`.
    pub archive_paths: Marked<Globs>,
}

/// Those files.
#[derive(Declared)]
pub struct Artifacts {
    /// The files that match `assetPaths`.
    #[field(ty = Type::Asset.map())]
    pub assets: BTreeMap<String, Asset>,
    /// The files that match `archivePaths`.
    #[field(ty = Type::Archive)]
    pub archive: Option<Asset>,
}

/// What `read` makes of each file that `filter` includes, by its path. `prefix` is the folder's own part of that path.
pub fn read_matching(
    folder: &Folder,
    prefix: &Path,
    depth: usize,
    filter: &FileFilter,
    log: &Log,
    read: &mut dyn FnMut(&File) -> io::Result<String>,
) -> Result<BTreeMap<String, String>> {
    let mut contents = BTreeMap::new();
    folder.walk(Path::new(""), depth, &mut |path, metadata| {
        let key = prefix.join(path);
        if metadata.is_dir() {
            return Ok(filter.may_include_beneath(&key));
        }
        if metadata.is_symlink() && paths::is_within(&paths::real(&folder.path.join(path)), &folder.skipped) {
            return Ok(false);
        }
        match filter.includes(&key).then(|| folder.file(path)) {
            None => {}
            Some(Ok(file)) if contents.insert(key.to_string_lossy().into_owned(), read(&file)?).is_some() => {
                let name = key.as_os_str().as_encoded_bytes().escape_ascii();
                let reason =
                    format!("its name, {name}, is not UTF-8, and reads the same as another file's. Rename one");
                return Err(io::Error::other(reason));
            }
            Some(Ok(_)) => {}
            Some(Err(cause)) if metadata.is_file() => return Err(cause),
            Some(Err(_)) => {
                log.warn(format!("{} is left out: it is not a file inside {}", key.display(), folder.path.display()))
            }
        }
        Ok(false)
    })?;
    Ok(contents)
}

pub fn open_folder(path: PathBuf, skipped: Vec<PathBuf>) -> Result<Folder> {
    Ok(Folder { skipped, ..Folder::open(path.clone()).context(|| format!("can't read {}", path.display()))? })
}

/// A command's `dir`, from which its files are returned. Its real path is settled before the command
/// runs, which could otherwise put a link to anywhere in its place.
pub struct ArtifactFolder {
    folder: Folder,
    /// `dir` as the engine should find it: relative to the project, if the user wrote it so.
    spelled: PathBuf,
    paths: ArtifactPaths,
}

impl ArtifactFolder {
    /// Opens the folder, if these inputs ask for any files.
    pub fn open(scope: &Scope<'_>, inputs: &Value) -> Result<Option<ArtifactFolder>> {
        let wanted: ArtifactPaths = scope.read(inputs);
        if !wanted.asset_paths.is_given() && !wanted.archive_paths.is_given() {
            return Ok(None);
        }
        let Shell { dir, .. } = scope.read(inputs);
        let Running { sandbox, .. } = scope.read(inputs);
        let spelled = paths::absolute(Path::new(""), dir.expose().as_ref());
        let denied = grants::confinement(scope, &sandbox)?.map(|confinement| confinement.grants.deny);
        let follows_any_link = denied.is_none();
        let real = if follows_any_link {
            paths::real(&scope.project().join(&spelled))
        } else {
            grants::readable(scope, &spelled)?
        };
        let folder =
            Folder { follows_any_link, ..open_folder(real, grants::never_read(scope, &denied.unwrap_or_default()))? };
        Ok(Some(ArtifactFolder { folder, spelled, paths: wanted }))
    }

    /// The outputs `assets` and `archive`, from the files that are there now.
    pub async fn collect(mut self, log: Log) -> Result<Vec<(&'static str, Value)>> {
        blocking(move || {
            self.reopen()?;
            let mut outputs = Vec::new();
            if let Some(globs) = self.paths.asset_paths.known() {
                let files = self.matching(globs, &log)?;
                outputs.push((Artifacts::ASSETS, files.into_iter().map(|(path, file)| (path, file.into())).collect()));
            }
            if let Some(globs) = self.paths.archive_paths.known() {
                let files = self.matching(globs, &log)?;
                let opened = files.keys().map(|path| Ok((path.as_str(), self.folder.file(path.as_ref())?)));
                let hash = archive_hash::of_files(opened)?;
                outputs.push((
                    Artifacts::ARCHIVE,
                    Asset { is_archive: true, hash, content: Content::Members(files) }.into(),
                ));
            }
            Ok(outputs)
        })
        .await
    }

    /// Follows a command that removed its `dir` and made it again, as a clean build does. A link in its
    /// place is refused: the engine reads an asset by its path, and would read what lies behind that.
    fn reopen(&mut self) -> Result<()> {
        let path = &self.folder.path;
        let replaced =
            |cause| error!("the command removed its `dir`, {}, or put a link in its place: {cause}", path.display());
        self.folder.dir = Folder::open(path.clone()).map_err(replaced)?.dir;
        Ok(())
    }

    fn matching(&self, globs: &Globs, log: &Log) -> Result<BTreeMap<String, Asset>> {
        let filter = FileFilter::for_artifacts(globs)?;
        let hashes =
            read_matching(&self.folder, Path::new(""), MAX_FOLDER_DEPTH, &filter, log, &mut |file| sha256_of(file))?;
        let asset = |path: &str, hash| Asset::file(self.spelled.join(path).to_string_lossy().into(), hash);
        Ok(hashes.into_iter().map(|(path, hash)| (path.clone(), asset(&path, hash))).collect())
    }
}
