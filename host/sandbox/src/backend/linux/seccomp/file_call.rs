//! A trapped call that names a file by its path, with the supervisor's own copy of each path.

use std::ffi::{OsStr, OsString};
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use libc::{AT_FDCWD, c_long};
use rustix::fs::OFlags;
use rustix::io::Errno;

use super::listener::Call;
use super::pinned::Pinned;

/// The calls that rename or link a file.
pub const MOVING: &[c_long] = &[
    libc::SYS_linkat,
    libc::SYS_renameat2,
    SYS_RENAMEAT,
    #[cfg(target_arch = "x86_64")]
    libc::SYS_link,
    #[cfg(target_arch = "x86_64")]
    libc::SYS_rename,
];

/// The calls that open, make, remove or truncate one.
pub const OTHERS: &[c_long] = &[
    libc::SYS_openat,
    libc::SYS_mkdirat,
    libc::SYS_mknodat,
    libc::SYS_symlinkat,
    libc::SYS_unlinkat,
    libc::SYS_truncate,
    #[cfg(target_arch = "x86_64")]
    libc::SYS_open,
    #[cfg(target_arch = "x86_64")]
    libc::SYS_creat,
    #[cfg(target_arch = "x86_64")]
    libc::SYS_mkdir,
    #[cfg(target_arch = "x86_64")]
    libc::SYS_mknod,
    #[cfg(target_arch = "x86_64")]
    libc::SYS_symlink,
    #[cfg(target_arch = "x86_64")]
    libc::SYS_unlink,
    #[cfg(target_arch = "x86_64")]
    libc::SYS_rmdir,
];

/// Those of them that take the flags of `open`, each with the index of that argument.
pub const OPENING: &[(c_long, u32)] = &[
    (libc::SYS_openat, 2),
    #[cfg(target_arch = "x86_64")]
    (libc::SYS_open, 1),
];

pub const EXECUTING: &[c_long] = &[libc::SYS_execve, libc::SYS_execveat];

/// The libc crate doesn't name this call for every C library.
const SYS_RENAMEAT: c_long = if cfg!(target_arch = "x86_64") { 264 } else { 38 };

pub struct PathArgument {
    /// The caller's descriptor at which a relative path starts.
    pub base: i32,
    pub path: PathBuf,
}

/// A name in a folder, which need not exist.
pub struct FolderEntry {
    pub folder: Pinned,
    /// The name, with any slash that followed it.
    pub name: OsString,
    /// Where the kernel says that the folder is, and the name.
    pub location: PathBuf,
}

impl PathArgument {
    /// The file that it leads to. `follow` says whether a link at its end is followed.
    pub fn pin(&self, call: &Call, follow: bool) -> io::Result<Pinned> {
        call.pin(self.base, &self.path, follow)
    }

    /// Its last name, and the folder that holds that. `None` if there is no such folder, or it ends in `.` or `..`.
    pub fn entry(&self, call: &Call) -> Option<FolderEntry> {
        let bytes = self.path.as_os_str().as_bytes();
        let end = bytes.iter().rposition(|&byte| byte != b'/')? + 1;
        let start = bytes[..end].iter().rposition(|&byte| byte == b'/').map_or(0, |slash| slash + 1);
        if matches!(&bytes[start..end], b"." | b"..") {
            return None;
        }
        let folder = call.pin(self.base, Path::new(OsStr::from_bytes(&bytes[..start])), true).ok()?;
        let location = folder.location().ok()?.join(OsStr::from_bytes(&bytes[start..end]));
        Some(FolderEntry { folder, name: OsStr::from_bytes(&bytes[start..]).into(), location })
    }
}

/// What such a call asks for. The numbers are modes and flags, as the kernel takes them.
pub enum FileCall {
    /// `open`, with its flags and the mode of a new file.
    Open(PathArgument, OFlags, u32),
    /// `mkdir`.
    MakeFolder(PathArgument, u32),
    /// `mknod`.
    MakeNode(PathArgument, u32),
    /// `symlink`, with the link's target.
    MakeSymlink(PathArgument, OsString),
    /// `unlink` or `rmdir`.
    Remove(PathArgument, u32),
    /// `rename`, from the first path to the second.
    Rename(PathArgument, PathArgument, u32),
    /// `link`, from the first path to the second.
    Link(PathArgument, PathArgument, u32),
    /// `truncate`, with the new length.
    Truncate(PathArgument, u64),
    /// `execve`.
    Execute(PathArgument),
}

