//! Maps precompiled plugins. It lives here because the sandbox is what makes it sound.

use std::fs::File;

use wasmtime::Engine;
use wasmtime::component::Component;

/// Loads an entry of the compile cache, whose folder the caller lists in
/// [`Confinement::protected`](crate::grants::Confinement::protected).
pub fn load(engine: &Engine, entry: &File) -> wasmtime::Result<Component> {
    use std::os::fd::AsRawFd;
    // SAFETY: the entry must be wasmtime's own output, and stay unchanged while mapped. No
    // confined command may write the cache, the host replaces entries only by rename, and the
    // caller has verified this open file's owner and checksum.
    unsafe { Component::deserialize_file(engine, format!("/dev/fd/{}", entry.as_raw_fd())) }
}
