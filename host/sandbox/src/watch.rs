//! Sees one command to its end: relays its output, answers for its sandbox, and ends it when told.

use std::fs::File;
use std::io::{self, Read};
use std::os::fd::AsFd;
use std::time::{Duration, Instant};

use rustix::process::{Signal, WaitOptions};

use crate::host::Host;
use crate::job::Job;
use crate::protocol::{Frame, Outcome, Status};
use crate::scratch::Scratch;
use crate::wakeup::{Wakeup, wait};
use crate::{platform, tree};

/// How long output is still collected after the command exits, while its children hold the pipes.
const OUTPUT_GRACE: Duration = Duration::from_millis(500);
const TERM_GRACE: Duration = Duration::from_secs(2);
/// A process that changed its user can't be killed, so the wait for it has to end.
const KILL_GRACE: Duration = Duration::from_secs(2);
const KILL_INTERVAL: Duration = Duration::from_millis(20);
const STDERR_TAIL_LEN: usize = 8192;

pub struct Watch<'a> {
    job: Job,
    /// `None` once the host has gone or has had its answer.
    host: Option<Host>,
    wakeup: &'a Wakeup,
    buffer: &'a mut [u8],
    exit: Option<(Status, Instant)>,
    has_children: bool,
    stopped_at: Option<Instant>,
    stderr_tail: Vec<u8>,
}

impl<'a> Watch<'a> {
    pub fn new(job: Job, host: Host, wakeup: &'a Wakeup, buffer: &'a mut [u8]) -> Self {
        let host = Some(host);
        Watch { job, host, wakeup, buffer, exit: None, has_children: true, stopped_at: None, stderr_tail: Vec::new() }
    }

    /// Returns the host if this supervisor can take another command, and a private folder for that.
    pub fn run(mut self) -> io::Result<Option<(Host, Option<Scratch>)>> {
        while !self.is_settled() {
            self.step()?;
        }
        let reusable = self.is_empty();
        let done = Frame::Done(self.outcome(reusable));
        let host = self.host.take();
        if reusable {
            // Making and removing a folder is a tenth of what a short command costs.
            let may_serve_again = self.job.is_step && self.stopped_at.is_none();
            let scratch = Some(self.job.scratch).filter(|scratch| may_serve_again && scratch.is_pristine());
            return Ok(host.filter(|host| host.send(&done).is_ok()).map(|host| (host, scratch)));
        }
        _ = host.map(|host| host.send(&done));
        // What the command left running still needs its output drained and its sandbox answered.
        self.exit = None;
        while !self.is_empty() && !self.has_given_up() {
            self.step()?;
        }
        Ok(None)
    }

    fn is_drained(&self) -> bool {
        self.job.outputs.iter().all(Option::is_none)
    }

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
        if let Some(access) = &self.job.access {
            self.job.denials.guess_from(&String::from_utf8_lossy(&self.stderr_tail), access, &self.job.cwd, &status);
        }
        Outcome { status, result: self.job.scratch.take_result(), denials: self.job.denials.take(), reusable }
    }

    fn step(&mut self) -> io::Result<()> {
        let timeout = match (&self.exit, self.stopped_at) {
            (_, Some(_)) => Some(KILL_INTERVAL),
            (Some((_, at)), None) => Some(OUTPUT_GRACE.saturating_sub(at.elapsed())),
            (None, None) => None,
        };
        let [stdout, stderr] = self.job.outputs.each_ref().map(|output| output.as_ref().map(File::as_fd));
        let requests = self.host.as_ref().map(|host| host.requests.as_fd());
        let guard = self.job.guard.as_ref().map(platform::Guard::waiting_calls);
        let [stdout, stderr, asked, signalled, trapped] =
            wait([stdout, stderr, requests, Some(self.wakeup.as_fd()), guard], timeout)?;

        if trapped && let Some(guard) = &self.job.guard {
            guard.answer();
        }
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
            self.obey();
        }
        if self.stopped_at.is_some_and(|at| at.elapsed() > TERM_GRACE) {
            tree::signal_all(self.job.leader, Signal::KILL);
        }
        Ok(())
    }

    fn reap(&mut self) {
        loop {
            match rustix::process::wait(WaitOptions::NOHANG) {
                // A command that is told to stop has not done its work, however politely it exits.
                Ok(Some((id, _))) if id == self.job.leader && self.stopped_at.is_some() => {
                    self.exit = Some((Status::Signalled(libc::SIGTERM), Instant::now()));
                }
                Ok(Some((id, ended))) if id == self.job.leader => {
                    let signalled = || Status::Signalled(ended.terminating_signal().unwrap_or(0));
                    self.exit = Some((ended.exit_status().map_or_else(signalled, Status::Exited), Instant::now()));
                }
                Ok(Some(_)) => {}
                Ok(None) => return,
                Err(_) => return self.has_children = false,
            }
        }
    }

    fn relay(&mut self, index: usize) {
        let Some(output) = &mut self.job.outputs[index] else { return };
        // A terminal reports its end as an error.
        let Ok(count @ 1..) = output.read(self.buffer) else { return self.job.outputs[index] = None };
        let data = self.buffer[..count].to_vec();
        if index == 1 {
            self.stderr_tail.extend_from_slice(&data);
            self.stderr_tail.drain(..self.stderr_tail.len().saturating_sub(STDERR_TAIL_LEN));
        }
        let frame = if index == 0 { Frame::Stdout(data) } else { Frame::Stderr(data) };
        let started = Instant::now();
        if self.host.as_ref().is_some_and(|host| host.send(&frame).is_err()) {
            self.lose_host();
        }
        // A slow host must not use up the grace in which the last output is read.
        if let Some((_, at)) = &mut self.exit
            && !self.has_children
        {
            *at += started.elapsed();
        }
    }

    fn obey(&mut self) {
        match self.host.as_ref().map(|host| Frame::read(&host.requests)) {
            Some(Ok(Frame::Stdin(data))) if data.is_empty() => self.job.stdin = None,
            Some(Ok(Frame::Stdin(data))) => _ = self.job.stdin.as_ref().map(|stdin| stdin.send(data)),
            Some(Ok(_)) => self.stop(),
            Some(Err(_)) => self.lose_host(),
            None => {}
        }
    }

    fn lose_host(&mut self) {
        self.host = None;
        self.stop();
    }

    fn stop(&mut self) {
        if self.stopped_at.is_none() {
            self.stopped_at = Some(Instant::now());
            tree::signal_all(self.job.leader, Signal::TERM);
        }
    }
}
