//! Files on a host. Each method is a few requests, and callers run many at once.

use std::io::Read;
use std::sync::Arc;

use futures_util::{FutureExt, StreamExt, TryStreamExt, future, stream::FuturesUnordered};
use russh::ChannelMsg;
use russh_sftp::client::RawSftpSession;
use russh_sftp::client::error::Error as SftpError;
use russh_sftp::protocol::{FileAttributes, FileType, OpenFlags, Packet, StatusCode};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::sync::Semaphore;
use tokio_util::task::AbortOnDropHandle;

use super::remote::Remote;
use super::shell::GO;
use crate::digest::{Sha256, random_hex};
use crate::error::{Context, Result, bail, error};

/// The bytes in one read or write. Every server takes the first; OpenSSH, which announces `limits@openssh.com`,
/// takes the second. It would take four times that, but more slowly.
const CHUNK_LENS: [usize; 2] = [32 << 10, 64 << 10];
/// The most bytes that are sent and not yet answered. It bounds memory, whatever the size and number of the
/// files.
const MAX_IN_FLIGHT: usize = 8 << 20;
/// The most files that are open at once. The client library holds a handle as text, and OpenSSH's stop being
/// valid UTF-8 at 128.
const MAX_OPEN_FILES: usize = 128;
const PIPE_LEN: usize = 256 << 10;
/// How long one request may take. Keepalives find a dead host much sooner, so this only has to outlast a slow
/// link.
const REQUEST_TIMEOUT_SECONDS: u64 = 1800;
/// The folders in which systems keep OpenSSH's `sftp-server`.
const SERVERS: &str = "/usr/lib/openssh /usr/libexec/openssh /usr/lib/ssh /usr/libexec";

/// What a host says of one path.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct FileInfo {
    /// What is there.
    pub kind: FileKind,
    /// Its permission bits, with the set-id and sticky bits. 0 if the server doesn't tell them.
    pub mode: u32,
    /// Its length in bytes, if the server tells it.
    pub len: Option<u64>,
}

/// What kind of thing a path on a host names.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum FileKind {
    /// A regular file.
    File,
    /// A folder.
    Folder,
    /// A symbolic link.
    Link,
    /// A device, a socket or a FIFO, or something whose kind the server doesn't tell.
    Other,
}

impl FileInfo {
    fn from_attributes(attributes: &FileAttributes) -> FileInfo {
        let kind = match attributes.file_type() {
            FileType::File => FileKind::File,
            FileType::Dir => FileKind::Folder,
            FileType::Symlink => FileKind::Link,
            FileType::Other => FileKind::Other,
        };
        FileInfo { kind, mode: attributes.permissions.unwrap_or(0) & 0o7777, len: attributes.size }
    }
}

/// An SFTP session with a host.
pub struct Sftp {
    raw: RawSftpSession,
    chunk_len: usize,
    /// Whether the server can rename a file over another in one step.
    renames_over: bool,
    in_flight: Semaphore,
    open_files: Semaphore,
    /// The task that moves bytes between the client library and the SSH session.
    _carrier: AbortOnDropHandle<()>,
}

impl Remote<'_> {
    /// Opens an SFTP session. With `sudo` it runs `sftp-server` itself, since the subsystem would run as the
    /// user.
    pub async fn sftp(self) -> Result<Sftp> {
        let mut session = if self.sudo {
            let mut shell = self.require_shell().await?;
            let script = format!(
                "for d in {SERVERS}; do [ -x $d/sftp-server ] && {{ echo {GO}; exec $d/sftp-server; }}; done; exit"
            );
            shell
                .until_go(&script)
                .await?
                .map_err(|_| error!("a copy with `sudo` needs OpenSSH's sftp-server on the host"))?;
            shell.session
        } else {
            let session = self.pool.session(self.connection, self.stop, self.log).await?;
            session.writer.request_subsystem(true, "sftp").await?;
            session
        };
        // The pipe joins many small requests into few packets.
        let (ours, theirs) = tokio::io::duplex(PIPE_LEN);
        let carrier = tokio::spawn(async move {
            let ((mut requests, mut replies), writer) = (tokio::io::split(ours), Arc::clone(&session.writer));
            let send = async {
                let mut batch = Vec::with_capacity(PIPE_LEN);
                while requests.read_buf(&mut batch).await.is_ok_and(|count| count > 0)
                    && writer.data_bytes(batch.clone()).await.is_ok()
                {
                    batch.clear();
                }
            };
            let receive = async {
                while let Some(message) = session.reader.wait().await {
                    match message {
                        ChannelMsg::Data { data } if replies.write_all(&data).await.is_ok() => {}
                        ChannelMsg::Data { .. } | ChannelMsg::Failure | ChannelMsg::Close => break,
                        _ => {}
                    }
                }
            };
            tokio::select! { () = send => {}, () = receive => {} }
        });
        let raw = RawSftpSession::new(theirs);
        raw.set_timeout(self.connection.target().attempt_timeout.as_secs());
        let offered = raw.init().await.context(|| format!("{} doesn't speak SFTP", self.connection))?.extensions;
        raw.set_timeout(REQUEST_TIMEOUT_SECONDS);
        Ok(Sftp {
            chunk_len: CHUNK_LENS[usize::from(offered.contains_key("limits@openssh.com"))],
            renames_over: offered.contains_key("posix-rename@openssh.com"),
            in_flight: Semaphore::new(MAX_IN_FLIGHT),
            open_files: Semaphore::new(MAX_OPEN_FILES),
            _carrier: AbortOnDropHandle::new(carrier),
            raw,
        })
    }
}

