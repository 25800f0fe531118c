//! Compiles a table of system calls into a seccomp program. The libraries for this have no action
//! that notifies a listener.

use std::collections::BTreeMap;

use libc::{BPF_ABS, BPF_ALU, BPF_AND, BPF_JA, BPF_JEQ, BPF_JGE, BPF_JMP, BPF_K, BPF_LD, BPF_RET, BPF_W, sock_filter};

#[cfg(target_arch = "x86_64")]
const AUDIT_ARCH: u32 = 0xc000_003e;
#[cfg(target_arch = "aarch64")]
const AUDIT_ARCH: u32 = 0xc000_00b7;

#[derive(Clone, Copy, PartialEq)]
pub enum Action {
    Allow,
    Fail(i32),
    /// Hand the call to the supervisor.
    Trap,
}

/// Holds when the low 32 bits of an argument, masked, equal `value`.
#[derive(Clone, Copy, PartialEq)]
pub struct Test {
    pub argument: u32,
    pub mask: u32,
    pub value: u32,
}

/// The first case whose tests all hold decides.
#[derive(Clone, PartialEq)]
pub struct Rule {
    pub cases: Vec<(Vec<Test>, Action)>,
    pub otherwise: Action,
}

impl From<Action> for Rule {
    fn from(otherwise: Action) -> Rule {
        Rule { cases: Vec::new(), otherwise }
    }
}

/// Calls that are not in `rules`, x32's among them, fail as if the kernel lacked them.
pub fn compile(rules: &BTreeMap<u32, Rule>) -> Vec<sock_filter> {
    let unlisted = Rule::from(Action::Fail(libc::ENOSYS));
    let end = rules.keys().next_back().map_or(0, |last| last + 1);
    let mut ranges: Vec<(u32, &Rule)> =
        (0..=end).map(|number| (number, rules.get(&number).unwrap_or(&unlisted))).collect();
    ranges.dedup_by_key(|(_, rule)| *rule);

    let (number_offset, architecture_offset) = (0, 4);
    let mut program = vec![
        load(architecture_offset),
        jump(BPF_JEQ, AUDIT_ARCH, 1, 0),
        statement(BPF_RET | BPF_K, libc::SECCOMP_RET_KILL_PROCESS),
        load(number_offset),
    ];
    program.extend(search(&ranges));
    program
}

/// A binary search, because the kernel runs the program for every call number as it loads it.
fn search(ranges: &[(u32, &Rule)]) -> Vec<sock_filter> {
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

fn decide(rule: &Rule) -> Vec<sock_filter> {
    let mut program = Vec::new();
    for (tests, action) in &rule.cases {
        let mut case = vec![finish(*action)];
        for test in tests.iter().rev() {
            let mask = (test.mask != u32::MAX).then(|| statement(BPF_ALU | BPF_AND | BPF_K, test.mask));
            let compare = jump(BPF_JEQ, test.value, 0, case.len() as u8);
            case.splice(..0, [Some(load(16 + 8 * test.argument)), mask, Some(compare)].into_iter().flatten());
        }
        program.extend(case);
    }
    program.push(finish(rule.otherwise));
    program
}

fn finish(action: Action) -> sock_filter {
    let value = match action {
        Action::Allow => libc::SECCOMP_RET_ALLOW,
        Action::Fail(errno) => libc::SECCOMP_RET_ERRNO | errno as u32,
        Action::Trap => libc::SECCOMP_RET_USER_NOTIF,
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
