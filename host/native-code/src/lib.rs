//! Maps precompiled plugins into memory.
//!
//! That takes one `unsafe` call, which has a crate to itself: the host crate forbids `unsafe`, and
//! the sandbox crate, which is also the remote helper, knows nothing of wasmtime.

use std::fs::File;
use std::os::fd::AsRawFd;

use wasmtime::Engine;
use wasmtime::component::Component;

/// Loads an entry of the compile cache as a component, without compiling it again.
///
/// The entry is run as machine code. The caller must have checked the open file's owner and
/// checksum, and must list the cache's folder among the paths that no sandbox may write. A file
/// with no name, which a compiler of ours has just written, needs neither.
pub fn load(engine: &Engine, entry: &File) -> wasmtime::Result<Component> {
    // SAFETY: the entry must be wasmtime's own output, and stay unchanged while mapped. No
    // confined command may write the cache, the host replaces entries only by rename, and the
    // caller has verified this open file's owner and checksum.
    unsafe { Component::deserialize_file(engine, format!("/dev/fd/{}", entry.as_raw_fd())) }
}
