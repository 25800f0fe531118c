//! Makes the host match a source, sending only what differs.

use std::collections::{BTreeMap, HashMap};
use std::sync::Mutex;
use std::time::{Duration, Instant};

use futures_util::{StreamExt, TryStreamExt, stream};

use super::manifest::{self, AT_ONCE, Held, Manifest, Standing};
use super::source::{Item, Source, join};
use crate::digest::Sha256;
use crate::error::{Result, bail, error};
use crate::exec::ssh::{Remote, Sftp};
use crate::plugin::blocking;
use crate::report::lock;
use crate::schema::units::show_size;

const PROGRESS_INTERVAL: Duration = Duration::from_secs(2);

pub struct Transfer<'a> {
    pub remote: Remote<'a>,
    pub sftp: &'a Sftp,
    pub mode: Option<u32>,
    pub owner: Option<(u32, u32)>,
    /// What this resource knew of this host before.
    pub previous: &'a Manifest,
}

impl Transfer<'_> {
    /// `exact` is `CopyFile`'s rule: that path, and no parent folders made.
    pub async fn run(&self, source: Source, destination: &str, exact: bool) -> Result<Manifest> {
        let mut manifest = Manifest::new();
        let items = self.place(source, destination, exact, &mut manifest).await?;
        let is_fresh = |path: &String| path.rsplit_once('/').is_some_and(|(folder, _)| manifest.contains_key(folder));
        let mut present =
            manifest::stat_all(self.sftp, items.keys().filter(|path| !is_fresh(path)).cloned().collect()).await?;
        self.make_folders(&items, &mut present, &mut manifest).await?;

        // Only a file of the right length can have the right content.
        present.retain(|path, found| match items.get(path) {
            Some(Item::File { len, .. }) => found.size == Some(*len),
            other => matches!(other, Some(Item::Link(_))),
        });
        let candidates: Vec<(String, Item)> = present.keys().map(|path| (path.clone(), items[path].clone())).collect();
        let hash_local = blocking(move || {
            let files = candidates
                .into_iter()
                .filter_map(|(path, item)| if let Item::File { data, .. } = item { Some((path, data)) } else { None });
            files.map(|(path, data)| Ok((path, data.sha256()?))).collect::<Result<HashMap<_, _>>>()
        });
        let (local, now) = tokio::try_join!(hash_local, manifest::look_at(self.remote, self.sftp, &present))?;

        let progress = Mutex::new((0, Instant::now()));
        let (local, now, progress) = (&local, &now, &progress);
        let settle = |(path, item): (String, Item)| async move {
            let entry = self.settle(&path, item, local.get(&path), now.get(&path), progress).await?;
            Result::<_>::Ok(entry.map(|entry| (path, entry)))
        };
        // Every file is seen to its end, so that a failure leaves no temporary file behind.
        let settled: Vec<Result<_>> = stream::iter(items).map(settle).buffer_unordered(AT_ONCE).collect().await;
        let settled: Vec<_> = settled.into_iter().collect::<Result<Vec<_>>>()?.into_iter().flatten().collect();
        let sent = settled.iter().filter(|(_, (.., was_sent))| *was_sent).count();
        self.remote.log.info(format!("sent {sent} of {} files ({})", settled.len(), show_size(lock(progress).0)));
        manifest.extend(settled.into_iter().map(|(path, (held, was_sent))| {
            let was_ours = self.previous.get(&path).is_some_and(|(standing, _)| *standing != Standing::Found);
            (path, (if was_sent || was_ours { Standing::Put } else { Standing::Found }, held))
        }));
        Ok(manifest)
    }

    /// pulumi-command's path rules. Returns the items by their paths on the host.
    async fn place(
        &self,
        mut source: Source,
        destination: &str,
        exact: bool,
        manifest: &mut Manifest,
    ) -> Result<BTreeMap<String, Item>> {
        let is_folder = matches!(source.items.get(""), Some(Item::Folder(_)));
        let found = self.sftp.stat(destination, true).await?.map(|found| found.file_type().is_dir());
        let into_folder = is_folder || found == Some(true) || destination.ends_with('/');
        let top = match (&source.name, found) {
            (_, Some(false)) if is_folder => {
                bail!("remotePath: {destination} is a file, and a folder can't be copied over it")
            }
            (name, _) if into_folder && !is_folder && (exact || name.is_none()) => {
                bail!("remotePath: {destination} is a folder. Name the file to write")
            }
            (Some(name), _) if into_folder => join(destination, name),
            _ => destination.to_string(),
        };
        if found.is_none() && !exact {
            let folder = if into_folder {
                destination.trim_end_matches('/')
            } else {
                destination.rsplit_once('/').map_or("", |(folder, _)| folder)
            };
            self.make_parents(folder, found.is_none() && into_folder, manifest).await?;
        }
        if is_folder && source.name.is_none() {
            source.items.remove("");
        }
        Ok(source.items.into_iter().map(|(path, item)| (join(&top, &path), item)).collect())
    }

    async fn make_parents(&self, folder: &str, is_missing: bool, manifest: &mut Manifest) -> Result<()> {
        let mut missing = Vec::new();
        for folder in std::path::Path::new(folder)
            .ancestors()
            .filter_map(|folder| folder.to_str())
            .filter(|folder| !folder.is_empty())
        {
            if !(is_missing && missing.is_empty()) && self.sftp.stat(folder, true).await?.is_some() {
                break;
            }
            missing.push(folder);
        }
        for folder in missing.into_iter().rev() {
            self.make_folder(folder, None).await?;
            manifest.insert(folder.into(), (Standing::Put, Held::Folder));
        }
        Ok(())
    }

    async fn make_folder(&self, path: &str, mode: Option<u32>) -> Result<()> {
        // It must stay open to its owner, or nothing could be put in it.
        let mode = mode.map(|mode| mode | 0o700);
        self.sftp.make_folder(path, mode).await?;
        // The server's umask has taken these bits away.
        self.sftp.set_access(path, mode.filter(|mode| mode & 0o7022 != 0), self.owner).await
    }

    async fn make_folders(
        &self,
        items: &BTreeMap<String, Item>,
        present: &mut HashMap<String, russh_sftp::protocol::FileAttributes>,
        manifest: &mut Manifest,
    ) -> Result<()> {
        let mut by_depth: BTreeMap<usize, Vec<(String, Option<u32>)>> = BTreeMap::new();
        for (path, item) in items {
            let Item::Folder(mode) = item else { continue };
            match present.get(path).map(|found| found.file_type().is_dir()) {
                Some(true) => continue,
                // Following a link here would put files outside the destination.
                Some(false)
                    if self
                        .previous
                        .get(path)
                        .is_some_and(|(standing, held)| *standing != Standing::Found && *held != Held::Folder) =>
                {
                    self.sftp.remove(path, false).await?;
                    present.retain(|other, _| !other.starts_with(&format!("{path}/")));
                }
                Some(false) => bail!(
                    "{path} is a file or a link on the host, and the source has a folder there. Remove it, or copy elsewhere"
                ),
                None => {}
            }
            by_depth.entry(path.matches('/').count()).or_default().push((path.clone(), *mode));
            manifest.insert(path.clone(), (Standing::Put, Held::Folder));
        }
        for level in by_depth.into_values() {
            stream::iter(level)
                .map(|(path, mode)| async move { self.make_folder(&path, mode).await })
                .buffer_unordered(AT_ONCE)
                .try_collect::<()>()
                .await?;
        }
        Ok(())
    }

    /// What the path holds afterwards, and whether it had to be sent.
    async fn settle(
        &self,
        path: &str,
        item: Item,
        local: Option<&String>,
        now: Option<&Held>,
        progress: &Mutex<(u64, Instant)>,
    ) -> Result<Option<(Held, bool)>> {
        let stopped = || if self.remote.stop.is_cancelled() { Err(error!("it was stopped")) } else { Ok(()) };
        stopped()?;
        Ok(Some(match (item, now) {
            (Item::Folder(_), _) => return Ok(None),
            (Item::Link(target), Some(Held::Link(now))) if *now == target => (Held::Link(target), false),
            (Item::Link(target), _) => self.sftp.put_link(path, &target).await.map(|()| (Held::Link(target), true))?,
            (Item::File { mode, .. }, Some(Held::File { mode: now, sha256 })) if Some(sha256) == local => {
                let mode = self.mode.unwrap_or(mode);
                self.sftp
                    .set_access(path, Some(mode).filter(|mode| mode != now || self.owner.is_some()), self.owner)
                    .await?;
                (Held::File { mode, sha256: sha256.clone() }, false)
            }
            (Item::File { data, len, mode }, _) => {
                let (mode, hash) = (self.mode.unwrap_or(mode), Mutex::new(Sha256::default()));
                let sent = |chunk: &[u8]| {
                    lock(&hash).update(chunk);
                    let (total, shown) = &mut *lock(progress);
                    *total += chunk.len() as u64;
                    if shown.elapsed() > PROGRESS_INTERVAL {
                        *shown = Instant::now();
                        self.remote.log.status(format!("sent {} so far", show_size(*total)));
                    }
                    stopped()
                };
                self.sftp.put(path, data.open()?, len, mode, self.owner, &sent).await?;
                (Held::File { mode, sha256: std::mem::take(&mut *lock(&hash)).finish() }, true)
            }
        }))
    }
}
