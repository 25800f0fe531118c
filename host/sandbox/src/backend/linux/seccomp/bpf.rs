//! Compiles a table of system calls into a seccomp program. The libraries for this have no action
//! that notifies a listener.

use std::collections::BTreeMap;

use libc::{BPF_ABS, BPF_ALU, BPF_AND, BPF_JA, BPF_JEQ, BPF_JGE, BPF_JMP, BPF_K, BPF_LD, BPF_RET, BPF_W, sock_filter};

#[cfg(target_arch = "x86_64")]
const AUDIT_ARCH: u32 = 0xc000_003e;
#[cfg(target_arch = "aarch64")]
const AUDIT_ARCH: u32 = 0xc000_00b7;

#[derive(Clone, Copy, PartialEq)]
pub enum FilterAction {
    Allow,
    /// Fail it with this `errno`. With 0 it succeeds, and does nothing.
    Fail(i32),
    Trap,
}

/// A condition on one argument of a call. It holds when the argument's low 32 bits, masked, equal `value`.
#[derive(Clone, Copy, PartialEq)]
pub struct ArgumentCheck {
    /// Which argument, counting from 0.
    pub argument: u32,
    /// The bits that count.
    pub mask: u32,
    /// What those bits must be.
    pub value: u32,
}

/// How the filter decides one system call, by its arguments.
#[derive(Clone, PartialEq)]
pub struct SyscallRule {
    /// Conditions with their action. The first case whose checks all hold decides.
    pub cases: Vec<(Vec<ArgumentCheck>, FilterAction)>,
    pub otherwise: FilterAction,
}

impl From<FilterAction> for SyscallRule {
    fn from(otherwise: FilterAction) -> SyscallRule {
        SyscallRule { cases: Vec::new(), otherwise }
    }
}

/// Compiles `rules`, keyed by call number, into a seccomp program. Calls that are not listed, x32's among them, get
/// the action `unlisted`. Unless that allows them, a call of another architecture ends its process.
pub fn compile(rules: &BTreeMap<u32, SyscallRule>, unlisted: FilterAction) -> Vec<sock_filter> {
    let foreign =
        if unlisted == FilterAction::Allow { libc::SECCOMP_RET_ALLOW } else { libc::SECCOMP_RET_KILL_PROCESS };
    let unlisted = SyscallRule::from(unlisted);
    let end = rules.keys().next_back().map_or(0, |last| last + 1);
    let mut ranges: Vec<(u32, &SyscallRule)> =
        (0..=end).map(|number| (number, rules.get(&number).unwrap_or(&unlisted))).collect();
    ranges.dedup_by_key(|(_, rule)| *rule);

    let number_offset = 0;
    let architecture_offset = 4;
    let mut program = vec![
        load(architecture_offset),
        jump(BPF_JEQ, AUDIT_ARCH, 1, 0),
        statement(BPF_RET | BPF_K, foreign),
        load(number_offset),
    ];
    program.extend(search(&ranges));
    program
}

/// Compiles a binary search over `ranges`, each a first call number and its rule. A linear one would be slow to
/// load, because the kernel then runs the program for every call number.
fn search(ranges: &[(u32, &SyscallRule)]) -> Vec<sock_filter> {
    if let [(_, rule)] = ranges {
        return decide(rule);
    }
    let (low, high) = ranges.split_at(ranges.len() / 2);
    let below = search(low);
    let branch = match u8::try_from(below.len()) {
        Ok(skip) => vec![jump(BPF_JGE, high[0].0, skip, 0)],
        Err(_) => vec![jump(BPF_JGE, high[0].0, 0, 1), statement(BPF_JMP | BPF_JA, below.len() as u32)],
    };
    [branch, below, search(high)].concat()
}

/// Compiles one rule. A check that fails jumps over the rest of its case.
fn decide(rule: &SyscallRule) -> Vec<sock_filter> {
    let mut program = Vec::new();
    for (checks, action) in &rule.cases {
        let mut case = vec![finish(*action)];
        for check in checks.iter().rev() {
            let mask = (check.mask != u32::MAX).then(|| statement(BPF_ALU | BPF_AND | BPF_K, check.mask));
            let compare = jump(BPF_JEQ, check.value, 0, case.len() as u8);
            case.splice(..0, [Some(load(16 + 8 * check.argument)), mask, Some(compare)].into_iter().flatten());
        }
        program.extend(case);
    }
    program.push(finish(rule.otherwise));
    program
}

fn finish(action: FilterAction) -> sock_filter {
    let value = match action {
        FilterAction::Allow => libc::SECCOMP_RET_ALLOW,
        FilterAction::Fail(errno) => libc::SECCOMP_RET_ERRNO | errno as u32,
        FilterAction::Trap => libc::SECCOMP_RET_USER_NOTIF,
    };
    statement(BPF_RET | BPF_K, value)
}

fn load(offset: u32) -> sock_filter {
    statement(BPF_LD | BPF_W | BPF_ABS, offset)
}

fn statement(code: u32, k: u32) -> sock_filter {
    sock_filter { code: code as u16, jt: 0, jf: 0, k }
}

fn jump(comparison: u32, k: u32, jt: u8, jf: u8) -> sock_filter {
    sock_filter { code: (BPF_JMP | comparison | BPF_K) as u16, jt, jf, k }
}
