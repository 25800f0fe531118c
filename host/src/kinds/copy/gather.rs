//! Reads an asset or an archive into a [`Tree`], within what the resource may read.

use std::collections::BTreeMap;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use cap_std::fs::MetadataExt;
use tempfile::NamedTempFile;

use super::exclusions::Exclusions;
use super::tree::{FileData, Item, Tree, folders_above, join};
use crate::config::policy::Policy;
use crate::fetch::fetch_file;
use crate::model::digest::sha256;
use crate::model::{Asset, Content, Context, Result, bail, error};
use crate::provider::Scope;
use crate::provider::scope::grants;
use crate::support::background::blocking;
use crate::support::folder::{Folder, MAX_FOLDER_DEPTH};

/// The mode of text and of downloads, which have none of their own.
const DEFAULT_MODE: u32 = 0o644;
/// A tar stream with no members, whose hash is all that the engine sends of an empty archive.
const EMPTY_TAR: [u8; 1024] = [0; 1024];

/// Where one part of an asset comes from, once it is known to be allowed.
enum AssetOrigin {
    Text(String),
    Path(PathBuf),
    Url(String),
    /// An archive's own folder. Its members are parts of their own.
    Members,
}

type Downloads = BTreeMap<String, Arc<NamedTempFile>>;

/// Checks, without reading anything, that each part of the asset may be read and stays inside.
pub fn check_asset(scope: &Scope<'_>, asset: &Asset) -> Result<()> {
    origins(scope, asset).map(drop)
}

/// Whether a local file or folder of the asset doesn't exist.
pub fn is_missing(scope: &Scope<'_>, asset: &Asset) -> bool {
    origins(scope, asset)
        .is_ok_and(|all| all.iter().any(|(_, origin)| matches!(origin, AssetOrigin::Path(path) if !path.exists())))
}

/// Lists the asset's files, links and folders, and downloads what is behind a URL.
pub async fn gather(scope: &Scope<'_>, asset: &Asset, excluded: Exclusions) -> Result<Tree> {
    read(scope, asset, origins(scope, asset)?, excluded).await
}

/// The same for only the parts that are local files and folders. `None` if it has none.
pub async fn gather_local(scope: &Scope<'_>, asset: &Asset, excluded: Exclusions) -> Result<Option<Tree>> {
    let mut origins = origins(scope, asset)?;
    origins.retain(|(_, origin)| matches!(origin, AssetOrigin::Path(_)));
    if origins.is_empty() { Ok(None) } else { read(scope, asset, origins, excluded).await.map(Some) }
}

async fn read(
    scope: &Scope<'_>,
    asset: &Asset,
    mut origins: Vec<(String, AssetOrigin)>,
    excluded: Exclusions,
) -> Result<Tree> {
    let is_folder = |origin: &AssetOrigin| match origin {
        AssetOrigin::Path(path) => path.is_dir(),
        other => matches!(other, AssetOrigin::Members),
    };
    origins.retain(|(at, origin)| !excluded.covers(at, is_folder(origin)));
    let mut tree = Tree { name: own_name(asset).map(String::from), items: BTreeMap::new() };
    let skipped = grants::never_read(scope, &[]);
    let mut downloads = Downloads::new();
    for (_, origin) in &origins {
        if let AssetOrigin::Url(url) = origin {
            downloads.insert(url.clone(), Arc::new(fetch_file(url).await?));
        }
    }
    blocking(move || {
        origins
            .into_iter()
            .try_for_each(|(at, origin)| add(&mut tree.items, at, origin, (&skipped, &excluded), &downloads))?;
        add_missing_folders(&mut tree.items).map(|()| tree)
    })
    .await
}

/// The last part of the asset's path or URL.
fn own_name(asset: &Asset) -> Option<&str> {
    let path = match &asset.content {
        Content::Uri(url) if !url.starts_with("file://") => url.split('?').next()?,
        Content::Path(path) | Content::Uri(path) => path,
        _ => return None,
    };
    path.rsplit('/').next().filter(|name| !["", ".", ".."].contains(name))
}

