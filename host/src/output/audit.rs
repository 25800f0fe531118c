//! The audit log: a JSON line for each verdict, command and denial.

use std::fs::File;
use std::io::Write;
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use serde_json::Value as Json;

use super::inert::inert_json;
use super::log::Log;
use super::print;
use crate::model::{Context, Result};

pub struct Audit {
    pub path: PathBuf,
    file: File,
}

impl Audit {
    /// Opens it for appending, and creates it if need be.
    pub fn open(path: &Path) -> Result<Audit> {
        // An earlier command may have left a link here.
        let no_follow = if path.starts_with("/dev") { 0 } else { rustix::fs::OFlags::NOFOLLOW.bits() as i32 };
        let file = File::options().append(true).create(true).mode(0o600).custom_flags(no_follow).open(path);
        Ok(Audit {
            file: file.context(|| format!("can't open the audit log {}", path.display()))?,
            path: std::path::absolute(path)?,
        })
    }

    /// Appends an entry, masked as `log` is. It is one write, so that processes can share the file.
    pub fn record(&self, mut entry: Json, log: &Log) -> Result<()> {
        // The keys are ours, and stay readable to scripts even if a secret happens to spell one.
        for value in entry.as_object_mut().into_iter().flat_map(|fields| fields.values_mut()) {
            log.secrets().mask_json(value);
            *value = print::data(value.take());
        }
        entry["time"] = SystemTime::UNIX_EPOCH.elapsed().map_or(0.0, |time| time.as_millis() as f64 / 1000.0).into();
        let line = inert_json(&entry.to_string()) + "\n";
        (&self.file).write_all(line.as_bytes()).context(|| format!("can't write the audit log {}", self.path.display()))
    }
}
