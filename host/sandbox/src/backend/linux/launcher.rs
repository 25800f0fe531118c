//! The thread that starts confined commands. It loads the seccomp filter on itself, once, and each
//! command inherits it: the kernel takes longer to compile a filter than to start a process.

use std::io;
use std::os::fd::{FromRawFd, OwnedFd};
use std::sync::mpsc;

use rustix::process::Pid;
use rustix::thread::CapabilitySet;

use super::calls::Dispatcher;
use super::errors::{OPT_OUT, checked, refused_by_kernel};
use super::filter::{self, FilterSpec};
use super::seccomp::listener::Listener;
use super::spawn::{Restrictions, block_signals, spawn};
use crate::backend::launch::Launch;
use crate::backend::unavailable;

const GONE: &str = "the thread that starts commands has ended";

/// A handle on the filtered thread. The thread ends when this is dropped.
pub struct Launcher {
    spec: FilterSpec,
    /// Answers the trapped calls of its commands. They come from one command at a time, since a supervisor
    /// takes another only when no process is left.
    pub dispatcher: Dispatcher,
    orders: mpsc::Sender<(Launch, Restrictions)>,
    started: mpsc::Receiver<Result<Pid, String>>,
}

impl Launcher {
    /// Starts the thread, and waits until it has loaded the filter for these settings.
    pub fn start(spec: FilterSpec) -> Result<Launcher, String> {
        if is_barred_by_yama() {
            return Err(format!(
                "kernel.yama.ptrace_scope keeps the sandbox from reading a command's calls, so the command was not run. \
                 Set it to 1 or 0. {OPT_OUT}. {}",
                unavailable::ADVICE
            ));
        }
        let (orders, ordered) = mpsc::channel();
        let (report, started) = mpsc::channel();
        let (hand_over, loaded) = mpsc::channel();
        let work = move || {
            // Otherwise SIGCHLD would wake this thread, only for it to wake the supervisor.
            block_signals(true);
            let listener = load(&filter::program(spec));
            let is_filtered = listener.is_ok();
            if hand_over.send(listener).is_ok() && is_filtered {
                _ = ordered.iter().try_for_each(|(launch, restrictions)| report.send(spawn(launch, &restrictions)));
            }
        };
        let no_thread = |error| format!("can't start a thread: {error}");
        std::thread::Builder::new().spawn(work).map_err(no_thread)?;
        let listener = loaded.recv().map_err(|_| GONE)?.map_err(|error| match error.raw_os_error() {
            Some(libc::EBUSY) => format!(
                "the sandbox can't start inside another that traps system calls, so the command was not run. {OPT_OUT}. {}",
                unavailable::ADVICE
            ),
            _ => refused_by_kernel(&error),
        })?;
        let dispatcher = Dispatcher::start(Listener::new(listener)).map_err(no_thread)?;
        Ok(Launcher { spec, dispatcher, orders, started })
    }

    /// Whether its filter is the one for these settings, so that it can start such a command.
    pub fn filters_for(&self, spec: FilterSpec) -> bool {
        self.spec == spec
    }

    /// Has the thread start a command, and returns that command's process id.
    pub fn launch(&self, launch: Launch, restrictions: Restrictions) -> Result<Pid, String> {
        self.orders.send((launch, restrictions)).map_err(|_| GONE)?;
        self.started.recv().map_err(|_| GONE)?
    }
}

/// Whether calls can be trapped here. A process has one listener at most, and WSL 2 or a container may have taken that.
pub fn can_listen() -> bool {
    let allow =
        libc::sock_filter { code: (libc::BPF_RET | libc::BPF_K) as u16, jt: 0, jf: 0, k: libc::SECCOMP_RET_ALLOW };
    // The filter ends with the thread.
    std::thread::spawn(move || load(&[allow]).is_ok()).join().unwrap_or(false)
}

/// Whether Yama forbids this process to read the memory of its children.
pub fn is_barred_by_yama() -> bool {
    let is_privileged =
        || rustix::thread::capabilities(None).is_ok_and(|own| own.effective.contains(CapabilitySet::SYS_PTRACE));
    match std::fs::read_to_string("/proc/sys/kernel/yama/ptrace_scope").unwrap_or_default().trim() {
        "2" => !is_privileged(),
        scope => scope == "3",
    }
}

/// Filters the calling thread alone, and returns the listener for its trapped calls.
fn load(filter: &[libc::sock_filter]) -> io::Result<OwnedFd> {
    rustix::thread::set_no_new_privs(true)?;
    let program = libc::sock_fprog { len: filter.len() as u16, filter: filter.as_ptr().cast_mut() };
    let install = |flags: libc::c_ulong| {
        let flags = flags | libc::SECCOMP_FILTER_FLAG_NEW_LISTENER;
        // SAFETY: `program` points at `len` instructions, which the kernel only reads. With that
        // flag the result is a new descriptor, which nothing else owns.
        unsafe {
            checked(libc::syscall(libc::SYS_seccomp, libc::SECCOMP_SET_MODE_FILTER, flags, &raw const program))
                .map(|listener| OwnedFd::from_raw_fd(listener))
        }
    };
    // From Linux 5.19, a signal can't interrupt a call that the supervisor has begun to answer.
    match install(libc::SECCOMP_FILTER_FLAG_WAIT_KILLABLE_RECV) {
        Err(error) if error.raw_os_error() == Some(libc::EINVAL) => install(0),
        installed => installed,
    }
}
