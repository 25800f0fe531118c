//! The terminals that a command makes for itself.
//!
//! A grant of `/dev/pts` would open the user's other terminals too. So the supervisor opens each new master for the
//! command, and after that the one terminal that belongs to it.
//!
//! Only opens for both reading and writing are trapped. So that a shell's `< /dev/pts/N` works too, as `expect` needs,
//! the first terminals are made beforehand, and have a Landlock rule.

use std::collections::BTreeMap;
use std::io;
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, FromRawFd, OwnedFd};
use std::path::Path;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};

use rustix::fs::{Mode, OFlags};
use rustix::io::Errno;

use super::errors::checked;
use super::seccomp::file_call::FileCall;
use super::seccomp::listener::{Call, CallResponse};
use super::seccomp::pinned::Pinned;
use super::seccomp::proc_fields::ProcFields;
use crate::lock::lock;

/// `TIOCGPTPEER`, which opens the terminal of a master.
pub const OPEN_PEER: i32 = 0x5441;

/// How many of a command's terminals have a rule.
const RULED: usize = 2;

struct FreshTerminal {
    master: OwnedFd,
    number: u64,
    terminal: Pinned,
}

impl FreshTerminal {
    fn open() -> io::Result<FreshTerminal> {
        let master = open_device("/dev/ptmx".as_ref(), OFlags::RDWR)?;
        let info = format!("/proc/self/fdinfo/{}", master.as_raw_fd());
        let number = ProcFields::read(info.as_ref()).number("tty-index", 10).ok_or(Errno::NOTTY)?;
        // SAFETY: this request takes its flags by value, and returns a new descriptor that nothing else owns.
        let terminal = unsafe {
            let opened = libc::ioctl(master.as_raw_fd(), OPEN_PEER as _, libc::O_PATH | libc::O_CLOEXEC);
            OwnedFd::from_raw_fd(checked(opened.into())?)
        };
        Ok(FreshTerminal { master, number, terminal: Pinned(terminal) })
    }
}

/// The terminals that are made before a command starts. Clones share them, and those that one command leaves serve the
/// next. Each is locked until a command has its master.
#[derive(Clone, Default)]
pub struct SpareTerminals {
    fresh: Arc<Mutex<Vec<FreshTerminal>>>,
    is_used: Arc<AtomicBool>,
}

impl SpareTerminals {
    /// Whether a command has taken one since the last call. It could have passed that on, so its rule must not serve
    /// the next command.
    pub fn were_used(&self) -> bool {
        self.is_used.swap(false, Ordering::SeqCst)
    }

    /// Replaces those that have been taken, as far as the system allows, and has `allow` give each its rule.
    pub fn prepare(&self, mut allow: impl FnMut(BorrowedFd<'_>) -> io::Result<()>) -> io::Result<()> {
        let mut preallocated = lock(&self.fresh);
        let missing = preallocated.len()..RULED;
        preallocated.extend(missing.map_while(|_| FreshTerminal::open().ok()));
        preallocated.iter().try_for_each(|spare| allow(spare.terminal.0.as_fd()))
    }
}

pub struct OwnTerminals {
    preallocated: SpareTerminals,
    /// Each by its number, and whether it has a rule. It is held by its file and not by its name. That doesn't keep it
    /// open, and once the command has closed it, it can't lead to the next terminal with the same number.
    taken: BTreeMap<u64, (Pinned, bool)>,
}

impl OwnTerminals {
    /// Starts with none. The first ones come from `preallocated`.
    pub fn new(preallocated: SpareTerminals) -> OwnTerminals {
        OwnTerminals { preallocated, taken: BTreeMap::new() }
    }

    /// Answers the call if it opens a new master, or one of the command's terminals.
    pub fn answer(&mut self, request: &FileCall) -> Option<io::Result<CallResponse>> {
        let FileCall::Open(at, flags, _) = request else { return None };
        if ["/dev/ptmx", "/dev/pts/ptmx"].map(Path::new).contains(&at.path.as_path()) {
            return flags.contains(OFlags::RDWR).then(|| self.open_master(*flags));
        }
        match self.get(at.path.strip_prefix("/dev/pts").ok()?.to_str()?.parse().ok()?)? {
            (_, true) => Some(Ok(CallResponse::Continue)),
            (terminal, false) => flags.contains(OFlags::RDWR).then(|| open(&terminal.handle(), *flags)),
        }
    }

    pub fn open_peer(&self, call: &Call) -> io::Result<CallResponse> {
        let number = call.describe(&format!("fdinfo/{}", call.args[0] as i32)).number("tty-index", 10);
        match number.and_then(|number| self.get(number)) {
            Some((terminal, false)) => open(&terminal.handle(), OFlags::from_bits_retain(call.args[2] as u32)),
            _ => Ok(CallResponse::Continue),
        }
    }

    fn get(&self, number: u64) -> Option<&(Pinned, bool)> {
        self.taken.get(&number).filter(|(terminal, _)| terminal.has_name())
    }

    fn open_master(&mut self, flags: OFlags) -> io::Result<CallResponse> {
        let spare = lock(&self.preallocated.fresh).pop();
        self.preallocated.is_used.store(true, Ordering::SeqCst);
        let has_rule = spare.is_some();
        let FreshTerminal { master, number, terminal } = spare.map_or_else(FreshTerminal::open, Ok)?;
        rustix::io::ioctl_fionbio(&master, flags.contains(OFlags::NONBLOCK))?;
        self.taken.retain(|_, (terminal, _)| terminal.has_name());
        self.taken.insert(number, (terminal, has_rule));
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
