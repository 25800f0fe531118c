//! Which system calls a confined command may make, by their scalar arguments.

use std::collections::BTreeMap;

use libc::{EACCES, ENOSYS, ENOTTY, EPERM, c_long, sock_filter};

use super::bpf::FilterAction::{Allow, Fail, Trap};
use super::bpf::{self, ArgumentCheck, FilterAction, SyscallRule};
use super::{metadata, signals, syscalls};

/// The flags with which `clone` makes a new namespace.
const NAMESPACES: i32 = libc::CLONE_NEWNS
    | libc::CLONE_NEWCGROUP
    | libc::CLONE_NEWUTS
    | libc::CLONE_NEWIPC
    | libc::CLONE_NEWUSER
    | libc::CLONE_NEWPID
    | libc::CLONE_NEWNET;

fn masked(argument: u32, mask: i32, value: i32) -> ArgumentCheck {
    ArgumentCheck { argument, mask: mask as u32, value: value as u32 }
}

fn equals(argument: u32, value: i32) -> ArgumentCheck {
    masked(argument, -1, value)
}

fn when(check: ArgumentCheck, action: FilterAction, otherwise: FilterAction) -> SyscallRule {
    SyscallRule { cases: vec![(vec![check], action)], otherwise }
}

/// The rule for each call number. A later rule for a number replaces an earlier one.
struct SyscallTable(BTreeMap<u32, SyscallRule>);

impl SyscallTable {
    fn set(&mut self, numbers: &[c_long], rule: impl Into<SyscallRule>) {
        let rule = rule.into();
        self.0.extend(numbers.iter().map(|&number| (number as u32, rule.clone())));
    }
}

/// Builds the seccomp filter. It covers what Landlock version `abi` doesn't, and is looser about sockets if the
/// whole network is granted.
pub fn program(abi: u32, open_network: bool) -> Vec<sock_filter> {
    let mut table = SyscallTable(BTreeMap::new());
    table.set(syscalls::HARMLESS, Allow);
    table.set(syscalls::HARMLESS_HERE, Allow);
    table.set(metadata::CALLS, Trap);
    table.set(&[libc::SYS_ioctl], ioctls());
    // CLONE_PARENT would still be a child of the supervisor, so only namespaces are refused.
    table.set(&[libc::SYS_clone], when(masked(0, NAMESPACES, 0), Allow, Fail(EPERM)));
    // With a listener of its own, a command could answer its own trapped calls.
    let new_listener = libc::SECCOMP_FILTER_FLAG_NEW_LISTENER as i32;
    table.set(&[libc::SYS_seccomp], when(masked(1, new_listener, 0), Allow, Fail(libc::EBUSY)));
    restrict_sockets(&mut table, open_network);
    restrict_other_processes(&mut table, abi);
    if abi < 3 {
        restrict_truncation(&mut table);
    }
    bpf::compile(&table.0)
}

/// Allows only the kinds of socket that can be checked, and traps the calls that give one an address.
fn restrict_sockets(table: &mut SyscallTable, open_network: bool) {
    let kind = |family, kind| vec![equals(0, family), masked(1, 0xf, kind)];
    // A Unix datagram socket names its peer in each message, out of a filter's sight.
    let unix = |action| [libc::SOCK_STREAM, libc::SOCK_SEQPACKET].map(|each| (kind(libc::AF_UNIX, each), action));
    let mut cases = unix(Trap).to_vec();
    cases.push((vec![equals(0, libc::AF_NETLINK), equals(2, libc::NETLINK_ROUTE)], Allow));
    for family in [libc::AF_INET, libc::AF_INET6] {
        if open_network {
            cases.push((vec![equals(0, family)], Allow));
        } else {
            for protocol in [0, libc::IPPROTO_TCP] {
                cases.push(([kind(family, libc::SOCK_STREAM), vec![equals(2, protocol)]].concat(), Allow));
            }
        }
    }
    table.set(&[libc::SYS_socket], SyscallRule { cases, otherwise: Fail(EACCES) });
    table.set(&[libc::SYS_socketpair], SyscallRule { cases: unix(Allow).to_vec(), otherwise: Fail(EACCES) });
    table.set(&[libc::SYS_connect, libc::SYS_bind], Trap);
    table.set(&[libc::SYS_listen], if open_network { Allow } else { Trap });
    // Fast Open connects without `connect`.
    for (number, flags) in [(libc::SYS_sendto, 3), (libc::SYS_sendmsg, 2), (libc::SYS_sendmmsg, 3)] {
        table.set(&[number], when(masked(flags, libc::MSG_FASTOPEN, 0), Allow, Fail(libc::EOPNOTSUPP)));
    }
}

