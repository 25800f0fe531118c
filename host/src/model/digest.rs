//! SHA-256 in lowercase hex, and random names.

use std::io::{self, Read, Write};

pub struct Sha256(ring::digest::Context);

impl Default for Sha256 {
    fn default() -> Self {
        Sha256(ring::digest::Context::new(&ring::digest::SHA256))
    }
}

impl Sha256 {
    pub fn update(&mut self, bytes: &[u8]) {
        self.0.update(bytes);
    }

    pub fn finish(self) -> String {
        hex::encode(self.0.finish())
    }
}

impl Write for Sha256 {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.update(bytes);
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

pub fn sha256(bytes: impl AsRef<[u8]>) -> String {
    hex::encode(ring::digest::digest(&ring::digest::SHA256, bytes.as_ref()))
}

pub fn sha256_of(reader: impl Read) -> io::Result<String> {
    let mut hash = Sha256::default();
    io::copy(&mut io::BufReader::with_capacity(64 << 10, reader), &mut hash)?;
    Ok(hash.finish())
}

pub fn random_hex(bytes: usize) -> String {
    hex::encode(std::iter::repeat_with(rand::random::<u8>).take(bytes).collect::<Vec<_>>())
}
