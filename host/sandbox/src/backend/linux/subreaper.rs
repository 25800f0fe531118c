//! Sets up the supervisor's own process.

use std::ffi::CString;
use std::io;

use rustix::process::DumpableBehavior;

use crate::protocol::SUPERVISOR_NAME;

/// Prepares this process to supervise. As a subreaper it inherits a command's orphans, so none can slip away.
pub fn become_supervisor() -> io::Result<()> {
    rustix::process::set_child_subreaper(Some(rustix::process::getpid()))?;
    // Keeps the caller's environment, which this process holds, from other processes of the user.
    rustix::process::set_dumpable_behavior(DumpableBehavior::NotDumpable)?;
    Ok(rustix::thread::set_name(&CString::new(SUPERVISOR_NAME)?)?)
}
