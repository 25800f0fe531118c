//! The files at one path of this machine, for a fetch to write.
//!
//! Paths start with that path's last name. All beneath it are reached through its own handle, so no link or `..` leads
//! out of it. Beside it there are only our temporary names.

use std::collections::HashMap;
use std::io::{self, Read, Write};
use std::path::Path;
use std::sync::{Arc, OnceLock};

use async_trait::async_trait;
use cap_std::fs::{DirBuilder, DirBuilderExt, MetadataExt, OpenOptions, OpenOptionsExt, Permissions, PermissionsExt};

use super::interface::{Batch, Files, Listing, Pieces, temporary};
use super::nameless;
use crate::exec::ssh::{FileInfo, FileKind, FileOwner};
use crate::kinds::copy::tree::{FileData, Item, folders_up_from};
use crate::model::digest::sha256_of;
use crate::model::{Context, Result, bail, error};
use crate::support::background::blocking;
use crate::support::folder::Folder;

/// A local path, and the folder that holds it.
struct PathInFolder {
    parent: Folder,
    name: String,
    /// Its own handle, once it has been needed as a folder.
    inside: OnceLock<Folder>,
}

pub struct LocalFiles(Arc<PathInFolder>);

impl LocalFiles {
    /// Opens the folder that holds `path`, a real path.
    pub fn at(path: &Path) -> Result<LocalFiles> {
        let (Some(parent), Some(name)) = (path.parent(), path.file_name().and_then(|name| name.to_str())) else {
            bail!("nothing can be fetched to {}. Name a file or a folder of its own", path.display());
        };
        let parent = Folder::open(parent.into()).context(|| format!("can't open {}", parent.display()))?;
        Ok(LocalFiles(Arc::new(PathInFolder { parent, name: name.into(), inside: OnceLock::new() })))
    }

    /// What the path itself is called here.
    pub fn top(&self) -> &str {
        &self.0.name
    }

    /// A file with no name, to become `path`. It is made in the nearest folder that exists, so that it gets the group
    /// and the ACL that a new file at `path` would.
    pub fn nameless_for(&self, path: &str) -> io::Result<std::fs::File> {
        let open = |above| self.0.locate(above).and_then(|(folder, rest)| folder.dir.open_dir(rest)).ok();
        let nearest = folders_up_from(path).skip(1).find_map(open);
        nameless::make(nearest.as_ref().unwrap_or(&self.0.parent.dir))
    }

    /// Does `work` for each path in turn, on a thread of its own. It is given the path's folder, the rest of the path,
    /// and what came with it. `doing` starts an error.
    async fn for_each<T: Send + 'static, R: Send + 'static>(
        &self,
        doing: &'static str,
        paths: Vec<(String, T)>,
        work: impl Fn(io::Result<(&Folder, &Path)>, T) -> io::Result<R> + Send + 'static,
    ) -> Result<Vec<(String, R)>> {
        let spot = self.0.clone();
        let one = move |(path, extra): (String, T)| {
            let done = work(spot.locate(&path), extra);
            done.context(|| format!("can't {doing} {}", spot.parent.path.join(&path).display()))
                .map(|done| (path, done))
        };
        blocking(move || paths.into_iter().map(one).collect()).await
    }
}

impl PathInFolder {
    /// The handle through which `path` is reached, and the way from there.
    fn locate<'s>(&'s self, path: &'s str) -> io::Result<(&'s Folder, &'s Path)> {
        match path.trim_start_matches("./").split_once('/') {
            None => Ok((&self.parent, path.as_ref())),
            Some((first, rest)) if first == self.name => {
                let inside = match self.inside.get() {
                    Some(inside) => inside,
                    None => Folder::open(self.parent.path.join(first)).map(|open| self.inside.get_or_init(|| open))?,
                };
                Ok((inside, if rest.is_empty() { "." } else { rest }.as_ref()))
            }
            Some(_) => Err(io::ErrorKind::NotFound.into()),
        }
    }
}

fn alone(paths: &[String]) -> Vec<(String, ())> {
    paths.iter().map(|path| (path.clone(), ())).collect()
}

