//! Keeps signals, limits and priorities inside a command's own process tree.

use std::io;

use libc::c_long;
use rustix::io::Errno;

use super::listener::{Call, CallResponse};
use crate::tree::{self, Process};

/// Those of [`CALLS`] that send a signal. They are trapped only before Landlock ABI 6, which scopes signals
/// itself.
pub const SENDING: &[c_long] = CALLS.split_at(5).0;

/// The system calls that [`check_target`] answers: those that act on a process given by its id.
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

/// Lets `call` go on if its target is one of the command's own processes. Leaving it to the kernel is safe
/// because the target is a number, which the command can't change after the check.
pub fn check_target(call: &Call) -> io::Result<CallResponse> {
    let names_kind_first = [libc::SYS_setpriority, libc::SYS_ioprio_set].contains(&call.number);
    let is_own = match call.args[usize::from(names_kind_first)] as i32 {
        // The caller, or its group, which lies in the command's own session.
        0 => true,
        // Every process that the caller may signal.
        -1 => false,
        // A negative number names a process group. One with no member of ours looks as if it didn't exist.
        group @ ..0 if tree::descendants().any(|process| -process.group == group) => true,
        ..0 => return Err(Errno::SRCH.into()),
        id => Process::find(id).ok_or(Errno::SRCH)?.is_descendant(),
    };
    if is_own { Ok(CallResponse::Continue) } else { Err(Errno::PERM.into()) }
}
