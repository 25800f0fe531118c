//! Changes of mode, owner, times and attributes, which Landlock does not govern. The supervisor
//! makes them itself, and only inside the write grants.

use std::ffi::OsString;
use std::io;
use std::path::Path;

use libc::c_long;
use rustix::fs::{AtFlags, FileType, Gid, Mode, Timespec, Timestamps, Uid, XattrFlags};
use rustix::io::Errno;

use crate::backend::linux::context::TrapContext;
use crate::backend::linux::seccomp::listener::{Call, CallResponse};
use crate::backend::linux::seccomp::pinned::Pinned;
use crate::lock::lock;
use crate::paths;

const SYS_FCHMODAT2: c_long = 452;
const MAX_ATTRIBUTE_LEN: usize = 64 << 10;

pub const CALLS: &[c_long] = &[
    libc::SYS_fchmod,
    libc::SYS_fchmodat,
    SYS_FCHMODAT2,
    libc::SYS_fchown,
    libc::SYS_fchownat,
    libc::SYS_utimensat,
    libc::SYS_setxattr,
    libc::SYS_lsetxattr,
    libc::SYS_fsetxattr,
    libc::SYS_removexattr,
    libc::SYS_lremovexattr,
    libc::SYS_fremovexattr,
    #[cfg(target_arch = "x86_64")]
    libc::SYS_chmod,
    #[cfg(target_arch = "x86_64")]
    libc::SYS_chown,
    #[cfg(target_arch = "x86_64")]
    libc::SYS_lchown,
    #[cfg(target_arch = "x86_64")]
    libc::SYS_utimes,
];

enum MetadataChange {
    Mode(u32),
    Owner(u32, u32),
    Times(Timestamps),
    SetAttribute(OsString, Vec<u8>, u32),
    RemoveAttribute(OsString),
}

/// Makes the change that `call` asks for, if its file is one that the command may write.
pub fn apply(call: &Call, context: &TrapContext) -> io::Result<CallResponse> {
    let (file, change) = match decode(call) {
        Err(_) if context.denials.is_learning() => return Ok(CallResponse::Continue),
        decoded => decoded?,
    };
    let location = file.location()?;
    if let Some(hole) = context.denied_paths.holding(&location) {
        return Err(context.refuse_denied(&location, hole));
    }
    let is_own_memory = || lock(&context.shared_memory).path().is_some_and(|folder| location.parent() == Some(folder));
    let is_allowed = (paths::is_within(&location, &context.writable) && file.is_at(&location)?) || is_own_memory();
    if !is_allowed && location.is_absolute() && !location.starts_with("/dev") {
        let location = location.display().to_string();
        context.denials.record(format!("change the mode, owner or times of {location}"), "write", location);
    }
    if context.denials.is_learning() {
        return Ok(CallResponse::Continue);
    }
    if !is_allowed {
        return Err(Errno::PERM.into());
    }
    let path = file.handle();
    let found = rustix::fs::fstat(&file.0)?;
    // `chmod -R u+w .` passes over the read-only files too.
    if !matches!(change, MetadataChange::Mode(mode) if mode & 0o7777 == found.st_mode & 0o7777) {
        context.require_changeable(&found, &location)?;
    }
    match change {
        MetadataChange::Mode(mode) => match FileType::from_raw_mode(found.st_mode) {
            FileType::Symlink => Err(Errno::OPNOTSUPP),
            // A set-id program would carry the caller's authority out of the sandbox.
            kind if kind != FileType::Directory && mode & 0o6000 != 0 => Err(Errno::PERM),
            _ => rustix::fs::chmod(&path, Mode::from_raw_mode(mode)),
        },
        MetadataChange::Owner(user, group) => {
            let user = (user != u32::MAX).then(|| Uid::from_raw(user));
            let group = (group != u32::MAX).then(|| Gid::from_raw(group));
            rustix::fs::chownat(&file.0, "", user, group, AtFlags::EMPTY_PATH)
        }
        MetadataChange::Times(times) => rustix::fs::utimensat(&file.0, "", &times, AtFlags::EMPTY_PATH),
        MetadataChange::SetAttribute(name, value, flags) => {
            rustix::fs::setxattr(&path, name, &value, XattrFlags::from_bits_retain(flags))
        }
        MetadataChange::RemoveAttribute(name) => rustix::fs::removexattr(&path, name),
    }?;
    Ok(CallResponse::Done)
}

