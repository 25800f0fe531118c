//! Fetches what a URL holds: a plugin, or a copy's source.

use std::io::{self, Read};

use tempfile::NamedTempFile;
use tokio_util::sync::CancellationToken;

use super::http_client::{HttpClient, body_of};
use super::limits::SourceCeiling;
use super::size_limit::read_capped;
use crate::model::{Context, Result};
use crate::support::background::blocking;

/// How much is downloaded between two looks at whether anyone still waits for it.
const CHUNK_LEN: u64 = 64 << 10;

pub fn from_url(url: &str, ceilings: &[SourceCeiling]) -> Result<Vec<u8>> {
    let download = || read_capped(body_of(HttpClient::within(ceilings).get(url, "*/*", None)?)?);
    download().context(|| "can't download it")
}

/// Streams a URL of any size into a temporary file, for a copy's source. Dropping the future removes the file, and
/// ends the download.
pub async fn fetch_file(url: &str) -> Result<NamedTempFile> {
    let file = NamedTempFile::new()?;
    let abandoned = CancellationToken::new();
    let _on_drop = abandoned.clone().drop_guard();
    let from = url.to_string();
    let mut to = file.reopen()?;
    let download = blocking(move || {
        let mut body = body_of(HttpClient::within(&[]).get(&from, "*/*", None)?)?;
        while !abandoned.is_cancelled() && io::copy(&mut body.by_ref().take(CHUNK_LEN), &mut to)? > 0 {}
        Ok(())
    });
    download.await.map(|()| file).context(|| format!("can't download {url}"))
}
