//! Systems and processors that the sandbox is not written for: commands run unconfined, or not at all.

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
    pub fn waiting_calls(&self) -> BorrowedFd<'_> {
        match *self {}
    }

    pub fn answer(&self) {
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

#[derive(Default)]
pub struct Confiner {}

impl Confiner {
    pub fn spawn(
        &mut self,
        _: Launch,
        _: &Confinement,
        _: &Access,
        _: &Path,
        _: Denials,
    ) -> Result<(Pid, Guard), String> {
        let (system, processor) = (std::env::consts::OS, std::env::consts::ARCH);
        Err(format!(
            "the sandbox needs Linux on x86_64 or aarch64, and this is {system} on {processor}, so the command was not run. \
             Set `sandbox: {{enabled: false}}` to run it unconfined"
        ))
    }
}