/// Each part of the asset, with its path beneath the asset.
fn origins(scope: &Scope<'_>, asset: &Asset) -> Result<Vec<(String, AssetOrigin)>> {
    let local = |path: &str| grants::readable(scope, path.as_ref()).map(AssetOrigin::Path);
    let origin = match &asset.content {
        Content::Text(text) => AssetOrigin::Text(text.clone()),
        Content::Omitted if asset.is_archive && asset.hash == sha256(EMPTY_TAR) => AssetOrigin::Members,
        Content::Omitted if asset.hash.is_empty() || asset.hash == sha256("") => AssetOrigin::Text(String::new()),
        Content::Omitted => {
            bail!("only the hash of `source` is known, so it can't be copied. Take it out of `ignoreChanges`")
        }
        Content::Path(path) => local(path)?,
        Content::Uri(uri) => match uri.strip_prefix("file://") {
            Some(path) => local(path)?,
            None => {
                scope.policies().iter().try_for_each(Policy::check_download).map(|()| AssetOrigin::Url(uri.clone()))?
            }
        },
        Content::Members(members) => {
            let mut all = vec![(String::new(), AssetOrigin::Members)];
            for (name, member) in members {
                let path = member_path(name, member)?;
                all.extend(origins(scope, member)?.into_iter().map(|(at, origin)| (join(&path, &at), origin)));
            }
            return Ok(all);
        }
    };
    Ok(vec![(String::new(), origin)])
}

/// A member's name as a clean relative path. Refuses one that would leave the archive.
fn member_path(name: &str, member: &Asset) -> Result<String> {
    let parts: Vec<&str> = name.split('/').filter(|part| !["", "."].contains(part)).collect();
    let leaves = name.starts_with('/') || name.contains(['\\', '\0']) || parts.contains(&"..");
    if leaves || (parts.is_empty() && !member.is_archive) {
        bail!("the archive member `{name}` would land outside the destination. Give it a relative name without `..`");
    }
    Ok(parts.join("/"))
}

/// Adds the folders that an archive only implies, by a member such as `a/b`.
fn add_missing_folders(items: &mut BTreeMap<String, Item>) -> Result<()> {
    let above = items.keys().flat_map(|path| folders_above(path)).map(String::from);
    for folder in above.collect::<Vec<_>>() {
        if !matches!(items.entry(folder.clone()).or_insert(Item::Folder(None)), Item::Folder(_)) {
            bail!("the archive has a member beneath `{folder}`, which is not a folder");
        }
    }
    Ok(())
}

/// Adds one part at the path `at`. Of two members with one name the first wins.
fn add(
    items: &mut BTreeMap<String, Item>,
    at: String,
    origin: AssetOrigin,
    left_out: (&[PathBuf], &Exclusions),
    downloads: &Downloads,
) -> Result<()> {
    let item = match origin {
        AssetOrigin::Members => Item::Folder(None),
        AssetOrigin::Text(text) => {
            Item::File { len: text.len() as u64, data: FileData::Text(text.into_bytes().into()), mode: DEFAULT_MODE }
        }
        AssetOrigin::Url(url) => {
            let file = downloads[&url].clone();
            Item::File { len: file.as_file().metadata()?.len(), data: FileData::Downloaded(file), mode: DEFAULT_MODE }
        }
        AssetOrigin::Path(path) => add_local(items, &at, &path, left_out)?,
    };
    items.entry(at).or_insert(item);
    Ok(())
}

/// Adds all that lies beneath a local path, and returns the item for the path itself.
fn add_local(
    items: &mut BTreeMap<String, Item>,
    at: &str,
    path: &Path,
    (skipped, excluded): (&[PathBuf], &Exclusions),
) -> Result<Item> {
    let reading = || format!("can't read {}", path.display());
    let (folder, name) = if path.is_dir() {
        (path, Path::new("."))
    } else {
        path.parent().zip(path.file_name().map(Path::new)).ok_or_else(|| error!("no such file"))?
    };
    let root = Arc::new(Folder { skipped: skipped.to_vec(), ..Folder::open(folder.into()).context(reading)? });
    let unicode = |path: &Path| {
        path.to_str()
            .map(String::from)
            .ok_or_else(|| io::Error::other(format!("the name {} is not UTF-8", path.display())))
    };
    let item = |path: &Path, metadata: &cap_std::fs::Metadata| match metadata.mode() & 0o7777 {
        mode if metadata.is_dir() => Ok(Item::Folder(Some(mode))),
        mode if metadata.is_file() => {
            Ok(Item::File { data: FileData::Local(root.clone(), path.into()), len: metadata.len(), mode })
        }
        _ if metadata.is_symlink() => unicode(&root.dir.read_link_contents(path)?).map(Item::Link),
        _ => Err(io::Error::other(format!("{} is not a file, a folder or a link", path.display()))),
    };
    let top = root.dir.metadata(name).and_then(|metadata| item(name, &metadata)).context(reading)?;
    if matches!(top, Item::Folder(_)) {
        root.walk(Path::new(""), MAX_FOLDER_DEPTH, &mut |path, metadata| {
            if !excluded.is_empty() && excluded.names(&join(at, &path.to_string_lossy()), metadata.is_dir()) {
                return Ok(false);
            }
            items.entry(join(at, &unicode(path)?)).or_insert(item(path, metadata)?);
            Ok(true)
        })?;
    }
    Ok(top)
}
