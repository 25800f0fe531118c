//! What the host and a supervisor say to each other: frames of a kind byte, a length and a body.

use std::io::{self, Read};
use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use crate::grants::Confinement;

pub const HEADER_LEN: usize = 5;
/// Bounds what a remote helper can make the host allocate.
pub const MAX_FRAME_LEN: usize = 1 << 30;
/// The most that a command may write to `WASMCMD_OUTPUT`.
pub const MAX_RESULT_LEN: usize = 16 << 20;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Request {
    pub argv: Vec<String>,
    pub dir: Option<PathBuf>,
    /// Set on top of what the command inherits.
    pub env: Vec<(String, String)>,
    /// Whether [`Frame::Stdin`] follows.
    pub has_stdin: bool,
    pub pty: bool,
    /// The content of `WASMCMD_STATE`. Without it there is no `WASMCMD_OUTPUT` either.
    pub state: Option<String>,
    /// `None` runs the command unconfined.
    pub confinement: Option<Confinement>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Status {
    Exited(i32),
    Signalled(i32),
    NotStarted(String),
}

/// Something that the sandbox refused, and the grant that would allow it.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Denial {
    pub action: String,
    /// The key under `sandbox`.
    pub grant: String,
    pub value: String,
    /// Inferred from the command's stderr, since the kernel doesn't report file denials.
    pub guessed: bool,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Outcome {
    pub status: Status,
    /// What the command wrote to `WASMCMD_OUTPUT`, or why that can't be read.
    pub result: Option<Result<String, String>>,
    pub denials: Vec<Denial>,
    /// False when the command left processes behind, which this supervisor goes on serving.
    pub reusable: bool,
}

#[derive(Debug)]
pub enum Frame {
    Run(Box<Request>),
    /// Empty at the end of input.
    Stdin(Vec<u8>),
    Stop,
    Stdout(Vec<u8>),
    Stderr(Vec<u8>),
    Done(Outcome),
}

impl Frame {
    pub fn encode(&self) -> io::Result<Vec<u8>> {
        let mut bytes = vec![0; HEADER_LEN];
        let mut raw = |kind, body: &[u8]| {
            bytes.extend_from_slice(body);
            kind
        };
        bytes[0] = match self {
            Frame::Run(request) => raw(b'r', &serde_json::to_vec(request)?),
            Frame::Stdin(data) => raw(b'0', data),
            Frame::Stop => b's',
            Frame::Stdout(data) => raw(b'1', data),
            Frame::Stderr(data) => raw(b'2', data),
            Frame::Done(outcome) => raw(b'd', &serde_json::to_vec(outcome)?),
        };
        let len = u32::try_from(bytes.len() - HEADER_LEN).map_err(io::Error::other)?;
        bytes[1..HEADER_LEN].copy_from_slice(&len.to_be_bytes());
        Ok(bytes)
    }

    pub fn body_len([_, len @ ..]: [u8; HEADER_LEN]) -> io::Result<usize> {
        let len = u32::from_be_bytes(len) as usize;
        if len > MAX_FRAME_LEN {
            return Err(io::Error::other("the supervisor's message is too long"));
        }
        Ok(len)
    }

    pub fn decode(kind: u8, body: Vec<u8>) -> io::Result<Frame> {
        Ok(match kind {
            b'r' => Frame::Run(serde_json::from_slice(&body)?),
            b'0' => Frame::Stdin(body),
            b's' => Frame::Stop,
            b'1' => Frame::Stdout(body),
            b'2' => Frame::Stderr(body),
            b'd' => Frame::Done(serde_json::from_slice(&body)?),
            _ => return Err(io::Error::other("not a supervisor's message")),
        })
    }

    pub fn read(mut from: impl Read) -> io::Result<Frame> {
        let mut header = [0; HEADER_LEN];
        from.read_exact(&mut header)?;
        let mut body = vec![0; Frame::body_len(header)?];
        from.read_exact(&mut body)?;
        Frame::decode(header[0], body)
    }
}
