//! Where a package comes from: a folder, an archive, or a registry.

use std::io::Read;
use std::path::Path;

use serde::{Deserialize, Serialize};
use wasmcmd_sandbox::paths;

use super::bundle::Bundle;
use crate::fetch::{Source, SourceCeiling, normal_digest};
use crate::model::digest::sha256;
use crate::model::{Context, Result, bail};
use crate::support::folder::Folder;

const DIGEST_MARKS: [&str; 3] = ["@sha256:", "#sha256=", "#sha256:"];

/// A package's source, as the user gave it.
#[derive(Clone, Serialize, Deserialize)]
pub struct Origin {
    /// A path from the project, an `https://` URL or an `oci://` reference.
    pub source: String,
    /// The digest of its archive. In a reference, it may be that of the registry's manifest.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub sha256: Option<String>,
}

impl Origin {
    /// The origin `source`, whose digest is given apart or at its end.
    pub fn new(source: &str, sha256: Option<&str>) -> Origin {
        let (bare, attached) = DIGEST_MARKS.iter().find_map(|mark| source.split_once(mark)).unzip();
        let is_reference = source.starts_with("oci://") && source.contains('@');
        let source = if is_reference { source } else { bare.unwrap_or(source) };
        Origin { source: source.into(), sha256: sha256.or(attached).map(normal_digest) }
    }

    pub fn is_download(&self) -> bool {
        self.source.contains("://")
    }

    /// Reads the package, which must have its digest. A download comes from the cache if it is there.
    pub fn read(&self, project: &Path, ceilings: &[SourceCeiling]) -> Result<Bundle> {
        let source = Source::parse(&self.source, project)?;
        let place = &self.source;
        let archive = match (&source, &self.sha256) {
            (Source::File { path, .. }, None) if !path.is_file() => {
                return Bundle::from_folder(paths::real(path), place);
            }
            (Source::File { path, .. }, Some(_)) if path.is_dir() => {
                bail!("{place} is a folder, and only an archive has a digest. Remove it")
            }
            (Source::File { .. }, None) => source.read(ceilings),
            (_, None) => {
                let digest = sha256(source.read(ceilings).context(|| place)?);
                bail!(
                    "a downloaded package needs its digest. If you trust what it holds now, name it as\n  {place}@sha256:{digest}"
                )
            }
            (_, Some(digest)) => source.read_pinned(digest, ceilings),
        };
        Bundle::from_archive(&archive.context(|| place)?, place)
    }

    /// Reads the package with or without a digest, to look at it. Returns the digest of its archive too.
    pub fn inspect(&self, project: &Path) -> Result<(Bundle, String)> {
        let source = Source::parse(&self.source, project)?;
        if matches!(&source, Source::File { path, .. } if !path.is_file()) {
            let bundle = self.read(project, &[])?;
            return bundle.pack().map(|archive| (bundle, sha256(archive)));
        }
        let archive = self.sha256.as_ref().map_or_else(|| source.read(&[]), |digest| source.read_pinned(digest, &[]));
        let archive = archive.context(|| &self.source)?;
        Ok((Bundle::from_archive(&archive, &self.source)?, sha256(archive)))
    }

    /// The bytes of one of its plugins, which must still have the `digest` that it was added with.
    pub fn plugin(&self, project: &Path, path: &str, digest: &str, ceilings: &[SourceCeiling]) -> Result<Vec<u8>> {
        let folder = paths::real(&paths::absolute(project, self.source.as_ref()));
        let mut bytes = Vec::new();
        if self.is_download() || folder.is_file() {
            bytes = self.read(project, ceilings)?.plugins.remove(path).map(|plugin| plugin.bytes).unwrap_or_default();
        } else {
            let read = Folder::open(folder).and_then(|folder| folder.file(path.as_ref())?.read_to_end(&mut bytes));
            read.context(|| format!("can't read {path} in {}. Put the package's folder back", self.source))?;
        }
        if sha256(&bytes) != digest {
            bail!(
                "{path} in {} has changed since the package was added, so it was not run. Run `pulumi install`",
                self.source
            );
        }
        Ok(bytes)
    }
}
