//! Waits for descriptors and signals together.

use std::io::{self, Read};
use std::os::fd::{AsFd, BorrowedFd};
use std::os::unix::net::UnixStream;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use rustix::event::{PollFd, PollFlags, Timespec};
use signal_hook::consts::{SIGCHLD, SIGHUP, SIGINT, SIGTERM};

const ENDING: [libc::c_int; 3] = [SIGTERM, SIGINT, SIGHUP];

/// A descriptor that becomes readable when a child ends or the supervisor is asked to end, so that
/// one `poll` waits for signals and for input.
pub struct Wakeup {
    receiver: UnixStream,
    is_asked_to_end: Arc<AtomicBool>,
}

impl Wakeup {
    /// Installs the signal handlers, which stay for the life of the process.
    pub fn install() -> io::Result<Wakeup> {
        let (receiver, sender) = UnixStream::pair()?;
        receiver.set_nonblocking(true)?;
        let is_asked_to_end = Arc::new(AtomicBool::new(false));
        // A signal's actions run in the order in which they were registered, so the flag is set
        // by the time its byte can be read.
        for signal in ENDING {
            signal_hook::flag::register(signal, is_asked_to_end.clone())?;
            signal_hook::low_level::pipe::register(signal, sender.try_clone()?)?;
        }
        signal_hook::low_level::pipe::register(SIGCHLD, sender)?;
        Ok(Wakeup { receiver, is_asked_to_end })
    }

    /// Consumes pending signals, and says whether one of them asks the supervisor to end.
    pub fn asks_to_end(&self) -> bool {
        _ = (&self.receiver).read(&mut [0; 256]);
        self.is_asked_to_end.swap(false, Ordering::SeqCst)
    }
}

impl AsFd for Wakeup {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.receiver.as_fd()
    }
}

/// Waits until one of `sources` is readable or closed, a signal arrives or `timeout` passes, and says which are
/// ready. A source that is `None` never is.
pub fn wait<const N: usize>(sources: [Option<BorrowedFd<'_>>; N], timeout: Option<Duration>) -> io::Result<[bool; N]> {
    let mut polled: Vec<PollFd> = sources.iter().flatten().map(|fd| PollFd::new(fd, PollFlags::IN)).collect();
    let timeout = timeout.and_then(|timeout| Timespec::try_from(timeout).ok());
    match rustix::event::poll(&mut polled, timeout.as_ref()) {
        Ok(_) | Err(rustix::io::Errno::INTR) => {}
        Err(error) => return Err(error.into()),
    }
    let mut ready = polled.iter().map(|fd| !fd.revents().is_empty());
    Ok(sources.map(|source| source.is_some() && ready.next().unwrap_or(false)))
}
