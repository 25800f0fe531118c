//! Shell and SSH commands as resources with a lifecycle. A WebAssembly component decides what a
//! change means, and the matching command runs in a capability sandbox.
//!
//! `docs/architecture.md` says what each module is for, and follows one change through them.

pub mod config;
pub mod decide;
mod engine;
mod exec;
mod fetch;
pub mod frontends;
pub mod inputs;
pub mod kinds;
#[cfg(test)]
mod layout_tests;
pub mod model;
pub mod output;
mod plugin;
pub mod provider;
mod support;
#[cfg(test)]
mod testing;

use std::process::ExitCode;

pub const VERSION: &str = env!("CARGO_PKG_VERSION");

/// The stack of the thread that does the work. A message is decoded, by recursion, before its depth can be refused,
/// and this holds the deepest that the engine can send.
const STACK_LEN: usize = 64 << 20;

/// musl's own allocator has one lock for all threads, which makes compiling a plugin several times slower.
#[cfg(target_env = "musl")]
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

/// The program `wasmcmd`.
pub fn command_line() -> ExitCode {
    run(frontends::cli::main)
}

/// The program `pulumi-resource-wasmcmd`.
pub fn provider() -> ExitCode {
    run(frontends::pulumi::main)
}

/// Runs a front end, unless this process was started to supervise commands or to compile a plugin.
fn run(front_end: impl AsyncFnOnce() -> model::error::Result<ExitCode> + Send + 'static) -> ExitCode {
    if std::env::args_os().nth(1).is_some_and(|first| first == exec::SUPERVISE_ARGUMENT) {
        return wasmcmd_sandbox::supervise();
    }
    if std::env::args_os().nth(1).is_some_and(|first| first == plugin::bounded::COMPILE_ARGUMENT) {
        return plugin::bounded::serve();
    }
    _ = tempfile::env::override_temp_dir(&wasmcmd_sandbox::paths::temporary_folder());
    // Each running command takes descriptors, and `--parallel` has no bound.
    let files = rustix::process::getrlimit(rustix::process::Resource::Nofile);
    let raised = files.maximum.map_or(16_384, |most| most.min(16_384)).max(files.current.unwrap_or(u64::MAX));
    _ = rustix::process::setrlimit(
        rustix::process::Resource::Nofile,
        rustix::process::Rlimit { current: Some(raised), ..files },
    );

    // One thread: the work is in other processes, and this starts and answers soonest.
    let serve = || {
        output::diagnostics::start()?;
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
        let outcome = runtime.block_on(front_end());
        runtime.shutdown_background();
        outcome.and_then(|code| output::print::check_stdout().map(|()| code))
    };
    let serving = std::thread::Builder::new().stack_size(STACK_LEN).spawn(serve).map_err(Into::into);
    let outcome = serving.and_then(|thread| thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)));
    outcome.unwrap_or_else(|cause| {
        let style = anstyle::AnsiColor::Red.on_default().bold();
        output::print::print(output::print::Outlet::Stderr, &format!("{style}error:{style:#} {cause}\n"));
        ExitCode::FAILURE
    })
}
