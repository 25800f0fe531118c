//! An SFTP session, and its requests. Each is sent when its method is called, so callers needn't wait between them.

use std::time::Duration;

use bytes::Bytes;

use super::exchange::Exchange;
use super::file_info::{FileInfo, FileOwner};
use super::packet::Argument::{self, Access, Number, Offset};
use super::packet::{END, MISSING, OK, PacketType, SftpReply};
use crate::exec::ssh::remote::Remote;
use crate::exec::ssh::shell::GO;
use crate::model::{Error, Result, error};

/// The bytes in one read or write. Every server takes the first; one that announces `limits@openssh.com` takes the
/// second. OpenSSH would take four times that, but more slowly.
const CHUNK_LENS: [usize; 2] = [32 << 10, 64 << 10];
const SERVERS: &str = "/usr/lib/openssh /usr/libexec/openssh /usr/lib/ssh /usr/libexec";
/// The extension that renames a file over another in one step.
const POSIX_RENAME: &str = "posix-rename@openssh.com";

#[derive(Clone, Copy)]
pub enum OpenMode {
    /// To read it.
    Read = 0x1,
    /// To write to one that exists.
    Write = 0x2,
    /// To write a new, private one. This fails if anything has that name, even a link.
    Create = 0x2 | 0x8 | 0x20,
    /// To write one from its start, through any link. A new one has the server's default mode.
    Overwrite = 0x2 | 0x8 | 0x10,
}

pub struct Sftp {
    exchange: Exchange,
    /// The most bytes to put in one read or write.
    pub chunk_len: usize,
    pub renames_over: bool,
}

impl Remote<'_> {
    /// Opens an SFTP session, or returns `None` if the host has no server for one. With `sudo` it runs `sftp-server`
    /// itself, since the subsystem would run as the user.
    pub async fn sftp(self) -> Result<Option<Sftp>> {
        let session = if self.sudo {
            let mut shell = self.require_shell("`sudo`").await?;
            let script = format!(
                "for d in {SERVERS}; do [ -x $d/sftp-server ] && {{ echo {GO}; exec $d/sftp-server; }}; done; exit"
            );
            if shell.until_go(&script).await?.is_err() {
                return Ok(None);
            }
            shell.session
        } else {
            let session = self.pool.session(self.connection, self.stop, self.log).await?;
            session.writer.request_subsystem(true, "sftp").await?;
            session
        };
        let exchange = Exchange::over(session);
        let greeting =
            tokio::time::timeout(self.connection.target().attempt_timeout, exchange.ask(PacketType::Init, &[]));
        let Ok(Ok(SftpReply::Version(extensions))) = greeting.await else { return Ok(None) };
        let offers = |name: &str| extensions.iter().any(|offered| offered == name);
        let chunk_len = CHUNK_LENS[usize::from(offers("limits@openssh.com"))];
        Ok(Some(Sftp { exchange, chunk_len, renames_over: offers(POSIX_RENAME) }))
    }
}

fn text(text: &str) -> Argument<'_> {
    Argument::Bytes(text.as_bytes())
}

/// The error for a reply that isn't the one hoped for.
fn refusal(reply: SftpReply) -> Error {
    match reply {
        // OpenSSH has no other word for most errors.
        SftpReply::Status(_, words) if words == "Failure" => {
            error!("the server reports a failure, as it does for a full or read-only disk")
        }
        SftpReply::Status(code, words) if words.is_empty() => error!("the server answered with the error code {code}"),
        SftpReply::Status(_, words) => Error::other(words),
        _ => error!("the server's answer doesn't fit the request"),
    }
}

impl Sftp {
    /// The least time that a request has taken so far, which is about that of the way there and back.
    pub fn round_trip(&self) -> Duration {
        self.exchange.round_trip()
    }

