//! Keeps signals, limits and priorities inside a command's own process tree.

use std::io;

use libc::c_long;
use rustix::io::Errno;

use super::listener::{Call, Reply};
use crate::tree::{self, Process};

/// Trapped only before Landlock ABI 6, which scopes signals itself.
pub const SENDING: &[c_long] = CALLS.split_at(5).0;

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

/// The target is a scalar, which the command can't change after the check.
pub fn check_target(call: &Call) -> io::Result<Reply> {
    let names_kind_first = [libc::SYS_setpriority, libc::SYS_ioprio_set].contains(&call.number);
    let is_own = match call.args[usize::from(names_kind_first)] as i32 {
        // The caller, or its group, which lies in the command's own session.
        0 => true,
        -1 => false,
        group @ ..0 => tree::descendants().find(|process| -process.group == group).ok_or(Errno::SRCH).map(|_| true)?,
        id => Process::find(id).ok_or(Errno::SRCH)?.is_descendant(),
    };
    if is_own { Ok(Reply::Continue) } else { Err(Errno::PERM.into()) }
}
