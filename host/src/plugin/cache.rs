//! The disk cache of compiled and downloaded plugins. It is only ever a shortcut: whatever can't
//! be read or written is done again.

use std::fs::{DirBuilder, File};
use std::hash::{DefaultHasher, Hash, Hasher};
use std::io::{self, BufRead, BufReader, Read, Write};
use std::os::unix::fs::{DirBuilderExt, MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use wasmtime::Engine;
use wasmtime::component::Component;

use super::source::FileIdentity;
use crate::digest::sha256;
use crate::error::Result;
use crate::schema::units;

const DEFAULT_MAX_LEN: u64 = 1 << 30;
/// Hashing a smaller file is as quick as looking its digest up.
const MIN_REMEMBERED_LEN: u64 = 1 << 20;
const SUFFIXES: [&str; 4] = ["cwasm", "download", "digest", "partial"];

pub fn default_cache_folder() -> Option<PathBuf> {
    let base = std::env::var_os("XDG_CACHE_HOME").map(PathBuf::from).filter(|base| base.is_absolute());
    Some(base.or_else(|| Some(wasmcmd_sandbox::paths::home()?.join(".cache")))?.join("wasmcmd"))
}

pub fn cache_folder() -> Option<PathBuf> {
    let chosen = std::env::var_os("WASMCMD_CACHE").and_then(|folder| std::path::absolute(folder).ok());
    chosen.or_else(default_cache_folder)
}

pub(super) fn load_or_compile(
    engine: &Engine,
    digest: &str,
    compile: impl FnOnce() -> Result<Component>,
) -> Result<Component> {
    let mut settings = DefaultHasher::new();
    engine.precompile_compatibility_hash().hash(&mut settings);
    let name = format!("{digest}-{:016x}.cwasm", settings.finish());
    let Some(folder) = cache_folder() else { return compile() };
    let load = || wasmcmd_native_code::load(engine, &open_entry(&folder, &name).ok()?).ok();
    if let Some(component) = load() {
        return Ok(component);
    }
    // Another process may be compiling the same plugin: wait for it, and use its result.
    let lock_path = folder.join(format!("{name}.lock"));
    let turn = create_folder(&folder).and_then(|()| File::create_new(&lock_path).or_else(|_| File::open(&lock_path)));
    let _held = turn.inspect(|file| _ = file.lock());
    let component = load().map_or_else(
        || compile().inspect(|component| _ = component.serialize().map(|code| store(&folder, &name, &code))),
        Ok,
    );
    _ = std::fs::remove_file(lock_path);
    component
}

pub(super) fn remember_download(digest: &str, download: impl FnOnce() -> Result<Vec<u8>>) -> Result<Vec<u8>> {
    remember(&format!("{digest}.download"), |bytes| sha256(bytes) == digest, download)
}

pub(super) fn remember_digest(identity: Option<FileIdentity>, hash: impl FnOnce() -> Result<String>) -> Result<String> {
    let Some(identity) = identity.filter(|identity| identity.2 >= MIN_REMEMBERED_LEN) else { return hash() };
    let name = format!("{}.digest", sha256(format!("{identity:?}")));
    Ok(String::from_utf8(remember(&name, |_| true, || hash().map(String::into_bytes))?)?)
}

fn remember(name: &str, is_right: impl Fn(&[u8]) -> bool, make: impl FnOnce() -> Result<Vec<u8>>) -> Result<Vec<u8>> {
    let Some(folder) = cache_folder() else { return make() };
    let stored = open_entry(&folder, name).and_then(|_| std::fs::read(folder.join(name))).map(|mut bytes| {
        bytes.truncate(bytes.len().saturating_sub(size_of::<u32>()));
        bytes
    });
    stored
        .ok()
        .filter(|bytes| is_right(bytes))
        .map_or_else(|| make().inspect(|bytes| _ = store(&folder, name, bytes)), Ok)
}

/// The checksum that ends an entry covers its name too, so a copy of another entry doesn't pass.
fn checksum(name: &str) -> crc32fast::Hasher {
    let mut checksum = crc32fast::Hasher::new();
    checksum.update(name.as_bytes());
    checksum
}

/// Opens an entry that is whole, and that only this user or root can have written.
fn open_entry(folder: &Path, name: &str) -> io::Result<File> {
    let file = File::open(folder.join(name))?;
    let metadata = file.metadata()?;
    if ![0, rustix::process::geteuid().as_raw()].contains(&metadata.uid()) || metadata.mode() & 0o022 != 0 {
        return Err(io::ErrorKind::PermissionDenied.into());
    }
    let (mut expected, mut found) = (checksum(name), [0; size_of::<u32>()]);
    let mut body = BufReader::with_capacity(1 << 17, (&file).take(metadata.len().saturating_sub(found.len() as u64)));
    while let chunk @ [_, ..] = body.fill_buf()? {
        expected.update(chunk);
        let len = chunk.len();
        body.consume(len);
    }
    (&file).read_exact(&mut found)?;
    if u32::from_le_bytes(found) != expected.finalize() {
        return Err(io::ErrorKind::InvalidData.into());
    }
    _ = file.set_modified(SystemTime::now());
    Ok(file)
}

fn create_folder(folder: &Path) -> io::Result<()> {
    DirBuilder::new().recursive(true).mode(0o755).create(folder)
}

fn store(folder: &Path, name: &str, bytes: &[u8]) -> io::Result<()> {
    create_folder(folder)?;
    let mut checksum = checksum(name);
    checksum.update(bytes);
    let mut entry = tempfile::Builder::new().suffix(".partial").tempfile_in(folder)?;
    entry.write_all(bytes)?;
    entry.write_all(&checksum.finalize().to_le_bytes())?;
    // Readable by all, so that root can fill the cache of an image that runs as another user.
    entry.as_file().set_permissions(std::fs::Permissions::from_mode(0o644))?;
    entry.persist(folder.join(name))?;
    evict(folder, name)
}

/// Removes the least recently used entries, other than `newest`, until the rest fit.
fn evict(folder: &Path, newest: &str) -> io::Result<()> {
    let limit =
        std::env::var("WASMCMD_CACHE_SIZE").ok().and_then(|text| units::size(&text.into())).unwrap_or(DEFAULT_MAX_LEN);
    let is_ours = |path: &Path| path.extension().is_some_and(|suffix| SUFFIXES.iter().any(|ours| suffix == *ours));
    let entries = folder.read_dir()?.flatten().filter(|entry| is_ours(&entry.path()));
    let mut entries: Vec<_> = entries.filter_map(|entry| Some((entry.metadata().ok()?, entry))).collect();
    entries.sort_by_key(|(metadata, _)| std::cmp::Reverse(metadata.modified().ok()));
    let mut total = 0;
    for (metadata, entry) in entries {
        total += metadata.len();
        if total > limit && entry.file_name() != newest {
            std::fs::remove_file(entry.path())?;
        }
    }
    Ok(())
}
