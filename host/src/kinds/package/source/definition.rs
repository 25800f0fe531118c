//! The part of a package that is stored with a stack, so that a refresh or a destroy needs no folder.

use std::collections::BTreeMap;

use base64::prelude::{BASE64_STANDARD, Engine};
use serde::{Deserialize, Serialize};

use super::archive::stays_inside;
use super::bundle::Bundle;
use super::origin::Origin;
use crate::exec::{PackageFile, PackageFiles};
use crate::model::digest::sha256;
use crate::model::{Context, Result, bail};

const FORMAT: u32 = 1;

/// A package's files, and its plugins' digests.
#[derive(Clone, Serialize, Deserialize)]
pub struct Definition {
    format: u32,
    /// Where it came from, and where its plugins still are.
    pub origin: Origin,
    files: BTreeMap<String, StoredFile>,
    pub plugins: BTreeMap<String, String>,
}

/// A file as text, where it is that, so that a state can be read.
#[derive(Clone, Serialize, Deserialize)]
struct StoredFile {
    content: String,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    base64: bool,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    executable: bool,
}

impl Definition {
    pub fn of(bundle: &Bundle, origin: Origin) -> Definition {
        let store = |PackageFile { bytes, is_executable }: &PackageFile| {
            let text = String::from_utf8(bytes.clone());
            StoredFile {
                base64: text.is_err(),
                content: text.unwrap_or_else(|_| BASE64_STANDARD.encode(bytes)),
                executable: *is_executable,
            }
        };
        let files = bundle.files.iter().map(|(name, file)| (name.clone(), store(file))).collect();
        let plugins = bundle.plugins.iter().map(|(name, plugin)| (name.clone(), sha256(&plugin.bytes))).collect();
        Definition { format: FORMAT, origin, files, plugins }
    }

    /// A digest of its files and plugins, wherever they came from.
    pub fn digest(&self) -> String {
        sha256(serde_json::json!([self.files, self.plugins]).to_string())
    }

    /// Its files. A stored definition can have been edited, so their paths are checked again.
    pub fn package_files(&self) -> Result<PackageFiles> {
        if self.format != FORMAT {
            bail!("the package was stored in format {}, and this wasmcmd reads {FORMAT}. Upgrade wasmcmd", self.format);
        }
        let mut files = BTreeMap::new();
        for (name, StoredFile { content, base64, executable }) in &self.files {
            if !stays_inside(name) {
                bail!("the stored package has a file `{name}`, which is not inside its folder");
            }
            let bytes =
                if *base64 { BASE64_STANDARD.decode(content).context(|| name)? } else { content.clone().into_bytes() };
            files.insert(name.clone(), PackageFile { bytes, is_executable: *executable });
        }
        Ok(PackageFiles { digest: self.digest(), files })
    }
}
