//! What one instance of a plugin can see, and how much it can take.

use std::collections::BTreeSet;
use std::future::Future;
use std::path::{Component, Path, PathBuf};
use std::time::Duration;

use rand::SeedableRng;
use rand::rngs::StdRng;
use wasmtime::component::ResourceTable;
use wasmtime_wasi::p2::pipe::MemoryOutputPipe;
use wasmtime_wasi::{FsPerms, HostMonotonicClock, HostWallClock, WasiCtx, WasiCtxView, WasiView};
use wasmtime_wasi_http::{self as wasi_http, WasiBody, WasiHttpCtx, WasiHttpCtxView, WasiHttpHooks, WasiHttpView};

use super::bindings::wasmcmd::plugin::{context, types};
use super::question::{Allowed, Question};
use crate::model::{Result, error};

/// The most bytes that a plugin may pass to `log`, and also the most on stdout and stderr together.
pub const MAX_LOG_LEN: usize = 256 << 10;
/// The most open files, streams and the like, each of which costs the host memory or a descriptor.
const MAX_RESOURCES: usize = 512;
const MAX_TABLE_ELEMENTS: usize = 1 << 20;
const MAX_RANDOM_LEN: u64 = 1 << 20;
const MAX_HEADERS_LEN: usize = 16 << 10;

/// Go makes each path absolute before it looks for the folder, so each folder also has a name from here. It is deep, so
/// that a name may start with `..`.
const WORKING_FOLDER: &str = "/_/_/_/_";

fn whole_path(name: &str) -> String {
    let mut path = PathBuf::from(WORKING_FOLDER);
    for part in Path::new(name).components() {
        match part {
            Component::ParentDir => _ = path.pop(),
            Component::CurDir => {}
            part => path.push(part),
        }
    }
    path.to_string_lossy().into()
}

pub struct Guest {
    question: Question,
    wasi: WasiCtx,
    http: WasiHttpCtx,
    no_network: NoNetwork,
    table: ResourceTable,
    /// What it wrote to stdout and stderr.
    pub printed: MemoryOutputPipe,
    /// What it passed to `log`, a line for each call.
    pub logged: String,
    /// How much more memory it may take.
    pub memory: MemoryBudget,
    /// Whether it passed more than [`MAX_LOG_LEN`] to `log`.
    pub flooded: bool,
}

impl Guest {
    /// Makes the state for a call that may use `memory` bytes. Beyond what is `allowed`, the plugin has no
    /// files, variables, network or clock, and its random numbers are always the same.
    pub fn new(question: Question, allowed: &Allowed, memory: u64) -> Result<Guest> {
        let printed = MemoryOutputPipe::new(MAX_LOG_LEN);
        let mut wasi = WasiCtx::builder();
        wasi.stdout(printed.clone()).stderr(printed.clone());
        wasi.allow_tcp(false).allow_udp(false).allow_ip_name_lookup(false);
        wasi.secure_random(StdRng::seed_from_u64(1)).insecure_random(StdRng::seed_from_u64(2));
        wasi.insecure_random_seed(3).max_random_size(MAX_RANDOM_LEN);
        if !allowed.clock {
            wasi.wall_clock(FrozenClock).monotonic_clock(FrozenClock);
        }
        if !allowed.folders.is_empty() {
            wasi.env("PWD", WORKING_FOLDER);
        }
        for (name, value) in allowed.env.iter().filter_map(|name| Some((name, std::env::var(name).ok()?))) {
            wasi.env(name, value);
        }
        for (name, folder) in &allowed.folders {
            for name in BTreeSet::from([name.clone(), whole_path(name)]) {
                let opened = wasi.preopened_dir(folder, name, FsPerms::ReadOnly);
                opened.map_err(|cause| error!("allow.read: can't open the folder {}: {cause}", folder.display()))?;
            }
        }
        let mut table = ResourceTable::new();
        let mut http = WasiHttpCtx::new();
        table.set_max_capacity(MAX_RESOURCES);
        http.set_field_size_limit(MAX_HEADERS_LEN);
        let memory =
            MemoryBudget { left: usize::try_from(memory).unwrap_or(usize::MAX), table_elements: 0, refused: false };
        let wasi = wasi.build();
        let logged = String::new();
        Ok(Guest { question, wasi, http, no_network: NoNetwork, table, printed, logged, memory, flooded: false })
    }
}

