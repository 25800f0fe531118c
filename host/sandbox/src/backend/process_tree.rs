//! The supervisor's descendants. As a subreaper it keeps them however they fork and detach.

use rustix::process::{Pid, Signal};

/// A process, as `/proc` shows it.
#[derive(Clone, Copy)]
pub struct Process {
    pub id: i32,
    pub parent: i32,
    /// The id of its process group.
    pub group: i32,
}

impl Process {
    /// Looks a process up by its id. `None` if it has gone, or there is no `/proc`.
    pub fn find(id: i32) -> Option<Process> {
        let stat = std::fs::read(format!("/proc/{id}/stat")).ok()?;
        // The name before the last `)` is the process's own choice, and may hold anything.
        let after_name = stat.rsplit(|&byte| byte == b')').next()?;
        let mut fields = std::str::from_utf8(after_name).ok()?.split_whitespace().skip(1);
        Some(Process { id, parent: fields.next()?.parse().ok()?, group: fields.next()?.parse().ok()? })
    }

    pub fn is_descendant(self) -> bool {
        let supervisor = std::process::id() as i32;
        std::iter::successors(Some(self), |process| Process::find(process.parent))
            .any(|process| process.parent == supervisor)
    }
}

pub fn descendants() -> impl Iterator<Item = Process> {
    let entries = std::fs::read_dir("/proc").into_iter().flatten().flatten();
    let ids = entries.filter_map(|entry| entry.file_name().to_str()?.parse().ok());
    ids.filter_map(Process::find).filter(|process| process.is_descendant())
}

/// Signals each descendant once. Where there is no `/proc`, the command's group is all there is.
pub fn signal_all(leader: Pid, signal: Signal) {
    let detached: Vec<Process> = descendants().filter(|process| process.group != leader.as_raw_pid()).collect();
    _ = rustix::process::kill_process_group(leader, signal);
    for id in detached.iter().filter_map(|process| Pid::from_raw(process.id)) {
        _ = rustix::process::kill_process(id, signal);
    }
}
