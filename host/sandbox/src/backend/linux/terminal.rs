//! The terminal that `pty` asks for.

use std::io;
use std::os::fd::{FromRawFd, OwnedFd};
use std::ptr::{null, null_mut};

use super::errors::checked;

/// Opens a terminal that neither echoes input nor turns `\n` into `\r\n`. Returns its master, and the command's side.
pub fn open_pty() -> io::Result<(OwnedFd, OwnedFd)> {
    let mut master = 0;
    let mut terminal = 0;
    // SAFETY: `openpty` fills in two new descriptors, and `termios` is plain data that
    // `tcgetattr` fills in before it is changed.
    unsafe {
        checked(libc::openpty(&raw mut master, &raw mut terminal, null_mut(), null(), null()).into())?;
        let pair = (OwnedFd::from_raw_fd(master), OwnedFd::from_raw_fd(terminal));
        let mut modes: libc::termios = std::mem::zeroed();
        checked(libc::tcgetattr(terminal, &raw mut modes).into())?;
        modes.c_lflag &= !libc::ECHO;
        modes.c_oflag &= !libc::ONLCR;
        checked(libc::tcsetattr(terminal, libc::TCSANOW, &raw const modes).into())?;
        Ok(pair)
    }
}
