//! The seccomp mechanism: compiling a filter, and receiving and reading the calls that it traps.

pub mod bpf;
pub mod file_call;
pub mod interruption;
pub mod listener;
pub mod pinned;
pub mod proc_fields;
pub mod syscalls;
