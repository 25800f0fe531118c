//! Lets a signal interrupt a trapped call that blocks, as it would the kernel's own.
//!
//! Once the supervisor has received a call, only a fatal signal wakes its caller. That is right for the calls that
//! never block. For the others, the supervisor has to notice the signal.

use std::io;
use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::Duration;

use super::listener::Call;

/// How often a blocked caller is looked at.
const INTERVAL: Duration = Duration::from_millis(20);
/// The kernel's own error for an interrupted call. On the way to the signal's handler it becomes `EINTR`, or a new
/// try if the handler has `SA_RESTART`.
const ERESTARTSYS: i32 = 512;

/// Does `work` for `call` on another thread, and returns its result, or the error of an interrupted call if a signal
/// comes for the caller first. The work then goes on, as an interrupted `connect` does.
pub fn interruptibly<T: Send + 'static>(
    call: &Call,
    work: impl FnOnce() -> io::Result<T> + Send + 'static,
) -> io::Result<T> {
    let (finish, finished) = mpsc::channel();
    std::thread::Builder::new().spawn(move || _ = finish.send(work()))?;
    let mut shared_before = 0;
    loop {
        match finished.recv_timeout(INTERVAL) {
            Ok(result) => return result,
            Err(RecvTimeoutError::Timeout) if call.is_pending() => {}
            Err(_) => return Err(io::Error::from_raw_os_error(libc::EINTR)),
        }
        let status = call.describe("status");
        let signals = |key| status.number(key, 16).unwrap_or(0);
        let [own, shared] = ["SigPnd", "ShdPnd"].map(|key| signals(key) & !signals("SigBlk"));
        // The program would see ERESTARTSYS itself if another of its threads took the signal.
        if own != 0 || (shared != 0 && status.number("Threads", 10) == Some(1)) {
            return Err(io::Error::from_raw_os_error(ERESTARTSYS));
        }
        // No other thread has taken it, so it waits for this one.
        if shared & shared_before != 0 {
            return Err(io::Error::from_raw_os_error(libc::EINTR));
        }
        shared_before = shared;
    }
}
