//! The supervisor's two-way channel to the wasmcmd process that started it.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::{self, Write};
use std::os::fd::AsFd;

use serde_json::value::RawValue;

use crate::protocol::Frame;

/// The supervisor's original stdin and stdout, which carry [`Frame`]s.
pub struct ControlChannel {
    /// Where frames arrive. It can be polled, and ends when the other side goes away.
    pub requests: File,
    replies: File,
    /// The original stderr.
    pub run_lock: RunLock,
}

/// The lock file of the run that started this supervisor, or else a stream of no use.
///
/// The lock holds while any process has this open. So a run that is killed keeps its lock until its commands have
/// ended.
pub struct RunLock(File);

impl RunLock {
    /// Adds a line with the value at `key` of the JSON object in `result`, if there is one.
    pub fn note_id(&self, key: &str, result: &str) {
        let Ok(mut object) = serde_json::from_str::<BTreeMap<String, &RawValue>>(result) else { return };
        object.retain(|each, _| each == key);
        if let (false, Ok(line)) = (object.is_empty(), serde_json::to_string(&object))
            && self.0.metadata().is_ok_and(|found| found.is_file())
        {
            _ = (&self.0).write_all(format!("{line}\n").as_bytes());
        }
    }
}

impl ControlChannel {
    /// Takes over the three standard descriptors, and points them at `/dev/null`.
    pub fn take_stdio() -> io::Result<ControlChannel> {
        let control = ControlChannel {
            requests: io::stdin().as_fd().try_clone_to_owned()?.into(),
            replies: io::stdout().as_fd().try_clone_to_owned()?.into(),
            run_lock: RunLock(io::stderr().as_fd().try_clone_to_owned()?.into()),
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
