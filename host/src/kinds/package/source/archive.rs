//! A package as a `.tar.gz`. One is only ever read into memory, and never unpacked as it stands.

use std::collections::BTreeMap;
use std::io::Read;
use std::path::{Component, Path};

use flate2::read::GzDecoder;
use flate2::{Compression, GzBuilder};

use crate::exec::PackageFile;
use crate::model::{Context, Result, bail};

/// The most that an archive may hold, once it is decompressed.
pub const MAX_ARCHIVE_LEN: u64 = 128 << 20;
/// The most files and folders that it may hold.
const MAX_ENTRIES: usize = 10_000;

/// Whether `path` leads only downwards.
pub fn stays_inside(path: &str) -> bool {
    !path.contains('\0') && path.split('/').all(|part| !["", ".", ".."].contains(&part))
}

/// The archive of these files. The same files always make the same bytes.
pub fn pack(files: &BTreeMap<String, PackageFile>) -> Result<Vec<u8>> {
    let mut builder = tar::Builder::new(GzBuilder::new().write(Vec::new(), Compression::default()));
    for (name, file) in files {
        let mut header = tar::Header::new_gnu();
        header.set_size(file.bytes.len() as u64);
        header.set_mode(if file.is_executable { 0o755 } else { 0o644 });
        header.set_mtime(0);
        builder.append_data(&mut header, name, &file.bytes[..])?;
    }
    Ok(builder.into_inner()?.finish()?)
}

/// The files in an archive, by path. Those that `is_wanted` passes over are not kept.
pub fn unpack(bytes: &[u8], is_wanted: impl Fn(&str) -> bool) -> Result<BTreeMap<String, PackageFile>> {
    let damaged = || "it is not a whole .tar.gz archive";
    // Headers count too, since the library reads a long name whole.
    let mut archive = tar::Archive::new(GzDecoder::new(bytes).take(MAX_ARCHIVE_LEN + (MAX_ENTRIES << 11) as u64));
    let mut files = BTreeMap::new();
    let mut total = 0u64;
    for (number, entry) in archive.entries().context(damaged)?.enumerate() {
        let mut entry = entry.context(damaged)?;
        total = total.saturating_add(entry.size());
        if total > MAX_ARCHIVE_LEN || number >= MAX_ENTRIES {
            bail!("it holds over {} MiB or {MAX_ENTRIES} files, which no package may", MAX_ARCHIVE_LEN >> 20);
        }
        let name = name_of(&entry.path().context(damaged)?)?;
        let kind = entry.header().entry_type();
        if kind.is_dir() || kind.is_pax_global_extensions() || !is_wanted(&name) {
            continue;
        }
        if !kind.is_file() || name.is_empty() {
            bail!("`{name}` in it is a link or a device. A package holds only files and folders");
        }
        let mut file =
            PackageFile { bytes: Vec::new(), is_executable: entry.header().mode().context(damaged)? & 0o100 != 0 };
        if entry.read_to_end(&mut file.bytes).context(damaged)? as u64 != entry.size() {
            bail!("{}", damaged());
        }
        files.insert(name, file);
    }
    Ok(files)
}

fn name_of(path: &Path) -> Result<String> {
    let parts = path.components().filter(|part| *part != Component::CurDir).map(|part| match part {
        Component::Normal(name) if let Some(name) = name.to_str() => Ok(name),
        _ => bail!("`{}` in it is not a plain path inside the package's folder", path.display()),
    });
    Ok(parts.collect::<Result<Vec<_>>>()?.join("/"))
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::testing::seeded;

    /// An archive of one header, as no well-behaved tool would write it.
    fn with_header(name: &str, kind: tar::EntryType, size: u64) -> Vec<u8> {
        let mut header = tar::Header::new_gnu();
        header.as_old_mut().name[..name.len()].copy_from_slice(name.as_bytes());
        header.set_entry_type(kind);
        header.set_size(size);
        header.set_mode(0o644);
        header.set_cksum();
        let mut compressed = GzBuilder::new().write(Vec::new(), Compression::fast());
        std::io::Write::write_all(&mut compressed, header.as_bytes()).unwrap();
        compressed.finish().unwrap()
    }

    #[test]
    fn only_plain_files_inside_the_folder_and_the_limit_are_taken() {
        use tar::EntryType::{Link, Regular, Symlink};
        assert_eq!(
            unpack(&with_header("./a/b", Regular, 0), |_| true).unwrap().into_keys().collect::<Vec<_>>(),
            ["a/b"]
        );
        for (name, kind, size, cause) in [
            ("../a", Regular, 0, "not a plain path"),
            ("a/../../b", Regular, 0, "not a plain path"),
            ("/etc/a", Regular, 0, "not a plain path"),
            ("a", Symlink, 0, "is a link"),
            ("a", Link, 0, "is a link"),
            ("a", Regular, MAX_ARCHIVE_LEN + 1, "over 128 MiB"),
            ("a", Regular, 1, "not a whole"),
        ] {
            let error = unpack(&with_header(name, kind, size), |_| true).err().unwrap().to_string();
            assert!(error.contains(cause), "{name}: {error}");
        }
    }

    proptest! {
        #![proptest_config(ProptestConfig { cases: seeded().cases / 20, ..seeded() })]

        #[test]
        fn files_come_back_as_they_were_packed(files in prop::collection::btree_map("[aé ]{1,60}(/[b-]{1,60})?", any::<(Vec<u8>, bool)>(), 0..4)) {
            let files = files.into_iter().map(|(name, (bytes, is_executable))| (name, PackageFile { bytes, is_executable })).collect();
            prop_assert!(unpack(&pack(&files).unwrap(), |_| true).unwrap() == files);
        }
    }
}
