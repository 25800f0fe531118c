//! What the host and a supervisor say to each other: frames of a kind byte, a length and a body.

use std::io::{self, Read};
use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use crate::grants::Confinement;
pub use crate::grants::denials::Denial;

/// The supervisor's name in a process list, by which the host also recognises one.
pub const SUPERVISOR_NAME: &str = "wasmcmd-guard";
/// The length of a frame's header: one byte for its kind, and four for its body's length, big-endian.
pub const HEADER_LEN: usize = 5;
/// The longest body of a frame. It bounds what a remote helper can make the host allocate.
pub const MAX_FRAME_LEN: usize = 1 << 30;
/// The most that a command may write to `WASMCMD_OUTPUT`.
pub const MAX_RESULT_LEN: usize = 16 << 20;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Request {
    pub argv: Vec<String>,
    /// The working directory. By default it is the project, or else the home.
    #[serde(with = "crate::paths::any_path")]
    pub dir: Option<PathBuf>,
    /// Variables to set on top of those that the command inherits.
    pub env: Vec<(String, String)>,
    pub has_stdin: bool,
    /// Whether the command gets a terminal in place of pipes. All its output then arrives as stdout.
    pub pty: bool,
    /// The content of the file that `WASMCMD_STATE` names. Without it there is no `WASMCMD_OUTPUT` either.
    pub state: Option<String>,
    /// The key in `WASMCMD_OUTPUT` under which a create writes its thing's id. The supervisor also notes that in the
    /// run's lock file, where the next run finds it if the host is killed.
    pub id_key: Option<String>,
    pub ends_leftovers: bool,
    /// The command's sandbox. `None` runs it unconfined.
    pub confinement: Option<Confinement>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Status {
    Exited(i32),
    Signalled(i32),
    NotStarted(String),
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct LearnedGrant {
    pub key: String,
    /// What to list under that key, as a user would write it.
    pub value: String,
    /// Whether the command has it anyway, as long as that key isn't given.
    pub is_default: bool,
    /// What the user should know before keeping it.
    pub remark: Option<String>,
}

/// What a supervisor saw of a confined command, other than its denials.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Findings {
    /// Whether it may have been refused something that a grant would allow.
    pub may_lack_grant: bool,
    /// The grants that it needs, if they were being learnt.
    pub learned: Option<Vec<LearnedGrant>>,
    /// The path of its `TMPDIR`, which goes when the command ends.
    pub private_folder: Option<String>,
}

/// All that a supervisor reports when a command has ended.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Outcome {
    pub status: Status,
    /// What the command wrote to `WASMCMD_OUTPUT`, or why that can't be read. `None` if there is no such file.
    pub result: Option<Result<String, String>>,
    pub denials: Vec<Denial>,
    pub findings: Findings,
    /// Whether the supervisor can take another command. It can't if this one left processes behind, which it
    /// goes on serving.
    pub reusable: bool,
}

/// One message. The host sends the first three kinds, and the supervisor the others.
#[derive(Debug)]
pub enum Frame {
    Run(Box<Request>),
    /// A chunk of the command's stdin. An empty one ends the input.
    Stdin(Vec<u8>),
    Stop,
    Stdout(Vec<u8>),
    Stderr(Vec<u8>),
    /// The command has ended. This is the last frame about it.
    Done(Outcome),
}

impl Frame {
    /// The frame as it is sent: its header, then its body.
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

    /// The length of the body that follows a header. Refuses one over [`MAX_FRAME_LEN`].
    pub fn body_len([_, len @ ..]: [u8; HEADER_LEN]) -> io::Result<usize> {
        let len = u32::from_be_bytes(len) as usize;
        if len > MAX_FRAME_LEN {
            return Err(io::Error::other("the supervisor's message is too long"));
        }
        Ok(len)
    }

    /// Makes a frame from the first byte of its header, and its body.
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

    /// Reads exactly one frame, blocking until it is whole.
    pub fn read(mut from: impl Read) -> io::Result<Frame> {
        let mut header = [0; HEADER_LEN];
        from.read_exact(&mut header)?;
        let mut body = vec![0; Frame::body_len(header)?];
        from.read_exact(&mut body)?;
        Frame::decode(header[0], body)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_frame_is_a_kind_a_length_and_a_body() {
        assert_eq!(Frame::Stdout(b"hi".into()).encode().unwrap(), b"1\0\0\0\x02hi");
        assert_eq!(Frame::Stop.encode().unwrap(), b"s\0\0\0\0");
    }

    #[test]
    fn frames_are_read_back_one_at_a_time() {
        let request =
            Request { argv: vec!["true".into()], confinement: Some(Confinement::default()), ..Request::default() };
        let denial = Denial { action: "read /a".into(), grant: "read".into(), value: "/a".into(), guessed: true };
        let outcome = Outcome {
            status: Status::Exited(3),
            result: Some(Err("why".into())),
            denials: vec![denial],
            findings: Findings::default(),
            reusable: true,
        };
        let frames = [
            Frame::Run(Box::new(request)),
            Frame::Stdin(vec![0, 0xff]),
            Frame::Stdin(Vec::new()),
            Frame::Stop,
            Frame::Stdout(vec![b'x'; 300]),
            Frame::Stderr(b"\n".into()),
            Frame::Done(outcome),
        ];
        let bytes: Vec<u8> = frames.iter().flat_map(|frame| frame.encode().unwrap()).collect();
        let mut rest = &bytes[..];
        for sent in frames {
            assert_eq!(format!("{:?}", Frame::read(&mut rest).unwrap()), format!("{sent:?}"));
        }
        assert!(rest.is_empty());
    }

    #[test]
    fn a_frame_that_is_cut_short_is_an_error() {
        let bytes = Frame::Stdout(b"hello".into()).encode().unwrap();
        for len in 0..bytes.len() {
            assert_eq!(Frame::read(&bytes[..len]).unwrap_err().kind(), io::ErrorKind::UnexpectedEof);
        }
    }

    #[test]
    fn a_body_may_be_as_long_as_the_limit_and_no_longer() {
        let announcing = |len: usize| {
            let [a, b, c, d] = (len as u32).to_be_bytes();
            Frame::body_len([b'1', a, b, c, d])
        };
        assert_eq!(announcing(MAX_FRAME_LEN).unwrap(), MAX_FRAME_LEN);
        assert!(announcing(MAX_FRAME_LEN + 1).is_err());
    }

    #[test]
    fn an_unknown_kind_or_a_damaged_body_is_an_error() {
        for (kind, body) in [(b'?', ""), (b'r', "{"), (b'd', "{}")] {
            assert!(Frame::decode(kind, body.into()).is_err(), "{}", kind as char);
        }
    }
}
