//! Files as one tar archive, which is made while it is sent.

use std::io::{self, BufWriter, Read, Write};
use std::time::SystemTime;

use tokio::sync::mpsc;

use crate::kinds::copy::tree::FileData;
use crate::model::{Context, Result, bail};
use crate::support::background::blocking;

const CHUNK_LEN: usize = 128 << 10;
/// How many chunks may wait to be sent.
const CHUNKS_AHEAD: usize = 8;

pub struct TarMember {
    pub name: String,
    pub data: FileData,
    /// How many there must be.
    pub len: u64,
    pub mode: u32,
}

struct ChunkSender(mpsc::Sender<Vec<u8>>);

impl Write for ChunkSender {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.0.blocking_send(bytes.to_vec()).map(|()| bytes.len()).map_err(io::Error::other)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

/// Starts to pack `members` on a thread of its own. Returns the archive's chunks, and the wait for how that ended.
pub fn pack(members: Vec<TarMember>) -> (mpsc::Receiver<Vec<u8>>, impl Future<Output = Result<()>>) {
    let (sender, chunks) = mpsc::channel(CHUNKS_AHEAD);
    let packing = blocking(move || {
        let mut archive = tar::Builder::new(BufWriter::with_capacity(CHUNK_LEN, ChunkSender(sender)));
        let now = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_secs();
        for TarMember { name, data, len, mode } in members {
            let mut header = tar::Header::new_gnu();
            let mut content = data.open()?.take(len);
            header.set_size(len);
            header.set_mode(mode);
            header.set_uid(0);
            header.set_gid(0);
            header.set_mtime(now);
            archive.append_data(&mut header, &name, &mut content).context(|| format!("can't send {name}"))?;
            if content.limit() > 0 {
                bail!("can't send {name}: its source changed while it was read");
            }
        }
        Ok(archive.into_inner()?.flush()?)
    });
    (chunks, packing)
}