/// Traps or refuses the calls that act on another process.
fn restrict_other_processes(table: &mut SyscallTable, abi: u32) {
    let about_one_process = [
        libc::SYS_prlimit64,
        libc::SYS_sched_setaffinity,
        libc::SYS_sched_setparam,
        libc::SYS_sched_setscheduler,
        libc::SYS_sched_setattr,
    ];
    table.set(&about_one_process, when(equals(0, 0), Allow, Trap));
    let (priority_of_process, io_priority_of_process) = (0, 1);
    table.set(&[libc::SYS_setpriority], when(equals(0, priority_of_process), Trap, Fail(EPERM)));
    table.set(&[libc::SYS_ioprio_set], when(equals(0, io_priority_of_process), Trap, Fail(EPERM)));
    if abi < 6 {
        const F_SETOWN_EX: i32 = 15;
        table.set(signals::SENDING, Trap);
        table.set(&[libc::SYS_pidfd_send_signal], Fail(ENOSYS));
        // A file's owner gets its I/O signals.
        let cases = [libc::F_SETOWN, F_SETOWN_EX].map(|command| (vec![equals(1, command)], Fail(EPERM)));
        table.set(&[libc::SYS_fcntl], SyscallRule { cases: cases.to_vec(), otherwise: Allow });
    }
}

/// Refuses to truncate a file by its path, or by opening it for reading. Landlock governs those only from ABI
/// 3.
fn restrict_truncation(table: &mut SyscallTable) {
    let opening = |flags| {
        let without_write = [libc::O_RDONLY, libc::O_ACCMODE]
            .map(|mode| (vec![masked(flags, libc::O_TRUNC | libc::O_ACCMODE, libc::O_TRUNC | mode)], Fail(EACCES)));
        SyscallRule { cases: without_write.to_vec(), otherwise: Allow }
    };
    table.set(&[libc::SYS_truncate], Fail(EACCES));
    table.set(&[libc::SYS_openat2], Fail(ENOSYS));
    table.set(&[libc::SYS_openat], opening(2));
    #[cfg(target_arch = "x86_64")]
    table.set(&[libc::SYS_open], opening(1));
}

/// The rule for `ioctl`: it allows those for terminals, sockets and cloning a file. The rest are refused
/// because some can change a file that is open only for reading.
fn ioctls() -> SyscallRule {
    let (inject_input, console, set_owner, set_group) = (0x5412, 0x541c, 0x8901, 0x8902);
    let (clone, clone_range, get_flags, extents) = (0x4004_9409, 0x4020_940d, 0x8008_6601_u32, 0xc020_660b_u32);
    let refused = [inject_input, console, set_owner, set_group].map(|request| (vec![equals(1, request)], Fail(EPERM)));
    let families = [0x5400, 0x8900].map(|family| (vec![masked(1, 0xff00, family)], Allow));
    let single = [clone, clone_range, get_flags, extents].map(|request| (vec![equals(1, request as i32)], Allow));
    SyscallRule { cases: [&refused[..], &families, &single].concat(), otherwise: Fail(ENOTTY) }
}
