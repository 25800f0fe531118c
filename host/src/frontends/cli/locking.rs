//! Opens a state, and waits for the run that holds its lock.

use std::time::{Duration, Instant};

use tokio_util::sync::CancellationToken;

use super::arguments::StateArgs;
use super::console::{self, Console};
use super::interrupt::interruptible;
use crate::engine::state::State;
use crate::model::{Cause, Result, bail};
use crate::output::print::Outlet;

const POLL_INTERVAL: Duration = Duration::from_millis(500);

/// Calls `open` until no other run holds the lock, `patience` has run out, or `stop` has fired. A bucket can be read
/// while it is locked, so that ends in a warning.
pub async fn open_when_free(
    patience: Option<Duration>,
    stop: &CancellationToken,
    open: impl Fn() -> Result<State>,
) -> Result<State> {
    let started = Instant::now();
    let mut has_told = false;
    loop {
        let opened = open();
        let account = match &opened {
            Ok(state) => state.other_holder().map(|holder| format!("{} is locked by {holder}", state.location())),
            Err(error) if let Cause::Locked { account } = error.cause() => {
                account.split(". Wait").next().map(String::from)
            }
            Err(_) => None,
        };
        let Some(account) = account else { return opened };
        if started.elapsed() >= patience.unwrap_or_default() {
            return opened.inspect(|_| console::warn(format!("{account}, so another run may be changing it")));
        }
        if !std::mem::replace(&mut has_told, true) {
            Console(Outlet::Stderr).line(format!("Waiting: {account}."));
        }
        if stop.run_until_cancelled(tokio::time::sleep(POLL_INTERVAL)).await.is_none() {
            bail!("interrupted while waiting for the lock; nothing was run");
        }
    }
}

/// Opens a state with `open`, and does quick `work` on it. No signal leaves a bucket locked meanwhile.
pub async fn with_state<T>(
    args: &StateArgs,
    open: impl Fn() -> Result<State>,
    work: impl FnOnce(State) -> Result<T>,
) -> Result<T> {
    let stop = CancellationToken::new();
    interruptible(|| stop.cancel(), async { work(open_when_free(args.lock_timeout, &stop, open).await?) }).await
}

/// Fails if `--stack` names another stack than the state's own.
pub fn of_named_stack(args: &StateArgs, state: State) -> Result<State> {
    match (&args.stack, state.owner().stack()) {
        (Some(named), own) if named != own => bail!("{} is of the stack {own}, not of {named}", state.location()),
        _ => Ok(state),
    }
}

/// The state that `args` name, which must exist, to read it.
pub async fn read(args: &StateArgs) -> Result<State> {
    let location = args.location()?;
    let state = with_state(args, || State::open(location.clone(), false, console::warn), Ok).await?;
    state.require()?;
    of_named_stack(args, state)
}

/// Does `work` on the state that `args` name, which must exist.
pub async fn edit<T>(args: &StateArgs, work: impl FnOnce(State) -> Result<T>) -> Result<T> {
    let location = args.location()?;
    with_state(
        args,
        || State::open_existing(location.clone(), console::warn),
        |state| work(of_named_stack(args, state)?),
    )
    .await
}