/// Reads which file `call` is about, and what it asks to change.
fn decode(call: &Call) -> io::Result<(Pinned, MetadataChange)> {
    let [a, b, c, d, e, _] = call.args;
    let open =
        |fd: u64| if (fd as i32) < 0 { Err(Errno::BADF.into()) } else { call.pin(fd as i32, Path::new(""), true) };
    let at = |base: u64, path: u64, flags: u64| {
        let path = call.read_text(path)?;
        let flags = flags as i32;
        if path.is_empty() && flags & libc::AT_EMPTY_PATH == 0 {
            return Err(Errno::NOENT.into());
        }
        call.pin(base as i32, Path::new(&path), flags & libc::AT_SYMLINK_NOFOLLOW == 0)
    };
    let followed = |path| at(libc::AT_FDCWD as u64, path, 0);
    let unfollowed = |path| at(libc::AT_FDCWD as u64, path, libc::AT_SYMLINK_NOFOLLOW as u64);
    let set_attribute = || -> io::Result<MetadataChange> {
        let len = usize::try_from(d).ok().filter(|&len| len <= MAX_ATTRIBUTE_LEN).ok_or(Errno::TOOBIG)?;
        Ok(MetadataChange::SetAttribute(attribute_name(call, b)?, call.read_bytes(c, len)?, e as u32))
    };
    let remove_attribute = || attribute_name(call, b).map(MetadataChange::RemoveAttribute);
    Ok(match call.number {
        libc::SYS_fchmod => (open(a)?, MetadataChange::Mode(b as u32)),
        libc::SYS_fchmodat => (at(a, b, 0)?, MetadataChange::Mode(c as u32)),
        SYS_FCHMODAT2 => (at(a, b, d)?, MetadataChange::Mode(c as u32)),
        libc::SYS_fchown => (open(a)?, MetadataChange::Owner(b as u32, c as u32)),
        libc::SYS_fchownat => (at(a, b, e)?, MetadataChange::Owner(c as u32, d as u32)),
        libc::SYS_utimensat => (if b == 0 { open(a)? } else { at(a, b, d)? }, times(call, c, 1)?),
        libc::SYS_setxattr => (followed(a)?, set_attribute()?),
        libc::SYS_lsetxattr => (unfollowed(a)?, set_attribute()?),
        libc::SYS_fsetxattr => (open(a)?, set_attribute()?),
        libc::SYS_removexattr => (followed(a)?, remove_attribute()?),
        libc::SYS_lremovexattr => (unfollowed(a)?, remove_attribute()?),
        libc::SYS_fremovexattr => (open(a)?, remove_attribute()?),
        #[cfg(target_arch = "x86_64")]
        libc::SYS_chmod => (followed(a)?, MetadataChange::Mode(b as u32)),
        #[cfg(target_arch = "x86_64")]
        libc::SYS_chown => (followed(a)?, MetadataChange::Owner(b as u32, c as u32)),
        #[cfg(target_arch = "x86_64")]
        libc::SYS_lchown => (unfollowed(a)?, MetadataChange::Owner(b as u32, c as u32)),
        #[cfg(target_arch = "x86_64")]
        libc::SYS_utimes => (followed(a)?, times(call, b, 1000)?),
        _ => return Err(Errno::NOSYS.into()),
    })
}

/// Reads the name of an extended attribute, and refuses all but `user.*` and ACLs. A root supervisor could
/// otherwise be made to set any, file capabilities included.
fn attribute_name(call: &Call, address: u64) -> io::Result<OsString> {
    let name = call.read_text(address)?;
    let is_plain =
        ["user.", "system.posix_acl_"].iter().any(|prefix| name.as_encoded_bytes().starts_with(prefix.as_bytes()));
    if is_plain { Ok(name) } else { Err(Errno::OPNOTSUPP.into()) }
}

/// Reads the access and modification times at `address`: two pairs of seconds and a fraction. A null pointer means now.
fn times(call: &Call, address: u64, nanoseconds_per_unit: i64) -> io::Result<MetadataChange> {
    let mut words = [0, rustix::fs::UTIME_NOW, 0, rustix::fs::UTIME_NOW];
    if address != 0 {
        let bytes = call.read_bytes(address, size_of_val(&words))?;
        words = std::array::from_fn(|index| i64::from_ne_bytes(bytes.as_chunks().0[index]));
        words[1] = words[1].saturating_mul(nanoseconds_per_unit);
        words[3] = words[3].saturating_mul(nanoseconds_per_unit);
    }
    let time = |tv_sec, tv_nsec| Timespec { tv_sec, tv_nsec };
    Ok(MetadataChange::Times(Timestamps {
        last_access: time(words[0], words[1]),
        last_modification: time(words[2], words[3]),
    }))
}
