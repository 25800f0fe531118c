//! A command as the executor takes it, and where its output goes.

use wasmcmd_sandbox::protocol::Request;

use crate::output::Level;

pub struct Job {
    /// What to run, and in which sandbox. For a remote host, an `argv` of one word is a script for the user's shell.
    pub request: Request,
    pub stdin: Stdin,
    /// The script alone, where `argv` wraps it, for a server with no shell to run the wrapper.
    pub as_typed: Option<String>,
}

pub enum Stdin {
    None,
    /// This text, and then the end of input.
    Text(String),
    /// Chunks as they come, until the sender is dropped. Only a supervisor passes these on.
    Stream(tokio::sync::mpsc::Receiver<Vec<u8>>),
}

/// Takes a command's output as it comes.
pub trait Sink: Send {
    /// Takes the next chunk of `stream`, which is stdout or stderr. No more is read until this is done.
    fn write(&mut self, stream: Level, data: &[u8]) -> impl Future<Output = ()> + Send;
}
