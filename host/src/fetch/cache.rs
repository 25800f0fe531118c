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

use crate::model::Result;
use crate::model::digest::sha256;
use crate::model::schema::units;

/// The most bytes that the cache holds, unless `WASMCMD_CACHE_SIZE` says otherwise.
const DEFAULT_MAX_LEN: u64 = 1 << 30;
/// The smallest file whose digest is cached. Hashing a smaller one is as quick as looking its digest up.
const MIN_REMEMBERED_LEN: u64 = 1 << 20;
/// The endings of the cache's own files. No other file in its folder is ever evicted.
const SUFFIXES: [&str; 5] = ["built", "cwasm", "download", "digest", "partial"];

/// A file's device, inode, size, and change time in seconds and nanoseconds. The same identity means the same content.
pub type FileIdentity = (u64, u64, u64, i64, i64);

/// Where the cache is without `WASMCMD_CACHE`: under `XDG_CACHE_HOME` or `~/.cache`. `None` if there is no home.
pub fn default_cache_folder() -> Option<PathBuf> {
    let base = std::env::var_os("XDG_CACHE_HOME").map(PathBuf::from).filter(|base| base.is_absolute());
    Some(base.or_else(|| Some(wasmcmd_sandbox::paths::home()?.join(".cache")))?.join("wasmcmd"))
}

/// Where the cache is: at `WASMCMD_CACHE`, or else at [`default_cache_folder`].
pub fn cache_folder() -> Option<PathBuf> {
    let chosen = std::env::var_os("WASMCMD_CACHE").and_then(|folder| std::path::absolute(folder).ok());
    chosen.or_else(default_cache_folder)
}

/// The cached machine code for the plugin with this `digest`, if there is any.
pub fn load_compiled(engine: &Engine, digest: &str) -> Option<Component> {
    wasmcmd_native_code::load(engine, &open_entry(&cache_folder()?, &compiled_name(engine, digest)).ok()?).ok()
}

/// The name of the entry that holds a plugin's machine code. Engines with other settings can't share one.
fn compiled_name(engine: &Engine, digest: &str) -> String {
    let mut settings = DefaultHasher::new();
    engine.precompile_compatibility_hash().hash(&mut settings);
    format!("{digest}-{:016x}.cwasm", settings.finish())
}

/// Returns the cached machine code for the plugin with this `digest`, or else calls `compile` and caches its result.
pub fn load_or_compile(
    engine: &Engine,
    digest: &str,
    compile: impl FnOnce() -> Result<Component>,
) -> Result<Component> {
    let name = compiled_name(engine, digest);
    let Some(folder) = cache_folder() else { return compile() };
    // Another process may be compiling the same plugin: wait for it, and use its result.
    let lock_path = folder.join(format!("{name}.lock"));
    let turn = create_folder(&folder).and_then(|()| File::create_new(&lock_path).or_else(|_| File::open(&lock_path)));
    let _held = turn.inspect(|file| _ = file.lock());
    let keep = |component: &Component| _ = component.serialize().map(|code| store(&folder, &name, &code));
    let component = load_compiled(engine, digest).map_or_else(|| compile().inspect(keep), Ok);
    _ = std::fs::remove_file(lock_path);
    component
}

/// Returns the cached bytes with this `digest`, or else calls `download` and caches its result.
pub(super) fn remember_download(digest: &str, download: impl FnOnce() -> Result<Vec<u8>>) -> Result<Vec<u8>> {
    remember(&format!("{digest}.download"), |bytes| sha256(bytes) == digest, download)
}

/// Returns what an earlier build of the source with this `digest` made, or else calls `build` and caches its result.
pub fn remember_build(digest: &str, build: impl FnOnce() -> Result<Vec<u8>>) -> Result<Vec<u8>> {
    remember(&format!("{digest}.built"), |_| true, build)
}

/// Returns the cached digest of the file with this `identity`, or else calls `hash` and caches its result.
pub fn remember_digest(identity: Option<FileIdentity>, hash: impl FnOnce() -> Result<String>) -> Result<String> {
    let Some(identity) = identity.filter(|identity| identity.2 >= MIN_REMEMBERED_LEN) else { return hash() };
    let name = format!("{}.digest", sha256(format!("{identity:?}")));
    Ok(String::from_utf8(remember(&name, |_| true, || hash().map(String::into_bytes))?)?)
}

/// Returns the entry `name` if it is there and `is_right`, or else makes and stores it.
fn remember(name: &str, is_right: impl Fn(&[u8]) -> bool, make: impl FnOnce() -> Result<Vec<u8>>) -> Result<Vec<u8>> {
    let Some(folder) = cache_folder() else { return make() };
    let stored = open_entry(&folder, name).and_then(|_| std::fs::read(folder.join(name))).map(|mut bytes| {
        bytes.truncate(bytes.len().saturating_sub(size_of::<u32>()));
        bytes
    });
    match stored {
        Ok(bytes) if is_right(&bytes) => Ok(bytes),
        _ => make().inspect(|bytes| _ = store(&folder, name, bytes)),
    }
}

/// Starts the checksum that ends an entry. It covers the entry's name too, so a copy of another entry doesn't pass.
fn checksum(name: &str) -> crc32fast::Hasher {
    let mut checksum = crc32fast::Hasher::new();
    checksum.update(name.as_bytes());
    checksum
}

/// Opens an entry that is whole, and that only this user or root can have written, and marks it as just used.
fn open_entry(folder: &Path, name: &str) -> io::Result<File> {
    let file = File::open(folder.join(name))?;
    let metadata = file.metadata()?;
    if ![0, rustix::process::geteuid().as_raw()].contains(&metadata.uid()) || metadata.mode() & 0o022 != 0 {
        return Err(io::ErrorKind::PermissionDenied.into());
    }
    let mut expected = checksum(name);
    let mut found = [0; size_of::<u32>()];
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

/// Writes an entry under a temporary name and renames it, so that no reader sees it change.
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
