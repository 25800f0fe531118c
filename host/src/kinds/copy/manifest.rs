//! The output `copied`: what a copy knows of each path on the host, and whether that still holds.

use std::collections::{BTreeMap, HashMap};

use futures_util::{StreamExt, TryStreamExt, stream};

use crate::error::Result;
use crate::exec::ssh::{FileInfo, FileKind, Remote, Sftp, quote};
use crate::value::Value;

/// How many requests are in flight: enough to hide a round trip.
pub const AT_ONCE: usize = 256;

/// What a path on the host holds.
#[derive(Clone, PartialEq)]
pub enum Held {
    /// A file, with its permission bits and its hash.
    File { mode: u32, sha256: String },
    /// A symbolic link to this target.
    Link(String),
    /// A folder.
    Folder,
}

/// What a path has to do with this resource.
#[derive(Clone, Copy, PartialEq)]
pub enum Standing {
    /// This resource put it there.
    Put,
    /// It was there already, with the right content, so it is never removed.
    Found,
    /// Put there, and no longer in the source.
    Left,
}

/// Each path on the host that a copy knows of.
pub type Manifest = BTreeMap<String, (Standing, Held)>;

const STANDINGS: [(&str, Standing); 3] = [("put", Standing::Put), ("found", Standing::Found), ("left", Standing::Left)];

/// The manifest as it is recorded: a line such as `put file 0644 HASH` for each path.
pub fn to_value(manifest: &Manifest) -> Value {
    let line = |(standing, held): &(Standing, Held)| match (STANDINGS[*standing as usize].0, held) {
        (standing, Held::File { mode, sha256 }) => format!("{standing} file {mode:04o} {sha256}"),
        (standing, Held::Link(target)) => format!("{standing} link {target}"),
        (standing, Held::Folder) => format!("{standing} folder"),
    };
    manifest.iter().map(|(path, entry)| (path, line(entry).into())).collect()
}

/// Reads what [`to_value`] wrote.
pub fn parse(copied: &BTreeMap<String, String>) -> Manifest {
    let entry = |line: &str| {
        let (standing, rest) = line.split_once(' ')?;
        let held = match rest.split_once(' ') {
            None => Held::Folder,
            Some(("link", target)) => Held::Link(target.into()),
            Some((_, file)) => file.split_once(' ').and_then(|(mode, sha256)| {
                Some(Held::File { mode: u32::from_str_radix(mode, 8).ok()?, sha256: sha256.into() })
            })?,
        };
        Some((STANDINGS.iter().find(|(name, _)| *name == standing)?.1, held))
    };
    copied.iter().filter_map(|(path, line)| Some((path.clone(), entry(line)?))).collect()
}

/// What `previous` put on the host and `current` no longer has. A path that now lies beneath a link
/// is left out: removing it would follow the link.
pub fn left_behind(previous: &Manifest, current: &Manifest) -> Manifest {
    let is_beneath_link = |path: &str| {
        path.match_indices('/').any(|(at, _)| matches!(current.get(&path[..at]), Some((_, Held::Link(_)))))
    };
    let left = previous.iter().filter(|(path, (standing, _))| {
        *standing != Standing::Found && !current.contains_key(*path) && !is_beneath_link(path)
    });
    left.map(|(path, (_, held))| (path.clone(), (Standing::Left, held.clone()))).collect()
}

/// Whether `manifest` has a path beneath `folder`.
pub fn has_anything_in(manifest: &Manifest, folder: &str) -> bool {
    let prefix = format!("{folder}/");
    manifest.range(prefix.clone()..).next().is_some_and(|(path, _)| path.starts_with(&prefix))
}

/// Asks about each path, without following a link. One that is missing is left out.
pub async fn stat_all(sftp: &Sftp, paths: Vec<String>) -> Result<HashMap<String, FileInfo>> {
    let stat = |path: String| async move { Result::<_>::Ok(sftp.stat(&path, false).await?.map(|found| (path, found))) };
    let found: Vec<_> = stream::iter(paths).map(stat).buffer_unordered(4 * AT_ONCE).try_collect().await?;
    Ok(found.into_iter().flatten().collect())
}

/// What each of `paths` holds now. One that is missing, or can't be read, is left out.
pub async fn look_at(
    remote: Remote<'_>,
    sftp: &Sftp,
    paths: &HashMap<String, FileInfo>,
) -> Result<HashMap<String, Held>> {
    let files: Vec<&String> =
        paths.iter().filter(|(_, found)| found.kind == FileKind::File).map(|(path, _)| path).collect();
    let commands = files
        .chunks(AT_ONCE)
        .map(|chunk| format!("sha256sum -- {}\n", chunk.iter().map(|path| quote(path)).collect::<Vec<_>>().join(" ")));
    let printed = if files.is_empty() {
        String::new()
    } else {
        remote.ask(&commands.collect::<String>()).await.unwrap_or_default()
    };
    let hashes: HashMap<&str, &str> =
        printed.lines().filter_map(|line| line.split_once("  ")).map(|(hash, path)| (path, hash)).collect();
    let mut held = HashMap::new();
    for (path, found) in paths {
        let file = |sha256| Held::File { mode: found.mode, sha256 };
        let now = match (found.kind, hashes.get(path.as_str())) {
            (FileKind::Folder, _) => Some(Held::Folder),
            (FileKind::Link, _) => sftp.link_target(path).await?.map(Held::Link),
            (FileKind::Other, _) => None,
            (_, Some(hash)) => Some(file(hash.to_string())),
            (_, None) => sftp.sha256(path).await.ok().map(file),
        };
        held.extend(now.map(|now| (path.clone(), now)));
    }
    Ok(held)
}

/// Removes what was put there and is unchanged since. An edited file is someone's work, and stays.
pub async fn remove(remote: Remote<'_>, sftp: &Sftp, entries: Manifest) -> Result<()> {
    let ours: Manifest = entries.into_iter().filter(|(_, (standing, _))| *standing != Standing::Found).collect();
    let now = look_at(remote, sftp, &stat_all(sftp, ours.keys().cloned().collect()).await?).await?;
    let (mut files, mut folders) = (Vec::new(), Vec::new());
    for (path, (_, held)) in ours {
        match (now.get(&path), held) {
            (None, _) => {}
            (Some(Held::Folder), Held::Folder) => folders.push(path),
            (Some(Held::File { sha256: now, .. }), Held::File { sha256, .. }) if *now == sha256 => files.push(path),
            (Some(now), held) if *now == held => files.push(path),
            _ => remote.log.warn(format!("{path} was changed on the host, so it is left there")),
        }
    }
    stream::iter(files)
        .map(|path| async move { sftp.remove(&path, false).await })
        .buffer_unordered(AT_ONCE)
        .try_collect::<()>()
        .await?;
    // A folder that holds anything else stays.
    for folder in folders.iter().rev() {
        _ = sftp.remove(folder, true).await;
    }
    Ok(())
}