fn describe(found: &cap_std::fs::Metadata) -> FileInfo {
    let mode = found.mode();
    let owner = Some(FileOwner { user: found.uid(), group: found.gid() });
    FileInfo { kind: FileKind::of_mode(mode), mode: mode & 0o7777, len: Some(found.len()), owner }
}

/// Options that make a file which only this user can read, and fail if its name is taken.
fn new_and_private() -> OpenOptions {
    OpenOptions::new().write(true).create_new(true).mode(0o600).clone()
}

/// Writes `item` as `new`, a name beside `path`, and renames it into place.
fn replace(folder: &Folder, path: &Path, new: &Path, item: Item) -> io::Result<()> {
    match item {
        Item::File { data: FileData::Fetched { bytes: Some(ref bytes), .. }, mode, .. }
            if let Some(file) = bytes.own_file()
                && nameless::name(file, &folder.dir, new).is_ok() =>
        {
            file.set_permissions(std::os::unix::fs::PermissionsExt::from_mode(mode))?
        }
        Item::File { data, mode, .. } => {
            let mut file = folder.dir.open_with(new, &new_and_private())?;
            io::copy(&mut io::BufReader::with_capacity(128 << 10, data.open()?), &mut file)?;
            file.set_permissions(Permissions::from_mode(mode))?;
        }
        Item::Link(target) => folder.dir.symlink_contents(target, new)?,
        Item::Folder(_) => return Err(io::ErrorKind::IsADirectory.into()),
    }
    folder.dir.rename(new, &folder.dir, path)
}

#[async_trait]
impl Files for LocalFiles {
    async fn look(&self, paths: &[String], _follow: bool) -> Result<Listing> {
        let found = self.for_each("look at", alone(paths), |place, ()| {
            Ok(match place.and_then(|(folder, path)| folder.dir.symlink_metadata(path)) {
                Ok(found) => Some(describe(&found)),
                Err(cause) => (cause.kind() == io::ErrorKind::PermissionDenied).then_some(FileInfo::HIDDEN),
            })
        });
        Ok(found.await?.into_iter().filter_map(|(path, found)| Some((path, found?))).collect())
    }

    async fn list(&self, folders: &[String]) -> Result<Vec<(String, String, FileInfo)>> {
        let listings = self.for_each("list", alone(folders), |place, ()| {
            let entry = |entry: io::Result<cap_std::fs::DirEntry>| {
                entry.and_then(|entry| Ok((entry.file_name().to_string_lossy().into(), describe(&entry.metadata()?))))
            };
            place.and_then(|(folder, path)| folder.dir.read_dir(path))?.map(entry).collect::<io::Result<Vec<_>>>()
        });
        let spread = |(folder, entries): (String, Vec<(String, FileInfo)>)| {
            entries.into_iter().map(move |(name, found)| (folder.clone(), name, found))
        };
        Ok(listings.await?.into_iter().flat_map(spread).collect())
    }

    async fn link_targets(&self, links: &[String]) -> Result<HashMap<String, String>> {
        let targets = self.for_each("read the link", alone(links), |place, ()| {
            Ok(place.and_then(|(folder, path)| folder.dir.read_link_contents(path))?.to_string_lossy().into_owned())
        });
        Ok(targets.await?.into_iter().collect())
    }

    async fn quick_hashes(&self, files: &[String]) -> Result<HashMap<String, String>> {
        let hashes = self.for_each("read", alone(files), |place, ()| {
            Ok(place.and_then(|(folder, path)| sha256_of(folder.file(path)?)).ok())
        });
        Ok(hashes.await?.into_iter().filter_map(|(path, hash)| Some((path, hash?))).collect())
    }

    async fn get(&self, files: &[(String, u64)], to: Pieces) -> Result<()> {
        let numbered = files.iter().enumerate().map(|(number, (path, _))| (path.clone(), number)).collect();
        let reads = self.for_each("read", numbered, move |place, number| {
            let mut bytes = Vec::new();
            place.and_then(|(folder, path)| folder.file(path))?.read_to_end(&mut bytes)?;
            to.blocking_send((number, bytes.into())).map_err(io::Error::other)
        });
        reads.await.map(drop)
    }

