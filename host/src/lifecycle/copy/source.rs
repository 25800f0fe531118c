//! What a copy sends: the files, links and folders of an asset or an archive.

use std::collections::BTreeMap;
use std::io::{self, Read};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use cap_std::fs::MetadataExt;

use crate::background::blocking;
use crate::digest::{sha256, sha256_of};
use crate::error::{Context, Error, Result, bail, error};
use crate::lifecycle::Resource;
use crate::lifecycle::root::{MAX_FOLDER_DEPTH, Root};
use crate::plugin::fetch_to;
use crate::value::{Asset, Content};

const DEFAULT_MODE: u32 = 0o644;

#[derive(Clone)]
pub enum Data {
    Text(Arc<[u8]>),
    Local(Arc<Root>, PathBuf),
    Downloaded(Arc<tempfile::NamedTempFile>),
}

#[derive(Clone)]
pub enum Item {
    File { data: Data, len: u64, mode: u32 },
    Link(String),
    Folder(Option<u32>),
}

impl Data {
    pub fn open(&self) -> io::Result<Box<dyn Read + Send>> {
        Ok(match self {
            Data::Text(bytes) => Box::new(io::Cursor::new(bytes.clone())),
            Data::Local(root, path) => Box::new(root.file(path)?),
            Data::Downloaded(file) => Box::new(file.reopen()?),
        })
    }

    pub fn sha256(&self) -> io::Result<String> {
        sha256_of(self.open()?)
    }
}

#[derive(Default)]
pub struct Source {
    /// By path beneath the source. The key `""` is the source itself.
    pub items: BTreeMap<String, Item>,
    /// What it is called inside a destination folder. Text, members and `folder/` have no name.
    pub name: Option<String>,
}

impl Source {
    /// Changes when any content, mode, link or name does.
    pub fn digest(&self) -> Result<String> {
        let line = |(path, item): (&String, &Item)| -> io::Result<String> {
            Ok(match item {
                Item::File { data, mode, .. } => format!("{path:?} {mode:o} {}\n", data.sha256()?),
                Item::Link(target) => format!("{path:?} {target:?}\n"),
                Item::Folder(_) => format!("{path:?}\n"),
            })
        };
        Ok(sha256(format!("{:?}\n{}", self.name, self.items.iter().map(line).collect::<io::Result<String>>()?)))
    }
}

pub fn join(base: &str, name: &str) -> String {
    match (base, name) {
        ("", only) | (only, "") => only.into(),
        _ => format!("{}/{name}", base.trim_end_matches('/')),
    }
}

enum Origin {
    Text(String),
    Path(PathBuf),
    Url(String),
    Members,
}

