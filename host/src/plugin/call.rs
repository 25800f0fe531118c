//! One call of a plugin, on a fresh instance.

use std::sync::Arc;

use wasmtime::{Store, Trap, WasmBacktrace};

use super::bindings::PluginPre;
use super::bindings::wasmcmd::plugin::types as wit;
use super::guest::{Guest, MAX_LOG_LEN};
use super::question::{Allowed, CallLimits, Question};
use super::runtime::Runtime;
use crate::error::{Error, Result};
use crate::report::Log;
use crate::schema::units::{show_duration, show_size};

/// The most that a guest can hand to the host at once, its plan included.
const MAX_TRANSFER_LEN: usize = 16 << 20;
const MAX_FRAMES_SHOWN: usize = 16;
const MAX_LINES_SHOWN: usize = 40;

/// A compiled component that fits the interface.
pub struct Plugin {
    /// The SHA-256 of its file, in hex.
    pub digest: String,
    /// The engine that compiled it.
    pub(super) runtime: Arc<Runtime>,
    /// The component with its imports resolved, from which each call makes an instance.
    pub(super) ready: PluginPre<Guest>,
}

impl Plugin {
    /// Asks the plugin what the change from `old` to `new` means. What it prints or logs goes to `log`, or if
    /// the call fails, into the error.
    pub async fn diff(
        &self,
        [old, new]: [wit::Snapshot; 2],
        question: Question,
        allowed: &Allowed,
        limits: CallLimits,
        log: &Log,
    ) -> Result<wit::Plan> {
        let mut store = Store::new(&self.runtime.engine, Guest::new(question, allowed, limits.memory)?);
        store.limiter(|guest| &mut guest.memory);
        store.set_hostcall_fuel(MAX_TRANSFER_LEN);
        store.set_epoch_deadline(1);
        store.epoch_deadline_callback(|_| {
            Ok(wasmtime::UpdateDeadline::YieldCustom(1, Box::pin(tokio::task::yield_now())))
        });
        let _counted = self.runtime.begin_call();
        // A guest that loops yields at each time slice, so this one timeout ends a loop as well as a sleep.
        let call = async { self.ready.instantiate_async(&mut store).await?.call_diff(&mut store, &old, &new).await };
        let answer = tokio::time::timeout(limits.timeout, call).await;

        let guest = store.data();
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
            Ok(Ok(Ok(plan))) => {
                if !said.is_empty() {
                    log.info(said.trim_end());
                }
                return Ok(plan);
            }
            Ok(Ok(Err(message))) => format!("it returned an error: {message}"),
            Ok(Err(trap)) => describe_trap(&trap),
            Err(_) => format!(
                "it ran past its time limit of {}. Look for a loop or a sleep, or raise `limits.timeout`",
                show_duration(limits.timeout)
            ),
        };
        let said = log.mask(&said);
        let lines: Vec<&str> = said.lines().collect();
        let shown = lines[lines.len().saturating_sub(MAX_LINES_SHOWN)..].join("\n  ");
        Err(Error::other(if shown.is_empty() { cause } else { format!("{cause}\nIt printed:\n  {shown}") }))
    }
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
