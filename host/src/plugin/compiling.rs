//! Chooses between the two compilers, and gets a plugin's machine code from the cache or from one of them.

use std::sync::{Arc, OnceLock};
use std::time::Duration;

use tokio::time::Instant;

use super::bindings::PluginPre;
use super::bounded::{self, CompileBounds};
use super::guest::Guest;
use super::runtime::Runtime;
use crate::fetch::cache;
use crate::fetch::limits::DownloadLimits;
use crate::fetch::source::Source;
use crate::inputs::Compiler;
use crate::model::schema::units::show_duration;
use crate::model::{Result, error};
use crate::output::Log;
use crate::support::background::blocking;

/// How long a compile may take before the user is told what they are waiting for.
const QUIET_COMPILE: Duration = Duration::from_millis(700);
/// The smallest plugin that gets the baseline compiler. The other takes under a second for a smaller one.
const LARGE_PLUGIN_LEN: usize = 1 << 20;
/// Whether wasmtime gives its baseline compiler full support on this processor.
const HAS_BASELINE: bool = cfg!(target_arch = "x86_64");

/// An engine for each compiler. Each is started when it is first needed, so a run without plugins pays for none.
#[derive(Default)]
pub struct Runtimes([OnceLock<Result<Arc<Runtime>>>; 2]);

pub struct MachineCode {
    pub compiler: Compiler,
    pub runtime: Arc<Runtime>,
    pub ready: PluginPre<Guest>,
}

pub struct Compilation {
    /// The engines, which all plugins share.
    pub runtimes: Arc<Runtimes>,
    /// Where its bytes are.
    pub source: Source,
    pub digest: String,
    pub limits: DownloadLimits,
    /// Under a policy. The plugin's size and its behaviour then have no say in which compiler it gets.
    pub bounds: Option<CompileBounds>,
}

impl Compilation {
    /// The best code in the cache, or else new code. A large plugin gets the baseline compiler, unless the caller
    /// `needs_optimised` code. The time limit of a download runs from `asked_at`.
    pub async fn code(&self, needs_optimised: bool, asked_at: Instant, log: &Log) -> Result<MachineCode> {
        let takes_baseline = HAS_BASELINE && !needs_optimised && self.bounds.is_none();
        let chosen = self.bounds.map_or(Compiler::Optimising, |bounds| bounds.compiler);
        for compiler in [chosen].into_iter().chain(takes_baseline.then_some(Compiler::Baseline)) {
            if let Some(code) = self.cached(compiler).await? {
                return Ok(code);
            }
        }
        let bytes = Arc::new(read(&self.source, Some(self.digest.clone()), &self.limits, asked_at).await?);
        // The baseline compiler lacks a few features, such as exceptions and GC types.
        if takes_baseline
            && bytes.len() >= LARGE_PLUGIN_LEN
            && let Ok(code) = self.compile(Compiler::Baseline, bytes.clone(), log).await
        {
            return Ok(code);
        }
        self.compile(chosen, bytes, log).await
    }

    fn runtime(&self, compiler: Compiler) -> Result<Arc<Runtime>> {
        self.runtimes.0[compiler as usize].get_or_init(|| Runtime::start(compiler)).clone()
    }

    async fn cached(&self, compiler: Compiler) -> Result<Option<MachineCode>> {
        let runtime = self.runtime(compiler)?;
        let digest = self.digest.clone();
        let load = move || {
            let Some(component) = cache::load_compiled(&runtime.engine, &digest) else { return Ok(None) };
            Ok(Some(MachineCode { compiler, ready: runtime.link(&component)?, runtime }))
        };
        blocking(load).await
    }

    /// Compiles it into the cache, and says so if that takes a while.
    async fn compile(&self, compiler: Compiler, bytes: Arc<Vec<u8>>, log: &Log) -> Result<MachineCode> {
        let runtime = self.runtime(compiler)?;
        let digest = self.digest.clone();
        let bounds = self.bounds;
        let work = blocking(move || {
            let compile = || match bounds {
                Some(bounds) => bounded::compile(&runtime, &bytes, bounds),
                None => runtime.compile(&bytes),
            };
            let component = cache::load_or_compile(&runtime.engine, &digest, compile)?;
            Ok(MachineCode { compiler, ready: runtime.link(&component)?, runtime })
        });
        tokio::pin!(work);
        if let Ok(done) = tokio::time::timeout(QUIET_COMPILE, &mut work).await {
            return done;
        }
        log.status(format!("compiling {}; later runs take it from the cache", self.source));
        work.await
    }
}

/// Reads or downloads a plugin's bytes, which must have the `digest` if that is given.
///
/// The time limit runs from `asked_at`, so that resources which wait their turn at one stalled server don't each
/// wait afresh.
pub async fn read(
    source: &Source,
    digest: Option<String>,
    limits: &DownloadLimits,
    asked_at: Instant,
) -> Result<Vec<u8>> {
    let limit = limits.timeout.filter(|limit| !limit.is_zero() && !matches!(source, Source::File { .. }));
    let source = source.clone();
    let ceilings = limits.ceilings.clone();
    let reading = blocking(move || match digest {
        Some(digest) => source.read_verified(&digest, &ceilings),
        None => source.read(&ceilings),
    });
    let Some(limit) = limit else { return reading.await };
    let late = |_| error!("its download timed out after {} (`timeout`)", show_duration(limit));
    tokio::time::timeout_at(asked_at + limit, reading).await.map_err(late)?
}
