//! Systems without Landlock: commands run unconfined, or not at all.

use std::io;
use std::os::fd::{BorrowedFd, OwnedFd};
use std::path::Path;

use rustix::process::Pid;

use crate::access::Access;
use crate::denials::Denials;
use crate::grants::Confinement;
use crate::job::Launch;

pub enum Guard {}

impl Guard {
    pub fn waiting_calls(&self) -> Option<BorrowedFd<'_>> {
        match *self {}
    }

    pub fn answer(&mut self) {
        match *self {}
    }
}

pub fn landlock_abi() -> u32 {
    0
}

pub fn become_supervisor() -> io::Result<()> {
    Ok(())
}

pub fn open_pty() -> io::Result<(OwnedFd, OwnedFd)> {
    Err(io::ErrorKind::Unsupported.into())
}

pub fn spawn_confined(_: Launch, _: &Confinement, _: &Access, _: &Path, _: Denials) -> Result<(Pid, Guard), String> {
    Err(format!(
        "the sandbox needs Linux, and this is {}, so the command was not run. \
         Set `sandbox: {{enabled: false}}` to run it unconfined",
        std::env::consts::OS
    ))
}
