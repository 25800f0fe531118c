//! The supervisor's line to the host.

use std::fs::File;
use std::io::{self, Write};
use std::os::fd::AsFd;

use crate::protocol::Frame;

pub struct Host {
    pub requests: File,
    replies: File,
}

impl Host {
    pub fn take_stdio() -> io::Result<Host> {
        let host = Host {
            requests: io::stdin().as_fd().try_clone_to_owned()?.into(),
            replies: io::stdout().as_fd().try_clone_to_owned()?.into(),
        };
        // Once the host is dropped nothing may keep its pipes open, or an SSH session would linger.
        let null = File::options().read(true).write(true).open("/dev/null")?;
        rustix::stdio::dup2_stdin(&null)?;
        rustix::stdio::dup2_stdout(&null)?;
        rustix::stdio::dup2_stderr(&null)?;
        Ok(host)
    }

    pub fn send(&self, frame: &Frame) -> io::Result<()> {
        (&self.replies).write_all(&frame.encode()?)
    }
}