impl types::Host for Guest {}

impl context::Host for Guest {
    fn changes(&mut self) -> wasmtime::Result<Vec<types::Change>> {
        Ok(self.question.changes.clone())
    }

    fn proposed(&mut self) -> wasmtime::Result<Option<types::Action>> {
        Ok(self.question.proposed)
    }

    fn settings(&mut self) -> wasmtime::Result<String> {
        Ok(self.question.settings.clone())
    }

    fn target(&mut self) -> wasmtime::Result<types::Subject> {
        Ok(self.question.subject.clone())
    }

    fn log(&mut self, message: String) -> wasmtime::Result<()> {
        self.flooded = self.logged.len() + message.len() >= MAX_LOG_LEN;
        wasmtime::ensure!(!self.flooded, "the log is full");
        self.logged.extend([&message, "\n"]);
        Ok(())
    }
}

impl WasiView for Guest {
    fn ctx(&mut self) -> WasiCtxView<'_> {
        WasiCtxView { ctx: &mut self.wasi, table: &mut self.table }
    }
}

impl WasiHttpView for Guest {
    fn http(&mut self) -> WasiHttpCtxView<'_> {
        WasiHttpCtxView { ctx: &mut self.http, table: &mut self.table, hooks: &mut self.no_network }
    }
}

/// Refuses every HTTP request. Some toolchains import `wasi:http` whether or not it is used, so it has to be there.
struct NoNetwork;

type HttpFuture<T> = Box<dyn Future<Output = Result<T, wasi_http::Error>> + Send>;

impl WasiHttpHooks for NoNetwork {
    fn send_request(
        &mut self,
        _: http::Request<WasiBody>,
        _: Option<wasi_http::RequestOptions>,
        _: HttpFuture<()>,
    ) -> HttpFuture<(http::Response<WasiBody>, HttpFuture<()>)> {
        Box::new(async { Err(wasi_http::Error::HttpRequestDenied) })
    }
}

/// A clock that stands still, so that a plugin gives the same answer each time.
struct FrozenClock;

impl HostWallClock for FrozenClock {
    fn resolution(&self) -> Duration {
        Duration::from_secs(1)
    }

    fn now(&self) -> Duration {
        Duration::ZERO
    }
}

impl HostMonotonicClock for FrozenClock {
    fn resolution(&self) -> u64 {
        1
    }

    /// Not zero, which Go's runtime takes for a broken clock.
    fn now(&self) -> u64 {
        1_000_000_000
    }
}

pub struct MemoryBudget {
    left: usize,
    table_elements: usize,
    /// Whether a request for memory was refused. JavaScript engines report that as an ordinary error, so it is
    /// noted here.
    pub refused: bool,
}

impl wasmtime::ResourceLimiter for MemoryBudget {
    fn memory_growing(&mut self, current: usize, desired: usize, _: Option<usize>) -> wasmtime::Result<bool> {
        let left = self.left.checked_sub(desired.saturating_sub(current));
        self.left = left.unwrap_or(self.left);
        self.refused |= left.is_none();
        Ok(left.is_some())
    }

    fn table_growing(&mut self, current: usize, desired: usize, _: Option<usize>) -> wasmtime::Result<bool> {
        self.table_elements = self.table_elements.saturating_add(desired.saturating_sub(current));
        wasmtime::ensure!(
            self.table_elements <= MAX_TABLE_ELEMENTS,
            "its tables hold over {MAX_TABLE_ELEMENTS} elements"
        );
        Ok(true)
    }

    fn instances(&self) -> usize {
        256
    }

    fn tables(&self) -> usize {
        64
    }

    fn memories(&self) -> usize {
        16
    }
}