    async fn make_folders(&self, folders: &[(String, Option<u32>)]) -> Result<()> {
        let made = self.for_each("make the folder", folders.to_vec(), |place, mode| {
            let (folder, path) = place?;
            folder.dir.create_dir_with(path, DirBuilder::new().mode(mode.unwrap_or(0o777)).recursive(true))
        });
        made.await.map(drop)
    }

    async fn set_access(&self, paths: &[(String, Option<u32>)], owner: Option<FileOwner>) -> Result<()> {
        owner.map_or(Ok(()), |_| Err(error!("a local file can't be given away")))?;
        let set = self.for_each("set the mode of", paths.to_vec(), |place, mode| {
            let (folder, path) = place?;
            mode.map_or(Ok(()), |mode| folder.dir.set_permissions(path, Permissions::from_mode(mode)))
        });
        set.await.map(drop)
    }

    async fn put(&self, Batch { tag, items, progress, .. }: Batch<'_>) -> Result<()> {
        progress.advance(0)?;
        let named = items.into_iter().map(|(path, item)| (temporary(tag, &path), path, item));
        let items = named.map(|(new, path, item)| (path, (new, item))).collect();
        let written = self.for_each("write", items, |place, (new, item): (String, Item)| {
            let (folder, path) = place?;
            replace(folder, path, &path.with_file_name(Path::new(&new).file_name().unwrap_or_default()), item)
        });
        written.await.map(drop)
    }

    async fn sweep(&self, tag: &str, paths: &[String]) -> Result<()> {
        let leftovers = paths.iter().map(|path| (temporary(tag, path), ())).collect();
        let removed = self.for_each("remove", leftovers, |place, ()| {
            Ok(place.and_then(|(folder, path)| folder.dir.remove_file(path)).is_ok())
        });
        removed.await.map(drop)
    }

    async fn remove(&self, files: &[String], folders: &[String]) -> Result<()> {
        let all = files.iter().map(|path| (path.clone(), false)).chain(folders.iter().map(|path| (path.clone(), true)));
        let removed = self.for_each("remove", all.collect(), |place, is_folder| {
            let (folder, path) = place?;
            if is_folder { folder.dir.remove_dir(path).or(Ok(())) } else { folder.dir.remove_file(path) }
        });
        removed.await.map(drop)
    }

    async fn append(&self, path: &str, len: Option<u64>, text: &str) -> Result<()> {
        let options = len.map_or_else(new_and_private, |_| OpenOptions::new().append(true).clone());
        let written = self.for_each("write", vec![(path.into(), text.to_string())], move |place, text| {
            place.and_then(|(folder, path)| folder.dir.open_with(path, &options))?.write_all(text.as_bytes())
        });
        written.await.map(drop)
    }

    fn own_user(&self) -> Option<u32> {
        Some(rustix::process::geteuid().as_raw())
    }
}

#[cfg(all(test, target_os = "linux"))]
mod tests {
    use std::os::unix::fs::MetadataExt;

    use super::*;
    use crate::kinds::copy::spool::Spool;

    #[test]
    fn a_file_that_was_spooled_alone_is_named_and_not_written_again() {
        let temporary = tempfile::tempdir().unwrap();
        let top = temporary.path().canonicalize().unwrap().join("top");
        let local = LocalFiles::at(&top).unwrap();
        let own = local.nameless_for("top/new/file").unwrap();
        let inode = own.metadata().unwrap().ino();
        let mut spool = Spool::new(1, [(0, own)].into()).unwrap();
        spool.add(0, b"bytes").unwrap();
        let data = FileData::Fetched { bytes: spool.finish().unwrap().pop(), sha256: String::new() };

        std::fs::create_dir_all(top.join("new")).unwrap();
        let (folder, path) = local.0.locate("top/new/file").unwrap();
        replace(folder, path, "new/next".as_ref(), Item::File { data, len: 5, mode: 0o640 }).unwrap();
        let landed = top.join("new/file").metadata().unwrap();
        assert_eq!((landed.ino(), landed.mode() & 0o777), (inode, 0o640));
        assert_eq!(std::fs::read(top.join("new/file")).unwrap(), b"bytes");
    }
}
