//! All of a package's files, its plugins among them, as a folder or an archive holds them.

use std::collections::BTreeMap;
use std::io::{self, Read};
use std::path::{Path, PathBuf};

use cap_std::fs::MetadataExt;

use super::archive::{self, MAX_ARCHIVE_LEN};
use crate::config::yaml::Document;
use crate::exec::PackageFile;
use crate::inputs::DeciderInput;
use crate::kinds::FileFilter;
use crate::kinds::package::manifest::{Manifest, ResourceManifest};
use crate::model::Error;
use crate::model::{Completeness, Context, Declared, Input, Result, Value, bail, conform, error, value};
pub use crate::provider::MANIFEST;
use crate::support::folder::{Folder, MAX_FOLDER_DEPTH};

/// The most that a package's files may hold together, without its plugins. They are stored with every stack.
pub const MAX_FILES_LEN: usize = 256 << 10;
/// What tools make, and what belongs to a project that lies in the same folder. None of it is a package's.
const NOT_PACKED: [&str; 8] =
    ["node_modules", "target", "__pycache__", "sdks", "cases.yaml", "wasmcmd.yaml", "wasmcmd.state.", "Pulumi."];

pub struct Bundle {
    /// The manifest, and what its scripts find at `WASMCMD_PACKAGE`.
    pub files: BTreeMap<String, PackageFile>,
    /// The plugins that its deciders name.
    pub plugins: BTreeMap<String, PackageFile>,
    /// The error for a plugin that isn't there. The types that don't need it can be used all the same.
    pub incomplete: Option<Error>,
}

/// Parses and checks a manifest, as far as its declaration goes. Errors name it as the one in `place`.
pub fn read_manifest(place: &str, bytes: &[u8]) -> Result<(Document, Value)> {
    let document = Document::parse(&Path::new(place).join(MANIFEST), bytes)?;
    let mut declared = document.root.to_value(&Manifest::ty());
    if let Value::Map(keys) = &mut declared {
        // These are a place for anchors, and for an editor's schema.
        keys.retain(|key, _| !key.starts_with("x-") && key != "$schema");
    }
    document.report(&value::Path::default(), &conform(Manifest::object(), &mut declared, Completeness::Whole))?;
    Ok((document, crate::model::schema::without_filled_lists(declared)))
}

/// The path of each plugin that the manifest names as one of its own files, and where it names it.
fn own_plugins(declared: &Value) -> impl Iterator<Item = (&str, value::Path)> {
    declared[Manifest::RESOURCES].entries().flat_map(|(name, resource)| {
        let at = value::Path::of(Manifest::RESOURCES).key(name).key(ResourceManifest::DIFF);
        let plugins = resource[ResourceManifest::DIFF].items().iter().zip(0..);
        plugins.filter_map(move |(decider, index)| Some((own_plugin(decider)?, at.index(index))))
    })
}

/// The path in the package of a decider's plugin, unless it has none or downloads it.
pub fn own_plugin(decider: &Value) -> Option<&str> {
    Some(decider[DeciderInput::PLUGIN].as_str()?.trim_start_matches("./")).filter(|source| !source.contains("://"))
}

fn is_left_out(name: &str) -> bool {
    name.starts_with('.')
        || NOT_PACKED.iter().any(|each| name == *each || (each.ends_with('.') && name.starts_with(each)))
}

impl Bundle {
    /// Reads the package in the folder at the real path `path`. Errors call that `place`.
    pub fn from_folder(path: PathBuf, place: &str) -> Result<Bundle> {
        let folder = Folder::open(path).context(|| format!("can't read the package {place}"))?;
        let list = |filter: Option<&FileFilter>| {
            let mut names = Vec::new();
            folder.walk(Path::new(""), MAX_FOLDER_DEPTH, &mut |path, metadata| {
                let name = path.to_str().ok_or_else(|| io::Error::other("its name is not UTF-8"))?;
                let is_folder = metadata.is_dir();
                let is_wanted = match filter {
                    _ if is_left_out(name.rsplit('/').next().unwrap_or(name)) => false,
                    Some(filter) if is_folder => filter.may_include_beneath(path),
                    Some(filter) => filter.includes(path),
                    None => true,
                };
                names.extend((is_wanted && !is_folder).then(|| name.to_string()));
                Ok(is_wanted)
            })?;
            Ok(names)
        };
        let read = |name: &str, most: u64| {
            let mut bytes = Vec::new();
            let file = folder.file(name.as_ref())?;
            file.take(most + 1).read_to_end(&mut bytes)?;
            Ok(PackageFile { bytes, is_executable: folder.dir.metadata(name)?.mode() & 0o100 != 0 })
        };
        Bundle::gather(place, list, read)
    }

