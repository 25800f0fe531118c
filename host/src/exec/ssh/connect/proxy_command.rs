//! A `ProxyCommand`: a program whose stdin and stdout lead to a host.

use std::io;
use std::process::Stdio;
use std::time::Duration;

use tokio::io::AsyncReadExt;
use tokio::process::{Child, Command};
use tokio_util::task::AbortOnDropHandle;

use super::transport::ByteStream;

const MAX_COMPLAINT_LEN: u64 = 2048;
/// How long one that has closed its pipes gets to exit.
const EXIT_WAIT: Duration = Duration::from_millis(500);
/// The exit codes with which a shell says that it couldn't run a program.
const NOT_RUN: [i32; 2] = [126, 127];

/// A running proxy command. Dropping it ends it.
pub struct ProxyCommand {
    child: Child,
    complaints: AbortOnDropHandle<Vec<u8>>,
}

impl ProxyCommand {
    /// Starts `command`, and returns it with its pipes.
    pub fn start(command: &str) -> io::Result<(ProxyCommand, Box<dyn ByteStream>)> {
        let mut shell = Command::new("/bin/sh");
        shell.args(["-c", &format!("exec {command}")]).kill_on_drop(true);
        let mut child = shell.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn()?;
        let pipes = child.stdout.take().zip(child.stdin.take()).zip(child.stderr.take());
        let ((from, to), mut stderr) = pipes.ok_or(io::ErrorKind::BrokenPipe)?;
        let complaints = AbortOnDropHandle::new(tokio::spawn(async move {
            let mut first = Vec::new();
            _ = (&mut stderr).take(MAX_COMPLAINT_LEN).read_to_end(&mut first).await;
            _ = tokio::io::copy(&mut stderr, &mut tokio::io::sink()).await;
            first
        }));
        Ok((ProxyCommand { child, complaints }, Box::new(tokio::io::join(from, to))))
    }

    /// After a failed login: what it printed if it has ended, and whether it couldn't even be run.
    pub async fn last_words(mut self) -> (String, bool) {
        let ended = tokio::time::timeout(EXIT_WAIT, async { tokio::join!(self.child.wait(), self.complaints) }).await;
        let Ok((Ok(status), Ok(printed))) = ended else { return (String::new(), false) };
        (String::from_utf8_lossy(&printed).trim().into(), status.code().is_some_and(|code| NOT_RUN.contains(&code)))
    }
}