fn attributes(mode: Option<u32>, owner: Option<(u32, u32)>) -> FileAttributes {
    FileAttributes {
        permissions: mode,
        uid: owner.map(|(user, _)| user),
        gid: owner.map(|(_, group)| group),
        ..FileAttributes::empty()
    }
}

fn has_code(error: &SftpError, code: StatusCode) -> bool {
    matches!(error, SftpError::Status(status) if status.status_code == code)
}

/// Sends a request now, which a future would do only once it is awaited. Returns the wait for its answer.
fn send<F: Future>(request: F) -> impl Future<Output = F::Output> {
    let mut request = Box::pin(request);
    request.as_mut().now_or_never().map_or_else(|| request.right_future(), |answer| future::ready(answer).left_future())
}

/// A new temporary name in the same folder as `path`.
fn sibling(path: &str) -> String {
    format!("{}.wasmcmd-{}", &path[..path.rfind('/').map_or(0, |at| at + 1)], random_hex(8))
}

impl Sftp {
    /// Looks at `path`, or with `follow`, at what it leads to if it is a link. `None` if nothing is there.
    pub async fn stat(&self, path: &str, follow: bool) -> Result<Option<FileInfo>> {
        match if follow { self.raw.stat(path).await } else { self.raw.lstat(path).await } {
            Err(cause) if has_code(&cause, StatusCode::NoSuchFile) => Ok(None),
            found => found
                .map(|found| Some(FileInfo::from_attributes(&found.attrs)))
                .context(|| format!("can't look at {path}")),
        }
    }

    /// The text of the symbolic link at `path`.
    pub async fn link_target(&self, path: &str) -> Result<Option<String>> {
        Ok(self.raw.readlink(path).await.context(|| path)?.files.into_iter().next().map(|target| target.filename))
    }

    /// Makes one folder, with the server's default mode unless `mode` is given. It may be there already.
    pub async fn make_folder(&self, path: &str, mode: Option<u32>) -> Result<()> {
        match self.raw.mkdir(path, attributes(mode, None)).await {
            // Another copy may have made it just now.
            Err(_) if self.stat(path, true).await?.is_some_and(|found| found.kind == FileKind::Folder) => Ok(()),
            made => made.map(drop).context(|| format!("can't make the folder {path}")),
        }
    }

    /// Sets whichever are given of the mode, and the user and group ids. The owner goes first, since a change
    /// of owner clears set-id bits.
    pub async fn set_access(&self, path: &str, mode: Option<u32>, owner: Option<(u32, u32)>) -> Result<()> {
        let steps =
            [owner.map(|_| attributes(None, owner)), mode.map(|_| attributes(mode, None))].into_iter().flatten();
        future::try_join_all(steps.map(|step| self.raw.setstat(path, step)))
            .await
            .map(drop)
            .context(|| format!("can't set the mode or owner of {path}"))
    }

    /// Removes a file, a link or an empty folder.
    pub async fn remove(&self, path: &str, is_folder: bool) -> Result<()> {
        if is_folder { self.raw.rmdir(path).await } else { self.raw.remove(path).await }
            .map(drop)
            .context(|| format!("can't remove {path}"))
    }

