//! A private file that gets its name only once it is whole. That takes Linux, and a file system with `O_TMPFILE`.

use std::fs::File;
use std::io;
use std::os::fd::AsRawFd;
use std::path::Path;

use cap_std::fs::Dir;
use rustix::fs::{AtFlags, CWD};

#[cfg(target_os = "linux")]
pub fn make(folder: &Dir) -> io::Result<File> {
    use rustix::fs::{Mode, OFlags};
    let flags = OFlags::TMPFILE | OFlags::RDWR | OFlags::CLOEXEC;
    Ok(rustix::fs::openat(folder, ".", flags, Mode::RUSR | Mode::WUSR)?.into())
}

/// Fails, since this system has none.
#[cfg(not(target_os = "linux"))]
pub fn make(_: &Dir) -> io::Result<File> {
    Err(io::ErrorKind::Unsupported.into())
}

pub fn name(file: &File, top: &Dir, path: &Path) -> io::Result<()> {
    let folder = Path::new(".").join(path).with_file_name("");
    let name = path.file_name().unwrap_or_default();
    let handle = format!("/proc/self/fd/{}", file.as_raw_fd());
    Ok(rustix::fs::linkat(CWD, handle, top.open_dir(folder)?, name, AtFlags::SYMLINK_FOLLOW)?)
}
