//! Which system calls a confined command may make, by their scalar arguments.

use std::collections::BTreeMap;

use libc::{EACCES, ENOSYS, ENOTTY, EPERM, c_long, sock_filter};

use super::calls::{metadata, signals};
use super::own_terminals;
use super::seccomp::bpf::FilterAction::{Allow, Fail, Trap};
use super::seccomp::bpf::{self, ArgumentCheck, FilterAction, SyscallRule};
use super::seccomp::{file_call, syscalls};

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

#[derive(Clone, Copy, PartialEq)]
pub struct FilterSpec {
    /// The Landlock version in use. The filter covers what that doesn't.
    pub abi: u32,
    pub open_network: bool,
    /// Whether any path is denied.
    pub has_holes: bool,
    pub has_read_only: bool,
    /// Whether nothing is to be refused, and only what a grant could be needed for is trapped.
    pub is_learning: bool,
}

pub fn program(spec: FilterSpec) -> Vec<sock_filter> {
    let FilterSpec { abi, open_network, is_learning, .. } = spec;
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
    // The supervisor can't read the arguments of a process that isn't dumpable, as the key agents ask to be. The
    // request succeeds and does nothing. Landlock still keeps every other command out of its memory.
    let undumpable = vec![equals(0, libc::PR_SET_DUMPABLE), equals(1, 0)];
    table.set(&[libc::SYS_prctl], SyscallRule { cases: vec![(undumpable, Fail(0))], otherwise: Allow });
    restrict_sockets(&mut table, open_network);
    restrict_other_processes(&mut table, abi);
    trap_files(&mut table, spec);
    if is_learning {
        return bpf::compile(&without_refusals(table).0, Allow);
    }
    if abi < 3 {
        restrict_truncation(&mut table);
    }
    bpf::compile(&table.0, Fail(ENOSYS))
}

fn without_refusals(mut table: SyscallTable) -> SyscallTable {
    for rule in table.0.values_mut() {
        let actions = rule.cases.iter_mut().map(|(_, action)| action).chain([&mut rule.otherwise]);
        actions.filter(|action| matches!(action, Fail(1..))).for_each(|action| *action = Allow);
    }
    table.set(signals::CALLS, Allow);
    table.set(file_call::EXECUTING, Trap);
    // These would open files unseen. Programs do without them, as they must in the sandbox.
    table.set(&[libc::SYS_openat2, libc::SYS_io_uring_setup], Fail(ENOSYS));
    table
}

/// Traps the calls that name a file, as far as the supervisor may have to make them.
fn trap_files(table: &mut SyscallTable, spec: FilterSpec) {
    if spec.has_holes || spec.is_learning {
        table.set(file_call::MOVING, Trap);
        table.set(file_call::OTHERS, Trap);
        // Its flags are out of a filter's sight, and programs fall back to `openat`.
        return table.set(&[libc::SYS_openat2], Fail(ENOSYS));
    }
    // A filter can't see a path. But these are the only ways in which a C library uses `/dev/shm` and opens a terminal,
    // and they leave out nearly all other opens.
    let opening = |flags: u32, base: &[ArgumentCheck]| {
        let not_followed = libc::O_NOFOLLOW | libc::O_CLOEXEC;
        let ways = [
            masked(flags, libc::O_ACCMODE, libc::O_RDWR),
            masked(flags, not_followed | libc::O_DIRECTORY | libc::O_PATH, not_followed),
        ];
        SyscallRule { cases: ways.map(|way| ([base, &[way]].concat(), Trap)).to_vec(), otherwise: Allow }
    };
    let from_cwd = equals(0, libc::AT_FDCWD);
    table.set(&[libc::SYS_openat], opening(2, &[from_cwd]));
    #[cfg(target_arch = "x86_64")]
    {
        table.set(&[libc::SYS_open], opening(1, &[]));
        table.set(&[libc::SYS_link, libc::SYS_unlink], Trap);
    }
    #[cfg(not(target_arch = "x86_64"))]
    table.set(&[libc::SYS_linkat, libc::SYS_unlinkat], when(from_cwd, Trap, Allow));
    if spec.abi < 2 {
        table.set(file_call::MOVING, Trap);
    }
    if spec.has_read_only {
        trap_changes(table);
    }
}

