//! Compiles a plugin in a process of its own. A compiler can't be stopped halfway, but a process can, so an operator
//! can bound the time and the memory that a stranger's plugin takes.

use std::io::{Read, Seek, Write};
use std::process::{Command, ExitCode};
use std::time::{Duration, Instant};

use rustix::process::{Resource, Rlimit, setrlimit};
use wasmtime::component::Component;

use super::runtime::Runtime;
use crate::inputs::Compiler;
use crate::model::schema::units::{show_duration, show_size};
use crate::model::{Result, bail};

/// The first argument of such a process.
pub const COMPILE_ARGUMENT: &str = "__compile";
const MAX_MEMORY: u64 = 4 << 30;
const POLL_INTERVAL: Duration = Duration::from_millis(5);

/// What a policy says about compiling.
#[derive(Clone, Copy)]
pub struct CompileBounds {
    pub compiler: Compiler,
    pub timeout: Duration,
}

pub fn compile(runtime: &Runtime, bytes: &[u8], bounds: CompileBounds) -> Result<Component> {
    // These have no name, so no command can reach them.
    let mut source = tempfile::tempfile()?;
    let code = tempfile::tempfile()?;
    let mut complaint = tempfile::tempfile()?;
    source.write_all(bytes).and_then(|()| source.rewind())?;
    let mut command = Command::new(std::env::current_exe()?);
    command.args([COMPILE_ARGUMENT, &(bounds.compiler as u8).to_string(), &bounds.timeout.as_secs().to_string()]);
    let mut process =
        command.env_clear().stdin(source).stdout(code.try_clone()?).stderr(complaint.try_clone()?).spawn()?;
    let started = Instant::now();
    let status = loop {
        match process.try_wait()? {
            Some(status) => break status,
            None if started.elapsed() < bounds.timeout => std::thread::sleep(POLL_INTERVAL),
            None => {
                process.kill().and_then(|()| process.wait())?;
                bail!(
                    "compiling it took over {}, the policy's `plugins.compileTimeout`",
                    show_duration(bounds.timeout)
                );
            }
        }
    };
    if status.code().is_none() {
        bail!("the compiler ended by a {status}. Under a policy it may take {}", show_size(MAX_MEMORY));
    } else if !status.success() {
        complaint.rewind()?;
        bail!("{}", std::io::read_to_string(complaint)?);
    }
    wasmcmd_native_code::load(&runtime.engine, &code).or_else(|cause| bail!("can't load its code: {cause:#}"))
}

/// The process itself: a component on stdin, and its machine code on stdout.
pub fn serve() -> ExitCode {
    let number = |position| std::env::args().nth(position).and_then(|word| word.parse::<u64>().ok()).unwrap_or(0);
    let limit = |resource, most| _ = setrlimit(resource, Rlimit { current: Some(most), maximum: Some(most) });
    limit(Resource::Data, MAX_MEMORY);
    // This ends it even if its parent has been killed.
    let cores = std::thread::available_parallelism().map_or(1, |cores| cores.get() as u64);
    limit(Resource::Cpu, number(3).saturating_add(1).saturating_mul(cores));
    let compile = || -> Result<()> {
        let mut bytes = Vec::new();
        std::io::stdin().read_to_end(&mut bytes)?;
        let compiler = if number(2) == Compiler::Baseline as u64 { Compiler::Baseline } else { Compiler::Optimising };
        let code = Runtime::start(compiler)?.compile(&bytes)?.serialize().or_else(|cause| bail!("{cause:#}"))?;
        let mut stdout = std::io::stdout();
        Ok(stdout.write_all(&code).and_then(|()| stdout.flush())?)
    };
    let Err(error) = compile() else { return ExitCode::SUCCESS };
    _ = write!(std::io::stderr(), "{error}");
    ExitCode::FAILURE
}
