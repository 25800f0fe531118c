//! Makes the host match a source, sending only what differs.

use std::collections::{BTreeMap, HashMap};
use std::sync::Mutex;
use std::time::{Duration, Instant};

use futures_util::{StreamExt, TryStreamExt, future, stream};

use super::manifest::{self, AT_ONCE, Held, Manifest, Standing};
use super::tree::{FileData, Item, Tree, join};
use crate::background::blocking;
use crate::error::{Result, bail, error};
use crate::exec::ssh::{FileInfo, FileKind, Remote, Sftp, quote};
use crate::report::lock;
use crate::schema::units::show_size;

const PROGRESS_INTERVAL: Duration = Duration::from_secs(2);

/// One attempt to bring a host up to date.
pub struct Transfer<'a> {
    /// The host, for the few things that take a shell.
    pub remote: Remote<'a>,
    /// Its files.
    pub sftp: &'a Sftp,
    /// The mode for every file, in place of its own.
    pub mode: Option<u32>,
    /// The user and group for all that is made.
    pub owner: Option<(u32, u32)>,
    /// What this resource knew of this host before.
    pub previous: &'a Manifest,
    /// The SHA-256 of a source that is one file. It is recorded, but never a reason to send nothing.
    pub known_hash: Option<&'a str>,
}

