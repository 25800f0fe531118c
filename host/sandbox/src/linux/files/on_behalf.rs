//! Opens and changes files for a command, inside its grants, where the kernel would refuse: in a grant that is split
//! around a denied path, and between folders under Landlock ABI 1.
//!
//! Each call acts on the very file or folder that was checked. A denied path can't come or go meanwhile, since only
//! this thread changes the folders on the way to one.

use std::io;
use std::path::Path;
use std::sync::Arc;

use rustix::fs::{AtFlags, CWD, FileType, Mode, OFlags, RenameFlags};
use rustix::io::Errno;
use rustix::thread::CapabilitySets;

use crate::lock::lock;
use crate::paths;
use crate::platform::context::{TrapContext, in_background};
use crate::platform::file_call::{FileCall, FolderEntry, PathArgument, opens_through_link, opens_to_write};
use crate::platform::interruption::interruptibly;
use crate::platform::listener::{Call, CallResponse};
use crate::platform::pinned::Pinned;
use crate::platform::spares::freshen;
use crate::platform::spawn::kept_capabilities;

/// Why the supervisor has no success to report.
enum Declined {
    /// The call isn't one that it makes. The kernel gets it.
    NotOurs,
    /// The call is refused, or failed.
    Failed(io::Error),
    /// The call opens this FIFO, which waits for the other end.
    WouldWait(Pinned, OFlags),
}

impl<E: Into<io::Error>> From<E> for Declined {
    fn from(error: E) -> Declined {
        Declined::Failed(error.into())
    }
}

/// Answers `call`, which asks for `request`.
pub fn answer(call: Call, request: &FileCall, context: &Arc<TrapContext>) {
    let is_stuck_move = !context.kernel_moves && matches!(request, FileCall::Rename(..) | FileCall::Link(..));
    if context.holes.is_empty() && !is_stuck_move {
        return call.reply(Ok(CallResponse::Continue));
    }
    let delegate = Delegate { call: &call, context, is_stuck_move };
    match as_command(context, || delegate.make(request)) {
        Ok(response) => call.reply(Ok(response)),
        Err(Declined::NotOurs) => call.reply(Ok(CallResponse::Continue)),
        Err(Declined::Failed(error)) => call.reply(Err(error)),
        Err(Declined::WouldWait(file, flags)) => {
            let call = Arc::new(call);
            let waiting = call.clone();
            // The thread that opens it inherits the capabilities.
            let open = move |context: &TrapContext| {
                call.reply(as_command(context, || interruptibly(&call, move || reopen(&file, flags))));
            };
            _ = in_background(context, open).map_err(|error| waiting.reply(Err(error)));
        }
    }
}

/// Does `work` with no capability that the command lacks, so that modes bind as they would for it.
fn as_command<T, E: From<Errno>>(context: &TrapContext, work: impl FnOnce() -> Result<T, E>) -> Result<T, E> {
    let own = rustix::thread::capabilities(None)?;
    let effective = own.effective & kept_capabilities(context.overrides_modes);
    rustix::thread::set_capabilities(None, CapabilitySets { effective, ..own })?;
    let result = work();
    rustix::thread::set_capabilities(None, own)?;
    result
}

/// The supervisor, acting for the caller of one call.
struct Delegate<'a> {
    call: &'a Call,
    context: &'a TrapContext,
    /// Whether the call is a rename or a link that this kernel refuses between any two folders.
    is_stuck_move: bool,
}

