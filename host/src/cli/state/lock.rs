//! The right to use a state. The kernel frees it if we die.

use std::fs::File;
use std::io;
use std::os::unix::net::UnixDatagram;

use rustix::fs::{AtFlags, OFlags};

use super::files::{LOCK, StateFiles};

/// A lock on a file beside the state, which other machines and containers see too, and on Linux a
/// name in the kernel, which no command's tidying can remove.
pub struct Lock {
    folder: cap_std::fs::Dir,
    name: std::ffi::OsString,
    _file: File,
    _kernel_name: Option<UnixDatagram>,
}

impl Lock {
    /// Takes the lock. `None` if another process has it.
    pub fn take(files: &StateFiles) -> io::Result<Option<Lock>> {
        let kernel_name = match bind_kernel_name(files) {
            Err(cause) if cause.kind() == io::ErrorKind::AddrInUse => return Ok(None),
            bound => bound.ok(),
        };
        loop {
            let file = files.open_file(LOCK, OFlags::WRONLY | OFlags::CREATE)?;
            match file.try_lock() {
                Err(std::fs::TryLockError::WouldBlock) => return Ok(None),
                locked => locked?,
            }
            // Its last holder may have removed it between our open and our lock.
            let (folder, name) = (files.handle().try_clone()?, files.name_with(LOCK));
            let now = rustix::fs::statat(&folder, &name, AtFlags::SYMLINK_NOFOLLOW);
            if now.is_ok_and(|now| rustix::fs::fstat(&file).is_ok_and(|held| held.st_ino == now.st_ino)) {
                return Ok(Some(Lock { folder, name, _file: file, _kernel_name: kernel_name }));
            }
        }
    }
}

/// Binds an abstract socket that is named after the state's file.
#[cfg(target_os = "linux")]
fn bind_kernel_name(files: &StateFiles) -> io::Result<UnixDatagram> {
    use std::os::linux::net::SocketAddrExt;
    let folder = rustix::fs::fstat(files.handle())?;
    let identity = crate::digest::sha256(format!("{} {} {:?}", folder.st_dev, folder.st_ino, files.name_with("")));
    UnixDatagram::bind_addr(&std::os::unix::net::SocketAddr::from_abstract_name(format!("wasmcmd-{identity}"))?)
}

#[cfg(not(target_os = "linux"))]
fn bind_kernel_name(_: &StateFiles) -> io::Result<UnixDatagram> {
    Err(io::ErrorKind::Unsupported.into())
}

impl Drop for Lock {
    fn drop(&mut self) {
        _ = self.folder.remove_file(&self.name);
    }
}