impl Transfer<'_> {
    /// Sends `source` to `destination`, and returns what is there now. `exact` is `CopyFile`'s rule: that path, and
    /// no parent folders made.
    pub async fn run(&self, source: Tree, destination: &str, exact: bool) -> Result<Manifest> {
        let mut manifest = Manifest::new();
        let items = self.place(source, destination, exact, &mut manifest).await?;
        let is_fresh = |path: &String| path.rsplit_once('/').is_some_and(|(folder, _)| manifest.contains_key(folder));
        let mut present =
            manifest::stat_all(self.sftp, items.keys().filter(|path| !is_fresh(path)).cloned().collect()).await?;
        self.make_folders(&items, &mut present, &mut manifest).await?;

        // Only a file of the right length can have the right content.
        present.retain(|path, found| match items.get(path) {
            Some(Item::File { len, .. }) => found.len == Some(*len),
            other => matches!(other, Some(Item::Link(_))),
        });
        let (local, now) = tokio::try_join!(
            hash_files(&items, |path| present.contains_key(path)),
            manifest::look_at(self.remote, self.sftp, &present)
        )?;
        let others = hash_files(&items, |path| self.known_hash.is_none() && !present.contains_key(path));

        let progress = Mutex::new((0, Instant::now()));
        let settle =
            async |path: &String| self.settle(path, &items[path], local.get(path), now.get(path), &progress).await;
        // Every file is seen to its end, so that a failure leaves no temporary file behind.
        let paths: Vec<String> = items.keys().cloned().collect();
        let settled = stream::iter(paths).map(|path| async { (settle(&path).await, path) });
        let settled: Vec<_> = settled.buffer_unordered(AT_ONCE).collect().await;
        let settled = settled.into_iter().map(|(was_sent, path)| Ok((path, was_sent?))).collect::<Result<Vec<_>>>()?;

        let mut hashes = others.await?;
        hashes.extend(local);
        let (mut files, mut sent) = (0, 0);
        for (path, was_sent) in settled {
            let held = match &items[&path] {
                Item::Folder(_) => continue,
                Item::Link(target) => Held::Link(target.clone()),
                Item::File { mode, .. } => {
                    let sha256 = hashes.remove(&path).unwrap_or_else(|| self.known_hash.unwrap_or_default().into());
                    Held::File { mode: self.mode.unwrap_or(*mode), sha256 }
                }
            };
            (files, sent) = (files + 1, sent + usize::from(was_sent));
            let was_ours = self.previous.get(&path).is_some_and(|(standing, _)| *standing != Standing::Found);
            manifest.insert(path, (if was_sent || was_ours { Standing::Put } else { Standing::Found }, held));
        }
        self.remote.log.info(format!("sent {sent} of {files} files ({})", show_size(lock(&progress).0)));
        Ok(manifest)
    }

    /// Works out each item's path on the host by pulumi-command's rules, and makes the folders above them.
    async fn place(
        &self,
        mut source: Tree,
        destination: &str,
        exact: bool,
        manifest: &mut Manifest,
    ) -> Result<BTreeMap<String, Item>> {
        let is_folder = source.is_folder();
        let folders: Vec<&str> = std::path::Path::new(destination.trim_end_matches('/'))
            .ancestors()
            .filter_map(|folder| folder.to_str().filter(|folder| !folder.is_empty()))
            .collect();
        // The folders above are asked about in the same round trip. Only those that matter may fail.
        let above = future::join_all(folders.iter().skip(1).map(|folder| self.sftp.stat(folder, true)));
        let (found, above) = future::join(self.sftp.stat(destination, true), above).await;
        let found = found?.map(|found| found.kind == FileKind::Folder);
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
            let mut missing = Vec::from_iter(folders.first().filter(|_| into_folder));
            for (folder, found) in folders.iter().skip(1).zip(above) {
                if found?.is_some() {
                    break;
                }
                missing.push(folder);
            }
            for folder in missing.into_iter().rev() {
                self.make_folder(folder, None).await?;
                manifest.insert(folder.to_string(), (Standing::Put, Held::Folder));
            }
        }
        if is_folder && source.name.is_none() {
            source.items.remove("");
        }
        Ok(source.items.into_iter().map(|(path, item)| (join(&top, &path), item)).collect())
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
        present: &mut HashMap<String, FileInfo>,
        manifest: &mut Manifest,
    ) -> Result<()> {
        let mut by_depth: BTreeMap<usize, Vec<(String, Option<u32>)>> = BTreeMap::new();
        for (path, item) in items {
            let Item::Folder(mode) = item else { continue };
            match present.get(path).map(|found| found.kind == FileKind::Folder) {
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
                    "{path} is a file or a link on the host, and the source has a folder there. Remove it, \
                     or copy elsewhere"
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

    /// Makes one path on the host hold its item. Returns whether that had to be sent.
    async fn settle(
        &self,
        path: &str,
        item: &Item,
        local: Option<&String>,
        now: Option<&Held>,
        progress: &Mutex<(u64, Instant)>,
    ) -> Result<bool> {
        let stopped = || if self.remote.stop.is_cancelled() { Err(error!("it was stopped")) } else { Ok(()) };
        stopped()?;
        match (item, now) {
            (Item::Folder(_), _) => Ok(false),
            (Item::Link(target), Some(Held::Link(now))) if now == target => Ok(false),
            (Item::Link(target), _) => self.sftp.put_link(path, target).await.map(|()| true),
            (Item::File { mode, .. }, Some(Held::File { mode: now, sha256 })) if Some(sha256) == local => {
                let mode = Some(self.mode.unwrap_or(*mode)).filter(|mode| mode != now || self.owner.is_some());
                self.sftp.set_access(path, mode, self.owner).await.map(|()| false)
            }
            (Item::File { data, len, mode }, _) => {
                let sent = |len: usize| {
                    let (total, shown) = &mut *lock(progress);
                    *total += len as u64;
                    if shown.elapsed() > PROGRESS_INTERVAL {
                        *shown = Instant::now();
                        self.remote.log.status(format!("sent {} so far", show_size(*total)));
                    }
                    stopped()
                };
                self.sftp
                    .put(path, data.open()?, *len, self.mode.unwrap_or(*mode), self.owner, &sent)
                    .await
                    .map(|()| true)
            }
        }
    }
}

/// Hashes the chosen files. It starts at once, on a thread of its own: hashing a file can take as long as sending
/// it.
fn hash_files<C: Fn(&String) -> bool>(
    items: &BTreeMap<String, Item>,
    is_chosen: C,
) -> impl Future<Output = Result<HashMap<String, String>>> + use<C> {
    let chosen = items.iter().filter(|(path, _)| is_chosen(path));
    let files: Vec<(String, FileData)> = chosen
        .filter_map(
            |(path, item)| if let Item::File { data, .. } = item { Some((path.clone(), data.clone())) } else { None },
        )
        .collect();
    blocking(move || files.into_iter().map(|(path, data)| Ok((path, data.sha256()?))).collect())
}

/// The numeric user and group that `owner` names on the host.
pub async fn look_up_owner(remote: Remote<'_>, owner: Option<&str>) -> Result<Option<(u32, u32)>> {
    let Some(owner) = owner else { return Ok(None) };
    let (user, group) = owner.split_once(':').map_or((owner, None), |(user, group)| (user, Some(group)));
    let or_number =
        |name: &str, query: String| if name.parse::<u32>().is_ok() { format!("echo {name}") } else { query };
    let group_query = group.map_or(format!("id -g -- {}", quote(user)), |group| {
        or_number(group, format!("getent group {} | cut -d: -f3", quote(group)))
    });
    let printed =
        remote.ask(&format!("{}; {group_query}", or_number(user, format!("id -u -- {}", quote(user))))).await?;
    match printed.lines().filter_map(|id| id.parse().ok()).collect::<Vec<u32>>()[..] {
        [user, group] => Ok(Some((user, group))),
        _ => bail!("owner: the host has no `{owner}`. Create it first, or give numbers as in 1000:1000"),
    }
}
