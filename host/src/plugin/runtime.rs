//! The engine, what it offers to guests, and why a file won't load.

use std::sync::Arc;
use std::thread::Thread;
use std::time::Duration;

use wasmtime::component::{Component, HasSelf, Linker};
use wasmtime::{Config, Engine, Strategy};

use super::bindings::{self, PluginPre};
use super::guest::Guest;
use crate::inputs::Compiler;
use crate::model::{Result, bail, error};

/// How long a guest may run before it gives way to other work, and to its own deadline.
const TIME_SLICE: Duration = Duration::from_millis(5);
const SMALL_GUARD_LEN: u64 = 64 << 10;
const SMALL_GROWTH_LEN: u64 = 16 << 20;
/// What a plugin must be, in the words of an error.
const WANTED: &str = "a component of the world `wasmcmd:plugin/plugin@0.1.0`";

/// The WebAssembly engine and the imports that it offers, which all plugins share.
pub struct Runtime {
    pub engine: Engine,
    linker: Linker<Guest>,
    /// The thread that ends each time slice. It is parked while no call is in progress.
    ticker: Thread,
    /// Counts the calls in progress, each of which holds a clone.
    calls: Arc<()>,
}

fn engine_settings(compiler: Compiler) -> Config {
    let mut config = Config::new();
    config.epoch_interruption(true).cranelift_nan_canonicalization(true);
    match compiler {
        Compiler::Baseline => config.strategy(Strategy::Winch),
        Compiler::Optimising => {
            config.strategy(Strategy::Cranelift).wasm_function_references(true).wasm_gc(true).wasm_exceptions(true)
        }
    };
    // By default each memory reserves 4 GiB of addresses, which saves bounds checks, and which `ulimit -v` may not allow.
    if rustix::process::getrlimit(rustix::process::Resource::As).current.is_some() {
        config.memory_reservation(0).memory_guard_size(SMALL_GUARD_LEN).memory_reservation_for_growth(SMALL_GROWTH_LEN);
        config
            .gc_heap_reservation(0)
            .gc_heap_guard_size(SMALL_GUARD_LEN)
            .gc_heap_reservation_for_growth(SMALL_GROWTH_LEN);
    }
    config
}

impl Runtime {
    pub fn start(compiler: Compiler) -> Result<Arc<Runtime>> {
        let build = || -> wasmtime::Result<Runtime> {
            let engine = Engine::new(&engine_settings(compiler))?;
            let mut linker = Linker::new(&engine);
            wasmtime_wasi::p2::add_to_linker_async(&mut linker)?;
            wasmtime_wasi_http::p2::add_only_http_to_linker_async(&mut linker)?;
            bindings::Plugin::add_to_linker::<_, HasSelf<_>>(&mut linker, |guest| guest)?;
            let calls = Arc::new(());
            let ticking = engine.weak();
            let watched = Arc::downgrade(&calls);
            let ticker = std::thread::Builder::new().spawn(move || {
                while watched.strong_count() > 0 {
                    if watched.strong_count() == 1 {
                        std::thread::park();
                    }
                    std::thread::sleep(TIME_SLICE);
                    ticking.upgrade().inspect(Engine::increment_epoch);
                }
            })?;
            Ok(Runtime { engine, linker, ticker: ticker.thread().clone(), calls })
        };
        build().map(Arc::new).map_err(|cause| error!("can't start the WebAssembly engine: {cause:#}"))
    }

    /// Marks a call as in progress, and keeps the ticker running, for as long as the result is held.
    pub fn begin_call(&self) -> Arc<()> {
        let call = self.calls.clone();
        self.ticker.unpark();
        call
    }

    /// Compiles a component. If `bytes` is something else, the error says what.
    pub fn compile(&self, bytes: &[u8]) -> Result<Component> {
        let found = match bytes {
            [0, b'a', b's', b'm', _, _, 1, 0, ..] => {
                return Component::from_binary(&self.engine, bytes)
                    .map_err(|cause| error!("it is a damaged or unsupported component: {cause:#}"));
            }
            [0, b'a', b's', b'm', ..] => "a core WebAssembly module",
            [] => "an empty file",
            _ if bytes.starts_with(b"version https://git-lfs") => "a Git LFS pointer (run `git lfs pull`)",
            _ => "a file that is not WebAssembly",
        };
        bail!(
            "found {found}, but a plugin is {WANTED}. Build it with `wasmcmd plugin build`, \
             or in Rust for wasm32-wasip2"
        )
    }

    /// Checks that `component` imports only what is offered and exports `diff`, and readies it for calls.
    pub fn link(&self, component: &Component) -> Result<PluginPre<Guest>> {
        let instance = self.linker.instantiate_pre(component).map_err(|cause| {
            error!(
                "it needs something that wasmcmd doesn't offer: {cause:#}. A plugin may import \
                 wasmcmd:plugin/context@0.1.0 and WASI 0.2; one built on a newer interface needs a newer wasmcmd"
            )
        })?;
        PluginPre::new(instance).map_err(|cause| {
            let exports: Vec<String> =
                component.component_type().exports(&self.engine).map(|(name, _)| name.into()).collect();
            error!(
                "it exports [{}], but {WANTED} exports `diff: func(old: snapshot, new: snapshot) -> result<plan, \
                 string>` ({cause:#})",
                exports.join(", ")
            )
        })
    }
}
