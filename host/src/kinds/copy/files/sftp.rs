//! A host's files, over SFTP. Many requests are on their way at once, which hides the round trips.

use std::collections::{HashMap, VecDeque};
use std::io::Read;

use async_trait::async_trait;
use futures_util::{StreamExt, TryStreamExt, stream};
use tokio::sync::{OnceCell, Semaphore};

use super::interface::{Batch, Files, Listing, MAX_ENTRIES, Pieces, temporary};
use super::pace::Pace;
use super::scripts;
use crate::exec::ssh::{FileInfo, FileOwner, OpenMode, Remote, Sftp};
use crate::kinds::copy::tree::{FileData, Item};
use crate::model::{Context, Result, bail};

/// The most files that are open at once: below the 256 that the strictest systems give a server.
const MAX_OPEN_FILES: usize = 224;
/// Ends the name that an old file has while a server without `posix-rename` replaces it.
const SET_ASIDE: &str = ".old";
/// Ends the name of a link or a file that is made as a trial.
const TRIAL: &str = ".trial";

pub struct SftpFiles<'a> {
    remote: Remote<'a>,
    sftp: Sftp,
    /// A permit for each byte that may be asked for.
    in_flight: Semaphore,
    open_files: Semaphore,
    /// Whether the server takes a link's target before its name, once that has been tried.
    takes_target_first: OnceCell<bool>,
}

/// Does `work` for many of the items at once. It ends at the first error.
async fn for_each<'i, T, R, F: Future<Output = Result<R>>>(
    items: &'i [T],
    work: impl Fn(&'i T) -> F,
) -> Result<Vec<R>> {
    stream::iter(0..items.len()).map(|place| work(&items[place])).buffer_unordered(Pace::MOST.files).try_collect().await
}

impl<'a> SftpFiles<'a> {
    pub fn new(remote: Remote<'a>, sftp: Sftp) -> Self {
        let in_flight = Semaphore::new(Pace::MOST.bytes);
        let open_files = Semaphore::new(MAX_OPEN_FILES);
        SftpFiles { remote, sftp, in_flight, open_files, takes_target_first: OnceCell::new() }
    }

    /// Reads one file to its end, which may not be where `expected` says.
    async fn read_file(&self, path: &str, expected: u64, place: usize, to: &Pieces) -> Result<()> {
        let _open = self.open_files.acquire().await?;
        let handle = self.sftp.open(path, OpenMode::Read).await?;
        let mut asked = 0;
        let mut got = 0;
        let mut chunk_len = self.sftp.chunk_len;
        let mut reads = VecDeque::new();
        loop {
            while asked <= expected || reads.is_empty() {
                // Asking for one byte more than is expected finds the end without another request.
                let rest = expected.checked_sub(asked).map_or(u64::MAX, |rest| rest.saturating_add(1));
                let len = rest.min(chunk_len as u64) as usize;
                let room = self.in_flight.try_acquire_many(len as u32).ok();
                if room.is_none() && !reads.is_empty() {
                    break;
                }
                reads.push_back((self.sftp.read(&handle, asked, len), len, room));
                asked += len as u64;
            }
            let Some((read, len, _room)) = reads.pop_front() else { break };
            let data = read.await?;
            let count = data.len();
            got += count as u64;
            to.send((place, data)).await?;
            if count == 0 || (count < len && got == expected) {
                break;
            } else if count < len {
                // The server gives less at a time than was asked for, so the later reads start in the wrong places.
                // They are still awaited, or a server could have us queue requests without end.
                for (stale, _, _room) in reads.drain(..) {
                    _ = stale.await;
                }
                (asked, chunk_len) = (got, count.max(1024));
            }
        }
        drop(self.sftp.close(&handle));
        Ok(())
    }

