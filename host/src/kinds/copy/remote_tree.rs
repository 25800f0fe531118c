//! The source of a fetch: a file or a folder on a host.

use std::collections::{BTreeMap, HashMap};

use super::exclusions::Exclusions;
use super::files::{Files, Listing, LocalFiles};
use super::manifest::EntryContent;
use super::progress::Progress;
use super::spool::Spool;
use super::survey::{self, of_kind};
use super::tree::{FileData, Item, Tree, folders_above, folders_up_from, join, split};
use crate::exec::ssh::{FileInfo, FileKind, Remote};
use crate::model::schema::units::show_size;
use crate::model::{Context, Result, bail, error};

const MAX_CONTENT_LEN: usize = 1 << 20;
/// The bits of a mode that are fetched. A host must not leave a set-id program here.
const PLAIN_BITS: u32 = 0o777;
/// From this length a file is spooled alone. Each such file holds a descriptor, so only so many are.
const LARGE_FILE_LEN: u64 = 1 << 20;
const MAX_SPOOLED_ALONE: usize = 64;

/// What a path on a host holds, short of the files' bytes.
pub struct RemoteTree<'a> {
    files: &'a dyn Files,
    path: &'a str,
    /// By path beneath the source. The key `""` is the source itself, or what it leads to if it is a link.
    entries: BTreeMap<String, FileInfo>,
}

impl<'a> RemoteTree<'a> {
    /// Looks at `path` itself. `None` if nothing is there.
    pub async fn find(files: &'a dyn Files, path: &'a str) -> Result<Option<Self>> {
        match files.look(&[path.into()], true).await?.remove(path) {
            Some(FileInfo::HIDDEN) => Err(survey::hidden(path)),
            top => Ok(top.map(|top| RemoteTree { files, path, entries: [(String::new(), top)].into() })),
        }
    }

    pub fn is_folder(&self) -> bool {
        self.entries[""].is_folder()
    }

    /// What it is called inside a folder.
    pub fn name(&self) -> Option<&str> {
        folders_up_from(self.path).next().map(|path| split(path).1).filter(|name| !["", ".", ".."].contains(name))
    }

    pub async fn content(&self) -> Result<String> {
        let path = self.path;
        let top = &self.entries[""];
        let unfit =
            |what: &str| error!("remotePath: {path} {what}, so it can't be the output `content`. Give a `localPath`");
        if top.kind != FileKind::File {
            return Err(unfit("is not a file"));
        }
        let bytes = survey::read_whole(self.files, path, top, MAX_CONTENT_LEN).await?;
        let bytes = bytes.ok_or_else(|| unfit(&format!("is over {}", show_size(MAX_CONTENT_LEN as u64))))?;
        String::from_utf8(bytes).map_err(|_| unfit("is not UTF-8 text"))
    }

    /// Lists all that is in it. Returns the paths that are left out, since they are no file, folder or link.
    pub async fn list(&mut self, excluded: &Exclusions) -> Result<Vec<String>> {
        match self.entries[""].kind {
            FileKind::Folder => self.entries.extend(survey::walk(self.files, self.path, excluded).await?),
            FileKind::File => {}
            _ => bail!("remotePath: {} is not a file or a folder", self.path),
        }
        // Those are a copy's temporary files and journals. Here, one would be taken for this fetch's own journal.
        self.entries.retain(|beneath, _| !beneath.split('/').any(|name| name.to_lowercase().starts_with(".wasmcmd-")));
        let left_out = self.entries.extract_if(.., |_, found| found.kind == FileKind::Other);
        Ok(left_out.map(|(beneath, _)| join(self.path, &beneath)).collect())
    }

    /// The path of each entry, if the source itself were at `top`.
    pub fn paths_from(&self, top: &str) -> Vec<String> {
        self.entries.keys().map(|beneath| join(top, beneath)).collect()
    }