impl Resource<'_> {
    pub(super) async fn gather(&self, asset: &Asset) -> Result<Source> {
        let origins = self.origins(asset)?;
        let name = match &asset.content {
            Content::Path(text) | Content::Uri(text) => text
                .split('?')
                .next()
                .and_then(|path| path.rsplit('/').next())
                .filter(|name| !["", ".", ".."].contains(name)),
            _ => None,
        };
        let mut source = Source { name: name.map(String::from), ..Source::default() };
        blocking(move || {
            origins.into_iter().try_for_each(|(at, origin)| add(&mut source.items, at, origin))?;
            let above = source
                .items
                .keys()
                .flat_map(|path| path.match_indices('/').map(|(at, _)| path[..at].to_string()))
                .collect::<Vec<_>>();
            for folder in above {
                if !matches!(source.items.entry(folder.clone()).or_insert(Item::Folder(None)), Item::Folder(_)) {
                    bail!("the archive has a member beneath `{folder}`, which is not a folder");
                }
            }
            Ok(source)
        })
        .await
    }

    /// Checks, without reading anything, that each part of the asset may be read and stays inside.
    pub(super) fn check_source(&self, asset: &Asset) -> Result<()> {
        self.origins(asset).map(drop)
    }

    fn origins(&self, asset: &Asset) -> Result<Vec<(String, Origin)>> {
        let local = |path: &str| self.readable(path.as_ref()).map(Origin::Path).map_err(Error);
        let origin = match &asset.content {
            Content::Text(text) => Origin::Text(text.clone()),
            Content::Omitted if asset.is_archive && asset.hash == sha256([0; 1024]) => Origin::Members,
            Content::Omitted if asset.hash.is_empty() || asset.hash == sha256("") => Origin::Text(String::new()),
            Content::Omitted => {
                bail!("only the hash of `source` is known, so it can't be copied. Take it out of `ignoreChanges`")
            }
            Content::Path(path) => local(path)?,
            Content::Uri(uri) => match uri.strip_prefix("file://") {
                Some(path) => local(path)?,
                None => self
                    .setup
                    .policies
                    .iter()
                    .try_for_each(|policy| policy.check_download())
                    .map(|()| Origin::Url(uri.clone()))?,
            },
            Content::Members(members) => {
                let mut origins = vec![(String::new(), Origin::Members)];
                for (name, member) in members {
                    let parts: Vec<&str> = name.split('/').filter(|part| !["", "."].contains(part)).collect();
                    if name.starts_with('/')
                        || name.contains(['\\', '\0'])
                        || parts.contains(&"..")
                        || (parts.is_empty() && !member.is_archive)
                    {
                        bail!(
                            "the archive member `{name}` would land outside the destination. \
                             Give it a relative name without `..`"
                        );
                    }
                    origins.extend(
                        self.origins(member)?.into_iter().map(|(at, origin)| (join(&parts.join("/"), &at), origin)),
                    );
                }
                return Ok(origins);
            }
        };
        Ok(vec![(String::new(), origin)])
    }
}

/// Of two members with one name the first wins, as in Pulumi's own archives.
fn add(items: &mut BTreeMap<String, Item>, at: String, origin: Origin) -> Result<()> {
    let item = match origin {
        Origin::Members => Item::Folder(None),
        Origin::Text(text) => {
            Item::File { len: text.len() as u64, data: Data::Text(text.into_bytes().into()), mode: DEFAULT_MODE }
        }
        Origin::Url(url) => {
            let mut file = tempfile::NamedTempFile::new()?;
            Item::File { len: fetch_to(&url, &mut file)?, data: Data::Downloaded(Arc::new(file)), mode: DEFAULT_MODE }
        }
        Origin::Path(path) => add_local(items, &at, &path).context(|| format!("can't read {}", path.display()))?,
    };
    items.entry(at).or_insert(item);
    Ok(())
}

fn add_local(items: &mut BTreeMap<String, Item>, at: &str, path: &Path) -> Result<Item> {
    let (folder, name) = if path.is_dir() {
        (path, Path::new("."))
    } else {
        path.parent().zip(path.file_name().map(Path::new)).ok_or_else(|| error!("no such file"))?
    };
    let root = Arc::new(Root::open(folder.into())?);
    let unicode = |path: &Path| {
        path.to_str()
            .map(String::from)
            .ok_or_else(|| io::Error::other(format!("the name {} is not UTF-8", path.display())))
    };
    let item = |path: &Path, metadata: &cap_std::fs::Metadata| match metadata.mode() & 0o7777 {
        mode if metadata.is_dir() => Ok(Item::Folder(Some(mode))),
        mode if metadata.is_file() => {
            Ok(Item::File { data: Data::Local(root.clone(), path.into()), len: metadata.len(), mode })
        }
        _ if metadata.is_symlink() => unicode(&root.dir.read_link_contents(path)?).map(Item::Link),
        _ => Err(io::Error::other(format!("{} is not a file, a folder or a link", path.display()))),
    };
    let top = item(name, &root.dir.metadata(name)?)?;
    if matches!(top, Item::Folder(_)) {
        root.walk(Path::new(""), MAX_FOLDER_DEPTH, &mut |path, metadata| {
            items.entry(join(at, &unicode(path)?)).or_insert(item(path, metadata)?);
            Ok(())
        })?;
    }
    Ok(top)
}
