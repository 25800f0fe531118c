//! Where a download may connect, and how long it may take.

use std::net::IpAddr;
use std::path::PathBuf;
use std::time::Duration;

use wasmcmd_sandbox::grants::network::Destination;

use crate::model::{Cause, Error, Result};

/// What binds the download of one plugin. By default, only the client's own time limits do.
#[derive(Clone, Default)]
pub struct DownloadLimits {
    /// One for each policy. A server must be within all of them.
    pub ceilings: Vec<SourceCeiling>,
    pub timeout: Option<Duration>,
}

/// The servers that one policy lets plugins come from.
#[derive(Clone, Debug)]
pub struct SourceCeiling {
    /// The policy's file, which a refusal names.
    pub policy: PathBuf,
    pub sources: Vec<Destination>,
    /// Its `sandbox.network`. A command may ask these servers for anything, so a download gives away no more.
    pub network: Vec<Destination>,
}

impl SourceCeiling {
    /// Checks that `server` may be contacted. The refusal ends with the line that would allow it.
    pub fn check(&self, server: &Destination) -> Result<()> {
        if self.grants().any(|grant| grant.covers(server)) {
            return Ok(());
        }
        let what = format!("a download from {server}");
        let key = "plugins.sources".into();
        let denial = Error::from(Cause::Denied { policy: self.policy.clone(), what, key });
        let listed: Vec<String> = self.sources.iter().chain([server]).map(|each| format!("\"{each}\"")).collect();
        Err(denial.reword(|words| format!("{words}. Under `plugins`, write\n  sources: [{}]", listed.join(", "))))
    }

    /// Whether `server` may be contacted at an `address` that its name resolved to.
    pub(super) fn opens(&self, server: &Destination, address: IpAddr) -> bool {
        self.grants().any(|grant| grant.opens(server, address))
    }

    fn grants(&self) -> impl Iterator<Item = &Destination> {
        self.sources.iter().chain(&self.network)
    }
}
