//! Receives a command's trapped system calls, reads their arguments, and replies.

use std::ffi::OsString;
use std::fs::File;
use std::io;
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, OwnedFd};
use std::os::unix::ffi::OsStringExt;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use rustix::event::{PollFd, PollFlags};
use rustix::fs::{FileType, Mode, OFlags, ResolveFlags};
use rustix::io::Errno;

use super::pinned::Pinned;
use super::proc_fields::ProcFields;
use crate::backend::linux::errors::checked;

/// The paths that mean something else to each process, and what they stand for in its folder under `/proc`.
const OWN_FOLDERS: [(&str, &str); 6] = [
    ("/proc/self", ""),
    ("/proc/thread-self", ""),
    ("/dev/fd", "fd"),
    ("/dev/stdin", "fd/0"),
    ("/dev/stdout", "fd/1"),
    ("/dev/stderr", "fd/2"),
];

// The listener's ioctls: `SECCOMP_IOCTL_NOTIF_RECV`, `_SEND`, `_ID_VALID`, `_ADDFD` and `_SET_FLAGS`.
const RECEIVE: u32 = 0xc050_2100;
const SEND: u32 = 0xc018_2101;
const IS_PENDING: u32 = 0x4008_2102;
const ADD_FD: u32 = 0x4018_2103;
const SET_FLAGS: u32 = 0x4008_2104;
/// `SECCOMP_USER_NOTIF_FD_SYNC_WAKE_UP`: a caller hands its processor straight to the supervisor, and back.
const SYNC_WAKE_UP: usize = 1;

/// A seccomp listener: the descriptor on which the kernel reports trapped calls.
pub struct Listener(OwnedFd);

impl Listener {
    /// Wraps the descriptor that loading a filter returned.
    pub fn new(fd: OwnedFd) -> Self {
        // A signal can interrupt a call until the supervisor has received it, so that wait is kept short. Kernels
        // before 6.6 refuse the flag.
        // SAFETY: this request takes its argument by value.
        _ = unsafe { libc::ioctl(fd.as_raw_fd(), SET_FLAGS as _, SYNC_WAKE_UP) };
        Listener(fd)
    }

    /// Waits for a call. Returns `false` once no process uses the filter.
    fn wait_for_call(&self) -> bool {
        loop {
            let mut polled = [PollFd::new(&self.0, PollFlags::IN)];
            // A poll that a signal interrupts can report an error on the listener, with nothing to receive.
            _ = rustix::event::poll(&mut polled, None);
            if polled[0].revents().intersects(PollFlags::IN | PollFlags::HUP) {
                return polled[0].revents().contains(PollFlags::IN);
            }
        }
    }

    fn request<T>(&self, request: u32, argument: &mut T) -> io::Result<i32> {
        assert_eq!(size_of::<T>(), (request >> 16 & 0x3fff) as usize);
        // SAFETY: the request's number encodes how many bytes the kernel touches, which is the
        // size of `argument`, and each caller passes plain integers.
        checked(unsafe { libc::ioctl(self.0.as_raw_fd(), request as _, std::ptr::from_mut(argument)) }.into())
    }
}

pub enum CallResponse {
    /// The supervisor made the call, and it succeeded.
    Done,
    /// Let the kernel run it. Sound only if no argument that the command can still change matters.
    Continue,
    /// Return this as a new descriptor.
    Descriptor {
        /// The supervisor's descriptor, of which the caller gets a copy.
        fd: OwnedFd,
        close_on_exec: bool,
    },
}

/// A trapped system call. Its caller is blocked until it gets a reply.
pub struct Call {
    listener: Arc<Listener>,
    id: u64,
    pub thread: u32,
    pub number: libc::c_long,
    /// Its arguments. A pointer among them points into the caller's memory, which can still change.
    pub args: [u64; 6],
}

