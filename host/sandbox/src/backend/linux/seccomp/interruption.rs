//! Lets a signal interrupt a trapped call that blocks, as it would the kernel's own.
//!
//! Once the supervisor has received a call, only a fatal signal wakes its caller. That is right for the calls that
//! never block. For the others, the supervisor has to notice the signal.

use std::io;
use std::mem::MaybeUninit;
use std::os::unix::thread::JoinHandleExt;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::Duration;

use libc::{EINTR, c_int};

use super::listener::Call;

/// How often a blocked caller is looked at.
const INTERVAL: Duration = Duration::from_millis(20);
/// The kernel's own error for an interrupted call. On the way to the signal's handler it becomes `EINTR`, or a new
/// try if the handler has `SA_RESTART`.
const ERESTARTSYS: i32 = 512;
/// The signal that interrupts the supervisor's own call. It is ignored by default, so a handler changes nothing else.
const NUDGE: c_int = libc::SIGURG;

/// Does `work`, which makes one blocking system call for `call`, on another thread. If a signal comes for the caller,
/// that system call is interrupted too, so the kernel leaves behind just what it would for the caller's own.
pub fn interruptibly<T: Send + 'static>(
    call: &Call,
    work: impl Fn() -> io::Result<T> + Send + 'static,
) -> io::Result<T> {
    let (finish, finished) = mpsc::channel();
    let is_called_off = Arc::new(AtomicBool::new(false));
    let must_end = is_called_off.clone();
    let worker = std::thread::Builder::new().spawn(move || {
        heed_nudges();
        let counts = |result: &io::Result<T>| !is_interruption(result) || must_end.load(SeqCst);
        _ = finish.send(std::iter::repeat_with(work).find(counts));
    })?;
    let mut error = None;
    let mut shared_before = 0;
    loop {
        match finished.recv_timeout(INTERVAL) {
            Ok(Some(result)) if !is_interruption(&result) => return result,
            Err(RecvTimeoutError::Timeout) => error = error.or_else(|| interruption_of(call, &mut shared_before)),
            _ => return Err(io::Error::from_raw_os_error(error.unwrap_or(EINTR))),
        }
        // It is sent again each time, since it may arrive just before the call begins.
        if error.is_some() {
            is_called_off.store(true, SeqCst);
            // SAFETY: `worker` has been neither joined nor detached, so its id is still its own.
            unsafe { libc::pthread_kill(worker.as_pthread_t() as _, NUDGE) };
        }
    }
}

fn is_interruption<T>(result: &io::Result<T>) -> bool {
    result.as_ref().is_err_and(|error| error.raw_os_error() == Some(EINTR))
}

/// The error with which `call` must end, if a signal waits for its caller. `shared_before` holds the signals that
/// waited for any of the caller's threads at the last look.
fn interruption_of(call: &Call, shared_before: &mut u64) -> Option<i32> {
    if !call.is_pending() {
        return Some(EINTR);
    }
    let status = call.describe("status");
    let signals = |key| status.number(key, 16).unwrap_or(0);
    let [own, shared] = ["SigPnd", "ShdPnd"].map(|key| signals(key) & !signals("SigBlk"));
    // The program would see ERESTARTSYS itself if another of its threads took the signal.
    if own != 0 || (shared != 0 && status.number("Threads", 10) == Some(1)) {
        return Some(ERESTARTSYS);
    }
    // No other thread has taken it, so it waits for this one.
    (shared & std::mem::replace(shared_before, shared) != 0).then_some(EINTR)
}

/// Makes [`NUDGE`] interrupt this thread's system calls.
fn heed_nudges() {
    extern "C" fn do_nothing(_: c_int) {}
    // SAFETY: all zeroes are a valid action, with no `SA_RESTART`. Its handler does nothing, and the set is filled in
    // before it is read.
    unsafe {
        let mut action: libc::sigaction = std::mem::zeroed();
        action.sa_sigaction = do_nothing as extern "C" fn(c_int) as usize;
        libc::sigaction(NUDGE, &action, std::ptr::null_mut());
        let mut signals = MaybeUninit::uninit();
        libc::sigemptyset(signals.as_mut_ptr());
        libc::sigaddset(signals.as_mut_ptr(), NUDGE);
        libc::pthread_sigmask(libc::SIG_UNBLOCK, signals.as_ptr(), std::ptr::null_mut());
    }
}