    /// Writes `len` bytes of `content` to `path`. They go to a private file beside it, which is renamed into
    /// place once it is whole. `sent` is told the length of each chunk, and its error ends the transfer.
    pub async fn put(
        &self,
        path: &str,
        content: impl Read + Send,
        len: u64,
        mode: u32,
        owner: Option<(u32, u32)>,
        sent: &(impl Fn(usize) -> Result<()> + Sync),
    ) -> Result<()> {
        let (temporary, open) = (sibling(path), self.open_files.acquire().await?);
        let flags = OpenFlags::WRITE | OpenFlags::CREATE | OpenFlags::EXCLUDE;
        let handle = self
            .raw
            .open(&temporary, flags, attributes(Some(0o600), None))
            .await
            .context(|| format!("can't write {path}"))?
            .handle;
        // A server takes the requests for one file in order, so none of these waits for an answer.
        let writes = self.send_content(&handle, content, len, sent).await;
        let closed = send(self.raw.close(&handle));
        drop(open);
        let written = async {
            let writes = writes?;
            let set = send(self.set_access(&temporary, Some(mode), owner));
            writes.try_collect::<()>().await?;
            closed.await?;
            set.await
        };
        self.rename_into_place(written.await, &temporary, path).await
    }

    /// Sends `content` to an open file, chunk by chunk. Returns the writes that are still unanswered.
    async fn send_content(
        &self,
        handle: &str,
        mut content: impl Read + Send,
        len: u64,
        sent: &(impl Fn(usize) -> Result<()> + Sync),
    ) -> Result<FuturesUnordered<impl Future<Output = Result<(), SftpError>>>> {
        let (mut offset, mut writes) = (0, FuturesUnordered::new());
        while offset < len {
            let chunk_len = (len - offset).min(self.chunk_len as u64) as usize;
            tokio::select! {
                Some(written) = writes.next() => written?,
                room = self.in_flight.acquire_many(chunk_len as u32) => {
                    let mut chunk = vec![0; chunk_len];
                    content.read_exact(&mut chunk).context(|| "its source changed while it was read")?;
                    sent(chunk_len)?;
                    writes.push(send(self.raw.write(handle, offset, chunk)).map(move |written| written.map(|_| drop(room))));
                    offset += chunk_len as u64;
                }
            }
        }
        Ok(writes)
    }

    /// Makes `path` a symbolic link to `target`, in place of any file or link that is there.
    pub async fn put_link(&self, path: &str, target: &str) -> Result<()> {
        let temporary = sibling(path);
        // OpenSSH takes these two the other way round from the protocol's draft.
        let made = self.raw.symlink(target, &temporary).await;
        self.rename_into_place(made.map(drop).map_err(Into::into), &temporary, path).await
    }

    /// Renames `temporary` to `path` if it was `prepared` without an error. After any error it is removed.
    async fn rename_into_place(&self, prepared: Result<()>, temporary: &str, path: &str) -> Result<()> {
        let renamed = async {
            prepared?;
            if !self.renames_over {
                _ = self.raw.remove(path).await;
                return Ok(self.raw.rename(temporary, path).await.map(drop)?);
            }
            let names =
                [temporary, path].map(|name| [&(name.len() as u32).to_be_bytes(), name.as_bytes()].concat()).concat();
            match self.raw.extended("posix-rename@openssh.com", names).await? {
                Packet::Status(status) if status.status_code == StatusCode::Ok => Ok(()),
                _ => bail!("it can't be replaced"),
            }
        };
        let renamed: Result<()> = renamed.await;
        if renamed.is_err() {
            _ = self.raw.remove(temporary).await;
        }
        renamed.context(|| format!("can't write {path}"))
    }

    /// Hashes a file by reading it back, for a host without `sha256sum`.
    pub async fn sha256(&self, path: &str) -> Result<String> {
        let handle = self.raw.open(path, OpenFlags::READ, FileAttributes::empty()).await?.handle;
        let (mut hash, mut offset) = (Sha256::default(), 0);
        let read = loop {
            match self.raw.read(&handle, offset, self.chunk_len as u32).await {
                Ok(chunk) if !chunk.data.is_empty() => {
                    hash.update(&chunk.data);
                    offset += chunk.data.len() as u64;
                }
                Err(cause) if !has_code(&cause, StatusCode::Eof) => break Err(cause.into()),
                _ => break Ok(hash.finish()),
            }
        };
        _ = self.raw.close(handle).await;
        read
    }
}
