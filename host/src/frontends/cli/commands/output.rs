//! `wasmcmd output`: recorded outputs, for a job's next step.

use std::collections::BTreeSet;
use std::process::ExitCode;

use crate::engine::file::references::{OutputName, outputs_of};
use crate::engine::state::State;
use crate::engine::state::codec::RecordCodec;
use crate::engine::state::sealing::StateKey;
use crate::engine::types::{StoredPackages, Types};
use crate::frontends::cli::arguments::OutputRequest;
use crate::frontends::cli::locking;
use crate::kinds;
use crate::model::{Path, Result, Secrecy, Value, bail, suggest};
use crate::output::print;

/// What reads the records of `state`, without the file.
pub fn readers(state: &State) -> Result<(RecordCodec<'static>, Types)> {
    let codec = RecordCodec::new(state.salt.clone(), StateKey::from_variable(&state.salt)?, &BTreeSet::new(), &[]);
    let stored = StoredPackages::load(&state.packages)?;
    let types = Types::new(kinds::built_in().collect(), Vec::new(), stored, &codec, &std::env::current_dir()?)?;
    Ok((codec, types))
}

/// Prints one output, those of one resource, or all.
pub async fn run(OutputRequest { name, state, json, show_secrets }: &OutputRequest) -> Result<ExitCode> {
    let state = locking::read(state).await?;
    let (codec, types) = readers(&state)?;
    if *show_secrets {
        state.check_key(&codec)?;
    }
    let made = || state.entries.values().filter(|entry| !entry.replaced && !entry.is_unfinished_create());
    // A resource whose own name has a dot in it is found as it is typed.
    let wanted = match name {
        Some(name) if made().any(|entry| entry.name == *name) => {
            Some(OutputName { resource: name.clone(), path: Path::default() })
        }
        name => name.as_deref().map(OutputName::parse).transpose()?,
    };
    let mut all = Value::empty_map();
    for entry in made().filter(|entry| wanted.as_ref().is_none_or(|wanted| wanted.resource == entry.name)) {
        let kind = types.of(entry)?;
        all.set(
            &entry.name,
            outputs_of(kind, &codec.decode(&kind.schema, &serde_json::from_str(entry.outputs.get())?)),
        );
    }
    let value = match &wanted {
        None => all,
        Some(OutputName { resource, .. }) if all[resource].is_null() => {
            bail!("the state has no `{resource}`. {}", suggest(resource, made().map(|entry| entry.name.as_str())))
        }
        Some(OutputName { resource, path }) if path.is_root() => all.take(resource),
        Some(wanted) => match wanted.find_in(&all[&wanted.resource]) {
            Value::Null => bail!("`{wanted}` has no value. See what there is with: wasmcmd output {}", wanted.resource),
            Value::Secret(_) if !show_secrets => bail!("`{wanted}` is secret. To print it, add --show-secrets"),
            value if value.is_unknown() => bail!("`{wanted}` is a secret input, of which the state has only a hash"),
            value => value,
        },
    };
    match value.as_str() {
        Some(text) if !json => print::print_exactly(&format!("{text}\n")),
        _ => {
            print::print_json(&value.to_json(if *show_secrets { Secrecy::Reveal } else { Secrecy::Hide }));
        }
    }
    Ok(ExitCode::SUCCESS)
}
