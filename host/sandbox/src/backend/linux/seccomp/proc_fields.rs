//! The files under `/proc` that hold lines of `key: value`, such as `status` and `fdinfo/N`.

use std::fs::File;
use std::io::Read;
use std::path::Path;

/// One such file. It is empty if it couldn't be read.
pub struct ProcFields(String);

impl ProcFields {
    pub fn read(path: &Path) -> ProcFields {
        // Such a file claims to be empty, so without room it would be read a few bytes at a time.
        let mut bytes = Vec::with_capacity(4096);
        _ = File::open(path).and_then(|mut file| file.read_to_end(&mut bytes));
        // A process chooses its own name, which need not be UTF-8.
        ProcFields(String::from_utf8_lossy(&bytes).into_owned())
    }

    /// The number under `key`, which is written in base `radix`.
    pub fn number(&self, key: &str, radix: u32) -> Option<u64> {
        let value = self.0.lines().find_map(|line| line.strip_prefix(key)?.strip_prefix(':'))?;
        u64::from_str_radix(value.trim(), radix).ok()
    }
}
