//! `aliases`: a resource takes over the entry that the state has under one of its earlier names.

use std::collections::HashMap;

use crate::engine::file::{ResourceFile, ResourceOptions, resource_path};
use crate::engine::state::{Entry, State};
use crate::model::Result;

/// Gives the state's entries the names of the resources whose `aliases` have theirs. Returns each old name by the new.
pub fn follow(state: &mut State, file: &ResourceFile) -> Result<HashMap<String, String>> {
    let aliases = file.resources.iter().flat_map(|each| each.options.aliases.iter().map(|alias| (alias, &each.name)));
    let new_names: HashMap<&String, &String> = aliases.collect();
    let mut old_names = HashMap::new();
    let mut renamed = Vec::new();
    for (id, entry) in state.all() {
        let name = *new_names.get(&entry.name).unwrap_or(&&entry.name);
        if *name != entry.name {
            renamed.push((id, Some(Entry { name: name.clone(), ..entry.clone() })));
        }
        if !entry.replaced
            && let Some(other) = old_names.insert(name.clone(), entry.name.clone())
        {
            let reason = format!(
                "the state has both {other} and {}, and this can be only one. Remove the alias, \
                 or run `wasmcmd forget` for the other",
                entry.name
            );
            return Err(file.document.error(&resource_path(name).key(ResourceOptions::ALIASES), reason));
        }
    }
    if !renamed.is_empty() {
        state.edit(renamed);
    }
    old_names.retain(|new, old| new != old);
    Ok(old_names)
}
