//! What may be filled into each place of the file. No value becomes code, and none widens a grant.

use super::RESOURCES;
use crate::engine::types::PACKAGES;
use crate::inputs::{Piece, Slot};
use crate::model::value::{Path, Segment, Value};

#[derive(Clone, Copy, PartialEq)]
pub enum Place {
    /// It takes any value.
    Free,
    /// It names one host, port or path.
    Grant(Slot),
    /// It takes none, for this reason.
    Fixed(&'static str),
}

const SCRIPT: Place = Place::Fixed(
    "a value never becomes part of a script. Put it under `environment`, and use that variable in the script",
);
const CODE: Place = Place::Fixed("this chooses the code that runs, so it takes no variable. Write the value itself");
const POWER: Place = Place::Fixed("a value here could widen what commands may do. Write the value itself");

impl Place {
    /// The place of a single value at `path` of the file.
    pub fn of(path: &[Segment]) -> Place {
        let keys: Vec<&str> = path.iter().map(|each| if let Segment::Key(key) = each { key } else { "" }).collect();
        match keys[..] {
            [PACKAGES, _, "config", ref rest @ ..] | [RESOURCES, _, "properties", ref rest @ ..] => of_settings(rest),
            [PACKAGES, ..] | [RESOURCES, _, "type", ..] => CODE,
            [RESOURCES, _, ref rest @ ..] | [_, ref rest @ ..] => of_inputs(rest),
            [] => Place::Free,
        }
    }
}

/// The place of an input of one of wasmcmd's own types.
fn of_inputs(keys: &[&str]) -> Place {
    match keys {
        ["create" | "update" | "updates" | "delete" | "read" | "interpreter", ..] => SCRIPT,
        ["dir" | "localPath" | "remotePath" | "source"] | ["source", "path"] => Place::Grant(Slot::Path),
        ["watch" | "watchText" | "assetPaths" | "archivePaths", ..] => Place::Grant(Slot::Glob),
        _ => of_settings(keys),
    }
}

/// The place of an input that a package has too. Its own inputs are held to its manifest.
fn of_settings(keys: &[&str]) -> Place {
    match keys {
        ["diff", _, "settings" | "limits", ..] | ["sandbox", "limits", ..] => Place::Free,
        ["diff", _, "script", ..] => SCRIPT,
        ["diff", ..] => CODE,
        ["sandbox", "network", ..] | ["sandbox", "inject", _, "to", ..] => Place::Grant(Slot::Network),
        ["sandbox", "inject", _, "requests", ..] => Place::Grant(Slot::Request),
        ["sandbox", "read" | "write" | "sockets" | "deny" | "readOnly", ..] => Place::Grant(Slot::Path),
        ["sandbox" | "sudo", ..] | ["connection", "sshConfig"] => POWER,
        _ => Place::Free,
    }
}

/// Fails if `value`, which an output has put at `at`, widens what commands may do. An output may be a script, or any
/// path that is no grant.
pub fn check_output(value: &Value, at: &Path) -> Result<(), String> {
    let is_in_sandbox = at.segments().iter().skip(2).any(|each| *each == Segment::Key("sandbox".into()));
    match (value.plain(), Place::of(at.segments())) {
        (Value::List(items), _) => {
            items.iter().zip(0..).try_for_each(|(item, index)| check_output(item, &at.index(index)))
        }
        (Value::Map(map), _) => map.iter().try_for_each(|(key, item)| check_output(item, &at.key(key))),
        (_, Place::Fixed(reason)) if Place::Fixed(reason) == POWER => Err(reason.into()),
        (Value::Unknown, _) => Ok(()),
        (single, Place::Grant(slot)) if is_in_sandbox => {
            slot.fill(&[Piece::Value(single.spelled())]).map(drop).map_err(|(_, why)| misfit("the output", why))
        }
        _ => Ok(()),
    }
}

/// The error for a value that doesn't fit its [`Place::Grant`].
pub fn misfit(what: &str, why: &str) -> String {
    format!("{what} names one host, port or path here, so {why}")
}
