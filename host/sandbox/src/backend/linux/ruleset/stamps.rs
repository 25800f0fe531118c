//! Notices that files or folders have changed, so that what was worked out from them can be kept until they do.

use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

/// A folder changed this recently could change again within the same tick of its timestamps.
const TICK: Duration = Duration::from_millis(50);
const TICK_IN_WHOLE_SECONDS: Duration = Duration::from_secs(2);

#[derive(PartialEq)]
enum Stamp {
    Missing,
    /// A file's device and inode.
    File(u64, u64),
    /// A folder's device and inode, and when its entries last changed.
    Listing(u64, u64, SystemTime),
}

/// Some paths, each with the stamp that it had when this was made.
pub struct PathStamps {
    /// Takes a path's stamp. It gives `None` for one that changed too recently to tell, which never counts as current.
    stamp: fn(&Path) -> Option<Stamp>,
    seen: Vec<(PathBuf, Option<Stamp>)>,
}

impl PathStamps {
    /// Stamps `paths`. They stay current until one of them appears, goes or is replaced.
    pub fn of_files(paths: impl IntoIterator<Item = PathBuf>) -> PathStamps {
        PathStamps::of(paths, |path| {
            Some(path.metadata().map_or(Stamp::Missing, |file| Stamp::File(file.dev(), file.ino())))
        })
    }

    /// Stamps `folders`. They stay current until one of them, or anything directly in one, appears, goes or is
    /// replaced.
    pub fn of_listings(folders: impl IntoIterator<Item = PathBuf>) -> PathStamps {
        PathStamps::of(folders, |path| {
            let Ok(folder) = path.metadata() else { return Some(Stamp::Missing) };
            let changed =
                SystemTime::UNIX_EPOCH + Duration::new(folder.ctime().unsigned_abs(), folder.ctime_nsec() as u32);
            let tick = if folder.ctime_nsec() == 0 { TICK_IN_WHOLE_SECONDS } else { TICK };
            changed.elapsed().is_ok_and(|age| age > tick).then(|| Stamp::Listing(folder.dev(), folder.ino(), changed))
        })
    }

    fn of(paths: impl IntoIterator<Item = PathBuf>, stamp: fn(&Path) -> Option<Stamp>) -> PathStamps {
        PathStamps { stamp, seen: paths.into_iter().map(|path| (path.clone(), stamp(&path))).collect() }
    }

    /// Whether every path still has the stamp that it had.
    pub fn is_current(&self) -> bool {
        self.seen.iter().all(|(path, seen)| seen.is_some() && (self.stamp)(path) == *seen)
    }
}
