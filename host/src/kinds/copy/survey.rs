//! Finds out what a machine's files hold, whichever way they are reached.

use std::collections::{BTreeMap, HashMap};

use tokio::sync::mpsc;

use super::exclusions::Exclusions;
use super::files::{Files, Listing, MAX_ENTRIES};
use super::manifest::EntryContent;
use super::progress::Progress;
use super::spool::Spool;
use super::tree::{FileData, join};
use crate::exec::ssh::{FileInfo, FileKind, MAX_PATH_LEN};
use crate::model::digest::Sha256;
use crate::model::{Context, Error, Result, bail, error};
use crate::support::background::blocking;
use crate::support::folder::MAX_FOLDER_DEPTH;

/// How many pieces may wait between those who read, count and store them.
const PIECES_AHEAD: usize = 64;

pub fn hidden(path: &str) -> Error {
    error!("can't look at {path}: permission denied. Give this user the right to, or on a host set `sudo: true`")
}

pub fn of_kind<'l>(listing: impl IntoIterator<Item = (&'l String, &'l FileInfo)>, kind: FileKind) -> Vec<String> {
    listing.into_iter().filter(|(_, found)| found.kind == kind).map(|(path, _)| path.clone()).collect()
}

/// What each path of `listing` holds. One that can't be read, or is no file, link or folder, is left out.
pub async fn contents(files: &dyn Files, listing: &Listing) -> Result<HashMap<String, EntryContent>> {
    let regular = of_kind(listing, FileKind::File);
    let links = of_kind(listing, FileKind::Link);
    let (mut hashes, mut targets) = tokio::try_join!(hashes(files, listing, regular), files.link_targets(&links))?;
    let mut held = HashMap::new();
    for (path, found) in listing {
        let now = match found.kind {
            FileKind::Folder => Some(EntryContent::Folder(found.mode)),
            FileKind::Link => targets.remove(path).map(EntryContent::Link),
            FileKind::File => hashes.remove(path).map(|sha256| EntryContent::File { mode: found.mode, sha256 }),
            FileKind::Other => None,
            FileKind::Hidden => return Err(hidden(path)),
        };
        held.extend(now.map(|now| (path.clone(), now)));
    }
    Ok(held)
}

/// The SHA-256 of each of these files that can be read. A host without `sha256sum` has them read back.
async fn hashes(files: &dyn Files, listing: &Listing, mut paths: Vec<String>) -> Result<HashMap<String, String>> {
    if paths.is_empty() {
        return Ok(HashMap::new());
    }
    let mut hashes = files.quick_hashes(&paths).await?;
    paths.retain(|path| !hashes.contains_key(path));
    let rest: Vec<(String, u64)> = paths.iter().map(|path| (path.clone(), listing[path].len.unwrap_or(0))).collect();
    match receive(files, &rest, None, |_| Ok(())).await {
        Ok((all, _)) => hashes.extend(paths.into_iter().zip(all)),
        // One that can't be read must not hide the others.
        Err(_) => {
            for one in rest.chunks(1) {
                match receive(files, one, None, |_| Ok(())).await {
                    Ok((mut hash, _)) => hashes.extend(hash.pop().map(|hash| (one[0].0.clone(), hash))),
                    // This fails too if it was the connection that did.
                    Err(_) => drop(files.look(std::slice::from_ref(&one[0].0), false).await?),
                }
            }
        }
    }
    Ok(hashes)
}

/// Fetches files into `spool`. Returns each one's bytes and length.
pub async fn download(
    files: &dyn Files,
    wanted: &[(String, u64)],
    spool: Spool,
    progress: &Progress<'_>,
) -> Result<Vec<(FileData, u64)>> {
    let (hashes, spool) = receive(files, wanted, Some(spool), |len| progress.advance(len)).await?;
    let spooled = spool.map(Spool::finish).transpose()?.unwrap_or_default();
    let file = |(bytes, sha256): (super::spool::Spooled, String)| {
        let len = bytes.len();
        (FileData::Fetched { bytes: Some(bytes), sha256 }, len)
    };
    Ok(spooled.into_iter().zip(hashes).map(file).collect())
}

