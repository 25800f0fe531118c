//! What both ends of a proxy's connection need of HTTP.

use std::io::{self, Read};
use std::net::TcpStream;
use std::time::Duration;

/// How long the supervisor waits for a connection that it makes for a command.
pub const CONNECT_TIMEOUT: Duration = Duration::from_secs(30);
/// The most that is read of a request's line and headers, which bounds the supervisor's memory.
pub const MAX_HEAD_LEN: usize = 64 << 10;

pub fn with_port(authority: &str) -> String {
    if authority.ends_with(']') || !authority.contains(':') { format!("{authority}:80") } else { authority.into() }
}

/// Reads an HTTP message's first line and headers. It goes byte by byte, so that what follows stays in the socket.
pub fn read_head(stream: &mut TcpStream) -> io::Result<Vec<u8>> {
    let mut head = Vec::new();
    while !head.ends_with(b"\r\n\r\n") && !head.ends_with(b"\n\n") && head.len() < MAX_HEAD_LEN {
        let mut byte = [0];
        stream.read_exact(&mut byte)?;
        head.push(byte[0]);
    }
    Ok(head)
}
