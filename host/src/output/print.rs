//! The one way out of the process for text: the console, an engine's log, and our JSON.
//!
//! Text from a file, the state, a plugin or a command may hold a secret, and may be written to steer
//! whatever shows it. Here it is masked and made inert. A resource's own [`Log`](super::Log) has
//! masked its own secrets already; this adds those that the whole run knows of.

use std::io::{self, IsTerminal, Write};
use std::sync::{LazyLock, Mutex, OnceLock};

use serde_json::Value as Json;

use super::inert::{inert, inert_json};
use super::mask::Secrets;
use crate::model::{Result, Value, error};
use crate::support::background::lock;

/// What no message of this process may show, whichever resource it is about.
static SECRETS: LazyLock<Mutex<Secrets>> = LazyLock::new(Mutex::default);

static STDOUT_ERROR: OnceLock<String> = OnceLock::new();

#[derive(Clone, Copy, PartialEq)]
pub enum Outlet {
    Stdout,
    Stderr,
}

/// Masks what is secret in `value` in all that leaves from now on.
pub fn hide(value: &Value) {
    lock(&SECRETS).learn(value);
}

pub fn text(text: &str) -> String {
    inert(&lock(&SECRETS).mask(text))
}

pub fn data(mut data: Json) -> Json {
    lock(&SECRETS).mask_json(&mut data);
    data
}

/// An object whose keys are ours, with each of its values masked.
pub fn fields(mut object: Json) -> Json {
    object.as_object_mut().into_iter().flat_map(|all| all.values_mut()).for_each(|value| *value = data(value.take()));
    object
}

/// Prints `message`. Its colours pass only to a terminal.
pub fn print(outlet: Outlet, message: &str) {
    print_own(outlet, &text(message));
}

/// Prints a JSON document on stdout. Its foreign parts must have come through [`data`]: its own
/// words, such as an action, stay readable to scripts even if a secret happens to spell one.
pub fn print_json(document: &Json) {
    print_own(Outlet::Stdout, &(inert_json(&format!("{document:#}")) + "\n"));
}

/// Prints a value that a script has asked for, byte for byte. A terminal gets it inert.
pub fn print_exactly(value: &str) {
    let value = if std::io::stdout().is_terminal() { inert(value) } else { value.into() };
    pass_through(Outlet::Stdout, value.as_bytes());
}

/// Prints bytes as they are, for `wasmcmd run`, which is a pipe.
pub fn pass_through(outlet: Outlet, bytes: &[u8]) {
    match outlet {
        Outlet::Stdout => send(outlet, &mut std::io::stdout(), bytes),
        Outlet::Stderr => send(outlet, &mut std::io::stderr(), bytes),
    }
}

/// Prints text of which we wrote every character, such as a schema.
pub fn print_own(outlet: Outlet, text: &str) {
    match outlet {
        Outlet::Stdout => send(outlet, &mut anstream::stdout(), text.as_bytes()),
        Outlet::Stderr => send(outlet, &mut anstream::stderr(), text.as_bytes()),
    }
}

/// An error is kept for the end, so that it stops no step halfway. A reader that has gone has all that it wants.
fn send(outlet: Outlet, out: &mut dyn Write, bytes: &[u8]) {
    if let Err(cause) = out.write_all(bytes).and_then(|()| out.flush())
        && outlet == Outlet::Stdout
        && cause.kind() != io::ErrorKind::BrokenPipe
    {
        _ = STDOUT_ERROR.set(cause.to_string());
    }
}

/// Fails if some of stdout could not be written, since a script would take the rest for the whole.
pub fn check_stdout() -> Result<()> {
    STDOUT_ERROR
        .get()
        .map_or(Ok(()), |cause| Err(error!("can't write to standard output, so it is not whole: {cause}")))
}
