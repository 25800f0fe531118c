//! A POSIX shell on the host. Scripts reach it through stdin, so nothing in them shows in a process
//! list, and the user's login shell, which may be fish or csh, never parses them.

use std::sync::Arc;

use bytes::Bytes;
use russh::client::Msg;
use russh::{ChannelMsg, ChannelWriteHalf, Pty};

use super::connect::pool::SessionChannel;
use super::remote::Remote;
use crate::model::{Result, bail, error};

/// What a new shell prints, with its process id, once it can take a script.
const READY: &str = "wasmcmd-ready";
/// The prompt that `sudo` is told to use, so that it can be recognised.
const PASSWORD_PROMPT: &str = "wasmcmd-password";
/// The line that a script of ours prints when it is done, or before it hands its stdin to a program.
pub const GO: &str = "wasmcmd-go";
/// The most that is read of a host's banner, or of what a script of ours prints.
const MAX_REPLY_LEN: usize = 64 << 20;

/// One shell word that stands for exactly `text`.
pub fn quote(text: &str) -> String {
    format!("'{}'", text.replace('\'', r"'\''"))
}

/// A shell command that prints exactly `bytes`. `printf` is built in, so they are in no process's arguments.
pub fn printf(bytes: &[u8]) -> String {
    let mut format = String::with_capacity(bytes.len());
    for chunk in bytes.utf8_chunks() {
        format += &chunk.valid().replace('\\', r"\\").replace('%', "%%").replace('\0', r"\000").replace('-', r"\055");
        format.extend(chunk.invalid().iter().map(|byte| format!("\\{byte:03o}")));
    }
    format!("printf {}", quote(&format))
}

/// A running `sh` on the host, which reads scripts from its stdin.
pub struct RemoteShell {
    pub session: SessionChannel,
    pub process_id: u32,
}

impl Remote<'_> {
    /// Starts `sh`, through `sudo` if that was asked for. `None` when the server has no `sh`.
    ///
    /// With `terminal_script_len` it gets a terminal, and takes one script of exactly that length: the rest of
    /// the terminal's input is the command's.
    pub(super) async fn open_shell(self, terminal_script_len: Option<usize>) -> Result<Option<RemoteShell>> {
        let mut session = self.pool.session(self.connection, self.stop, self.log).await?;
        let start = match terminal_script_len {
            Some(len) => {
                session.writer.request_pty(false, "xterm", 200, 50, 0, 0, &[(Pty::ECHO, 0), (Pty::ONLCR, 0)]).await?;
                format!("stty raw -echo; echo {READY} $$; s=$(head -c {len}); stty -raw; eval \"$s\"")
            }
            None => format!("echo {READY} $$; exec sh"),
        };
        let sudo = if self.sudo { format!("sudo -H -S -p {PASSWORD_PROMPT} ") } else { String::new() };
        if self.sudo || terminal_script_len.is_some() {
            session.writer.exec(true, format!("exec {sudo}sh -c '{start}'")).await?;
        } else {
            // With no password to send first, one shell fewer does.
            session.writer.exec(true, "exec sh").await?;
            _ = session.writer.data_bytes(format!("echo {READY} $$\n")).await;
        }
        let greeting =
            tokio::time::timeout(self.connection.target().attempt_timeout, self.greeting(&mut session)).await;
        let greeting = greeting.map_err(|_| {
            error!("{} started no shell in time. If it has none, set `connection.posixShell: false`", self.connection)
        })?;
        Ok(greeting?.map(|process_id| RemoteShell { session, process_id }))
    }

    /// Waits for a new shell to announce its process id, and answers `sudo`'s prompt meanwhile. `None` if no
    /// shell started.
    async fn greeting(self, session: &mut SessionChannel) -> Result<Option<u32>> {
        let mut heard = String::new();
        let mut prompts = 0;
        while heard.len() < MAX_REPLY_LEN {
            match session.reader.wait().await {
                Some(ChannelMsg::Data { data } | ChannelMsg::ExtendedData { data, .. }) => {
                    heard += &String::from_utf8_lossy(&data)
                }
                Some(ChannelMsg::Failure | ChannelMsg::ExitStatus { .. } | ChannelMsg::Close) if !self.sudo => break,
                Some(ChannelMsg::Failure | ChannelMsg::Close) => {
                    bail!("`sudo` failed on {}: {}", self.connection, heard.trim())
                }
                None => bail!("the connection to {} was lost before anything was sent", self.connection),
                Some(_) => {}
            }
            let announced = heard
                .split_inclusive('\n')
                .filter(|line| line.ends_with('\n'))
                .find_map(|line| line.rsplit_once(READY)?.1.trim().parse().ok());
            if announced.is_some() {
                return Ok(announced);
            }
            if self.sudo && heard.matches(PASSWORD_PROMPT).count() > prompts {
                prompts += 1;
                match &self.connection.target().password {
                    _ if session.shared.route.may_be_impostor => bail!(
                        "`sudo` on {} wants a password, and gets none, since the host's key has changed. \
                         Check the new key, and put it in `known_hosts`",
                        self.connection
                    ),
                    Some(password) if prompts == 1 => {
                        session.writer.data_bytes(format!("{}\n", password.expose())).await?
                    }
                    _ => bail!(
                        "`sudo` on {} wants a password. Set `connection.password` to it, or allow NOPASSWD",
                        self.connection
                    ),
                }
            }
        }
        Ok(None)
    }

    /// Starts `sh`, for a `purpose` that can't be served without one.
    pub async fn require_shell(self, purpose: &str) -> Result<RemoteShell> {
        let shell = if self.connection.posix_shell { self.open_shell(None).await? } else { None };
        shell.ok_or_else(|| error!("{purpose} needs a POSIX shell, and {} gives none", self.connection))
    }

    /// Runs a short script of ours, and returns what it prints.
    pub async fn ask(self, purpose: &str, script: &str) -> Result<String> {
        let mut shell = self.require_shell(purpose).await?;
        shell
            .until_go(&format!("{{ {script}\n}} </dev/null 2>/dev/null; echo {GO}"))
            .await?
            .map_err(|said| error!("the host's shell ended early: {said}"))
    }
}

