//! Keeps fetched files in temporary ones. Those have no name, so nobody else reads them and nothing is left of them.
//!
//! Most share one. A large one has its own, near where it is going, so that it is written once and then only named.

use std::collections::HashMap;
use std::fs::File;
use std::io::{self, BufWriter, Read, Write};
use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::sync::Arc;

#[derive(Clone)]
pub struct Spooled {
    file: Arc<File>,
    /// Where its pieces lie, in order. Other files' pieces may lie between them.
    extents: Vec<Range<u64>>,
    is_alone: bool,
}

pub struct Spool {
    writer: BufWriter<File>,
    len: u64,
    extents: Vec<Vec<Range<u64>>>,
    /// The files that don't share, by their places.
    alone: HashMap<usize, File>,
}

impl Spool {
    /// An empty spool for `count` files. Those at the places in `alone` are written to those empty files.
    pub fn new(count: usize, alone: HashMap<usize, File>) -> io::Result<Spool> {
        let writer = BufWriter::with_capacity(256 << 10, tempfile::tempfile()?);
        Ok(Spool { writer, len: 0, extents: vec![Vec::new(); count], alone })
    }

    pub fn add(&mut self, place: usize, bytes: &[u8]) -> io::Result<()> {
        if let Some(own) = self.alone.get_mut(&place) {
            return own.write_all(bytes);
        }
        let start = self.len;
        let extents = &mut self.extents[place];
        self.len += bytes.len() as u64;
        match extents.last_mut().filter(|last| last.end == start) {
            Some(last) => last.end = self.len,
            None => extents.push(start..self.len),
        }
        self.writer.write_all(bytes)
    }

    /// Each file.
    pub fn finish(mut self) -> io::Result<Vec<Spooled>> {
        let shared = Arc::new(self.writer.into_inner()?);
        let spooled = |(place, extents)| match self.alone.remove(&place) {
            Some(own) => {
                let whole = 0..own.metadata()?.len();
                Ok(Spooled { file: own.into(), extents: vec![whole], is_alone: true })
            }
            None => Ok(Spooled { file: shared.clone(), extents, is_alone: false }),
        };
        self.extents.into_iter().enumerate().map(spooled).collect()
    }
}

impl Spooled {
    pub fn len(&self) -> u64 {
        self.extents.iter().map(|extent| extent.end - extent.start).sum()
    }

    /// The temporary file, if that holds nothing else.
    pub fn own_file(&self) -> Option<&File> {
        self.is_alone.then_some(&self.file)
    }

    pub fn reader(&self) -> impl Read + Send + use<> {
        let last_first = self.extents.iter().rev().filter(|extent| !extent.is_empty()).cloned().collect();
        SpoolReader { file: self.file.clone(), last_first }
    }
}

struct SpoolReader {
    file: Arc<File>,
    /// The extents that are still to be read.
    last_first: Vec<Range<u64>>,
}

impl Read for SpoolReader {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let Some(extent) = self.last_first.last_mut() else { return Ok(0) };
        let len = (extent.end - extent.start).min(buffer.len() as u64) as usize;
        let count = self.file.read_at(&mut buffer[..len], extent.start)?;
        extent.start += count as u64;
        self.last_first.pop_if(|extent| extent.is_empty());
        Ok(count)
    }
}
