//! The supervisor's two-way channel to the wasmcmd process that started it.

use std::fs::File;
use std::io::{self, Write};
use std::os::fd::AsFd;

use crate::protocol::Frame;

/// The supervisor's original stdin and stdout, which carry [`Frame`]s.
pub struct ControlChannel {
    /// Where frames arrive. It can be polled, and ends when the other side goes away.
    pub requests: File,
    replies: File,
}

impl ControlChannel {
    /// Takes over stdin and stdout, and points the three standard descriptors at `/dev/null`.
    pub fn take_stdio() -> io::Result<ControlChannel> {
        let control = ControlChannel {
            requests: io::stdin().as_fd().try_clone_to_owned()?.into(),
            replies: io::stdout().as_fd().try_clone_to_owned()?.into(),
        };
        // Once this channel is dropped nothing may keep its pipes open, or an SSH session would linger.
        let null = File::options().read(true).write(true).open("/dev/null")?;
        rustix::stdio::dup2_stdin(&null)?;
        rustix::stdio::dup2_stdout(&null)?;
        rustix::stdio::dup2_stderr(&null)?;
        Ok(control)
    }

    /// Writes one frame, waiting for as long as the other side takes to read it.
    pub fn send(&self, frame: &Frame) -> io::Result<()> {
        (&self.replies).write_all(&frame.encode()?)
    }
}