    /// Sends a request whose answer is only that it was done.
    fn order(&self, verb: PacketType, arguments: &[Argument<'_>]) -> impl Future<Output = Result<()>> + use<> {
        let reply = self.exchange.ask(verb, arguments);
        async {
            match reply.await? {
                SftpReply::Status(OK, _) => Ok(()),
                other => Err(refusal(other)),
            }
        }
    }

    async fn handle(&self, verb: PacketType, arguments: &[Argument<'_>]) -> Result<Bytes> {
        match self.exchange.ask(verb, arguments).await? {
            SftpReply::Bytes(handle) => Ok(handle),
            other => Err(refusal(other)),
        }
    }

    /// Looks at `path`, or with `follow`, at what it leads to if it is a link. `None` if nothing is there.
    pub async fn stat(&self, path: &str, follow: bool) -> Result<Option<FileInfo>> {
        match self.exchange.ask(if follow { PacketType::Stat } else { PacketType::StatLink }, &[text(path)]).await? {
            SftpReply::Info(found) => Ok(Some(found)),
            SftpReply::Status(MISSING, _) => Ok(None),
            _ => Ok(Some(FileInfo::HIDDEN)),
        }
    }

    pub async fn link_target(&self, path: &str) -> Result<String> {
        match self.exchange.ask(PacketType::ReadLink, &[text(path)]).await? {
            SftpReply::Names(mut names) if names.len() == 1 => Ok(names.remove(0).0),
            other => Err(refusal(other)),
        }
    }

    /// Where `path` leads, as an absolute path without links. `None` if the server can't say.
    pub async fn real_path(&self, path: &str) -> Result<Option<String>> {
        match self.exchange.ask(PacketType::RealPath, &[text(path)]).await? {
            SftpReply::Names(mut names) => Ok(names.pop().map(|(name, _)| name)),
            _ => Ok(None),
        }
    }

    /// The entries of a folder, as the server names them. It stops once it has more than `most`.
    pub async fn list(&self, folder: &str, most: usize) -> Result<Vec<(String, FileInfo)>> {
        let handle = self.handle(PacketType::OpenFolder, &[text(folder)]).await?;
        let mut entries = Vec::new();
        while entries.len() <= most {
            match self.exchange.ask(PacketType::ReadFolder, &[Argument::Bytes(&handle)]).await? {
                SftpReply::Names(more) if !more.is_empty() => entries.extend(more),
                SftpReply::Names(_) | SftpReply::Status(END, _) => break,
                other => return Err(refusal(other)),
            }
        }
        drop(self.close(&handle));
        Ok(entries)
    }

    /// Opens a file, and returns its handle.
    pub async fn open(&self, path: &str, how: OpenMode) -> Result<Bytes> {
        let mode = matches!(how, OpenMode::Create).then_some(0o600);
        self.handle(PacketType::Open, &[text(path), Number(how as u32), Access(mode, None)]).await
    }

    /// Reads at most `len` bytes. There are none at the end of the file.
    pub fn read(&self, handle: &[u8], offset: u64, len: usize) -> impl Future<Output = Result<Bytes>> + use<> {
        let reply = self.exchange.ask(PacketType::Read, &[Argument::Bytes(handle), Offset(offset), Number(len as u32)]);
        async move {
            match reply.await? {
                SftpReply::Bytes(data) if data.len() <= len => Ok(data),
                SftpReply::Status(END, _) => Ok(Bytes::new()),
                other => Err(refusal(other)),
            }
        }
    }

    /// Writes part of a file.
    pub fn write(&self, handle: &[u8], offset: u64, data: &[u8]) -> impl Future<Output = Result<()>> + use<> {
        self.order(PacketType::Write, &[Argument::Bytes(handle), Offset(offset), Argument::Bytes(data)])
    }

    pub fn close(&self, handle: &[u8]) -> impl Future<Output = Result<()>> + use<> {
        self.order(PacketType::Close, &[Argument::Bytes(handle)])
    }

    /// Sets whichever are given of the mode and the owner, of the file that has this path, or with `is_open` this
    /// handle. The owner goes first, since a change of owner clears set-id bits.
    pub fn set_access(
        &self,
        (file, is_open): (&[u8], bool),
        mode: Option<u32>,
        owner: Option<FileOwner>,
    ) -> impl Future<Output = Result<()>> + use<> {
        let verb = if is_open { PacketType::SetStatOfHandle } else { PacketType::SetStat };
        let steps = [owner.map(|_| Access(None, owner)), mode.map(|_| Access(mode, None))];
        let sent = steps.map(|step| step.map(|step| self.order(verb, &[Argument::Bytes(file), step])));
        async {
            for step in sent.into_iter().flatten() {
                step.await?;
            }
            Ok(())
        }
    }

    /// Makes one folder. The server's umask applies to `mode`.
    pub fn make_folder(&self, path: &str, mode: Option<u32>) -> impl Future<Output = Result<()>> + use<> {
        self.order(PacketType::MakeFolder, &[text(path), Access(mode, None)])
    }

    /// Makes a link. OpenSSH takes the target first, and the protocol's draft has it second.
    pub fn make_link(&self, first: &str, second: &str) -> impl Future<Output = Result<()>> + use<> {
        self.order(PacketType::MakeLink, &[text(first), text(second)])
    }

    pub fn remove(&self, path: &str) -> impl Future<Output = Result<()>> + use<> {
        self.order(PacketType::Remove, &[text(path)])
    }

    pub fn remove_folder(&self, path: &str) -> impl Future<Output = Result<()>> + use<> {
        self.order(PacketType::RemoveFolder, &[text(path)])
    }

    /// Gives a file or a link another name.
    pub fn rename(&self, from: &str, to: &str) -> impl Future<Output = Result<()>> + use<> {
        match self.renames_over {
            true => self.order(PacketType::Extended, &[text(POSIX_RENAME), text(from), text(to)]),
            false => self.order(PacketType::Rename, &[text(from), text(to)]),
        }
    }
}
