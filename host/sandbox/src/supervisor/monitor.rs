//! Sees one command to its end: relays its output, and ends it when told.

use std::fs::File;
use std::io::{self, Read};
use std::os::fd::AsFd;
use std::time::{Duration, Instant};

use rustix::process::{Signal, WaitOptions};

use super::control::{ControlChannel, RunLock};
use super::running::RunningCommand;
use super::scratch::Scratch;
use super::wakeup::{Wakeup, wait};
use crate::backend::process_tree;
use crate::protocol::{Frame, Outcome, Status};

/// How long output is still collected after the command exits, while its children hold the pipes.
const OUTPUT_GRACE: Duration = Duration::from_millis(500);
/// How long a stopped command gets between SIGTERM and SIGKILL.
const TERM_GRACE: Duration = Duration::from_secs(2);
/// How long the supervisor waits after SIGKILL. A process that changed its user can't be killed, so the wait
/// has to end.
const KILL_GRACE: Duration = Duration::from_secs(2);
/// How often SIGKILL is sent again, to catch processes that were forked meanwhile.
const KILL_INTERVAL: Duration = Duration::from_millis(20);
/// How much of the end of stderr is kept, to guess file denials from.
const STDERR_TAIL_LEN: usize = 8192;

pub struct Monitor<'a> {
    command: RunningCommand,
    /// `None` once the host has gone or has had its answer.
    control: Option<ControlChannel>,
    /// The lock of a host that has gone, until the command has ended.
    orphaned_lock: Option<RunLock>,
    wakeup: &'a Wakeup,
    buffer: &'a mut [u8],
    /// How and when the command's first process ended.
    exit: Option<(Status, Instant)>,
    has_children: bool,
    stopped_at: Option<Instant>,
    stderr_tail: Vec<u8>,
}

impl<'a> Monitor<'a> {
    /// Takes charge of `command`. Its output is read through `buffer`, and sent on `control`.
    pub fn new(command: RunningCommand, control: ControlChannel, wakeup: &'a Wakeup, buffer: &'a mut [u8]) -> Self {
        let control = Some(control);
        Monitor {
            command,
            control,
            orphaned_lock: None,
            wakeup,
            buffer,
            exit: None,
            has_children: true,
            stopped_at: None,
            stderr_tail: Vec::new(),
        }
    }

    /// Serves the command until it has ended, and sends its outcome.
    ///
    /// If this supervisor can take another command, returns the channel, and the private folder if that can be
    /// used again.
    pub fn run(mut self) -> io::Result<Option<(ControlChannel, Option<Scratch>)>> {
        while !self.is_settled() {
            self.handle_events()?;
        }
        if self.command.ends_leftovers && !self.is_empty() {
            self.stop();
            while !self.is_settled() {
                self.handle_events()?;
            }
        }
        let reusable = self.is_empty();
        let outcome = self.outcome(reusable);
        let run_lock = self.orphaned_lock.as_ref().or(self.control.as_ref().map(|control| &control.run_lock));
        if let (Some(run_lock), Some(key), Some(Ok(result))) = (run_lock, &self.command.id_key, &outcome.result) {
            run_lock.note_id(key, result);
        }
        let done = Frame::Done(outcome);
        let control = self.control.take();
        if reusable {
            // This removes its shared memory, before anyone is told that it has ended.
            self.command.guard = None;
            // Making and removing a folder is a tenth of what a short command costs.
            let may_serve_again = self.command.is_step && self.stopped_at.is_none();
            let scratch = Some(self.command.scratch).filter(|scratch| may_serve_again && scratch.is_pristine());
            return Ok(control.filter(|control| control.send(&done).is_ok()).map(|control| (control, scratch)));
        }
        _ = control.map(|control| control.send(&done));
        // What the command left running still needs its output drained and its sandbox answered.
        (self.exit, self.orphaned_lock) = (None, None);
        while !self.is_empty() && !self.has_given_up() {
            self.handle_events()?;
        }
        Ok(None)
    }

    /// Whether stdout and stderr have both reached their end.
    fn is_drained(&self) -> bool {
        self.command.outputs.iter().all(Option::is_none)
    }

    /// Whether nothing is left of the command: no process, and no output to read.
    fn is_empty(&self) -> bool {
        !self.has_children && self.is_drained()
    }

    fn has_given_up(&self) -> bool {
        self.stopped_at.is_some_and(|at| at.elapsed() > TERM_GRACE + KILL_GRACE)
    }

