//! Prints the page at the `host:port` that it is given. Built for musl, it uses that library's resolver.

use std::io::{self, Write};

fn main() -> io::Result<()> {
    let mut stream = std::net::TcpStream::connect(std::env::args().nth(1).unwrap_or_default())?;
    stream.write_all(b"GET / HTTP/1.0\r\n\r\n")?;
    io::copy(&mut stream, &mut io::stdout()).map(drop)
}
