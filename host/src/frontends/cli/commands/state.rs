//! `wasmcmd state` and `wasmcmd unlock`.

use std::path::Path;
use std::process::ExitCode;

use serde_json::{Value as Json, json};

use super::output::readers;
use crate::engine::state::{self, Entry, Location, State};
use crate::frontends::cli::arguments::{StateArgs, StateCommand};
use crate::frontends::cli::console::{self, BOLD, DIM, say};
use crate::frontends::cli::interrupt::uninterrupted;
use crate::frontends::cli::locking;
use crate::frontends::cli::render::values;
use crate::model::{Result, bail, suggest};
use crate::output::{inert_name, print};

pub async fn run(command: StateCommand) -> Result<ExitCode> {
    match command {
        StateCommand::List { state, json } => list(&locking::read(&state).await?, json),
        StateCommand::Show { name, state, json } => show(&locking::read(&state).await?, &name, json)?,
        StateCommand::Pull(state) => print::print_exactly(&locking::read(&state).await?.snapshot()?),
        StateCommand::Push { file, state, force } => push(&file, &state, force).await?,
        StateCommand::Rekey(state) => {
            let count = locking::edit(&state, |mut state| state.rekey()).await?;
            say!("Encrypted {} under the new key.", counted(count, "secret"));
        }
        StateCommand::Move { from, to, force } => uninterrupted(|| move_state(&from, &to, force)).await?,
    }
    Ok(ExitCode::SUCCESS)
}

fn counted(count: usize, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}

fn heading(entry: &Entry) -> String {
    let marks = [
        entry.protect.then(|| "protected".into()),
        entry.replaced.then(|| "replaced, and yet to be deleted".into()),
        entry.interrupted.as_ref().map(|step| format!("unsettled by its {}", step.operation())),
    ];
    let marks: String = marks.into_iter().flatten().map(|mark: String| format!(", {mark}")).collect();
    format!("{BOLD}{}{BOLD:#} {DIM}({}){DIM:#}{marks}", inert_name(&entry.name), entry.kind)
}

fn heading_json(entry: &Entry) -> Json {
    json!({
        "name": entry.name,
        "type": entry.kind,
        "protect": entry.protect,
        "replaced": entry.replaced,
        "unsettled": entry.interrupted.as_ref().map(|step| step.operation()),
    })
}

fn print_document(state: &State, resources: Vec<Json>) {
    print::print_json(&json!({"version": 1, "stack": state.owner().stack(), "resources": resources}));
}

fn list(state: &State, as_json: bool) {
    if as_json {
        return print_document(state, state.entries.values().map(heading_json).collect());
    }
    state.entries.values().for_each(|entry| say!("{}", heading(entry)));
}

/// Prints each entry of that name: the resource, and any thing that it has replaced.
fn show(state: &State, name: &str, as_json: bool) -> Result<()> {
    let names = || state.entries.values().map(|entry| entry.name.as_str());
    if !names().any(|each| each == name) {
        bail!("the state has no `{name}`. {}", suggest(name, names()));
    }
    let (codec, types) = readers(state)?;
    let mut documents = Vec::new();
    for entry in state.entries.values().filter(|entry| entry.name == name) {
        let ty = types.of(entry)?;
        let record = codec.decode(&ty.schema, &serde_json::from_str(entry.outputs.get())?);
        let inputs = ty.schema.inputs.for_review(&record.inputs);
        let outputs = record.declared_outputs(&ty.schema);
        let mut document = heading_json(entry);
        let mut lines = vec![heading(entry)];
        [&inputs, &outputs].into_iter().for_each(print::hide);
        for (label, part) in [("inputs", inputs), ("outputs", outputs)] {
            document[label] = print::fields(values::to_json(&part));
            lines.push(format!("  {label}:"));
            lines.extend(values::leaves(&part, ""));
        }
        documents.push(document);
        if !as_json {
            say!("{}", lines.join("\n"));
        }
    }
    if as_json {
        print_document(state, documents);
    }
    Ok(())
}

/// Opens the place that a state is to be put, which with `force` may hold anything.
fn open_target(location: &Location, force: bool) -> Result<State> {
    match force {
        true => State::open_to_overwrite(location.clone(), console::warn),
        false => State::open_even_if_moved(location.clone(), true, console::warn),
    }
}

/// Puts `source` in the place of `target`. Returns how many resources that is, in words.
fn overwrite(mut target: State, source: &State, force: bool) -> Result<String> {
    if !force && !source.supersedes(&target) {
        bail!(
            "{} holds another state, or a later one, so nothing was changed. To overwrite it, and forget what only it \
             knows, add --force",
            target.location()
        );
    }
    target.take_over(source).map(|()| counted(source.entries.len(), "resource"))
}

async fn push(file: &Path, args: &StateArgs, force: bool) -> Result<()> {
    let [from, to] = [Location::of(file)?, args.location()?];
    if from == to {
        bail!("the state is at {to} already");
    }
    let source = State::open(from, false, console::warn)?;
    source.require()?;
    let source = locking::of_named_stack(args, source)?;
    let resources = locking::with_state(args, || open_target(&to, force), |target| overwrite(target, &source, force));
    say!("Pushed {} to {to}.", resources.await?);
    Ok(())
}

/// Moves a state. What stays behind only says where it went, so that no run starts afresh there. With `force` the
/// source stays whole.
fn move_state(from: &Path, to: &Path, force: bool) -> Result<()> {
    let [from, to] = [Location::of(from)?, Location::of(to)?];
    if from == to {
        bail!("the state is at {to} already");
    }
    let mut source = State::open_existing(from, console::warn)?;
    let resources = overwrite(open_target(&to, force)?, &source, force)?;
    if force {
        say!("Moved {resources} to {to}. The source is left as it was: keep it as a backup, or remove it.");
    } else {
        source.leave_for(&to)?;
        say!("Moved {resources} to {to}.");
    }
    Ok(())
}

pub fn unlock(state: &Path) -> Result<ExitCode> {
    match Location::of(state)? {
        Location::File(_) => say!("A local state needs no unlocking: its lock ends with the run that holds it."),
        Location::Bucket(url) => match state::unlock(&url)? {
            Some(holder) => say!("Freed the lock of {holder}. If that run is alive, it stops at its next step."),
            None => say!("{url} is not locked."),
        },
    }
    Ok(ExitCode::SUCCESS)
}