impl RemoteShell {
    pub async fn send(&self, text: String) -> Result<()> {
        Ok(self.session.writer.data_bytes(text).await?)
    }

    /// Its stdin, for writing while its output is read.
    pub fn input(&self) -> Arc<ChannelWriteHalf<Msg>> {
        self.session.writer.clone()
    }

    /// The next part of its stdout. Once it has ended, the error is what it has just printed on stderr.
    pub async fn output(&mut self) -> Result<Bytes> {
        let mut complaints = Vec::new();
        while complaints.len() < MAX_REPLY_LEN {
            match self.session.reader.wait().await.ok_or_else(|| error!("the connection was lost"))? {
                ChannelMsg::Data { data } => return Ok(data),
                ChannelMsg::ExtendedData { data, .. } => complaints.extend_from_slice(&data),
                ChannelMsg::Close => break,
                _ => {}
            }
        }
        bail!("{}", String::from_utf8_lossy(&complaints).trim())
    }

    /// Sends a script, and waits for it to print [`GO`]. Returns what it printed before that, or
    /// as the inner error, all that it printed before it ended.
    pub async fn until_go(&mut self, script: &str) -> Result<Result<String, String>> {
        // In braces, a script that is cut short is a syntax error, and none of it runs.
        self.send(format!("{{ {script}\n}}\n")).await?;
        self.next_go().await
    }

    /// Waits for the next [`GO`] of a script that was already sent, and returns what [`RemoteShell::until_go`] does.
    pub async fn next_go(&mut self) -> Result<Result<String, String>> {
        let mut printed = Vec::new();
        let mut complaints = Vec::new();
        let end = format!("{GO}\n");
        while printed.len() + complaints.len() < MAX_REPLY_LEN {
            match self.session.reader.wait().await.ok_or_else(|| error!("the connection was lost"))? {
                ChannelMsg::Data { data } => printed.extend_from_slice(&data),
                ChannelMsg::ExtendedData { data, .. } => complaints.extend_from_slice(&data),
                ChannelMsg::Close => break,
                _ => {}
            }
            if let Some(before) = printed.strip_suffix(end.as_bytes()) {
                return Ok(Ok(String::from_utf8_lossy(before).into_owned()));
            }
        }
        Ok(Err(String::from_utf8_lossy(&[printed, complaints].concat()).trim().into()))
    }
}