    /// What the destination must hold, if the source lands at `top` and its files are to have `mode`.
    pub async fn contents_at(&self, top: &str, mode: Option<u32>) -> Result<HashMap<String, EntryContent>> {
        let listing: Listing = self.paths_from(self.path).into_iter().zip(self.entries.values().copied()).collect();
        let mut now = survey::contents(self.files, &listing).await?;
        let landed = |beneath: &String| {
            let path = join(self.path, beneath);
            let held = match now.remove(&path).ok_or_else(|| error!("can't read {path} on the host"))? {
                EntryContent::File { mode: own, sha256 } => {
                    EntryContent::File { mode: mode.unwrap_or(own & PLAIN_BITS), sha256 }
                }
                other => other,
            };
            Ok((join(top, beneath), held))
        };
        self.entries.keys().map(landed).collect()
    }

    pub async fn fetch(&self, remote: Remote<'_>, local: &LocalFiles, top: &str) -> Result<Tree> {
        let on_host = |beneath: &String| join(self.path, beneath);
        let mut data = self.unchanged(local, top).await?;
        let mut wanted = of_kind(&self.entries, FileKind::File);
        wanted.retain(|beneath| !data.contains_key(beneath));
        let sized: Vec<_> =
            wanted.iter().map(|beneath| (on_host(beneath), self.entries[beneath].len.unwrap_or(0))).collect();
        let progress = Progress::new(remote, "fetched", sized.iter().fold(0, |sum, (_, len)| len.saturating_add(sum)));
        let links: Vec<String> = of_kind(&self.entries, FileKind::Link).iter().map(on_host).collect();
        let large = (0..wanted.len()).filter(|&place| sized[place].1 >= LARGE_FILE_LEN).take(MAX_SPOOLED_ALONE);
        let alone = large.filter_map(|place| Some((place, local.nameless_for(&join(top, &wanted[place])).ok()?)));
        let spool =
            Spool::new(wanted.len(), alone.collect()).context(|| "can't make a file in TMPDIR to fetch into")?;
        let (fetched, mut targets) =
            tokio::try_join!(survey::download(self.files, &sized, spool, &progress), self.files.link_targets(&links))?;
        data.extend(wanted.into_iter().zip(fetched));

        let item = |(beneath, found): (&String, &FileInfo)| {
            let mode = found.mode & PLAIN_BITS;
            let path = on_host(beneath);
            let item = match (data.remove(beneath), targets.remove(&path)) {
                (Some((data, len)), _) => Item::File { data, len, mode },
                (_, Some(target)) if target.is_empty() || target.contains([char::REPLACEMENT_CHARACTER, '\0']) => {
                    bail!("the target of the link {path} is not a path in UTF-8")
                }
                (_, Some(target)) => Item::Link(target),
                _ if found.is_folder() => Item::Folder(Some(mode)),
                _ => return Err(survey::hidden(&path)),
            };
            Ok((beneath.clone(), item))
        };
        Ok(Tree { items: self.entries.iter().map(item).collect::<Result<_>>()?, name: self.name().map(String::from) })
    }

    /// The files that are the same here and there, as far as the host can hash them.
    async fn unchanged(&self, local: &dyn Files, top: &str) -> Result<HashMap<String, (FileData, u64)>> {
        let here = local.look(&self.paths_from(top), false).await?;
        let mut alike = of_kind(&self.entries, FileKind::File);
        // Through a link, a file would seem to be here that isn't.
        let is_direct = |path: &str| folders_above(path).all(|above| here.get(above).is_none_or(FileInfo::is_folder));
        alike.retain(|beneath| {
            let path = join(top, beneath);
            here.get(&path).is_some_and(|own| own.kind == FileKind::File && own.len == self.entries[beneath].len)
                && is_direct(&path)
        });
        if alike.is_empty() {
            return Ok(HashMap::new());
        }
        let [there, own] =
            [self.path, top].map(|base| alike.iter().map(|beneath| join(base, beneath)).collect::<Vec<_>>());
        let (mut theirs, ours) = tokio::try_join!(self.files.quick_hashes(&there), local.quick_hashes(&own))?;
        let same = |beneath: String| {
            let sha256 = theirs
                .remove(&join(self.path, &beneath))
                .filter(|hash| ours.get(&join(top, &beneath)) == Some(hash))?;
            let len = self.entries[&beneath].len?;
            Some((beneath, (FileData::Fetched { bytes: None, sha256 }, len)))
        };
        Ok(alike.into_iter().filter_map(same).collect())
    }
}
