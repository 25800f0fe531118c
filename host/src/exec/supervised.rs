//! Our side of the conversation with a supervisor, local or remote.

use std::io;

use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt};
use tokio_util::sync::CancellationToken;
use wasmcmd_sandbox::protocol::{Frame, HEADER_LEN, Outcome};

use super::job::{Job, Sink, Stdin};
use crate::output::Level;

/// Sends `job` and its input to a supervisor, and passes the output to `sink` until the outcome arrives. When
/// `stop` fires, it asks the supervisor to end the command.
pub async fn converse(
    replies: &mut (impl AsyncRead + Unpin),
    requests: &mut (impl AsyncWrite + Unpin),
    job: Job,
    sink: &mut impl Sink,
    stop: &CancellationToken,
) -> io::Result<Outcome> {
    let has_stdin = job.request.has_stdin;
    let mut opening = Frame::Run(Box::new(job.request)).encode()?;
    let mut streamed = None;
    match job.stdin {
        Stdin::Text(text) => {
            opening.extend([Frame::Stdin(text.into()).encode()?, Frame::Stdin(Vec::new()).encode()?].concat())
        }
        Stdin::Stream(chunks) => streamed = Some(chunks),
        Stdin::None => {}
    }
    // Streamed input may be cut off in the middle of a frame, after which the supervisor can't be used again.
    let mut sent_whole = false;
    let speak = async {
        requests.write_all(&opening).await?;
        if let Some(mut chunks) = streamed
            && has_stdin
        {
            while let Some(Some(chunk)) = stop.run_until_cancelled(chunks.recv()).await {
                requests.write_all(&Frame::Stdin(chunk).encode()?).await?;
            }
            requests.write_all(&Frame::Stdin(Vec::new()).encode()?).await?;
        } else {
            sent_whole = true;
        }
        stop.cancelled().await;
        requests.write_all(&Frame::Stop.encode()?).await
    };
    let listen = async {
        loop {
            let mut header = [0; HEADER_LEN];
            replies.read_exact(&mut header).await?;
            let mut body = vec![0; Frame::body_len(header)?];
            replies.read_exact(&mut body).await?;
            match Frame::decode(header[0], body)? {
                Frame::Stdout(data) => sink.write(Level::Stdout, &data).await,
                Frame::Stderr(data) => sink.write(Level::Stderr, &data).await,
                Frame::Done(outcome) => return Ok(outcome),
                _ => return Err(io::Error::other("the supervisor spoke out of turn")),
            }
        }
    };
    // A failed write shows up as the end of the replies, after any outcome that was already sent.
    let speak_then_wait = async {
        let _: io::Result<()> = speak.await;
        std::future::pending().await
    };
    let outcome: Outcome = tokio::select! {
        biased;
        never = speak_then_wait => never,
        outcome = listen => outcome,
    }?;
    Ok(Outcome { reusable: outcome.reusable && sent_whole && !stop.is_cancelled(), ..outcome })
}
