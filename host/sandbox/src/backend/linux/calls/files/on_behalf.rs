//! Opens and changes files for a command, inside its grants, where the kernel would refuse: in a grant that is split
//! around a denied or read-only path, and between folders under Landlock ABI 1.
//!
//! Each call acts on the very file or folder that was checked. A denied or read-only path can't come or go meanwhile,
//! since only this thread changes the folders on the way to one.

use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use rustix::fs::{AtFlags, CWD, FileType, Mode, OFlags, RenameFlags};
use rustix::io::Errno;
use rustix::thread::CapabilitySets;

use crate::backend::linux::context::{TrapContext, in_background};
use crate::backend::linux::ruleset::preallocated::freshen;
use crate::backend::linux::seccomp::file_call::{
    FileCall, FolderEntry, PathArgument, opens_through_link, opens_to_write,
};
use crate::backend::linux::seccomp::interruption::interruptibly;
use crate::backend::linux::seccomp::listener::{Call, CallResponse};
use crate::backend::linux::seccomp::pinned::Pinned;
use crate::backend::linux::spawn::kept_capabilities;
use crate::lock::lock;
use crate::paths;

const MAX_LINKS: usize = 40;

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
    if context.denied_paths.is_empty() && context.read_only.is_empty() && !is_stuck_move {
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
    if effective == own.effective {
        return work();
    }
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

/// A file that a call names, and where the kernel says that it is.
struct Located {
    file: Pinned,
    location: PathBuf,
}

impl Delegate<'_> {
    fn make(&self, request: &FileCall) -> Result<CallResponse, Declined> {
        match request {
            FileCall::Open(at, flags, mode) => return self.open(at, *flags, *mode, 0),
            FileCall::MakeFolder(at, mode) => self.make_folder(at, *mode)?,
            FileCall::MakeNode(at, mode) => {
                let kind = match FileType::from_raw_mode(*mode) {
                    _ if mode & libc::S_IFMT == 0 => FileType::RegularFile,
                    kind @ (FileType::RegularFile | FileType::Fifo | FileType::Socket) => kind,
                    _ => return Err(Declined::NotOurs),
                };
                let FolderEntry { folder, name, .. } = self.split_entry(at)?;
                self.with_umask(|| rustix::fs::mknodat(folder.0, name, kind, permissions(*mode), 0))?;
            }
            FileCall::MakeSymlink(at, target) => {
                let FolderEntry { folder, name, .. } = self.split_entry(at)?;
                rustix::fs::symlinkat(target, folder.0, name)?;
            }
            FileCall::Remove(at, flags) => self.remove(at, AtFlags::from_bits_retain(*flags))?,
            // A whiteout is a device.
            FileCall::Rename(from, to, flags) if flags & libc::RENAME_WHITEOUT == 0 => {
                let from = self.entry(from)?;
                let to = self.entry(to)?;
                self.require_split(&[&from.location, &to.location])?;
                // Under a rule of the kernel's, a second name of a read-only file could be written.
                if !self.is_split(&to.location) {
                    self.require_only_name(&from)?;
                }
                let flags = RenameFlags::from_bits_retain(*flags);
                rustix::fs::renameat_with(from.folder.0, from.name, to.folder.0, to.name, flags)?;
            }
            FileCall::Link(from, to, flags) => {
                let from = self.file(from, *flags as i32 & libc::AT_SYMLINK_FOLLOW != 0)?;
                let to = self.entry(to)?;
                // As under Landlock, a grant of one file doesn't let it be linked: later commands would get it too.
                if !from.location.parent().is_some_and(|folder| paths::is_within(folder, &self.context.writable)) {
                    // That is Landlock's error too, on which tools make a copy instead.
                    return Err(if self.is_split(&to.location) { Errno::XDEV.into() } else { Declined::NotOurs });
                }
                self.require_split(&[&from.location, &to.location])?;
                self.require_changeable(&from)?;
                rustix::fs::linkat(CWD, from.file.handle(), to.folder.0, to.name, AtFlags::SYMLINK_FOLLOW)?;
            }
            FileCall::Truncate(at, len) => self.truncate(at, *len)?,
            FileCall::Rename(..) | FileCall::Execute(_) => return Err(Declined::NotOurs),
        }
        Ok(CallResponse::Done)
    }

    /// `links` is how many links to a missing file have been followed so far.
    fn open(&self, at: &PathArgument, flags: OFlags, mode: u32, links: usize) -> Result<CallResponse, Declined> {
        let only_reads = !opens_to_write(flags) && !flags.contains(OFlags::CREATE);
        // Landlock doesn't govern an `O_PATH` descriptor, and nothing can be done with one that isn't checked again.
        if flags.contains(OFlags::PATH) || (only_reads && self.context.denied_paths.is_empty()) {
            return Err(Declined::NotOurs);
        }
        if flags.contains(OFlags::CREATE | OFlags::EXCL) {
            return self.create(at, flags, mode, links);
        }
        let found = match self.file(at, opens_through_link(flags)) {
            Err(Declined::NotOurs) if flags.contains(OFlags::CREATE) => return self.create(at, flags, mode, links),
            found => found?,
        };
        match self.openable(&found, opens_to_write(flags))? {
            FileType::Fifo => Err(Declined::WouldWait(found.file, flags)),
            FileType::Directory if flags.contains(OFlags::CREATE) => Err(Errno::ISDIR.into()),
            FileType::Directory if flags.contains(OFlags::TMPFILE) => {
                let made = || {
                    rustix::fs::open(found.file.handle(), own_flags(flags) | (flags & OFlags::EXCL), permissions(mode))
                };
                Ok(descriptor(self.with_umask(made)?, flags))
            }
            _ => Ok(reopen(&found.file, flags)?),
        }
    }

    fn create(&self, at: &PathArgument, flags: OFlags, mode: u32, links: usize) -> Result<CallResponse, Declined> {
        let entry = self.writable_entry(at)?;
        self.require_split(&[&entry.location])?;
        if flags.contains(OFlags::EXCL)
            && self.context.read_only.splits(&entry.location)
            && at_entry(&entry).symlink_metadata().is_ok()
        {
            return Err(Errno::EXIST.into());
        }
        self.require_replaceable(&entry.location)?;
        let is_plain = !flags.contains(OFlags::DIRECTORY);
        if let Some(spare) =
            (is_plain && self.lacks_rule(&entry)).then(|| lock(&self.context.preallocated).place_file(&entry)).flatten()
        {
            // The spare's own descriptor still counts as that of a file with no name.
            let opened =
                rustix::fs::openat(&entry.folder.0, &entry.name, own_flags(flags) | OFlags::NOFOLLOW, Mode::empty())?;
            freshen(&spare, permissions(mode) & !self.call.umask())?;
            return Ok(descriptor(opened, flags));
        }
        let new = own_flags(flags) | OFlags::CREATE | OFlags::EXCL;
        match self.with_umask(|| rustix::fs::openat(&entry.folder.0, &entry.name, new, permissions(mode))) {
            Err(Errno::EXIST) if !flags.contains(OFlags::EXCL) && links == MAX_LINKS => Err(Errno::LOOP.into()),
            // It is a link to a missing file, or has just been made.
            Err(Errno::EXIST) if !flags.contains(OFlags::EXCL) => {
                let target = if opens_through_link(flags) { at_entry(&entry).read_link().ok() } else { None };
                let path = target.map_or(at.path.clone(), |target| at.path.with_file_name(target));
                self.open(&PathArgument { base: at.base, path }, flags, mode, links + 1)
            }
            opened => Ok(descriptor(opened?, flags)),
        }
    }

    fn make_folder(&self, at: &PathArgument, mode: u32) -> Result<(), Declined> {
        let entry = self.writable_entry(at)?;
        self.require_split(&[&entry.location])?;
        if let Some(held) = self.context.read_only.holding(&entry.location) {
            // `mkdir -p` tries each folder of its path.
            let exists = at_entry(&entry).symlink_metadata().is_ok();
            return Err(if exists {
                Errno::EXIST.into()
            } else {
                self.context.refuse_change(&entry.location, &held).into()
            });
        }
        // A folder on the way to a denied or read-only path may be made, but must not have a rule.
        if self.lacks_rule(&entry)
            && self.context.denied_paths.behind(&entry.location).is_none()
            && !self.context.read_only.splits(&entry.location)
            && let Some(spare) = lock(&self.context.preallocated).place_folder(&entry)
        {
            return Ok(freshen(&spare, permissions(mode) & !self.call.umask())?);
        }
        Ok(self.with_umask(|| rustix::fs::mkdirat(&entry.folder.0, &entry.name, permissions(mode)))?)
    }

    fn remove(&self, at: &PathArgument, flags: AtFlags) -> Result<(), Declined> {
        let entry = self.writable_entry(at)?;
        self.require_split(&[&entry.location])?;
        // `rm -f` of what isn't there is no refusal.
        at_entry(&entry).symlink_metadata()?;
        // An empty folder holds no read-only path, and can come back only as a folder.
        let is_folder = flags.contains(AtFlags::REMOVEDIR) && self.context.read_only.holding(&entry.location).is_none();
        if !is_folder || !self.context.denied_paths.is_empty() {
            self.require_replaceable(&entry.location)?;
        }
        Ok(rustix::fs::unlinkat(entry.folder.0, entry.name, flags)?)
    }

    fn truncate(&self, at: &PathArgument, len: u64) -> Result<(), Declined> {
        let found = self.file(at, true)?;
        if self.openable(&found, true)? != FileType::RegularFile {
            return Err(Declined::NotOurs);
        }
        let is_longer = len > rustix::fs::fstat(&found.file.0)?.st_size as u64;
        if is_longer && self.context.max_file_len.is_some_and(|most| len > most) {
            return Err(Errno::FBIG.into());
        }
        Ok(rustix::fs::ftruncate(
            rustix::fs::open(found.file.handle(), own_flags(OFlags::WRONLY), Mode::empty())?,
            len,
        )?)
    }

    /// The file that `at` leads to, unless it is denied.
    fn file(&self, at: &PathArgument, follow: bool) -> Result<Located, Declined> {
        let file = at.pin(self.call, follow).map_err(|_| Declined::NotOurs)?;
        let location = file.location()?;
        self.refuse_hole(&location)?;
        Ok(Located { file, location })
    }

    /// The kind of the file, if it is one that the supervisor may open for the command.
    fn openable(&self, found: &Located, to_write: bool) -> Result<FileType, Declined> {
        let Located { file, location } = found;
        self.require_split(&[location])?;
        if to_write {
            self.require_changeable(found)?;
        } else if !file.is_at(location)? {
            return Err(Declined::NotOurs);
        }
        let kind = FileType::from_raw_mode(rustix::fs::fstat(&file.0)?.st_mode);
        // A file with no name may have been a denied one. `/proc` shows whoever opens it their own secrets.
        let is_ordinary = matches!(kind, FileType::RegularFile | FileType::Directory | FileType::Fifo)
            && (self.context.denied_paths.is_empty() || file.has_name())
            && rustix::fs::fstatfs(&file.0)?.f_type != rustix::fs::PROC_SUPER_MAGIC;
        if is_ordinary { Ok(kind) } else { Err(Declined::NotOurs) }
    }

    /// The entry that `at` names, if it isn't denied and its folder lies in a write grant.
    fn writable_entry(&self, at: &PathArgument) -> Result<FolderEntry, Declined> {
        let entry = at.entry(self.call).ok_or(Declined::NotOurs)?;
        self.refuse_hole(&entry.location)?;
        self.require_writable(&entry.folder, entry.location.parent().ok_or(Declined::NotOurs)?)?;
        Ok(entry)
    }

    /// The same, if the command may also make, remove or replace it.
    fn entry(&self, at: &PathArgument) -> Result<FolderEntry, Declined> {
        let entry = self.writable_entry(at)?;
        self.require_replaceable(&entry.location)?;
        Ok(entry)
    }

    /// The same, if it also lies in a split grant.
    fn split_entry(&self, at: &PathArgument) -> Result<FolderEntry, Declined> {
        let entry = self.entry(at)?;
        self.require_split(&[&entry.location])?;
        Ok(entry)
    }

    /// Whether something new at `entry` would have no Landlock rule above it.
    fn lacks_rule(&self, entry: &FolderEntry) -> bool {
        entry.location.parent().is_some_and(|folder| self.context.denied_paths.behind(folder).is_some())
    }

    fn refuse_hole(&self, location: &Path) -> io::Result<()> {
        self.context
            .denied_paths
            .holding(location)
            .map_or(Ok(()), |hole| Err(self.context.refuse_denied(location, hole)))
    }

    /// Refuses a name that is read-only, or is on the way to a denied or read-only path.
    fn require_replaceable(&self, location: &Path) -> io::Result<()> {
        let TrapContext { denied_paths, read_only, .. } = self.context;
        if let Some(hole) = denied_paths.behind(location) {
            return Err(self.context.refuse_denied(location, hole));
        }
        let held = read_only.holding(location).or_else(|| read_only.behind(location));
        held.map_or(Ok(()), |held| Err(self.context.refuse_change(location, &held)))
    }

    /// Refuses an entry that is a second name of a read-only file.
    fn require_only_name(&self, entry: &FolderEntry) -> io::Result<()> {
        let file = rustix::fs::statat(&entry.folder.0, &entry.name, AtFlags::SYMLINK_NOFOLLOW)?;
        self.context.require_changeable(&file, &entry.location)
    }

    /// Declines unless `file` is at `location`, in a write grant.
    fn require_writable(&self, file: &Pinned, location: &Path) -> Result<(), Declined> {
        let is_writable = paths::is_within(location, &self.context.writable) && file.is_at(location)?;
        if is_writable { Ok(()) } else { Err(Declined::NotOurs) }
    }

    /// The same, and refuses a read-only file.
    fn require_changeable(&self, Located { file, location }: &Located) -> Result<(), Declined> {
        self.require_writable(file, location)?;
        Ok(self.context.require_changeable(&rustix::fs::fstat(&file.0)?, location)?)
    }

    fn is_split(&self, location: &Path) -> bool {
        paths::is_within(location, &self.context.split)
    }

    /// Declines unless the kernel would refuse the call, because one of `locations` lies in a split grant.
    fn require_split(&self, locations: &[&Path]) -> Result<(), Declined> {
        let is_ours = self.is_stuck_move || locations.iter().any(|location| self.is_split(location));
        if is_ours { Ok(()) } else { Err(Declined::NotOurs) }
    }

    /// Does `work` with the caller's umask. That belongs to the whole supervisor, whose other threads make no file.
    fn with_umask<T>(&self, work: impl FnOnce() -> T) -> T {
        let own = rustix::process::umask(self.call.umask());
        let result = work();
        rustix::process::umask(own);
        result
    }
}

/// A path that leads to `entry`, in the very folder that was checked.
fn at_entry(entry: &FolderEntry) -> PathBuf {
    entry.folder.handle().join(&entry.name)
}

/// Makes a socket's file, with `bind`, at the entry that `at` names, if the kernel would refuse the command and its
/// grants don't. `bind` is given the folder.
pub fn make_socket_file(
    call: &Call,
    context: &TrapContext,
    at: &PathArgument,
    bind: impl FnOnce(&Pinned) -> io::Result<()>,
) -> Option<io::Result<()>> {
    let delegate = Delegate { call, context, is_stuck_move: false };
    let made = as_command(context, || {
        let entry = delegate.split_entry(at)?;
        Ok(bind(&entry.folder)?)
    });
    match made {
        Ok(()) => Some(Ok(())),
        Err(Declined::Failed(error)) => Some(Err(error)),
        Err(_) => None,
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