impl Call {
    /// Waits for the next trapped call. `None` once no process uses the filter.
    pub fn receive(listener: &Arc<Listener>) -> Option<Call> {
        while listener.wait_for_call() {
            let data = libc::seccomp_data { nr: 0, arch: 0, instruction_pointer: 0, args: [0; 6] };
            let mut call = libc::seccomp_notif { id: 0, pid: 0, flags: 0, data };
            // This fails if the caller was killed or interrupted first.
            if listener.request(RECEIVE, &mut call).is_ok() {
                let number = call.data.nr.into();
                let args = call.data.args;
                return Some(Call { listener: listener.clone(), id: call.id, thread: call.pid, number, args });
            }
        }
        None
    }

    pub fn is_pending(&self) -> bool {
        self.confirm(()).is_ok()
    }

    /// Lets the caller go on, with this response or this error's `errno`.
    pub fn reply(&self, reply: io::Result<CallResponse>) {
        let (val, error, flags) = match reply {
            Ok(CallResponse::Done) => (0, 0, 0),
            Ok(CallResponse::Continue) => (0, 0, libc::SECCOMP_USER_NOTIF_FLAG_CONTINUE as u32),
            // The supervisor's own descriptor is closed before the caller goes on. Otherwise a file could stay locked,
            // or too busy to run, after the caller has closed it.
            Ok(CallResponse::Descriptor { fd, close_on_exec }) => match self.add_fd(fd.as_fd(), 0, 0, close_on_exec) {
                Ok(number) => (number.into(), 0, 0),
                Err(error) => return self.reply(Err(error)),
            },
            Err(error) if error.kind() == io::ErrorKind::TimedOut => (0, -libc::ETIMEDOUT, 0),
            Err(error) => (0, -error.raw_os_error().unwrap_or(libc::EACCES), 0),
        };
        // This fails only when the caller has gone.
        _ = self.listener.request(SEND, &mut libc::seccomp_notif_resp { id: self.id, val, error, flags });
    }

    /// Puts `socket` in place of the caller's descriptor, with that one's flags.
    pub fn replace_fd(&self, number: i32, socket: BorrowedFd<'_>) -> io::Result<()> {
        let flags = self.describe(&format!("fdinfo/{number}")).number("flags", 8).ok_or(Errno::BADF)? as i32;
        rustix::io::ioctl_fionbio(socket, flags & libc::O_NONBLOCK != 0)?;
        self.add_fd(socket, libc::SECCOMP_ADDFD_FLAG_SETFD as u32, number as u32, flags & libc::O_CLOEXEC != 0)
            .map(drop)
    }

    /// Gives the caller a copy of `fd`, and returns its number there.
    fn add_fd(&self, fd: BorrowedFd<'_>, flags: u32, newfd: u32, close_on_exec: bool) -> io::Result<i32> {
        let newfd_flags = if close_on_exec { libc::O_CLOEXEC as u32 } else { 0 };
        let mut add =
            libc::seccomp_notif_addfd { id: self.id, flags, srcfd: fd.as_raw_fd() as u32, newfd, newfd_flags };
        self.listener.request(ADD_FD, &mut add)
    }

    pub fn proc_path(&self, name: &str) -> PathBuf {
        format!("/proc/{}/{name}", self.thread).into()
    }

    /// Reads a file of `key: value` lines in the caller's folder under `/proc`.
    pub fn describe(&self, name: &str) -> ProcFields {
        ProcFields::read(&self.proc_path(name))
    }

    pub fn socket(&self) -> io::Result<u64> {
        let file = rustix::fs::stat(self.proc_path(&format!("fd/{}", self.args[0] as i32))).map_err(|_| Errno::BADF)?;
        match FileType::from_raw_mode(file.st_mode) {
            FileType::Socket => Ok(file.st_ino),
            _ => Err(Errno::NOTSOCK.into()),
        }
    }

    pub fn umask(&self) -> Mode {
        Mode::from_raw_mode(self.describe("status").number("Umask", 8).unwrap_or(0o077) as u32)
    }