/// Reads files, and on another thread hashes them and adds them to the `spool`. `count` is told of each piece.
async fn receive(
    files: &dyn Files,
    wanted: &[(String, u64)],
    mut spool: Option<Spool>,
    count: impl Fn(usize) -> Result<()>,
) -> Result<(Vec<String>, Option<Spool>)> {
    if wanted.is_empty() {
        return Ok((Vec::new(), spool));
    }
    let (to, mut pieces) = mpsc::channel(PIECES_AHEAD);
    let (counted, mut to_store) = mpsc::channel(PIECES_AHEAD);
    let mut hashes: Vec<Sha256> = wanted.iter().map(|_| Sha256::default()).collect();
    let storing = blocking(move || {
        while let Some((place, bytes)) = to_store.blocking_recv() {
            let place: usize = place;
            let bytes: bytes::Bytes = bytes;
            hashes[place].update(&bytes);
            let added = spool.as_mut().map(|spool| spool.add(place, &bytes)).transpose();
            added.context(|| "can't keep what is fetched, in TMPDIR or at localPath")?;
        }
        Ok((hashes.into_iter().map(Sha256::finish).collect(), spool))
    });
    let counting = async move {
        while let Some(piece) = pieces.recv().await {
            let piece: (usize, bytes::Bytes) = piece;
            count(piece.1.len())?;
            // If this fails, the other thread has the reason.
            _ = counted.send(piece).await;
        }
        Ok(())
    };
    Ok(tokio::try_join!(storing, counting, files.get(wanted, to))?.0)
}

/// The bytes of one file. `None` if it has more than `most`.
pub async fn read_whole(files: &dyn Files, path: &str, found: &FileInfo, most: usize) -> Result<Option<Vec<u8>>> {
    let wanted = [(path.to_string(), found.len.unwrap_or(0))];
    let (to, mut pieces) = mpsc::channel(PIECES_AHEAD);
    if wanted[0].1 > most as u64 {
        return Ok(None);
    }
    let collecting = async move {
        let mut whole = Vec::new();
        while let Some((_, bytes)) = pieces.recv().await
            && whole.len() <= most
        {
            whole.extend::<bytes::Bytes>(bytes);
        }
        whole
    };
    match tokio::join!(collecting, files.get(&wanted, to)) {
        (whole, _) if whole.len() > most => Ok(None),
        (whole, read) => read.map(|()| Some(whole)),
    }
}

/// All that lies beneath the folder `top`, by its path from there. Links aren't followed.
///
/// A server can send any name, so each is checked to be one step down.
pub async fn walk(files: &dyn Files, top: &str, excluded: &Exclusions) -> Result<BTreeMap<String, FileInfo>> {
    let mut found = BTreeMap::new();
    let mut level = HashMap::from([(top.to_string(), String::new())]);
    for _ in 0..MAX_FOLDER_DEPTH {
        let mut deeper = HashMap::new();
        for (folder, name, info) in files.list(&level.keys().cloned().collect::<Vec<_>>()).await? {
            if ["", ".", ".."].contains(&name.as_str()) || name.contains(['/', '\0']) {
                bail!("the server lists `{name}` in {folder}, which is no file's name, so nothing was changed");
            } else if name.contains(char::REPLACEMENT_CHARACTER) {
                bail!("the name of {} is not UTF-8. Rename it, or copy an archive", join(&folder, &name));
            }
            let beneath = join(&level[&folder], &name);
            if excluded.names(&beneath, info.is_folder()) {
                continue;
            } else if beneath.len() > MAX_PATH_LEN {
                bail!("{top} holds a path of over {MAX_PATH_LEN} bytes. Copy an archive of it");
            } else if found.insert(beneath.clone(), info).is_some() {
                bail!("the server lists `{name}` twice in {folder}, so nothing was changed");
            } else if found.len() > MAX_ENTRIES {
                bail!("{top} holds over {MAX_ENTRIES} entries. Copy an archive of it");
            }
            deeper.extend(info.is_folder().then(|| (join(&folder, &name), beneath)));
        }
        if deeper.is_empty() {
            return Ok(found);
        }
        level = deeper;
    }
    bail!("{top} has folders over {MAX_FOLDER_DEPTH} deep")
}