    /// Writes the file for `path`. A server takes the requests for one file in order, so none of them waits for an
    /// answer. `room` has a permit for each byte that may be on its way.
    async fn write_file(
        &self,
        path: &str,
        (data, len, mode): (&FileData, u64, u32),
        batch: &Batch<'_>,
        room: &Semaphore,
    ) -> Result<()> {
        let open = self.open_files.acquire().await?;
        batch.progress.advance(0)?;
        let handle = match batch.is_in_place {
            true => self.sftp.open(path, OpenMode::Overwrite).await?,
            false => self.sftp.open(&temporary(batch.tag, path), OpenMode::Create).await?,
        };
        let mut offset = 0;
        let mut writes = stream::FuturesUnordered::new();
        let mut content = None;
        let mut buffer = vec![0; len.min(self.sftp.chunk_len as u64) as usize];
        while offset < len {
            let chunk = &mut buffer[..(len - offset).min(self.sftp.chunk_len as u64) as usize];
            tokio::select! {
                Some(written) = writes.next() => written?,
                taken = room.acquire_many(chunk.len() as u32) => {
                    let source = match &mut content {
                        Some(source) => source,
                        unopened => unopened.insert(data.open()?),
                    };
                    source.read_exact(chunk).context(|| "its source changed while it was read")?;
                    batch.progress.advance(chunk.len())?;
                    let write = self.sftp.write(&handle, offset, chunk);
                    writes.push(async move { write.await.map(|()| drop(taken)) });
                    offset += chunk.len() as u64;
                }
            }
        }
        let (mode, kept_owner) = (!batch.is_in_place).then(|| (mode, batch.kept_owners.get(path).copied())).unzip();
        // Only root may give a file away, so this may fail.
        drop(self.sftp.set_access((&handle, true), None, kept_owner.flatten()));
        let set = self.sftp.set_access((&handle, true), mode, batch.owner);
        let closed = self.sftp.close(&handle);
        drop((open, content, buffer));
        writes.try_collect::<()>().await?;
        // The file is our own, so only a server without modes refuses one.
        let set = set.await;
        if batch.needs_modes || batch.owner.is_some() {
            set.context(|| "its mode or owner can't be set")?;
        }
        closed.await
    }

    /// Whether the server takes a link's target first. Servers differ and don't say, and the wrong order would make a
    /// link at the target's path. So the first link is one between two temporary names.
    async fn takes_target_first(&self, tag: &str, beside: &str) -> Result<bool> {
        let trial = async || {
            let first = temporary(tag, beside);
            let second = temporary(tag, beside) + TRIAL;
            self.sftp.make_link(&first, &second).await.context(|| "the source has links, and the host makes none")?;
            let (_, second) = tokio::join!(self.sftp.remove(&first), self.sftp.remove(&second));
            Result::<bool>::Ok(second.is_ok())
        };
        self.takes_target_first.get_or_try_init(trial).await.copied()
    }

    /// Writes one file or link under its temporary name, and renames it into place.
    async fn put_one(&self, path: &str, item: &Item, batch: &Batch<'_>, room: &Semaphore) -> Result<()> {
        let new = temporary(batch.tag, path);
        match item {
            Item::File { data, len, mode } => {
                self.write_file(path, (data, *len, *mode), batch, room).await?;
                if batch.is_in_place {
                    return Ok(());
                }
            }
            Item::Link(target) => match self.takes_target_first(batch.tag, path).await? {
                true => self.sftp.make_link(target, &new).await?,
                false => self.sftp.make_link(&new, target).await?,
            },
            Item::Folder(_) => bail!("it is a folder"),
        }
        match self.sftp.rename(&new, path).await {
            // The old file only steps aside, so that `sweep` can bring it back after a cut.
            Err(_) if !self.sftp.renames_over => {
                let old = format!("{new}{SET_ASIDE}");
                self.sftp.rename(path, &old).await?;
                self.sftp.rename(&new, path).await?;
                self.sftp.remove(&old).await
            }
            renamed => renamed,
        }
    }

    async fn sweep_one(&self, tag: &str, path: &str) -> Result<()> {
        let new = temporary(tag, path);
        let old = format!("{new}{SET_ASIDE}");
        drop((self.sftp.remove(&new), self.sftp.remove(&format!("{new}{TRIAL}"))));
        match self.sftp.stat(&old, false).await? {
            None | Some(FileInfo::HIDDEN) => Ok(()),
            Some(_) if self.sftp.stat(path, false).await?.is_none() => self.sftp.rename(&old, path).await,
            Some(_) => self.sftp.remove(&old).await,
        }
    }
}

