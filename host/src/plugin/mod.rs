//! Loads WebAssembly components and asks them about a change.

mod cache;
mod call;
mod download;
mod guest;
mod runtime;
mod source;

use std::collections::HashMap;
use std::sync::{Arc, Mutex, OnceLock};
use std::time::Duration;

use tokio::sync::OnceCell;
use wasmtime::component::Component;

pub use self::bindings::wasmcmd::plugin::types as wit;
pub use self::cache::{cache_folder, default_cache_folder};
pub use self::call::{Allowed, Limits, Question};
pub use self::download::fetch_to;
use self::runtime::Runtime;
pub use self::runtime::{Description, describe};
use self::source::FileIdentity;
pub use self::source::Source;
use crate::background::blocking;
use crate::error::{Result, bail};
use crate::report::{Log, lock};

mod bindings {
    wasmtime::component::bindgen!({
        path: "../wit",
        world: "plugin",
        imports: { default: trappable },
        exports: { default: async },
    });
}

pub const WIT: &str = include_str!("../../../wit/plugin.wit");
/// A compile that ends sooner needs no word of explanation.
const QUIET_COMPILE: Duration = Duration::from_millis(700);

/// A compiled component that fits the interface.
pub struct Plugin {
    pub digest: String,
    runtime: Arc<Runtime>,
    ready: bindings::PluginPre<guest::Guest>,
}

/// Compiles each distinct plugin once, however many resources ask at once.
#[derive(Default)]
pub struct Plugins {
    runtime: OnceLock<Result<Arc<Runtime>>>,
    digests: Mutex<HashMap<FileIdentity, String>>,
    compiled: Mutex<HashMap<String, Arc<OnceCell<Arc<Plugin>>>>>,
}

impl Plugins {
    /// `approve` sees the digest before anything is compiled or downloaded.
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

pub fn normal_digest(text: &str) -> String {
    text.trim_start_matches("sha256:").to_lowercase()
}