/// Traps every call that creates, writes, moves or removes a file. Opening one to read it stays as it is.
fn trap_changes(table: &mut SyscallTable) {
    let mut opens = Vec::new();
    for &(number, flags) in file_call::OPENING {
        let changing = [libc::O_WRONLY, libc::O_RDWR, libc::O_CREAT, libc::O_TRUNC];
        let cases = changing.map(|flag| (vec![masked(flags, flag, flag)], Trap));
        let own = table.0.remove(&(number as u32)).into_iter().flat_map(|rule| rule.cases);
        opens.push((number as u32, SyscallRule { cases: cases.into_iter().chain(own).collect(), otherwise: Allow }));
    }
    table.set(file_call::MOVING, Trap);
    table.set(file_call::OTHERS, Trap);
    table.set(&[libc::SYS_openat2], Fail(ENOSYS));
    table.0.extend(opens);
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
            for (each, protocol) in [(libc::SOCK_STREAM, libc::IPPROTO_TCP), (libc::SOCK_DGRAM, libc::IPPROTO_UDP)] {
                let with = |protocol| ([kind(family, each), vec![equals(2, protocol)]].concat(), Trap);
                cases.extend([with(0), with(protocol)]);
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
    if !open_network {
        table.set(&[libc::SYS_setsockopt], socket_options());
        trap_datagram_addresses(table);
    }
}

/// The rule for `setsockopt`. It refuses the options that would send a checked connection's packets elsewhere, put
/// off its `connect`, or take the key off a listener that is for the command alone.
fn socket_options() -> SyscallRule {
    const SO_BINDTOIFINDEX: i32 = 62;
    const TCP_AO_ADD_KEY: i32 = 38;
    let refused: [(i32, &[i32]); 4] = [
        (libc::SOL_SOCKET, &[libc::SO_BINDTODEVICE, SO_BINDTOIFINDEX]),
        (libc::SOL_IP, &[libc::IP_OPTIONS]),
        (libc::SOL_IPV6, &[libc::IPV6_RTHDR, libc::IPV6_2292RTHDR, libc::IPV6_2292PKTOPTIONS]),
        (libc::SOL_TCP, &[libc::TCP_FASTOPEN_CONNECT, libc::TCP_MD5SIG, libc::TCP_MD5SIG_EXT, TCP_AO_ADD_KEY]),
    ];
    let cases = refused.into_iter().flat_map(|(level, options)| {
        options.iter().map(move |&option| (vec![equals(1, level), equals(2, option)], Fail(libc::ENOPROTOOPT)))
    });
    SyscallRule { cases: cases.collect(), otherwise: Allow }
}

/// Traps the calls by which a DNS client names its server, or asks for an address. No refusal rests on these: the
/// command has no real UDP socket.
fn trap_datagram_addresses(table: &mut SyscallTable) {
    let no_address = (vec![equals(4, 0)], Allow);
    let fast_open = (vec![masked(3, libc::MSG_FASTOPEN, libc::MSG_FASTOPEN)], Fail(libc::EOPNOTSUPP));
    table.set(&[libc::SYS_sendto], SyscallRule { cases: vec![fast_open, no_address.clone()], otherwise: Trap });
    let no_flags = (vec![equals(3, 0)], Trap);
    table.set(&[libc::SYS_recvfrom], SyscallRule { cases: vec![no_address, no_flags], otherwise: Allow });
    table.set(&[libc::SYS_recvmsg], when(equals(2, 0), Trap, Allow));
    table.set(&[libc::SYS_getsockname], Trap);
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
    let priority_of_process = 0;
    let io_priority_of_process = 1;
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

/// Refuses to truncate a file by its path, or by opening it for reading. Landlock governs those only from ABI 3.
fn restrict_truncation(table: &mut SyscallTable) {
    table.set(&[libc::SYS_truncate], Fail(EACCES));
    table.set(&[libc::SYS_openat2], Fail(ENOSYS));
    for &(number, flags) in file_call::OPENING {
        let without_write = [libc::O_RDONLY, libc::O_ACCMODE]
            .map(|mode| (vec![masked(flags, libc::O_TRUNC | libc::O_ACCMODE, libc::O_TRUNC | mode)], Fail(EACCES)));
        table.0.entry(number as u32).and_modify(|rule| drop(rule.cases.splice(..0, without_write)));
    }
}

/// The rule for `ioctl`: it allows those for terminals, sockets and cloning a file. The rest are refused
/// because some can change a file that is open only for reading.
fn ioctls() -> SyscallRule {
    let inject_input = 0x5412;
    let console = 0x541c;
    let set_owner = 0x8901;
    let set_group = 0x8902;
    let clone = 0x4004_9409;
    let clone_range = 0x4020_940d;
    let get_flags = 0x8008_6601_u32;
    let extents = 0xc020_660b_u32;
    let refused = [inject_input, console, set_owner, set_group].map(|request| (vec![equals(1, request)], Fail(EPERM)));
    // A line discipline is kernel code that a terminal's owner can load.
    let set_discipline = (vec![equals(1, 0x5423)], Fail(EPERM));
    let terminals = [set_discipline, (vec![equals(1, own_terminals::OPEN_PEER)], Trap)];
    let families = [0x5400, 0x8900].map(|family| (vec![masked(1, 0xff00, family)], Allow));
    let single = [clone, clone_range, get_flags, extents].map(|request| (vec![equals(1, request as i32)], Allow));
    SyscallRule { cases: [&refused[..], &terminals, &families, &single].concat(), otherwise: Fail(ENOTTY) }
}
