//! How some paths stood at one time, so that what was worked out from them can be used again.

use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

/// A folder changed this recently could change again within the same tick of its timestamps.
const TICK: Duration = Duration::from_millis(50);
const TICK_IN_WHOLE_SECONDS: Duration = Duration::from_secs(2);

#[derive(PartialEq)]
enum Mark {
    Missing,
    /// Device and inode.
    File(u64, u64),
    /// Those, and when its entries last changed.
    Listing(u64, u64, SystemTime),
}

pub struct Sighting {
    /// `None` is too fresh to tell, and equals nothing.
    mark: fn(&Path) -> Option<Mark>,
    seen: Vec<(PathBuf, Option<Mark>)>,
}

impl Sighting {
    /// Current until one of the paths appears, goes or is replaced.
    pub fn of_files(paths: impl IntoIterator<Item = PathBuf>) -> Sighting {
        Sighting::of(paths, |path| {
            Some(path.metadata().map_or(Mark::Missing, |file| Mark::File(file.dev(), file.ino())))
        })
    }

    /// Current until that happens to one of the folders, or to anything directly in one.
    pub fn of_listings(folders: impl IntoIterator<Item = PathBuf>) -> Sighting {
        Sighting::of(folders, |path| {
            let Ok(folder) = path.metadata() else { return Some(Mark::Missing) };
            let changed =
                SystemTime::UNIX_EPOCH + Duration::new(folder.ctime().unsigned_abs(), folder.ctime_nsec() as u32);
            let tick = if folder.ctime_nsec() == 0 { TICK_IN_WHOLE_SECONDS } else { TICK };
            changed.elapsed().is_ok_and(|age| age > tick).then(|| Mark::Listing(folder.dev(), folder.ino(), changed))
        })
    }

    fn of(paths: impl IntoIterator<Item = PathBuf>, mark: fn(&Path) -> Option<Mark>) -> Sighting {
        Sighting { mark, seen: paths.into_iter().map(|path| (path.clone(), mark(&path))).collect() }
    }

    pub fn is_current(&self) -> bool {
        self.seen.iter().all(|(path, seen)| seen.is_some() && (self.mark)(path) == *seen)
    }
}
