//! Where a plugin's bytes come from.

use std::fmt;
use std::os::unix::fs::MetadataExt;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use super::cache::{self, FileIdentity};
use super::limits::SourceCeiling;
use super::size_limit::read_capped;
use super::{download, registry};
use crate::model::{Error, Result, bail, error};

/// How old a file must be before its timestamps identify it. A younger one could be written again within the same tick.
const SETTLING_TIME: Duration = Duration::from_secs(2);

#[derive(Clone)]
pub enum Source {
    File {
        /// Its path as the user wrote it, for messages.
        written: String,
        /// Its absolute path.
        path: PathBuf,
    },
    Https(String),
    /// A reference to an image in an OCI registry, without `oci://`.
    Oci(String),
    /// A file of a package, which names it by its digest.
    Packaged {
        /// Its path in the package.
        written: String,
        is_download: bool,
        /// Gets it from wherever the package came from.
        fetch: Arc<Fetch>,
    },
}

/// Gets some bytes, contacting only the servers within the ceilings.
pub type Fetch = dyn Fn(&[SourceCeiling]) -> Result<Vec<u8>> + Send + Sync;

impl Source {
    /// Reads a path, an `https://` URL or an `oci://` reference. A relative path starts at `base`.
    pub fn parse(text: &str, base: &std::path::Path) -> Result<Source> {
        match text.split_once("://") {
            None => {
                Ok(Source::File { written: text.into(), path: wasmcmd_sandbox::paths::absolute(base, text.as_ref()) })
            }
            Some(("https", _)) => Ok(Source::Https(text.into())),
            Some(("oci", reference)) => Ok(Source::Oci(reference.into())),
            Some((scheme, _)) => bail!("`{scheme}://` is not a source. Use a path, https:// or oci://"),
        }
    }

    pub fn is_download(&self) -> bool {
        !matches!(self, Source::File { .. } | Source::Packaged { is_download: false, .. })
    }

    /// What identifies a file's content without reading it. `None` for a download, or a file that changed too recently.
    pub fn identity(&self) -> Result<Option<FileIdentity>> {
        let Source::File { path, .. } = self else { return Ok(None) };
        let file = path.metadata().map_err(|cause| unreadable(path, &cause))?;
        let changed = SystemTime::UNIX_EPOCH + Duration::from_secs(file.ctime().unsigned_abs());
        let is_settled = changed.elapsed().is_ok_and(|age| age > SETTLING_TIME);
        Ok(is_settled.then(|| (file.dev(), file.ino(), file.size(), file.ctime(), file.ctime_nsec())))
    }

    /// Reads or downloads the plugin's bytes, blocking meanwhile. It checks no digest, and uses no cache. A
    /// download contacts only servers within the `ceilings`.
    pub fn read(&self, ceilings: &[SourceCeiling]) -> Result<Vec<u8>> {
        match self {
            Source::File { path, .. } => {
                if !path.metadata().map_err(|cause| unreadable(path, &cause))?.is_file() {
                    bail!("{} is not a file. Name the .wasm component itself", path.display());
                }
                read_capped(std::fs::File::open(path).map_err(|cause| unreadable(path, &cause))?)
            }
            Source::Https(url) => download::from_url(url, ceilings),
            Source::Oci(reference) => registry::pull(reference, ceilings),
            Source::Packaged { fetch, .. } => fetch(ceilings),
        }
    }

    /// Returns the plugin's bytes, and fails unless they have this `digest`. A download comes from the cache if
    /// it is there.
    pub fn read_verified(&self, digest: &str, ceilings: &[SourceCeiling]) -> Result<Vec<u8>> {
        self.read_checked(digest, false, ceilings)
    }

    /// The same for a package, whose `digest` in a reference may also be that of the registry's manifest.
    pub fn read_pinned(&self, digest: &str, ceilings: &[SourceCeiling]) -> Result<Vec<u8>> {
        self.read_checked(digest, true, ceilings)
    }

    fn read_checked(&self, digest: &str, may_be_manifests: bool, ceilings: &[SourceCeiling]) -> Result<Vec<u8>> {
        let fetch = || {
            let bytes = self.read(ceilings)?;
            let found = crate::model::digest::sha256(&bytes);
            // A pull by digest has been checked on the way, and that digest may be the manifest's.
            let was_checked =
                matches!(self, Source::Oci(reference) if reference.ends_with(&format!("@sha256:{digest}")));
            if found == digest || (was_checked && may_be_manifests) { Ok(bytes) } else { Err(mismatch(&found, digest)) }
        };
        if matches!(self, Source::File { .. }) { fetch() } else { cache::remember_download(digest, fetch) }
    }
}

/// Spells a digest as it is compared: in lower case, and without `sha256:`.
pub fn normal_digest(text: &str) -> String {
    text.trim_start_matches("sha256:").to_lowercase()
}

/// The error for a plugin whose digest is not the one that the user gave.
pub fn mismatch(found: &str, expected: &str) -> Error {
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
            Source::File { written, .. } | Source::Packaged { written, .. } | Source::Https(written) => {
                f.write_str(written)
            }
            Source::Oci(reference) => write!(f, "oci://{reference}"),
        }
    }
}