    /// Reads the package in an archive, at its top or in its one folder.
    pub fn from_archive(bytes: &[u8], place: &str) -> Result<Bundle> {
        let is_wanted = |name: &str| name.ends_with(".wasm") || !name.split('/').any(is_left_out);
        let all = archive::unpack(bytes, is_wanted).context(|| place)?;
        let tops = all
            .keys()
            .filter_map(|name| name.strip_suffix(MANIFEST))
            .filter(|top| top.is_empty() || top.ends_with('/'));
        let top = tops.min_by_key(|top| top.len()).unwrap_or_default();
        let list = |filter: Option<&FileFilter>| {
            let names = all.keys().filter_map(|name| name.strip_prefix(top));
            Ok(names
                .filter(|name| filter.is_none_or(|filter| filter.includes(name.as_ref())))
                .map(String::from)
                .collect())
        };
        Bundle::gather(place, list, |name, _| {
            all.get(&format!("{top}{name}")).cloned().ok_or(io::ErrorKind::NotFound.into())
        })
    }

    /// `list` gives the names that pass a filter, and `read` a file, or enough to show that it is over some length.
    fn gather(
        place: &str,
        list: impl Fn(Option<&FileFilter>) -> Result<Vec<String>>,
        read: impl Fn(&str, u64) -> io::Result<PackageFile>,
    ) -> Result<Bundle> {
        let no_manifest = |cause| {
            error!(
                "can't read {MANIFEST} in {place}: {cause}. Name a package's folder, or start one with `wasmcmd package new`"
            )
        };
        let manifest = read(MANIFEST, MAX_FILES_LEN as u64).map_err(no_manifest)?;
        let too_large = |name: &str| {
            error!(
                "the files of {place} are over {} KiB together, counting as far as {name}, and they are stored with every stack. \
                 List those that its scripts need under `files`",
                MAX_FILES_LEN >> 10
            )
        };
        let mut room = MAX_FILES_LEN.checked_sub(manifest.bytes.len()).ok_or_else(|| too_large(MANIFEST))?;
        let (document, declared) = read_manifest(place, &manifest.bytes)?;
        let mut bundle =
            Bundle { files: [(MANIFEST.into(), manifest)].into(), plugins: BTreeMap::new(), incomplete: None };

        let filter = Manifest::from_value(&declared).files.known().map(FileFilter::new).transpose()?;
        for (name, at) in own_plugins(&declared) {
            let missing = |cause| {
                document.error(
                    &at,
                    format!("can't read the plugin {name}: {cause}. Build it inside the package, or correct the path"),
                )
            };
            let plugin = if archive::stays_inside(name) {
                read(name, MAX_ARCHIVE_LEN)
            } else {
                Err(io::ErrorKind::NotFound.into())
            };
            match plugin {
                Err(cause) if cause.kind() == io::ErrorKind::NotFound && archive::stays_inside(name) => {
                    bundle.incomplete.get_or_insert(missing(cause));
                }
                plugin => _ = bundle.plugins.insert(name.into(), plugin.map_err(missing)?),
            }
        }
        if bundle.plugins.values().map(|plugin| plugin.bytes.len() as u64).sum::<u64>()
            > MAX_ARCHIVE_LEN - MAX_FILES_LEN as u64
        {
            bail!("the plugins of {place} are over {} MiB together", MAX_ARCHIVE_LEN >> 20);
        }
        for name in list(filter.as_ref())? {
            if name == MANIFEST || name.ends_with(".wasm") || bundle.plugins.contains_key(&name) {
                continue;
            }
            let file = read(&name, room as u64)
                .context(|| format!("can't read {name} in {place}, which must be a file inside it"))?;
            room = room.checked_sub(file.bytes.len() + name.len()).ok_or_else(|| too_large(&name))?;
            refuse_windows_text(&name, &file.bytes).context(|| format!("{name} in {place}"))?;
            bundle.files.insert(name, file);
        }
        Ok(bundle)
    }

    /// Fails if a plugin is missing.
    pub fn pack(&self) -> Result<Vec<u8>> {
        self.incomplete.clone().map_or(Ok(()), Err)?;
        archive::pack(
            &self.files.iter().chain(&self.plugins).map(|(name, file)| (name.clone(), file.clone())).collect(),
        )
    }
}

/// A shell takes a carriage return or a byte order mark for part of a word, and its errors don't show them.
fn refuse_windows_text(name: &str, bytes: &[u8]) -> Result<()> {
    let has_returns = memchr::memchr(b'\n', bytes).is_some_and(|end| bytes[..end].ends_with(b"\r"));
    if (name.ends_with(".sh") || bytes.starts_with(b"#!")) && (has_returns || bytes.starts_with("\u{feff}".as_bytes()))
    {
        bail!(
            "this script has Windows line ends or a byte order mark, which a shell can't run. Save it with LF, as plain UTF-8"
        );
    }
    Ok(())
}