    /// Confirms that what was just opened under `/proc` was the caller's, not a reused id's.
    fn confirm<T>(&self, opened: T) -> io::Result<T> {
        self.listener.request(IS_PENDING, &mut { self.id }).map(|_| opened)
    }

    /// Fills `buffer` from the caller's memory, up to the first page that isn't there. Returns how much it read.
    fn read_memory(&self, address: u64, buffer: &mut [u8]) -> io::Result<usize> {
        let own = libc::iovec { iov_base: buffer.as_mut_ptr().cast(), iov_len: buffer.len() };
        let theirs = libc::iovec { iov_base: address as *mut _, iov_len: buffer.len() };
        // SAFETY: the kernel writes only into `buffer`. The other address is not followed in this process.
        let count = unsafe { libc::process_vm_readv(self.thread as i32, &own, 1, &theirs, 1, 0) };
        // That is the quick way, and some containers refuse it.
        let count = match usize::try_from(count) {
            Ok(count) => count,
            Err(_) => File::open(self.proc_path("mem"))?.read_at(buffer, address).map_err(|_| Errno::FAULT)?,
        };
        self.confirm(count)
    }

    pub fn read_bytes(&self, address: u64, len: usize) -> io::Result<Vec<u8>> {
        let mut bytes = vec![0; len];
        if self.read_memory(address, &mut bytes)? == len { Ok(bytes) } else { Err(Errno::FAULT.into()) }
    }

    pub fn write_bytes(&self, address: u64, bytes: &[u8]) -> io::Result<()> {
        let memory = self.confirm(File::options().write(true).open(self.proc_path("mem"))?)?;
        Ok(memory.write_all_at(bytes, address).map_err(|_| Errno::FAULT)?)
    }

    /// Copies a C string, no longer than a path can be, from the caller's memory.
    pub fn read_text(&self, address: u64) -> io::Result<OsString> {
        let mut bytes = vec![0; libc::PATH_MAX as usize];
        let count = self.read_memory(address, &mut bytes)?;
        let len = bytes[..count].iter().position(|&byte| byte == 0).ok_or(Errno::NAMETOOLONG)?;
        bytes.truncate(len);
        Ok(OsString::from_vec(bytes))
    }

    /// Opens the file that `path` names for the caller, starting at its descriptor `base`, as the `*at` calls
    /// do. An empty path names `base` itself. `follow` says whether a link at the end is followed.
    pub fn pin(&self, base: i32, path: &Path, follow: bool) -> io::Result<Pinned> {
        let flags = OFlags::PATH | OFlags::CLOEXEC;
        let open_base = || {
            let name = if base == libc::AT_FDCWD { "cwd".into() } else { format!("fd/{base}") };
            rustix::fs::open(self.proc_path(&name), flags, Mode::empty()).map_err(|_| Errno::BADF)
        };
        let flags = if follow { flags } else { flags | OFlags::NOFOLLOW };
        // Any other way into `/proc/self` would lead to the supervisor's own descriptors.
        let open_in = |base, path| rustix::fs::openat2(base, path, flags, Mode::empty(), ResolveFlags::NO_MAGICLINKS);
        let in_own_folder = OWN_FOLDERS.iter().find_map(|(alias, inner)| Some((inner, path.strip_prefix(alias).ok()?)));
        let fd = match in_own_folder {
            Some((inner, rest)) => {
                let own: PathBuf = self.proc_path(inner).components().chain(rest.components()).collect();
                rustix::fs::open(own, flags, Mode::empty())?
            }
            None if path.is_absolute() => open_in(rustix::fs::CWD, path)?,
            None if path.as_os_str().is_empty() => open_base()?,
            None => rustix::fs::openat2(open_base()?, path, flags, Mode::empty(), ResolveFlags::NO_MAGICLINKS)?,
        };
        self.confirm(Pinned(fd))
    }
}
