//! The one way out of the process for text: the console, Pulumi's engine, and our JSON.
//!
//! Text from a file, the state, a plugin or a command may hold a secret, and may be written to steer
//! whatever shows it. Here it is masked and made inert. A resource's own [`Log`](super::Log) has
//! masked its own secrets already; this adds those that the whole run knows of.

use std::io::{IsTerminal, Write};
use std::sync::{LazyLock, Mutex};

use serde_json::Value as Json;

use super::inert::{inert, inert_json};
use super::mask::Secrets;
use crate::background::lock;
use crate::value::Value;

/// What no message of this process may show, whichever resource it is about.
static SECRETS: LazyLock<Mutex<Secrets>> = LazyLock::new(Mutex::default);

/// One of the process's own streams.
#[derive(Clone, Copy, PartialEq)]
pub enum Outlet {
    /// Standard output.
    Stdout,
    /// Standard error.
    Stderr,
}

/// Masks what is secret in `value` in all that leaves from now on.
pub fn hide(value: &Value) {
    lock(&SECRETS).learn(value);
}

/// `text`, fit to be shown.
pub fn text(text: &str) -> String {
    inert(&lock(&SECRETS).mask(text))
}

/// `data`, with its keys and its text masked.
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
    let mut out = std::io::stdout();
    let value = if out.is_terminal() { inert(value) } else { value.into() };
    _ = out.write_all(value.as_bytes()).and_then(|()| out.flush());
}

/// Prints text of which we wrote every character, such as a schema. A reader that has gone is no error.
pub fn print_own(outlet: Outlet, text: &str) {
    let send = |out: &mut dyn Write| out.write_all(text.as_bytes()).and_then(|()| out.flush());
    _ = match outlet {
        Outlet::Stdout => send(&mut anstream::stdout()),
        Outlet::Stderr => send(&mut anstream::stderr()),
    };
}
