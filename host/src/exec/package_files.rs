//! Files that go wherever a command runs, and lie there in a folder that it can only read.

use std::collections::{BTreeMap, HashMap};
use std::io::{self, Write};
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};

use tokio::sync::OnceCell;

use super::ssh::{CACHE_FOLDERS, FIND_CACHE, Remote, printf, quote};
use crate::model::{Context, Result, bail};
use crate::support::background::lock;

pub struct PackageFiles {
    /// Names their folder. Other files have another.
    pub digest: String,
    pub files: BTreeMap<String, PackageFile>,
}

#[derive(Clone, PartialEq)]
pub struct PackageFile {
    pub bytes: Vec<u8>,
    pub is_executable: bool,
}

impl PackageFile {
    fn mode(&self) -> u32 {
        if self.is_executable { 0o555 } else { 0o444 }
    }
}

/// Where this process has put each [`PackageFiles`]. Each is checked or written once for each place.
#[derive(Default)]
pub struct Unpacked {
    folders: Mutex<HashMap<String, Arc<OnceCell<PathBuf>>>>,
    temporary: Mutex<Vec<tempfile::TempDir>>,
}

impl Unpacked {
    fn slot(&self, key: String) -> Arc<OnceCell<PathBuf>> {
        lock(&self.folders).entry(key).or_default().clone()
    }

    /// The folder of `package_files` on this machine. It is in the `cache`, which no write grant may cover, if that can
    /// be had.
    pub async fn here(&self, package_files: &PackageFiles, cache: impl FnOnce() -> Option<PathBuf>) -> Result<PathBuf> {
        let unpack = async || {
            let cached = cache().map(|cache| cache.join("packages").join(&package_files.digest));
            if let Some(folder) = cached.filter(|folder| write_into(folder, package_files).is_ok()) {
                return Ok(folder);
            }
            let temporary = tempfile::Builder::new().prefix("wasmcmd-package-").tempdir()?;
            write_into(temporary.path(), package_files)?;
            let folder = temporary.path().to_path_buf();
            lock(&self.temporary).push(temporary);
            io::Result::Ok(folder)
        };
        self.slot(package_files.digest.clone())
            .get_or_try_init(unpack)
            .await
            .cloned()
            .context(|| "can't write the package's files")
    }

    pub async fn on_host(&self, package_files: &PackageFiles, remote: Remote<'_>) -> Result<PathBuf> {
        let send = async || match remote.ask("a package", &unpacking_script(package_files)).await? {
            folder if folder.starts_with('/') => Ok(PathBuf::from(folder)),
            _ => {
                bail!("can't write the package's files on {}. Make one of {CACHE_FOLDERS} writable", remote.connection)
            }
        };
        let key = format!("{} {} {}", package_files.digest, remote.connection.route(), remote.sudo);
        self.slot(key).get_or_try_init(send).await.cloned()
    }

    /// Forgets every folder, and removes the temporary ones.
    pub fn clear(&self) {
        lock(&self.folders).clear();
        lock(&self.temporary).clear();
    }
}

/// Makes each file in `folder` right. Another process may be running them, so each is replaced atomically.
fn write_into(folder: &Path, package_files: &PackageFiles) -> io::Result<()> {
    std::fs::create_dir_all(folder)?;
    if ![0, rustix::process::geteuid().as_raw()].contains(&folder.metadata()?.uid()) {
        return Err(io::ErrorKind::PermissionDenied.into());
    }
    for (name, file) in &package_files.files {
        let path = folder.join(name);
        let has_mode = path.symlink_metadata().is_ok_and(|found| found.mode() & 0o777 == file.mode());
        if !(has_mode && std::fs::read(&path).is_ok_and(|bytes| bytes == file.bytes)) {
            let parent = path.parent().unwrap_or(folder);
            std::fs::create_dir_all(parent)?;
            let mut fresh = tempfile::NamedTempFile::new_in(parent)?;
            fresh.write_all(&file.bytes)?;
            fresh.as_file().set_permissions(std::fs::Permissions::from_mode(file.mode()))?;
            fresh.persist(path)?;
        }
    }
    Ok(())
}

/// The script that does the same on a host, and then prints the folder's path.
fn unpacking_script(package_files: &PackageFiles) -> String {
    let mut steps = vec![format!(
        "{FIND_CACHE}\nd=${{runnable:-${{writable:?}}}}/packages/{}; umask 077; mkdir -p \"$d\" && cd \"$d\"",
        package_files.digest
    )];
    for (name, file) in &package_files.files {
        let path = quote(&format!("./{name}"));
        steps.extend(name.rsplit_once('/').map(|(parent, _)| format!("mkdir -p {}", quote(&format!("./{parent}")))));
        steps.push(format!("{} >.$$ && chmod {:o} .$$ && mv -f .$$ {path}", printf(&file.bytes), file.mode()));
    }
    format!("({} && printf %s \"$PWD\")", steps.join(" &&\n"))
}
