//! Keeps a command's output, up to a cap, and logs it line by line with secrets masked.

use std::collections::VecDeque;

use super::job::Sink;
use crate::model::schema::units::show_size;
use crate::output::mask::{Secrets, StreamMask};
use crate::output::{Level, Log};

/// The longest line that is logged whole. A longer one goes in pieces, so that one without an end can't fill memory.
const MAX_LINE_LEN: usize = 1 << 20;
/// How many of the last lines are kept for a failure's message.
const TAIL_LINES: usize = 10;
const TAIL_LINE_LEN: usize = 400;

#[derive(Clone, Copy)]
pub struct Shown {
    /// Whether its stdout may.
    pub stdout: bool,
    /// Whether its stderr may.
    pub stderr: bool,
}

pub struct Captured {
    /// The output, unmasked, and without its last newline.
    pub text: String,
    /// Whether a known secret appeared in it, so that it must be recorded as one.
    pub holds_secret: bool,
    pub is_whole: bool,
    /// Whether it was UTF-8.
    pub is_text: bool,
}

/// The state of stdout or stderr while the command runs.
struct Stream {
    level: Level,
    shown: bool,
    kept: Vec<u8>,
    is_whole: bool,
    mask: StreamMask,
    unfinished_line: Vec<u8>,
}

/// A [`Sink`] that keeps a command's output and logs it.
pub struct Capture {
    streams: [Stream; 2],
    cap: usize,
    tail: VecDeque<String>,
    log: Log,
}

impl Sink for Capture {
    async fn write(&mut self, level: Level, data: &[u8]) {
        let index = usize::from(level == Level::Stderr);
        let stream = &mut self.streams[index];
        let room = self.cap - stream.kept.len();
        stream.kept.extend_from_slice(&data[..data.len().min(room)]);
        stream.is_whole &= data.len() <= room;
        self.show(index, data, false).await;
    }
}

impl Capture {
    /// Makes a capture that keeps up to `cap` bytes of each stream, and logs those that are `shown`.
    pub fn new(shown: Shown, cap: u64, secrets: &Secrets, log: &Log) -> Capture {
        let stream = |level, shown| {
            let mask = StreamMask::new(secrets.clone());
            Stream { level, shown, kept: Vec::new(), is_whole: true, mask, unfinished_line: Vec::new() }
        };
        let streams = [stream(Level::Stdout, shown.stdout), stream(Level::Stderr, shown.stderr)];
        Capture { streams, cap: usize::try_from(cap).unwrap_or(usize::MAX), tail: VecDeque::new(), log: log.clone() }
    }

    /// Masks `data`, and logs the lines that it completes.
    async fn show(&mut self, index: usize, data: &[u8], is_last: bool) {
        let stream = &mut self.streams[index];
        let masked = stream.mask.push(data, is_last);
        if !stream.shown {
            return;
        }
        let line_end = memchr::memrchr(b'\n', &masked).map(|at| stream.unfinished_line.len() + at + 1);
        stream.unfinished_line.extend(masked);
        let must_flush = is_last || stream.unfinished_line.len() > MAX_LINE_LEN;
        let end = if must_flush { stream.unfinished_line.len() } else { line_end.unwrap_or(0) };
        if end == 0 {
            return;
        }
        let lines: Vec<u8> = stream.unfinished_line.drain(..end).collect();
        let text = String::from_utf8_lossy(lines.strip_suffix(b"\n").unwrap_or(&lines)).into_owned();
        self.tail.extend(last_lines(&text));
        self.tail.drain(..self.tail.len().saturating_sub(TAIL_LINES));
        self.log.output(stream.level, text).await;
    }

    /// Logs what is left, and returns stdout, stderr and the last lines that were logged.
    pub async fn finish(mut self) -> ([Captured; 2], Vec<String>) {
        self.show(0, &[], true).await;
        self.show(1, &[], true).await;
        let Capture { streams, cap, tail, log } = self;
        let captured = streams.map(|mut stream| {
            let name = if stream.level == Level::Stdout { "stdout" } else { "stderr" };
            if !stream.is_whole {
                log.warn(format!(
                    "only the first {} of {name} is recorded. Raise `maxOutput` to keep more",
                    show_size(cap as u64)
                ));
            }
            stream.kept.pop_if(|last| *last == b'\n');
            let decoded = String::from_utf8(stream.kept);
            let is_text = decoded.is_ok();
            let text = decoded.unwrap_or_else(|invalid| {
                log.warn(format!(
                    "{name} was not UTF-8, so it is recorded with U+FFFD in places. Pipe binary output through base64"
                ));
                String::from_utf8_lossy(invalid.as_bytes()).into_owned()
            });
            let holds_secret = stream.mask.saw_secret || log.secrets().are_in(&text);
            Captured { text, holds_secret, is_whole: stream.is_whole, is_text }
        });
        (captured, tail.into())
    }
}

/// The end of `text`, as a failure's message quotes it.
pub fn last_lines(text: &str) -> impl Iterator<Item = String> {
    let last: Vec<&str> = text.lines().rev().take(TAIL_LINES).collect();
    last.into_iter().rev().map(|line| line.chars().take(TAIL_LINE_LEN).collect())
}
