//! Turns a plugin's source into a compiled plugin, checking its digest on the way.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, OnceLock};
use std::time::Duration;

use tokio::sync::OnceCell;
use wasmtime::component::Component;

use super::cache::{self, FileIdentity};
use super::call::Plugin;
use super::runtime::Runtime;
use super::source::{self, Source, normal_digest};
use crate::background::blocking;
use crate::error::{Result, bail};
use crate::report::{Log, lock};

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
    /// without `sha256` it is given an empty one.
    pub async fn load(
        &self,
        source: &Source,
        sha256: Option<&str>,
        approve: impl Fn(&str) -> Result<()>,
        log: &Log,
    ) -> Result<Arc<Plugin>> {
        let expected = sha256.map(normal_digest);
        let digest = match (source, &expected) {
            (Source::File { .. }, _) => self.digest_of_file(source).await?,
            (_, Some(expected)) => expected.clone(),
            (_, None) => {
                approve("")?;
                let source = source.clone();
                let digest = crate::digest::sha256(blocking(move || source.read()).await?);
                bail!("a downloaded plugin needs its digest. If you trust what it holds now, add\n  sha256: {digest}")
            }
        };
        if let Some(expected) = expected.filter(|expected| *expected != digest) {
            return Err(source::mismatch(&digest, &expected));
        }
        approve(&digest)?;
        let slot = lock(&self.compiled).entry(digest.clone()).or_default().clone();
        slot.get_or_try_init(|| self.compile(source, digest, log)).await.cloned()
    }

    /// Hashes a plugin's file, unless its digest is remembered from this run or an earlier one.
    async fn digest_of_file(&self, source: &Source) -> Result<String> {
        let identity = source.identity()?;
        if let Some(digest) = identity.as_ref().and_then(|identity| lock(&self.digests).get(identity).cloned()) {
            return Ok(digest);
        }
        let source = source.clone();
        let digest =
            blocking(move || cache::remember_digest(identity, || Ok(crate::digest::sha256(source.read()?)))).await?;
        lock(&self.digests).extend(identity.map(|identity| (identity, digest.clone())));
        Ok(digest)
    }

    async fn compile(&self, source: &Source, digest: String, log: &Log) -> Result<Arc<Plugin>> {
        let runtime = self.runtime.get_or_init(Runtime::start).clone()?;
        let (name, source) = (source.to_string(), source.clone());
        let work = blocking(move || {
            let build = || -> Result<Component> { runtime.compile(&source.read_verified(&digest)?) };
            let ready = runtime.link(&cache::load_or_compile(&runtime.engine, &digest, build)?)?;
            Ok(Arc::new(Plugin { digest, runtime, ready }))
        });
        tokio::pin!(work);
        if let Ok(done) = tokio::time::timeout(QUIET_COMPILE, &mut work).await {
            return done;
        }
        log.status(format!("compiling {name}; later runs take it from the cache"));
        work.await
    }
}
