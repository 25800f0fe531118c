//! Turns a plugin's source into a compiled plugin, checking its digest on the way.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, OnceLock};
use std::time::Duration;

use tokio::sync::OnceCell;
use tokio::time::Instant;
use wasmtime::component::Component;

use super::cache::{self, FileIdentity};
use super::call::Plugin;
use super::download_terms::DownloadTerms;
use super::runtime::Runtime;
use super::source::{self, Source, normal_digest};
use crate::background::blocking;
use crate::error::{Result, bail, error};
use crate::report::{Log, lock};
use crate::schema::units::show_duration;

/// How long a compile may take before the user is told what they are waiting for.
const QUIET_COMPILE: Duration = Duration::from_millis(700);

/// The plugins that this process has loaded. Each distinct one is compiled once, however many resources ask at
/// once.
#[derive(Default)]
pub struct Plugins {
    /// Started by the first plugin, so that a run without one doesn't pay for it.
    runtime: OnceLock<Result<Arc<Runtime>>>,
    digests: Mutex<HashMap<FileIdentity, String>>,
    compiled: Mutex<HashMap<String, Arc<OnceCell<Arc<Plugin>>>>>,
}

impl Plugins {
    /// Loads the plugin at `source`, which must have the digest `sha256` if that is given. A download must have
    /// one.
    ///
    /// `approve` can refuse the plugin by its digest, before anything is compiled or downloaded. For a download
    /// without `sha256` it is given an empty one. The `terms` don't apply to a plugin that is in the cache.
    pub async fn load(
        &self,
        source: &Source,
        sha256: Option<&str>,
        approve: impl Fn(&str) -> Result<()>,
        terms: &DownloadTerms,
        log: &Log,
    ) -> Result<Arc<Plugin>> {
        let asked_at = Instant::now();
        let expected = sha256.map(normal_digest);
        let digest = match (source, &expected) {
            (Source::File { .. }, _) => self.digest_of_file(source).await?,
            (_, Some(expected)) => expected.clone(),
            (_, None) => {
                approve("")?;
                let digest = crate::digest::sha256(read(source, None, terms, asked_at).await?);
                bail!("a downloaded plugin needs its digest. If you trust what it holds now, add\n  sha256: {digest}")
            }
        };
        if let Some(expected) = expected.filter(|expected| *expected != digest) {
            return Err(source::mismatch(&digest, &expected));
        }
        approve(&digest)?;
        let slot = lock(&self.compiled).entry(digest.clone()).or_default().clone();
        let prepare = async || {
            let runtime = self.runtime.get_or_init(Runtime::start).clone()?;
            let (engine, key) = (runtime.engine.clone(), digest.clone());
            let component = match blocking(move || Ok(cache::load_compiled(&engine, &key))).await? {
                Some(component) => component,
                None => {
                    let bytes = read(source, Some(digest.clone()), terms, asked_at).await?;
                    compile(runtime.clone(), source, bytes, digest.clone(), log).await?
                }
            };
            blocking(move || Ok(Arc::new(Plugin { digest, ready: runtime.link(&component)?, runtime }))).await
        };
        slot.get_or_try_init(prepare).await.cloned()
    }

    /// The digest of each plugin that has been loaded.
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
            blocking(move || cache::remember_digest(identity, || Ok(crate::digest::sha256(source.read(&[])?)))).await?;
        lock(&self.digests).extend(identity.map(|identity| (identity, digest.clone())));
        Ok(digest)
    }
}

/// Reads or downloads a plugin's bytes, which must have the `digest` if that is given.
///
/// The time limit runs from `asked_at`, so that resources which wait their turn at one stalled server don't each
/// wait afresh.
async fn read(source: &Source, digest: Option<String>, terms: &DownloadTerms, asked_at: Instant) -> Result<Vec<u8>> {
    let limit = terms.timeout.filter(|limit| !limit.is_zero() && !matches!(source, Source::File { .. }));
    let (source, ceilings) = (source.clone(), terms.ceilings.clone());
    let reading = blocking(move || match digest {
        Some(digest) => source.read_verified(&digest, &ceilings),
        None => source.read(&ceilings),
    });
    let Some(limit) = limit else { return reading.await };
    let late = |_| error!("its download timed out after {} (`timeout`)", show_duration(limit));
    tokio::time::timeout_at(asked_at + limit, reading).await.map_err(late)?
}

/// Compiles a plugin into the cache, and says so if that takes a while.
async fn compile(
    runtime: Arc<Runtime>,
    source: &Source,
    bytes: Vec<u8>,
    digest: String,
    log: &Log,
) -> Result<Component> {
    let work = blocking(move || cache::load_or_compile(&runtime.engine, &digest, || runtime.compile(&bytes)));
    tokio::pin!(work);
    if let Ok(done) = tokio::time::timeout(QUIET_COMPILE, &mut work).await {
        return done;
    }
    log.status(format!("compiling {source}; later runs take it from the cache"));
    work.await
}
