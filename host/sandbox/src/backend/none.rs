//! Systems and processors that the sandbox is not written for: commands run unconfined, or not at all.

use std::io;
use std::os::fd::OwnedFd;
use std::path::Path;

use rustix::process::Pid;

use super::Enforcement;
use super::launch::Launch;
use crate::grants::Confinement;
use crate::grants::access::Access;
use crate::grants::denials::Denials;

/// Stands in for what answers trapped system calls on Linux. There is never one here.
pub enum Guard {}

pub fn enforcement() -> Enforcement {
    Enforcement { can_confine: false, landlock_abi: None }
}

/// Prepares this process to supervise, which takes nothing here.
pub fn become_supervisor() -> io::Result<()> {
    Ok(())
}

/// Fails: a local terminal is offered only on Linux.
pub fn open_pty() -> io::Result<(OwnedFd, OwnedFd)> {
    Err(io::ErrorKind::Unsupported.into())
}

#[derive(Default)]
pub struct Confiner {}

impl Confiner {
    /// Refuses to start the command, and says how to run it unconfined.
    pub fn spawn(
        &mut self,
        _: Launch,
        _: &Confinement,
        _: &Access,
        _: &Path,
        _: Denials,
    ) -> Result<(Pid, Guard), String> {
        let system = std::env::consts::OS;
        let processor = std::env::consts::ARCH;
        Err(format!(
            "the sandbox needs Linux on x86_64 or aarch64, and this is {system} on {processor}, so the command was not run. \
             Set `sandbox: {{enabled: false}}` to run it unconfined. {}",
            crate::backend::unavailable::ADVICE
        ))
    }
}
