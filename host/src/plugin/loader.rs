//! Turns a plugin's source into a compiled plugin, checking its digest on the way.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};

use tokio::sync::OnceCell;
use tokio::time::Instant;

use super::bounded::CompileBounds;
use super::call::Plugin;
use super::compiling::{Compilation, Runtimes, read};
use crate::fetch::cache::{self, FileIdentity};
use crate::fetch::limits::DownloadLimits;
use crate::fetch::source::{self, Source, normal_digest};
use crate::model::{Result, bail};
use crate::output::Log;
use crate::support::background::blocking;
use crate::support::background::lock;

/// The plugins that this process has loaded. Each distinct one is compiled once, however many resources ask at once.
#[derive(Default)]
pub struct Plugins {
    runtimes: Arc<Runtimes>,
    /// Whether every plugin gets optimised code, however long that takes.
    optimises: bool,
    digests: Mutex<HashMap<FileIdentity, String>>,
    compiled: Mutex<HashMap<String, Arc<OnceCell<Arc<Plugin>>>>>,
}

impl Plugins {
    /// A loader that leaves optimised code in the cache, for later runs.
    pub fn optimising() -> Plugins {
        Plugins { optimises: true, ..Plugins::default() }
    }

    /// Loads the plugin at `source`, which must have the digest `sha256` if that is given. A download must have one.
    ///
    /// `approve` can refuse the plugin by its digest, before anything is compiled or downloaded. For a download
    /// without `sha256` it is given an empty one. The `limits` don't apply to a plugin that is in the cache.
    pub async fn load(
        &self,
        source: &Source,
        sha256: Option<&str>,
        approve: impl Fn(&str) -> Result<()>,
        limits: &DownloadLimits,
        bounds: Option<CompileBounds>,
        log: &Log,
    ) -> Result<Arc<Plugin>> {
        let asked_at = Instant::now();
        let expected = sha256.map(normal_digest);
        let digest = match (source, &expected) {
            (Source::File { .. }, _) => self.digest_of_file(source).await?,
            (_, Some(expected)) => expected.clone(),
            (_, None) => {
                approve("")?;
                let digest = crate::model::digest::sha256(read(source, None, limits, asked_at).await?);
                bail!("a downloaded plugin needs its digest. If you trust what it holds now, add\n  sha256: {digest}")
            }
        };
        if let Some(expected) = expected.filter(|expected| *expected != digest) {
            return Err(source::mismatch(&digest, &expected));
        }
        approve(&digest)?;
        let slot = lock(&self.compiled).entry(digest.clone()).or_default().clone();
        let prepare = async || {
            let runtimes = self.runtimes.clone();
            let source = source.clone();
            let limits = limits.clone();
            let compilation = Compilation { runtimes, source, digest, limits, bounds };
            let code = compilation.code(self.optimises, asked_at, log).await?;
            Ok(Arc::new(Plugin::new(compilation, code)))
        };
        slot.get_or_try_init(prepare).await.cloned()
    }

    pub fn loaded(&self) -> Vec<String> {
        lock(&self.compiled).keys().cloned().collect()
    }

    /// Hashes a plugin's file, unless its digest is remembered from this run or an earlier one.
    async fn digest_of_file(&self, source: &Source) -> Result<String> {
        let identity = source.identity()?;
        if let Some(digest) = identity.as_ref().and_then(|identity| lock(&self.digests).get(identity).cloned()) {
            return Ok(digest);
        }
        let source = source.clone();
        let digest =
            blocking(move || cache::remember_digest(identity, || Ok(crate::model::digest::sha256(source.read(&[])?))))
                .await?;
        lock(&self.digests).extend(identity.map(|identity| (identity, digest.clone())));
        Ok(digest)
    }
}
