//! The files under `/proc` that hold lines of `key: value`, such as `status` and `fdinfo/N`.

use std::path::Path;

/// One such file. It is empty if it couldn't be read.
pub struct ProcFields(String);

impl ProcFields {
    pub fn read(path: &Path) -> ProcFields {
        // A process chooses its own name, which need not be UTF-8.
        ProcFields(String::from_utf8_lossy(&std::fs::read(path).unwrap_or_default()).into_owned())
    }

    /// The number under `key`, which is written in base `radix`.
    pub fn number(&self, key: &str, radix: u32) -> Option<u64> {
        let value = self.0.lines().find_map(|line| line.strip_prefix(key)?.strip_prefix(':'))?;
        u64::from_str_radix(value.trim(), radix).ok()
    }
}
