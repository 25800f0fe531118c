//! Which file each of some paths led to, so that what was worked out from them can be used again.

use std::collections::BTreeSet;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use crate::paths;

/// A folder changed this recently could change again within the same tick of its timestamps.
const SETTLING_TIME: Duration = Duration::from_secs(2);

/// Device and inode.
type Identity = (u64, u64);

pub struct Sighting {
    files: Vec<(PathBuf, Option<Identity>)>,
    /// The folders that hold the files and their links. There are far fewer of these to look at.
    folders: Vec<PathBuf>,
    stamps: Option<Vec<Stamp>>,
}

type Stamp = (Identity, SystemTime);

fn identity(path: &Path) -> Option<Identity> {
    path.metadata().ok().map(|file| (file.dev(), file.ino()))
}

/// `None` while one of the folders is gone, or too fresh to be known by its stamp.
fn stamps(folders: &[PathBuf]) -> Option<Vec<Stamp>> {
    let stamp = |folder: &PathBuf| {
        let found = folder.metadata().ok()?;
        let changed = SystemTime::UNIX_EPOCH + Duration::new(found.ctime().unsigned_abs(), found.ctime_nsec() as u32);
        changed.elapsed().is_ok_and(|age| age > SETTLING_TIME).then_some(((found.dev(), found.ino()), changed))
    };
    folders.iter().map(stamp).collect()
}

impl Sighting {
    pub fn of(paths: impl IntoIterator<Item = PathBuf>) -> Sighting {
        let files = paths.into_iter().map(|path| (path.clone(), identity(&path))).collect();
        Sighting { files, folders: Vec::new(), stamps: None }
    }

    /// From now on, the files are looked at only when a folder that holds one has changed. What
    /// changes beneath one of the paths, or among the kernel's own folders, doesn't count.
    pub fn by_folder(self) -> Sighting {
        let (links, reals): (Vec<Vec<PathBuf>>, Vec<PathBuf>) =
            self.files.iter().map(|(path, _)| paths::resolve(path)).map(|path| (path.links, path.real)).unzip();
        let holders = links.iter().flatten().chain(&reals).filter_map(|place| place.ancestors().skip(1).find(|folder| folder.is_dir()));
        let is_covered = |folder: &Path| folder.starts_with("/sys") || reals.iter().any(|real| folder.starts_with(real) && !paths::holds_home(real));
        let folders: BTreeSet<&Path> = holders.filter(|folder| !is_covered(folder)).collect();
        Sighting { folders: folders.into_iter().map(PathBuf::from).collect(), ..self }
    }

    /// False once one of the paths has appeared, gone or been replaced.
    pub fn is_current(&mut self) -> bool {
        let stamps = stamps(&self.folders).filter(|stamps| !stamps.is_empty());
        if stamps.is_some() && stamps == self.stamps {
            return true;
        }
        let is_current = self.files.iter().all(|(path, seen)| identity(path) == *seen);
        self.stamps = stamps.filter(|_| is_current);
        is_current
    }
}
