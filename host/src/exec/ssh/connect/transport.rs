//! The stream that SSH runs over.

use std::io;
use std::pin::Pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::task::{Context, Poll};

use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};

/// A TCP connection, a tunnel through a bastion, or a proxy command's pipes.
pub trait ByteStream: AsyncRead + AsyncWrite + Unpin + Send {
    /// Is called after each read.
    fn after_read(&self) {}
}

impl ByteStream for tokio::net::TcpStream {
    /// Acknowledges at once. Without a terminal sshd leaves Nagle's algorithm on, so each delayed acknowledgement
    /// would hold its next small packet back for 40 ms. The kernel clears the option by itself.
    #[cfg(target_os = "linux")]
    fn after_read(&self) {
        _ = rustix::net::sockopt::set_tcp_quickack(self, true);
    }
}

impl ByteStream for russh::ChannelStream<russh::client::Msg> {}

impl ByteStream for tokio::io::Join<tokio::process::ChildStdout, tokio::process::ChildStdin> {}

/// A stream that notes whether the far end has ever sent anything. A host that has is not unreachable.
pub struct Wire {
    pub carrier: Box<dyn ByteStream>,
    /// Is set at the first byte.
    pub has_answered: Arc<AtomicBool>,
}

impl AsyncRead for Wire {
    fn poll_read(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        buffer: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        let before = buffer.filled().len();
        let read = Pin::new(&mut self.carrier).poll_read(context, buffer);
        if buffer.filled().len() > before {
            self.has_answered.store(true, Relaxed);
            self.carrier.after_read();
        }
        read
    }
}

impl AsyncWrite for Wire {
    fn poll_write(mut self: Pin<&mut Self>, context: &mut Context<'_>, data: &[u8]) -> Poll<io::Result<usize>> {
        Pin::new(&mut self.carrier).poll_write(context, data)
    }

    fn poll_flush(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.carrier).poll_flush(context)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.carrier).poll_shutdown(context)
    }
}
