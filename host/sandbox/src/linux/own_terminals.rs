//! The terminals that a command makes for itself.
//!
//! A grant of `/dev/pts` would open the user's other terminals too. So the supervisor opens each new master for the
//! command, and after that the one terminal that belongs to it.

use std::collections::BTreeMap;
use std::io;
use std::os::fd::{AsRawFd, FromRawFd, OwnedFd};
use std::path::Path;

use rustix::fs::{Mode, OFlags};
use rustix::io::Errno;

use super::errors::checked;
use super::file_call::FileCall;
use super::listener::{Call, CallResponse};
use super::pinned::Pinned;
use super::proc_fields::ProcFields;

/// `TIOCGPTPEER`, which opens the terminal of a master.
pub const OPEN_PEER: i32 = 0x5441;

/// One command's terminals, by their numbers.
///
/// Each is held by its file and not by its name. That doesn't keep it open, and once the command has closed it, it
/// can't lead to the next terminal with the same number.
#[derive(Default)]
pub struct OwnTerminals(BTreeMap<u64, Pinned>);

impl OwnTerminals {
    /// Makes the call if it opens a new master, or one of the command's terminals.
    pub fn answer(&mut self, request: &FileCall) -> Option<io::Result<CallResponse>> {
        let FileCall::Open(at, flags, _) = request else { return None };
        if ["/dev/ptmx", "/dev/pts/ptmx"].map(Path::new).contains(&at.path.as_path()) {
            return Some(self.open_master(*flags));
        }
        let number = at.path.strip_prefix("/dev/pts").ok()?.to_str()?.parse().ok()?;
        Some(open(&self.get(number)?.handle(), *flags))
    }

    /// Answers the ioctl [`OPEN_PEER`].
    pub fn open_peer(&self, call: &Call) -> io::Result<CallResponse> {
        let number = call.describe(&format!("fdinfo/{}", call.args[0] as i32)).number("tty-index", 10);
        match number.and_then(|number| self.get(number)) {
            Some(terminal) => open(&terminal.handle(), OFlags::from_bits_retain(call.args[2] as u32)),
            None => Ok(CallResponse::Continue),
        }
    }

    fn get(&self, number: u64) -> Option<&Pinned> {
        self.0.get(&number).filter(|terminal| terminal.has_name())
    }

    fn open_master(&mut self, flags: OFlags) -> io::Result<CallResponse> {
        let master = open_device("/dev/ptmx".as_ref(), flags)?;
        let info = format!("/proc/self/fdinfo/{}", master.as_raw_fd());
        let number = ProcFields::read(info.as_ref()).number("tty-index", 10).ok_or(Errno::NOTTY)?;
        // SAFETY: this request takes its flags by value, and returns a new descriptor that nothing else owns.
        let terminal = unsafe {
            let opened = libc::ioctl(master.as_raw_fd(), OPEN_PEER as _, libc::O_PATH | libc::O_CLOEXEC);
            OwnedFd::from_raw_fd(checked(opened.into())?)
        };
        self.0.retain(|_, terminal| terminal.has_name());
        self.0.insert(number, Pinned(terminal));
        Ok(CallResponse::Descriptor { fd: master, close_on_exec: flags.contains(OFlags::CLOEXEC) })
    }
}

fn open(path: &Path, flags: OFlags) -> io::Result<CallResponse> {
    Ok(CallResponse::Descriptor { fd: open_device(path, flags)?, close_on_exec: flags.contains(OFlags::CLOEXEC) })
}

/// Opens a terminal. Without `O_NOCTTY` it would become the supervisor's own.
fn open_device(path: &Path, flags: OFlags) -> io::Result<OwnedFd> {
    let flags = flags & (OFlags::RWMODE | OFlags::NONBLOCK) | OFlags::NOCTTY | OFlags::CLOEXEC;
    Ok(rustix::fs::open(path, flags, Mode::empty())?)
}
