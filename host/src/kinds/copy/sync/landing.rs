//! Where each part of a source lands.

use std::collections::BTreeMap;

use crate::exec::ssh::FileInfo;
use crate::kinds::copy::files::Listing;
use crate::kinds::copy::manifest::{Manifest, is_own_file};
use crate::kinds::copy::survey::hidden;
use crate::kinds::copy::tree::{Item, Tree, folders_up_from, join, split};
use crate::model::{Result, bail};

/// The rule by which a source and a destination give a path.
#[derive(Clone, Copy, PartialEq)]
pub enum Landing {
    /// `CopyToRemote`'s: a source with a name goes into a destination that is a folder.
    LikeCp,
    /// `CopyFile`'s: that very path, in a folder that exists.
    Exact,
    /// `CopyFromRemote`'s: a folder becomes the destination, and a file goes into one that is a folder.
    Mirror,
}

/// Where the source itself lands, and its items by their paths at the destination, with the folders that must be made
/// above them.
///
/// `surroundings` is what is at the destination and above it, and `previous` what this resource has there.
pub fn place(
    mut source: Tree,
    (destination, landing): (&str, Landing),
    surroundings: &Listing,
    previous: &Manifest,
) -> Result<(String, BTreeMap<String, Item>)> {
    let input = if landing == Landing::Mirror { "localPath" } else { "remotePath" };
    let is_folder = source.is_folder();
    let mut folders = folders_up_from(destination);
    let own = folders.next().unwrap_or(destination);
    let found = surroundings.get(own);
    if found == Some(&FileInfo::HIDDEN) {
        return Err(hidden(own));
    }
    let into_folder = is_folder || found.is_some_and(FileInfo::is_folder) || destination.ends_with('/');
    let is_in_the_way = into_folder && found.is_some_and(|found| !found.is_folder());
    if is_in_the_way && !is_own_file(previous, own) {
        bail!("{input}: {own} is a file, and a folder can't be copied over it. Remove it, or copy elsewhere");
    }
    let top = match &source.name {
        name if into_folder && !is_folder && (landing == Landing::Exact || name.is_none()) => {
            bail!("{input}: {destination} is a folder. Name the file to write")
        }
        Some(name) if into_folder && !(is_folder && landing == Landing::Mirror) => join(own, name),
        _ => own.to_string(),
    };
    if is_folder && source.name.is_none() && landing != Landing::Mirror {
        source.items.remove("");
    }
    let mut items: BTreeMap<_, _> = source.items.into_iter().map(|(path, item)| (join(&top, &path), item)).collect();
    if into_folder && (found.is_none() || is_in_the_way) {
        items.entry(own.into()).or_insert(Item::Folder(None));
    }
    for folder in if found.is_none() { folders.collect() } else { Vec::new() } {
        match surroundings.get(folder) {
            None if landing == Landing::Exact => bail!(
                "{input}: the folder {} doesn't exist on the host. Create it, or use CopyToRemote, which makes folders",
                split(own).0
            ),
            None => drop(items.insert(folder.into(), Item::Folder(None))),
            Some(&FileInfo::HIDDEN) => return Err(hidden(folder)),
            Some(above) if above.is_folder() => break,
            Some(_) => bail!("{input}: {folder} is a file, so nothing can be put beneath it. Copy elsewhere"),
        }
    }
    Ok((top, items))
}
