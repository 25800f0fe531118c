//! One call of a plugin, on a fresh instance.

use tokio::sync::OnceCell;
use tokio::time::Instant;
use wasmtime::{Store, Trap, WasmBacktrace};

use super::bindings::wasmcmd::plugin::types as wit;
use super::compiling::{Compilation, MachineCode};
use super::guest::{Guest, MAX_LOG_LEN};
use super::question::{Allowed, CallLimits, Question};
use crate::inputs::Compiler;
use crate::model::schema::units::{show_duration, show_size};
use crate::model::{Error, Result};
use crate::output::Log;

/// The most that a guest can hand to the host at once, its plan included.
const MAX_TRANSFER_LEN: usize = 16 << 20;
const MAX_FRAMES_SHOWN: usize = 16;
const MAX_LINES_SHOWN: usize = 40;

pub struct Plugin {
    /// The SHA-256 of its file, in hex.
    pub digest: String,
    compilation: Compilation,
    first: MachineCode,
    /// Takes the place of baseline code, once that has been too slow.
    optimised: OnceCell<MachineCode>,
}

struct CallEnd {
    plan: Result<wit::Plan>,
    /// Whether it ran out of time or of stack, of which baseline code takes more.
    was_exhausted: bool,
}

impl Plugin {
    pub(super) fn new(compilation: Compilation, first: MachineCode) -> Plugin {
        Plugin { digest: compilation.digest.clone(), compilation, first, optimised: OnceCell::new() }
    }

    /// Asks the plugin what the change from `old` to `new` means. What it prints or logs goes to `log`, or if
    /// the call fails, into the error.
    ///
    /// What is in the cache never decides the answer: only optimised code fails for want of time or stack.
    pub async fn diff(
        &self,
        sides: [wit::Snapshot; 2],
        question: Question,
        allowed: &Allowed,
        limits: CallLimits,
        log: &Log,
    ) -> Result<wit::Plan> {
        let mut code = self.optimised.get().unwrap_or(&self.first);
        if code.compiler == Compiler::Baseline && self.compilation.bounds.is_none() {
            let end = call(code, &sides, Guest::new(question.clone(), allowed, limits.memory)?, limits, log).await;
            if !end.was_exhausted {
                return end.plan;
            }
            code = self.optimised.get_or_try_init(|| self.compilation.code(true, Instant::now(), log)).await?;
        }
        call(code, &sides, Guest::new(question, allowed, limits.memory)?, limits, log).await.plan
    }
}

/// Runs `diff` in a new instance of `code`.
async fn call(
    code: &MachineCode,
    [old, new]: &[wit::Snapshot; 2],
    guest: Guest,
    limits: CallLimits,
    log: &Log,
) -> CallEnd {
    let mut store = Store::new(&code.runtime.engine, guest);
    store.limiter(|guest| &mut guest.memory);
    store.set_hostcall_fuel(MAX_TRANSFER_LEN);
    store.set_epoch_deadline(1);
    store.epoch_deadline_callback(|_| Ok(wasmtime::UpdateDeadline::YieldCustom(1, Box::pin(tokio::task::yield_now()))));
    let _counted = code.runtime.begin_call();
    // A guest that loops yields at each time slice, so this one timeout ends a loop as well as a sleep.
    let call = async { code.ready.instantiate_async(&mut store).await?.call_diff(&mut store, old, new).await };
    let answer = tokio::time::timeout(limits.timeout, call).await;
    let was_exhausted = match &answer {
        Ok(Err(trap)) => trap.downcast_ref() == Some(&Trap::StackOverflow),
        ended => ended.is_err(),
    };
    CallEnd { plan: judge(answer.ok(), store.data(), limits, log), was_exhausted }
}

/// The plan in a call's `answer`, or the error for the user. There is no answer if time ran out.
fn judge(
    answer: Option<wasmtime::Result<Result<wit::Plan, String>>>,
    guest: &Guest,
    limits: CallLimits,
    log: &Log,
) -> Result<wit::Plan> {
    let printed = guest.printed.contents();
    let said = guest.logged.clone() + &String::from_utf8_lossy(&printed);
    let cause = match answer {
        _ if guest.flooded || printed.len() >= MAX_LOG_LEN => {
            return Err(Error::other(format!(
                "it flooded its log with over {}. Log less",
                show_size(MAX_LOG_LEN as u64)
            )));
        }
        // A guest that was refused memory may have answered without seeing everything.
        _ if guest.memory.refused => {
            format!("it ran out of memory at {}. Raise `limits.memory`", show_size(limits.memory))
        }
        Some(Ok(Ok(plan))) => {
            if !said.is_empty() {
                log.info(said.trim_end());
            }
            return Ok(plan);
        }
        Some(Ok(Err(message))) => format!("it returned an error: {message}"),
        Some(Err(trap)) => describe_trap(&trap),
        None => format!(
            "it ran past its time limit of {}. Look for a loop or a sleep, or raise `limits.timeout`",
            show_duration(limits.timeout)
        ),
    };
    let said = log.mask(&said);
    let lines: Vec<&str> = said.lines().collect();
    let shown = lines[lines.len().saturating_sub(MAX_LINES_SHOWN)..].join("\n  ");
    Err(Error::other(if shown.is_empty() { cause } else { format!("{cause}\nIt printed:\n  {shown}") }))
}

/// Words a trap for the user, with the names of the guest's innermost functions.
fn describe_trap(trap: &wasmtime::Error) -> String {
    let cause = trap.downcast_ref::<Trap>().map_or_else(|| trap.root_cause().to_string(), Trap::to_string);
    let frames = trap.downcast_ref::<WasmBacktrace>().map_or(&[][..], WasmBacktrace::frames);
    let names = frames.iter().filter_map(|frame| frame.func_name()).take(MAX_FRAMES_SHOWN).map(|name| {
        let readable = rustc_demangle::demangle(name);
        format!("\n  at {readable:#}")
    });
    format!("it trapped: {cause}{}", names.collect::<String>())
}