impl FileCall {
    /// Whether the call `number` is one of these.
    pub fn covers(number: c_long) -> bool {
        [MOVING, OTHERS, EXECUTING].iter().any(|calls| calls.contains(&number))
    }

    /// Reads what `call` asks for. It fails for an empty path, which is left to the kernel.
    pub fn of(call: &Call) -> io::Result<FileCall> {
        let [a, b, c, d, e, _] = call.args;
        let at = |base: u64, path: u64| -> io::Result<PathArgument> {
            let path = Some(call.read_text(path)?).filter(|path| !path.is_empty()).ok_or(Errno::NOENT)?;
            Ok(PathArgument { base: base as i32, path: path.into() })
        };
        let here = |path| at(AT_FDCWD as u64, path);
        let open = |at, flags: u64, mode: u64| FileCall::Open(at, OFlags::from_bits_retain(flags as u32), mode as u32);
        Ok(match call.number {
            libc::SYS_openat => open(at(a, b)?, c, d),
            libc::SYS_mkdirat => FileCall::MakeFolder(at(a, b)?, c as u32),
            libc::SYS_mknodat => FileCall::MakeNode(at(a, b)?, c as u32),
            libc::SYS_symlinkat => FileCall::MakeSymlink(at(b, c)?, call.read_text(a)?),
            libc::SYS_unlinkat => FileCall::Remove(at(a, b)?, c as u32),
            SYS_RENAMEAT => FileCall::Rename(at(a, b)?, at(c, d)?, 0),
            libc::SYS_renameat2 => FileCall::Rename(at(a, b)?, at(c, d)?, e as u32),
            libc::SYS_linkat => FileCall::Link(at(a, b)?, at(c, d)?, e as u32),
            libc::SYS_truncate => FileCall::Truncate(here(a)?, b),
            libc::SYS_execve => FileCall::Execute(here(a)?),
            libc::SYS_execveat => FileCall::Execute(at(a, b)?),
            #[cfg(target_arch = "x86_64")]
            libc::SYS_open => open(here(a)?, b, c),
            #[cfg(target_arch = "x86_64")]
            libc::SYS_creat => open(here(a)?, (libc::O_CREAT | libc::O_WRONLY | libc::O_TRUNC) as u64, b),
            #[cfg(target_arch = "x86_64")]
            libc::SYS_mkdir => FileCall::MakeFolder(here(a)?, b as u32),
            #[cfg(target_arch = "x86_64")]
            libc::SYS_mknod => FileCall::MakeNode(here(a)?, b as u32),
            #[cfg(target_arch = "x86_64")]
            libc::SYS_symlink => FileCall::MakeSymlink(here(b)?, call.read_text(a)?),
            #[cfg(target_arch = "x86_64")]
            libc::SYS_unlink => FileCall::Remove(here(a)?, 0),
            #[cfg(target_arch = "x86_64")]
            libc::SYS_rmdir => FileCall::Remove(here(a)?, libc::AT_REMOVEDIR as u32),
            #[cfg(target_arch = "x86_64")]
            libc::SYS_rename => FileCall::Rename(here(a)?, here(b)?, 0),
            #[cfg(target_arch = "x86_64")]
            libc::SYS_link => FileCall::Link(here(a)?, here(b)?, 0),
            _ => return Err(Errno::NOSYS.into()),
        })
    }
}

/// Whether opening a file with `flags` can change it.
pub fn opens_to_write(flags: OFlags) -> bool {
    flags.intersects(OFlags::WRONLY | OFlags::RDWR | OFlags::TRUNC)
}

/// Whether opening a path with `flags` follows a link at its end.
pub fn opens_through_link(flags: OFlags) -> bool {
    !flags.contains(OFlags::NOFOLLOW) && !flags.contains(OFlags::CREATE | OFlags::EXCL)
}