#[async_trait]
impl Files for SftpFiles<'_> {
    async fn look(&self, paths: &[String], follow: bool) -> Result<Listing> {
        let stat = |path: &String| {
            let path = path.clone();
            async move { Ok(self.sftp.stat(&path, follow).await?.map(|found| (path, found))) }
        };
        Ok(for_each(paths, stat).await?.into_iter().flatten().collect())
    }

    async fn list(&self, folders: &[String]) -> Result<Vec<(String, String, FileInfo)>> {
        let room = &Semaphore::new(MAX_ENTRIES);
        let listings = for_each(folders, |folder| async move {
            let _open = self.open_files.acquire().await?;
            let entries = self.sftp.list(folder, MAX_ENTRIES).await.context(|| format!("can't list {folder}"))?;
            if room.forget_permits(entries.len()) < entries.len() {
                bail!("there are over {MAX_ENTRIES} entries in and beside {folder}. Copy an archive of them");
            }
            let entries = entries.into_iter().filter(|(name, _)| name != "." && name != "..");
            Ok(entries.map(|(name, found)| (folder.clone(), name, found)).collect::<Vec<_>>())
        });
        Ok(listings.await?.concat())
    }

    async fn link_targets(&self, links: &[String]) -> Result<HashMap<String, String>> {
        let targets = for_each(links, |link| async move {
            Ok((link.clone(), self.sftp.link_target(link).await.context(|| format!("can't read the link {link}"))?))
        });
        Ok(targets.await?.into_iter().collect())
    }

    async fn real_path(&self, path: &str) -> Result<Option<String>> {
        self.sftp.real_path(path).await
    }

    async fn quick_hashes(&self, files: &[String]) -> Result<HashMap<String, String>> {
        let printed = self.remote.ask("hashing", &scripts::hashing(files)).await.unwrap_or_default();
        Ok(scripts::read_hashes(files, &printed))
    }

    async fn get(&self, files: &[(String, u64)], to: Pieces) -> Result<()> {
        let places = Vec::from_iter(0..files.len());
        let to = &to;
        let reads = for_each(&places, |&place| async move {
            let (path, len) = &files[place];
            self.read_file(path, *len, place, to).await.context(|| format!("can't read {path}"))
        });
        reads.await.map(drop)
    }

    async fn make_folders(&self, folders: &[(String, Option<u32>)]) -> Result<()> {
        let sent: Vec<_> = folders.iter().map(|(path, mode)| self.sftp.make_folder(path, *mode)).collect();
        for (place, made) in sent.into_iter().enumerate() {
            let (path, mode) = &folders[place];
            // Another copy may have made it just now, or the server may have tried it before the one that holds it.
            if made.await.is_err() && !self.sftp.stat(path, false).await?.is_some_and(|found| found.is_folder()) {
                self.sftp.make_folder(path, *mode).await.context(|| format!("can't make the folder {path}"))?;
            }
        }
        Ok(())
    }

    async fn set_access(&self, paths: &[(String, Option<u32>)], owner: Option<FileOwner>) -> Result<()> {
        let changes = for_each(paths, |(path, mode)| async move {
            let set = self.sftp.set_access((path.as_bytes(), false), *mode, owner).await;
            set.context(|| format!("can't set the mode or owner of {path}"))
        });
        changes.await.map(drop)
    }

    async fn keeps_modes(&self, tag: &str, path: &str) -> bool {
        /// No server gives a new file this mode by itself.
        const UNUSUAL: u32 = 0o604;
        let trial = temporary(tag, path) + TRIAL;
        let Ok(handle) = self.sftp.open(&trial, OpenMode::Create).await else { return true };
        drop(self.sftp.set_access((&handle, true), Some(UNUSUAL), None));
        drop(self.sftp.close(&handle));
        let found = self.sftp.stat(&trial, false).await;
        _ = self.sftp.remove(&trial).await;
        !found.is_ok_and(|found| found.is_some_and(|found| found.mode & 0o777 != UNUSUAL))
    }

    async fn try_links(&self, tag: &str, path: &str) -> Result<()> {
        self.takes_target_first(tag, path).await.map(drop)
    }

    async fn put(&self, batch: Batch<'_>) -> Result<()> {
        let pace = Pace::over(self.sftp.round_trip());
        let batch = &batch;
        let room = &Semaphore::new(pace.bytes);
        let writes = stream::iter(0..batch.items.len()).map(|place| async move {
            let (path, item) = &batch.items[place];
            self.put_one(path, item, batch, room).await.context(|| format!("can't write {path}"))
        });
        writes.buffer_unordered(pace.files).try_collect().await
    }

    async fn sweep(&self, tag: &str, paths: &[String]) -> Result<()> {
        for_each(paths, |path| self.sweep_one(tag, path)).await.map(drop)
    }

    async fn remove(&self, files: &[String], folders: &[String]) -> Result<()> {
        for_each(files, |path| async move { self.sftp.remove(path).await.context(|| format!("can't remove {path}")) })
            .await?;
        for folder in folders {
            // One that isn't empty may stay. Looking at it tells that from a lost connection.
            if self.sftp.remove_folder(folder).await.is_err() {
                self.sftp.stat(folder, false).await?;
            }
        }
        Ok(())
    }

    async fn append(&self, path: &str, len: Option<u64>, text: &str) -> Result<()> {
        let handle = self.sftp.open(path, len.map_or(OpenMode::Create, |_| OpenMode::Write)).await?;
        for (number, chunk) in text.as_bytes().chunks(self.sftp.chunk_len).enumerate() {
            drop(self.sftp.write(&handle, len.unwrap_or(0) + (number * self.sftp.chunk_len) as u64, chunk));
        }
        drop(self.sftp.close(&handle));
        Ok(())
    }
}
