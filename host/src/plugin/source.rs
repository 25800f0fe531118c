//! Where a plugin's bytes come from.

use std::fmt;
use std::io::Read;
use std::os::unix::fs::MetadataExt;
use std::path::PathBuf;
use std::time::{Duration, SystemTime};

use super::{cache, download};
use crate::error::{Error, Result, bail, error};

/// Several times the largest real component, which is Python's at under 20 MiB.
pub const MAX_PLUGIN_LEN: u64 = 256 << 20;
/// A file this young could be written again within the same tick of its timestamps.
const SETTLING_TIME: Duration = Duration::from_secs(2);

#[derive(Clone, Debug)]
pub enum Source {
    File { written: String, path: PathBuf },
    Https(String),
    Oci(String),
}

/// Device, inode, size and change time: the same identity means the same content.
pub type FileIdentity = (u64, u64, u64, i64, i64);

impl Source {
    pub fn parse(text: &str, base: &std::path::Path) -> Result<Source> {
        match text.split_once("://") {
            None => {
                Ok(Source::File { written: text.into(), path: wasmcmd_sandbox::paths::absolute(base, text.as_ref()) })
            }
            Some(("https", _)) => Ok(Source::Https(text.into())),
            Some(("oci", reference)) => Ok(Source::Oci(reference.into())),
            Some((scheme, _)) => bail!("`{scheme}://` is not a plugin source. Use a path, https:// or oci://"),
        }
    }

    /// `None` for a file too young to be known by it.
    pub(super) fn identity(&self) -> Result<Option<FileIdentity>> {
        let Source::File { path, .. } = self else { return Ok(None) };
        let file = path.metadata().map_err(|cause| unreadable(path, &cause))?;
        let changed = SystemTime::UNIX_EPOCH + Duration::from_secs(file.ctime().unsigned_abs());
        let is_settled = changed.elapsed().is_ok_and(|age| age > SETTLING_TIME);
        Ok(is_settled.then(|| (file.dev(), file.ino(), file.size(), file.ctime(), file.ctime_nsec())))
    }

    pub fn read(&self) -> Result<Vec<u8>> {
        match self {
            Source::File { path, .. } => {
                if !path.metadata().map_err(|cause| unreadable(path, &cause))?.is_file() {
                    bail!("{} is not a file. Name the .wasm component itself", path.display());
                }
                read_capped(std::fs::File::open(path).map_err(|cause| unreadable(path, &cause))?)
            }
            Source::Https(url) => download::from_url(url),
            Source::Oci(reference) => download::from_registry(reference),
        }
    }

    /// The bytes with this digest, and no others.
    pub(super) fn read_verified(&self, digest: &str) -> Result<Vec<u8>> {
        let fetch = || {
            let bytes = self.read()?;
            let found = crate::digest::sha256(&bytes);
            if found == digest { Ok(bytes) } else { Err(mismatch(&found, digest)) }
        };
        if matches!(self, Source::File { .. }) { fetch() } else { cache::remember_download(digest, fetch) }
    }
}

pub(super) fn read_capped(reader: impl Read) -> Result<Vec<u8>> {
    let mut bytes = Vec::new();
    if reader.take(MAX_PLUGIN_LEN + 1).read_to_end(&mut bytes)? as u64 > MAX_PLUGIN_LEN {
        bail!("it is over the limit of {} MiB for a plugin", MAX_PLUGIN_LEN >> 20);
    }
    Ok(bytes)
}

pub(super) fn mismatch(found: &str, expected: &str) -> Error {
    error!("its sha256 is {found}, not {expected}, so it was not run. If you meant it to change, update `sha256`")
}

fn unreadable(path: &std::path::Path, cause: &std::io::Error) -> Error {
    error!(
        "can't read {}: {cause}. Build the plugin, or correct the path, which starts at the project's root, \
         or for a policy's plugin at the policy's folder",
        path.display()
    )
}

impl fmt::Display for Source {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Source::File { written, .. } | Source::Https(written) => f.write_str(written),
            Source::Oci(reference) => write!(f, "oci://{reference}"),
        }
    }
}