    fn is_settled(&self) -> bool {
        match (&self.exit, self.stopped_at) {
            (_, Some(_)) => self.is_empty() || self.has_given_up(),
            (Some((_, at)), None) => self.is_drained() || at.elapsed() > OUTPUT_GRACE,
            (None, None) => false,
        }
    }

    fn outcome(&self, reusable: bool) -> Outcome {
        let status = self.exit.as_ref().map_or(Status::Signalled(libc::SIGKILL), |(status, _)| status.clone());
        let RunningCommand { review, denials, scratch, .. } = &self.command;
        let stderr = String::from_utf8_lossy(&self.stderr_tail);
        let (denials, findings) = review.conclude(denials, &stderr, &status, scratch.path());
        Outcome { status, result: scratch.take_result(), denials, findings, reusable }
    }

    /// Waits for something to happen, and deals with all that did.
    fn handle_events(&mut self) -> io::Result<()> {
        let timeout = match (&self.exit, self.stopped_at) {
            (_, Some(_)) => Some(KILL_INTERVAL),
            (Some((_, at)), None) => Some(OUTPUT_GRACE.saturating_sub(at.elapsed())),
            (None, None) => None,
        };
        let [stdout, stderr] = self.command.outputs.each_ref().map(|output| output.as_ref().map(File::as_fd));
        let requests = self.control.as_ref().map(|control| control.requests.as_fd());
        let [stdout, stderr, asked, signalled] = wait([stdout, stderr, requests, Some(self.wakeup.as_fd())], timeout)?;

        if signalled {
            if self.wakeup.asks_to_end() {
                self.stop();
            }
            self.reap();
        }
        for (index, _) in [stdout, stderr].iter().enumerate().filter(|(_, ready)| **ready) {
            self.relay(index);
        }
        if asked {
            self.read_request();
        }
        if self.stopped_at.is_some_and(|at| at.elapsed() > TERM_GRACE) {
            process_tree::signal_all(self.command.leader, Signal::KILL);
        }
        Ok(())
    }

    /// Collects every child that has ended, and notes how the command's first process did.
    fn reap(&mut self) {
        loop {
            match rustix::process::wait(WaitOptions::NOHANG) {
                // A command that is told to stop has not done its work, however politely it exits.
                Ok(Some((id, _))) if id == self.command.leader && self.stopped_at.is_some() => {
                    self.exit = Some((Status::Signalled(libc::SIGTERM), Instant::now()));
                }
                Ok(Some((id, ended))) if id == self.command.leader => {
                    let signalled = || Status::Signalled(ended.terminating_signal().unwrap_or(0));
                    self.exit = Some((ended.exit_status().map_or_else(signalled, Status::Exited), Instant::now()));
                }
                Ok(Some(_)) => {}
                Ok(None) => return,
                Err(_) => return self.has_children = false,
            }
        }
    }

    /// Sends on one chunk of stdout (`index` 0) or stderr (1).
    fn relay(&mut self, index: usize) {
        let Some(output) = &mut self.command.outputs[index] else { return };
        // A terminal reports its end as an error.
        let Ok(count @ 1..) = output.read(self.buffer) else { return self.command.outputs[index] = None };
        let data = self.buffer[..count].to_vec();
        if index == 1 {
            self.stderr_tail.extend_from_slice(&data);
            self.stderr_tail.drain(..self.stderr_tail.len().saturating_sub(STDERR_TAIL_LEN));
        }
        let frame = if index == 0 { Frame::Stdout(data) } else { Frame::Stderr(data) };
        let started = Instant::now();
        if self.control.as_ref().is_some_and(|control| control.send(&frame).is_err()) {
            self.lose_host();
        }
        // A slow host must not use up the grace in which the last output is read.
        if let Some((_, at)) = &mut self.exit
            && !self.has_children
        {
            *at += started.elapsed();
        }
    }

    /// Takes one frame from the host: input for the command, or a request to stop it.
    fn read_request(&mut self) {
        match self.control.as_ref().map(|control| Frame::read(&control.requests)) {
            Some(Ok(Frame::Stdin(data))) if data.is_empty() => self.command.stdin = None,
            Some(Ok(Frame::Stdin(data))) => _ = self.command.stdin.as_ref().map(|stdin| stdin.send(data)),
            Some(Ok(_)) => self.stop(),
            Some(Err(_)) => self.lose_host(),
            None => {}
        }
    }

    fn lose_host(&mut self) {
        self.orphaned_lock = self.control.take().map(|control| control.run_lock);
        self.stop();
    }

    fn stop(&mut self) {
        if self.stopped_at.is_none() {
            self.stopped_at = Some(Instant::now());
            process_tree::signal_all(self.command.leader, Signal::TERM);
        }
    }
}
