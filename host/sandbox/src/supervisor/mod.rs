//! The supervisor's loop: one command after another, for as long as the host is there.

mod control;
mod monitor;
mod review;
mod running;
mod scratch;
mod wakeup;

use std::io::{self, Write};
use std::os::fd::AsFd;
use std::process::ExitCode;

use self::control::ControlChannel;
use self::monitor::Monitor;
use self::running::RunningCommand;
use self::wakeup::{Wakeup, wait};
use crate::backend;
use crate::protocol::{Findings, Frame, Outcome, SUPERVISOR_NAME, Status};

/// Runs this process as a supervisor: it serves requests from stdin until that closes.
pub fn supervise() -> ExitCode {
    match serve() {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            _ = writeln!(io::stderr(), "{SUPERVISOR_NAME}: {error}");
            ExitCode::FAILURE
        }
    }
}

fn serve() -> io::Result<()> {
    // This fails only for a process that already leads a group, as under sshd.
    _ = rustix::process::setsid();
    backend::become_supervisor()?;
    let wakeup = Wakeup::install()?;
    let mut control = ControlChannel::take_stdio()?;
    let mut buffer = vec![0; 1 << 16];
    let mut confiner = backend::Confiner::default();
    let mut scratch = None;
    loop {
        let [asked, signalled] = wait([Some(control.requests.as_fd()), Some(wakeup.as_fd())], None)?;
        if signalled && wakeup.asks_to_end() {
            return Ok(());
        }
        let request = match asked.then(|| Frame::read(&control.requests)) {
            Some(Ok(Frame::Run(request))) => request,
            Some(Err(_)) => return Ok(()),
            // Input or a stop for a command that has just ended.
            Some(Ok(_)) | None => continue,
        };
        match RunningCommand::start(*request, scratch.take(), &mut confiner) {
            Ok(command) => match Monitor::new(command, control, &wakeup, &mut buffer).run()? {
                Some(kept) => (control, scratch) = kept,
                None => return Ok(()),
            },
            Err(reason) => {
                let status = Status::NotStarted(reason);
                control.send(&Frame::Done(Outcome {
                    status,
                    result: None,
                    denials: Vec::new(),
                    findings: Findings::default(),
                    reusable: true,
                }))?;
            }
        }
    }
}
