//! The bound on a plugin's size, wherever it is read from.

use std::io::Read;

use crate::model::{Result, bail};

/// The largest plugin: several times the largest real component, which is Python's at under 20 MiB.
const MAX_PLUGIN_LEN: u64 = 256 << 20;

/// Reads all of `reader`, or fails once it has given more than a plugin may hold.
pub(super) fn read_capped(reader: impl Read) -> Result<Vec<u8>> {
    let mut bytes = Vec::new();
    if reader.take(MAX_PLUGIN_LEN + 1).read_to_end(&mut bytes)? as u64 > MAX_PLUGIN_LEN {
        bail!("it is over the limit of {} MiB for a plugin or a package", MAX_PLUGIN_LEN >> 20);
    }
    Ok(bytes)
}
