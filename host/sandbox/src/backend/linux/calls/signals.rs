//! Keeps signals, limits and priorities inside a command's own process tree.

use std::io;
use std::os::fd::OwnedFd;
use std::sync::Arc;

use libc::c_long;
use rustix::event::{PollFd, PollFlags, Timespec};
use rustix::io::Errno;
use rustix::process::{Pid, PidfdFlags, Signal};

use crate::backend::linux::context::{TrapContext, in_background};
use crate::backend::linux::seccomp::listener::{Call, CallResponse};
use crate::backend::linux::seccomp::proc_fields::ProcFields;
use crate::backend::process_tree::{self, Process};

const ENDING: [Signal; 4] = [Signal::TERM, Signal::KILL, Signal::INT, Signal::HUP];
/// How long a `kill` waits for its target to go. A stopped process doesn't, until it is continued.
const DYING: Timespec = Timespec { tv_sec: 0, tv_nsec: 250_000_000 };

/// Those of [`CALLS`] that send a signal. They are trapped only before Landlock ABI 6, which scopes signals itself.
pub const SENDING: &[c_long] = CALLS.split_at(5).0;

/// The system calls that [`answer`] answers: those that act on a process given by its id.
pub const CALLS: &[c_long] = &[
    libc::SYS_kill,
    libc::SYS_tkill,
    libc::SYS_tgkill,
    libc::SYS_rt_sigqueueinfo,
    libc::SYS_rt_tgsigqueueinfo,
    libc::SYS_prlimit64,
    libc::SYS_sched_setaffinity,
    libc::SYS_sched_setparam,
    libc::SYS_sched_setscheduler,
    libc::SYS_sched_setattr,
    libc::SYS_setpriority,
    libc::SYS_ioprio_set,
];

pub fn answer(call: Call, context: &Arc<TrapContext>) {
    let checked = check_target(&call);
    let Some((child, signal)) = checked.as_ref().ok().and_then(|_| doomed_child(&call)) else {
        return call.reply(checked);
    };
    let call = Arc::new(call);
    let waiting = call.clone();
    let end = move |_: &TrapContext| {
        let sent = rustix::process::pidfd_send_signal(&child, signal);
        _ = rustix::event::poll(&mut [PollFd::new(&child, PollFlags::IN)], Some(&DYING));
        call.reply(sent.map(|()| CallResponse::Done).map_err(Into::into));
    };
    _ = in_background(context, end).map_err(|_| waiting.reply(checked));
}

/// The child that `call` is about to end with a signal that it doesn't handle, and that signal.
///
/// Its `SIGCHLD` would be likely to interrupt the caller's next trapped call, as in a shell's `kill $a $b`. So the
/// supervisor sends this signal itself, and replies once the child has gone. The child can't tell who sent it.
fn doomed_child(call: &Call) -> Option<(OwnedFd, Signal)> {
    let id = Some(call.args[0] as i32).filter(|id| *id > 0 && call.number == libc::SYS_kill)?;
    let signal = ENDING.into_iter().find(|signal| signal.as_raw() == call.args[1] as i32)?;
    // This comes first: if the id is reused afterwards, the descriptor leads to no process.
    let child = rustix::process::pidfd_open(Pid::from_raw(id)?, PidfdFlags::empty()).ok()?;
    let status = ProcFields::read(format!("/proc/{id}/status").as_ref());
    let is_unhandled = |key| status.number(key, 16).is_some_and(|set| set >> (signal.as_raw() - 1) & 1 == 0);
    let is_child = status.number("PPid", 10)? == call.describe("status").number("Tgid", 10)?;
    (is_child && ["SigBlk", "SigIgn", "SigCgt"].into_iter().all(is_unhandled) && call.is_pending())
        .then_some((child, signal))
}

/// Lets `call` go on if its target is one of the command's own processes. Leaving it to the kernel is safe
/// because the target is a number, which the command can't change after the check.
fn check_target(call: &Call) -> io::Result<CallResponse> {
    let names_kind_first = [libc::SYS_setpriority, libc::SYS_ioprio_set].contains(&call.number);
    let is_own = match call.args[usize::from(names_kind_first)] as i32 {
        // The caller, or its group, which lies in the command's own session.
        0 => true,
        // Every process that the caller may signal.
        -1 => false,
        // A negative number names a process group. One with no member of ours looks as if it didn't exist.
        group @ ..0 if process_tree::descendants().any(|process| -process.group == group) => true,
        ..0 => return Err(Errno::SRCH.into()),
        id => Process::find(id).ok_or(Errno::SRCH)?.is_descendant(),
    };
    if is_own { Ok(CallResponse::Continue) } else { Err(Errno::PERM.into()) }
}
