//! Waiting for descriptors, and for signals as bytes on one.

use std::io::{self, Read};
use std::os::fd::{AsFd, BorrowedFd, IntoRawFd};
use std::os::unix::net::UnixStream;
use std::sync::atomic::{AtomicI32, Ordering};
use std::time::Duration;

use rustix::event::{PollFd, PollFlags, Timespec};

static SENDER: AtomicI32 = AtomicI32::new(-1);

pub struct Wakeup(UnixStream);

extern "C" fn forward(signal: libc::c_int) {
    let byte = signal as u8;
    // SAFETY: `write` is async-signal-safe, and SENDER is never closed. It fails, and so sets
    // errno, only when wakeups are already pending.
    unsafe { libc::write(SENDER.load(Ordering::Relaxed), (&raw const byte).cast(), 1) };
}

impl Wakeup {
    pub fn install() -> io::Result<Wakeup> {
        let (receiver, sender) = UnixStream::pair()?;
        receiver.set_nonblocking(true)?;
        sender.set_nonblocking(true)?;
        SENDER.store(sender.into_raw_fd(), Ordering::Relaxed);
        for signal in [libc::SIGCHLD, libc::SIGTERM, libc::SIGINT, libc::SIGHUP] {
            // SAFETY: the handler only writes one byte.
            unsafe { libc::signal(signal, forward as *const () as libc::sighandler_t) };
        }
        Ok(Wakeup(receiver))
    }

    /// Consumes pending signals, and says whether one of them asks the supervisor to end.
    pub fn asks_to_end(&self) -> bool {
        let mut signals = [0; 256];
        let count = (&self.0).read(&mut signals).unwrap_or(0);
        signals[..count].iter().any(|&signal| i32::from(signal) != libc::SIGCHLD)
    }
}

impl AsFd for Wakeup {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.0.as_fd()
    }
}

/// Which of the descriptors are readable or closed.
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
