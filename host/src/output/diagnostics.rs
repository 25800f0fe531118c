//! What the program itself is doing, on stderr, when `WASMCMD_LOG` asks for it.

use std::io::{self, Write};
use std::sync::{Mutex, OnceLock};

use tracing_subscriber::filter::{Targets, filter_fn};
use tracing_subscriber::prelude::*;

use super::mask::Secrets;
use super::print::{self, Outlet};
use crate::model::{Result, bail};
use crate::support::background::lock;

const VARIABLE: &str = "WASMCMD_LOG";

/// Every secret that any resource has shown. A line may come from work that several resources
/// share, so it is masked for them all. Unset while diagnostics are off.
static ALL_SECRETS: OnceLock<Mutex<Secrets>> = OnceLock::new();

/// Turns diagnostics on, if the variable holds a level, or `module=level` pairs.
pub fn start() -> Result<()> {
    let Some(setting) = std::env::var(VARIABLE).ok().filter(|setting| !setting.is_empty()) else { return Ok(()) };
    // Any word parses, as the name of a module, so a misspelt level would silently show nothing.
    let is_ours = |target: &str| target.starts_with(env!("CARGO_CRATE_NAME"));
    let wanted = setting.parse::<Targets>().ok().filter(|wanted| wanted.iter().all(|(target, _)| is_ours(target)));
    let Some(wanted) = wanted else {
        bail!("{VARIABLE}: `{setting}` is not a level. Write debug, trace, or one like wasmcmd::exec=debug");
    };
    ALL_SECRETS.get_or_init(Mutex::default);
    // Our libraries trace raw frames and headers, in which the mask would not recognise a secret.
    let ours = filter_fn(move |event| is_ours(event.target()));
    let lines = tracing_subscriber::fmt::layer().with_writer(|| MaskedStderr);
    tracing_subscriber::registry().with(lines).with(wanted).with(ours).init();
    Ok(())
}

pub(super) fn hide(secrets: &Secrets) {
    if let Some(all) = ALL_SECRETS.get() {
        lock(all).extend(secrets);
    }
}

/// Takes one whole line in each write, which is how the subscriber hands them over.
struct MaskedStderr;

impl Write for MaskedStderr {
    fn write(&mut self, line: &[u8]) -> io::Result<usize> {
        let masked = lock(ALL_SECRETS.get_or_init(Mutex::default)).mask(&String::from_utf8_lossy(line));
        print::print(Outlet::Stderr, &masked);
        Ok(line.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