impl Delegate<'_> {
    fn make(&self, request: &FileCall) -> Result<CallResponse, Declined> {
        match request {
            FileCall::Open(at, flags, mode) => return self.open(at, *flags, *mode),
            FileCall::MakeFolder(at, mode) => self.make_folder(at, *mode)?,
            FileCall::MakeNode(at, mode) if FileType::from_raw_mode(*mode) == FileType::Fifo => {
                let FolderEntry { folder, name, .. } = self.split_entry(at)?;
                self.with_umask(|| rustix::fs::mknodat(folder.0, name, FileType::Fifo, permissions(*mode), 0))?;
            }
            FileCall::MakeSymlink(at, target) => {
                let FolderEntry { folder, name, .. } = self.split_entry(at)?;
                rustix::fs::symlinkat(target, folder.0, name)?;
            }
            FileCall::Remove(at, flags) => {
                let FolderEntry { folder, name, .. } = self.split_entry(at)?;
                rustix::fs::unlinkat(folder.0, name, AtFlags::from_bits_retain(*flags))?;
            }
            // A whiteout is a device.
            FileCall::Rename(from, to, flags) if flags & libc::RENAME_WHITEOUT == 0 => {
                let (from, to) = (self.entry(from)?, self.entry(to)?);
                self.require_split(&[&from.folder, &to.folder])?;
                let flags = RenameFlags::from_bits_retain(*flags);
                rustix::fs::renameat_with(from.folder.0, from.name, to.folder.0, to.name, flags)?;
            }
            FileCall::Link(from, to, flags) => {
                let (from, to) = (self.file(from, *flags as i32 & libc::AT_SYMLINK_FOLLOW != 0)?, self.entry(to)?);
                // As under Landlock, a grant of one file doesn't let it be linked: later commands would get it too.
                if !from.location()?.parent().is_some_and(|folder| paths::is_within(folder, &self.context.writable)) {
                    return Err(Declined::NotOurs);
                }
                self.require_writable(&from)?;
                self.require_split(&[&from, &to.folder])?;
                rustix::fs::linkat(CWD, from.handle(), to.folder.0, to.name, AtFlags::SYMLINK_FOLLOW)?;
            }
            FileCall::Truncate(at, len) => self.shorten(at, *len)?,
            FileCall::MakeNode(..) | FileCall::Rename(..) | FileCall::Execute(_) => return Err(Declined::NotOurs),
        }
        Ok(CallResponse::Done)
    }

    fn open(&self, at: &PathArgument, flags: OFlags, mode: u32) -> Result<CallResponse, Declined> {
        // Landlock doesn't govern such a descriptor, and nothing can be done with one that isn't checked again.
        if flags.contains(OFlags::PATH) {
            return Err(Declined::NotOurs);
        }
        let file = match self.file(at, opens_through_link(flags)) {
            Err(Declined::NotOurs) if flags.contains(OFlags::CREATE) => return self.create(at, flags, mode),
            file => file?,
        };
        if flags.contains(OFlags::CREATE | OFlags::EXCL) {
            return Err(Errno::EXIST.into());
        }
        match self.openable(&file, opens_to_write(flags))? {
            FileType::Fifo => Err(Declined::WouldWait(file, flags)),
            FileType::Directory if flags.contains(OFlags::TMPFILE) => {
                let made = || rustix::fs::open(file.handle(), flags | OFlags::CLOEXEC, permissions(mode));
                Ok(descriptor(self.with_umask(made)?, flags))
            }
            _ => Ok(reopen(&file, flags)?),
        }
    }

    fn create(&self, at: &PathArgument, flags: OFlags, mode: u32) -> Result<CallResponse, Declined> {
        let entry = self.split_entry(at)?;
        let is_plain = !flags.contains(OFlags::DIRECTORY);
        if let Some(spare) =
            (is_plain && self.lacks_rule(&entry)).then(|| lock(&self.context.spares).place_file(&entry)).flatten()
        {
            // The spare's own descriptor still counts as that of a file with no name.
            let opened =
                rustix::fs::openat(&entry.folder.0, &entry.name, own_flags(flags) | OFlags::NOFOLLOW, Mode::empty())?;
            freshen(&spare, permissions(mode) & !self.call.umask())?;
            return Ok(descriptor(opened, flags));
        }
        let new = own_flags(flags) | OFlags::CREATE | OFlags::EXCL;
        match self.with_umask(|| rustix::fs::openat(&entry.folder.0, &entry.name, new, permissions(mode))) {
            // It is a link to a missing file, or has just been made.
            Err(Errno::EXIST) => Err(Declined::NotOurs),
            opened => Ok(descriptor(opened?, flags)),
        }
    }

    fn make_folder(&self, at: &PathArgument, mode: u32) -> Result<(), Declined> {
        let entry = at.entry(self.call).ok_or(Declined::NotOurs)?;
        self.refuse_hole(&entry.location)?;
        self.require_writable(&entry.folder)?;
        self.require_split(&[&entry.folder])?;
        // A folder on the way to a denied path may be made, but must not have a rule.
        if self.lacks_rule(&entry)
            && self.context.holes.behind(&entry.location).is_none()
            && let Some(spare) = lock(&self.context.spares).place_folder(&entry)
        {
            return Ok(freshen(&spare, permissions(mode) & !self.call.umask())?);
        }
        Ok(self.with_umask(|| rustix::fs::mkdirat(&entry.folder.0, &entry.name, permissions(mode)))?)
    }

    /// Truncates a file. Making one longer is left to the kernel, which knows the caller's limit.
    fn shorten(&self, at: &PathArgument, len: u64) -> Result<(), Declined> {
        let file = self.file(at, true)?;
        if self.openable(&file, true)? != FileType::RegularFile || len > rustix::fs::fstat(&file.0)?.st_size as u64 {
            return Err(Declined::NotOurs);
        }
        Ok(rustix::fs::ftruncate(rustix::fs::open(file.handle(), own_flags(OFlags::WRONLY), Mode::empty())?, len)?)
    }

    /// The file that `at` leads to, unless it is denied.
    fn file(&self, at: &PathArgument, follow: bool) -> Result<Pinned, Declined> {
        let file = at.pin(self.call, follow).map_err(|_| Declined::NotOurs)?;
        self.refuse_hole(&file.location()?)?;
        Ok(file)
    }

    /// The kind of `file`, if it is one that the supervisor may open for the command.
    fn openable(&self, file: &Pinned, to_write: bool) -> Result<FileType, Declined> {
        self.require_split(&[file])?;
        if to_write {
            self.require_writable(file)?;
        }
        let kind = FileType::from_raw_mode(rustix::fs::fstat(&file.0)?.st_mode);
        // A file with no name may have been a denied one. `/proc` shows whoever opens it their own secrets.
        let is_ordinary = matches!(kind, FileType::RegularFile | FileType::Directory | FileType::Fifo)
            && file.has_name()
            && rustix::fs::fstatfs(&file.0)?.f_type != rustix::fs::PROC_SUPER_MAGIC;
        if is_ordinary { Ok(kind) } else { Err(Declined::NotOurs) }
    }

    /// The entry that `at` names, if the command may make, remove or replace it.
    fn entry(&self, at: &PathArgument) -> Result<FolderEntry, Declined> {
        let entry = at.entry(self.call).ok_or(Declined::NotOurs)?;
        self.refuse_hole(&entry.location)?;
        self.require_writable(&entry.folder)?;
        match self.context.holes.behind(&entry.location) {
            Some(hole) => Err(self.context.refuse_denied(&entry.location, hole).into()),
            None => Ok(entry),
        }
    }

    /// The same, if it also lies in a split grant.
    fn split_entry(&self, at: &PathArgument) -> Result<FolderEntry, Declined> {
        let entry = self.entry(at)?;
        self.require_split(&[&entry.folder])?;
        Ok(entry)
    }

    /// Whether something new at `entry` would have no Landlock rule above it.
    fn lacks_rule(&self, entry: &FolderEntry) -> bool {
        entry.location.parent().is_some_and(|folder| self.context.holes.behind(folder).is_some())
    }

    fn refuse_hole(&self, location: &Path) -> io::Result<()> {
        self.context.holes.holding(location).map_or(Ok(()), |hole| Err(self.context.refuse_denied(location, hole)))
    }

    fn require_writable(&self, file: &Pinned) -> Result<(), Declined> {
        if file.is_within(&self.context.writable)? { Ok(()) } else { Err(Declined::NotOurs) }
    }

    /// Declines unless the kernel would refuse the call, because one of `files` lies in a split grant.
    fn require_split(&self, files: &[&Pinned]) -> Result<(), Declined> {
        let is_split = |file: &&Pinned| file.is_within(&self.context.split).unwrap_or(false);
        if self.is_stuck_move || files.iter().any(is_split) { Ok(()) } else { Err(Declined::NotOurs) }
    }

    /// Does `work` with the caller's umask. That belongs to the whole supervisor, whose other threads make no file.
    fn with_umask<T>(&self, work: impl FnOnce() -> T) -> T {
        let own = rustix::process::umask(self.call.umask());
        let result = work();
        rustix::process::umask(own);
        result
    }
}

/// A mode without its type, or a set-id bit.
fn permissions(mode: u32) -> Mode {
    Mode::from_raw_mode(mode & 0o1777)
}

/// The flags with which the supervisor opens a file that exists, for a caller that gave `flags`.
fn own_flags(flags: OFlags) -> OFlags {
    flags & !(OFlags::CREATE | OFlags::EXCL | OFlags::NOFOLLOW) | OFlags::NOCTTY | OFlags::CLOEXEC
}

fn reopen(file: &Pinned, flags: OFlags) -> io::Result<CallResponse> {
    Ok(descriptor(rustix::fs::open(file.handle(), own_flags(flags), Mode::empty())?, flags))
}

fn descriptor(fd: std::os::fd::OwnedFd, flags: OFlags) -> CallResponse {
    CallResponse::Descriptor { fd, close_on_exec: flags.contains(OFlags::CLOEXEC) }
}
